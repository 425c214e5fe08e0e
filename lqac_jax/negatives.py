"""Draws members and non-members from the rows of a sparse Boolean matrix, without rejection.

Chance comes in as numbers in [0, 1), so that a row's draws do not depend on the other rows.
"""

import numpy as np
from scipy import sparse


def members(sets: sparse.csr_array, rows: np.ndarray, chances: np.ndarray) -> np.ndarray:
    """One uniform member of each of the given rows, which must not be empty."""
    starts = sets.indptr[rows]
    return sets.indices[starts + (chances * (sets.indptr[rows + 1] - starts)).astype(int)]


def outsiders(
    sets: sparse.csr_array, rows: np.ndarray, chances: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A uniform non-member for each of (rows, count) chances, and whether each is real.

    A full row has none. The columns of `sets` must be sorted.
    """
    starts = sets.indptr[rows, None]
    sizes = sets.indptr[rows + 1, None] - starts
    free = sets.shape[1] - sizes
    drawn = (chances * free).astype(starts.dtype)
    # The k-th non-member is k plus the number of members before it, found by bisection: the
    # member at position i has `member - i` non-members before it.
    passed = np.zeros_like(drawn)
    for bit in reversed(range(int(sizes.max(initial=0)).bit_length())):
        long = np.flatnonzero(sizes >> bit)
        trial = np.minimum(passed[long] + (1 << bit), sizes[long]) - 1
        is_before = sets.indices[starts[long] + trial] - trial <= drawn[long]
        passed[long] = np.where(is_before, trial + 1, passed[long])
    is_real = np.broadcast_to(free > 0, drawn.shape)
    return np.where(is_real, drawn + passed, 0).astype(np.int32), is_real


def uniform(
    sets: sparse.csr_array, rows: np.ndarray, chances: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Like `outsiders`, but any column may be drawn. The row's own members are not real."""
    drawn = (chances * sets.shape[1]).astype(np.int32)
    return drawn, ~sets[rows.repeat(drawn.shape[1]), drawn.ravel()].reshape(drawn.shape)
