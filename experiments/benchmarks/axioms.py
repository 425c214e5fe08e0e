"""Measures what axioms are worth to `propagation`: the same test queries, with and without them.

Usage: python -m lqac_jobs.benchmarks.axioms --data=DATA
"""

import dataclasses
import functools
import tempfile
from collections.abc import Sequence

from absl import app, flags, logging

from lqac_jax import datasets, ranking, training
from lqac_jobs import display

_DATA = flags.DEFINE_string("data", None, "A folder written by `lqac prepare --ontology`.")


class _WithoutAxioms(datasets.Dataset):
    """The same names, listed rows and queries. Of the ontology, only the subclass rows are left."""

    @functools.cached_property
    def knowledge(self) -> datasets.SplitKnowledge:
        known = datasets.Dataset(self.folder, self.manifest).knowledge
        whole = dataclasses.replace(known.whole, ontology=())
        return datasets.SplitKnowledge(whole, known.fact_splits, known.type_splits)


def _figures(data: datasets.Dataset) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        run = training.train(data, folder)
    kb = data.knowledge.up_to("train")
    scorer = run.model.scorer(run.params, kb, run.devices)
    results = [ranking.measure(scorer, data.shards("test"), task, kb) for task in datasets.TASKS]
    return [
        f"{100 * own[family]['mrr']:.1f}" if family in own else ""
        for own in results
        for family in ranking.FAMILIES
    ]


def main(argv: Sequence[str]) -> None:
    logging.set_verbosity(logging.ERROR)
    data = datasets.load_dataset(_DATA.value or "")
    rows = [
        ["With", *_figures(data)],
        ["Without", *_figures(_WithoutAxioms(data.folder, data.manifest))],
    ]
    header = [f"{task} {family}" for task in datasets.TASKS for family in ranking.FAMILIES]
    display.table(f"Test MRR on {data.folder}", ["Axioms", *header], rows, left=1)


if __name__ == "__main__":
    flags.mark_flag_as_required(_DATA)
    app.run(main)
