"""Times every feature as a whole process, from the command line and from Python.

Usage: python -m lqac_jobs.benchmarks.features [--entities=2000,50000] [--work=FOLDER]

The inputs are generated graphs. A command is timed with nothing compiled and then again; a script
only once, since the library keeps no compiled code unless its caller tells JAX to.
"""

import contextlib
import os
import pathlib
import tempfile
from collections.abc import Sequence

from absl import app, flags

from lqac_jobs import display
from lqac_jobs.benchmarks import processes

_ENTITIES = flags.DEFINE_list("entities", "2000,50000", "The graphs' sizes.")
_WORK = flags.DEFINE_string("work", None, "Where to put the files, which are removed afterwards.")

_QUERY = "inverse r1 some (inverse r0 value e0) and not (r7 value e1)"
_IMPORTS = "import lqac_data as d, lqac_jax as q; from lqac_jax import learning, reasoning"
_KB = "kb = q.load_dataset('first/data').knowledge.whole"
# Each feature's command and script. They write under `{out}`, and read what `first` holds.
_FEATURES = {
    "prepare": (
        "--facts=facts.tsv --types=types.tsv --subclass=subclass.tsv --out={out}/data",
        "d.prepare(d.Sources(facts='facts.tsv', types='types.tsv', subclass='subclass.tsv'), "
        "'{out}/data')",
    ),
    "reason": (
        "--data=first/data --out={out}/entailed",
        f"{_KB}; reasoning.write_entailments(kb, '{{out}}/entailed')",
    ),
    "learn": (
        "--data=first/data --oracle=data --out={out}/learned.owl",
        f"{_KB}; q.learn(kb, learning.from_data(kb, learning.class_names(kb)))",
    ),
    "train": (
        "--data=first/data --max_steps=1000 --out={out}/run",
        "q.train('first/data', '{out}/run', schedule=q.Schedule(max_steps=1000))",
    ),
    "evaluate": (
        "--run=first/run --max_queries=32",
        "q.evaluate(q.load_run('first/run'), max_queries=32)",
    ),
    "ask": (
        "--run=first/run --explain --queries=query.txt",
        f"q.ask(q.load_run('first/run'), '{_QUERY}', q.Selection(explain=True))",
    ),
    "report": (
        "--run=first/run --max_queries=32 --out={out}/report.html",
        "q.write_report(['first/run'], '{out}/report.html', config=q.Reporting(max_queries=32))",
    ),
}


def _measure(size: int) -> list[list[str]]:
    """A row for each feature, on a graph made in the current folder."""
    processes.measure("-m", f"{__package__}.graphs", f"--entities={size}", "--out=.")
    pathlib.Path("query.txt").write_text(_QUERY, encoding="utf-8")
    rows = []
    for name, (words, script) in _FEATURES.items():
        os.environ["XDG_CACHE_HOME"] = str(pathlib.Path("cache", name).resolve())
        usages = [
            processes.measure("-m", "lqac_jobs", name, *words.format(out=out).split())
            for out in ("first", "again")
        ]
        usages.append(processes.measure("-c", f"{_IMPORTS}; {script.format(out='script')}"))
        seconds = (f"{usage.seconds:.1f}" for usage in usages)
        rows.append([name, f"{size:,}", *seconds, f"{max(own.gigabytes for own in usages):.1f}"])
        display.say(" ".join(rows[-1]))
    return rows


def main(argv: Sequence[str]) -> None:
    os.environ.pop("JAX_COMPILATION_CACHE_DIR", None)
    tables = []
    for size in map(int, _ENTITIES.value):
        with tempfile.TemporaryDirectory(dir=_WORK.value) as folder, contextlib.chdir(folder):
            tables.append(_measure(size))
    display.table(
        "Seconds for a whole process",
        ["Feature", "Entities", "Command, first", "Command, again", "Python", "Peak GB"],
        [row for same_feature in zip(*tables, strict=True) for row in same_feature],
        left=1,
    )


if __name__ == "__main__":
    app.run(main)
