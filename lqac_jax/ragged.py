"""Gathers from lists of unequal length, without a Python loop."""

import numpy as np

# More keys than this leave the cache, and are searched two to five times as fast in order.
_CACHED_KEYS = 2**16


def expand(starts: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For every element of every `range(start, start + size)`: which range, and the element.

    >>> [part.tolist() for part in expand(np.array([5, 0, 9]), np.array([2, 0, 1]))]
    [[0, 0, 2], [5, 6, 9]]
    """
    owners = np.repeat(np.arange(len(starts)), sizes)
    return owners, np.arange(len(owners)) + (starts - np.cumsum(sizes) + sizes)[owners]


def locate(keys: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The position of each wanted value in the sorted `keys`, or -1."""
    if not len(keys):
        return np.full(wanted.shape, -1)
    if len(keys) < _CACHED_KEYS:
        return _search(keys, wanted)
    order, places = np.argsort(wanted, axis=None), np.empty(wanted.size, np.intp)
    places[order] = _search(keys, wanted.ravel()[order])
    return places.reshape(wanted.shape)


def _search(keys: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    places = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
    return np.where(keys[places] == wanted, places, -1)
