"""Runs `prepare`, `train`, `evaluate` and `ask` on generated graphs of growing size.

Usage: python -m lqac_jobs.benchmarks.scale [--entities=10000,100000,1000000] [--work=FOLDER]

Each command is a process of its own, with the default model and settings but for `--max_steps`
and `--max_queries`, which are the same at every size. A million entities need 8 GB of disk.
"""

import concurrent.futures
import contextlib
import multiprocessing
import pathlib
import tempfile
import time
from collections.abc import Sequence

from absl import app, flags

import lqac_jax
from lqac_jax import progress
from lqac_jobs import display
from lqac_jobs.benchmarks import processes

_ENTITIES = flags.DEFINE_list("entities", "10000,100000,1000000", "The graphs' sizes.")
_MAX_STEPS = flags.DEFINE_integer("max_steps", 2_000, "Training steps.", lower_bound=1)
_MAX_QUERIES = flags.DEFINE_integer("max_queries", 20, "Evaluated of each shape.", lower_bound=1)
_WORK = flags.DEFINE_string("work", None, "Where to put the files, which are removed afterwards.")
_QUERY = "inverse r1 some (inverse r0 value e0) and not (r7 value e1)"
_TIMED_STEPS = range(100, 600)


class _Timed(Exception):
    """Ends a training run whose steps have been timed."""


def _commands(folder: pathlib.Path) -> dict[str, list[str]]:
    tables = [f"--{name}={folder}/{name}.tsv" for name in ("facts", "types", "subclass")]
    data, run = folder / "data", folder / "run"
    return {
        "prepare": [*tables, f"--out={data}"],
        "train": [f"--data={data}", f"--out={run}", f"--max_steps={_MAX_STEPS.value}"],
        "evaluate": [f"--run={run}", f"--max_queries={_MAX_QUERIES.value}"],
        "ask": [f"--run={run}", _QUERY],
    }


def _time_steps(folder: pathlib.Path) -> list[float]:
    """The milliseconds and CPU milliseconds of a step, with its batch's drawing, once compiled."""
    clocks = []

    def report(update: progress.Progress) -> None:
        if update.stage == "Training" and update.done >= _TIMED_STEPS.start:
            clocks.append((update.done, time.perf_counter(), time.process_time()))
            if update.done >= _TIMED_STEPS.stop:
                raise _Timed

    schedule = lqac_jax.Schedule(validate_every=2 * _TIMED_STEPS.stop)
    with contextlib.suppress(_Timed):
        lqac_jax.train(folder / "data", folder / "timed", schedule=schedule, report=report)
    steps, *seconds = (last - first for first, last in zip(clocks[0], clocks[-1], strict=True))
    return [1_000 * own / steps for own in seconds]


def _measure(size: int, folder: pathlib.Path) -> tuple[list[list[str]], list[str]]:
    """A row for each command, and one for the training step."""
    processes.measure("-m", f"{__package__}.graphs", f"--entities={size}", f"--out={folder}")
    rows = []
    for command, words in _commands(folder).items():
        usage = processes.measure("-m", "lqac_jobs", command, *words)
        rows.append([command, f"{size:,}", *(f"{figure:.1f}" for figure in usage)])
        display.say(f"{command}, {size:,} entities: {usage}")
    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        step = pool.submit(_time_steps, folder).result()
    return rows, [f"{size:,}", *(f"{figure:.1f}" for figure in step)]


def main(argv: Sequence[str]) -> None:
    tables, steps = [], []
    for size in map(int, _ENTITIES.value):
        with tempfile.TemporaryDirectory(dir=_WORK.value) as folder:
            rows, step = _measure(size, pathlib.Path(folder))
        tables.append(rows)
        steps.append(step)
    display.table(
        f"Whole processes: --max_steps={_MAX_STEPS.value} --max_queries={_MAX_QUERIES.value}",
        ["Command", "Entities", "Seconds", "CPU seconds", "Peak GB"],
        [row for same_command in zip(*tables, strict=True) for row in same_command],
        left=1,
    )
    display.table("One training step", ["Entities", "ms", "CPU ms"], steps, left=0)


if __name__ == "__main__":
    app.run(main)
