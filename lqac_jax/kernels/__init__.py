"""Pure kernels, each written for one query: use them inside your own `jit`, `vmap` and `grad`."""

from lqac_jax.kernels.distance import l1_scores
from lqac_jax.kernels.divergence import jensen_shannon, js_scores
from lqac_jax.kernels.fuzzy import GODEL, LUKASIEWICZ, PRODUCT, Logic, memberships, negation
from lqac_jax.kernels.ranks import filtered_ranks

__all__ = [
    "GODEL",
    "LUKASIEWICZ",
    "PRODUCT",
    "Logic",
    "filtered_ranks",
    "jensen_shannon",
    "js_scores",
    "l1_scores",
    "memberships",
    "negation",
]
