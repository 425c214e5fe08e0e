"""The axioms and listed facts behind an entailment, read off the record of its derivation.

Every goal is traced to its earliest derivation, whose premises were derived earlier still, so no
proof is circular.
"""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy import sparse

from lqac_jax import axioms, expressions, knowledge, ragged
from lqac_jax.reasoning import individuals, paths, roles, saturation

# A method of `Prover` that yields axioms and further goals, then its arguments.
Goal = tuple[Callable[..., Iterator[Any]], *tuple[Any, ...]]
_Parts = Iterator[axioms.Axiom | Goal]


def prove(*goal: Any) -> list[axioms.Axiom]:
    """The axioms behind a `Goal`, premises first."""
    found: dict[axioms.Axiom, None] = {}
    seen, stack = set(), [iter([goal])]
    while stack:
        part = next(stack[-1], None)
        if part is None:
            stack.pop()
        elif isinstance(part, axioms.Axiom):
            found[part] = None
        elif part not in seen:
            seen.add(part)
            stack.append(part[0](*part[1:]))
    return list(found)


@dataclasses.dataclass(frozen=True, eq=False)
class Prover:
    """Each public method is a goal, which must hold."""

    state: individuals.Individuals

    def in_context(self, context: saturation.Context, node: int) -> _Parts:
        rules = self.state.rules
        match context.members[node]:
            case int(premise):
                yield self.in_context, context, premise
                yield from self._told(premise, node)
            case (one, other):
                yield self.in_context, context, one
                yield self.in_context, context, other
            case (link, successor, premise):
                yield self.in_context, context, link
                yield self.in_context, successor, premise
                yield from self._lift(rules.links[link].role, premise, node)

    def of_entity(self, entity: int, node: int) -> _Parts:
        if way := self._listed_way(entity, node):
            yield self._assertion(entity, self._concept(way[0]))
            yield from itertools.starmap(self._row, itertools.pairwise(way))
            return
        state = self.state
        step = next(step for step in self._steps_of(entity) if self._gives(step, node))
        match step.reason:
            case axioms.Axiom():
                yield step.reason
            case individuals.Via(premise, other):
                yield self.of_entity, entity if other is None else other, premise
            case individuals.Lifted(role, premise):
                neighbour = next(
                    own
                    for own in self._neighbours(role, entity, step.time).tolist()
                    if self._had(own, premise, step.time)
                )
                yield self.edge, role, entity, neighbour
                yield self.of_entity, neighbour, premise
                yield from self._lift(role, premise, step.node)
            case (one, other):
                yield self.of_entity, entity, one
                yield self.of_entity, entity, other
            case None if step.node != node and self._listed_way(entity, step.node):
                yield self.of_entity, entity, step.node
        yield self.in_context, state.contexts.of(step.node), node

    def edge(self, role: int, source: int, target: int) -> _Parts:
        state = self.state
        head, tail = (target, source) if role % 2 else (source, target)
        key, steps = np.array([head << 32 | tail]), state.paths.steps.get(role // 2, ())
        step = next((step for step in steps if ragged.locate(step.keys, key)[0] >= 0), None)
        if step is None:
            entities, relations, _ = state.kb.names
            filler = expressions.entities(entities.ids[tail])
            yield self._assertion(head, expressions.Some(relations.ids[role // 2], filler))
            return
        source, target = (tail, head) if step.role % 2 else (head, tail)
        match step.reason:
            case int(below):
                yield self.edge, below, source, target
                yield from state.rules.roles.parents[below][step.role]
            case roles.Chain(first, second, _, axiom):
                after = self._neighbours(first, source, step.time)
                before = self._neighbours(second ^ 1, target, step.time)
                middle = int(after[np.isin(after, before)][0])
                yield self.edge, first, source, middle
                yield self.edge, second, middle, target
                yield axiom
            case paths.Value(link):
                yield self.of_entity, source, link
            case tuple(why):
                yield from why

    def _told(self, premise: int, node: int) -> _Parts:
        match self.state.rules.told[premise][node]:
            case None:
                yield self._row(premise, node)
            case individuals.Via(_, entity):
                yield self.of_entity, entity, node
            case individuals.Edge(role, source, target):
                yield self.edge, role, source, target
            case tuple(why):
                yield from why

    def _lift(self, role: int, premise: int, node: int) -> _Parts:
        rules = self.state.rules
        for sup, result, chain in rules.lifts(premise):
            if result == node and sup in rules.roles.above(role):
                yield from rules.roles.why(role, sup)
                if chain:
                    yield from rules.roles.why(rules.links[premise].role, chain.second)
                    yield chain.axiom
                return

    def _listed_way(self, entity: int, node: int) -> list[int]:
        """The concepts from a listed type of `entity` up to `node`, if subclass rows lead there."""
        if node >= self.state.kb.num_concepts:
            return []
        above = roles.reach(self._parents, knowledge.row(self._listed, entity).tolist())
        return roles.way_to(node, above) if node in above else []

    def _steps_of(self, entity: int) -> list[individuals.Step]:
        steps = self.state.steps
        return [steps[number] for number in knowledge.row(self._index(len(steps)), entity)]

    def _gives(self, step: individuals.Step, node: int) -> bool:
        members = self.state.contexts.of(step.node).members
        return node in members and (
            len(members) == step.size or node in itertools.islice(members, step.size)
        )

    def _had(self, entity: int, node: int, time: int) -> bool:
        return any(own.time < time and self._gives(own, node) for own in self._steps_of(entity))

    def _neighbours(self, role: int, source: int, time: int) -> np.ndarray:
        """Where the `role` edges of `source` led before `time`, the listed ones first."""
        edges = self.state.paths
        targets = paths.unpack(paths.leaving(edges.keys(role), np.array([source])))[1]
        keys = paths.pack(targets, source) if role % 2 else source << 32 | targets
        times = np.zeros(len(keys), int)
        for step in edges.steps.get(role // 2, ()):
            times[ragged.locate(step.keys, keys) >= 0] = step.time
        return targets[np.argsort(times, kind="stable")[: np.count_nonzero(times < time)]]

    def _concept(self, node: int) -> expressions.Concept:
        return expressions.Concept(self.state.rules.concepts[node])

    def _row(self, sub: int, sup: int) -> axioms.Axiom:
        return axioms.SubClassOf(self._concept(sub), self._concept(sup))

    def _assertion(self, entity: int, expression: expressions.Expression) -> axioms.Axiom:
        name = self.state.kb.names.entities.ids[entity]
        return axioms.Listed(expressions.entities(name), expression)

    @functools.cached_property
    def _listed(self) -> sparse.csr_array:
        return self.state.kb.stated_members.T.tocsr()

    @functools.cached_property
    def _parents(self) -> dict[int, list[int]]:
        parents: dict[int, list[int]] = {}
        for sub, sup in self.state.kb.hierarchy.rows.tolist():
            parents.setdefault(sub, []).append(sup)
        return parents

    @functools.cached_property
    def _index(self) -> Callable[[int], sparse.csr_array]:
        """For a number of steps, which grows as contexts are opened: (entities, steps)."""
        return functools.lru_cache(1)(lambda count: self.state.by_entity(range(count), count))
