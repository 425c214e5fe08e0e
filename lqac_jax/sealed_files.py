"""Single output files: written atomically, and never over one that someone else has written.

The last line is a comment with a digest of the others, by which an untouched file is known.
"""

import hashlib
from typing import NamedTuple

from lqac_jax import errors, storage


class Seal(NamedTuple):
    """The command that writes a kind of file, its format's version, and its syntax of a comment."""

    command: str
    version: int
    comment: str = "<!-- {} -->"


def check_writable(path: storage.PathLike, seal: Seal) -> None:
    """Raises `InputError` unless `path` is vacant, empty, or as `seal.command` wrote it."""
    if "://" in str(path):
        raise errors.InputError(f"`{seal.command}` writes to a disk only, not to {path}.")
    file = storage.to_path(path)
    if file.is_dir():
        raise errors.InputError(f"{path} is a folder; name a file.")
    if file.exists():
        content = file.read_bytes() if file.is_file() else b"?"
        body = content[: content.rfind(b"\n", 0, -1) + 1]
        versions = range(1, seal.version + 1)
        if content and all(content != _sealed(body, seal._replace(version=n)) for n in versions):
            raise errors.InputError(
                f"{path} exists and is not as `{seal.command}` wrote it; name a new file."
            )


def write(path: storage.PathLike, text: str, seal: Seal) -> None:
    """Writes `text` as UTF-8, followed by its seal."""
    check_writable(path, seal)
    storage.write(storage.to_path(path).resolve(), _sealed(text.rstrip().encode() + b"\n", seal))


def _sealed(body: bytes, seal: Seal) -> bytes:
    digest = hashlib.sha256(body).hexdigest()
    line = f"Written by {seal.command}, format {seal.version}, sha256 {digest}"
    return body + seal.comment.format(line).encode() + b"\n"
