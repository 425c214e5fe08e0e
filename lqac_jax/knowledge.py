"""A knowledge base as integer arrays, with the sparse indexes that are derived from them."""

import dataclasses
import functools
import graphlib

import numpy as np
from scipy import sparse

from lqac_jax import axioms, ragged, vocabulary


def incidence(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> sparse.csr_array:
    """The Boolean matrix that is true at the given places, with sorted, distinct columns."""
    places = (rows.astype(np.int32), columns.astype(np.int32))
    return sparse.csr_array((np.ones(len(rows), bool), places), shape=shape)


def from_lists(offsets: np.ndarray, columns: np.ndarray, width: int) -> sparse.csr_array:
    """The Boolean matrix whose row `i` is `columns[offsets[i]:offsets[i + 1]]`, without a copy."""
    # Assigned rather than passed: the constructor copies views, and so would read a whole
    # memory-mapped file.
    matrix = sparse.csr_array((len(offsets) - 1, width), dtype=bool)
    matrix.indptr, matrix.indices = offsets.astype(columns.dtype), columns
    matrix.data = np.ones(len(columns), bool)
    return matrix


@dataclasses.dataclass(frozen=True, eq=False)
class Hierarchy:
    """Subclass rows (sub, super). Concepts on a cycle are equivalent."""

    rows: np.ndarray
    num_concepts: int

    @functools.cached_property
    def classes(self) -> np.ndarray:
        """For each concept, a number that exactly its equivalents share."""
        from scipy.sparse import csgraph

        graph = incidence(self.rows[:, 0], self.rows[:, 1], (self.num_concepts,) * 2)
        return csgraph.connected_components(graph, connection="strong")[1]

    @functools.cached_property
    def ancestors(self) -> sparse.csr_array:
        """(concepts, concepts): each concept's superclasses at any distance, itself included."""
        own: dict[int, list[int]] = {}
        for concept, group in enumerate(self.classes.tolist()):
            own.setdefault(group, []).append(concept)
        parents: dict[int, set[int]] = {group: set() for group in own}
        for sub, parent in self.classes[self.rows].tolist():
            if sub != parent:
                parents[sub].add(parent)
        above: dict[int, np.ndarray] = {}
        for group in graphlib.TopologicalSorter(parents).static_order():
            found = np.concatenate([own[group], *map(above.__getitem__, parents[group])])
            above[group] = (np.unique(found) if len(parents[group]) > 1 else found).astype(np.int32)
        lists = [np.empty(0, np.int32), *(above[group] for group in self.classes.tolist())]
        offsets = np.cumsum(list(map(len, lists)))
        return from_lists(offsets, np.concatenate(lists), self.num_concepts).sorted_indices()


@dataclasses.dataclass(frozen=True, eq=False)
class Edges:
    """Every fact in both directions, grouped by (source entity, directed relation).

    Attributes:
        keys: `source * num_directed + relation` for each group, ascending.
        targets: (groups, entities): where each group leads.
        num_directed: Twice the number of relations.
    """

    keys: np.ndarray
    targets: sparse.csr_array
    num_directed: int

    @functools.cached_property
    def sources(self) -> np.ndarray:
        return (self.keys // self.num_directed).astype(np.int32)

    @functools.cached_property
    def relations(self) -> np.ndarray:
        return (self.keys % self.num_directed).astype(np.int32)

    @functools.cached_property
    def sizes(self) -> np.ndarray:
        """The number of edges in each group, and a last 0 for group -1."""
        return np.pad(np.diff(self.targets.indptr).astype(np.int64), (0, 1))

    @functools.cached_property
    def first_groups(self) -> np.ndarray:
        """Entity `e` is the source of groups `first_groups[e]` up to `first_groups[e + 1]`."""
        return np.searchsorted(self.sources, np.arange(self.targets.shape[1] + 1))

    @functools.cached_property
    def degrees(self) -> sparse.csc_array:
        """(entities, directed relations): how many edges leave each entity under each."""
        shape = (self.targets.shape[1], self.num_directed)
        sizes = self.sizes[:-1].astype(np.float32)
        return sparse.csc_array((sizes, (self.sources, self.relations)), shape)

    def find(self, sources: np.ndarray, relations: np.ndarray) -> np.ndarray:
        """The group of each (source, relation), or -1 where it has no edge."""
        return ragged.locate(self.keys, sources.astype(np.int64) * self.num_directed + relations)

    def follow(
        self, groups: np.ndarray, most: int | np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """For each edge of the groups, up to `most` a group: its place in `groups`, and its end."""
        sizes = self.sizes[groups] if most is None else np.minimum(self.sizes[groups], most)
        owners, places = ragged.expand(self.targets.indptr[groups], sizes)
        return owners, self.targets.indices[places]

    def of_relation(self, relation: int) -> tuple[np.ndarray, np.ndarray]:
        """The sources and the ends of all edges of one directed relation."""
        if relation not in self._by_relation:
            groups = np.flatnonzero(self.relations == relation)
            owners, ends = self.follow(groups)
            self._by_relation[relation] = self.sources[groups][owners], ends
        return self._by_relation[relation]

    @functools.cached_property
    def _by_relation(self) -> dict[int, tuple[np.ndarray, np.ndarray]]:
        return {}


@dataclasses.dataclass(frozen=True, eq=False)
class KnowledgeBase:
    """What is known.

    Attributes:
        names: What the numbers stand for.
        facts: Distinct (head, relation, tail) rows.
        types: Distinct (entity, concept) rows, as listed.
        hierarchy: The subclass rows.
        ontology: The axioms that are no subclass row, over the ids in `names`.
    """

    names: vocabulary.Vocabulary
    facts: np.ndarray
    types: np.ndarray
    hierarchy: Hierarchy
    ontology: tuple[axioms.Axiom, ...] = ()

    @property
    def num_entities(self) -> int:
        return len(self.names.entities)

    @property
    def num_relations(self) -> int:
        return len(self.names.relations)

    @property
    def num_concepts(self) -> int:
        return len(self.names.concepts)

    @functools.cached_property
    def edges(self) -> Edges:
        heads, relations, tails = self.facts.astype(np.int64).T
        num_directed = 2 * self.num_relations
        both_ways = [heads * num_directed + 2 * relations, tails * num_directed + 2 * relations + 1]
        keys, groups = np.unique(np.concatenate(both_ways), return_inverse=True)
        targets = incidence(groups, np.concatenate([tails, heads]), (len(keys), self.num_entities))
        return Edges(keys, targets, num_directed)

    @functools.cached_property
    def stated_members(self) -> sparse.csr_array:
        """(concepts, entities): the listed types."""
        entities, concepts = self.types.T
        return incidence(concepts, entities, (self.num_concepts, self.num_entities))

    @functools.cached_property
    def entailed_types(self) -> sparse.csr_array:
        """(entities, concepts): the listed types and all their superclasses."""
        return (self.stated_members.T.tocsr() @ self.hierarchy.ancestors).sorted_indices()

    @functools.cached_property
    def entailed_members(self) -> sparse.csr_array:
        """(concepts, entities): the transpose of `entailed_types`."""
        return self.entailed_types.T.tocsr()
