"""Exact answers: queries evaluated on the listed facts, a batch at a time, as sparse matrices."""

import dataclasses
import enum
import functools
import itertools
import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from lqac_jax import knowledge, queries


class Status(enum.IntEnum):
    """Why an entity is, or may be, an answer."""

    STATED = 0  # Follows from the listed facts and types.
    ENTAILED = 1  # Needs the hierarchy or other axioms as well.
    ASSUMED = 2  # True of the listed facts only because some fact is absent.
    PREDICTED = 3  # Would be an answer if some missing fact were added.
    EXCLUDED = 4  # No added fact can make it one.


def answers(kb: knowledge.KnowledgeBase, batch: queries.Queries) -> sparse.csr_array:
    """(batch, entities): the answers if nothing is missing from `kb`. Columns are unsorted.

    They rest on the listed and entailed facts about entities, and on no unnamed thing.
    """
    return queries.fold(batch.shape, _between_entities(kb, batch)).listed()


class TooLarge(Exception):
    """A traversal could take more memory than it was allowed."""


def along(edges: knowledge.Edges, batch: queries.Queries, *, most: int) -> sparse.csr_array:
    """`answers` for a shape that names no concept.

    Raises:
        TooLarge: if there are several queries, and one hop could give them over `most` answers.
    """
    size = edges.targets.shape[1]
    limit = most if len(batch) > 1 and len(batch) * size > most else None
    no_members = functools.partial(sparse.csr_array, (0, size), dtype=bool)
    return queries.fold(batch.shape, _Exact(batch, size, [edges], no_members, limit)).listed()


def statuses(kb: knowledge.KnowledgeBase, batch: queries.Queries) -> np.ndarray:
    """(batch, entities): the `Status` of every entity."""
    layers = [kb.stated_edges] if batch.relations.shape[1] else []
    listed = _Exact(batch, kb.num_entities, layers, lambda: kb.stated_members)
    stated = queries.fold(batch.shape, _OpenWorld(listed, kb.num_entities))
    if layers and len(kb.entailed("unnamed_edges")):  # They matter only past a hop.
        exact = _Exact(batch, kb.graph.size, kb.graph.layers, lambda: kb.graph.members)
        closed = queries.fold(batch.shape, _ClosedOnEntities(exact, kb.num_entities)).certain
    else:
        exact = _between_entities(kb, batch)
        closed = queries.fold(batch.shape, exact)
    entailed = queries.fold(batch.shape, _OpenWorld(exact, kb.num_entities))
    holds = [
        own.dense()[:, : kb.num_entities]
        for own in (stated.certain, entailed.certain, closed, entailed.possible)
    ]
    return np.select(holds, np.arange(len(holds), dtype=np.int8), np.int8(Status.EXCLUDED))


def missing_facts(
    known: knowledge.KnowledgeBase,
    larger: knowledge.KnowledgeBase,
    batch: queries.Queries,
    wanted: sparse.csr_array,
) -> np.ndarray:
    """For each answer in `wanted`, the fewest facts that it needs from `larger` beyond `known`."""
    levels = queries.fold(
        batch.shape, _Levels(*(_between_entities(kb, batch) for kb in (known, larger)))
    )
    rows = np.repeat(np.arange(len(batch)), np.diff(wanted.indptr))
    return np.sum([~level.dense()[rows, wanted.indices] for level in levels], axis=0)


class _Sets(NamedTuple):
    """One set a row. A complement is kept as what it lacks, which stays sparse."""

    rows: sparse.csr_array
    complemented: bool = False

    def dense(self) -> np.ndarray:
        return self.rows.toarray() ^ self.complemented

    def listed(self) -> sparse.csr_array:
        return sparse.csr_array(self.dense()) if self.complemented else self.rows


@dataclasses.dataclass(frozen=True)
class _Exact:
    """Sets of `size` elements, under the edges of all `layers` and the concepts' `members`."""

    batch: queries.Queries
    size: int
    layers: Sequence[knowledge.Edges]
    members: Callable[[], sparse.csr_array]
    most_edges: int | None = None

    def anchors(self, slots: slice) -> _Sets:
        ids = self.batch.anchors[:, slots]
        offsets = np.arange(len(ids) + 1) * ids.shape[1]
        return _Sets(knowledge.from_lists(offsets, ids.flatten(), self.size))

    def concept(self, slot: int) -> _Sets:
        return _Sets(self.members()[self.batch.concepts[:, slot]])

    def hop(self, slot: int, source: _Sets) -> _Sets:
        rows, reached = source.listed(), []
        relations = np.repeat(self.batch.relations[:, slot], np.diff(rows.indptr))
        for edges in self.layers:
            groups = edges.find(rows.indices, relations)
            if self.most_edges and edges.sizes[groups].sum() > self.most_edges:
                raise TooLarge
            kept = np.flatnonzero(groups >= 0)
            offsets = np.searchsorted(kept, rows.indptr)
            chosen = knowledge.from_lists(offsets, groups[kept].astype(np.int32), len(edges.keys))
            reached.append(chosen @ edges.targets)
            if edges.targets.shape[1] < self.size:
                reached[-1].resize(rows.shape)
        return _Sets(functools.reduce(operator.add, reached))

    def intersection(self, operands: Sequence[_Sets]) -> _Sets:
        wanted = [operand.rows for operand in operands if not operand.complemented]
        unwanted = [operand.rows for operand in operands if operand.complemented]
        if not wanted:
            return _Sets(functools.reduce(operator.add, unwanted), complemented=True)
        common = functools.reduce(operator.mul, wanted)
        return _Sets(functools.reduce(operator.gt, unwanted, common))

    def union(self, operands: Sequence[_Sets]) -> _Sets:
        return self.complement(self.intersection(list(map(self.complement, operands))))

    def complement(self, operand: _Sets) -> _Sets:
        return _Sets(operand.rows, not operand.complemented)


def _between_entities(kb: knowledge.KnowledgeBase, batch: queries.Queries) -> _Exact:
    layers = [kb.edges] if batch.relations.shape[1] else []
    return _Exact(batch, kb.num_entities, layers, lambda: kb.entailed_members)


class _Bounds(NamedTuple):
    certain: _Sets
    possible: _Sets


@dataclasses.dataclass(frozen=True)
class _OpenWorld:
    """Bounds on the answers when any fact or type may be missing, but none is wrong."""

    exact: _Exact
    num_entities: int

    def anchors(self, slots: slice) -> _Bounds:
        named = self.exact.anchors(slots)
        return self._or_unnamed(named) if named.rows.nnz else _Bounds(named, named)

    def concept(self, slot: int) -> _Bounds:
        return _Bounds(self.exact.concept(slot), self._everything())

    def hop(self, slot: int, source: _Bounds) -> _Bounds:
        possible = source.possible
        sizes = np.diff(possible.rows.indptr)
        is_empty = sizes == (possible.rows.shape[1] if possible.complemented else 0)
        unreachable = np.flatnonzero(is_empty).repeat(possible.rows.shape[1])
        columns = np.arange(len(unreachable)) % possible.rows.shape[1]
        reachable = _Sets(knowledge.incidence(unreachable, columns, possible.rows.shape), True)
        return _Bounds(self.exact.hop(slot, source.certain), reachable)

    def intersection(self, operands: Sequence[_Bounds]) -> _Bounds:
        return _Bounds(*map(self.exact.intersection, zip(*operands, strict=True)))

    def union(self, operands: Sequence[_Bounds]) -> _Bounds:
        return _Bounds(*map(self.exact.union, zip(*operands, strict=True)))

    def complement(self, operand: _Bounds) -> _Bounds:
        return _Bounds(*map(self.exact.complement, reversed(operand)))

    def _everything(self) -> _Sets:
        return self.exact.complement(self.exact.anchors(slice(0)))

    def _or_unnamed(self, certain: _Sets) -> _Bounds:
        """An unnamed thing may be any entity, and in any set."""
        unnamed = np.arange(self.num_entities, self.exact.size, dtype=np.int32)
        if not len(unnamed):
            return _Bounds(certain, certain)
        count = len(self.exact.batch)
        offsets = np.arange(count + 1) * len(unnamed)
        rows = knowledge.from_lists(offsets, np.tile(unnamed, count), self.exact.size)
        return _Bounds(certain, self.exact.union([certain, _Sets(rows)]))


class _ClosedOnEntities(_OpenWorld):
    """Bounds that meet on the entities: nothing is assumed of an unnamed thing."""

    def concept(self, slot: int) -> _Bounds:
        return self._or_unnamed(self.exact.concept(slot))

    def hop(self, slot: int, source: _Bounds) -> _Bounds:
        return self._or_unnamed(self.exact.hop(slot, source.certain))


@dataclasses.dataclass(frozen=True)
class _Levels:
    """Element `k` of a list holds the answers in `larger` that need at most `k` new facts."""

    known: _Exact
    larger: _Exact

    def anchors(self, slots: slice) -> list[_Sets]:
        return [self.larger.anchors(slots)]

    def concept(self, slot: int) -> list[_Sets]:
        return [self.known.concept(slot), self.larger.concept(slot)]

    def hop(self, slot: int, source: list[_Sets]) -> list[_Sets]:
        free = [self.known.hop(slot, level) for level in source]
        paid = [self.larger.hop(slot, level) for level in source]
        return [free[0], *map(self.known.union, zip(free[1:], paid, strict=False)), paid[-1]]

    def intersection(self, operands: Sequence[list[_Sets]]) -> list[_Sets]:
        def both(first: list[_Sets], second: list[_Sets]) -> list[_Sets]:
            ways: list[list[_Sets]] = [[] for _ in range(len(first) + len(second) - 1)]
            for (i, one), (j, other) in itertools.product(enumerate(first), enumerate(second)):
                ways[i + j].append(self.known.intersection([one, other]))
            return list(map(self.known.union, ways))

        return functools.reduce(both, operands)

    def union(self, operands: Sequence[list[_Sets]]) -> list[_Sets]:
        return [
            self.known.union([levels[min(k, len(levels) - 1)] for levels in operands])
            for k in range(max(map(len, operands)))
        ]

    def complement(self, operand: list[_Sets]) -> list[_Sets]:
        return [self.larger.complement(operand[-1])]
