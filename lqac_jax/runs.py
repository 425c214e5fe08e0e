"""The schema of a run: a model with all it needs to answer and be evaluated (docs/formats.md)."""

import contextlib
import dataclasses
import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from lqac_jax import (
    capacity,
    checkpoints,
    config,
    datasets,
    distributed,
    errors,
    locks,
    mesh,
    models,
    storage,
    summaries,
)
from lqac_jax.models import interface

FORMAT = storage.Format("lqac-run", 3, "lqac train")

# These may change as a run goes on: they say when it stops or logs, not what it computes.
_FREE = ("max_steps", "max_minutes", "patience", "log_every")


@dataclasses.dataclass(frozen=True, eq=False)
class Run:
    """A trained model.

    Attributes:
        folder: Where it is stored.
        model: Its settings.
        params: The parameters that did best on validation.
        data: The knowledge base and the evaluation queries.
        history: One entry for each validation.
        devices: The mesh that holds the parameters.
    """

    folder: storage.Location
    model: models.Model
    params: interface.Params = dataclasses.field(repr=False)
    data: datasets.Dataset = dataclasses.field(repr=False)
    history: Sequence[checkpoints.Validation] = dataclasses.field(repr=False)
    devices: jax.sharding.Mesh = dataclasses.field(repr=False)

    @functools.cached_property
    def scorer(self) -> interface.Scorer:
        """Scores queries knowing every fact, the held-out ones too."""
        return self.model.scorer(self.params, self.data.knowledge.whole, self.devices)

    @functools.cached_property
    def summarizer(self) -> summaries.Summarizer:
        """Describes sets of entities against the background of them all."""
        kb = self.data.knowledge.whole
        return summaries.Summarizer(kb, np.ones(kb.num_entities, bool))


def load_run(
    folder: storage.PathLike | storage.Location, *, devices: mesh.Mesh | str | None = None
) -> Run:
    """Opens a folder written by `lqac train`, on any mesh; by default on all devices."""
    path, devices = storage.locate(folder), mesh.resolve(devices)
    manifest = storage.read_manifest(path, FORMAT)
    model = models.MODELS[manifest["model"]](**manifest["settings"])
    data = datasets.load_dataset(path / "data")
    template = jax.eval_shape(lambda: model.init(jax.random.key(0), data.knowledge.whole))
    if not template:
        return Run(path, model, {}, data, [], devices)
    distributed.on_each(lambda: capacity.check_run(model, data, template, devices))
    trees, record = checkpoints.Series(path).restore({"best": template}, devices)
    if not trees:
        raise errors.InputError(f"{path} has not been validated yet; repeat `lqac train` to go on.")
    return Run(path, model, trees["best"], data, record.history, devices)


@contextlib.contextmanager
def claim(
    folder: storage.Location, data: datasets.Dataset, model: models.Model, schedule: config.Schedule
) -> Iterator[locks.Check]:
    """Creates the run's folder, or checks that it holds this same run, and locks it.

    The first process does so for all.

    Raises:
        InputError: if it holds something else, a setting differs, or another job is using it.
    """
    fixed = {key: value for key, value in dataclasses.asdict(schedule).items() if key not in _FREE}
    description = {
        "model": model.name,
        "settings": dataclasses.asdict(model),
        "schedule": fixed,
        "data": data.manifest["fingerprint"],
    }
    distributed.check_same(
        {"model": model.name, "data": description["data"]}
        | dataclasses.asdict(model)
        | dataclasses.asdict(schedule)
    )
    with contextlib.ExitStack() as stack:
        check_lock = locks.never_lost

        def take() -> None:
            nonlocal check_lock
            if not storage.holds(folder, FORMAT):
                with storage.staged(folder, FORMAT, replace=False) as fresh:
                    data.copy_for_run(fresh / "data")
                    storage.write_manifest(fresh, FORMAT, description)
            _check_same(folder, storage.read_manifest(folder, FORMAT), description)
            check_lock = stack.enter_context(locks.held(folder))

        def look() -> None:
            if not storage.holds(folder, FORMAT):
                raise errors.InputError(f"{folder} must be on storage that every host shares.")

        distributed.on_first(take)
        distributed.on_each(look)
        yield check_lock


def _check_same(
    folder: storage.Location, saved: Mapping[str, Any], given: Mapping[str, Any]
) -> None:
    if saved["data"] != given["data"]:
        raise errors.InputError(f"{folder} was trained on other data; name a new folder.")
    before, now = (
        {"model": run["model"], **run["settings"], **run["schedule"]} for run in (saved, given)
    )
    for name, value in now.items():
        if before.get(name) != value:
            raise errors.InputError(
                f"{folder} was started with {name}={before.get(name)}, not {value}; repeat that "
                "setting to resume, or name a new folder."
            )
