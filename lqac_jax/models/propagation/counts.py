"""Counts of the known facts that say which entities tend to have which relations."""

import dataclasses
import functools

import numpy as np
from scipy import sparse

from lqac_jax import knowledge, ragged

NUM_FEATURES = 5
NUM_RELATION_FEATURES = 3

_SMOOTHING = 5


def rows_summing_to_one(matrix: sparse.csr_array) -> sparse.csr_array:
    """Scales each row that is not empty."""
    return sparse.csr_array(matrix / np.maximum(matrix.sum(axis=1), 1e-9)[:, None])


@dataclasses.dataclass(frozen=True, eq=False)
class Statistics:
    """Everything here is sparse, or of the size of the entities or of the relations alone."""

    kb: knowledge.KnowledgeBase

    def describe(self, entities: np.ndarray, relations: np.ndarray) -> np.ndarray:
        """(..., `NUM_FEATURES`): how well each entity suits being a source of each relation."""
        degrees = self.kb.edges.sizes[self.kb.edges.find(entities, relations)]
        features = [np.log1p(degrees), degrees == 0, np.log1p(self.totals[entities])]
        features += [np.log1p(100 * own) for own in self.affinities(entities, relations)]
        return np.stack(features, axis=-1, dtype=np.float32)

    def affinities(self, entities: np.ndarray, relations: np.ndarray) -> list[np.ndarray]:
        """How often others have the relation: those with the entity's relations; with its types."""
        flat, wanted = (part.ravel() for part in np.broadcast_arrays(entities, relations))
        found = []
        for traits, shares in self._tendencies:
            starts = traits.indptr[flat]
            owners, places = ragged.expand(starts, traits.indptr[flat + 1] - starts)
            votes = traits.data[places] * shares[traits.indices[places], wanted[owners]]
            found.append(np.bincount(owners, votes, len(flat)).reshape(entities.shape))
        return found

    def degrees(self, relation: int) -> tuple[np.ndarray, np.ndarray]:
        """The sources of a directed relation, and how many of its edges leave each."""
        table = self.kb.edges.degrees
        span = slice(*table.indptr[relation : relation + 2])
        return table.indices[span], table.data[span]

    @functools.cached_property
    def totals(self) -> np.ndarray:
        """Each entity's number of edges."""
        return self.kb.edges.degrees.sum(axis=1)

    @functools.cached_property
    def relations(self) -> np.ndarray:
        """(directed relations, `NUM_RELATION_FEATURES`): log size, fan-out and fan-in."""
        table = self.kb.edges.degrees
        sizes = table.sum(axis=0) + 1
        fan_out = sizes / (np.diff(table.indptr) + 1)
        features = [sizes, fan_out, fan_out[np.arange(len(sizes)) ^ 1]]
        return np.log(np.stack(features, axis=1, dtype=np.float32))

    @functools.cached_property
    def roles(self) -> sparse.csr_array:
        """(entities, directed relations): 1 where the entity is a source."""
        return self.kb.edges.degrees.sign().tocsr()

    @functools.cached_property
    def _tendencies(self) -> list[tuple[sparse.csr_array, np.ndarray]]:
        """Entities' weighted traits, and for each trait the share of its holders in each role."""
        found = []
        for traits in (self.roles, self.kb.stated_members.T.tocsr().astype(np.float32)):
            holders = traits.sum(axis=0) + np.float32(_SMOOTHING)
            shares = (traits.T @ self.roles).toarray() / holders[:, None]
            if traits is self.roles:
                np.fill_diagonal(shares, 0)
            found.append((rows_summing_to_one(traits * holders[None] ** -0.5), shares))
        return found
