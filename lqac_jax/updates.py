"""One training step that reads and writes only the table rows that its batch names.

A row's optimiser state stands still while the row is not in a batch, as in lazy Adam.
"""

import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from lqac_jax import mesh
from lqac_jax.models import interface


class State(NamedTuple):
    """What a step changes."""

    params: interface.Params
    optimizer: Any


Step = Callable[[State, interface.Batch], tuple[State, jax.Array]]


def make_step(objective: interface.Objective, devices: jax.sharding.Mesh) -> Step:
    """A jitted function from a state and a batch to the next state and the batch's loss.

    The old state's memory is reused, so it cannot be read afterwards.
    """
    step = functools.partial(_step, objective)
    return jax.jit(step, donate_argnums=0, out_shardings=mesh.replicated(devices))


def place(batch: interface.Batch, devices: jax.sharding.Mesh) -> interface.Batch:
    """Spreads a batch over the devices. Padding repeats a sample, so it touches no other row."""
    rows, features = mesh.split_rows((batch.rows, batch.features), devices)
    return interface.Batch(rows, mesh.split_rows(batch.weights, devices, fill=0), features)


def _step(
    objective: interface.Objective, state: State, batch: interface.Batch
) -> tuple[State, jax.Array]:
    params = state.params
    networks = {name: value for name, value in params.items() if name not in batch.rows}
    rows = {
        name: jax.tree.map(functools.partial(_take, params[name]), ids)
        for name, ids in batch.rows.items()
    }

    def loss(networks: interface.Params, rows: Mapping[str, Any]) -> jax.Array:
        return objective.loss(params | networks, batch._replace(rows=rows))

    value, (gradients, row_gradients) = jax.value_and_grad(loss, argnums=(0, 1))(networks, rows)
    touched = {}
    for name, ids in batch.rows.items():
        touched[name], gradients[name] = _sum_by_row(ids, row_gradients[name], len(params[name]))

    def gather(path: jax.tree_util.KeyPath, whole: jax.Array) -> jax.Array:
        ids = _ids_for(path, touched)
        return whole if ids is None else _take(whole, ids)

    def scatter(path: jax.tree_util.KeyPath, whole: jax.Array, part: jax.Array) -> jax.Array:
        ids = _ids_for(path, touched)
        return part if ids is None else whole.at[ids].set(part, mode="drop")

    part = jax.tree.map_with_path(gather, state)
    changes, optimizer = objective.optimizer.update(gradients, part.optimizer, part.params)
    part = State(optax.apply_updates(part.params, changes), optimizer)
    return jax.tree.map_with_path(scatter, state, part), value


def _take(table: jax.Array, ids: jax.Array) -> jax.Array:
    return jnp.take(table, ids, axis=0, mode="clip")


def _sum_by_row(ids: Any, gradients: Any, num_rows: int) -> tuple[jax.Array, jax.Array]:
    """The distinct rows, padded with `num_rows`, and the total gradient of each."""
    flat = jnp.concatenate([leaf.ravel() for leaf in jax.tree.leaves(ids)])
    size = min(len(flat), num_rows)
    distinct, places = jnp.unique(flat, return_inverse=True, size=size, fill_value=num_rows)
    parts = [leaf.reshape(-1, leaf.shape[-1]) for leaf in jax.tree.leaves(gradients)]
    return distinct, jax.ops.segment_sum(jnp.concatenate(parts), places, size)


def _ids_for(path: jax.tree_util.KeyPath, touched: Mapping[str, jax.Array]) -> jax.Array | None:
    """The touched rows, if `path` leads to a table or to optimiser state that mirrors one."""
    return touched.get(getattr(path[-1], "key", ""))
