"""The training loop: steps, validation, early stopping, checkpoints and resuming.

A batch depends only on the seed and the step number, so a checkpoint needs no data-loader state.
"""

import contextlib
import dataclasses
import math
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from lqac_jax import (
    capacity,
    checkpoints,
    config,
    datasets,
    distributed,
    errors,
    mesh,
    metric_logs,
    models,
    progress,
    ranking,
    runs,
    storage,
    updates,
)
from lqac_jax.models import interface


class Stopped(Exception):
    """Training was told to stop, and has saved every step that it took."""


class Budget(NamedTuple):
    """Time for steps alone: compiling, validating and saving are not counted.

    It takes the place of a schedule's `validate_every` and `patience`. A model whose rate decays
    to an end trains to that end, however long it takes; `seconds_per_step` helps to place it.

    Attributes:
        seconds: How long to train.
        validations: How many, evenly spaced. With 0, nothing is ranked and the last weights stay.
    """

    seconds: float
    validations: int


class _Job(NamedTuple):
    """What stays the same throughout training."""

    data: datasets.Dataset
    model: models.Model
    objective: interface.Objective
    schedule: config.Schedule
    budget: Budget | None
    devices: mesh.Mesh
    report: progress.Reporter
    stop: threading.Event


def train(
    data: datasets.Dataset | storage.PathLike,
    out: storage.PathLike | storage.Location,
    *,
    model: models.Model = models.DEFAULT,
    schedule: config.Schedule = config.Schedule(),
    budget: Budget | None = None,
    devices: mesh.Mesh | str | None = None,
    report: progress.Reporter = progress.ignore,
    stop: threading.Event | None = None,
    tensorboard: bool = False,
) -> runs.Run:
    """Trains a model into the folder `out`, or resumes the same run from its last checkpoint.

    In a job of several processes, each makes the same call.

    Args:
        data: A prepared data set, or its folder.
        out: A new folder, or that of the run to resume.
        model: The model and its settings.
        schedule: The seed, and when to validate and stop.
        budget: For a fair comparison of models. The history's seconds then count steps alone.
        devices: A layout such as "2x4", or a mesh. Batches are split over its first axis, and
            tables over the others. By default all devices share the batches.
        report: Told of progress every few steps.
        stop: Once it is set, in any process, training saves and raises `Stopped` in all.
        tensorboard: Whether to log the metrics for TensorBoard too.

    Raises:
        InputError: if `out` holds something else, or the loss stops being finite.
    """
    data = data if isinstance(data, datasets.Dataset) else datasets.load_dataset(data)
    folder, devices = storage.locate(out), mesh.resolve(devices)
    if not any(data.counts("train").values()):
        raise errors.InputError(f"{data.folder} holds no training queries.")
    distributed.on_first(metric_logs.check_tensorboard if tensorboard else lambda: None)
    objective = model.objective(data)
    if objective:
        distributed.on_each(lambda: capacity.check_training(model, data, objective, devices))
    with runs.claim(folder, data, model, schedule) as check_lock:
        if objective:
            schedule, stop = _for_objective(schedule, objective, budget), stop or threading.Event()
            job = _Job(data, model, objective, schedule, budget, devices, report, stop)
            _resume(job, checkpoints.Series(folder, check_lock), tensorboard)
        return runs.load_run(folder, devices=devices)


def best_of(history: Sequence[checkpoints.Validation]) -> checkpoints.Validation:
    """The first validation with the highest summed MRR; the last, if there was nothing to rank."""
    return max(history, key=lambda entry: sum(entry.mrr.values()) if entry.mrr else entry.step)


def seconds_per_step(objective: interface.Objective, devices: mesh.Mesh, seconds: float) -> float:
    """Times compiled steps for about so long, on weights that are then thrown away."""
    with updates.stepper(objective, 0, devices) as stepper:
        state, _ = stepper.advance(updates.start(objective, 0, devices), 0, 1)
        started, taken, spent = time.monotonic(), 0, 0.0
        while not taken or spent < seconds:
            state, losses = stepper.advance(state, 1 + taken, 1 + taken + interface.BLOCK)
            taken, spent = taken + len(losses), time.monotonic() - started
    return spent / taken


def _for_objective(
    schedule: config.Schedule, objective: interface.Objective, budget: Budget | None
) -> config.Schedule:
    if objective.num_steps:
        last = min(schedule.max_steps, objective.num_steps)
        schedule = dataclasses.replace(schedule, max_steps=last, patience=last)
    if budget:
        last, parts = schedule.max_steps, max(budget.validations, 1)
        every = math.ceil(last / parts) if objective.num_steps else last
        schedule = dataclasses.replace(schedule, validate_every=every, patience=last)
    return dataclasses.replace(
        schedule,
        validate_every=schedule.validate_every or objective.checks.every,
        validation_queries=schedule.validation_queries or objective.checks.num_queries,
    )


def _resume(job: _Job, series: checkpoints.Series, tensorboard: bool) -> None:
    def blank() -> dict[str, updates.State | interface.Params]:
        best = job.model.init(jax.random.key(0), job.data.knowledge.whole)
        return {"state": updates.initial(job.objective, 0), "best": best}

    trees, record = series.restore(jax.eval_shape(blank), job.devices)
    history, saved_step = record.history, record.step
    with metric_logs.opened(series.run_folder, tensorboard=tensorboard) as log:
        log(record)
        if history and history[-1].is_final and _is_finished(history, job):
            return
        if not trees:
            trees["state"] = updates.start(job.objective, job.schedule.seed, job.devices)
        with contextlib.suppress(Stopped):
            for is_milestone in _fit(job, trees, record):
                if is_milestone:
                    series.save(trees, record)
                    saved_step = record.step
                log(record)
            return
        if record.step > saved_step:
            _check_finite(trees["state"], record)
            series.save(trees, record)
    raise Stopped(f"Stopped at step {record.step:,}, and no step is lost.")


def _fit(job: _Job, trees: dict[str, Any], record: checkpoints.Record) -> Iterator[bool]:
    """Advances `trees` and `record` in place. After each change, yields whether to save them.

    Raises:
        Stopped: only while the two agree, so that training can go on from them.
    """
    schedule, history, every = job.schedule, record.history, job.schedule.validate_every or 1
    started, validate = time.monotonic() - record.seconds, _validator(job)
    in_steps, is_compiled = record.seconds, False

    def confer(*_: object) -> None:
        """The processes agree on the time, and on whether to stop."""
        own = in_steps if job.budget else time.monotonic() - started
        seconds, stops = zip(*distributed.gather([own, job.stop.is_set()]), strict=True)
        record.seconds = seconds[0]
        if any(stops):
            raise Stopped

    def report_or_stop(update: progress.Progress) -> None:
        job.report(update)
        if update.done != update.total:
            confer()

    with updates.stepper(job.objective, schedule.seed, job.devices) as stepper:
        while True:
            confer()
            is_due = record.step % every == 0 or _parts_spent(record.seconds, job) > len(history)
            if record.losses and (is_due or _is_past_limit(record.step, record.seconds, job)):
                _check_finite(trees["state"], record)
                params = stepper.publish(trees["state"])
                mrr = validate(params, confer)
                confer()
                record.add_validation(mrr)
                if best_of(history) is history[-1]:
                    trees["best"] = params
                del params  # It can be as large as the state's tables.
                yield True
            if record.step:
                job.report(_progress(record, schedule))
            if history and not record.losses and _is_finished(history, job):
                break
            last = min(record.step - record.step % every + every, schedule.max_steps)
            if job.budget:  # The call that compiles is not counted, so it takes only one step.
                last = min(
                    last, record.step + (_steps_left(record, job.budget) if is_compiled else 1)
                )
            before = time.monotonic()
            trees["state"], losses = stepper.advance(trees["state"], record.step, last)
            in_steps, is_compiled = in_steps + is_compiled * (time.monotonic() - before), True
            if not np.isfinite(losses).all():
                raise _divergence(record.step + 1 + int(np.isfinite(losses).argmin()), history)
            record.add_steps(losses.tolist(), schedule.log_every)
            yield False
    trees["best"] = job.objective.finish(trees["best"], job.devices, report_or_stop)
    history[-1] = dataclasses.replace(history[-1], is_final=True)
    yield True


def _validator(job: _Job) -> Callable[[interface.Params, ranking.Observer], Mapping[str, float]]:
    if job.budget and not job.budget.validations:
        return lambda *_: {}
    kb, checks = job.data.knowledge.up_to("train"), job.objective.checks
    shards = {name: own for name, own in job.data.shards("valid").items() if name in checks.shapes}

    def validate(params: interface.Params, observe: ranking.Observer) -> Mapping[str, float]:
        scorer, limit = job.model.scorer(params, kb, job.devices), job.schedule.validation_queries
        results = {
            task: ranking.measure(scorer, shards, task, kb, limit, observe) for task in checks.tasks
        }
        # Hosts of different makes may round differently, and must not disagree on what is best.
        return distributed.gather(
            {task: rows["positive"]["mrr"] for task, rows in results.items() if rows}
        )[0]

    return validate


def _progress(record: checkpoints.Record, schedule: config.Schedule) -> progress.Progress:
    loss = record.losses[-1] if record.losses else record.history[-1].loss
    mrr = record.history[-1].mrr if record.history else {}
    note = f"loss {loss:.4f}" + "".join(f", {task} MRR {100 * mrr[task]:.1f}" for task in mrr)
    return progress.Progress("Training", record.step, schedule.max_steps, note)


def _steps_left(record: checkpoints.Record, budget: Budget) -> int:
    """At the pace so far, so that the last call does not run far over. At least 1."""
    pace = record.step / record.seconds if record.seconds else 0
    return max(math.ceil(pace * (budget.seconds - record.seconds)), 1)


def _parts_spent(seconds: float, job: _Job) -> int:
    """How many of a budget's stretches, each ending in a validation, have passed on the clock."""
    if not job.budget or job.objective.num_steps:
        return 0
    return math.floor(seconds / job.budget.seconds * max(job.budget.validations, 1))


def _is_past_limit(step: int, seconds: float, job: _Job) -> bool:
    schedule, parts = job.schedule, max(job.budget.validations, 1) if job.budget else 1
    minutes = math.inf if schedule.max_minutes is None else schedule.max_minutes
    is_spent = seconds >= 60 * minutes or _parts_spent(seconds, job) >= parts
    return is_spent or step >= schedule.max_steps


def _is_finished(history: Sequence[checkpoints.Validation], job: _Job) -> bool:
    best_step = best_of(history).step
    without_gain = sum(entry.step > best_step for entry in history)
    last = history[-1]
    return without_gain >= job.schedule.patience or _is_past_limit(last.step, last.seconds, job)


@jax.jit
def _is_finite(state: updates.State) -> jax.Array:
    return jnp.stack([jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(state)]).all()


def _check_finite(state: updates.State, record: checkpoints.Record) -> None:
    if not _is_finite(state):
        raise _divergence(record.step, record.history)


def _divergence(step: int, history: Sequence[checkpoints.Validation]) -> errors.InputError:
    kept = f"the result of step {history[-1].step:,} is kept" if history else "there is no result"
    return errors.InputError(
        f"The loss or a weight became NaN or infinite at step {step:,}; {kept}. "
        "Try a lower learning_rate, in a new folder."
    )
