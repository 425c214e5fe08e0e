"""Filtered ranks of a shard's hard answers, and their means (docs/evaluation.md)."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import jax
import numpy as np
from scipy import sparse

from lqac_jax import batching, datasets, errors, kernels, knowledge, mesh, queries, sharded
from lqac_jax.models import interface

METRICS = ("mrr", "hits@1", "hits@3", "hits@10")
FAMILIES = {"positive": queries.POSITIVE_SHAPES, "negation": queries.NEGATION_SHAPES}

Metrics = dict[str, float]
# Told of each batch: its shape, its rows in the shard, and their `ranks`.
Observer = Callable[[str, np.ndarray, np.ndarray], Any]


def measure(
    scorer: interface.Scorer,
    shards: Mapping[str, datasets.Shard],
    task: str,
    kb: knowledge.KnowledgeBase,
    max_queries: int | None = None,
    observe: Observer = lambda *_: None,
) -> dict[str, Metrics]:
    """By shape and family: means over hard answers, then over queries, then over shapes.

    A shape that the scorer cannot answer is left out.
    """
    results = {}
    for shape, shard in shards.items():
        by_query = []
        with contextlib.suppress(errors.Unanswerable):
            for rows, own in ranks(scorer, shard, task, rankable(shard, task, max_queries), kb):
                by_query.append(query_metrics(own))
                observe(shape, rows, own)
        if by_query:
            results[shape] = mean(np.concatenate(by_query))
    for family, shapes in FAMILIES.items():
        if present := [list(results[shape].values()) for shape in shapes if shape in results]:
            results[family] = mean(np.array(present))
    return results


def unanswered(results: Mapping[str, Metrics], counts: Mapping[str, int]) -> list[str]:
    """The shapes that `measure` left out although they have `counts` of queries to rank."""
    return [shape for shape, count in counts.items() if count and shape not in results]


def rankable(shard: datasets.Shard, task: str, max_queries: int | None) -> np.ndarray:
    """The queries with a hard answer, by how many: a batch takes as long as its longest."""
    sizes = np.diff(shard.answers[task].hard.indptr)
    rows = np.flatnonzero(sizes)[:max_queries]
    return rows[np.argsort(sizes[rows], kind="stable")]


def ranks(
    scorer: interface.Scorer,
    shard: datasets.Shard,
    task: str,
    rows: np.ndarray,
    kb: knowledge.KnowledgeBase,
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yields some rows, and the ranks of their hard answers in order, padded with infinity.

    `task` is "instance", "concept" or "type".
    """
    score = getattr(scorer, f"{task}s")
    for chunk, count in batching.chunks(rows, kb):
        easy, hard = (matrix[chunk] for matrix in shard.answers[task])
        found = _ranks(scorer.devices, score(shard.batch[chunk]), easy, hard)
        yield chunk[:count], found[:count].astype(float)


def _ranks(
    devices: mesh.Mesh, scores: interface.Scores, easy: sparse.csr_array, hard: sparse.csr_array
) -> np.ndarray:
    shape = mesh.batch_size(easy.shape[0], devices), mesh.padded_size(easy.shape[1])
    if isinstance(scores, np.ndarray):
        padding = [(0, size - own) for size, own in zip(shape, scores.shape, strict=True)]
        scores = mesh.place(np.pad(scores, padding), mesh.SETS, devices)
    answers = sharded.dense(devices, [(*own.tocoo().coords, 1) for own in (easy, hard)], shape)
    targets = mesh.pad_rows(_padded_lists(hard), shape[0])
    return mesh.fetch(_filtered_ranks(devices, scores, targets, answers, easy.shape[1]))


@sharded.step((mesh.SETS, mesh.BATCH, mesh.SETS, mesh.WHOLE), mesh.BATCH)
def _filtered_ranks(
    scores: jax.Array, targets: jax.Array, answers: jax.Array, num_candidates: jax.Array
) -> jax.Array:
    rank = functools.partial(kernels.filtered_ranks, axis_name=sharded.entity_axes())
    return jax.vmap(rank)(scores, targets, sharded.real(answers, num_candidates, 1) > 0)


def query_metrics(padded_ranks: np.ndarray) -> np.ndarray:
    """(queries, metrics). Each query needs a finite rank."""
    values = np.stack([1 / padded_ranks, *(padded_ranks <= k for k in (1, 3, 10))], axis=-1)
    return values.sum(axis=1) / np.isfinite(padded_ranks).sum(axis=1, keepdims=True)


def mean(rows: np.ndarray) -> Metrics:
    """Names the means of (rows, metrics)."""
    return dict(zip(METRICS, rows.mean(axis=0).tolist(), strict=True))


def _padded_lists(sets: sparse.csr_array) -> np.ndarray:
    sizes = np.diff(sets.indptr)
    width = 128
    while width < sizes.max():
        width *= 8
    lists = np.full((len(sizes), width), -1, np.int32)
    lists[np.arange(width) < sizes[:, None]] = sets.indices
    return lists
