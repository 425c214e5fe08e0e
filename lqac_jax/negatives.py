"""Draws members and non-members from the rows of a sparse Boolean matrix, without rejection."""

import numpy as np
from scipy import sparse


def members(sets: sparse.csr_array, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """One uniform member of each of the given rows, which must not be empty."""
    return sets.indices[rng.integers(sets.indptr[rows], sets.indptr[rows + 1])]


def outsiders(
    sets: sparse.csr_array, rows: np.ndarray, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """(rows, count) uniform non-members, and whether each is real: a full row has none.

    The columns of `sets` must be sorted.
    """
    starts = sets.indptr[rows, None]
    sizes = sets.indptr[rows + 1, None] - starts
    free = sets.shape[1] - sizes
    drawn = rng.integers(np.maximum(free, 1), size=(len(rows), count))
    # The k-th non-member is k plus the number of members before it, found by bisection: the
    # member at position i has `member - i` non-members before it.
    passed = np.zeros_like(drawn)
    for bit in reversed(range(int(sizes.max(initial=0)).bit_length())):
        trial = np.minimum(passed + (1 << bit), sizes)
        is_before = sets.indices[starts + trial - 1] - (trial - 1) <= drawn
        passed = np.where(is_before, trial, passed)
    is_real = np.broadcast_to(free > 0, drawn.shape)
    return np.where(is_real, drawn + passed, 0).astype(np.int32), is_real


def shared(
    sets: sparse.csr_array, rows: np.ndarray, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Like `outsiders`, but every row gets the same columns. Its own members are not real."""
    drawn = np.tile(rng.integers(sets.shape[1], size=count, dtype=np.int32), (len(rows), 1))
    return drawn, ~sets[rows.repeat(count), drawn.ravel()].reshape(drawn.shape)
