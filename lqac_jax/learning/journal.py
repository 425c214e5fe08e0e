"""An oracle's answers, saved as they are given: a header, then one JSON object a line."""

import contextlib
import json
import os
import pathlib
import time
from collections.abc import Iterator
from typing import BinaryIO

from lqac_jax import errors, storage

FORMAT = storage.Format("lqac-answers", 1, "lqac learn")
Key = tuple[tuple[str, ...], str]  # A question as text: its sorted premise, and its conclusion.

_WORDS = {True: "yes", False: "no", None: "unknown"}
_ANSWERS = {word: answer for answer, word in _WORDS.items()}
_WITHDRAWN = "withdrawn"
# Every line reaches the operating system at once. It is forced onto the disk as well, unless the
# oracle is so fast that a power cut could lose only this much of its time.
_SECONDS_BETWEEN_SYNCS = 0.1


class Journal:
    """The answers of one oracle, oldest first. Without a file they are kept in memory only."""

    def __init__(self, oracle: str = "", file: BinaryIO | None = None) -> None:
        self.answers: dict[Key, bool | None] = {}
        self._oracle, self._file, self._synced = oracle, file, -float("inf")

    def record(self, key: Key, answer: bool | None) -> None:
        self._append(key, _WORDS[answer])
        self.answers[key] = answer

    def withdraw(self, key: Key) -> None:
        self._append(key, _WITHDRAWN)
        del self.answers[key]

    def _append(self, key: Key, word: str) -> None:
        if self._file is None:
            return
        line = {"oracle": self._oracle, "premise": key[0], "conclusion": key[1], "answer": word}
        self._file.write(json.dumps(line).encode() + b"\n")
        self._file.flush()
        if time.monotonic() - self._synced > _SECONDS_BETWEEN_SYNCS:
            os.fsync(self._file.fileno())
            self._synced = time.monotonic()


@contextlib.contextmanager
def opened(path: storage.PathLike | None, oracle: str) -> Iterator[Journal]:
    """Opens or starts a file of answers. Those of other oracles stay in it, unused.

    Raises:
        InputError: if the file is something else, is damaged, or is from a later release.
    """
    if path is None:
        yield Journal()
        return
    path = storage.to_path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a+b") as file:
        journal = Journal(oracle, file)
        file.seek(0)
        if line := file.readline():
            _check_header(line, path)
        else:
            line = json.dumps({"format": FORMAT.name, "version": FORMAT.version}).encode()
            file.write(line)
        for number, line in enumerate(file, start=2):
            try:
                _replay(line, oracle, journal.answers)
            except (ValueError, KeyError, TypeError) as error:
                if line.endswith(b"\n") or not isinstance(error, json.JSONDecodeError):
                    raise errors.InputError(
                        f"{path}, line {number}: this is not an answer; mend or delete the line."
                    ) from None
                file.truncate(file.tell() - len(line))  # Cut short by a crash or a full disk.
                line = b"\n"
        if not line.endswith(b"\n"):
            file.write(b"\n")
        file.flush()
        try:
            yield journal
        finally:
            os.fsync(file.fileno())


def _check_header(line: bytes, path: pathlib.Path) -> None:
    try:
        header = json.loads(line)
        is_ours, is_later = header["format"] == FORMAT.name, header["version"] > FORMAT.version
    except ValueError, KeyError, TypeError:
        is_ours = is_later = False
    if not is_ours:
        raise errors.InputError(f"{path} is not a file of answers; name a new one.")
    if is_later:
        raise errors.InputError(f"{path} is from a later release; upgrade lqac-jax.")


def _replay(line: bytes, oracle: str, answers: dict[Key, bool | None]) -> None:
    if line.strip() and (entry := json.loads(line))["oracle"] == oracle:
        key = tuple(sorted(entry["premise"])), entry["conclusion"]
        answers.pop(key, None)
        if entry["answer"] != _WITHDRAWN:
            answers[key] = _ANSWERS[entry["answer"]]
