"""Why an entity answers a query: the likeliest set of facts that would make it an answer."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from lqac_jax import axioms, batching, expressions, iris, knowledge, mesh, queries
from lqac_jax.models import interface

_MEMBERS = 16
# Of two supports that both hold, the one that needs less is preferred: these tip the balance.
_ENTAILED, _ASSUMED, _PREDICTED = 1 - 1e-9, 1 - 1e-6, 1 - 1e-3


class Support(NamedTuple):
    """One fact behind an answer.

    Attributes:
        head: An entity's id. A thing that the axioms say exists has one like `_:unnamed0`.
        relation: A relation's id; "type" for a concept's member; "not" for an absence.
        tail: An entity's id, a concept's id, or the expression that `head` must stay out of.
        status: "stated", "entailed", "assumed" or "predicted".
        score: 1 if stated or entailed; otherwise the model's score for this fact alone.
        text: The fact, written with labels.
        axioms: For an entailed fact, the axioms by which it follows from the facts before it.
    """

    head: str
    relation: str
    tail: str
    status: str
    score: float
    text: str
    axioms: tuple[str, ...] = ()


def explainer(
    scorer: interface.Scorer, kb: knowledge.KnowledgeBase, query: queries.Queries
) -> Callable[[int], list[Support]]:
    """For a batch of one, a function from an answer to its facts, from the anchors onwards."""
    has_unnamed = query.relations.size and len(kb.entailed("unnamed_edges"))
    graph = (
        kb.reasoner.unnamed.graph
        if has_unnamed
        else knowledge.Graph([kb.edges], kb.entailed_members)
    )
    support = queries.fold(query.shape, _Explain(scorer, kb, graph, query)).support
    return lambda entity: list(dict.fromkeys(support(entity)))


class _Node(NamedTuple):
    """A sub-query, each entity's likeliest support, and the way to list it."""

    expression: expressions.Expression
    degrees: np.ndarray
    support: Callable[[int], list[Support]]
    negated: _Node | None = None


@dataclasses.dataclass(frozen=True)
class _Explain:
    scorer: interface.Scorer
    kb: knowledge.KnowledgeBase
    graph: knowledge.Graph
    query: queries.Queries

    def anchors(self, slots: slice) -> _Node:
        named = self.query.anchors[0, slots]
        degrees = np.zeros(self.graph.size)
        degrees[named] = 1
        labels = (axioms.shown(self.kb.names.entities, entity) for entity in named.tolist())
        return _Node(expressions.entities(*labels), degrees, lambda entity: [])

    def concept(self, slot: int) -> _Node:
        number = int(self.query.concepts[0, slot])
        none = np.empty((1, 0), np.int32)
        asked = queries.Queries(
            expressions.Concept("_"), none, none, self.query.concepts[:, [slot]]
        )
        (scores,) = self._scores(asked)
        degrees = scores * _PREDICTED
        degrees[knowledge.row(self.graph.members, number)] = _ENTAILED
        degrees[knowledge.row(self.kb.stated_members, number)] = 1

        def support(entity: int) -> list[Support]:
            if degrees[entity] == _ENTAILED:
                proof = self.kb.reasoner.unnamed.why_type(int(entity), number)
                return self._proved(self._type(entity, number, "entailed"), proof) if proof else []
            if degrees[entity] == 1:
                return [self._type(entity, number, "stated")]
            return [self._type(entity, number, "predicted", scores[entity])]

        name = axioms.shown(self.kb.names.concepts, number)
        return _Node(expressions.Concept(name), degrees, support)

    def hop(self, slot: int, source: _Node) -> _Node:
        relation = int(self.query.relations[0, slot])
        layers = [own.of_relation(relation) for own in (self.kb.stated_edges, *self.graph.layers)]
        sources, targets = map(np.concatenate, zip(*layers, strict=True))
        layer = np.repeat(np.arange(len(layers)), [len(own) for own, _ in layers])
        carried, known = source.degrees[sources] * _ENTAILED**layer, np.zeros(self.graph.size)
        np.maximum.at(known, targets, carried)
        order = np.argsort(-source.degrees[: self.kb.num_entities], kind="stable")
        members = order[:_MEMBERS].astype(np.int32)
        members = members[: max(1, np.count_nonzero(source.degrees[members]))]
        ids = members[:, None]
        scores = self._scores(
            queries.Queries(queries.SHAPES["1p"], ids, np.full_like(ids, relation), ids[:, :0])
        )
        reached = source.degrees[ids] * scores * _PREDICTED
        guessed, via = reached.max(axis=0), reached.argmax(axis=0)
        chances = np.take_along_axis(scores, via[None], axis=0)[0]

        def support(entity: int) -> list[Support]:
            if known[entity] < guessed[entity] or known[entity] == 0:
                start = members[via[entity]]
                guess = self._edge(start, relation, entity, "predicted", chances[entity])
                return [*source.support(start), guess]
            best = np.where(targets == entity, carried, 0).argmax()
            start = int(sources[best])
            if not layer[best]:
                return [*source.support(start), self._edge(start, relation, entity, "stated")]
            proof = self.kb.reasoner.unnamed.why_edge(int(entity), relation ^ 1, start)
            step = self._proved(self._edge(start, relation, entity, "entailed"), proof)
            before = source.support(start)
            return [*before, *step] if start < self.kb.num_entities else [*step, *before]

        name = axioms.shown(self.kb.names.relations, relation // 2)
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
        degrees = np.where(operand.degrees > _ASSUMED, 0, 1 - operand.degrees)
        if operand.expression != expressions.entities():  # Nothing is assumed of the unnamed.
            degrees[self.kb.num_entities :] = 0
        if isinstance(operand.expression, expressions.OneOf):  # No fact can change who is named.
            return _Node(~operand.expression, degrees, lambda entity: [], operand)

        def support(entity: int) -> list[Support]:
            (name, label), absent = self._element(entity), str(operand.expression)
            text = f"{label} is not known to be: {absent}"
            return [Support(name, "not", absent, "assumed", degrees[entity].item(), text)]

        return _Node(~operand.expression, degrees * _ASSUMED, support, operand)

    def _scores(self, batch: queries.Queries) -> np.ndarray:
        parts = [
            mesh.unpadded(self.scorer.instances(batch[rows]), count, self.kb.num_entities)
            for rows, count in batching.chunks(np.arange(len(batch)), self.kb)
        ]
        unnamed = self.graph.size - self.kb.num_entities
        return np.pad(np.exp(np.concatenate(parts), dtype=float), ((0, 0), (0, unnamed)))

    def _proved(self, fact: Support, proof: Sequence[axioms.Axiom]) -> list[Support]:
        """The listed facts of a proof, then `fact` with the axioms."""
        (entities, relations, concepts), listed, used = self.kb.names, [], []
        for axiom in proof:
            match axiom:
                case axioms.Listed(expressions.OneOf((head,)), expressions.Concept(name)):
                    listed.append(
                        self._type(entities.resolve(head), concepts.resolve(name), "stated")
                    )
                case axioms.Listed(
                    expressions.OneOf((head,)), expressions.Some(name, expressions.OneOf((tail,)))
                ):
                    ends = (
                        entities.resolve(head),
                        2 * relations.resolve(name),
                        entities.resolve(tail),
                    )
                    listed.append(self._edge(*ends, "stated"))
                case _:
                    used.append(str(axioms.labelled(axiom, self.kb.names)))
        return [*listed, fact._replace(axioms=tuple(dict.fromkeys(used)))]

    def _element(self, element: int) -> tuple[str, str]:
        """An id, and the label as it stands in a fact."""
        entities = self.kb.names.entities
        if element < len(entities):
            return entities.ids[element], expressions.quote(axioms.shown(entities, element))
        kind = axioms.labelled(self.kb.reasoner.unnamed.describe(element), self.kb.names)
        return f"{iris.BLANK}unnamed{element - len(entities)}", f"(some {kind})"

    def _type(self, entity: int, concept: int, status: str, score: float = 1.0) -> Support:
        (name, label), concepts = self._element(entity), self.kb.names.concepts
        text = f"{label} has type {expressions.quote(axioms.shown(concepts, concept))}"
        return Support(name, "type", concepts.ids[concept], status, float(score), text)

    def _edge(
        self, source: int, directed: int, target: int, status: str, score: float = 1.0
    ) -> Support:
        relations, ends = (
            self.kb.names.relations,
            (target, source) if directed % 2 else (source, target),
        )
        (head, first), (tail, last) = map(self._element, ends)
        text = f"{first} {expressions.quote(axioms.shown(relations, directed // 2))} {last}"
        return Support(head, relations.ids[directed // 2], tail, status, float(score), text)
