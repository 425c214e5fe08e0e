"""Where the questions of an equivalence test come from."""

import collections
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np
from scipy import sparse

from lqac_jax import errors
from lqac_jax.learning import horn


class Draws(NamedTuple):
    """Independent questions: Boolean (count, size) premises, and a conclusion's position each."""

    premises: np.ndarray
    conclusions: np.ndarray


class Distribution(Protocol):
    """A distribution of questions, which may depend on what has been learned."""

    def draw(self, rng: np.random.Generator, count: int) -> Draws:
        """At most `count` questions."""

    def refresh(self, learned: Sequence[horn.Implication]) -> bool:
        """Takes `learned` into account, and says whether that changed anything."""
        return False

    def kinds(self) -> list[int]:
        """Sets that most premises are subsets of, the likeliest first."""
        return []


class Uniform(Distribution):
    """Any premise but the whole base set, and any conclusion outside it."""

    def __init__(self, size: int) -> None:
        self._size = size

    def draw(self, rng: np.random.Generator, count: int) -> Draws:
        return _complete(rng, np.ones((count, self._size), bool), np.ones(self._size))


class FromInstances(Distribution):
    """A premise is a random subset of one individual's types. A conclusion outside it weighs as
    many as the individuals that are not known to have it.

    Args:
        types: Gives the Boolean (individuals, size) certain types under some implications.
        by_count: Weigh an individual by its number of subsets, so that a premise is as likely as
            it has instances. Otherwise all weigh the same: the two-stage distribution.
    """

    def __init__(
        self, types: Callable[[Sequence[horn.Implication]], sparse.csr_array], by_count: bool
    ) -> None:
        self._types_under, self._by_count = types, by_count
        self._learned: Sequence[horn.Implication] = []
        self._use(types([]))

    def draw(self, rng: np.random.Generator, count: int) -> Draws:
        chosen = np.searchsorted(self._shares, rng.random(count), side="right")
        return _complete(rng, self._kinds[chosen].toarray(), self._weights)

    def refresh(self, learned: Sequence[horn.Implication]) -> bool:
        if learned == self._learned:
            return False
        self._learned, types = list(learned), self._types_under(learned)
        if not (types != self._types).nnz:
            return False
        self._use(types)
        return True

    def kinds(self) -> list[int]:
        rows = np.split(self._kinds.indices, self._kinds.indptr[1:-1])
        return [horn.from_positions(row.tolist()) for row in rows]

    def _use(self, types: sparse.csr_array) -> None:
        if not types.shape[0]:
            raise errors.InputError(
                "There are no individuals to draw questions from; give data that has some, or "
                "choose the uniform distribution."
            )
        self._types = types = types.sorted_indices()
        rows = [row.tobytes() for row in np.split(types.indices, types.indptr[1:-1])]
        examples = dict(zip(rows, range(len(rows)), strict=True))
        kinds, counts = zip(*collections.Counter(rows).most_common(), strict=True)
        self._kinds = types[[examples[kind] for kind in kinds]]
        logs = np.log2(counts) + self._by_count * np.diff(self._kinds.indptr)
        self._shares = np.cumsum(np.exp2(logs - logs.max()))
        self._shares /= self._shares[-1]
        self._weights = types.shape[0] - np.bincount(types.indices, minlength=types.shape[1])


class FromSampler(Distribution):
    """Whatever a function gives: a premise's positions, and a conclusion's."""

    def __init__(self, size: int, sample: Callable[[np.random.Generator], tuple[int, int]]) -> None:
        self._size, self._sample = size, sample

    def draw(self, rng: np.random.Generator, count: int) -> Draws:
        draws = Draws(np.zeros((count, self._size), bool), np.zeros(count, int))
        for row in range(count):
            premise, draws.conclusions[row] = self._sample(rng)
            draws.premises[row, list(horn.bits(premise))] = True
        return draws


def _complete(rng: np.random.Generator, allowed: np.ndarray, weights: np.ndarray) -> Draws:
    """Keeps each allowed member with probability 1/2, and draws a conclusion from the others."""
    premises = allowed & rng.integers(2, size=allowed.shape, dtype=bool)
    premises = premises[~premises.all(axis=1)]
    totals = np.cumsum(np.where(premises, 0, weights), axis=1)
    is_flat = totals[:, -1] == 0
    totals[is_flat] = np.cumsum(~premises[is_flat], axis=1)
    marks = rng.random((len(totals), 1)) * totals[:, -1:]
    return Draws(premises, (totals > marks).argmax(axis=1))
