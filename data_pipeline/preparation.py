"""From a user's tables to a data set: read, split, sample, write."""

import dataclasses

import numpy as np

from lqac_data import assembly, betae, pools, sampling, settings, shards, splits
from lqac_jax import datasets, errors, progress, storage


def prepare(
    sources: settings.Sources,
    out: storage.PathLike,
    *,
    config: settings.Preparation = settings.Preparation(),
    workers: int | None = None,
    dask: str | None = None,
    report: progress.Reporter = progress.ignore,
) -> datasets.Dataset:
    """Writes a data set. The same tables and settings give the same bytes, whoever samples.

    Its manifest's `notes` say what was left out, and which shapes fell short of their count.
    After an interruption, the same call goes on from the shards that were finished.

    Args:
        sources: The tables and ontologies.
        out: A new folder or address, or an earlier data set to replace.
        config: How to split and sample.
        workers: How many local processes sample queries. By default one for each core, up to 8.
        dask: The address of a Dask scheduler, whose workers sample instead.
        report: Told of each finished shard.

    Raises:
        InputError: if a table cannot be read, or `out` holds anything but an earlier data set.
    """
    staging = storage.staged(storage.locate(out), datasets.FORMAT, replace=True)
    with staging as folder, pools.connected(workers, dask) as pool:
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
            (split, shape): given
            for split in datasets.SPLITS
            if sources.betae
            for shape, given in betae.read_queries(sources.betae, split, known.whole.names).items()
        }
        listing = shards.write(folder, known, supplied, config, pool, report)
        description = {
            "settings": dataclasses.asdict(config),
            "counts": _count_rows(known),
            "queries": listing.counts,
            "training_files": listing.training_files,
            "notes": assembled.notes + _shortfalls(listing.counts, config),
        }
        datasets.seal(folder, description)
    return datasets.load_dataset(out)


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
        "entailed": {
            "facts": len(known.whole.entailed_facts),
            "types": known.whole.entailed_types.nnz,
        },
    }


def _shortfalls(counts: dict[str, dict[str, int]], config: settings.Preparation) -> list[str]:
    notes = []
    for split in datasets.SPLITS:
        short: dict[int, list[str]] = {}
        for shape, count in counts[split].items():
            wanted = sampling.num_wanted(split, shape, config)
            if count < wanted and (split, shape) != ("train", "1p"):
                short.setdefault(wanted, []).append(f"{shape} ({count:,})")
        notes += [
            f"Found fewer than {wanted:,} {split} queries for {', '.join(shapes)}."
            for wanted, shapes in short.items()
        ]
    return notes
