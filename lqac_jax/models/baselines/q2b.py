"""Query2box (Ren, Hu and Leskovec, 2020): a query is a box, and an entity a point."""

import dataclasses
import functools

lazy import jax
lazy import jax.numpy as jnp

from lqac_jax import config
from lqac_jax.models.baselines import base
lazy from lqac_jax.models.baselines import pairwise


@dataclasses.dataclass(frozen=True, kw_only=True)
class Q2b(base.Baseline):
    """A query, like a relation, is a centre followed by half-widths."""

    name = "q2b"

    inside_weight: float = config.setting(
        0.02, "What distance within a box counts for.", least=0, most=1
    )

    def relation_rows(self, key: jax.Array, count: int) -> jax.Array:
        centres, widths = jnp.split(self.uniform(key, count, 2 * self.dim), 2, axis=1)
        return jnp.hstack([centres, abs(widths)])

    def networks(self, key: jax.Array) -> base.Networks:
        keys = zip(("attention", "shrink"), jax.random.split(key), strict=True)
        return {name: base.network(own, self.dim, self.dim, self.dim) for name, own in keys}

    def anchor(self, networks: base.Networks, rows: jax.Array) -> jax.Array:
        return jnp.hstack([rows, jnp.zeros_like(rows)])

    def hop(self, networks: base.Networks, query: jax.Array, relation: jax.Array) -> jax.Array:
        return query + relation

    def intersection(self, networks: base.Networks, *operands: jax.Array) -> jax.Array:
        centres, widths = zip(*(jnp.hsplit(own, 2) for own in operands), strict=True)
        each, pooled = networks["shrink"]
        hidden = jnp.split(jax.nn.relu(base.linear(each, jnp.vstack(widths))), len(widths))
        gate = jax.nn.sigmoid(base.linear(pooled, functools.reduce(jnp.add, hidden) / len(hidden)))
        width = functools.reduce(jnp.minimum, widths) * gate
        return jnp.hstack([base.attend(networks["attention"], centres), width])

    def logits(self, queries: jax.Array, candidates: jax.Array) -> jax.Array:
        def distance(x: jax.Array, centre: jax.Array, width: jax.Array) -> jax.Array:
            gap = abs(x - centre)
            inside = jnp.where(gap < width, gap, width)
            return gap - inside + self.inside_weight * abs(inside)

        return self.margin - pairwise.sums(distance, candidates, *jnp.split(queries, 2, axis=1))
