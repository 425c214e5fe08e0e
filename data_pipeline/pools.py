"""Runs sampling jobs in local processes, or on a Dask cluster.

A worker is given arrays and returns a shard. It opens none of the user's files and writes none, so
a cluster needs no shared disk.
"""

import concurrent.futures
import contextlib
import dataclasses
import importlib.metadata
import os
import pathlib
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import joblib
lazy import distributed

from lqac_data import sampling, settings
from lqac_jax import datasets, errors

_MAX_DEFAULT_WORKERS = 8
# Below both of these, sampling is over about as soon as processes could have started.
_FEW_EDGES, _FEW_QUERIES = 100_000, 300
DISTRIBUTION = "lqac-jax"

_Result = tuple[sampling.Job, datasets.Shard]
_Keep = Callable[[sampling.Job, datasets.Shard], None]


@dataclasses.dataclass(frozen=True)
class Local:
    """This machine: `count` processes, by default one for each core."""

    count: int | None = None

    def run(
        self,
        indexes: sampling.Indexes,
        jobs: Sequence[sampling.Job],
        config: settings.Preparation,
        scratch: pathlib.Path,
        keep: _Keep,
    ) -> None:
        """Hands over shards as they are finished. All processes map one copy of the indexes."""
        is_small = indexes.edges["train"].targets.nnz < _FEW_EDGES
        is_small &= not self.count and config.eval_queries < _FEW_QUERIES
        pool = joblib.Parallel(
            self.count or min(joblib.cpu_count(), _MAX_DEFAULT_WORKERS),
            backend="threading" if is_small else "loky",
            return_as="generator_unordered",
            batch_size=1,
            temp_folder=str(scratch),
            max_nbytes="64K",
            idle_worker_timeout=5,
            initializer=_serve,
            initargs=(os.getpid(),),
        )
        results = pool(joblib.delayed(_sample)(indexes, job, config) for job in jobs)
        try:
            for result in results:
                keep(*result)
        except BaseException as error:
            results.throw(error)  # Ends the workers; merely closing it would print a warning.


@dataclasses.dataclass(frozen=True)
class Cluster:
    """The workers of a `distributed.Client`."""

    client: Any

    def run(
        self,
        indexes: sampling.Indexes,
        jobs: Sequence[sampling.Job],
        config: settings.Preparation,
        scratch: pathlib.Path,
        keep: _Keep,
    ) -> None:
        """Hands over shards as they are finished. Each worker is sent the indexes once."""
        (shared,) = self.client.scatter([indexes], broadcast=True, hash=False)
        futures = (self.client.submit(_sample, shared, job, config, pure=False) for job in jobs)
        for future in distributed.as_completed(futures, loop=self.client.loop):
            keep(*future.result())


@contextlib.contextmanager
def connected(count: int | None, dask: str | None) -> Iterator[Local | Cluster]:
    """The Dask cluster at that address, or else this machine.

    Raises:
        InputError: if the cluster is out of reach or has another release, or a worker is lost.
    """
    if count is not None and (dask is not None or count < 1):
        raise errors.InputError("workers must be at least 1, and cannot be given with dask.")
    with contextlib.ExitStack() as stack:
        losses: tuple[type[BaseException], ...] = (concurrent.futures.BrokenExecutor,)
        workers: Local | Cluster = Local(count)
        if dask is not None:
            workers = Cluster(stack.enter_context(_client(dask)))
            _check_release(workers.client, dask)
            losses = distributed.KilledWorker, concurrent.futures.CancelledError
        try:
            yield workers
        except losses:
            raise errors.InputError(
                "A worker was lost, perhaps for lack of memory, or its cluster was. Repeat the "
                "command to go on from the finished shards; fewer workers need less memory."
            ) from None


def _client(address: str) -> Any:
    if not address.strip():
        raise errors.InputError("The Dask scheduler's address is empty.")
    try:
        return distributed.Client(address, set_as_default=False)
    except ImportError:
        raise errors.InputError("A Dask cluster needs `pip install 'lqac-jax[dask]'`.") from None
    except (OSError, ValueError) as error:
        raise errors.InputError(f"Cannot reach a Dask scheduler at {address} ({error}).") from None


def _check_release(client: Any, address: str) -> None:
    """Another release might sample other queries, and nothing would show it."""
    ours = importlib.metadata.version(DISTRIBUTION)
    theirs = client.run(importlib.metadata.version, DISTRIBUTION, on_error="return")
    if not theirs:
        raise errors.InputError(f"The Dask cluster at {address} has no workers yet.")
    for worker, version in theirs.items():
        if version != ours:
            raise errors.InputError(f"Install {DISTRIBUTION} {ours} on the Dask worker {worker}.")


def _sample(indexes: sampling.Indexes, job: sampling.Job, config: settings.Preparation) -> _Result:
    return job, sampling.sample_shard(indexes, job, config)


def _serve(parent: int) -> None:
    """Leaves Ctrl-C to the parent, and does not outlive it if it is killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
