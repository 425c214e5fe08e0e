"""Small networks that correct a sound first guess, and are fitted on validation."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
lazy import optax

from lqac_jax.models import interface

_HIDDEN = 32
# Within one call on a CPU, the process can grow by 2 MB at every step.
_STEPS_PER_CALL = 50


def init(num_features: int) -> interface.Params:
    """A head that gives 0, whatever the features. It is drawn on the host, to spare compiling."""
    rng = np.random.default_rng(0)

    def layer(inputs: int, outputs: int) -> dict[str, np.ndarray]:
        kernel = rng.normal(size=(inputs, outputs)) * (inputs**-0.5 if outputs > 1 else 0)
        return {"kernel": kernel.astype(np.float32), "bias": np.zeros(outputs, np.float32)}

    layers = {
        "first": layer(num_features, _HIDDEN),
        "second": layer(_HIDDEN, _HIDDEN),
        "linear": layer(num_features, 1),
        "output": layer(_HIDDEN, 1),
    }
    zeros = np.zeros(num_features, np.float32)
    return {"mean": zeros, "spread": zeros + 1, "network": layers}


def scaled_to(features: np.ndarray) -> interface.Params:
    """An unfitted head that standardises its input as these (..., features) need."""
    flat = features.reshape(-1, features.shape[-1])
    return init(flat.shape[1]) | {"mean": flat.mean(axis=0), "spread": flat.std(axis=0) + 0.1}


def apply(head: interface.Params, features: jax.Array) -> jax.Array:
    """One number for each row of (..., features): two hidden layers, beside a linear term."""
    mean, spread = jax.lax.stop_gradient((head["mean"], head["spread"]))
    flat = (features.reshape(-1, len(mean)) - mean[None]) / spread[None]
    # Clipped, so that input unlike any seen in validation cannot give a wild correction.
    flat = jnp.clip(flat, -6, 6)

    def dense(name: str, inputs: jax.Array) -> jax.Array:
        return inputs @ head["network"][name]["kernel"] + head["network"][name]["bias"][None]

    hidden = jnp.maximum(dense("second", jnp.maximum(dense("first", flat), 0)), 0)
    outputs = dense("linear", flat) + dense("output", hidden)
    return outputs.reshape(features.shape[:-1])


def fit(
    loss: Callable[[Any, Any], jax.Array],
    params: Any,
    table: Any,
    *,
    batch_size: int,
    epochs: float,
    decay: float,
) -> Any:
    """Minimises `loss(params, rows)` over random rows of a tree of arrays, with AdamW."""
    num_rows = len(jax.tree.leaves(table)[0])
    num_steps = int(np.clip(epochs * num_rows / batch_size, 20, 1_500))
    decayed = jax.tree.map(lambda leaf: leaf.ndim == 2, params)
    rate = optax.cosine_decay_schedule(0.01, num_steps)
    optimizer = optax.adamw(rate, weight_decay=decay, mask=decayed)

    @jax.jit
    def descend(state: tuple[Any, Any], table: Any, order: jax.Array, first: int, stop: int) -> Any:
        def step(index: jax.Array, state: tuple[Any, Any]) -> tuple[Any, Any]:
            rows = jax.tree.map(lambda column: column[order[index]], table)
            changes, moments = optimizer.update(jax.grad(loss)(state[0], rows), state[1], state[0])
            return optax.apply_updates(state[0], changes), moments

        return jax.lax.fori_loop(first, stop, step, state)

    order = np.random.default_rng(0).integers(num_rows, size=(num_steps, batch_size))
    state, table, order = jax.device_put(((params, jax.jit(optimizer.init)(params)), table, order))
    for first in range(0, num_steps, _STEPS_PER_CALL):
        state = descend(state, table, order, first, min(first + _STEPS_PER_CALL, num_steps))
        jax.block_until_ready(state)
    return jax.device_get(state[0])
