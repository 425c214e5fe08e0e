"""What the trainer, the evaluator and `ask` need from a model."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Protocol

import jax
import numpy as np
import optax

from lqac_jax import queries

Params = dict[str, Any]
Scores = jax.Array | np.ndarray


class Scorer(Protocol):
    """Scores queries of any one shape. A score is the logarithm of a degree in [0, 1]."""

    def instances(self, batch: queries.Queries) -> Scores:
        """(batch, entities)."""

    def concepts(self, batch: queries.Queries) -> Scores:
        """(batch, concepts)."""


class Batch(NamedTuple):
    """One training step's data. The first axis of every array is split over the devices.

    Attributes:
        rows: For each embedding table, by its key in the parameters, a tree of row numbers.
        weights: A tree of the samples' weights in the loss. Padding gets 0.
    """

    rows: Mapping[str, Any]
    weights: Any


class Objective(NamedTuple):
    """How a model learns.

    Attributes:
        draw: Samples a batch on the host, always of the same shapes.
        loss: Takes the parameters, and the batch with each row number replaced by that row.
            Tables learn through the batch alone: in the parameters they are constants.
        optimizer: It sees only the table rows that the batch touches.
    """

    draw: Callable[[np.random.Generator], Batch]
    loss: Callable[[Params, Batch], jax.Array]
    optimizer: optax.GradientTransformation
