"""The concepts that best describe a fuzzy set of answers: specific, and none redundant."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from lqac_jax import knowledge


class Description(NamedTuple):
    """How one concept relates to the answers, each counted by its score.

    Attributes:
        concept: Its number.
        score: The F1 of `coverage` and `precision`. Where no answer is known, one is expected, so
            this is the F1 for that one over the best it could be, averaged over the predictions.
        coverage: The share of the answers that are its members.
        precision: The share of its members that are answers.
        p_value: The chance of so many answers in the concept, were they drawn at random from the
            background, times the number of concepts that have a member there (Bonferroni).
    """

    concept: int
    score: float
    coverage: float
    precision: float
    p_value: float


@dataclasses.dataclass(frozen=True, eq=False)
class Summarizer:
    """Describes answers by known types. Entities outside the Boolean `background` do not count."""

    kb: knowledge.KnowledgeBase
    background: np.ndarray

    def describe(self, degrees: np.ndarray, has_known: bool) -> Iterator[Description]:
        """Best first. A concept is skipped if it lies above or below one already given."""
        degrees = (degrees * self.background).astype(np.float32)
        total = float(degrees.sum(dtype=float))
        if total <= 0:
            return
        overlaps = self._members @ degrees
        if has_known:
            scores = 2 * overlaps / (total + self._sizes)
        else:
            scores = self._members @ (degrees * (1 + self._smallest)) / (total * (1 + self._sizes))
        candidates = np.flatnonzero(overlaps > 0)
        order = candidates[np.lexsort((-self._depths[candidates], -scores[candidates]))]
        is_related = np.zeros(len(scores), bool)
        for concept in itertools.filterfalse(is_related.__getitem__, order):
            for family in self._families:
                is_related[family.indices[slice(*family.indptr[concept : concept + 2])]] = True
            overlap, size = float(overlaps[concept]), int(self._sizes[concept])
            shares = (float(scores[concept]), overlap / total, overlap / size)
            p_value = self._p_value(math.floor(overlap + 1e-3), round(total), size)
            score, coverage, precision = (min(share, 1.0) for share in shares)
            yield Description(int(concept), score, coverage, precision, p_value)

    def _p_value(self, overlap: int, num_answers: int, size: int) -> float:
        """The upper tail of the hypergeometric distribution, corrected."""
        population, num_tested = self._totals
        counts = np.arange(
            max(overlap, num_answers + size - population), min(num_answers, size) + 1
        )
        ways = self._log_choose(size, counts) + self._log_choose(
            population - size, num_answers - counts
        )
        return min(
            1.0, num_tested * float(np.exp(ways - self._log_choose(population, num_answers)).sum())
        )

    def _log_choose(self, n: int, k: int | np.ndarray) -> np.ndarray:
        return self._log_factorials[n] - self._log_factorials[k] - self._log_factorials[n - k]

    @functools.cached_property
    def _log_factorials(self) -> np.ndarray:
        return np.fromiter(map(math.lgamma, range(1, len(self.background) + 2)), float)

    @functools.cached_property
    def _members(self) -> sparse.csr_array:
        return self.kb.entailed_members.astype(np.float32)

    @functools.cached_property
    def _sizes(self) -> np.ndarray:
        return self._members @ self.background.astype(np.float32)

    @functools.cached_property
    def _totals(self) -> tuple[int, int]:
        return int(self.background.sum()), int(np.count_nonzero(self._sizes))

    @functools.cached_property
    def _smallest(self) -> np.ndarray:
        """For each entity, the size of its smallest concept."""
        entities, concepts = np.concatenate([self.kb.types, self.kb.entailed("types")]).T
        smallest = np.full(self.kb.num_entities, self.kb.num_entities, np.float32)
        np.minimum.at(smallest, entities, self._sizes[concepts])
        return smallest

    @functools.cached_property
    def _families(self) -> tuple[sparse.csr_array, sparse.csr_array]:
        return self.kb.hierarchy.ancestors, self.kb.hierarchy.ancestors.T.tocsr()

    @functools.cached_property
    def _depths(self) -> np.ndarray:
        return np.diff(self.kb.hierarchy.ancestors.indptr)


def by_score(scores: np.ndarray, kb: knowledge.KnowledgeBase) -> np.ndarray:
    """The paper's ranking. Of concepts that tie, as the certain ones do, the largest leads."""
    return np.lexsort((-np.diff(kb.entailed_members.indptr), -scores))
