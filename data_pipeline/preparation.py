"""From a user's tables to a data set: read, split, sample, write."""

import concurrent.futures
import dataclasses
import os
import pathlib
from collections.abc import Mapping

import numpy as np

from lqac_data import assembly, betae, sampling, settings, splits
from lqac_jax import datasets, errors, progress, queries, storage

_MAX_WORKERS = 8


def prepare(
    sources: settings.Sources,
    out: storage.PathLike,
    *,
    config: settings.Preparation = settings.Preparation(),
    report: progress.Reporter = progress.ignore,
) -> datasets.Dataset:
    """Writes a data set to `out`. The same tables and settings give the same bytes.

    Its manifest's `notes` say what was left out, and which shapes fell short of their count.

    Raises:
        InputError: if a table cannot be read, or `out` holds anything but an earlier data set.
    """
    with storage.staged(storage.to_path(out), datasets.FORMAT, replace=True) as folder:
        report(progress.Progress("Reading", 0, 1))
        assembled = assembly.assemble(sources, min_degree=config.min_degree)
        if not len(assembled.kb.facts):
            raise errors.InputError(
                "There are no facts between entities to train on; give some with --facts, or use "
                "`lqac reason` for an ontology alone."
            )
        known = splits.split(assembled.kb, assembled.fact_splits, config)
        datasets.write_knowledge(folder, known)
        report(progress.Progress("Reading", 1, 1))
        supplied = {
            split: betae.read_queries(sources.betae, split, known.whole.names)
            for split in datasets.SPLITS
            if sources.betae
        }
        counts = _write_shards(folder, known, supplied, config, report)
        description = {
            "settings": dataclasses.asdict(config),
            "counts": _count_rows(known),
            "queries": counts,
            "notes": assembled.notes + _shortfalls(counts, config),
        }
        datasets.seal(folder, description)
    return datasets.load_dataset(out)


def _write_shards(
    folder: pathlib.Path,
    known: datasets.SplitKnowledge,
    supplied: Mapping[str, Mapping[str, betae.Supplied]],
    config: settings.Preparation,
    report: progress.Reporter,
) -> dict[str, dict[str, int]]:
    def write(job: tuple[str, str]) -> int:
        query_set, shape = job
        if given := supplied.get(query_set, {}).get(shape):
            shard = sampling.with_concepts(known.up_to(query_set), *given)
        else:
            shard = sampling.sample_shard(known, query_set, shape, config)
        if len(shard.batch):
            datasets.write_shard(folder, query_set, shape, shard)
        return len(shard.batch)

    jobs = [
        (query_set, shape)
        for query_set in datasets.QUERY_SETS
        for shape in (queries.TRAINING_SHAPES if query_set == "train" else queries.SHAPES)
    ]
    counts: dict[str, dict[str, int]] = {query_set: {} for query_set in datasets.QUERY_SETS}
    # Threads are enough: SciPy's sparse routines release the interpreter lock.
    pool = concurrent.futures.ThreadPoolExecutor(min(os.cpu_count() or 1, _MAX_WORKERS))
    try:
        for done, ((split, shape), count) in enumerate(
            zip(jobs, pool.map(write, jobs), strict=True)
        ):
            counts[split][shape] = count
            report(progress.Progress("Sampling queries", done + 1, len(jobs)))
    finally:
        pool.shutdown(cancel_futures=True)
    return counts


def _count_rows(known: datasets.SplitKnowledge) -> dict[str, int | dict[str, int]]:
    def by_split(numbers: np.ndarray) -> dict[str, int]:
        return dict(zip(datasets.SPLITS, np.bincount(numbers, minlength=3).tolist(), strict=True))

    return {
        "entities": known.whole.num_entities,
        "relations": known.whole.num_relations,
        "concepts": known.whole.num_concepts,
        "subclass": len(known.whole.hierarchy.rows),
        "axioms": len(known.whole.ontology),
        "facts": by_split(known.fact_splits),
        "types": by_split(known.type_splits),
    }


def _shortfalls(counts: dict[str, dict[str, int]], config: settings.Preparation) -> list[str]:
    notes = []
    for split in datasets.SPLITS:
        wanted = config.train_queries if split == "train" else config.eval_queries
        short = [
            f"{shape} ({count:,})"
            for shape, count in counts[split].items()
            if count < wanted and (split, shape) != ("train", "1p")
        ]
        if short:
            notes.append(f"Found fewer than {wanted:,} {split} queries for {', '.join(short)}.")
    return notes
