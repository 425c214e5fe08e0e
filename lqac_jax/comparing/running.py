"""Trains and measures each model on each data set, sharing the work with any other process."""

import contextlib
import dataclasses
import functools
import itertools
import pathlib
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from lqac_jax import config as configs
from lqac_jax import datasets, errors, locks, mesh, progress, storage, training
from lqac_jax import models as zoo
from lqac_jax.comparing import measuring, settings, store, tables

_TRIAL_SECONDS = 1.0


def compare(
    data: Sequence[datasets.Dataset | storage.PathLike],
    out: storage.PathLike,
    *,
    models: Mapping[str, zoo.Model] | None = None,
    seeds: Sequence[int] = (0,),
    config: settings.Comparison = settings.Comparison(),
    devices: mesh.Mesh | str | None = None,
    report: progress.Reporter = progress.ignore,
) -> dict[str, Any]:
    """Adds the results that `out` lacks, and returns what `write_tables` makes of all it has.

    A run that another process is working on is left to it.

    Args:
        data: Prepared data sets, or their folders. Each goes by the name of its folder.
        out: A new folder, or that of a comparison to resume or extend.
        models: By their names in the tables. By default, `settings.lineup()`.
        seeds: One run for each, of every model that learns.
        config: The time for training, and what to measure.
        devices: As for `train`.
        report: Told of each run's progress.

    Raises:
        InputError: if a setting differs from what `out` was started with. If a model cannot be
            trained, the others are finished first.
    """
    models = settings.lineup() if models is None else models
    folder, devices = store.Folder(storage.to_path(out)), mesh.resolve(devices)
    schedules = [configs.Schedule(seed=seed) for seed in dict.fromkeys(seeds)]
    entries = [
        _Entry(folder, data_name, own, name, model, config, devices)
        for data_name, own in _by_name(data, config.split).items()
        for name, model in models.items()
    ]
    for name in models:
        store.check_name(name)
    folder.create()
    folder.check_agreement([*folder.results(), *folder.plans(), *(e.description for e in entries)])
    failures: dict[store.Key, str] = {}
    # Seeds share compiled code, so a process helps with another's model only once none is free.
    for is_helping, entry in itertools.product((False, True), entries):
        with _attempt(folder.work(entry.key(None)).with_name(f".{entry.name}")) as is_free:
            for schedule in schedules if is_free or is_helping else ():
                if (key := entry.key(schedule.seed)) in failures:
                    continue
                try:
                    entry.run(key, report)
                except errors.InputError as error:
                    failures[key] = f"{key} has no result: {error}"
    summary = tables.write_tables(out) if folder.results() else {}
    if failures:
        others = f" {len(failures) - 1} more failed." if len(failures) > 1 else ""
        raise errors.InputError(next(iter(failures.values())) + others)
    return summary


def paced(
    model: zoo.Model, data: datasets.Dataset, seconds: float | None, devices: mesh.Mesh
) -> dict[str, float]:
    """The settings to change so that a decaying rate reaches its end within `seconds`."""
    if not (seconds and isinstance(model, zoo.Propagation)):
        return {}
    objective = model.objective(data)
    steps = seconds / training.seconds_per_step(objective, devices, min(_TRIAL_SECONDS, seconds))
    if steps >= (objective.num_steps or 0):
        return {}
    epochs = steps * model.batch_size / len(data.knowledge.up_to("train").entailed_facts)
    return {"epochs": max(round(epochs, 2), 0.01)}


def _by_name(
    data: Sequence[datasets.Dataset | storage.PathLike], split: str
) -> dict[str, datasets.Dataset]:
    named = {}
    for given in data:
        own = given if isinstance(given, datasets.Dataset) else datasets.load_dataset(given)
        path = own.folder.resolve() if isinstance(own.folder, pathlib.Path) else str(own.folder)
        name = pathlib.PurePath(path).name
        store.check_name(name)
        if name in named:
            raise errors.InputError(f"Two data sets are in folders called {name}; rename one.")
        if not own.counts(split):
            raise errors.InputError(f"{own.folder} has no {split} queries.")
        named[name] = own
    return named


@contextlib.contextmanager
def _attempt(folder: pathlib.Path) -> Iterator[bool]:
    """Locks the folder if no other process has, and says whether it did."""
    folder.mkdir(parents=True, exist_ok=True)
    with contextlib.ExitStack() as stack:
        is_held = False
        with contextlib.suppress(errors.InputError):
            stack.enter_context(locks.held(folder))
            is_held = True
        yield is_held


@dataclasses.dataclass(frozen=True)
class _Entry:
    """One model on one data set."""

    folder: store.Folder
    data_name: str
    data: datasets.Dataset
    name: str
    model: zoo.Model
    config: settings.Comparison
    devices: mesh.Mesh

    def key(self, seed: int | None) -> store.Key:
        return store.Key(self.data_name, self.name, None if self.model in zoo.CONTROLS else seed)

    @property
    def description(self) -> store.Record:
        return {
            "data": self.data_name,
            "fingerprint": self.data.manifest["fingerprint"],
            "comparison": dataclasses.asdict(self.config),
            "name": self.name,
            "model": self.model.name,
            "settings": dataclasses.asdict(self.model),
        }

    def run(self, key: store.Key, report: progress.Reporter) -> None:
        """Stores the result, unless it is there or another process is making it."""

        def named(update: progress.Progress) -> None:
            is_open = update.total == self.config.max_steps
            total = None if is_open else update.total
            report(update._replace(stage=f"{key}: {update.stage.lower()}", total=total))

        with _attempt(self.folder.work(key)) as is_free:
            if not is_free or self.folder.result(key).exists():
                return
            started, plan = time.monotonic(), self._plan(key)
            model = dataclasses.replace(self.model, **plan["paced"])
            params, effort = (
                ({}, None) if key.seed is None else self._train(key, key.seed, model, named)
            )
            trained = time.monotonic()
            named(progress.Progress("Measuring", 0, 1))
            scorer = model.scorer(params, self.data.knowledge.up_to("train"), self.devices)
            result = plan | measuring.measure(scorer, self.data, self.config)
            result |= {
                "training": effort and effort | {"wall_seconds": trained - started},
                "measuring_seconds": time.monotonic() - trained,
                "device": f"{self.devices.size} x {self.devices.devices.flat[0].device_kind}",
            }
            store.write(self.folder.result(key), store.RESULT, result)
            named(progress.Progress("Measuring", 1, 1))

    def _plan(self, key: store.Key) -> store.Record:
        """It is stored, so that a resumed run keeps its pace and refuses other settings."""
        file = self.folder.plan(key)
        self.folder.check_agreement([*self.folder.plans(), self.description])
        if not file.exists():
            plan = self.description | {"seed": key.seed, "paced": self._paced}
            store.write(file, store.PLAN, plan)
        return store.read(file, store.PLAN)

    @functools.cached_property
    def _paced(self) -> dict[str, float]:
        """Seeds share it, and so their compiled code."""
        return paced(self.model, self.data, self.config.seconds, self.devices)

    def _train(
        self, key: store.Key, seed: int, model: zoo.Model, report: progress.Reporter
    ) -> tuple[dict[str, Any], dict[str, float]]:
        own = self.config
        schedule = configs.Schedule(
            seed=seed,
            max_steps=own.max_steps,
            patience=own.patience,
            validation_queries=own.validation_queries,
        )
        run = training.train(
            self.data,
            self.folder.work(key) / "run",
            model=model,
            schedule=schedule,
            budget=training.Budget(own.seconds, own.validations) if own.seconds else None,
            devices=self.devices,
            report=report,
        )
        last, best = run.history[-1], training.best_of(run.history)
        return run.params, {"steps": last.step, "kept_step": best.step, "seconds": last.seconds}
