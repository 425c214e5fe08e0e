"""FuzzQE (Chen, Hu and Sun, 2022), as released: a query is a vector of degrees in [0, 1]."""

import dataclasses
import functools

lazy import jax
lazy import jax.numpy as jnp
lazy import optax

from lqac_jax import config
from lqac_jax.models.baselines import base
lazy from lqac_jax.models.baselines import pairwise


@dataclasses.dataclass(frozen=True, kw_only=True)
class Fuzzqe(base.Baseline):
    """Gödel logic on the coordinates. A relation is a mixture of linear maps that all share."""

    name = "fuzzqe"
    has_union = has_complement = True

    dim: int = base.default("dim", 1_000)
    learning_rate: float = base.default("learning_rate", 5e-4)
    margin: float = base.default("margin", 20.0)  # Here the factor on the cosine.
    bases: int = config.setting(30, "Linear maps that the relations share.", least=1, most=1_024)

    def entity_rows(self, key: jax.Array, count: int) -> jax.Array:
        return jax.random.uniform(key, (count, self.dim))

    def relation_rows(self, key: jax.Array, count: int) -> jax.Array:
        return jax.nn.initializers.xavier_normal()(key, (count, self.bases))

    def networks(self, key: jax.Array) -> base.Networks:
        keys = jax.random.split(key)
        maps = jax.random.orthogonal(keys[0], self.dim, (self.bases,))
        return {
            "maps": maps.reshape(-1, self.dim),
            "offsets": jax.nn.initializers.xavier_normal()(keys[1], (self.bases, self.dim)),
        }

    def anchor(self, networks: base.Networks, rows: jax.Array) -> jax.Array:
        return jnp.clip(rows, 0, 1)

    def hop(self, networks: base.Networks, query: jax.Array, relation: jax.Array) -> jax.Array:
        # One product with all the maps: no sample's own matrix is ever formed.
        mixed = (relation[:, :, None] * query[:, None]).reshape(len(query), -1)
        moved = pairwise.product(mixed, networks["maps"]) + relation @ networks["offsets"]
        moved -= moved.mean(axis=1, keepdims=True)
        return jnp.clip(moved * jax.lax.rsqrt((moved**2).mean(axis=1, keepdims=True) + 1e-5), 0, 1)

    def intersection(self, networks: base.Networks, *operands: jax.Array) -> jax.Array:
        return functools.reduce(jnp.minimum, operands)

    def union(self, networks: base.Networks, *operands: jax.Array) -> jax.Array:
        return functools.reduce(jnp.maximum, operands)

    def complement(self, networks: base.Networks, query: jax.Array) -> jax.Array:
        return 1 - query

    def candidates(self, rows: jax.Array) -> jax.Array:
        return _unit(jnp.clip(rows, 0, 1))

    def logits(self, queries: jax.Array, candidates: jax.Array) -> jax.Array:
        return self.margin * jnp.inner(_unit(queries), candidates)

    def pair_losses(self, answer: jax.Array, negative: jax.Array) -> jax.Array:
        return jax.nn.softplus(negative - answer)

    def optimizer(self) -> optax.GradientTransformation:
        return optax.adamw(self.learning_rate, eps=1e-6, weight_decay=0.05)


def _unit(vectors: jax.Array) -> jax.Array:
    return vectors * jax.lax.rsqrt((vectors**2).sum(axis=1, keepdims=True) + 1e-12)
