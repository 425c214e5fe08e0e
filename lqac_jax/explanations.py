"""Why an entity answers a query: the likeliest set of facts that would make it an answer."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from lqac_jax import batching, expressions, knowledge, queries
from lqac_jax.models import interface

_MEMBERS = 16
# Of two supports that both hold, the one that needs less is preferred: these tip the balance.
_ENTAILED, _ASSUMED, _PREDICTED = 1 - 1e-9, 1 - 1e-6, 1 - 1e-3


class Support(NamedTuple):
    """One fact behind an answer.

    Attributes:
        head: An entity's id.
        relation: A relation's id; "type" for a concept's member; "not" for an absence.
        tail: An entity's id, a concept's id, or the expression that `head` must stay out of.
        status: "stated", "entailed", "assumed" or "predicted".
        score: 1 if stated or entailed; otherwise the model's score for this fact alone.
        text: The fact, written with labels.
    """

    head: str
    relation: str
    tail: str
    status: str
    score: float
    text: str


def explainer(
    scorer: interface.Scorer, kb: knowledge.KnowledgeBase, query: queries.Queries
) -> Callable[[int], list[Support]]:
    """For a batch of one, a function from an answer to its facts, from the anchors onwards."""
    support = queries.fold(query.shape, _Explain(scorer, kb, query)).support
    return lambda entity: list(dict.fromkeys(support(entity)))


class _Node(NamedTuple):
    """A sub-query, each entity's likeliest support, and the way to list it."""

    expression: expressions.Expression
    degrees: np.ndarray
    support: Callable[[int], list[Support]]
    negated: "_Node | None" = None


@dataclasses.dataclass(frozen=True)
class _Explain:
    scorer: interface.Scorer
    kb: knowledge.KnowledgeBase
    query: queries.Queries

    def anchors(self, slots: slice) -> _Node:
        named = self.query.anchors[0, slots]
        degrees = np.zeros(self.kb.num_entities)
        degrees[named] = 1
        labels = (self.kb.names.entities.labels[entity] for entity in named)
        return _Node(expressions.entities(*labels), degrees, lambda entity: [])

    def concept(self, slot: int) -> _Node:
        number, types = self.query.concepts[0, slot], self.kb.types
        none = np.empty((1, 0), np.int32)
        asked = queries.Queries(expressions.Concept("_"), none, none, number.reshape(1, 1))
        (scores,) = self._scores(asked)
        degrees = scores * _PREDICTED
        degrees[self.kb.entailed_members[[number]].indices] = _ENTAILED
        degrees[self.kb.stated_members[[number]].indices] = 1

        def support(entity: int) -> list[Support]:
            if degrees[entity] == _ENTAILED:
                listed = types[types[:, 0] == entity, 1]
                below = listed[self.kb.hierarchy.ancestors[listed, np.full_like(listed, number)]]
                return [
                    self._type(entity, below[0], "stated"),
                    self._type(entity, number, "entailed"),
                ]
            if degrees[entity] == 1:
                return [self._type(entity, number, "stated")]
            return [self._type(entity, number, "predicted", scores[entity])]

        return _Node(expressions.Concept(self.kb.names.concepts.labels[number]), degrees, support)

    def hop(self, slot: int, source: _Node) -> _Node:
        relation = self.query.relations[0, slot]
        sources, targets = self.kb.edges.of_relation(relation)
        known = np.zeros(self.kb.num_entities)
        np.maximum.at(known, targets, source.degrees[sources])
        members = np.argsort(-source.degrees, kind="stable")[:_MEMBERS].astype(np.int32)
        members = members[: max(1, np.count_nonzero(source.degrees[members]))]
        ids = members[:, None]
        scores = self._scores(
            queries.Queries(queries.SHAPES["1p"], ids, np.full_like(ids, relation), ids[:, :0])
        )
        reached = source.degrees[ids] * scores * _PREDICTED
        guessed, via = reached.max(axis=0), reached.argmax(axis=0)
        chances = np.take_along_axis(scores, via[None], axis=0)[0]

        def support(entity: int) -> list[Support]:
            if known[entity] >= guessed[entity] and known[entity] > 0:
                options = sources[targets == entity]
                start, status, score = options[source.degrees[options].argmax()], "stated", 1.0
            else:
                start, status, score = members[via[entity]], "predicted", chances[entity]
            return [*source.support(start), self._edge(start, relation, entity, status, score)]

        name = self.kb.names.relations.labels[relation // 2]
        expression = source.expression.follow(name, backward=bool(relation % 2))
        return _Node(expression, np.maximum(known, guessed), support)

    def intersection(self, operands: Sequence[_Node]) -> _Node:
        return _Node(
            expressions.And(tuple(node.expression for node in operands)),
            np.prod([node.degrees for node in operands], axis=0),
            lambda entity: [fact for node in operands for fact in node.support(entity)],
        )

    def union(self, operands: Sequence[_Node]) -> _Node:
        return _Node(
            expressions.Or(tuple(node.expression for node in operands)),
            np.max([node.degrees for node in operands], axis=0),
            lambda entity: max(operands, key=lambda node: node.degrees[entity]).support(entity),
        )

    def complement(self, operand: _Node) -> _Node:
        if operand.negated:
            return operand.negated
        degrees = np.where(operand.degrees >= _ENTAILED, 0, 1 - operand.degrees)
        if isinstance(operand.expression, expressions.OneOf):  # No fact can change who is named.
            return _Node(~operand.expression, degrees, lambda entity: [], operand)

        def support(entity: int) -> list[Support]:
            names, absent = self.kb.names.entities, str(operand.expression)
            text = f"{names.labels[entity]} is not known to be: {absent}"
            return [
                Support(names.ids[entity], "not", absent, "assumed", degrees[entity].item(), text)
            ]

        return _Node(~operand.expression, degrees * _ASSUMED, support, operand)

    def _scores(self, batch: queries.Queries) -> np.ndarray:
        parts = [
            np.asarray(self.scorer.instances(batch[rows]))[:count]
            for rows, count in batching.chunks(np.arange(len(batch)), self.kb)
        ]
        return np.exp(np.concatenate(parts), dtype=float)

    def _type(self, entity: int, concept: int, status: str, score: float = 1.0) -> Support:
        entities, _, concepts = self.kb.names
        text = f"{entities.labels[entity]} is a {concepts.labels[concept]}"
        return Support(
            entities.ids[entity], "type", concepts.ids[concept], status, float(score), text
        )

    def _edge(self, source: int, directed: int, target: int, status: str, score: float) -> Support:
        entities, relations, _ = self.kb.names
        head, tail = (target, source) if directed % 2 else (source, target)
        parts = ((entities, head), (relations, directed // 2), (entities, tail))
        head_id, relation_id, tail_id = (names.ids[number] for names, number in parts)
        text = " ".join(expressions.quote(names.labels[number]) for names, number in parts)
        return Support(head_id, relation_id, tail_id, status, float(score), text)
