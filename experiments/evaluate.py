"""Measures how well a run finds held-out answers, beside two controls.

Usage: lqac evaluate --run=RUN [--split=test] [--format=table|json]
"""

import json
from collections.abc import Mapping
from typing import Any

from absl import flags

from lqac_jobs import device_flags, display, setting_flags, train
lazy from lqac_jax import evaluation

_COLUMNS = {"mrr": "MRR", "hits@1": "H@1", "hits@3": "H@3", "hits@10": "H@10"}
_DIAGNOSTICS = {
    "missing_facts": (
        "Instance answers by how many facts they miss",
        "Missing",
        {"queries": "Queries", **_COLUMNS},
    ),
    "summaries": (
        "F1 of the top concept over the best possible, for one hop",
        "Answers",
        {"queries": "Queries", "summary": "Summary", "traversal": "Traversal", "paper": "Paper's"},
    ),
    "calibration": (
        "Predictions scored 0.1 or more",
        "Queries",
        {"predictions": "Predictions", "ece": "Calibration error", "recall": "Of missing answers"},
    ),
}


def define_flags(fv: flags.FlagValues) -> None:
    setting_flags.define_path(fv, "run", "A folder written by `lqac train`.")
    flags.DEFINE_enum("split", "test", ["valid", "test"], "Which queries.", flag_values=fv)
    flags.DEFINE_enum("format", "table", ["table", "json"], "How to print.", flag_values=fv)
    flags.DEFINE_integer(
        "max_queries", None, "Use only this many of each shape.", lower_bound=1, flag_values=fv
    )
    device_flags.define(fv)


def run(fv: flags.FlagValues) -> None:
    with device_flags.joined(fv) as devices:
        trained = train.load(fv.run, devices)
        with display.reporter() as report:
            results = evaluation.evaluate(
                trained, split=fv.split, max_queries=fv.max_queries, report=report
            )
        if fv.format == "json":
            print(json.dumps(results))
        else:
            _print_tables(results)


def _print_tables(results: Mapping[str, Any]) -> None:
    for task in results["queries"]:
        _print_task(results, task)
    for key, (title, first_column, columns) in _DIAGNOSTICS.items():
        rows = [
            [name, *(_cell(figures[field]) for field in columns)]
            for name, figures in results.get(key, {}).items()
        ]
        if rows:
            display.table(f"{title}, in %", [first_column, *columns.values()], rows, left=1)


def _cell(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:,}" if isinstance(value, int) else f"{100 * value:.1f}"


def _print_task(results: Mapping[str, Any], task: str) -> None:
    shapes = ", ".join(results["unanswerable"][task])
    if results[task]:
        _print_shapes(results, task)
    elif not shapes:
        print(f"No {results['split']} query has any {task} answer left to predict.\n")
    if shapes:
        print(f"{results['model']} cannot answer {shapes}, so those shapes are left out.\n")


def _print_shapes(results: Mapping[str, Any], task: str) -> None:
    controls, counts = results["controls"], results["queries"][task]
    rows = [
        [
            shape,
            _cell(counts[shape]) if shape in counts else "",
            *(_cell(metrics[name]) for name in _COLUMNS),
            *(_cell(control[task][shape]["mrr"]) for control in controls.values()),
        ]
        for shape, metrics in results[task].items()
    ]
    display.table(
        f"{task.capitalize()} answers of {results['model']} on {results['split']} queries, in %",
        ["Shape", "Queries", *_COLUMNS.values(), *(f"MRR of\n{name}" for name in controls)],
        rows,
        left=1,
    )
