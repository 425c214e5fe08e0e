"""Missing types: an entity gets votes for the types of the entities that resemble it.

Votes are sums over closed sets of types, so no class ever gets more than its superclass.
"""

import dataclasses
import functools

import numpy as np
from scipy import sparse

from lqac_jax import knowledge
from lqac_jax.models.propagation import counts

# What two entities may share: a type, a relation, an edge's other end, or just being entities.
NUM_RESEMBLANCES = 4

_EDGE_ENDS = 2
_SMOOTHING = 3
_SAMPLE = 512


def init() -> np.ndarray:
    """(2, resemblances): what a vote is worth to an entity with types, and to one without."""
    return np.array([[0.005] * NUM_RESEMBLANCES, [0.1] * NUM_RESEMBLANCES], np.float32)


@dataclasses.dataclass(frozen=True, eq=False)
class Predictor:
    """Gives the expected number of missing types of an entity within a concept."""

    worths: np.ndarray
    kb: knowledge.KnowledgeBase

    def by_concept(self, concepts: np.ndarray) -> np.ndarray:
        """(concepts, entities); infinite for a known member."""
        members = self.kb.entailed_members[concepts].toarray()
        votes = (own @ (holders @ members.T.astype(np.float32)) for own, holders in self._factors)
        worths = self.worths[self._is_untyped].T
        rates = sum(worth[None] * own.T for worth, own in zip(worths, votes, strict=True))
        return np.where(members, np.float32(np.inf), rates)

    def by_entity(self, entities: np.ndarray) -> np.ndarray:
        """(entities, concepts); infinite for a known type."""
        rates = np.einsum(
            "ek,kec->ec", self.worths[self._is_untyped[entities]], self._votes(entities)
        )
        return np.where(self.kb.entailed_types[entities].toarray(), np.float32(np.inf), rates)

    def fitted(self, larger: knowledge.KnowledgeBase) -> np.ndarray:
        """The worths under which the types that `larger` adds are likeliest, found by EM."""
        known, worths = self.kb.entailed_types, init()
        added, rng = larger.entailed_types > known, np.random.default_rng(0)
        for kind, worth in enumerate(worths):
            entities = rng.permutation(np.flatnonzero(self._is_untyped == kind))
            gainers = entities[np.diff(added.indptr)[entities] > 0]
            if not len(gainers):
                continue
            hits = np.hstack(
                [self._votes(rows)[:, *added[rows].nonzero()] for rows in _sample(gainers)]
            )
            exposure = sum(
                self._votes(rows)[:, ~known[rows].toarray()].sum(axis=1)
                for rows in _sample(entities)
            )
            exposure *= max(1, len(entities) / _SAMPLE)
            scale = max(1, len(gainers) / _SAMPLE)
            for _ in range(100):
                credit = worth[:, None] * hits
                credit /= np.maximum(credit.sum(axis=0), 1e-12)[None]
                worth[:] = (scale * credit.sum(axis=1) + 1 / NUM_RESEMBLANCES) / (exposure + 1)
        return worths

    def _votes(self, entities: np.ndarray) -> np.ndarray:
        """(resemblances, entities, concepts)."""
        votes = []
        for (own, holders), profiles in zip(self._factors, self._profiles, strict=True):
            traits = own[entities]
            if profiles is None:
                used = np.unique(traits.indices)
                traits, profiles = traits[:, used], holders[used] @ self._types
            votes.append((traits @ profiles).toarray())
        return np.stack(votes)

    @functools.cached_property
    def _types(self) -> sparse.csr_array:
        return self.kb.entailed_types.astype(np.float32)

    @functools.cached_property
    def _profiles(self) -> list[sparse.csr_array | None]:
        """(traits, concepts): what each trait votes for. Edges' ends are too many to keep."""
        return [
            None if kind == _EDGE_ENDS else holders @ self._types
            for kind, (_, holders) in enumerate(self._factors)
        ]

    @functools.cached_property
    def _is_untyped(self) -> np.ndarray:
        return (np.diff(self.kb.entailed_types.indptr) == 0).astype(int)

    @functools.cached_property
    def _factors(self) -> list[tuple[sparse.csr_array, sparse.csr_array]]:
        """For each resemblance, (entities, traits) and (traits, entities): their product votes."""
        everyone = sparse.csr_array(np.ones((1, self.kb.num_entities), np.float32))
        edges = self.kb.edges
        factors = []
        for traits in (self.kb.stated_members, edges.degrees.sign().T, edges.targets, everyone):
            holders = sparse.csr_array(traits, dtype=np.float32)
            sizes = holders.sum(axis=1)[:, None] + np.float32(_SMOOTHING)
            own = counts.rows_summing_to_one((holders * sizes**-0.5).T)
            factors.append((own, sparse.csr_array(holders / sizes)))
        return factors


def _sample(entities: np.ndarray) -> list[np.ndarray]:
    """The first `_SAMPLE` entities, in pieces whose votes fit in memory."""
    return np.split(entities[:_SAMPLE], range(64, min(len(entities), _SAMPLE), 64))
