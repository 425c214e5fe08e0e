"""BetaE (Ren and Leskovec, 2020): queries and entities are vectors of Beta distributions."""

from __future__ import annotations

import dataclasses
import math

from lqac_jax import config
from lqac_jax.models.baselines import base
from lqac_jax.models.baselines.base import Networks, jax, jnp


@dataclasses.dataclass(frozen=True, kw_only=True)
class Betae(base.Baseline):
    """An embedding is `dim` alphas followed by `dim` betas."""

    name = "betae"
    has_complement = True

    margin: float = base.default("margin", 60.0)
    hidden: int = config.setting(1_600, "The width of a hop's two layers.", least=1, most=16_384)

    def entity_rows(self, key: jax.Array, count: int) -> jax.Array:
        return self.uniform(key, count, 2 * self.dim)

    def networks(self, key: jax.Array) -> Networks:
        dim, keys = self.dim, jax.random.split(key)
        return {
            "hop": base.network(keys[0], 3 * dim, self.hidden, self.hidden, 2 * dim),
            "attention": base.network(keys[1], 2 * dim, 2 * dim, dim),
        }

    def anchor(self, networks: Networks, rows: jax.Array) -> jax.Array:
        return _positive(rows)

    def hop(self, networks: Networks, query: jax.Array, relation: jax.Array) -> jax.Array:
        return _positive(base.through(networks["hop"], jnp.hstack([query, relation])))

    def intersection(self, networks: Networks, *operands: jax.Array) -> jax.Array:
        stacked = jnp.stack(operands)
        return (jnp.tile(base.attention(networks["attention"], stacked), 2) * stacked).sum(axis=0)

    def complement(self, networks: Networks, query: jax.Array) -> jax.Array:
        return 1 / query

    def candidates(self, rows: jax.Array) -> jax.Array:
        """The means of `log x` and `log(1 - x)`, then the part of the KL that has no query in it.

        With B the beta function, `KL(e || q) = log B(q) - log B(e) + (e - q) . means(e)`.
        """
        shapes = _positive(rows)
        alphas, betas = jnp.split(shapes, 2, axis=1)
        means = _digamma(shapes) - jnp.tile(_digamma(alphas + betas), 2)
        own = (shapes * means).sum(axis=1) - _log_beta(shapes)
        return jnp.column_stack([means, own])

    def logits(self, queries: jax.Array, candidates: jax.Array) -> jax.Array:
        # Large terms cancel here, so the product cannot do with a GPU's shorter numbers.
        shared = jnp.matmul(queries, candidates[:, :-1].T, precision="highest")
        return self.margin + shared - _log_beta(queries)[:, None] - candidates[None, :, -1]


def _positive(free: jax.Array) -> jax.Array:
    return jnp.clip(free + 1, 0.05, 1e9)


def _log_beta(shapes: jax.Array) -> jax.Array:
    alphas, betas = jnp.split(shapes, 2, axis=1)
    return (_log_gamma(alphas) + _log_gamma(betas) - _log_gamma(alphas + betas)).sum(axis=1)


def _log_gamma(x: jax.Array) -> jax.Array:
    """Stirling's series at `x + 3`, good to 1e-6. JAX's own has far dearer derivatives."""
    y, z = x + 3, 1 / (x + 3)
    series = z * (1 / 12 - z * z * (1 / 360 - z * z / 1260)) + math.log(2 * math.pi) / 2
    return (y - 0.5) * jnp.log(y) - y + series - jnp.log(x * (x + 1) * (x + 2))


def _digamma(x: jax.Array) -> jax.Array:
    y, z = x + 3, 1 / (x + 3)
    series = z * (0.5 + z * (1 / 12 - z * z * (1 / 120 - z * z / 252)))
    return jnp.log(y) - series - 1 / x - 1 / (x + 1) - 1 / (x + 2)
