"""Checkpoints. One holds all that a resumed run needs, and counts once its manifest is written.

No name is used twice, so nothing is ever written over, even by two jobs at once.
"""

import contextlib
import dataclasses
import functools
import itertools
import json
import os
import re
import statistics
import uuid
import warnings
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import jax

from lqac_jax import buckets, distributed, errors, locks, mesh, saved_arrays, storage

_FOLDER = "checkpoints"
_RECORD = "record.json"
# Runs of format 2 named a checkpoint by its step alone, and gave it no manifest.
_NAME = re.compile(r"\d+(-step\d+-[0-9a-f]+)?")
_OLD_HISTORY = "history/metadata"


class DamageWarning(UserWarning):
    """The latest checkpoint cannot be read, and the one before it is used."""


@dataclasses.dataclass(frozen=True)
class Validation:
    """The state of training at one validation.

    Attributes:
        step: Steps taken.
        seconds: Training time so far, over all restarts.
        loss: The mean since the validation before.
        mrr: By task, the mean over the positive shapes. Empty without validation queries.
        is_final: Whether training ended here, with everything fitted.
    """

    step: int
    seconds: float
    loss: float
    mrr: Mapping[str, float]
    is_final: bool = False


@dataclasses.dataclass
class Record:
    """How far training has come.

    Attributes:
        step: Steps taken.
        seconds: Training time so far, over all restarts.
        history: One entry for each validation.
        losses: Those of the steps since the last validation.
        curve: Each step that was logged, with the mean loss since the one logged before.
    """

    step: int = 0
    seconds: float = 0.0
    history: list[Validation] = dataclasses.field(default_factory=list)
    losses: list[float] = dataclasses.field(default_factory=list)
    curve: list[tuple[int, float]] = dataclasses.field(default_factory=list)

    def add_steps(self, losses: Sequence[float], log_every: int) -> None:
        """The last step is not logged yet, since a validation may join it."""
        first, self.step = self.step, self.step + len(losses)
        self.losses += losses
        for step in range(first + -first % log_every, self.step, log_every):
            self._log(step)

    def add_validation(self, mrr: Mapping[str, float]) -> None:
        self._log(self.step)
        self.history.append(Validation(self.step, self.seconds, statistics.fmean(self.losses), mrr))
        self.losses = []

    def _log(self, step: int) -> None:
        validated = self.step - len(self.losses)
        logged = self.curve[-1][0] if self.curve else 0
        if losses := self.losses[logged - validated : step - validated]:
            self.curve.append((step, statistics.fmean(losses)))


@dataclasses.dataclass
class Series:
    """The checkpoints of a run. Every process must make the same calls.

    Attributes:
        run_folder: Where they are.
        check_lock: Called before anything is committed or removed.
        current: The name of the one that was last restored or saved.
    """

    run_folder: storage.Location
    check_lock: locks.Check = locks.never_lost
    current: str | None = None

    def restore(
        self, templates: Mapping[str, Any], devices: mesh.Mesh
    ) -> tuple[dict[str, Any], Record]:
        """The record of the latest sound checkpoint, and those of the named trees that it has.

        The trees are put on `devices`, whatever mesh saved them. Without a checkpoint there are
        no trees, and the record is new.

        Raises:
            InputError: if every checkpoint is damaged.
            OSError: if a request to object storage fails, or memory runs out.
        """
        placed = jax.tree.map(
            lambda leaf, where: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype, sharding=where),
            dict(templates),
            mesh.shardings(dict(templates), devices),
        )
        trees: dict[str, Any] = {}
        record, damaged = Record(), dict[str, str]()

        def latest() -> str | None:
            """Listed afresh each time: a job that is training replaces them as they are read."""
            untried = (name for name in self._names() if name not in damaged)
            return next(filter(self._is_whole, untried), None)

        def damage_in_reading(name: str) -> str | None:
            nonlocal trees, record
            trees = {}  # Those of an attempt that failed in another process.
            try:
                trees, record = _read(self._root, name, placed)
            except errors.InputError as error:
                return str(error)
            return None

        while name := distributed.on_first(latest):
            outcomes = distributed.on_each(functools.partial(damage_in_reading, name))
            if not any(outcomes):
                break
            damaged[name] = next(filter(None, outcomes))
        self.current = name
        problems = [damaged[own] for own in damaged if not name or _serial(own) >= _serial(name)]
        if problems and not name:
            raise errors.InputError(f"{problems[0]} No sound one is left; train in a new folder.")
        if problems:
            message = f"{problems[0]} Using the one before it, of step {record.step:,}."
            warnings.warn(message, DamageWarning, stacklevel=2)
        return trees, record

    def save(self, trees: Mapping[str, Any], record: Record) -> None:
        """Writes a checkpoint, and removes all others but the one before it.

        Raises:
            OSError: if it cannot be written. Those before it are then untouched.
        """
        name = distributed.on_first(lambda: self._begin(record.step))
        try:
            for key, tree in trees.items():
                saved_arrays.save(self._root / name / key, tree)
        except errors.InputError:  # Raised in every process.
            raise
        except Exception as error:  # TensorStore reports a full disk as a ValueError.
            with contextlib.suppress(OSError):
                storage.remove(self._root / name)
            kept = "the one before it is kept" if self.current else "nothing was saved"
            raise OSError(
                f"Cannot write the checkpoint of step {record.step:,} to {self.run_folder}, and "
                f"{kept}: {_reason(error)}"
            ) from error
        distributed.on_first(lambda: self._commit(name, record))
        self.current = name

    @property
    def _root(self) -> storage.Location:
        return self.run_folder / _FOLDER

    def _names(self) -> list[str]:
        """The checkpoints, whole or not, the latest first."""
        folders = {file.partition("/")[0] for file in storage.sizes(self._root)}
        return sorted(filter(_NAME.fullmatch, folders), key=_serial, reverse=True)

    def _is_whole(self, name: str) -> bool:
        return name.isdecimal() or (self._root / name / storage.MANIFEST).exists()

    def _begin(self, step: int) -> str:
        """Clears away what was left half-written, and names the next checkpoint."""
        names = self._names()
        self.check_lock()  # After listing, so that nothing of a job that takes over is in the list.
        for name in itertools.filterfalse(self._is_whole, names):
            storage.remove(self._root / name)
        return f"{_serial(names[0]) + 1 if names else 1}-step{step}-{uuid.uuid4().hex[:8]}"

    def _commit(self, name: str, record: Record) -> None:
        folder = self._root / name
        storage.write(folder / _RECORD, json.dumps(dataclasses.asdict(record)).encode())
        names, sizes = self._names(), storage.sizes(folder)
        self.check_lock()
        storage.write(folder / storage.MANIFEST, json.dumps({"sizes": sizes}).encode())
        for other in set(names) - {name, self.current}:
            storage.remove(self._root / other)


def _read(
    root: storage.Location, name: str, templates: Mapping[str, Any]
) -> tuple[dict[str, Any], Record]:
    folder = root / name
    try:
        if name.isdecimal():
            rows = json.loads((folder / _OLD_HISTORY).read_bytes())["validations"]
            fields = {key: rows[-1][key] for key in ("step", "seconds")}
            fields |= {"history": rows, "curve": [(row["step"], row["loss"]) for row in rows]}
            keys = set(templates)
        else:
            keys = _sound_trees(folder, templates.keys())
            fields = json.loads((folder / _RECORD).read_bytes())
        history = [Validation(**row) for row in fields.pop("history")]
        record = Record(history=history, **fields)
        trees = {key: saved_arrays.restore(folder / key, templates[key]) for key in sorted(keys)}
    except buckets.RequestError:  # Taken for damage, it would get a sound checkpoint removed.
        raise
    except Exception as error:  # Orbax raises a bare Exception for an unreadable array.
        if isinstance(error, MemoryError) or "RESOURCE_EXHAUSTED" in str(error):
            raise OSError(f"There is not enough memory to read {folder}.") from error
        raise errors.InputError(
            f"The checkpoint {folder} cannot be read ({_reason(error)})."
        ) from error
    return trees, record


def _sound_trees(folder: storage.Location, wanted: Collection[str]) -> set[str]:
    """Those of the wanted trees that were saved. Raises `ValueError` if one is cut short."""
    listed = json.loads((folder / storage.MANIFEST).read_bytes())["sizes"]
    own = {name: key for name in listed if (key := name.partition("/")[0]) in wanted}
    found = storage.sizes(folder)
    for name in own:
        if found.get(name) != listed[name]:
            raise ValueError(f"{name} has {found.get(name, 0):,} of its {listed[name]:,} bytes")
    return set(own.values())


def _serial(name: str) -> int:
    return int(name.partition("-")[0])


def _reason(error: Exception) -> str:
    """TensorStore's messages are long, and end in the system's number for the error, if any."""
    number = re.search(r"os_error_code='(\d+)'", str(error))
    return os.strerror(int(number[1])) if number else " ".join(str(error).split())[:300]
