"""Two scorers that learn nothing. A model is only as good as its lead over them."""

import dataclasses
import functools
import operator
from collections.abc import Sequence

import numpy as np
from scipy import sparse

from lqac_jax import knowledge, mesh, queries, traversal


@dataclasses.dataclass(frozen=True)
class TraversalScorer:
    """An entity scores 1 if it is an exact answer; a concept, the share of those that it holds."""

    kb: knowledge.KnowledgeBase
    devices: mesh.Mesh

    def instances(self, batch: queries.Queries) -> np.ndarray:
        found = traversal.answers(self.kb, batch).toarray()
        return np.where(found, np.float32(0), np.float32(-np.inf))

    def concepts(self, batch: queries.Queries) -> np.ndarray:
        found = traversal.answers(self.kb, batch).astype(np.float32)
        return _log_shares(found @ self.kb.entailed_types, found.sum(axis=1))

    types = concepts


@dataclasses.dataclass(frozen=True)
class PopularityScorer:
    """Pools the edges of the relations that a query ends in, ignoring where they start.

    An entity scores the share of those edges that lead to it; a concept, to a member of it.
    """

    kb: knowledge.KnowledgeBase
    devices: mesh.Mesh

    def instances(self, batch: queries.Queries) -> np.ndarray:
        weights = self._weights(batch)
        return _log_shares(weights @ self._arrivals, weights.sum(axis=1))

    def concepts(self, batch: queries.Queries) -> np.ndarray:
        weights = self._weights(batch)
        return _log_shares(weights @ self._concept_arrivals, weights.sum(axis=1))

    def types(self, batch: queries.Queries) -> np.ndarray:
        sizes = self.kb.entailed_members.sum(axis=1)[None]
        shares = _log_shares(sparse.csr_array(sizes), np.array([self.kb.num_entities]))
        return shares.repeat(len(batch), axis=0)

    def _weights(self, batch: queries.Queries) -> sparse.csr_array:
        """(batch, directed relations): how many of the query's branches end in each."""
        last = batch.relations[:, queries.fold(batch.shape, _LastHops())]
        rows = np.repeat(np.arange(len(batch)), last.shape[1])
        shape = (len(batch), self.kb.edges.num_directed)
        return sparse.csr_array((np.ones(last.size, np.float32), (rows, last.ravel())), shape)

    @functools.cached_property
    def _arrivals(self) -> sparse.csr_array:
        """(directed relations, entities): the share of a relation's edges that end at each."""
        counts = self.kb.edges.degrees.T[np.arange(self.kb.edges.num_directed) ^ 1]
        return sparse.csr_array(counts / np.maximum(counts.sum(axis=1), 1)[:, None])

    @functools.cached_property
    def _concept_arrivals(self) -> sparse.csr_array:
        return self._arrivals @ self.kb.entailed_types


class _LastHops:
    """The slots of the hops that lead to the answers themselves, outside any negation."""

    def anchors(self, slots: slice) -> list[int]:
        return []

    def concept(self, slot: int) -> list[int]:
        return []

    def hop(self, slot: int, source: list[int]) -> list[int]:
        return [slot]

    def intersection(self, operands: Sequence[list[int]]) -> list[int]:
        return functools.reduce(operator.iadd, operands, [])

    union = intersection

    def complement(self, operand: list[int]) -> list[int]:
        return []


def _log_shares(counts: sparse.csr_array, totals: np.ndarray) -> np.ndarray:
    logs = np.full(counts.shape, -np.inf, np.float32)
    rows = np.repeat(np.arange(len(totals)), np.diff(counts.indptr))
    logs[rows, counts.indices] = np.log(counts.data / totals[rows])
    return logs
