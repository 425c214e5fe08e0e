"""What the axioms say of relations. A role is a directed relation, `2r` or `2r + 1`."""

import collections
import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from lqac_jax import axioms

Why = tuple[axioms.Axiom, ...]


class Chain(NamedTuple):
    """A `first` edge followed by a `second` edge implies a `sup` edge."""

    first: int
    second: int
    sup: int
    axiom: axioms.Axiom


def reach(graph: Mapping[int, Iterable[int]], starts: Iterable[int]) -> dict[int, int | None]:
    """All that can be reached from `starts`, each with its predecessor on a shortest way."""
    before: dict[int, int | None] = dict.fromkeys(starts)
    queue = list(before)
    for node in queue:
        for following in graph.get(node, ()):
            if following not in before:
                before[following] = node
                queue.append(following)
    return before


def way_to(goal: int, before: Mapping[int, int | None]) -> list[int]:
    """The way that `reach` found, from its start to `goal`."""
    way = [goal]
    while (previous := before[way[-1]]) is not None:
        way.append(previous)
    return way[::-1]


class Roles:
    """The role hierarchy and the chains, each stated for the inverse roles too.

    Attributes:
        parents: For each role, those directly above it, and why.
        chains: Longer chains are cut in two, through relations that have no name.
        reflexive: The roles that lead from everything to itself, and why.
    """

    def __init__(self, names: Sequence[str], ontology: Iterable[axioms.Axiom]) -> None:
        self.parents: dict[int, dict[int, Why]] = collections.defaultdict(dict)
        self.chains: list[Chain] = []
        self.reflexive: dict[int, Why] = {}
        self._numbers: dict[object, int] = {name: number for number, name in enumerate(names)}
        self._above: dict[int, dict[int, int | None]] = {}
        self._followed: dict[int, list[Chain]] = {}
        for axiom in ontology:
            self._add(axiom)
        while self._use_reflexivity():
            pass

    def role(self, name: object, inverse: bool = False) -> int:
        return 2 * self._numbers.setdefault(name, len(self._numbers)) + inverse

    def above(self, role: int) -> Mapping[int, int | None]:
        """The roles that `role` implies, itself included."""
        if role not in self._above:
            self._above[role] = reach(self.parents, [role])
        return self._above[role]

    def followed(self, role: int) -> list[Chain]:
        """The chains that a `role` edge can be the second step of."""
        if role not in self._followed:
            above = self.above(role)
            self._followed[role] = [chain for chain in self.chains if chain.second in above]
        return self._followed[role]

    def why(self, sub: int, sup: int) -> Why:
        """The axioms by which `sub` implies `sup`."""
        steps = itertools.pairwise(way_to(sup, self.above(sub)))
        return tuple(axiom for lower, upper in steps for axiom in self.parents[lower][upper])

    def _add(self, axiom: axioms.Axiom) -> None:
        match axiom:
            case axioms.SubPropertyOf((sub,), sup):
                self._include(self.role(sub), self.role(sup), (axiom,))
            case axioms.SubPropertyOf(chain, sup):
                first = self.role(chain[0])
                for length, name in enumerate(chain[1:], 2):
                    second = self.role(name)
                    both = self.role(sup if length == len(chain) else chain[:length])
                    self.chains.append(Chain(first, second, both, axiom))
                    self.chains.append(Chain(second ^ 1, first ^ 1, both ^ 1, axiom))
                    first = both
            case axioms.Inverse(one, other):
                self._include(self.role(one), self.role(other, True), (axiom,))
                self._include(self.role(other), self.role(one, True), (axiom,))
            case axioms.Reflexive(relation):
                self._make_reflexive(self.role(relation), (axiom,))

    def _include(self, sub: int, sup: int, why: Why) -> bool:
        is_new = sup not in self.parents[sub]
        self.parents[sub].setdefault(sup, why)
        self.parents[sub ^ 1].setdefault(sup ^ 1, why)
        return is_new

    def _make_reflexive(self, role: int, why: Why) -> bool:
        is_new = role not in self.reflexive
        self.reflexive.setdefault(role, why)
        self.reflexive.setdefault(role ^ 1, why)
        return is_new

    def _use_reflexivity(self) -> bool:
        """Passes reflexivity upwards, and drops reflexive roles from chains. True if that adds."""
        grew = False
        for role, why in list(self.reflexive.items()):
            for parent, step in list(self.parents[role].items()):
                grew |= self._make_reflexive(parent, why + step)
        for first, second, sup, axiom in self.chains:
            if first in self.reflexive:
                grew |= self._include(second, sup, (*self.reflexive[first], axiom))
        return grew
