"""What the trainer, the evaluator and `ask` need from a model."""

from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple, Protocol

import jax
import numpy as np
lazy import optax

from lqac_jax import progress, queries

Params = dict[str, Any]
Scores = jax.Array | np.ndarray
# Given the number of samples in a batch, says which of them this process holds.
Share = Callable[[int], slice]
type _Optimizer = optax.GradientTransformation  # An alias keeps the import lazy.

BLOCK = 32  # Training steps whose batches are drawn together.

jax.tree_util.register_dataclass(queries.Queries, ["anchors", "relations", "concepts"], ["shape"])


class Scorer(Protocol):
    """Scores queries of any one shape. A score is the logarithm of a degree in [0, 1].

    A result on the devices is split as `mesh.SETS`, and so is padded: `mesh.unpadded` fetches it.
    A scorer that cannot answer a shape raises `errors.Unanswerable`.
    """

    @property
    def devices(self) -> jax.sharding.Mesh: ...

    def instances(self, batch: queries.Queries) -> Scores:
        """(batch, entities)."""

    def concepts(self, batch: queries.Queries) -> Scores:
        """(batch, concepts): the paper's ranking, in which one answer is enough for a concept."""

    def types(self, batch: queries.Queries) -> Scores:
        """(batch, concepts): the types of each query's first anchor."""


class Batch(NamedTuple):
    """One training step's data. The first axis of every array is split over the devices.

    A block is a batch whose arrays have one more axis in front, of `BLOCK` steps.

    Attributes:
        rows: For each embedding table, by its key in the parameters, a tree of row numbers.
        weights: A tree of the samples' weights in the loss. Padding gets 0.
        features: A tree of anything else that the loss needs.
    """

    rows: Mapping[str, Any]
    weights: Any
    features: Any = None


class Checks(NamedTuple):
    """What a validation ranks, and how often unless the schedule says otherwise."""

    every: int
    num_queries: int
    shapes: Collection[str]
    tasks: Collection[str]


def _unchanged(params: Params, *_: object) -> Params:
    return params


class Objective(NamedTuple):
    """How a model learns.

    Attributes:
        init: Makes the parameters that are trained, from a random key.
        draw: Gives the block for a seed and a block number, on the host, always of the same
            shapes. Samples outside the share that it is given may be anything.
        loss: Takes the parameters, and the batch with each row number replaced by that row.
            Tables learn through the batch alone: in the parameters they are constants.
        optimizer: It sees only the table rows that the batch touches.
        checks: How training is validated.
        num_steps: Where training ends, if the optimiser's schedule has an end. Such a model gains
            most near that end, so it is never stopped for lack of gain.
        constants: Tables that a batch may name but that are not trained, nor saved. `loss` and
            `publish` find them among the parameters.
        publish: Turns trained parameters into those of `Model.init`, which a scorer takes.
        finish: Fits what is left to fit on validation, once, for the best published parameters.
    """

    init: Callable[[jax.Array], Params]
    draw: Callable[[int, int, Share], Batch]
    loss: Callable[[Params, Batch], jax.Array]
    optimizer: _Optimizer
    checks: Checks
    num_steps: int | None = None
    constants: Mapping[str, np.ndarray] = {}
    publish: Callable[[Params], Params] = _unchanged
    finish: Callable[[Params, jax.sharding.Mesh, progress.Reporter], Params] = _unchanged
