"""The training loop: steps, validation, early stopping, checkpoints and resuming.

A batch depends only on the seed and the step number, so a checkpoint needs no data-loader state.
"""

import dataclasses
import math
import pathlib
import time
from collections.abc import Callable, Mapping, Sequence

import jax
import jax.numpy as jnp
import numpy as np

from lqac_jax import (
    checkpoints,
    config,
    datasets,
    errors,
    mesh,
    models,
    progress,
    ranking,
    runs,
    storage,
    updates,
)
from lqac_jax.models import interface


def train(
    data: datasets.Dataset | storage.PathLike,
    out: storage.PathLike,
    *,
    model: models.Model = models.DEFAULT,
    schedule: config.Schedule = config.Schedule(),
    devices: mesh.Mesh | str | None = None,
    report: progress.Reporter = progress.ignore,
) -> runs.Run:
    """Trains a model into the folder `out`, or resumes the same run from its last checkpoint.

    Args:
        data: A prepared data set, or its folder.
        out: A new folder, or that of the run to resume.
        model: The model and its settings.
        schedule: The seed, and when to validate and stop.
        devices: A layout such as "2x4", or a mesh. Batches are split over its first axis, and
            tables over the others. By default all devices share the batches.
        report: Told of progress every few steps.

    Raises:
        InputError: if `out` holds something else, or the loss stops being finite.
    """
    data = data if isinstance(data, datasets.Dataset) else datasets.load_dataset(data)
    folder, devices = storage.to_path(out), mesh.resolve(devices)
    if not any(data.manifest["queries"]["train"].values()):
        raise errors.InputError(f"{data.folder} holds no training queries.")
    objective = model.objective(data)
    with runs.claim(folder, data, model, schedule):
        if objective:
            _fit(folder, data, model, objective, schedule, devices, report)
        return runs.load_run(folder, devices=devices)


def best_of(history: Sequence[checkpoints.Validation]) -> checkpoints.Validation:
    """The first validation with the highest summed MRR; the last, if there was nothing to rank."""
    return max(history, key=lambda entry: sum(entry.mrr.values()) if entry.mrr else entry.step)


def _fit(
    folder: pathlib.Path,
    data: datasets.Dataset,
    model: models.Model,
    objective: interface.Objective,
    schedule: config.Schedule,
    devices: jax.sharding.Mesh,
    report: progress.Reporter,
) -> None:
    if objective.num_steps:
        last = min(schedule.max_steps, objective.num_steps)
        schedule = dataclasses.replace(schedule, max_steps=last, patience=last)

    def blank() -> dict[str, updates.State | interface.Params]:
        best = model.init(jax.random.key(0), data.knowledge.whole)
        return {"state": updates.initial(objective, 0), "best": best}

    trees, history = checkpoints.restore(folder, jax.eval_shape(blank), devices) or ({}, [])
    if history and history[-1].is_final and _is_finished(history, schedule):
        return
    state = trees.pop("state", None) or updates.start(objective, schedule.seed, devices)
    best, every = trees.pop("best", {}), schedule.validate_every or objective.checks.every
    done, spent = (history[-1].step, history[-1].seconds) if history else (0, 0.0)
    started, losses, note = time.monotonic() - spent, [], ""
    validate = _validator(data, model, objective.checks, schedule, devices)
    with (
        checkpoints.writer(folder) as manager,
        updates.stepper(objective, schedule.seed, devices) as stepper,
    ):
        while True:
            last = min(done - done % every + every, max(schedule.max_steps, done + 1))
            state, taken = stepper.advance(state, done, last)
            if not np.isfinite(taken).all():
                raise _divergence(done + 1 + int(np.isfinite(taken).argmin()), history)
            done += len(taken)
            losses += taken.tolist()
            is_due = done == last or _is_past_limit(done, time.monotonic() - started, schedule)
            if is_due:
                if not _is_finite(state):
                    raise _divergence(done, history)
                params = stepper.publish(state)
                mrr, seconds = validate(params), time.monotonic() - started
                history.append(checkpoints.Validation(done, seconds, float(np.mean(losses)), mrr))
                best = params if best_of(history) is history[-1] else best
                del params
                if _is_finished(history, schedule):
                    best = objective.finish(best, devices, report)
                    history[-1] = dataclasses.replace(history[-1], is_final=True)
                checkpoints.save(manager, {"state": state, "best": best}, history)
                losses, note = [], "".join(f", {task} MRR {100 * mrr[task]:.1f}" for task in mrr)
            total = schedule.max_steps
            report(progress.Progress("Training", done, total, f"loss {taken[-1]:.4f}{note}"))
            if is_due and history[-1].is_final:
                return


def _validator(
    data: datasets.Dataset,
    model: models.Model,
    checks: interface.Checks,
    schedule: config.Schedule,
    devices: jax.sharding.Mesh,
) -> Callable[[interface.Params], Mapping[str, float]]:
    kb, limit = data.knowledge.up_to("train"), schedule.validation_queries or checks.num_queries
    shards = {name: shard for name, shard in data.shards("valid").items() if name in checks.shapes}

    def validate(params: interface.Params) -> Mapping[str, float]:
        scorer = model.scorer(params, kb, devices)
        results = {task: ranking.measure(scorer, shards, task, kb, limit) for task in checks.tasks}
        return {task: rows["positive"]["mrr"] for task, rows in results.items() if rows}

    return validate


def _is_past_limit(step: int, seconds: float, schedule: config.Schedule) -> bool:
    minutes = math.inf if schedule.max_minutes is None else schedule.max_minutes
    return step >= schedule.max_steps or seconds >= 60 * minutes


def _is_finished(history: Sequence[checkpoints.Validation], schedule: config.Schedule) -> bool:
    best_step = best_of(history).step
    without_gain = sum(entry.step > best_step for entry in history)
    last = history[-1]
    return without_gain >= schedule.patience or _is_past_limit(last.step, last.seconds, schedule)


@jax.jit
def _is_finite(state: updates.State) -> jax.Array:
    return jnp.stack([jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(state)]).all()


def _divergence(step: int, history: Sequence[checkpoints.Validation]) -> errors.InputError:
    kept = (
        f"the checkpoint of step {history[-1].step:,} is kept" if history else "nothing was saved"
    )
    return errors.InputError(
        f"The loss or a weight became NaN or infinite at step {step:,}; {kept}. "
        "Try a lower learning_rate, in a new folder."
    )
