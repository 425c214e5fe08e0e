"""What the axioms say of predictions: which ones imply others, and which ones cannot hold."""

import dataclasses
import functools
from collections.abc import Iterator

import numpy as np
from scipy import sparse

from lqac_jax import knowledge


@dataclasses.dataclass(frozen=True, eq=False)
class Constraints:
    """Without axioms, nothing is barred and each relation stands alone."""

    kb: knowledge.KnowledgeBase

    def implying(self, relations: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """In rounds, the relations that imply each of these, and which of them had one left."""
        yield relations, np.ones(len(relations), bool)
        starts, ends = self._below.indptr[relations], self._below.indptr[relations + 1]
        for turn in range((ends - starts).max()):
            yield self._below.indices.take(starts + turn, mode="clip"), starts + turn < ends

    def barred_targets(self, relations: np.ndarray) -> sparse.csr_array:
        """(relations, entities): those with a type that is disjoint from the relation's range."""
        return self._outside(self.kb.target_types[relations])

    def barred_members(self, concepts: np.ndarray) -> sparse.csr_array:
        """(concepts, entities): those with a type that is disjoint from the concept."""
        return self._outside(self.kb.hierarchy.ancestors[concepts])

    def barred_types(self, entities: np.ndarray) -> sparse.csr_array:
        """(entities, concepts): the transpose of `barred_members`."""
        return self.kb.entailed_types[entities] @ self.kb.disjoint @ self.kb.hierarchy.ancestors.T

    def _outside(self, types: sparse.csr_array) -> sparse.csr_array:
        return types @ self.kb.disjoint @ self.kb.entailed_members

    @functools.cached_property
    def _below(self) -> sparse.csr_array:
        """(directed, directed): the other relations that imply each, and have an edge."""
        subs, supers = self.kb.implied_relations.nonzero()
        kept = (subs != supers) & (np.diff(self.kb.edges.degrees.indptr)[subs] > 0)
        return knowledge.incidence(supers[kept], subs[kept], self.kb.implied_relations.shape)
