"""The things that the axioms say exist but that have no name, such as every parent's child.

One element stands for all that share a context. With the entities they form the canonical model,
in which a query without `not` or `only` has its certain answers. Since elements are shared, an
edge to one may be followed only from it back to its predecessor.
"""

import functools

import numpy as np
from scipy import sparse

from lqac_jax import axioms, expressions, knowledge
from lqac_jax.reasoning import proofs, saturation


class Unnamed:
    """Numbers the unnamed elements that entities lead to, after the entities themselves."""

    def __init__(self, prover: proofs.Prover) -> None:
        self._prover, self._state, self._rules = prover, prover.state, prover.state.rules
        rules, kb = self._rules, self._state.kb
        links = [link for link in rules.links if link not in rules.values]
        held = self._state.holders(links)
        used = np.unique(held.indices)
        self._targets: dict[int, int] = {}
        self._contexts: list[saturation.Context] = []
        numbers: dict[saturation.Context, int] = {}
        queue = [links[column] for column in used]
        for link in queue:
            if link in self._targets:
                continue
            if link in rules.values:
                self._targets[link] = rules.values[link]
                continue
            context = self._state.contexts.context(rules.successor(link))
            if context not in numbers:
                numbers[context] = kb.num_entities + len(numbers)
                self._contexts.append(context)
                queue += sorted(rules.links.keys() & context.members.keys())
            self._targets[link] = numbers[context]
        self._links = list(self._targets)  # Those that entities have come first.
        self._held = held[:, used]

    @functools.cached_property
    def edges(self) -> np.ndarray:
        """Distinct (element, directed relation, successor) rows, one end or both unnamed."""
        rules, kb = self._rules, self._state.kb
        outer, inner = self._held.tocoo(), self._members(self._links).tocoo()
        ends: dict[tuple[int, int], int] = {}
        implied = [
            [
                ends.setdefault((role, self._targets[link]), len(ends))
                for role in rules.roles.above(rules.links[link].role)
                if role < 2 * kb.num_relations
            ]
            for link in self._links
        ]
        size = kb.num_entities + len(self._contexts)
        linked = knowledge.incidence(
            np.r_[outer.row, kb.num_entities + inner.row],
            np.r_[outer.col, inner.col],
            (size, len(self._links)),
        )
        sources, columns = (linked @ saturation.matrix(implied, range(len(ends)))).tocoo().coords
        parts = [np.c_[sources, np.array(list(ends), np.int32).reshape(-1, 2)[columns]]]
        elements = np.arange(kb.num_entities, size)
        for role in (role for role in rules.roles.reflexive if role < 2 * kb.num_relations):
            parts.append(np.c_[elements, np.full_like(elements, role), elements])
        return (
            np.concatenate(parts) if len(parts) == 1 else np.unique(np.concatenate(parts), axis=0)
        )

    @functools.cached_property
    def types(self) -> np.ndarray:
        """(element, concept) rows, superclasses included."""
        kb = self._state.kb
        elements, concepts = self._members(list(range(kb.num_concepts))).tocoo().coords
        return np.c_[kb.num_entities + elements, concepts]

    @functools.cached_property
    def graph(self) -> knowledge.Graph:
        """The canonical model, under the numbers that this object explains."""
        return self._state.kb.graph_with(self.edges, self.types)

    def describe(self, element: int) -> expressions.Expression:
        """The named classes that the axiom which calls for an element puts it in."""
        root, concepts = (
            self._contexts[element - self._state.kb.num_entities].root,
            self._rules.concepts,
        )
        names = sorted(concepts[node] for node in root if node in concepts)
        parts = tuple(map(expressions.Concept, names)) or (axioms.THING,)
        return parts[0] if len(parts) == 1 else expressions.And(parts)

    def why_type(self, element: int, concept: int) -> list[axioms.Axiom]:
        """The axioms and listed facts by which an entity or an unnamed element is in a concept."""
        return proofs.prove(*self._goal(element, concept))

    def why_edge(self, source: int, role: int, target: int) -> list[axioms.Axiom]:
        """The axioms and listed facts behind an edge between entities, or a row of `edges`."""
        roles, num_entities = self._rules.roles, self._state.kb.num_entities
        if max(source, target) < num_entities:
            return proofs.prove(self._prover.edge, role, source, target)
        if source < num_entities:
            own = [self._links[column] for column in knowledge.row(self._held, source)]
        else:
            own = list(self._contexts[source - num_entities].members)
        for link in own:
            if self._targets.get(link) == target:
                below = self._rules.links[link].role
                if role in roles.above(below):
                    return [*proofs.prove(*self._goal(source, link)), *roles.why(below, role)]
        return list(roles.reflexive[role])

    def _members(self, nodes: list[int]) -> sparse.csr_array:
        return saturation.matrix([context.members for context in self._contexts], nodes)

    def _goal(self, element: int, node: int) -> proofs.Goal:
        if element < (num_entities := self._state.kb.num_entities):
            return self._prover.of_entity, element, node
        return self._prover.in_context, self._contexts[element - num_entities], node
