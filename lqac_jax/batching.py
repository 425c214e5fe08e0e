"""Cuts queries into batches of a few fixed sizes, which bound both memory and compilation."""

from collections.abc import Iterator

import numpy as np

from lqac_jax import datasets, knowledge, mesh, queries
from lqac_jax.kernels import tiling


def chunks(
    rows: np.ndarray, kb: knowledge.KnowledgeBase, *, most: int = 2**30
) -> Iterator[tuple[np.ndarray, int]]:
    """Yields `rows` in pieces, each padded with its last row, and how many of each are real."""
    tiles = tiling.tiles()
    fitting = max(1, tiles.cells // max(kb.num_entities, kb.num_concepts))
    largest = min(most, tiles.queries, 1 << (fitting.bit_length() - 1))
    for start in range(0, len(rows), largest):
        piece = rows[start : start + largest]
        size = min(size for size in (1, min(32, largest), largest) if size >= len(piece))
        yield mesh.pad_rows(piece, size), len(piece)


def with_answers(
    shard: datasets.Shard, kb: knowledge.KnowledgeBase, limit: int | None
) -> Iterator[tuple[queries.Queries, np.ndarray, np.ndarray]]:
    """Padded batches of the first queries, and the dense easy and hard answers of the real ones."""
    for rows, count in chunks(np.arange(len(shard.batch))[:limit], kb):
        easy, hard = (matrix[rows[:count]].toarray() for matrix in shard.answers["instance"])
        yield shard.batch[rows], easy, hard


def quotas(sizes: list[int], batch_size: int) -> np.ndarray:
    """Shares out the batch in proportion to the groups' sizes, with at least one each."""
    ends = np.round(np.cumsum(sizes) / sum(sizes) * (batch_size - len(sizes))).astype(int)
    return np.diff(ends, prepend=0) + 1
