"""Training steps that read and write only the table rows that their batches name.

A row's optimiser state stands still while the row is not in a batch, as in lazy Adam. Steps run
several to a call, on batches that are drawn and sent to the devices ahead of time.
"""

import concurrent.futures
import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from lqac_jax import mesh, sharded
from lqac_jax.kernels import tiling
from lqac_jax.models import interface


class State(NamedTuple):
    """What a step changes."""

    params: interface.Params
    optimizer: Any


def initial(objective: interface.Objective, seed: int) -> State:
    """The state before the first step. Use `start` to make it on a mesh."""
    params = objective.init(jax.random.key(seed))
    return State(params, objective.optimizer.init(params))


def start(objective: interface.Objective, seed: int, devices: mesh.Mesh) -> State:
    """The `initial` state. No device makes more of a table than its own part."""
    make = functools.partial(initial, objective)
    return jax.jit(make, out_shardings=mesh.shardings(jax.eval_shape(make, seed), devices))(seed)


class Stepper(NamedTuple):
    """An objective on a mesh.

    Attributes:
        advance: Takes a state, the number of steps done, and a number not to go past. Takes one
            step or more, and gives the new state and their losses. The old state is then invalid.
        publish: Gives a copy of a state's parameters, as a scorer takes them.
    """

    advance: Callable[[State, int, int], tuple[State, np.ndarray]]
    publish: Callable[[State], interface.Params]


@contextlib.contextmanager
def stepper(objective: interface.Objective, seed: int, devices: mesh.Mesh) -> Iterator[Stepper]:
    """Compiles on first use, and draws batches in the background until the block ends."""
    tiles, constants = tiling.tiles(), mesh.place_params(dict(objective.constants), devices)
    steps = sharded.jit(functools.partial(take_steps, objective, devices), donate_argnums=0)
    publish = sharded.jit(functools.partial(_publish, objective, devices))
    own = functools.partial(mesh.own_rows, devices=devices)
    pool = concurrent.futures.ThreadPoolExecutor(tiles.loaders)

    @functools.lru_cache(maxsize=2 * tiles.loaders + 2)
    def upcoming(block: int) -> concurrent.futures.Future[interface.Batch]:
        return pool.submit(lambda: place(objective.draw(seed, block, own), devices))

    def advance(state: State, done: int, last: int) -> tuple[State, np.ndarray]:
        block, first = divmod(done, interface.BLOCK)
        stop = min(first + min(last - done, tiles.steps), interface.BLOCK)
        batches, *_ = map(upcoming, range(block, block + tiles.loaders + 1))
        state, losses = steps(state, constants, batches.result(), np.int32(first), np.int32(stop))
        return state, np.asarray(losses)[first:stop]

    try:
        yield Stepper(advance, lambda state: publish(state.params | constants))
    finally:
        pool.shutdown(cancel_futures=True)


def place(block: interface.Batch, devices: mesh.Mesh) -> interface.Batch:
    """Spreads batches over the devices. Padding repeats a sample, so it touches no other row."""

    def placed(steps: np.ndarray, fill: int | None = None) -> jax.Array:
        size = mesh.batch_size(steps.shape[1], devices)
        padded = mesh.pad_rows(steps.swapaxes(0, 1), size, fill=fill).swapaxes(0, 1)
        return mesh.place(padded, jax.P(None, mesh.DATA), devices)

    rows, features = jax.tree.map(placed, (block.rows, block.features))
    return interface.Batch(rows, jax.tree.map(lambda own: placed(own, 0), block.weights), features)


def take_steps(
    objective: interface.Objective,
    devices: mesh.Mesh,
    state: State,
    constants: interface.Params,
    block: interface.Batch,
    first: jax.Array,
    stop: jax.Array,
) -> tuple[State, jax.Array]:
    """The state after a block's batches `first` to `stop`, and a loss for each of the block's."""

    def one(index: jax.Array, carried: tuple[State, jax.Array]) -> tuple[State, jax.Array]:
        batch = jax.tree.map(lambda steps: steps[index], block)
        state, loss = _step(objective, devices, carried[0], constants, batch)
        return state, carried[1].at[index].set(loss)

    state, losses = jax.lax.fori_loop(first, stop, one, (state, jnp.zeros(interface.BLOCK)))
    wanted = mesh.shardings(state, devices), mesh.sharding(mesh.WHOLE, devices)
    return jax.lax.with_sharding_constraint((state, losses), wanted)


def _publish(
    objective: interface.Objective, devices: mesh.Mesh, params: interface.Params
) -> interface.Params:
    published = jax.tree.map(jnp.copy, objective.publish(params))
    return jax.lax.with_sharding_constraint(published, mesh.shardings(published, devices))


def _step(
    objective: interface.Objective,
    devices: mesh.Mesh,
    state: State,
    constants: interface.Params,
    batch: interface.Batch,
) -> tuple[State, jax.Array]:
    params = state.params | constants
    networks = {name: value for name, value in state.params.items() if name not in mesh.TABLES}
    rows = sharded.take(devices, {name: params[name] for name in batch.rows}, dict(batch.rows))
    ids = {name: own for name, own in batch.rows.items() if name not in constants}

    def loss(networks: interface.Params, learned: Mapping[str, Any]) -> jax.Array:
        return objective.loss(params | networks, batch._replace(rows=rows | learned))

    learned = {name: rows[name] for name in ids}
    with jax.sharding.use_abstract_mesh(devices.abstract_mesh):
        value, gradients = jax.value_and_grad(loss, argnums=(0, 1))(networks, learned)
    layouts = mesh.layouts(state)
    inputs = layouts, mesh.BATCH, mesh.WHOLE, mesh.BATCH
    apply = sharded.mapped(functools.partial(_apply, objective), devices, inputs, layouts)
    return apply(state, ids, *gradients), value


def _apply(
    objective: interface.Objective,
    state: State,
    ids: Mapping[str, Any],
    gradients: interface.Params,
    row_gradients: Mapping[str, Any],
) -> State:
    """Each device updates the rows that it holds."""
    touched, gradients = {}, dict(gradients)
    for name in state.params.keys() & set(mesh.TABLES):
        table = state.params[name]
        touched[name], gradients[name] = _sum_by_row(ids.get(name), row_gradients.get(name), table)

    def gather(path: jax.tree_util.KeyPath, whole: jax.Array) -> jax.Array:
        name = mesh.table_at(path)
        return jnp.take(whole, touched[name], axis=0, mode="clip") if name else whole

    def scatter(path: jax.tree_util.KeyPath, whole: jax.Array, part: jax.Array) -> jax.Array:
        if not (name := mesh.table_at(path)):
            return part
        return whole.at[touched[name]].set(part, mode="drop", unique_indices=True)

    part = jax.tree.map_with_path(gather, state)
    changes, optimizer = objective.optimizer.update(gradients, part.optimizer, part.params)
    part = State(optax.apply_updates(part.params, changes), optimizer)
    return jax.tree.map_with_path(scatter, state, part)


def _sum_by_row(ids: Any, gradients: Any, table: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The shard's distinct rows, padded with numbers past its end, and the gradient of each."""
    if ids is None:
        return jnp.zeros(0, int), table[:0]
    flat = jnp.concatenate([leaf.ravel() for leaf in jax.tree.leaves(ids)])
    parts = jnp.vstack([leaf.reshape(-1, leaf.shape[-1]) for leaf in jax.tree.leaves(gradients)])
    flat, parts = jax.lax.all_gather((flat, parts), sharded.data_axis(), tiled=True)
    size, end = min(len(flat), len(table)), len(table)
    distinct, places = jnp.unique(
        sharded.local(flat, end), return_inverse=True, size=size, fill_value=end
    )
    distinct += (distinct == end) * jnp.arange(size)
    return distinct, jax.ops.segment_sum(parts, places, size)
