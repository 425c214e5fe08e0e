"""Sums and searches over all candidates, tiled for the hardware in use."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Shaped


class Tiles(NamedTuple):
    """How much work to take at once, and how precisely.

    Attributes:
        candidates: Rows of a table scored together.
        features: Terms added to the running totals in one pass; 0 leaves the sum to XLA.
        pairs: (source, relation) pairs whose edges are predicted together.
        queries: Queries in a batch, at most.
        cells: Elements in the largest array that a batch may need.
        entries: Entries of a sparse matrix that are sent or followed together.
        steps: Training steps in one call, at most.
        loaders: Threads that draw training batches ahead.
        precision: Of matrix products, as `jax.default_matmul_precision` names it.
    """

    candidates: int
    features: int
    pairs: int
    queries: int
    cells: int
    entries: int
    steps: int
    loaders: int
    precision: str | None


_GPU = Tiles(2**16, 0, 512, 1024, 2**28, 2**18, 32, 4, "tensorfloat32")
_BY_BACKEND = {
    "cpu": Tiles(512, 16, 32, 128, 2**23, 2**14, 8, 1, None),
    # A TPU's default is one pass in bfloat16, which is too coarse to rank by. This is three.
    "tpu": _GPU._replace(precision="high"),
}


def tiles() -> Tiles:
    """The sizes for the default backend. This is the only place where they are chosen."""
    return _BY_BACKEND.get(jax.default_backend(), _GPU)


def map_tiles(
    score: Callable[[Array], Array], table: Shaped[ArrayLike, "candidates ..."], size: int
) -> Float[Array, " candidates"]:
    """`score(table)`, a number for each row, computed `size` rows at a time."""
    table = jnp.asarray(table)
    if len(table) <= size:
        return score(table)
    whole = len(table) // size

    def one_tile(index: Array) -> Array:
        return score(jax.lax.dynamic_slice_in_dim(table, index * size, size))

    scores = jax.lax.map(one_tile, jnp.arange(whole)).ravel()
    return jnp.append(scores, score(table[whole * size :])) if len(table) % size else scores


def sum_over_features(
    term: Callable[[Array, Array], Array],
    query: Float[Array, " features"],
    candidates: Float[Array, "candidates features"],
) -> Float[Array, " candidates"]:
    """`out[c] = sum over f of term(query[f], candidates[c, f])`. `term(0, 0)` must be 0."""
    width = tiles().features
    if not width:
        return term(query[None], candidates).sum(axis=1)
    # On a CPU, XLA writes a broadcast out to memory before it reduces it. Elementwise additions
    # to running totals are fused instead, and the totals stay in the cache.
    padding = -len(query) % width
    query_blocks = jnp.pad(query, (0, padding)).reshape(-1, width)
    blocks = jnp.pad(candidates.T, ((0, padding), (0, 0)))
    blocks = blocks.reshape(len(query_blocks), width, len(candidates))

    def add_block(totals: Array, block: tuple[Array, Array]) -> tuple[Array, None]:
        return totals + sum(term(x, y) for x, y in zip(*block, strict=True)), None

    # Like the terms, so that within `shard_map` they vary over the same axes.
    zeros = jnp.zeros_like(term(query_blocks[0, 0], blocks[0, 0]))
    return jax.lax.scan(add_block, zeros, (query_blocks, blocks))[0]


def top_k(scores: Float[Array, " size"], count: int) -> tuple[Array, Array]:
    """`jax.lax.top_k`, but for the order of ties. Only the best columns of a fold are searched."""
    height = 16
    if len(scores) % height or len(scores) < 4 * height * count:
        best, places = jax.lax.top_k(scores, count)
        return best, places
    width = len(scores) // height
    _, columns = jax.lax.top_k(functools.reduce(jnp.maximum, scores.reshape(height, width)), count)
    places = (columns[None] + width * jnp.arange(height)[:, None]).ravel()
    best, chosen = jax.lax.top_k(scores[places], count)
    return best, places[chosen]
