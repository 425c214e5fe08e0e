"""Sets the figures of runs and controls side by side, and finds the best of those comparable."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from lqac_jax import ranking


class Entry(NamedTuple):
    """A run or a control, with its figures by task, shape and metric."""

    name: str
    figures: Mapping[str, Any]
    is_control: bool = False


class Cell(NamedTuple):
    """A figure, or None for a shape that the model cannot answer.

    `is_partial` marks a mean over fewer shapes than the controls', which is never the best.
    """

    value: float | None
    is_best: bool = False
    is_partial: bool = False


class Column(NamedTuple):
    """A shape, or a family's mean, with the queries behind it and a cell for each entry."""

    name: str
    num_queries: int
    cells: Sequence[Cell]

    @property
    def is_mean(self) -> bool:
        return self.name in ranking.FAMILIES


def columns(
    entries: Sequence[Entry], counts: Mapping[str, int], task: str, metric: str
) -> list[Column]:
    """Each family's shapes and then its mean, and last what belongs to no family."""
    groups: dict[str, list[str]] = {}
    for family, shapes in ranking.FAMILIES.items():
        if present := [shape for shape in shapes if counts.get(shape)]:
            groups |= {shape: [shape] for shape in present} | {family: present}
    groups |= {name: [name] for name, count in counts.items() if count}
    return [
        Column(
            name,
            sum(counts[shape] for shape in shapes),
            _cells([entry.figures[task] for entry in entries], name, shapes, metric),
        )
        for name, shapes in groups.items()
    ]


def _cells(
    figures: Sequence[Mapping[str, Any]], name: str, shapes: Sequence[str], metric: str
) -> list[Cell]:
    cells = [
        Cell(own[name][metric], is_partial=not own.keys() >= set(shapes))
        if name in own
        else Cell(None)
        for own in figures
    ]
    # Compared as they are printed, so that two figures that look equal are marked alike.
    shown = [None if own.is_partial or own.value is None else percent(own.value) for own in cells]
    rivals = {own for own in shown if own}
    best = max(rivals, key=float) if len(rivals) > 1 else ""
    return [cell._replace(is_best=own == best) for cell, own in zip(cells, shown, strict=True)]


def percent(share: float) -> str:
    """A share in hundredths, to one decimal."""
    return f"{100 * share:.1f}"
