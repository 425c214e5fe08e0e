"""Writes a stored query by name: the way back from `queries.bind`."""

import dataclasses
from collections.abc import Sequence

from lqac_jax import axioms, expressions, queries, vocabulary


def unbind(query: queries.Queries, names: vocabulary.Vocabulary) -> expressions.Expression:
    """The expression that binds to this batch of one, with labels where they are unambiguous."""
    return queries.fold(query.shape, _ByName(query, names))


@dataclasses.dataclass(frozen=True)
class _ByName:
    query: queries.Queries
    names: vocabulary.Vocabulary

    def anchors(self, slots: slice) -> expressions.Expression:
        numbers = self.query.anchors[0, slots].tolist()
        return expressions.entities(*(_name(self.names.entities, own) for own in numbers))

    def concept(self, slot: int) -> expressions.Expression:
        return expressions.Concept(_name(self.names.concepts, int(self.query.concepts[0, slot])))

    def hop(self, slot: int, source: expressions.Expression) -> expressions.Expression:
        relation, backward = divmod(int(self.query.relations[0, slot]), 2)
        return source.follow(_name(self.names.relations, relation), backward=bool(backward))

    def intersection(self, operands: Sequence[expressions.Expression]) -> expressions.Expression:
        return expressions.And(tuple(operands))

    def union(self, operands: Sequence[expressions.Expression]) -> expressions.Expression:
        return expressions.Or(tuple(operands))

    def complement(self, operand: expressions.Expression) -> expressions.Expression:
        return ~operand


def _name(names: vocabulary.Names, number: int) -> str:
    """The label, unless it stands for something else too."""
    label = axioms.shown(names, number)
    return label if names.find(label) == [number] else names.ids[number]
