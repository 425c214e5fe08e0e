"""A knowledge base as integer arrays, with the sparse indexes that are derived from them."""

import dataclasses
import functools
import graphlib
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse
lazy from scipy.sparse import csgraph

from lqac_jax import axioms, ragged, vocabulary
lazy from lqac_jax.reasoning import reasoner

# What axioms add to a knowledge base: the tables and their columns (docs/formats.md).
ENTAILED = {
    "facts": ("head", "relation", "tail"),
    "types": ("entity", "concept"),
    "subclass": ("sub", "super"),
    "subproperty": ("sub", "super"),
    "targets": ("relation", "concept"),
    "disjoint": ("one", "other"),
    "unnamed_edges": ("element", "relation", "successor"),
    "unnamed_types": ("element", "concept"),
}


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


def look_up(matrix: sparse.csr_array, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """A Boolean matrix at these places. SciPy's own indexing gives no array if there are none."""
    return matrix[rows, columns] if len(rows) else np.zeros(0, bool)


def row(matrix: sparse.csr_array, number: int) -> np.ndarray:
    """The columns that are true in one row."""
    return matrix.indices[matrix.indptr[number] : matrix.indptr[number + 1]]


@dataclasses.dataclass(frozen=True, eq=False)
class Hierarchy:
    """Subclass rows (sub, super). Concepts on a cycle are equivalent."""

    rows: np.ndarray
    num_concepts: int

    @property
    def stated(self) -> Hierarchy:
        """The hierarchy of the rows alone, without what other axioms add."""
        return self

    @property
    def _links(self) -> np.ndarray:
        return self.rows

    @functools.cached_property
    def classes(self) -> np.ndarray:
        """For each concept, a number that exactly its equivalents share."""
        graph = _pairs(self._links, self.num_concepts, self.num_concepts)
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
class _Classified(Hierarchy):
    """A hierarchy whose ancestors and classes take in the other axioms."""

    base: Hierarchy
    entailed: Callable[[], np.ndarray]

    @property
    def stated(self) -> Hierarchy:
        return self.base

    @property
    def _links(self) -> np.ndarray:
        return np.concatenate([self.rows, self.entailed()])

    @functools.cached_property
    def ancestors(self) -> sparse.csr_array:
        return self.base.ancestors + _pairs(self.entailed(), self.num_concepts, self.num_concepts)


def _pairs(rows: np.ndarray, height: int, width: int) -> sparse.csr_array:
    return incidence(rows[:, 0], rows[:, 1], (height, width))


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

    @classmethod
    def directed(
        cls,
        sources: np.ndarray,
        relations: np.ndarray,
        targets: np.ndarray,
        size: int,
        num_directed: int,
    ) -> Edges:
        """Exactly these edges, among `size` entities."""
        keys = sources.astype(np.int64) * num_directed + relations
        if size * num_directed * size >= 2**63:
            keys, groups = np.unique(keys, return_inverse=True)
            return cls(keys, incidence(groups, targets, (len(keys), size)), num_directed)
        # One number for each edge sorts ten times as fast as keys that take their places along.
        packed = keys * size + targets
        packed.sort()
        keys, ends = np.divmod(packed[np.diff(packed, prepend=-1) > 0], max(size, 1))
        starts = np.flatnonzero(np.diff(keys, prepend=-1))
        lists = from_lists(np.append(starts, len(keys)), ends.astype(np.int32), size)
        return cls(keys[starts], lists, num_directed)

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

    def indexed(self) -> Edges:
        """These edges, with the look-up arrays built, so that other processes can share them."""
        _ = self.relations, self.sizes, self.first_groups
        return self

    def find(self, sources: np.ndarray, relations: np.ndarray) -> np.ndarray:
        """The group of each (source, relation), or -1 where it has no edge."""
        return ragged.locate(self.keys, sources.astype(np.int64) * self.num_directed + relations)

    def holds(self, facts: np.ndarray) -> np.ndarray:
        """Whether each (head, relation, tail) row is among these edges."""
        groups, found = self.find(facts[:, 0], 2 * facts[:, 1]), np.zeros(len(facts), bool)
        found[groups >= 0] = look_up(self.targets, groups[groups >= 0], facts[groups >= 0, 2])
        return found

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


class Graph(NamedTuple):
    """What a query is evaluated on. Its elements are the entities, then any unnamed ones.

    Attributes:
        layers: The edges, in parts. The first is between entities.
        members: (concepts, elements).
    """

    layers: Sequence[Edges]
    members: sparse.csr_array

    @property
    def size(self) -> int:
        return self.members.shape[1]


@dataclasses.dataclass(frozen=True, eq=False)
class KnowledgeBase:
    """What is known.

    Attributes:
        names: What the numbers stand for.
        facts: Distinct (head, relation, tail) rows.
        types: Distinct (entity, concept) rows, as listed.
        hierarchy: The subclass rows. Its ancestors take in the other axioms too.
        ontology: The axioms that are no subclass row, over the ids in `names`.
    """

    names: vocabulary.Vocabulary
    facts: np.ndarray
    types: np.ndarray
    hierarchy: Hierarchy
    ontology: Sequence[axioms.Axiom] = ()

    def __post_init__(self) -> None:
        hierarchy = stated = self.hierarchy.stated
        if self.ontology:
            entailed = functools.partial(self.entailed, "subclass")
            hierarchy = _Classified(stated.rows, stated.num_concepts, stated, entailed)
        object.__setattr__(self, "hierarchy", hierarchy)

    @property
    def num_entities(self) -> int:
        return len(self.names.entities)

    @property
    def num_relations(self) -> int:
        return len(self.names.relations)

    @property
    def num_concepts(self) -> int:
        return len(self.names.concepts)

    @property
    def has_types(self) -> bool:
        return len(self.types) > 0 or len(self.entailed("types")) > 0

    @functools.cached_property
    def reasoner(self) -> reasoner.Reasoner:
        return reasoner.Reasoner(self)

    def entailed(self, table: str) -> np.ndarray:
        """The rows of one of the `ENTAILED` tables."""
        if not self.ontology:
            return np.empty((0, len(ENTAILED[table])), np.int32)
        return self._entailed(table)

    def recall(self, tables: Callable[[str], np.ndarray]) -> None:
        """Takes the `ENTAILED` tables from here, so that the reasoner need not run."""
        vars(self)["_entailed"] = functools.cache(tables)

    @functools.cached_property
    def _entailed(self) -> Callable[[str], np.ndarray]:
        return functools.cache(self.reasoner.table)

    @functools.cached_property
    def entailed_facts(self) -> np.ndarray:
        """The listed facts, then those that follow from them."""
        added = self.entailed("facts")
        return np.concatenate([self.facts, added]) if len(added) else self.facts

    @functools.cached_property
    def stated_edges(self) -> Edges:
        return self.edges_of(self.facts)

    @functools.cached_property
    def edges(self) -> Edges:
        """The listed and the entailed facts."""
        has_more = len(self.entailed_facts) > len(self.facts)
        return self.edges_of(self.entailed_facts) if has_more else self.stated_edges

    def edges_of(self, facts: np.ndarray) -> Edges:
        """Indexes any facts about these entities."""
        heads, relations, tails = facts.T
        both_ways = (
            np.r_[heads, tails],
            np.r_[2 * relations, 2 * relations + 1],
            np.r_[tails, heads],
        )
        return Edges.directed(*both_ways, self.num_entities, 2 * self.num_relations)

    @functools.cached_property
    def stated_members(self) -> sparse.csr_array:
        """(concepts, entities): the listed types."""
        return _pairs(self.types[:, ::-1], self.num_concepts, self.num_entities)

    @functools.cached_property
    def entailed_types(self) -> sparse.csr_array:
        """(entities, concepts): the listed types, their superclasses, and what the axioms add."""
        types = (self.stated_members.T.tocsr() @ self.hierarchy.stated.ancestors).sorted_indices()
        added = self.entailed("types")
        return types + _pairs(added, *types.shape) if len(added) else types

    @functools.cached_property
    def entailed_members(self) -> sparse.csr_array:
        """(concepts, entities): the transpose of `entailed_types`."""
        return self.entailed_types.T.tocsr()

    @functools.cached_property
    def implied_relations(self) -> sparse.csr_array:
        """(directed, directed): an edge of the row is one of the column. The diagonal is true."""
        size = 2 * self.num_relations
        itself = sparse.eye_array(size, dtype=bool, format="csr")
        return itself + _pairs(self.entailed("subproperty"), size, size)

    @functools.cached_property
    def target_types(self) -> sparse.csr_array:
        """(directed relations, concepts): what the target of any such edge is in."""
        return _pairs(self.entailed("targets"), 2 * self.num_relations, self.num_concepts)

    @functools.cached_property
    def disjoint(self) -> sparse.csr_array:
        """(concepts, concepts), symmetric: the topmost concepts that can share no member."""
        return _pairs(self.entailed("disjoint"), self.num_concepts, self.num_concepts)

    @functools.cached_property
    def graph(self) -> Graph:
        """All that is entailed, with the unnamed things that the axioms say exist."""
        return self.graph_with(self.entailed("unnamed_edges"), self.entailed("unnamed_types"))

    def graph_with(self, edges: np.ndarray, types: np.ndarray) -> Graph:
        """The graph for these `unnamed_edges` and `unnamed_types`."""
        if not len(edges):
            return Graph([self.edges], self.entailed_members)
        elements, relations, successors = edges.T
        size = 1 + int(max(elements.max(), successors.max(), types[:, 0].max(initial=0)))
        # One unnamed element stands for the successors of many, so no edge leads to it from them.
        back = Edges.directed(successors, relations ^ 1, elements, size, 2 * self.num_relations)
        unnamed = _pairs(types[:, ::-1], self.num_concepts, size)[:, self.num_entities :]
        members = sparse.hstack([self.entailed_members, unnamed], format="csr")
        return Graph([self.edges, back], members)
