"""Finds what can soundly be used of a class expression that the reasoner does not support.

In `C SubClassOf D`, C may be replaced by any subset and D by any superset.
"""

import dataclasses
from collections.abc import Sequence

from lqac_jax import axioms, expressions

MAX_DEPTH = 40  # Each level may become two, and an expression allows 100.
_KINDS = {
    expressions.Or: "ObjectUnionOf",
    expressions.Not: "ObjectComplementOf",
    expressions.Only: "ObjectAllValuesFrom",
    expressions.OneOf: "ObjectOneOf",
}


@dataclasses.dataclass(frozen=True)
class Unsupported(expressions.Expression):
    """A construct of some `kind` that has no expression, and a superset of it that has."""

    kind: str
    superset: expressions.Expression = axioms.THING


TOO_DEEP = Unsupported(f"expressions nested over {MAX_DEPTH} deep")


def all_of(operands: Sequence[expressions.Expression]) -> expressions.Expression:
    """The intersection of any number of sets."""
    kept = tuple(operand for operand in operands if operand != axioms.THING)
    return expressions.And(kept) if len(kept) > 1 else (*kept, axioms.THING)[0]


def any_of(operands: Sequence[expressions.Expression]) -> expressions.Expression:
    """The union of any number of sets."""
    kept = tuple(operand for operand in operands if operand != axioms.NOTHING)
    return expressions.Or(kept) if len(kept) > 1 else (*kept, axioms.NOTHING)[0]


def conjuncts(whole: expressions.Expression) -> list[expressions.Expression]:
    if isinstance(whole, expressions.And):
        return [part for operand in whole.operands for part in conjuncts(operand)]
    return [whole]


def disjuncts(whole: expressions.Expression) -> list[expressions.Expression]:
    if isinstance(whole, expressions.Or):
        return [part for operand in whole.operands for part in disjuncts(operand)]
    if isinstance(whole, expressions.OneOf):
        return list(map(expressions.entities, whole.names))
    return [] if whole == axioms.NOTHING else [whole]


def is_supported(whole: expressions.Expression) -> bool:
    """Whether it may stand on either side of an axiom."""
    return axioms.is_condition(whole) and axioms.is_consequence(whole) and _is_expressed(whole)


def superset(whole: expressions.Expression, lost: list[str]) -> expressions.Expression:
    """One that may stand on the right. The kinds of construct that it lacks are added to `lost`."""
    if axioms.is_consequence(whole) and _is_expressed(whole):
        return whole
    match whole:
        case expressions.And(operands):
            return all_of([superset(operand, lost) for operand in operands])
        case expressions.Some(relation, filler, inverse):
            return expressions.Some(relation, superset(filler, lost), inverse)
        case expressions.Not(operand):
            inner = subset(operand, lost)
            return axioms.THING if inner == axioms.NOTHING else expressions.Not(inner)
    lost.append(_kind(whole))
    return superset(whole.superset, lost) if isinstance(whole, Unsupported) else axioms.THING


def subset(whole: expressions.Expression, lost: list[str]) -> expressions.Expression:
    """One that may stand on the left. The kinds of construct that it lacks are added to `lost`."""
    if axioms.is_condition(whole) and _is_expressed(whole):
        return whole
    match whole:
        case expressions.Or(operands):
            return any_of([subset(operand, lost) for operand in operands])
        case expressions.And(operands):
            parts = [subset(operand, lost) for operand in operands]
            return axioms.NOTHING if axioms.NOTHING in parts else all_of(parts)
        case expressions.Some(relation, filler, inverse):
            inner = subset(filler, lost)
            return inner if inner == axioms.NOTHING else expressions.Some(relation, inner, inverse)
    lost.append(_kind(whole))
    return axioms.NOTHING


def _is_expressed(whole: expressions.Expression) -> bool:
    return not isinstance(whole, Unsupported) and all(map(_is_expressed, whole.children))


def _kind(node: expressions.Expression) -> str:
    return node.kind if isinstance(node, Unsupported) else _KINDS[type(node)]
