"""The terminal: results go to standard output, progress and messages to standard error."""

import contextlib
import contextvars
import sys
import time
import warnings
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

lazy import rich.box
lazy import rich.console
lazy import rich.table
lazy import rich.text
lazy from rich import progress as bars

from lqac_jax import progress
from lqac_jax.wording import counted as counted
from lqac_jax.wording import printable as printable

_SECONDS_BETWEEN_LINES = 10
_is_silenced = contextvars.ContextVar("is_silenced", default=False)


def say(message: str) -> None:
    """One line on standard error."""
    if not _is_silenced.get():
        print(printable(message), file=sys.stderr, flush=True)


@contextlib.contextmanager
def silenced() -> Iterator[None]:
    """No messages and no progress, as another process shows the same ones."""
    before = _is_silenced.set(True)
    try:
        yield
    finally:
        _is_silenced.reset(before)


@contextlib.contextmanager
def noting(category: type[Warning]) -> Iterator[None]:
    """Shows the library's warnings of this kind as notes."""
    usual = warnings.showwarning

    def show(message: Warning | str, *where: Any, **options: Any) -> None:
        if isinstance(message, category):
            say(f"Note: {message}")
        else:
            usual(message, *where, **options)

    with warnings.catch_warnings(action="always", category=category):
        warnings.showwarning = show
        yield


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]], *, left: int) -> None:
    """Prints a table whose first `left` columns are text and whose others are numbers."""
    grid = rich.table.Table(box=rich.box.SIMPLE_HEAD, show_edge=False)
    for position, name in enumerate(header):
        grid.add_column(name, justify="left" if position < left else "right", overflow="fold")
    for row in rows:
        grid.add_row(*(rich.text.Text(printable(cell)) for cell in row))
    console = rich.console.Console(width=None if sys.stdout.isatty() else 10_000)
    console.print(rich.text.Text(printable(title), style="bold"))
    console.print(grid)
    console.print()


def reporter() -> contextlib.AbstractContextManager[progress.Reporter]:
    """Progress bars on a terminal; otherwise plain lines."""
    has_bars = sys.stderr.isatty() and not _is_silenced.get()
    return _bars() if has_bars else contextlib.nullcontext(_lines())


@contextlib.contextmanager
def _bars() -> Iterator[progress.Reporter]:
    columns = (
        bars.TextColumn("{task.description}"),
        bars.BarColumn(bar_width=20),
        bars.MofNCompleteColumn(),
        bars.TimeElapsedColumn(),
        bars.TextColumn("{task.fields[note]}"),
    )
    console, tasks = rich.console.Console(stderr=True), {}
    with bars.Progress(*columns, console=console, redirect_stdout=False) as shown:

        def report(update: progress.Progress) -> None:
            if update.stage not in tasks:
                tasks[update.stage] = shown.add_task(update.stage, total=update.total, note="")
            shown.update(tasks[update.stage], completed=update.done, note=update.note)

        yield report


def _lines() -> progress.Reporter:
    last_printed: dict[str, float] = {}

    def report(update: progress.Progress) -> None:
        now = time.monotonic()
        waited = now - last_printed.get(update.stage, -float("inf"))
        if update.done and (waited >= _SECONDS_BETWEEN_LINES or update.done == update.total):
            last_printed[update.stage] = now
            total = "" if update.total is None else f"/{update.total:,}"
            say(f"{update.stage}: {update.done:,}{total} {update.note}".rstrip())

    return report
