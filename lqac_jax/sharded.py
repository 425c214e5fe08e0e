"""Compiled steps in which a device sees only its own entities, and the ways to reach the others.

`take` and `dense` are steps. The functions from `data_axis` to `top_k` are for use within one.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from lqac_jax import mesh
from lqac_jax.kernels import tiling

# Rows, entities and values, which broadcast together.
Entries = tuple[np.ndarray | float, ...]

_Function = Callable[..., Any]


def step(inputs: Any, outputs: Any, *, donate: int | None = None) -> Callable[..., _Function]:
    """Compiles `function(*shards, **static)` as `function(devices, *arrays, **static)`.

    Args:
        inputs: A layout, or a tree of them, for each argument.
        outputs: The same for the result.
        donate: The argument whose memory the result may reuse.
    """

    def decorate(function: _Function) -> _Function:
        @functools.cache
        def compiled(devices: mesh.Mesh, **static: Any) -> _Function:
            @functools.wraps(function)
            def on_mesh(*arrays: Any) -> Any:
                own = functools.partial(function, **static)
                return mapped(own, devices, inputs, outputs)(*arrays)

            del on_mesh.__wrapped__  # Or `jax.jit` would look for the static arguments.
            return jit(on_mesh, donate_argnums=donate)

        @functools.wraps(function)
        def run(devices: mesh.Mesh, *arrays: Any, **static: Any) -> Any:
            return compiled(devices, **static)(*arrays)

        return run

    return decorate


def jit(function: _Function, **options: Any) -> _Function:
    """`jax.jit`, with matrix products at the backend's precision."""

    @functools.wraps(function)
    def at_precision(*arrays: Any) -> Any:
        with jax.default_matmul_precision(tiling.tiles().precision):
            return function(*arrays)

    return jax.jit(at_precision, **options)


def mapped(function: _Function, devices: mesh.Mesh, inputs: Any, outputs: Any) -> _Function:
    """`jax.shard_map`, with layouts for specs."""
    in_specs, out_specs = jax.tree.map(lambda own: mesh.spec(own, devices), (inputs, outputs))
    return jax.shard_map(
        function, mesh=devices, in_specs=in_specs, out_specs=out_specs, check_vma=False
    )


def on_current_mesh(function: _Function, inputs: Any, outputs: Any) -> _Function:
    """`mapped`, for a loss, which is traced under its training step's mesh or under none."""
    devices: Any = jax.sharding.get_abstract_mesh()
    return function if devices.empty else mapped(function, devices, inputs, outputs)


def data_axis() -> tuple[str, ...]:
    """The axis that splits the batch, unless it is one device long."""
    return _long_axes(slice(1))


def entity_axes() -> tuple[str, ...]:
    """The axes that split the entities. There are none if a device holds them all."""
    return _long_axes(slice(1, None))


def _long_axes(which: slice) -> tuple[str, ...]:
    devices = jax.sharding.get_abstract_mesh()
    return tuple(name for name in devices.axis_names[which] if devices.shape[name] > 1)


def position() -> jax.Array | int:
    """Which shard of the entities this device holds."""
    return jax.lax.axis_index(entity_axes()) if entity_axes() else 0


def numbers(size: int) -> jax.Array:
    """The numbers of this shard's `size` entities."""
    return position() * size + jnp.arange(size)


def local(ids: jax.Array, size: int) -> jax.Array:
    """Where each entity is among this shard's `size`; `size` itself if it is elsewhere."""
    places = ids - position() * size
    return jnp.where((places >= 0) & (places < size), places, size)


def real(sets: jax.Array, count: jax.Array | int, padding: float = 0) -> jax.Array:
    """(batch, entities) with `padding` in all but the first `count` entities."""
    return jnp.where(numbers(sets.shape[1])[None] < count, sets, padding)


def total(sets: jax.Array) -> jax.Array:
    """The sum over the last axis, across shards."""
    return jax.lax.psum(sets.sum(axis=-1), entity_axes())


def largest(sets: jax.Array) -> jax.Array:
    """The maximum over the last axis, across shards. It has no gradient."""
    return jax.lax.pmax(jax.lax.stop_gradient(sets).max(axis=-1), entity_axes())


def rows(table: jax.Array, ids: jax.Array) -> jax.Array:
    """`table[ids]`, of a table that is split. A negative id gives any row."""
    if not entity_axes():
        return jnp.take(table, ids, axis=0, mode="clip")
    own = jnp.take(table, local(jnp.maximum(ids, 0), len(table)), axis=0, fill_value=0)
    return jax.lax.psum(own, entity_axes())


def top_k(scores: jax.Array, count: int) -> tuple[jax.Array, jax.Array]:
    """The best scores in each row of (batch, entities), and whose they are."""
    size = scores.shape[1]
    best, places = jax.vmap(functools.partial(tiling.top_k, count=min(count, size)))(scores)
    if not entity_axes():
        return best, places
    best, ids = jax.lax.all_gather(
        (best, places + position() * size), entity_axes(), axis=1, tiled=True
    )
    best, chosen = jax.lax.top_k(best, count)
    return best, jnp.take_along_axis(ids, chosen, axis=1)


@step((mesh.TABLE, mesh.BATCH), mesh.BATCH)
def take(tables: dict[str, jax.Array], ids: dict[str, Any]) -> dict[str, Any]:
    """For each table, a tree of row numbers with each replaced by its row."""
    return {name: jax.tree.map(functools.partial(rows, tables[name]), ids[name]) for name in ids}


def dense(
    devices: mesh.Mesh,
    entries: Sequence[Entries],
    onto: jax.Array | tuple[int, ...],
) -> jax.Array:
    """Adds (rows, entities, values) to a (batch, entities) array, or to zeros of that shape.

    Only the entries travel, in pieces of one size. The array given cannot be read afterwards.
    """
    if isinstance(onto, tuple):
        shape = mesh.sharding(mesh.SETS, devices).shard_shape(onto)
        onto = _zeros(devices, shape=shape)
    if not entries:
        return onto
    parts = zip(*(np.broadcast_arrays(*own) for own in entries), strict=True)
    columns = [
        np.concatenate(own, axis=None, dtype=kind)
        for own, kind in zip(parts, (np.int32, np.int32, np.float32), strict=True)
    ]
    size = tiling.tiles().entries
    for start in range(0, len(columns[0]), size):
        piece = (mesh.pad_rows(own[start : start + size], size, fill=-1) for own in columns)
        onto = _add(devices, onto, *piece)
    return onto


@step((), mesh.SETS)
def _zeros(*, shape: tuple[int, int]) -> jax.Array:
    return jnp.zeros(shape, jnp.float32)


@step((mesh.SETS, mesh.WHOLE, mesh.WHOLE, mesh.WHOLE), mesh.SETS, donate=0)
def _add(sets: jax.Array, rows: jax.Array, entities: jax.Array, values: jax.Array) -> jax.Array:
    rows -= len(sets) * jax.lax.axis_index(data_axis()) if data_axis() else 0
    places = rows, entities - position() * sets.shape[1]
    return sets.at[places].add(values, mode="drop", wrap_negative_indices=False)
