"""The axioms as three kinds of rule over numbered nodes, each node a class.

A node implies others (`told`), two nodes together do (`pairs`), or a node of a successor gives one
to its predecessor (`lifts`). The first nodes are the knowledge base's concepts. An expression on
the left of an axiom becomes one node that rules build up; on the right it is taken apart into
names and links. So nothing that was built up is ever taken apart again.
"""

import collections
import functools
import itertools
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

from lqac_jax import axioms, errors, expressions, knowledge
from lqac_jax.reasoning import roles

Root = frozenset[int]


class Link(NamedTuple):
    """The class of things with a `role` successor that is in all of `filler`."""

    role: int
    filler: Root


class Lift(NamedTuple):
    """Whatever has a `role` edge to a certain node is in `result`, by `chain` if there is one."""

    role: int
    result: int
    chain: roles.Chain | None = None


class Rules:
    """The normal form of a knowledge base's hierarchy and of some axioms.

    Attributes:
        told: For each node, those that it implies, and why.
        pairs: `pairs[a][b]` lists what follows from `a` and `b` together.
        links: The nodes that are a `Link`.
        liftable: The nodes that may have `lifts`.
        active: The nodes that some rule other than a subclass row starts from.
        concepts: The nodes that are named classes.
        entities: The nodes `{e}`, with the number of `e`.
        values: The links to one entity, with its number.
        arrivals: Nodes that say that, somewhere past a member, a role leads to an entity. Each
            has that entity and the node that it is in for that reason.
        assertions: (entity, node, axiom) for each axiom about one entity.
        watched: The node of each expression that was asked to be recognised.
    """

    def __init__(
        self,
        kb: knowledge.KnowledgeBase,
        ontology: Sequence[axioms.Axiom],
        watched: Iterable[expressions.Expression],
    ) -> None:
        self.roles = roles.Roles(kb.names.relations.ids, ontology)
        self.told: dict[int, dict[int, object]] = collections.defaultdict(dict)
        self.pairs: dict[int, dict[int, list[int]]] = {}
        self.links: dict[int, Link] = {}
        self.concepts = dict(enumerate(kb.names.concepts.ids))
        self.entities: dict[int, int] = {}
        self.values: dict[int, int] = {}
        self.arrivals: dict[int, tuple[int, int]] = {}
        self.assertions: list[tuple[int, int, axioms.Axiom]] = []
        self._entity_ids = kb.names.entities.ids
        same = (axiom.names for axiom in ontology if isinstance(axiom, axioms.Same))
        self._same = {name: names[0] for names in same for name in names}
        self._nodes: dict[Hashable, int] = {name: node for node, name in self.concepts.items()}
        self._fillers: dict[int, dict[int, int]] = {}
        self._lifts: dict[int, list[Lift]] = {}
        self._entered: dict[int, Root] = {}
        self._is_complete = False
        self.top, self.bottom = self.concept(axioms.THING.name), self.concept(axioms.NOTHING.name)
        self.liftable = {self.bottom}
        for axiom in ontology:
            self._add(axiom)
        self.watched = [self._condition(expression) for expression in watched]
        self._is_complete = True
        self.active = {self.top, *self.told, *self.pairs, *self.liftable, *self.watched}
        for sub, sup in kb.hierarchy.rows.tolist():
            self.told[sub][sup] = None
        for link in list(self.values):
            self._note_arrival(link)

    def concept(self, name: str) -> int:
        node = self._node(name)
        self.concepts[node] = name
        return node

    def entity(self, name: str) -> int | None:
        return self._entity_numbers.get(self._same.get(name, name))

    def nominal(self, name: str) -> int:
        """The node `{name}`. For a name that is no entity it is a class like any other."""
        node = self._node(("entity", self._same.get(name, name)))
        if (entity := self.entity(name)) is not None:
            self.entities[node] = entity
        return node

    def parts(self, expression: expressions.Expression) -> Root:
        """The nodes that a member of `expression` is in, to begin with."""
        match expression:
            case expressions.Concept(name):
                return frozenset([self.concept(name)])
            case expressions.OneOf((name,)):
                return frozenset([self.nominal(name)])
            case expressions.And(operands):
                return frozenset().union(*map(self.parts, operands))
            case expressions.Some(relation, filler, inverse):
                role = self.roles.role(relation, inverse)
                return frozenset([self.link(role, self.parts(filler))])
            case expressions.Not(operand) if not self._is_complete:
                node = self._node(("not", inside := self._condition(operand)))
                self._pair(node, inside, self.bottom)
                return frozenset([node])
        raise errors.InputError(f"The reasoner cannot take `{expression}` as a premise.")

    def link(self, role: int, filler: Root) -> int:
        node = self._node(link := Link(role, filler))
        if node not in self.links:
            self.links[node] = link
            if self.roles.followed(role):
                self.liftable.add(node)
            for named in self.entities.keys() & filler:
                self.values[node] = self.entities[named]
                if self._is_complete:
                    self._note_arrival(node)
        return node

    def successor(self, link: int) -> Root:
        """What the successor that a link speaks of is in, its role's ranges included."""
        role, filler = self.links[link]
        return filler | self.entered(role)

    def entered(self, role: int) -> Root:
        """A node for the targets of `role` edges, or none if they have nothing in common."""
        if role not in self._entered:
            self._entered[role] = frozenset()
            if ranges := self._ranges(role):
                node = self._node(("entered", role))
                self.told[node] = {
                    own: self.roles.why(role ^ 1, sup) for own, sup in ranges.items()
                }
                self._entered[role] = frozenset([node])
        return self._entered[role]

    def lifts(self, node: int) -> list[Lift]:
        """What the predecessors of a member of `node` are in, by role."""
        if node not in self._lifts:
            found = list(itertools.starmap(Lift, self._fillers.get(node, {}).items()))
            if node in self.links:
                role, filler = self.links[node]
                for chain in self.roles.followed(role):
                    is_covered = self._ranges(role).keys() <= self._ranges(chain.sup).keys()
                    composed = self.link(chain.sup, filler if is_covered else self.successor(node))
                    found.append(Lift(chain.first, composed, chain))
            self._lifts[node] = found
        return self._lifts[node]

    def lifted(self, role: int, node: int) -> list[int]:
        """What anything with a `role` link to a member of `node` is in."""
        above = self.roles.above(role)
        found = [lift.result for lift in self.lifts(node) if lift.role in above]
        return [*found, node] if node == self.bottom or node in self.arrivals else found

    def _node(self, key: Hashable) -> int:
        return self._nodes.setdefault(key, len(self._nodes))

    @functools.cached_property
    def _entity_numbers(self) -> dict[str, int]:
        return {name: number for number, name in enumerate(self._entity_ids)}

    def _ranges(self, role: int) -> dict[int, int]:
        """The nodes `inverse s some Thing` of the roles `s` above `role`, with `inverse s`."""
        ranged = self._fillers.get(self.top, {})
        return {ranged[sup]: sup for sup in self.roles.above(role ^ 1) if sup in ranged}

    def _note_arrival(self, link: int) -> None:
        for entered in self.entered(self.links[link].role):
            node = self._node(("arrival", self.values[link], entered))
            self.arrivals[node] = self.values[link], entered
            self.liftable.add(node)
            self.told[link][node] = ()

    def _add(self, axiom: axioms.Axiom) -> None:
        if not axioms.is_supported(axiom):
            raise errors.InputError(f"The reasoner does not support the axiom `{axiom}`.")
        match axiom:
            case axioms.SubClassOf(expressions.OneOf((name,)), sup) if (
                entity := self.entity(name)
            ) is not None:
                self.assertions += [(entity, node, axiom) for node in self.parts(sup)]
            case axioms.SubClassOf(sub, sup):
                self._include(sub, sup, axiom)
            case axioms.Equivalent(operands):
                for other in operands[1:]:
                    self._include(operands[0], other, axiom)
                    self._include(other, operands[0], axiom)
            case axioms.Disjoint(operands):
                clash = self._node(axiom)
                self.told[clash][self.bottom] = (axiom,)
                for one, another in itertools.combinations(map(self._condition, operands), 2):
                    self._pair(one, another, clash)
            case axioms.Domain(relation, concept) | axioms.Range(relation, concept):
                is_range = isinstance(axiom, axioms.Range)
                self._include(expressions.Some(relation, axioms.THING, is_range), concept, axiom)

    def _include(
        self, sub: expressions.Expression, sup: expressions.Expression, axiom: axioms.Axiom
    ) -> None:
        self.told[self._condition(sub)].update(dict.fromkeys(self.parts(sup), (axiom,)))

    def _condition(self, expression: expressions.Expression) -> int:
        """The node that rules give to all that belongs to `expression`."""
        parts = sorted(set(map(self._condition, expression.children)))
        match expression:
            case expressions.Concept(name):
                return self.concept(name)
            case expressions.And():
                return functools.reduce(self._both, parts)
            case expressions.Or():
                return self._any(parts)
            case expressions.OneOf(names):
                return self._any(sorted(set(map(self.nominal, names))))
            case expressions.Some(relation, _, inverse):
                role = self.roles.role(relation, inverse)
                node = self._node(("some", role, parts[0]))
                self._fillers.setdefault(parts[0], {})[role] = node
                self.liftable.add(parts[0])
                if role in self.roles.reflexive:
                    self.told[parts[0]][node] = self.roles.reflexive[role]
                return node
        raise errors.InputError(f"The reasoner cannot tell what belongs to `{expression}`.")

    def _both(self, one: int, other: int) -> int:
        node = self._node(("and", one, other))
        self._pair(one, other, node)
        return node

    def _any(self, parts: Sequence[int]) -> int:
        if len(parts) == 1:
            return parts[0]
        node = self._node(("or", *parts))
        for part in parts:
            self.told[part][node] = ()
        return node

    def _pair(self, one: int, other: int, result: int) -> None:
        results = self.pairs.setdefault(one, {}).setdefault(other, [])
        self.pairs.setdefault(other, {})[one] = results
        if result not in results:
            results.append(result)
