"""Times `ask` on a run's own test queries: in batches, one at a time, and as a whole process.

Usage: python -m lqac_jobs.benchmarks.answering --run=RUN
"""

import statistics
import subprocess
import sys
import timeit
from collections.abc import Callable, Sequence

from absl import app, flags, logging

from lqac_jax import answering, naming, runs
from lqac_jobs import display

_RUN = flags.DEFINE_string("run", None, "A folder written by `lqac train`.")
_QUERIES_PER_SHAPE = 128
_SINGLES_PER_SHAPE = 9


def _warm_seconds(work: Callable[[], object], repeats: int) -> float:
    return statistics.median(timeit.repeat(work, number=1, repeat=1 + repeats)[1:])


def main(argv: Sequence[str]) -> None:
    logging.set_verbosity(logging.ERROR)
    run = runs.load_run(_RUN.value or "")
    names = run.data.knowledge.whole.names
    texts = {
        shape: [
            str(naming.unbind(shard.batch[row : row + 1], names))
            for row in range(min(len(shard.batch), _QUERIES_PER_SHAPE))
        ]
        for shape, shard in run.data.shards("test").items()
    }
    mixed = [text for own in texts.values() for text in own]
    rate = len(mixed) / _warm_seconds(lambda: list(answering.ask_many(run, mixed)), 1)

    def latency(text: str) -> float:
        return _warm_seconds(lambda: answering.ask(run, text), 1)

    by_shape = {
        shape: statistics.median(map(latency, own[:_SINGLES_PER_SHAPE]))
        for shape, own in texts.items()
    }
    slowest = max(by_shape, key=by_shape.__getitem__)
    command = [sys.executable, "-m", "lqac_jobs", "ask", f"--run={run.folder}", texts[slowest][0]]
    process = _warm_seconds(lambda: subprocess.run(command, check=True, capture_output=True), 3)
    rows = [
        ["Mixed queries a second, in batches", f"{rate:,.0f}"],
        [
            f"Milliseconds for one warm query ({slowest}, the slowest)",
            f"{1e3 * by_shape[slowest]:.1f}",
        ],
        ["Seconds for a whole process, with compiled code cached", f"{process:.2f}"],
    ]
    display.table(f"{run.model.name} on {run.folder}", ["Measure", "Value"], rows, left=1)


if __name__ == "__main__":
    flags.mark_flag_as_required(_RUN)
    app.run(main)
