"""One job in several processes, on `jax.distributed`.

Every process runs the same host code. What only one of them can know, such as its clock, a signal
or the outcome of a write, passes through here, so that all take the same branch. Every process
must make these calls, in the same order. With one process they cost nothing.
"""

import json
import os
from collections.abc import Callable, Mapping
from typing import Any

import jax
import numpy as np
lazy from jax.experimental import multihost_utils

from lqac_jax import errors

# How long a process that leaves waits for the others, before JAX ends them all.
_LEAVING_SECONDS = 20
_FIRST_BYTES = 256


def join(coordinator: str, num_processes: int, process_id: int) -> None:
    """Joins the job whose process 0 listens at `coordinator`, a `host:port`, and nowhere else."""
    _initialize(
        coordinator_address=coordinator,
        num_processes=num_processes,
        process_id=process_id,
        cluster_detection_method="deactivate",
        coordinator_bind_address=os.environ.get("JAX_COORDINATOR_BIND_ADDRESS", coordinator),
    )


def join_cluster(kind: str) -> None:
    """Joins the job that JAX finds by this `cluster_detection_method`, and tries no other."""
    try:
        _initialize(cluster_detection_method=kind)
    except (KeyError, ValueError) as error:
        raise errors.InputError(f"This is not a job on a {kind} cluster ({error}).") from None


def is_first() -> bool:
    """Whether this is the process that writes logs, output and manifests."""
    return jax.process_index() == 0


def gather(value: Any) -> list[Any]:
    """What each process passed, which must survive JSON."""
    if jax.process_count() == 1:
        return [value]
    text = json.dumps(value).encode()
    size = _FIRST_BYTES
    while True:  # Sizes grow in leaps, so that few need compiling.
        own = np.frombuffer(text[:size].ljust(size, b"\0"), np.uint8)
        rows = multihost_utils.process_allgather(own)
        if not rows[:, -1].any():
            return [json.loads(row.tobytes().rstrip(b"\0")) for row in rows]
        size *= 16


def on_each(action: Callable[[], Any]) -> list[Any]:
    """Gathers the results of an action that waits for no other process.

    Raises:
        InputError: in every process, if the action raised that or an `OSError` in any.
    """
    if jax.process_count() == 1:
        return [action()]
    try:
        outcome: tuple[Any, str | None] = action(), None
    except (errors.InputError, OSError) as error:
        outcome = None, str(error)
    results, problems = zip(*gather(outcome), strict=True)
    for process, problem in enumerate(problems):
        if problem is not None:
            raise errors.InputError(f"Process {process}: {problem}" if process else problem)
    return list(results)


def on_first(action: Callable[[], Any]) -> Any:
    """Like `on_each`, but only the first process acts, and all get its result."""
    return on_each(action if is_first() else lambda: None)[0]


def check_same(settings: Mapping[str, Any]) -> None:
    """Raises `InputError` in every process unless all have these same settings."""
    first, *others = gather(dict(settings))
    for process, own in enumerate(others, start=1):
        for name in sorted(first.keys() | own.keys()):
            if first.get(name) != own.get(name):
                raise errors.InputError(
                    f"Process 0 has {name}={first.get(name)} and process {process} has "
                    f"{name}={own.get(name)}; give them all the same."
                )


def _initialize(**where: Any) -> None:
    # That service would take over SIGTERM, which stops our jobs the same way on one process.
    jax.config.update("jax_enable_preemption_service", False)
    jax.distributed.initialize(shutdown_timeout_seconds=_LEAVING_SECONDS, **where)
    gather(None)  # Gloo gives up on a first contact after 30 seconds, so make it while all wait.
