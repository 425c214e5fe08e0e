"""The known edges and memberships on the devices. Each holds those of its own entities."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy import sparse

from lqac_jax import knowledge, mesh, sharded
from lqac_jax.kernels import tiling

_RUN = 128  # Edges of one relation that are read together.


class Entries(NamedTuple):
    """A sparse matrix with a column for each entity. Every array is (shards, ...).

    Attributes:
        offsets: Where each key's entries start, and a last end.
        entities: Each entry's entity, numbered within the shard.
        others: What that entity is paired with. Padding has a number too large for anything.
    """

    offsets: jax.Array
    entities: jax.Array
    others: jax.Array


def edges(known: knowledge.Edges, devices: mesh.Mesh) -> Entries:
    """Pairs of a target and a source, by the source's shard and then by relation."""
    shards, size = mesh.num_shards(devices), _shard_size(known.targets, devices)
    shard, sources = np.divmod(known.sources, size)
    keys, sources = (
        own.repeat(known.sizes[:-1])
        for own in (shard * known.num_directed + known.relations, sources)
    )
    return _split(keys, shards * known.num_directed, known.targets.indices, sources, size, devices)


def members(known: sparse.csr_array, devices: mesh.Mesh) -> Entries:
    """Pairs of an entity and a concept, from (concepts, entities)."""
    concepts, entities = known.tocoo().coords
    size = _shard_size(known, devices)
    return _split(np.zeros_like(concepts), 1, entities, concepts, size, devices)


def _shard_size(matrix: sparse.csr_array, devices: mesh.Mesh) -> int:
    return mesh.padded_size(matrix.shape[1]) // mesh.num_shards(devices)


def _split(
    keys: np.ndarray,
    num_keys: int,
    entities: np.ndarray,
    others: np.ndarray,
    size: int,
    devices: mesh.Mesh,
) -> Entries:
    shards = mesh.num_shards(devices)
    shard, entities = np.divmod(entities, size)
    keys = (shard * num_keys + keys).astype(np.min_scalar_type(shards * num_keys))
    order = np.argsort(keys, kind="stable")
    counts = np.bincount(keys, minlength=shards * num_keys).reshape(shards, num_keys)
    offsets = np.pad(counts.cumsum(axis=1), ((0, 0), (1, 0))).astype(np.int32)
    # Rounded up coarsely, so that the splits of one knowledge base share compiled code.
    most = int(offsets.max())
    unit = max(tiling.tiles().entries, 1 << max(0, most.bit_length() - 3))
    is_entry = np.arange(most - most % unit + unit)[None] < offsets[:, -1:]
    tables = np.full((2, *is_entry.shape), np.iinfo(np.int32).max, np.int32)
    for table, column in zip(tables, (entities, others), strict=True):
        table[is_entry] = column[order]
    return Entries(*(mesh.place(own, mesh.TABLE, devices) for own in (offsets, *tables)))


def follow(
    edges: Entries,
    sets: jax.Array,
    relations: jax.Array,
    onto: jax.Array,
    carried: Callable[[jax.Array], jax.Array],
) -> jax.Array:
    """Within a step: adds `carried(sets[source])` to `onto[target]`, for each row's edges.

    The shards of the sets go round a ring, so that no device holds a whole one.
    """
    axes, offsets = sharded.entity_axes(), edges.offsets[0]
    shards = jax.lax.axis_size(axes)

    def add(turn: jax.Array | int, sets: jax.Array, onto: jax.Array) -> jax.Array:
        keys = (sharded.position() + turn) % shards * (len(offsets) // shards) + relations
        return _add_edges(edges, offsets[keys], offsets[keys + 1], sets, onto, carried)

    def go_round(turn: jax.Array, state: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        ring = [(shard, (shard - 1) % shards) for shard in range(shards)]
        return jax.lax.ppermute(state[0], axes, ring), add(turn, *state)

    if axes:
        sets, onto = jax.lax.fori_loop(0, shards - 1, go_round, (sets, onto))
    return add(shards - 1, sets, onto)


def _add_edges(
    edges: Entries,
    starts: jax.Array,
    stops: jax.Array,
    sets: jax.Array,
    onto: jax.Array,
    carried: Callable[[jax.Array], jax.Array],
) -> jax.Array:
    """Each row's edges are cut into runs, and a fixed number of runs is taken at a time."""
    size, runs = tiling.tiles().entries // _RUN, -((starts - stops) // _RUN)
    ends = jnp.cumsum(runs)

    def add(turn: jax.Array, onto: jax.Array) -> jax.Array:
        taken = turn * size + jnp.arange(size)
        rows = jnp.searchsorted(ends[:-1], taken, side="right", method="compare_all")[:, None]
        places = (starts - _RUN * (ends - runs))[rows] + _RUN * taken[:, None]
        places += jnp.arange(_RUN)[None]
        targets, sources = (jnp.take(own[0], places, mode="clip") for own in edges[1:])
        targets = jnp.where(places < stops[rows], targets, onto.shape[1])
        values = carried(sets.at[rows, sources].get(mode="clip"))
        return onto.at[rows, targets].add(values, mode="drop")

    return jax.lax.fori_loop(0, -(-ends[-1] // size), add, onto)


def by_concept(members: Entries, values: jax.Array, num_concepts: int) -> jax.Array:
    """Within a step, (batch, concepts): the sums of (batch, entities) over each one's members."""
    size, by_entity = tiling.tiles().entries, values.T

    def add(turn: jax.Array, sums: jax.Array) -> jax.Array:
        cut = functools.partial(
            jax.lax.dynamic_slice_in_dim, start_index=turn * size, slice_size=size
        )
        entities, concepts = (cut(own[0]) for own in members[1:])
        return sums.at[concepts].add(jnp.take(by_entity, entities, 0, mode="clip"), mode="drop")

    turns = -(-members.offsets[0, -1] // size)
    sums = jax.lax.fori_loop(0, turns, add, jnp.zeros((num_concepts, len(values))))
    return jax.lax.psum(sums, sharded.entity_axes()).T
