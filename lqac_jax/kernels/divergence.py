"""Concept retrieval by Jensen-Shannon divergence (Tang et al., equations 12 and 13).

With `M = (P + Q) / 2`, the divergence is `H(M) - (H(P) + H(Q)) / 2`: one logarithm for each
(query, concept, entity). In float32 those entropies cancel to noise, since each is near
`log(entities)`. So `P` and `Q` are first scaled to a mean of 1, which brings them near 0.
"""

import math

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from lqac_jax.kernels import tiling

_TINY = float(jnp.finfo(jnp.float32).tiny)
_SQRT_HALF_BITS = 0x3F3504F3
# log(1 + x) / x on [sqrt(1/2) - 1, sqrt(2) - 1], highest power first: a Chebyshev fit.
_LOG_SERIES = (
    0.0853331305,
    -0.142692582,
    0.149774013,
    -0.165779929,
    0.199559334,
    -0.250013522,
    0.333341933,
    -0.499999964,
    0.999999974,
)


def jensen_shannon(
    first: Float[ArrayLike, " entities"],
    second: Float[ArrayLike, " entities"],
    *,
    p: float = 1.0,
    epsilon: float = 1e-12,
) -> Float[Array, ""]:
    """The divergence between two fuzzy sets, each divided by `max(its p-norm, epsilon)`.

    It is the mean of `KL(P || M)` and `KL(Q || M)`, in nats and in float32. For `p = 1` it runs
    from 0, for proportional sets, to `log 2`, for disjoint ones. An empty set is `log(2) / 2`
    from any other, and 0 from itself.

    >>> round(jensen_shannon(jnp.array([1.0, 0.0]), jnp.array([0.0, 0.3])).item(), 4)
    0.6931
    """
    if jnp.shape(first) != jnp.shape(second):
        raise ValueError(f"Set sizes differ: {jnp.shape(first)} and {jnp.shape(second)}.")
    x, y = _scaled(first, p, epsilon), _scaled(second, p, epsilon)
    return _entropy((x + y) / 2) - (_entropy(x) + _entropy(y)) / 2


def to_few(
    queries: Float[Array, "queries entities"],
    own: Float[Array, "queries entities"],
    shared: Float[Array, "few entities"],
    *,
    p: float = 1.0,
    epsilon: float = 1e-12,
    axis_name: str | tuple[str, ...] = (),
) -> Float[Array, "queries few+1"]:
    """`jensen_shannon` from each query to its own set, then to each shared one, for training."""
    x, y, others = (_scaled(sets, p, epsilon, axis_name) for sets in (queries, own, shared))

    # Repeated by a product, whose gradient is a product too: that of a broadcast is a sum over
    # the first axis, which XLA runs ten times slower on a CPU.
    def mixed_with(row: Array) -> Array:
        return _entropy((x + jnp.matmul(row, others, precision="highest")) / 2)

    rows = jnp.eye(len(others))[:, None].repeat(len(x), axis=1)
    mixed = jnp.vstack([_entropy((x + y) / 2), jax.lax.map(jax.checkpoint(mixed_with), rows)]).T
    apart = jnp.column_stack([_entropy(y), jnp.tile(_entropy(others), (len(x), 1))])
    return jax.lax.pmean(mixed - (_entropy(x)[:, None] + apart) / 2, axis_name)


def js_scores(
    query: Float[ArrayLike, " entities"],
    concepts: Float[ArrayLike, "concepts entities"],
    *,
    p: float = 1.0,
    epsilon: float = 1e-12,
    axis_name: str | tuple[str, ...] = (),
) -> Float[Array, " concepts"]:
    """Minus `jensen_shannon(query, concept)` for every concept, several times faster than `vmap`.

    Under `vmap` over queries, the work on the concepts alone is done once. Within `jax.shard_map`,
    `axis_name` gives the axes over which the entities are split in equal parts.

    >>> js_scores(jnp.array([1.0, 0.0]), jnp.array([[0.5, 0.0], [0.0, 1.0]])).argmax().item()
    0
    """
    if jnp.shape(query) != jnp.shape(concepts)[1:]:
        raise ValueError(f"Set sizes differ: {jnp.shape(query)} and {jnp.shape(concepts)}.")
    x = _scaled(query, p, epsilon, axis_name)

    def score(tile: Array) -> Array:
        y = _scaled(tile, p, epsilon, axis_name)
        mixed = tiling.sum_over_features(_mixed_term, x / 2, y / 2)
        return mixed / len(x) + (_entropy(x) + _entropy(y)) / 2

    return jax.lax.pmean(tiling.map_tiles(score, concepts, tiling.tiles().candidates), axis_name)


def _scaled(sets: ArrayLike, p: float, epsilon: float, axes: str | tuple[str, ...] = ()) -> Array:
    """Equation 13, times the number of entities."""
    if p < 1:
        raise ValueError(f"p must be at least 1, not {p}.")
    sets = jnp.asarray(sets, jnp.float32)
    if p == 1:
        norm = jax.lax.psum(sets.sum(axis=-1, keepdims=True), axes)
    else:  # The root of 0 has no derivative, and small degrees vanish in a high power.
        peak = jax.lax.stop_gradient(jnp.maximum(sets.max(axis=-1, keepdims=True), epsilon))
        peak = jax.lax.pmax(peak, axes)
        total = jax.lax.psum(((sets / peak) ** p).sum(axis=-1, keepdims=True), axes)
        norm = peak * jnp.maximum(total, 1) ** (1 / p)
    return sets * (sets.shape[-1] * jax.lax.axis_size(axes) / jnp.maximum(norm, epsilon))


def _entropy(scaled: Array) -> Array:
    """`H - log(entities)`, of sets that `_scaled` gave."""
    return -_x_log_x(scaled).mean(axis=-1)


@jax.custom_jvp
def _x_log_x(x: Array) -> Array:
    """0 at 0, where its slope is finite too."""
    return x * jnp.log(x + _TINY)


_x_log_x.defjvps(lambda tangent, _, x: tangent * (jnp.log(x + _TINY) + 1))


@jax.custom_jvp
def _mixed_term(x: Array, y: Array) -> Array:
    """`_x_log_x(x + y)` for the inner loop, 2.5 times as fast on a CPU.

    XLA's logarithm spends most of its time on negative, infinite and denormal input.
    """
    total = x + y
    bits = jax.lax.bitcast_convert_type(total, jnp.int32) - _SQRT_HALF_BITS
    mantissa = jax.lax.bitcast_convert_type((bits & 0x7FFFFF) + _SQRT_HALF_BITS, jnp.float32) - 1
    series = jnp.full_like(total, _LOG_SERIES[0])
    for coefficient in _LOG_SERIES[1:]:
        series = series * mantissa + coefficient
    return total * (series * mantissa + (bits >> 23).astype(jnp.float32) * math.log(2))


@_mixed_term.defjvp
def _mixed_term_jvp(
    primals: tuple[Array, Array], tangents: tuple[Array, Array]
) -> tuple[Array, Array]:
    return jax.jvp(lambda x, y: _x_log_x(x + y), primals, tangents)
