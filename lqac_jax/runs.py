"""The schema of a run: a model with all it needs to answer and be evaluated (docs/formats.md)."""

import contextlib
import dataclasses
import functools
import pathlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import filelock
import jax
import numpy as np

from lqac_jax import checkpoints, config, datasets, errors, mesh, models, storage, summaries
from lqac_jax.models import interface

FORMAT = storage.Format("lqac-run", 2, "lqac train")

# A run may go on under other limits: they say when it stops, not what it computes.
_LIMITS = ("max_steps", "max_minutes", "patience")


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

    folder: pathlib.Path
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


def load_run(folder: storage.PathLike, *, devices: mesh.Mesh | str | None = None) -> Run:
    """Opens a folder written by `lqac train`, on any mesh; by default on all devices."""
    path, devices = storage.to_path(folder), mesh.resolve(devices)
    manifest = storage.read_manifest(path, FORMAT)
    model = models.MODELS[manifest["model"]](**manifest["settings"])
    data = datasets.load_dataset(path / "data")
    template = jax.eval_shape(lambda: model.init(jax.random.key(0), data.knowledge.whole))
    if not template:
        return Run(path, model, {}, data, [], devices)
    saved = checkpoints.restore(path, {"best": template}, devices)
    if saved is None:
        raise errors.InputError(f"{path} has no checkpoint yet; repeat `lqac train` to go on.")
    return Run(path, model, saved[0]["best"], data, saved[1], devices)


@contextlib.contextmanager
def claim(
    folder: pathlib.Path, data: datasets.Dataset, model: models.Model, schedule: config.Schedule
) -> Iterator[None]:
    """Creates the run's folder, or checks that it holds this same run, and locks it.

    Raises:
        InputError: if it holds something else, a setting differs, or another job is using it.
    """
    fixed = {
        key: value for key, value in dataclasses.asdict(schedule).items() if key not in _LIMITS
    }
    description = {
        "model": model.name,
        "settings": dataclasses.asdict(model),
        "schedule": fixed,
        "data": data.manifest["fingerprint"],
    }
    if not storage.holds(folder, FORMAT):
        with storage.staged(folder, FORMAT, replace=False) as fresh:
            data.copy_for_run(fresh / "data")
            storage.write_manifest(fresh, FORMAT, description)
    _check_same(folder, storage.read_manifest(folder, FORMAT), description)
    lock = filelock.FileLock(folder / ".lock")
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise errors.InputError(f"Another job is training in {folder}.") from None
    try:
        yield
    finally:
        lock.release()


def _check_same(folder: pathlib.Path, saved: Mapping[str, Any], given: Mapping[str, Any]) -> None:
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
