"""Lays out line charts. The template draws what is placed here."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from lqac_jax import checkpoints, training

WIDTH, HEIGHT = 340, 210
_LEFT, _RIGHT, _TOP, _BOTTOM = 48, 20, 10, 38
FEW = 10
_MOST_MARKS = 40
TASKS = {"instance": "Entities", "concept": "Concepts"}
GROUPS = {"1p": "One hop", "multi-hop": "Other shapes"}


class Point(NamedTuple):
    """A value, the words shown when it is pointed at, and the radius of its mark.

    One that `is_thin` rests on fewer than `FEW` cases: it is hollow, and no line joins it.
    """

    x: float
    y: float
    note: str
    radius: float = 2.5
    is_thin: bool = False


class Series(NamedTuple):
    """A line. `style` numbers its colour and mark, which mean the same in every chart of a kind."""

    name: str
    style: int
    points: Sequence[Point]


@dataclasses.dataclass(frozen=True)
class Axis:
    """Round values, from the first to the last of which it runs between two coordinates."""

    title: str
    ticks: Sequence[float]
    start: float
    end: float

    def place(self, value: float) -> float:
        share = (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])
        return round(self.start + share * (self.end - self.start), 1)

    def label(self, tick: float) -> str:
        if abs(self.ticks[-1]) >= 1e5 and tick:
            return f"{tick / 1e3:g}k" if abs(tick) < 1e6 else f"{tick / 1e6:.3g}M"
        return f"{tick:,g}"


class Chart(NamedTuple):
    """`kept` is a step to mark with a rule; `is_diagonal` asks for the line y = x."""

    title: str
    x: Axis
    y: Axis
    series: Sequence[Series]
    kept: int | None = None
    is_diagonal: bool = False


def ticks(low: float, high: float) -> list[float]:
    """At most six round values that span the range, and zero.

    >>> ticks(0.2, 47.2), ticks(0, 0), ticks(-3, 1)
    ([0, 10, 20, 30, 40, 50], [0, 1], [-3.0, -2.0, -1.0, 0.0, 1.0])
    """
    low, high = min(low, 0), max(high, 0)
    if low == high:
        return [0, 1]
    unit = 10 ** math.floor(math.log10((high - low) / 5))
    steps = (unit * factor for factor in (1, 2, 5, 10, 20))
    step = next(own for own in steps if math.ceil(high / own) - math.floor(low / own) <= 5)
    return [step * n for n in range(math.floor(low / step), math.ceil(high / step) + 1)]


def learning_curves(history: Sequence[checkpoints.Validation]) -> list[Chart]:
    """The loss and, if there was anything to validate on, the MRR of each task."""
    if not history:
        return []
    radius = 2.5 if len(history) <= _MOST_MARKS else 0

    def point(entry: checkpoints.Validation, value: float) -> Point:
        note = f"{value:.4g} at step {entry.step:,}, after {entry.seconds:,.0f} s"
        return Point(entry.step, value, note, radius)

    loss = Series("Loss", 0, [point(entry, entry.loss) for entry in history])
    tasks = [
        Series(name, style, points)
        for style, (task, name) in enumerate(TASKS.items(), start=1)
        if (points := [point(own, 100 * own.mrr[task]) for own in history if task in own.mrr])
    ]
    kept = training.best_of(history).step
    drawn = [("Training loss", "Loss", [loss]), ("Validation", "MRR, %", tasks)]
    return [
        _chart(title, "Step", y_title, series, ticks(0, history[-1].step))._replace(kept=kept)
        for title, y_title, series in drawn
        if series
    ]


def calibration(groups: Mapping[str, Mapping[str, Any]]) -> Chart | None:
    """Each bin's share of right predictions against its mean score; the fuller, the larger."""

    def point(own: Mapping[str, Any]) -> Point:
        count, right = own["predictions"], own["right"]
        note = f"{right:,} of {count:,} right, at a mean score of {own['score']:.2f}"
        radius = round(min(2.2 + math.log10(count), 7), 1)
        return Point(own["score"], right / count, note, radius, count < FEW)

    series = [
        Series(name, style, list(map(point, groups[key]["bins"])))
        for style, (key, name) in enumerate(GROUPS.items(), start=1)
        if key in groups and groups[key]["bins"]
    ]
    if not series:
        return None
    chart = _chart("Calibration", "Score", "Share that are right", series, ticks(0, 1))
    return chart._replace(y=dataclasses.replace(chart.y, ticks=chart.x.ticks), is_diagonal=True)


def _chart(
    title: str, x_title: str, y_title: str, series: Sequence[Series], x_ticks: Sequence[float]
) -> Chart:
    values = [point.y for own in series for point in own.points]
    x = Axis(x_title, x_ticks, _LEFT, WIDTH - _RIGHT)
    y = Axis(y_title, ticks(min(values), max(values)), HEIGHT - _BOTTOM, _TOP)
    return Chart(title, x, y, series)
