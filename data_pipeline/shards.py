"""Writes a data set's queries, and keeps each finished shard in case the job is interrupted."""

import collections
import hashlib
import importlib.metadata
import itertools
import pathlib
import shutil
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from lqac_data import betae, pools, sampling, settings
from lqac_jax import datasets, errors, progress, queries, storage


class Listing(NamedTuple):
    """For the manifest: the queries of each set and shape, and each training shape's files."""

    counts: dict[str, dict[str, int]]
    training_files: dict[str, list[dict[str, Any]]]


def write(
    folder: pathlib.Path,
    known: datasets.SplitKnowledge,
    supplied: Mapping[tuple[str, str], betae.Supplied],
    config: settings.Preparation,
    pool: pools.Local | pools.Cluster,
    report: progress.Reporter,
) -> Listing:
    """Adds the queries to a staged folder that holds `known`. Those not `supplied` are sampled."""
    indexes, kept = sampling.Indexes.of(known), _kept_for(folder, config)
    widths = known.whole.num_entities, known.whole.num_concepts
    jobs = sampling.jobs(indexes, config)

    def part(job: sampling.Job) -> datasets.Part:
        home = kept / "supplied" if job[:2] in supplied else kept
        return datasets.Part(home / _name(job), job.shape, widths)

    for job in jobs:
        if job[:2] in supplied:
            shard = sampling.supplied_shard(indexes, job, *supplied[job[:2]])
            datasets.write_shard(storage.local(part(job).path), shard)
    missing = [job for job in jobs if not _is_whole(part(job))]
    missing.sort(key=lambda job: job.shape not in queries.NEGATION_SHAPES)  # The slowest first.
    reused = sum(job[:2] not in supplied for job in jobs) - len(missing)
    note = f"({reused:,} from an earlier attempt)" if reused else ""
    done = itertools.count(len(jobs) - len(missing) + 1)

    def keep(job: sampling.Job, shard: datasets.Shard) -> None:
        datasets.write_shard(kept / _name(job), shard)
        report(progress.Progress("Sampling queries", next(done), len(jobs), note))

    pool.run(indexes, missing, config, kept / "indexes", keep)
    return _publish(((job, part(job)) for job in jobs), folder)


def _publish(parts: Iterable[tuple[sampling.Job, datasets.Part]], folder: pathlib.Path) -> Listing:
    """Copied rather than moved, so that they are still kept if this step is interrupted."""
    counts: dict[str, dict[str, int]] = collections.defaultdict(collections.Counter)
    files = collections.defaultdict(list)
    for job, own in parts:
        counts[job.query_set][job.shape] += len(own.shard.batch)
        if len(own.shard.batch):
            (folder / _name(job)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(storage.local(own.path), folder / _name(job))
            if job.query_set == "train":
                files[job.shape].append({"file": _name(job), **own.listing()})
    return Listing(counts, files)


def _name(job: sampling.Job) -> str:
    return datasets.shard_name(job.query_set, job.shape, job.part)


def _kept_for(folder: pathlib.Path, config: settings.Preparation) -> pathlib.Path:
    """A folder named after all that shards depend on. What other inputs left is removed."""
    releases = datasets.FORMAT, importlib.metadata.version(pools.DISTRIBUTION), np.__version__
    origin = datasets.fingerprint(folder.rglob("*.*")), config, releases
    kept = storage.kept(folder) / hashlib.sha256(repr(origin).encode()).hexdigest()[:32]
    for stale in {*storage.kept(folder).glob("*"), kept / "indexes"} - {kept}:
        shutil.rmtree(stale, ignore_errors=True)
    return kept


def _is_whole(part: datasets.Part) -> bool:
    try:
        return bool(part.shard)
    except errors.InputError:
        return False
