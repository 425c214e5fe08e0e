"""BetaE (Ren and Leskovec, 2020): queries and entities are vectors of Beta distributions."""

import dataclasses

lazy import jax
lazy import jax.numpy as jnp

from lqac_jax import config
from lqac_jax.models.baselines import base
lazy from lqac_jax.models.baselines import special


@dataclasses.dataclass(frozen=True, kw_only=True)
class Betae(base.Baseline):
    """An embedding is `dim` alphas followed by `dim` betas."""

    name = "betae"
    has_complement = True

    margin: float = base.default("margin", 60.0)
    hidden: int = config.setting(1_600, "The width of a hop's two layers.", least=1, most=16_384)

    def entity_rows(self, key: jax.Array, count: int) -> jax.Array:
        return self.uniform(key, count, 2 * self.dim)

    def networks(self, key: jax.Array) -> base.Networks:
        dim, keys = self.dim, jax.random.split(key)
        return {
            "hop": base.network(keys[0], 3 * dim, self.hidden, self.hidden, 2 * dim),
            "attention": base.network(keys[1], 2 * dim, 2 * dim, dim),
        }

    def anchor(self, networks: base.Networks, rows: jax.Array) -> jax.Array:
        return _positive(rows)

    def hop(self, networks: base.Networks, query: jax.Array, relation: jax.Array) -> jax.Array:
        return _positive(base.through(networks["hop"], jnp.hstack([query, relation])))

    def intersection(self, networks: base.Networks, *operands: jax.Array) -> jax.Array:
        return base.attend(networks["attention"], operands)

    def complement(self, networks: base.Networks, query: jax.Array) -> jax.Array:
        return 1 / query

    def candidates(self, rows: jax.Array) -> jax.Array:
        """The means of `log x` and `log(1 - x)`, then the part of the KL that has no query in it.

        With B the beta function, `KL(e || q) = log B(q) - log B(e) + (e - q) . means(e)`.
        """
        shapes = _positive(rows)
        means = special.beta_means(shapes)
        return jnp.column_stack([means, (shapes * means).sum(axis=1) - special.log_beta(shapes)])

    def logits(self, queries: jax.Array, candidates: jax.Array) -> jax.Array:
        # Large terms cancel here, so the product cannot do with a GPU's shorter numbers.
        shared = jnp.matmul(queries, candidates[:, :-1].T, precision="highest")
        return self.margin + shared - special.log_beta(queries)[:, None] - candidates[None, :, -1]


def _positive(free: jax.Array) -> jax.Array:
    return jnp.clip(free + 1, 0.05, 1e9)
