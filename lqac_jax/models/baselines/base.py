"""What a query embedding model must define. Training and scoring follow from it.

A model's file holds its settings as well as its formulas, and `lqac --help` reads those. So it
imports JAX, and whatever uses it, with `lazy`.
"""

import dataclasses
import functools
import itertools
from collections.abc import Sequence
from typing import Any, ClassVar

lazy import jax
lazy import jax.numpy as jnp
lazy import optax

from lqac_jax import config, models
lazy from lqac_jax import datasets, knowledge
lazy from lqac_jax.models import interface
lazy from lqac_jax.models.baselines import embedding, objective, pairwise, scorer

Networks = dict[str, Any]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Baseline(models.Model):
    """A query is a vector. Every array here is (batch, width) unless it says otherwise.

    A model defines `hop`, `intersection` and `logits`, and whatever else differs from the below.
    A concept is one more entity to it.
    """

    is_traceable = True
    # Without `union`, a query is scored by its best branch in disjunctive normal form.
    has_union: ClassVar[bool] = False
    has_complement: ClassVar[bool] = False

    dim: int = config.setting(400, "Numbers in an embedding.", least=1, most=8_192)
    batch_size: int = config.setting(512, "Samples in a step.", least=16, most=2**20)
    learning_rate: float = config.setting(1e-4, "The optimiser's step size.", least=0)
    negatives: int = config.setting(128, "Negative samples for each positive.", least=1, most=2**16)
    sharing: int = config.setting(
        64, "Samples that have the same negatives, at most. Fewer are slower.", least=1, most=2**20
    )
    margin: float = config.setting(24.0, "The margin of the instance score.", least=0)

    def entity_rows(self, key: jax.Array, count: int) -> jax.Array:
        """The first weights of `count` entities or concepts."""
        return self.uniform(key, count, self.dim)

    def relation_rows(self, key: jax.Array, count: int) -> jax.Array:
        """The first weights of `count` directed relations."""
        return self.uniform(key, count, self.dim)

    def networks(self, key: jax.Array) -> Networks:
        """The first weights of all that is not a table."""
        return {}

    def anchor(self, networks: Networks, rows: jax.Array) -> jax.Array:
        """The queries that stand for these entities alone."""
        return rows

    def hop(self, networks: Networks, query: jax.Array, relation: jax.Array) -> jax.Array:
        raise NotImplementedError

    def intersection(self, networks: Networks, *operands: jax.Array) -> jax.Array:
        raise NotImplementedError

    def union(self, networks: Networks, *operands: jax.Array) -> jax.Array:
        raise NotImplementedError

    def complement(self, networks: Networks, query: jax.Array) -> jax.Array:
        raise NotImplementedError

    def candidates(self, rows: jax.Array) -> jax.Array:
        """All that `logits` needs of these entities. For ranking it is computed only once."""
        return rows

    def logits(self, queries: jax.Array, candidates: jax.Array) -> jax.Array:
        """(queries, candidates): how well each candidate answers each query."""
        raise NotImplementedError

    def pair_losses(self, answer: jax.Array, negative: jax.Array) -> jax.Array:
        """The loss for the logits of an answer and a negative, which broadcast together."""
        return (jax.nn.softplus(-answer) + jax.nn.softplus(negative)) / 2

    def optimizer(self) -> optax.GradientTransformation:
        return optax.adam(self.learning_rate)

    def uniform(self, key: jax.Array, count: int, width: int) -> jax.Array:
        """Rows so small that distances start near the margin."""
        limit = (self.margin + 2) / self.dim
        return jax.random.uniform(key, (count, width), minval=-limit, maxval=limit)

    def init(self, key: jax.Array, kb: knowledge.KnowledgeBase) -> interface.Params:
        return embedding.init(self, key, kb)

    def objective(self, data: datasets.Dataset) -> interface.Objective:
        return objective.build(self, data)

    def scorer(
        self, params: interface.Params, kb: knowledge.KnowledgeBase, mesh: jax.sharding.Mesh
    ) -> interface.Scorer:
        return scorer.Scorer(self, params, kb, mesh)

    def caveat(self, params: interface.Params) -> str | None:
        if self.has_complement:
            return None
        return f"{self.name} has no negation, so validation and evaluation leave such queries out."


def default[T](name: str, value: T) -> T:
    """One of `Baseline`'s settings, with another default."""
    return dataclasses.field(default=value, metadata=Baseline.__dataclass_fields__[name].metadata)


def network(key: jax.Array, *widths: int) -> list[Networks]:
    """Xavier-uniform linear layers, from the first width to the last."""
    xavier, shapes = jax.nn.initializers.xavier_uniform(), list(itertools.pairwise(widths))
    return [
        {"kernel": xavier(own, shape), "bias": jnp.zeros(shape[1])}
        for own, shape in zip(jax.random.split(key, len(shapes)), shapes, strict=True)
    ]


def linear(layer: Networks, x: jax.Array) -> jax.Array:
    return pairwise.product(x, layer["kernel"]) + layer["bias"][None]


def through(layers: list[Networks], x: jax.Array) -> jax.Array:
    """Applies a `network`, with a ReLU between its layers."""
    for layer in layers[:-1]:
        x = jax.nn.relu(linear(layer, x))
    return linear(layers[-1], x)


def attend(layers: list[Networks], operands: Sequence[jax.Array]) -> jax.Array:
    """The operands' mean, weighted by coordinate with a softmax of what a `network` makes of each.

    If the network's output is narrower than an operand, the weights repeat.
    """
    # Operand by operand, since a CPU is slow to reduce over a first axis.
    scores = jnp.split(through(layers, jnp.vstack(operands)), len(operands))
    top = jax.lax.stop_gradient(functools.reduce(jnp.maximum, scores))
    weights = [jnp.exp(own - top)[:, None] for own in scores]
    parts = (own.reshape(len(top), -1, top.shape[1]) for own in operands)
    mean = sum(map(jnp.multiply, weights, parts, strict=True)) / functools.reduce(jnp.add, weights)
    return mean.reshape(len(top), -1)
