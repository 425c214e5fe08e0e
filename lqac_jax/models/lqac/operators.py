"""The parameters and operators of the paper's model (Tang et al., sections 3.2 to 3.4).

A query is first rewritten as a Boolean formula over atomic queries. The functions here then give
it an embedding or a fuzzy set. They take arrays with any leading batch axes.
"""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from lqac_jax import expressions, kernels, knowledge, mesh, models, queries
from lqac_jax.models import interface

# An intersection of unions is expanded into at most this many branches; beyond, it has none.
_MAX_BRANCHES = 64


class Atom(NamedTuple):
    """The union of the atomic queries `start + relation + ...`, one for each slot in `starts`."""

    table: str
    starts: range
    hops: tuple[int, ...] = ()

    @property
    def is_chain(self) -> bool:
        return self.table == "entities" and bool(self.hops) and bool(self.starts)


class Gate(NamedTuple):
    """An "and", "or" or "not" of formulas."""

    operator: str
    operands: tuple[Atom | Gate, ...]


Formula = Atom | Gate


class Vectors(NamedTuple):
    """The embeddings of what fills the slots of queries, each (..., slots, dim)."""

    entities: jax.Array
    relations: jax.Array
    concepts: jax.Array | None = None


class _TwoLayers(nn.Module):
    hidden: int
    outputs: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        xavier = nn.initializers.xavier_uniform()
        x = nn.relu(nn.Dense(self.hidden, kernel_init=xavier, name="hidden")(x))
        # No bias: a softmax over operands, and a difference of scores, would both cancel it.
        return nn.Dense(self.outputs, use_bias=False, kernel_init=xavier, name="output")(x)


def init(config: models.Lqac, key: jax.Array, kb: knowledge.KnowledgeBase) -> interface.Params:
    """Xavier-uniform tables, padded as `mesh.padded_size` says, and the two networks."""
    dim, keys = config.dim, jax.random.split(key, 5)
    sizes = {
        "entities": kb.num_entities,
        "relations": 2 * kb.num_relations,
        "concepts": kb.num_concepts,
    }
    tables = {
        name: nn.initializers.xavier_uniform()(table_key, (mesh.padded_size(size), dim))
        for table_key, (name, size) in zip(keys, sizes.items(), strict=False)
    }
    return tables | {
        "intersection": _TwoLayers(dim, dim).init(keys[3], jnp.zeros(dim)),
        "subsumption": _TwoLayers(dim, 1).init(keys[4], jnp.zeros(2 * dim)),
    }


def formula(shape: expressions.Expression) -> Formula:
    """Rewrites a shape by pushing every hop down into each atomic query below it."""
    return queries.fold(shape, _PushDown())


class _PushDown:
    def anchors(self, slots: slice) -> Formula:
        return Atom("entities", range(slots.start, slots.stop))

    def concept(self, slot: int) -> Formula:
        return Atom("concepts", range(slot, slot + 1))

    def hop(self, slot: int, source: Formula) -> Formula:
        if isinstance(source, Atom):
            return source._replace(hops=(*source.hops, slot))
        return Gate(source.operator, tuple(self.hop(slot, part) for part in source.operands))

    def intersection(self, operands: Sequence[Formula]) -> Formula:
        return Gate("and", tuple(operands))

    def union(self, operands: Sequence[Formula]) -> Formula:
        return Gate("or", tuple(operands))

    def complement(self, operand: Formula) -> Formula:
        if isinstance(operand, Gate) and operand.operator == "not":
            return operand.operands[0]
        return Gate("not", (operand,))


def branches(query: Formula) -> list[tuple[Atom, ...]] | None:
    """The query as a union of intersections of single chains, or None if it has no such form."""
    if isinstance(query, Atom):
        singles = (query._replace(starts=range(slot, slot + 1)) for slot in query.starts)
        return [(atom,) for atom in singles] if query.is_chain else None
    parts = [part for part in map(branches, query.operands) if part]
    if query.operator == "not" or len(parts) < len(query.operands):
        return None
    if query.operator == "or":
        return [branch for part in parts for branch in part]
    if math.prod(map(len, parts)) > _MAX_BRANCHES:
        return None
    return [tuple(itertools.chain(*choice)) for choice in itertools.product(*parts)]


def generators(atom: Atom, vectors: Vectors) -> jax.Array:
    """(..., starts, dim): `e + r1 + ... + ri` (equations 8 and 15)."""
    starts = getattr(vectors, atom.table)[..., atom.starts.start : atom.starts.stop, :]
    return sum((vectors.relations[..., hop : hop + 1, :] for hop in atom.hops), start=starts)


@jax.jit
def intersect(network: interface.Params, operands: jax.Array) -> jax.Array:
    """Equation 16: a mean of (..., operands, dim), weighted for each coordinate by attention."""
    dim = operands.shape[-1]
    logits = jnp.asarray(_TwoLayers(dim, dim).apply(network, operands))
    return (jax.nn.softmax(logits, axis=-2) * operands).sum(axis=-2)


def embedding(params: interface.Params, branch: Sequence[Atom], vectors: Vectors) -> jax.Array:
    """(..., dim): the point that stands for one of `branches`."""
    chains = jnp.concatenate([generators(atom, vectors) for atom in branch], axis=-2)
    return chains[..., 0, :] if len(branch) == 1 else intersect(params["intersection"], chains)


def subsumption(params: interface.Params, sub: jax.Array, parent: jax.Array) -> jax.Array:
    """Equation 18: how far the concepts `sub` lie within `parent`, as a logit."""
    pairs = jnp.concatenate([sub, parent], axis=-1)
    return jnp.asarray(_TwoLayers(sub.shape[-1], 1).apply(params["subsumption"], pairs))[..., 0]


@dataclasses.dataclass(frozen=True)
class FuzzySets:
    """Equations 9 to 11: fuses the fuzzy sets of a formula's atoms.

    Attributes:
        logic: The t-norm and its conorm.
        atom_set: Gives (..., entities) for an atom.
    """

    logic: kernels.Logic
    atom_set: Callable[[Atom], jax.Array]

    def of(self, query: Formula) -> jax.Array:
        if isinstance(query, Atom):
            return self.atom_set(query)
        if query.operator == "not":
            return kernels.negation(self.of(query.operands[0]))
        join = self.logic.t_norm if query.operator == "and" else self.logic.t_conorm
        return functools.reduce(join, map(self.of, query.operands))


def uses_dot_product(config: models.Lqac, query: Formula) -> bool:
    """Whether concepts are scored by `(e + r1 + ...) . c` rather than by divergence."""
    parts = branches(query)
    return config.chain_scores == "dot" and parts is not None and max(map(len, parts)) == 1
