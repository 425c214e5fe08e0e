"""Reads a user's text files."""

import bz2
import codecs
import contextlib
import gzip
import lzma
import zlib
from collections.abc import Callable, Iterator
from typing import IO, Any

from lqac_jax import errors, storage

_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


def suffix(path: storage.PathLike) -> str:
    """The file name's ending in lower case, less that of its compression."""
    file = storage.to_path(path)
    return (file.with_suffix("") if file.suffix.lower() in _OPENERS else file).suffix.lower()


@contextlib.contextmanager
def opened(path: storage.PathLike) -> Iterator[IO[bytes]]:
    """The bytes of a plain or compressed file, after any byte-order mark."""
    file = storage.to_path(path)
    try:
        with _OPENERS.get(file.suffix.lower(), open)(file, "rb") as stream:
            if stream.peek(3).startswith(codecs.BOM_UTF8):
                stream.read(3)
            yield stream
    except (OSError, EOFError, lzma.LZMAError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise errors.InputError(f"Cannot read {path}: {reason}.") from None


def read(path: storage.PathLike) -> str:
    """The UTF-8 text of a plain or compressed file, every line ending turned into `\\n`."""
    with opened(path) as stream:
        data = stream.read()
    try:
        # UTF-16 without a byte-order mark would pass as UTF-8 full of NULs.
        content = data.replace(b"\0", b"\xff").decode()
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise errors.InputError(
            f"{path}, line {line}: this is not UTF-8 text; save the file as UTF-8."
        ) from None
    return content.replace("\r\n", "\n").replace("\r", "\n")


def read_queries(path: storage.PathLike) -> dict[int, str]:
    """A file's queries by line number. Blank lines, and those that start with `#`, are skipped."""
    lines = enumerate(map(str.strip, read(path).split("\n")), start=1)
    found = {number: line for number, line in lines if line and not line.startswith("#")}
    if not found:
        raise errors.InputError(f"{path} holds no queries.")
    return found
