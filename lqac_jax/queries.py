"""Queries as integer arrays, the fold that interprets them, and the benchmark's shapes.

A shape is an expression with its names blanked. The queries of one shape differ only in the
numbers that fill its slots, so they form a batch.
"""

import dataclasses
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from lqac_jax import errors, expressions, vocabulary

MAX_NAMES = 5_000

_BLANK = "_"
_NOTHING = expressions.OneOf(())
_BUILT_IN = {
    prefix + name: shape
    for prefix in ("", "owl:", "http://www.w3.org/2002/07/owl#")
    for name, shape in (("Thing", ~_NOTHING), ("Nothing", _NOTHING))
}


@dataclasses.dataclass(frozen=True, eq=False)
class Queries:
    """A batch of queries of one shape. Each array is (batch, slots), in the order of `fold`.

    Attributes:
        shape: The expression that they share.
        anchors: Entity numbers.
        relations: Directed relations: `2 * r` leads from heads to tails, `2 * r + 1` back.
        concepts: Concept numbers.
    """

    shape: expressions.Expression
    anchors: np.ndarray
    relations: np.ndarray
    concepts: np.ndarray

    def __len__(self) -> int:
        return len(self.anchors)

    def __getitem__(self, rows: slice | np.ndarray) -> Queries:
        return Queries(self.shape, self.anchors[rows], self.relations[rows], self.concepts[rows])


class Algebra[T](Protocol):
    """One meaning for each operator. Slots are columns of the matching `Queries` array."""

    def anchors(self, slots: slice) -> T: ...
    def concept(self, slot: int) -> T: ...
    def hop(self, slot: int, source: T) -> T: ...
    def intersection(self, operands: Sequence[T]) -> T: ...
    def union(self, operands: Sequence[T]) -> T: ...
    def complement(self, operand: T) -> T: ...


def fold[T](shape: expressions.Expression, algebra: Algebra[T]) -> T:
    """Interprets a shape from the leaves up. `r only X` is read as `not (r some not X)`."""
    return _fold(shape, algebra, [0, 0, 0])


def slot_counts(shape: expressions.Expression) -> tuple[int, int, int]:
    """How many anchors, relations and concepts a query of this shape names."""
    if isinstance(shape, expressions.OneOf):
        return len(shape.names), 0, 0
    own = (0, isinstance(shape, expressions.Restriction), isinstance(shape, expressions.Concept))
    anchors, relations, concepts = map(
        sum, zip(own, *map(slot_counts, shape.children), strict=True)
    )
    return anchors, relations, concepts


def _fold[T](node: expressions.Expression, algebra: Algebra[T], used: list[int]) -> T:
    parts = [_fold(child, algebra, used) for child in node.children]
    match node:
        case expressions.OneOf(names):
            used[0] += len(names)
            return algebra.anchors(slice(used[0] - len(names), used[0]))
        case expressions.Some():
            used[1] += 1
            return algebra.hop(used[1] - 1, parts[0])
        case expressions.Only():
            used[1] += 1
            return algebra.complement(algebra.hop(used[1] - 1, algebra.complement(parts[0])))
        case expressions.Concept():
            used[2] += 1
            return algebra.concept(used[2] - 1)
        case expressions.And():
            return algebra.intersection(parts)
        case expressions.Or():
            return algebra.union(parts)
        case expressions.Not():
            return algebra.complement(parts[0])
    raise TypeError(f"Not an expression: {node!r}.")


def bind(expression: expressions.Expression, names: vocabulary.Vocabulary) -> Queries:
    """Looks up an expression's names, giving a batch of one.

    Raises:
        InputError: for an unknown or ambiguous name, or more than `MAX_NAMES` of them.
    """
    anchors: list[int] = []
    relations: list[int] = []
    concepts: list[int] = []
    num_names = 0

    def blank(node: expressions.Expression) -> expressions.Expression:
        nonlocal num_names
        if isinstance(node, expressions.OneOf):
            num_names += max(len(node.names), 1)
        else:
            num_names += isinstance(node, expressions.Concept | expressions.Restriction)
        if num_names > MAX_NAMES:
            raise errors.InputError(f"The query has more than {MAX_NAMES:,} names.")
        parts = tuple(map(blank, node.children))
        match node:
            case expressions.OneOf():
                distinct = dict.fromkeys(map(names.entities.resolve, node.names))
                anchors.extend(distinct)
                return expressions.OneOf((_BLANK,) * len(distinct))
            case expressions.Concept(name) if name in _BUILT_IN and not names.concepts.find(name):
                return _BUILT_IN[name]
            case expressions.Concept(name):
                concepts.append(_resolve_concept(name, names))
                return expressions.Concept(_BLANK)
            case expressions.Restriction():
                relations.append(2 * names.relations.resolve(node.relation) + (not node.inverse))
                return type(node)(_BLANK, parts[0], inverse=True)
            case expressions.Junction():
                return type(node)(parts)
        return expressions.Not(parts[0])

    shape = blank(expression)
    return Queries(shape, *(np.array([row], np.int32) for row in (anchors, relations, concepts)))


def _resolve_concept(name: str, names: vocabulary.Vocabulary) -> int:
    if not names.concepts.find(name) and names.entities.find(name):
        raise errors.InputError(
            f"{name!r} is an entity, not a concept: write {expressions.entities(name)}."
        )
    return names.concepts.resolve(name)


def concatenate(batches: Sequence[Queries]) -> Queries:
    """Joins batches of one shape."""
    return Queries(
        batches[0].shape,
        np.concatenate([batch.anchors for batch in batches]),
        np.concatenate([batch.relations for batch in batches]),
        np.concatenate([batch.concepts for batch in batches]),
    )


_1P = expressions.entities(_BLANK).follow(_BLANK)
_2P = _1P.follow(_BLANK)

# Ren and Leskovec's shapes (BetaE, 2020). p: a hop, i: and, u: or, n: not.
POSITIVE_SHAPES: dict[str, expressions.Expression] = {
    "1p": _1P,
    "2p": _2P,
    "3p": _2P.follow(_BLANK),
    "2i": _1P & _1P,
    "3i": _1P & _1P & _1P,
    "pi": _2P & _1P,
    "ip": (_1P & _1P).follow(_BLANK),
    "2u": _1P | _1P,
    "up": (_1P | _1P).follow(_BLANK),
}
NEGATION_SHAPES: dict[str, expressions.Expression] = {
    "2in": _1P & ~_1P,
    "3in": _1P & _1P & ~_1P,
    "inp": (_1P & ~_1P).follow(_BLANK),
    "pin": _2P & ~_1P,
    "pni": ~_2P & _1P,
}
SHAPES = POSITIVE_SHAPES | NEGATION_SHAPES
TRAINING_SHAPES = ("1p", "2p", "3p", "2i", "3i")
