"""The types of the named entities, derived for many entities at once.

An entity that is in a node is in all of that node's context. So only two rules are left to apply
to entities: pairs, and lifts along their edges. The nodes that those start from keep their members
as the bits of an integer. Every other membership is one sparse product away.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from lqac_jax import knowledge
from lqac_jax.reasoning import paths, saturation


class Step(NamedTuple):
    """These entities are in `node`, and so in the first `size` members of its context.

    `reason` is None for what is listed, an axiom, a pair of nodes, or one of the classes below.
    """

    time: int
    node: int
    entities: np.ndarray
    size: int
    reason: object


class Lifted(NamedTuple):
    """Each has a `role` edge to an entity in `node`."""

    role: int
    node: int


class Via(NamedTuple):
    """It follows from `entity` being in `node`. With no entity, from each being in it itself."""

    node: int
    entity: int | None = None


class Edge(NamedTuple):
    """Why a node `{source}` tells a link."""

    role: int
    source: int
    target: int


class Individuals:
    """Saturates the entities of `kb`, and tells the contexts what holds of those they name."""

    def __init__(self, contexts: saturation.Saturation, kb: knowledge.KnowledgeBase) -> None:
        self.contexts, self.rules, self.kb = contexts, contexts.rules, kb
        self.paths = paths.Paths(self.rules.roles, kb)
        self.steps: list[Step] = []
        self._held: dict[int, int] = {}
        self._inferred: dict[int, int] = {}
        self._pending: dict[int, int] = {}
        self._is_trigger: dict[int, bool] = {}
        self._settled: tuple[int, int] | None = None
        self._start()
        self.settle()

    def holders(self, nodes: Sequence[int]) -> sparse.csr_array:
        """(entities, nodes): who is in each, apart from the subclass rows above listed types."""
        seeds: dict[int, int] = {}
        columns = [seeds.setdefault(step.node, len(seeds)) for step in self.steps]
        closed = saturation.matrix([self.contexts.of(seed).members for seed in seeds], nodes)
        return self.by_entity(columns, len(seeds)) @ closed

    def by_entity(self, columns: Sequence[int], width: int) -> sparse.csr_array:
        """(entities, width): each step's entities, in that step's column."""
        entities = [step.entities for step in self.steps]
        return knowledge.incidence(
            np.concatenate([np.empty(0, np.int32), *entities]),
            np.repeat(np.array(columns, np.int32), list(map(len, entities))),
            (self.kb.num_entities, width),
        )

    def settle(self) -> bool:
        """Reaches the fixpoint with the contexts that exist now. True if any of them grew."""
        grew = False
        while self._settled != (state := (len(self.contexts.about), len(self.rules.values))):
            self._drain()
            if self._follow_values():
                self._pending.update(self._held)
            elif self._tell_contexts():
                grew = True
                self._repeat_grown()
            else:
                self._settled = state
                continue
            self._settled = None
        return grew

    def _start(self) -> None:
        kb, rules = self.kb, self.rules
        self._derive(rules.top, np.arange(kb.num_entities), None)
        active = np.array(sorted(node for node in rules.active if node < kb.num_concepts), int)
        if len(active) and len(kb.types):
            members = kb.hierarchy.stated.ancestors[:, active].T.tocsr() @ kb.stated_members
            for node, own in zip(
                active.tolist(), np.split(members.indices, members.indptr[1:-1]), strict=True
            ):
                self._derive(node, own, None)
        for node, entity in list(rules.entities.items()):
            if node in rules.active:
                self._derive(node, np.array([entity]), None)
        for entity, node, axiom in rules.assertions:
            self._derive(node, np.array([entity]), axiom)

    def _derive(self, node: int, entities: np.ndarray, reason: object, bits: int = 0) -> None:
        if not len(entities):
            return
        members = self.contexts.of(node).members
        self.steps.append(Step(next(self.paths.clock), node, entities, len(members), reason))
        for trigger in filter(self._triggers, members):
            bits = bits or _bits(entities)
            held = self._held.get(trigger, 0)
            if (joined := held | bits) != held:
                self._held[trigger] = joined
                self._pending[trigger] = self._pending.get(trigger, 0) | (joined ^ held)

    def _infer(self, node: int, bits: int, reason: object) -> None:
        inferred = self._inferred.get(node, 0)
        if bits := bits & ~(inferred | self._held.get(node, 0)):
            self._inferred[node] = inferred | bits
            self._derive(node, _numbers(bits), reason, bits)

    def _triggers(self, node: int) -> bool:
        """Whether a rule over entities can start from this node."""
        if node not in self._is_trigger:
            rules = self.rules
            self._is_trigger[node] = (
                node in rules.pairs
                or node in rules.values
                or node in rules.arrivals
                or any(rules.values or len(self.paths.keys(own.role)) for own in rules.lifts(node))
            )
        return self._is_trigger[node]

    def _drain(self) -> None:
        rules = self.rules
        while self._pending:
            for node in list(self._pending):
                new = self._pending.pop(node)
                partners = rules.pairs.get(node, {})
                for other in partners.keys() & self._held.keys():
                    if both := new & self._held[other]:
                        for result in partners[other]:
                            self._infer(result, both, (node, other))
                # A link to one entity becomes an edge, which the paths extend by themselves.
                lifts = [] if node in rules.values else rules.lifts(node)
                members = _numbers(new if lifts or node in rules.arrivals else 0)
                for role, result, _ in lifts:
                    sources = paths.unpack(paths.leaving(self.paths.keys(role ^ 1), members))[1]
                    self._infer(result, _bits(sources), Lifted(role, node))
                if node in rules.arrivals:
                    entity, entered = rules.arrivals[node]
                    self._infer(entered, 1 << entity, Via(node, int(members[0])))

    def _follow_values(self) -> bool:
        """Adds the edges that links to one entity stand for. True if any is new."""
        grew = False
        for link in self.rules.values.keys() & self._held.keys():
            keys = paths.pack(_numbers(self._held[link]), self.rules.values[link])
            grew |= self.paths.add(self.rules.links[link].role, keys, paths.Value(link))
        self.paths.close()
        return grew

    def _tell_contexts(self) -> bool:
        """Gives the contexts of `{e}` the types of `e`, and the edges that chains go on with."""
        rules, tell, grew = self.rules, self.contexts.tell, False
        nominals = {rules.entities[node]: node for node in self.contexts.about}
        if not nominals:
            return False
        is_named = np.zeros(self.kb.num_entities, bool)
        is_named[list(nominals)] = True
        for step in self.steps:
            for entity in step.entities[is_named[step.entities]].tolist():
                grew |= tell(nominals[entity], step.node, Via(step.node, entity))
        for entity, concept in self.kb.types[is_named[self.kb.types[:, 0]]].tolist():
            grew |= tell(nominals[entity], concept, Via(concept, entity))
        entering: dict[int, set[int]] = {}
        for link, entity in rules.values.items():
            if entity in nominals:
                entering.setdefault(rules.links[link].role, set()).add(entity)
        for role, entities in entering.items():
            above = rules.roles.above(role)
            for second in {chain.second for chain in rules.roles.chains if chain.first in above}:
                keys = paths.leaving(self.paths.keys(second), np.array(sorted(entities)))
                for source, target in np.transpose(paths.unpack(keys)).tolist():
                    filler = frozenset([rules.nominal(self.kb.names.entities.ids[target])])
                    link = rules.link(second, filler)
                    grew |= tell(nominals[source], link, Edge(second, source, target))
        return grew

    def _repeat_grown(self) -> None:
        """Passes on to entities what the contexts of their nodes have gained."""
        by_node: dict[int, list[Step]] = {}
        for step in self.steps:
            by_node.setdefault(step.node, []).append(step)
        for node, steps in by_node.items():
            if steps[-1].size < len(self.contexts.of(node).members):
                entities = np.unique(np.concatenate([step.entities for step in steps]))
                self._derive(node, entities, Via(node))


def _bits(numbers: np.ndarray) -> int:
    flags = np.zeros(numbers.max(initial=0) + 1, bool)
    flags[numbers] = True
    return int.from_bytes(np.packbits(flags, bitorder="little").tobytes(), "little")


def _numbers(bits: int) -> np.ndarray:
    octets = np.frombuffer(bits.to_bytes(-(-bits.bit_length() // 8), "little"), np.uint8)
    used = np.flatnonzero(octets)
    places = np.flatnonzero(np.unpackbits(octets[used], bitorder="little"))
    return (used[places >> 3] << 3 | places & 7).astype(np.int32)
