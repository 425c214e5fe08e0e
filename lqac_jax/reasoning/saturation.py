"""Consequence-based saturation (Kazakov, Krötzsch and Simančík, 2014), one context at a time."""

import collections
import itertools
from collections.abc import Collection, Iterable, Sequence

import numpy as np
from scipy import sparse

from lqac_jax import knowledge
from lqac_jax.reasoning import rules as normal_form

# How a context came by a node: from its root; from a node that tells it; from a pair of nodes; or
# as (link, the successor's context, the successor's node).
Reason = None | int | tuple[int, int] | tuple[int, "Context", int]


class Context:
    """All that holds of anything that is in every node of `root`.

    Attributes:
        members: The nodes in the order in which they were derived, each with its `Reason`.
    """

    __slots__ = ("liftable", "members", "predecessors", "root")

    def __init__(self, root: normal_form.Root) -> None:
        self.root = root
        self.members: dict[int, Reason] = {}
        self.liftable: list[int] = []
        self.predecessors: dict[int, list[tuple[Context, int]]] = {}


class Saturation:
    """Contexts are saturated when first asked for, and shared by all that link to them.

    Attributes:
        about: For each node `{e}`, the contexts that have it in their root.
    """

    def __init__(self, rules: normal_form.Rules) -> None:
        self.rules = rules
        self.about: dict[int, list[Context]] = {}
        self._contexts: dict[normal_form.Root, Context] = {}
        self._single: dict[int, Context] = {}
        self._lifted: dict[int, dict[int, list[int]]] = collections.defaultdict(dict)
        self._queue: collections.deque[tuple[Context, int]] = collections.deque()

    def context(self, root: normal_form.Root) -> Context:
        context = self._open(root)
        self._run()
        return context

    def of(self, node: int) -> Context:
        if node not in self._single:
            self._single[node] = self.context(frozenset([node]))
        return self._single[node]

    def close(self, nodes: Iterable[int]) -> set[int]:
        """The members of the context of `nodes`, without making one.

        No successor learns from its predecessor, so only pairs add to the nodes' own contexts.
        """
        pairs, found, todo = self.rules.pairs, set[int](), [*nodes, self.rules.top]
        while todo:
            new = set[int]()
            for node in todo:
                if node not in new:
                    new.update(self.of(node).members)
            new -= found
            found |= new
            todo = [
                result
                for one in pairs.keys() & new
                for other in pairs[one].keys() & found
                for result in pairs[one][other]
                if result not in found
            ]
        return found

    def tell(self, nominal: int, node: int, why: object) -> bool:
        """Adds that the entity of `nominal` is in `node`. True if that is new."""
        if node == nominal or node in self.rules.told[nominal]:
            return False
        self.rules.told[nominal][node] = why
        for context in self.about[nominal]:
            self._add(context, node, nominal)
        self._run()
        return True

    def _open(self, root: normal_form.Root) -> Context:
        if root not in self._contexts:
            context = self._contexts[root] = Context(root)
            for node in (*root, self.rules.top):
                self._add(context, node, None)
                if node in self.rules.entities:
                    self.about.setdefault(node, []).append(context)
        return self._contexts[root]

    def _add(self, context: Context, node: int, reason: Reason) -> None:
        if node not in context.members:
            context.members[node] = reason
            self._queue.append((context, node))

    def _run(self) -> None:
        rules, queue = self.rules, self._queue
        told, pairs, links, liftable = rules.told, rules.pairs, rules.links, rules.liftable
        while queue:
            context, node = queue.popleft()
            members = context.members
            if node in told:
                for result in told[node]:
                    if result not in members:
                        members[result] = node
                        queue.append((context, result))
            if node in pairs:
                partners = pairs[node]
                for other in partners.keys() & members.keys():
                    for result in partners[other]:
                        self._add(context, result, (node, other))
            if node in links:
                role, successor = links[node].role, self._open(rules.successor(node))
                successor.predecessors.setdefault(role, []).append((context, node))
                self._lift(role, successor, successor.liftable, [(context, node)])
            if node in liftable:
                context.liftable.append(node)
                for role, predecessors in context.predecessors.items():
                    self._lift(role, context, [node], predecessors)

    def _lift(
        self,
        role: int,
        successor: Context,
        nodes: list[int],
        predecessors: list[tuple[Context, int]],
    ) -> None:
        lifted = self._lifted[role]
        for node in nodes:
            if node not in lifted:
                lifted[node] = self.rules.lifted(role, node)
            for result in lifted[node]:
                for context, link in predecessors:
                    if result not in context.members:
                        context.members[result] = link, successor, node
                        self._queue.append((context, result))


def matrix(sets: Sequence[Collection[int]], nodes: Sequence[int]) -> sparse.csr_array:
    """(sets, nodes): which of the nodes, which may repeat, each set holds."""
    offsets = np.cumsum([0, *map(len, sets)])
    held = np.fromiter(itertools.chain.from_iterable(sets), np.int32, offsets[-1])
    wanted = np.array(nodes, np.int32)
    width = 1 + int(max(held.max(initial=0), wanted.max(initial=0)))
    return knowledge.from_lists(offsets, held, width)[:, wanted]
