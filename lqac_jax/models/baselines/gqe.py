"""GQE (Hamilton et al., 2018), in the form of the BetaE benchmark: a query is a point."""

import dataclasses

lazy import jax

from lqac_jax.models.baselines import base
lazy from lqac_jax.models.baselines import pairwise


@dataclasses.dataclass(frozen=True, kw_only=True)
class Gqe(base.Baseline):
    """A hop is a translation, and answers lie near the query in the L1 norm."""

    name = "gqe"

    dim: int = base.default("dim", 800)

    def networks(self, key: jax.Array) -> base.Networks:
        return {"attention": base.network(key, self.dim, self.dim, self.dim)}

    def hop(self, networks: base.Networks, query: jax.Array, relation: jax.Array) -> jax.Array:
        return query + relation

    def intersection(self, networks: base.Networks, *operands: jax.Array) -> jax.Array:
        return base.attend(networks["attention"], operands)

    def logits(self, queries: jax.Array, candidates: jax.Array) -> jax.Array:
        return self.margin - pairwise.sums(lambda x, point: abs(x - point), candidates, queries)
