"""Orbax checkpoints. One holds all that a resumed run needs, and appears whole or not at all."""

import dataclasses
import pathlib
from collections.abc import Mapping
from typing import Any

import jax
import orbax.checkpoint as ocp

from lqac_jax import errors, mesh

_FOLDER = "checkpoints"
_HISTORY = "history"


@dataclasses.dataclass(frozen=True)
class Validation:
    """The state of training at one checkpoint.

    Attributes:
        step: Steps taken.
        seconds: Training time so far, over all restarts.
        loss: The mean since the checkpoint before.
        mrr: By task, the mean over the positive shapes. Empty without validation queries.
        is_final: Whether training ended here, with everything fitted.
    """

    step: int
    seconds: float
    loss: float
    mrr: Mapping[str, float]
    is_final: bool = False


def writer(run_folder: pathlib.Path) -> ocp.CheckpointManager:
    """A manager that keeps the latest checkpoint, and clears away any left half-written."""
    options = ocp.CheckpointManagerOptions(
        max_to_keep=1,
        cleanup_tmp_directories=True,
        enable_async_checkpointing=False,
    )
    return ocp.CheckpointManager((run_folder / _FOLDER).resolve(), options=options)


def save(
    manager: ocp.CheckpointManager, trees: Mapping[str, Any], history: list[Validation]
) -> None:
    """Saves named trees of arrays, and the history that led to them."""
    items = {name: ocp.args.StandardSave(tree) for name, tree in trees.items()}
    items[_HISTORY] = ocp.args.JsonSave({"validations": list(map(dataclasses.asdict, history))})
    manager.save(history[-1].step, args=ocp.args.Composite(**items), force=True)


def restore(
    run_folder: pathlib.Path, templates: Mapping[str, Any], devices: jax.sharding.Mesh
) -> tuple[dict[str, Any], list[Validation]] | None:
    """The named trees of the latest checkpoint, on any mesh, and its history; None if none."""
    folder = (run_folder / _FOLDER).resolve()
    steps = [int(path.name) for path in folder.glob("*") if path.name.isdigit()]
    if not steps:
        return None

    def placed(leaf: jax.ShapeDtypeStruct, sharding: jax.NamedSharding) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct(leaf.shape, leaf.dtype, sharding=sharding)

    items = {
        name: ocp.args.StandardRestore(jax.tree.map(placed, tree, mesh.shardings(tree, devices)))
        for name, tree in templates.items()
    }
    path = folder / str(max(steps))
    try:
        with ocp.Checkpointer(ocp.CompositeCheckpointHandler()) as checkpointer:
            saved = checkpointer.restore(
                path, ocp.args.Composite(**items, **{_HISTORY: ocp.args.JsonRestore()})
            )
    except Exception as error:  # Orbax raises a bare Exception for an unreadable array.
        reason = " ".join(str(error).split())[:200]
        raise errors.InputError(f"The checkpoint {path} cannot be read: {reason}") from error
    history = [Validation(**row) for row in saved[_HISTORY]["validations"]]
    return {name: saved[name] for name in templates}, history
