"""Filtered ranks, with ties at their expected place."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int


def filtered_ranks(
    scores: Float[ArrayLike, " candidates"],
    targets: Int[ArrayLike, " targets"],
    is_answer: Bool[ArrayLike, " candidates"],
    *,
    axis_name: str | tuple[str, ...] = (),
) -> Float[Array, " targets"]:
    """The rank of each target among the candidates that are not answers.

    `rank = 1 + (number scored higher) + (number scored the same) / 2`, the mean over all orders
    of the ties. A target scored NaN is last, and any other NaN is below every number. Ranks are
    step functions, so their gradient is 0.

    Args:
        scores: Higher is better.
        targets: The candidates to rank, padded with -1 at the end. Padding gets an infinite rank,
            and costs no time.
        is_answer: The candidates that do not compete. It must include the targets.
        axis_name: Within `jax.shard_map`, the axes over which the candidates are split in equal
            parts. The targets are numbered among all of them.

    >>> is_answer = jnp.array([True, False, True, True, False, False])
    >>> filtered_ranks(jnp.arange(6.0, 0, -1), jnp.array([2, 3, -1]), is_answer).tolist()
    [2.0, 2.0, inf]
    """
    if jnp.shape(scores) != jnp.shape(is_answer):
        raise ValueError(f"Shapes differ: {jnp.shape(scores)} and {jnp.shape(is_answer)}.")
    scores, targets = jax.lax.stop_gradient(jnp.asarray(scores)), jnp.asarray(targets)
    rivals = jnp.where(is_answer, jnp.nan, scores)  # NaN is neither above nor equal to anything.
    places = targets - (len(scores) * jax.lax.axis_index(axis_name) if axis_name else 0)
    own = scores.at[places].get(mode="fill", fill_value=0, wrap_negative_indices=False)
    own = jax.lax.psum(own, axis_name)

    def count(index: Array, halves: Array) -> Array:
        ahead = (rivals > own[index]).astype(jnp.int32) + (rivals >= own[index])
        return halves.at[index].set(ahead.sum(dtype=jnp.int32))

    halves = jnp.zeros_like(own + rivals[0], jnp.int32)
    if len(targets):
        halves = jax.lax.fori_loop(0, (targets >= 0).sum(), count, halves)
    halves, num_rivals = jax.lax.psum((halves, jnp.logical_not(is_answer).sum()), axis_name)
    ranks = 1 + jnp.where(jnp.isnan(own), num_rivals, halves / 2)
    return jnp.where(targets >= 0, ranks, jnp.inf)
