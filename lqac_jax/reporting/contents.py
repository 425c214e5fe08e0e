"""Gathers what a report says: one section for each data set, with its runs."""

import dataclasses
import os
import pathlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from lqac_jax import (
    axioms,
    checkpoints,
    errors,
    evaluation,
    expressions,
    models,
    parser,
    progress,
    queries,
    runs,
    storage,
    training,
    vocabulary,
)
from lqac_jax.reporting import examples, settings, tables

_NUM_LARGEST = 8

Questions = Sequence[str | expressions.Expression]


class Measured(NamedTuple):
    """A run, its name on the page, and what `evaluate` gave: nothing, if there are no queries."""

    name: str
    run: runs.Run
    results: Mapping[str, Any]

    @property
    def is_finished(self) -> bool:
        return not self.run.history or self.run.history[-1].is_final

    @property
    def kept(self) -> checkpoints.Validation:
        return training.best_of(self.run.history)

    @property
    def caveat(self) -> str | None:
        return self.run.model.caveat(self.run.params) if self.is_finished else None

    @property
    def settings(self) -> dict[str, Any]:
        return dataclasses.asdict(self.run.model)


class Section(NamedTuple):
    """The runs on one data set. Figures are compared only within a section.

    Attributes:
        manifest: The data set's.
        largest: The relations with the most facts and the concepts with the most listed members.
        runs: In the order given.
        entries: The runs and then the controls; empty if there is nothing to measure.
        own: The user's queries.
        held_out: Queries of the measured split.
    """

    manifest: Mapping[str, Any]
    largest: Mapping[str, Sequence[tuple[str, int]]]
    runs: Sequence[Measured]
    entries: Sequence[tables.Entry]
    own: Sequence[examples.Example]
    held_out: Sequence[examples.Example]

    @property
    def tasks(self) -> list[str]:
        """Those with anything to rank."""
        return [task for task, own in self.runs[0].results["queries"].items() if any(own.values())]

    @property
    def cells(self) -> list[tables.Cell]:
        return [cell for task in self.tasks for own in self.columns(task) for cell in own.cells]

    def columns(self, task: str, metric: str = "mrr") -> list[tables.Column]:
        return tables.columns(self.entries, self.runs[0].results["queries"][task], task, metric)


def gather(
    given: Sequence[runs.Run],
    questions: Questions,
    config: settings.Reporting,
    report: progress.Reporter,
) -> list[Section]:
    """Measures and asks the runs.

    Raises:
        InputError: before any of that, for a query that fits none of the data sets.
    """
    groups: dict[str, list[tuple[str, runs.Run]]] = {}
    for name, run in zip(_short_names([run.folder for run in given]), given, strict=True):
        group = groups.setdefault(run.data.manifest["fingerprint"], [])
        # Each run holds a copy of its data. One is read and indexed for them all.
        group.append((name, dataclasses.replace(run, data=group[0][1].data) if group else run))
    spaces = [group[0][1].data.knowledge.whole.names for group in groups.values()]
    for query in questions:
        _check(query, spaces)
    return [_section(group, questions, config, report) for group in groups.values()]


def _short_names(folders: Sequence[storage.Location]) -> list[str]:
    """Of each path, as much of the end as tells it from the others."""
    paths = [pathlib.PurePath(os.path.abspath(str(own))).parts for own in folders]  # noqa: PTH100

    def name(own: tuple[str, ...]) -> str:
        length = 1
        while any(other != own and other[-length:] == own[-length:] for other in paths):
            length += 1
        return pathlib.PurePath(*own[-length:]).as_posix()

    return list(map(name, paths))


def _check(query: str | expressions.Expression, spaces: Sequence[vocabulary.Vocabulary]) -> None:
    problems = []
    for names in spaces:
        try:
            queries.bind(parser.parse(query) if isinstance(query, str) else query, names)
            return
        except errors.InputError as error:
            problems.append(error)
    raise errors.InputError(f"In the query {str(query)[:80]!r}: {problems[0]}")


def _section(
    named: Sequence[tuple[str, runs.Run]],
    questions: Questions,
    config: settings.Reporting,
    report: progress.Reporter,
) -> Section:
    group, data = [run for _, run in named], named[0][1].data
    measured: list[Measured] = []
    for name, run in named:
        controls = () if measured else models.CONTROLS
        measured.append(Measured(name, run, _evaluate(name, run, controls, config, report)))
    entries = [tables.Entry(own.name, own.results) for own in measured if own.results]
    for name, figures in measured[0].results.get("controls", {}).items():
        entries.append(tables.Entry(name, figures, is_control=True))
    kb = data.knowledge.whole
    largest = {
        "relations": _largest(kb.names.relations, kb.facts[:, 1]),
        "concepts": _largest(kb.names.concepts, kb.types[:, 1]),
    }
    own = examples.own(group, questions)
    held_out = examples.held_out(group, config.split, config.examples)
    return Section(data.manifest, largest, measured, entries, own, held_out)


def _evaluate(
    name: str,
    run: runs.Run,
    controls: Sequence[models.Model],
    config: settings.Reporting,
    report: progress.Reporter,
) -> Mapping[str, Any]:
    if not run.data.shards(config.split):
        return {}
    return evaluation.evaluate(
        run,
        split=config.split,
        max_queries=config.max_queries,
        controls=controls,
        report=lambda update: report(update._replace(stage=f"{name}: {update.stage}")),
    )


def _largest(names: vocabulary.Names, numbers: np.ndarray) -> list[tuple[str, int]]:
    counts = np.bincount(numbers)
    order = np.argsort(-counts, kind="stable")[:_NUM_LARGEST].tolist()
    return [(axioms.shown(names, own), int(counts[own])) for own in order if counts[own]]
