"""Measures a run on held-out queries and types, beside the controls (docs/evaluation.md)."""

import collections
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from lqac_jax import (
    datasets,
    diagnostics,
    errors,
    expressions,
    knowledge,
    models,
    progress,
    queries,
    ranking,
    runs,
    traversal,
)
from lqac_jax.models import interface

_HELD_OUT = "held-out"


def evaluate(
    run: runs.Run,
    *,
    split: str = "test",
    max_queries: int | None = None,
    controls: Sequence[models.Model] = models.CONTROLS,
    report: progress.Reporter = progress.ignore,
) -> dict[str, Any]:
    """Measures a run, and the controls, on its validation or test queries.

    Args:
        run: What `train` or `load_run` returned. It ranks knowing the training facts only.
        split: "valid" or "test".
        max_queries: Use only this many queries of each shape.
        controls: Those to measure too. Their figures depend on the data alone.
        report: Told of each finished batch.

    Returns:
        `{"instance": {shape: {metric: value}}, "concept": ..., "type": ...}`, with the means under
        "positive" and "negation"; the same for each control under "controls"; and under "queries"
        how many queries each figure rests on. A shape with no hard answer is left out, and so is
        one that the model cannot answer, which "unanswerable" lists for each task.
        "missing_facts", "summaries" and "calibration" are described in docs/evaluation.md.
    """
    if split not in datasets.SPLITS[1:]:
        raise errors.InputError(f"split must be valid or test, not {split!r}.")
    known, shards = run.data.knowledge, run.data.shards(split)
    if not shards:
        raise errors.InputError(f"{run.folder} has no {split} queries: too few facts are held out.")
    kb, smaller, larger = (known.up_to(name) for name in ("train", datasets.before(split), split))
    work = dict.fromkeys(datasets.TASKS, shards) | {"type": _type_shards(smaller, larger)}
    counts = {
        task: {name: len(ranking.rankable(shard, task, max_queries)) for name, shard in own.items()}
        for task, own in work.items()
    }
    by_missing: dict[int, list[np.ndarray]] = collections.defaultdict(list)

    def measure(model: models.Model, params: interface.Params) -> dict[str, Any]:
        scorer, done = model.scorer(params, kb, run.devices), 0
        total = sum(sum(own.values()) for own in counts.values())

        def observe(shape: str, rows: np.ndarray, ranks: np.ndarray) -> None:
            nonlocal done
            done += len(rows)
            report(progress.Progress(f"Evaluating {model.name}", done, total))
            if task == "instance" and model is run.model:
                _split_by_missing(by_missing, shards[shape], rows, ranks, kb, larger)

        results = {}
        for task, own in work.items():
            results[task] = ranking.measure(scorer, own, task, kb, max_queries, observe)
        return results

    by_control = {control.name: measure(control, {}) for control in controls}
    results = measure(run.model, run.params)
    results["missing_facts"] = {
        str(count): ranking.mean(np.concatenate(own)) | {"queries": sum(map(len, own))}
        for count, own in sorted(by_missing.items())
    }
    results |= diagnostics.measure(run, split, max_queries, report)
    return results | {
        "model": run.model.name,
        "split": split,
        "queries": counts,
        "unanswerable": {task: ranking.unanswered(results[task], counts[task]) for task in work},
        "controls": by_control,
    }


def _type_shards(
    smaller: knowledge.KnowledgeBase, larger: knowledge.KnowledgeBase
) -> Mapping[str, datasets.Shard]:
    """The entities that gain a type, each as a query whose answers are its types."""
    gained = (larger.entailed_types > smaller.entailed_types).sorted_indices()
    entities = np.flatnonzero(np.diff(gained.indptr)).astype(np.int32)
    entities = np.random.default_rng(0).permutation(entities)
    ids = entities[:, None]
    batch = queries.Queries(expressions.entities("_"), ids, ids[:, :0], ids[:, :0])
    answers = datasets.Answers(smaller.entailed_types[entities], gained[entities])
    return {_HELD_OUT: datasets.Shard(batch, {"type": answers})}


def _split_by_missing(
    by_missing: dict[int, list[np.ndarray]],
    shard: datasets.Shard,
    rows: np.ndarray,
    ranks: np.ndarray,
    known: knowledge.KnowledgeBase,
    larger: knowledge.KnowledgeBase,
) -> None:
    """Files each query's metrics under the number of facts that its answers are missing."""
    missing = np.zeros(ranks.shape, int)
    hard = shard.answers["instance"].hard[rows]
    missing[np.isfinite(ranks)] = traversal.missing_facts(known, larger, shard.batch[rows], hard)
    for count in np.unique(missing[np.isfinite(ranks)]).tolist():
        own = np.where(missing == count, ranks, np.inf)
        by_missing[count].append(ranking.query_metrics(own[np.isfinite(own).any(axis=1)]))
