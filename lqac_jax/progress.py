"""How long-running functions tell their caller where they are. The library itself never prints."""

from collections.abc import Callable
from typing import NamedTuple


class Progress(NamedTuple):
    """`done` of `total` units of `stage` are finished; `total` is None when it is open-ended."""

    stage: str
    done: int
    total: int | None
    note: str = ""


Reporter = Callable[[Progress], None]


def ignore(progress: Progress) -> None:
    """The default reporter."""
