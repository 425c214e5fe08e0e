"""Measures a whole Python process, with the workers that it starts."""

import contextlib
import os
import subprocess
import sys
import threading
import time
from typing import NamedTuple

import psutil

_SECONDS_BETWEEN_LOOKS = 0.25


class Usage(NamedTuple):
    """`gigabytes` is the peak of the summed resident memory, so shared pages count repeatedly."""

    seconds: float
    cpu_seconds: float
    gigabytes: float


def measure(*arguments: str) -> Usage:
    """Runs `python *arguments`. Call it from a small process: a child's peak starts from ours."""
    start, totals, has_ended = time.perf_counter(), [0], threading.Event()

    def watch(root: psutil.Process) -> None:
        while not has_ended.wait(_SECONDS_BETWEEN_LOOKS):
            with contextlib.suppress(psutil.NoSuchProcess):
                family = [root, *root.children(recursive=True)]
                totals.append(sum(member.memory_info().rss for member in family))

    with subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL) as child:
        threading.Thread(target=watch, args=(psutil.Process(child.pid),), daemon=True).start()
        _, status, usage = os.wait4(child.pid, 0)
        has_ended.set()
    if status:
        raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), child.args)
    peak = max(*totals, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024))
    return Usage(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, peak / 1e9)
