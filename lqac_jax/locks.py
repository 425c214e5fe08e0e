"""Keeps two jobs from writing one folder: a file lock on a disk, a lease on object storage.

A lease is an object `.lock/N`, and the highest N counts. A job takes it by creating the next
number, which the store lets only one job do, and keeps rewriting it. A lease that stays unchanged
while another job watches it is dead, so no two clocks are ever compared.
"""

import contextlib
import itertools
import pathlib
import threading
import time
import uuid
from collections.abc import Callable, Iterator

lazy import filelock

from lqac_jax import buckets, errors

NAME = ".lock"
RENEWAL_SECONDS = 3.0
EXPIRY_SECONDS = 30.0

_RELEASED = b"released"

# Raises `InputError` if the lock has passed to another job.
Check = Callable[[], None]


def never_lost() -> None:
    """The `Check` of a lock that lasts as long as its process."""


def held(folder: pathlib.Path | buckets.Address) -> contextlib.AbstractContextManager[Check]:
    """Locks a folder, or raises `InputError` if another job has."""
    return _file_lock(folder) if isinstance(folder, pathlib.Path) else _lease(folder)


@contextlib.contextmanager
def _file_lock(folder: pathlib.Path) -> Iterator[Check]:
    try:
        lock = filelock.FileLock(folder / NAME).acquire(blocking=False)
    except filelock.Timeout:
        raise _taken(folder) from None
    with lock:
        yield never_lost


@contextlib.contextmanager
def _lease(folder: buckets.Address) -> Iterator[Check]:
    leases, holder = folder / NAME, uuid.uuid4().hex.encode()
    number, content = _latest(leases)
    deadline = time.monotonic() + EXPIRY_SECONDS
    while content != _RELEASED and time.monotonic() < deadline:
        time.sleep(RENEWAL_SECONDS / 3)
        seen, (number, content) = (number, content), _latest(leases)
        if content != _RELEASED and (number, content) != seen:
            raise _taken(folder)
    own, done = leases / str(number + 1), threading.Event()
    try:
        own.write_bytes(holder, exclusive=True)
    except OSError:  # Stores differ in how they say that a condition failed.
        if own.exists():
            raise _taken(folder) from None
        raise

    def check() -> None:
        if not _latest(leases)[1].startswith(holder):
            raise errors.InputError(f"Another job has taken over {folder}, so this one stops.")

    def renew() -> None:
        for count in itertools.count():
            is_done = done.wait(RENEWAL_SECONDS)
            with contextlib.suppress(OSError):  # If the store stays away, the lease runs out.
                own.write_bytes(_RELEASED if is_done else b"%s %d" % (holder, count))
            if is_done:
                return

    renewer = threading.Thread(target=renew, daemon=True)
    renewer.start()
    try:
        yield check
    finally:
        done.set()
        renewer.join()


def _latest(leases: buckets.Address) -> tuple[int, bytes]:
    number = max((int(name) for name in leases.sizes() if name.isdecimal()), default=0)
    return number, (leases / str(number)).read_bytes() if number else _RELEASED


def _taken(folder: pathlib.Path | buckets.Address) -> errors.InputError:
    return errors.InputError(f"Another job is writing {folder}.")
