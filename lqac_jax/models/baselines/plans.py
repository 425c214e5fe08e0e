"""Applies like operators of many query shapes together.

A training step then has a few large products in place of dozens of small ones, and far less to
compile.
"""

import collections
import dataclasses
from collections.abc import Callable, Iterator, Sequence

import jax
import jax.numpy as jnp


@dataclasses.dataclass(frozen=True, eq=False)
class Node:
    """Stands for `size` rows: an operator's result or, with no operands, rows of a table."""

    name: str
    size: int
    operands: Sequence[Node] = ()


def node(operator: str, *operands: Node) -> Node:
    return Node(operator, operands[0].size, operands)


def stages(roots: Sequence[Node]) -> list[list[Node]]:
    """The operators below `roots`, in groups of one name and arity, each after its operands'.

    A group that would leave some of its kind behind waits for as long as it can.
    """
    waiting, found = list(dict.fromkeys(_operators(roots))), []
    while waiting:
        totals = collections.Counter((own.name, len(own.operands)) for own in waiting)
        ready = collections.defaultdict(list)
        for own in waiting:
            if not any(operand in waiting for operand in own.operands):
                ready[own.name, len(own.operands)].append(own)
        kind = max(ready, key=lambda kind: (len(ready[kind]) == totals[kind], len(ready[kind])))
        found.append(ready[kind])
        waiting = [own for own in waiting if own not in ready[kind]]
    return found


def _operators(nodes: Sequence[Node]) -> Iterator[Node]:
    for own in nodes:
        if own.operands:
            yield own
            yield from _operators(own.operands)


def run(
    roots: Sequence[Node],
    leaves: Sequence[tuple[Sequence[Node], jax.Array]],
    apply: Callable[..., jax.Array],
) -> jax.Array:
    """The rows of all `roots`, in order.

    Args:
        roots: What to compute.
        leaves: Lists of the nodes that have no operands, each with their rows in order.
        apply: Takes an operator's name and its operands.
    """
    values: dict[Node, jax.Array] = {}

    def share_out(nodes: Sequence[Node], rows: jax.Array) -> None:
        values.update(zip(nodes, jax.lax.split(rows, [own.size for own in nodes]), strict=True))

    def joined(nodes: Sequence[Node]) -> jax.Array:
        return jax.lax.optimization_barrier(jnp.concatenate([values[own] for own in nodes]))

    for nodes, rows in leaves:
        share_out(nodes, rows)
    for nodes in stages(roots):
        columns = zip(*(own.operands for own in nodes), strict=True)
        result = apply(nodes[0].name, *map(joined, columns))
        share_out(nodes, jax.lax.optimization_barrier(result))
    return joined(roots)
