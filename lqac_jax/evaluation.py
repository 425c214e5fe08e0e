"""Filtered ranking of the hard answers to held-out queries (docs/evaluation.md)."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import jax
import numpy as np
from scipy import sparse

from lqac_jax import batching, datasets, errors, kernels, knowledge, models, progress, queries, runs
from lqac_jax.models import interface

METRICS = ("mrr", "hits@1", "hits@3", "hits@10")
FAMILIES = {"positive": queries.POSITIVE_SHAPES, "negation": queries.NEGATION_SHAPES}

# By task, then by shape or family, then by metric.
Results = dict[str, dict[str, dict[str, float]]]

_ranks = jax.jit(jax.vmap(kernels.filtered_ranks))


def evaluate(
    run: runs.Run,
    *,
    split: str = "test",
    max_queries: int | None = None,
    report: progress.Reporter = progress.ignore,
) -> dict[str, Any]:
    """Measures a run, and the controls, on its validation or test queries.

    Args:
        run: What `train` or `load_run` returned. It sees the training facts only.
        split: "valid" or "test".
        max_queries: Use only this many queries of each shape.
        report: Told of each finished batch.

    Returns:
        `{"instance": {shape: {metric: value}}, "concept": ...}`, with the means under the keys
        "positive" and "negation"; the same for each control under "controls"; and under "queries"
        how many queries each figure rests on. A shape with no hard answer is left out.
    """
    if split not in datasets.SPLITS[1:]:
        raise errors.InputError(f"split must be valid or test, not {split!r}.")
    shards, kb = run.data.shards(split), run.data.knowledge.up_to("train")
    if not shards:
        raise errors.InputError(f"{run.folder} has no {split} queries: too few facts are held out.")
    scorers = {control.name: control.scorer({}, kb, run.devices) for control in models.CONTROLS}
    scorers[run.model.name] = run.model.scorer(run.params, kb, run.devices)
    results = {
        name: measure(scorer, shards, kb, max_queries, _renamed(report, f"Evaluating {name}"))
        for name, scorer in scorers.items()
    }
    counts = {
        task: {shape: len(rankable(shard, task, max_queries)) for shape, shard in shards.items()}
        for task in datasets.TASKS
    }
    return results[run.model.name] | {
        "model": run.model.name,
        "split": split,
        "queries": counts,
        "controls": {control.name: results[control.name] for control in models.CONTROLS},
    }


def measure(
    scorer: interface.Scorer,
    shards: Mapping[str, datasets.Shard],
    kb: knowledge.KnowledgeBase,
    max_queries: int | None = None,
    report: progress.Reporter = progress.ignore,
) -> Results:
    """The metrics of one scorer: means over hard answers, then queries, then shapes."""
    work = {
        (task, shape): rows
        for task in datasets.TASKS
        for shape, shard in shards.items()
        if len(rows := rankable(shard, task, max_queries))
    }
    done, total = 0, sum(map(len, work.values()))
    results: Results = {task: {} for task in datasets.TASKS}
    for (task, shape), rows in work.items():
        sums = np.zeros(len(METRICS))
        for metrics in query_metrics(scorer, shards[shape], task, rows, kb):
            sums += metrics.sum(axis=0)
            done += len(metrics)
            report(progress.Progress("Evaluating", done, total))
        results[task][shape] = dict(zip(METRICS, (sums / len(rows)).tolist(), strict=True))
    for by_shape in results.values():
        for family, shapes in FAMILIES.items():
            if present := [by_shape[shape] for shape in shapes if shape in by_shape]:
                by_shape[family] = _mean(present)
    return results


def rankable(shard: datasets.Shard, task: str, max_queries: int | None) -> np.ndarray:
    """The queries with a hard answer, by how many: a batch takes as long as its longest."""
    sizes = np.diff(shard.answers[task].hard.indptr)
    rows = np.flatnonzero(sizes)[:max_queries]
    return rows[np.argsort(sizes[rows], kind="stable")]


def query_metrics(
    scorer: interface.Scorer,
    shard: datasets.Shard,
    task: str,
    rows: np.ndarray,
    kb: knowledge.KnowledgeBase,
) -> Iterator[np.ndarray]:
    """Yields (queries, metrics) for the given rows of a shard, a batch at a time."""
    score = scorer.instances if task == "instance" else scorer.concepts
    for chunk, count in batching.chunks(rows, kb):
        scores = score(shard.batch[chunk])
        easy, hard = (matrix[chunk] for matrix in shard.answers[task])
        ranks = np.asarray(_ranks(scores, _padded_lists(hard), (easy + hard).toarray()), float)
        values = np.stack([1 / ranks, ranks <= 1, ranks <= 3, ranks <= 10], axis=-1)
        yield (values.sum(axis=1) / np.diff(hard.indptr)[:, None])[:count]


def _padded_lists(sets: sparse.csr_array) -> np.ndarray:
    sizes = np.diff(sets.indptr)
    width = 128
    while width < sizes.max():
        width *= 8
    lists = np.full((len(sizes), width), -1, np.int32)
    lists[np.arange(width) < sizes[:, None]] = sets.indices
    return lists


def _mean(rows: Iterable[Mapping[str, float]]) -> dict[str, float]:
    means = np.mean([[row[metric] for metric in METRICS] for row in rows], axis=0)
    return dict(zip(METRICS, means.tolist(), strict=True))


def _renamed(report: progress.Reporter, stage: str) -> progress.Reporter:
    return lambda update: report(update._replace(stage=stage))
