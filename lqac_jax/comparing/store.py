"""A comparison's folder: a small JSON file for each result, and the runs behind them.

A result stands alone, so `results/` can be copied without `runs/`, or merged with another's.
"""

import dataclasses
import json
import pathlib
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from lqac_jax import errors, storage

RESULT = storage.Format("lqac-result", 1, "lqac compare")
PLAN = storage.Format("lqac-plan", 1, "lqac compare")
TABLES = storage.Format("lqac-tables", 1, "lqac compare")

_RESULTS, _RUNS = "results", "runs"

Record = dict[str, Any]


class Key(NamedTuple):
    """Names a result. A model that learns nothing has no seed."""

    data: str
    name: str
    seed: int | None

    def __str__(self) -> str:
        return f"{self.name} on {self.data}" + ("" if self.seed is None else f", seed {self.seed}")

    @property
    def stem(self) -> str:
        return self.name if self.seed is None else f"{self.name}-seed{self.seed}"


@dataclasses.dataclass(frozen=True)
class Folder:
    """Where everything goes. Several processes may use one."""

    path: pathlib.Path

    def create(self) -> None:
        """Raises `InputError` if the folder holds something else."""
        is_used = self.path.exists() and (not self.path.is_dir() or any(self.path.iterdir()))
        if is_used and not (self.path / _RESULTS).is_dir():
            raise errors.InputError(
                f"{self.path} exists and was not written by `{RESULT.command}`; name a new folder."
            )
        (self.path / _RESULTS).mkdir(parents=True, exist_ok=True)

    def result(self, key: Key) -> pathlib.Path:
        return self.path / _RESULTS / key.data / f"{key.stem}.json"

    def work(self, key: Key) -> pathlib.Path:
        """The folder of a result's lock, plan and run."""
        return self.path / _RUNS / key.data / key.stem

    def plan(self, key: Key) -> pathlib.Path:
        return self.work(key) / "plan.json"

    def results(self) -> list[Record]:
        return [read(file, RESULT) for file in self._files(f"{_RESULTS}/*/[!.]*.json")]

    def plans(self) -> list[Record]:
        """One for each run that was started, with the settings that its result will have."""
        return [read(file, PLAN) for file in self._files(f"{_RUNS}/*/*/plan.json")]

    def check_agreement(self, records: Iterable[Record]) -> None:
        """Raises `InputError`, naming a setting, unless a data set's results all compare."""
        first: dict[tuple[str, ...], Any] = {}
        for record in records:
            for scope, setting, value in _settings(record):
                if (before := first.setdefault((*scope, setting), value)) == value:
                    continue
                if setting == "fingerprint":
                    raise errors.InputError(
                        f"{self.path} has used other data under the name {record['data']}; "
                        "name a new folder."
                    )
                raise errors.InputError(
                    f"{self.path} has run {' on '.join(scope)} with {setting}={before}, not "
                    f"{value}; repeat that setting, or name a new folder."
                )

    def _files(self, pattern: str) -> list[pathlib.Path]:
        return sorted(self.path.glob(pattern))


def check_name(name: str) -> None:
    """Raises `InputError` unless a model's or a data set's name can be part of a file's."""
    if not re.fullmatch(r"[^./\\\x00][^/\\\x00]*", name):
        raise errors.InputError(f"The name {name!r} cannot be empty, start with . or hold a slash.")


def write(file: pathlib.Path, kind: storage.Format, contents: Mapping[str, Any]) -> None:
    """Writes a file whole, and over none but one of its kind."""
    if file.exists():
        read(file, kind)
    record = {**contents, "format": kind.name, "version": kind.version}
    storage.write(file, json.dumps(record, allow_nan=False).encode() + b"\n")


def read(file: pathlib.Path, kind: storage.Format) -> Record:
    """Raises `InputError` if the file is something else, or is from a later release."""
    try:
        record = json.loads(file.read_bytes())
    except ValueError:
        record = None
    if not isinstance(record, dict) or record.get("format") != kind.name:
        raise errors.InputError(f"{file} is damaged or is not from `{kind.command}`; move it away.")
    storage.check_version(file, record, kind)
    return record


def _settings(record: Record) -> Iterator[tuple[tuple[str, ...], str, Any]]:
    for setting, value in {"fingerprint": record["fingerprint"], **record["comparison"]}.items():
        yield (record["data"],), setting, value
    for setting, value in {"model": record["model"], **record["settings"]}.items():
        yield (record["name"], record["data"]), setting, value
