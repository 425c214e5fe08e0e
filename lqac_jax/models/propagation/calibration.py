"""The last step from a query's fuzzy set to probabilities. It keeps the order of the predictions.

People mostly ask what has an answer. So if none is known, the degrees are first conditioned on
there being one, unless they are too small for the query to make sense at all.
"""

import jax
import jax.numpy as jnp
import numpy as np

from lqac_jax import expressions, mesh, queries, sharded

_IMPLAUSIBLE = 5e-3
_NUM_FEATURES = 8
_INPUTS = (mesh.SETS, mesh.BATCH, mesh.SETS, mesh.WHOLE)


def init() -> np.ndarray:
    """Weights for the slope and the offset of the logit; zeros change nothing."""
    return np.zeros((_NUM_FEATURES, 2), np.float32)


def shape_features(shape: expressions.Expression) -> np.ndarray:
    """Whether a shape has chains of two hops and of three, and up to 2 anchors beyond the first."""
    anchors, length = queries.slot_counts(shape)[0], _longest_chain(shape)
    return np.array([length > 1, length > 2, np.clip(anchors - 1, 0, 2)], np.float32)


def _longest_chain(shape: expressions.Expression) -> int:
    below = max(map(_longest_chain, shape.children), default=0)
    return below + isinstance(shape, expressions.Restriction)


def _inputs(
    degrees: jax.Array, ways: jax.Array, is_known: jax.Array, shape: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """(batch, entities) first logits, minus infinity for known answers, and (batch, features).

    `ways` bounds the chance that a query has an answer, since one edge can bring many at once.
    """
    unknown = jnp.where(is_known > 0, 0, degrees)
    num_known, mass = sharded.total(is_known), sharded.total(unknown)
    is_empty = num_known == 0
    any_answer = jnp.maximum(jnp.minimum(ways, mass), sharded.largest(unknown))
    divisor = jnp.where(is_empty, jnp.minimum(any_answer + _IMPLAUSIBLE, 1), 1)
    chances = 0.98 * unknown / divisor[:, None]
    # An empty query's mass is no feature: validation holds no absurd query to learn that from.
    log_mass = jnp.log(mass + _IMPLAUSIBLE) / 4
    columns = [is_empty, ~is_empty, ~is_empty * log_mass]
    columns += [jnp.log1p(num_known) / 4, is_empty * shape[0], ~is_empty * shape[0]]
    features = jnp.stack([*columns, *(jnp.full_like(mass, own) for own in shape[1:])], axis=1)
    return jnp.log(chances / (1 - chances)), features


inputs = sharded.step(_INPUTS, (mesh.SETS, mesh.BATCH))(_inputs)


def logits(weights: jax.Array, first_logits: jax.Array, features: jax.Array) -> jax.Array:
    """An increasing function of `first_logits`, chosen for each query by its features."""
    log_slope, offset = (features @ weights).T[..., None]
    return jnp.exp(jnp.clip(log_slope, -1, 1)) * first_logits + offset


@sharded.step((mesh.WHOLE, *_INPUTS), mesh.SETS)
def log_probabilities(
    weights: jax.Array, degrees: jax.Array, ways: jax.Array, is_known: jax.Array, shape: jax.Array
) -> jax.Array:
    """(batch, entities). A known answer keeps its degree."""
    predicted = jax.nn.log_sigmoid(logits(weights, *_inputs(degrees, ways, is_known, shape)))
    return jnp.where(is_known > 0, jnp.log(degrees), predicted)
