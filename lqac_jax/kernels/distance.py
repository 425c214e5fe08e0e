"""Instance retrieval by distance (Tang et al., equation 14)."""

import functools

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from lqac_jax.kernels import tiling


def l1_scores(
    query: Float[ArrayLike, " dim"],
    entities: Float[ArrayLike, "entities dim"],
    *,
    margin: ArrayLike = 0.0,
) -> Float[Array, " entities"]:
    """`margin - |query - entity|`, in the L1 norm, for every entity.

    >>> l1_scores(jnp.zeros(2), jnp.array([[1.0, -2.0], [0.0, 0.0]]), margin=12.0).tolist()
    [9.0, 12.0]
    """
    if jnp.shape(query) != jnp.shape(entities)[1:]:
        raise ValueError(f"Dimensions differ: {jnp.shape(query)} and {jnp.shape(entities)}.")
    distances = functools.partial(tiling.sum_over_features, _gap, jnp.asarray(query))
    return jnp.subtract(margin, tiling.map_tiles(distances, entities, tiling.tiles().candidates))


def _gap(x: Array, y: Array) -> Array:
    return jnp.abs(x - y)
