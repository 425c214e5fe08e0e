"""Reads a user's text files."""

import bz2
import gzip
import lzma
import zlib

from lqac_jax import errors, storage

_DECOMPRESSORS = {".gz": gzip.decompress, ".bz2": bz2.decompress, ".xz": lzma.decompress}


def read(path: storage.PathLike) -> str:
    """The UTF-8 text of a plain or compressed file, every line ending turned into `\\n`."""
    file = storage.to_path(path)
    try:
        data = _DECOMPRESSORS.get(file.suffix.lower(), bytes)(file.read_bytes())
        # UTF-16 without a byte-order mark would pass as UTF-8 full of NULs.
        content = data.replace(b"\0", b"\xff").decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise errors.InputError(
            f"{path}, line {line}: this is not UTF-8 text; save the file as UTF-8."
        ) from None
    except (OSError, EOFError, ValueError, lzma.LZMAError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise errors.InputError(f"Cannot read {path}: {reason}.") from None
    return content.replace("\r\n", "\n").replace("\r", "\n")


def read_queries(path: storage.PathLike) -> dict[int, str]:
    """A file's queries by line number. Blank lines, and those that start with `#`, are skipped."""
    lines = enumerate(map(str.strip, read(path).split("\n")), start=1)
    found = {number: line for number, line in lines if line and not line.startswith("#")}
    if not found:
        raise errors.InputError(f"{path} holds no queries.")
    return found
