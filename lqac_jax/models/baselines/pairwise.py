"""Distances and products from many queries to many candidates, with gradients that are fast.

For several queries, the distances never hold an array of (queries, candidates, dim).
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from lqac_jax.kernels import tiling

_Term = Callable[..., jax.Array]


def sums(term: _Term, candidates: jax.Array, *parts: jax.Array) -> jax.Array:
    """`out[q, c] = sum over d of term(candidates[c, d], *(part[q, d] for part in parts))`.

    >>> sums(lambda x, y: abs(x - y), jnp.eye(2), jnp.array([[1.0, 0.0]])).tolist()
    [[0.0, 2.0]]
    """
    if len(parts[0]) == 1 and len(candidates) <= tiling.tiles().candidates:
        return term(candidates, *parts).sum(axis=1)[None]
    return _sums(term, candidates, *parts)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _sums(term: _Term, candidates: jax.Array, *parts: jax.Array) -> jax.Array:
    def of_tile(tile: jax.Array) -> jax.Array:
        return _total(term, tile.T[:, None], *(part.T[:, :, None] for part in parts))

    size = min(tiling.tiles().candidates, len(candidates))
    whole = len(candidates) // size * size
    found = jax.lax.map(of_tile, candidates[:whole].reshape(-1, size, candidates.shape[1]))
    found = found.swapaxes(0, 1).reshape(-1, whole)
    return jnp.hstack([found, of_tile(candidates[whole:])]) if whole < len(candidates) else found


def _forward(term: _Term, *arrays: jax.Array) -> tuple[jax.Array, tuple[jax.Array, ...]]:
    return _sums(term, *arrays), arrays


def _backward(term: _Term, arrays: tuple[jax.Array, ...], weights: jax.Array) -> Any:
    def slope(position: int, weight: jax.Array, *values: jax.Array) -> jax.Array:
        weight, *spread = jnp.broadcast_arrays(weight, *values)
        return jax.vjp(term, *spread)[1](weight)[position]

    candidates, *parts = arrays
    by_query = weights[:, :, None], candidates[None], *(part[:, None] for part in parts)
    by_candidate = weights.T[:, :, None], candidates[:, None], *(part[None] for part in parts)
    return tuple(
        _total(functools.partial(slope, position), *(by_candidate if position else by_query))
        for position in range(len(arrays))
    )


_sums.defvjp(_forward, _backward)


@jax.custom_vjp
def product(rows: jax.Array, matrix: jax.Array) -> jax.Array:
    """`rows @ matrix`. On a CPU, XLA's own gradient for `matrix` takes three times as long."""
    return rows @ matrix


def _product_backward(arrays: tuple[jax.Array, ...], weights: jax.Array) -> Any:
    rows, matrix = arrays
    return weights @ matrix.T, jax.lax.optimization_barrier(rows.T) @ weights


product.defvjp(lambda *arrays: (product(*arrays), arrays), _product_backward)


def _total(term: _Term, *arrays: jax.Array) -> jax.Array:
    """`term(*arrays).sum(axis=0)`, as running totals where `tiling` says that those are faster."""
    shape, width = jnp.broadcast_shapes(*map(jnp.shape, arrays)), tiling.tiles().features
    if not width or shape[0] == 1:
        return term(*arrays).sum(axis=0)

    def add(totals: jax.Array, block: list[jax.Array | None]) -> tuple[jax.Array, None]:
        for step in range(size):
            totals += term(
                *(x[0] if b is None else b[step] for x, b in zip(arrays, block, strict=True))
            )
        return totals, None

    size = max(size for size in range(1, width + 1) if shape[0] % size == 0)
    blocks = [x.reshape(-1, size, *x.shape[1:]) if len(x) > 1 else None for x in arrays]
    return jax.lax.scan(add, jnp.zeros(shape[1:]), blocks)[0]
