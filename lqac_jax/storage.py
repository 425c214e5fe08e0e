"""Folders with a versioned manifest: written atomically, and never over a stranger's files."""

import contextlib
import json
import os
import pathlib
import shutil
import tempfile
from collections.abc import Iterator
from typing import Any, NamedTuple

from lqac_jax import errors

PathLike = str | os.PathLike[str]
MANIFEST = "manifest.json"


class Format(NamedTuple):
    """A kind of folder: its name and version in the manifest, and the command that writes it."""

    name: str
    version: int
    command: str


def to_path(path: PathLike) -> pathlib.Path:
    """A user's path. Shells leave the `~` of `--flag=~/folder` as it is, so it is expanded here."""
    return pathlib.Path(os.path.expanduser(path))  # noqa: PTH111 - pathlib's raises for `~name`.


def read_manifest(folder: pathlib.Path, kind: Format) -> dict[str, Any]:
    """The manifest of a folder of this kind.

    Raises:
        InputError: if the folder is something else, or is from a later release.
    """
    if not folder.exists():
        raise errors.InputError(f"{folder} does not exist; `{kind.command}` writes it.")
    if not holds(folder, kind):
        raise errors.InputError(f"{folder} was not written by `{kind.command}`.")
    manifest = _manifest(folder)
    if manifest["version"] > kind.version:
        raise errors.InputError(
            f"{folder} has format version {manifest['version']}, and this release reads up to "
            f"{kind.version}; upgrade lqac-jax."
        )
    return manifest


def write_manifest(folder: pathlib.Path, kind: Format, contents: dict[str, Any]) -> None:
    """Writes the manifest, which lists the files that are in the folder by now."""
    manifest = {"format": kind.name, "version": kind.version, **contents, "files": _files(folder)}
    (folder / MANIFEST).write_text(json.dumps(manifest, indent=2) + "\n", encoding="utf-8")


def holds(folder: pathlib.Path, kind: Format) -> bool:
    """Whether `kind.command` wrote this folder."""
    return _manifest(folder).get("format") == kind.name


def _check_writable(folder: pathlib.Path, kind: Format, replace: bool) -> None:
    """Raises `InputError` unless `folder` is vacant or holds only what `kind.command` wrote."""
    if folder.resolve() == pathlib.Path.cwd():
        raise errors.InputError("The output cannot be the current folder; name a new one.")
    if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
        return
    if not holds(folder, kind):
        raise errors.InputError(
            f"{folder} exists and was not written by `{kind.command}`; name a new folder."
        )
    if not replace:
        raise errors.InputError(f"Another job has just written {folder}.")
    if strangers := sorted(set(_files(folder)) - set(read_manifest(folder, kind)["files"])):
        raise errors.InputError(
            f"{folder} holds {strangers[0]}, which `{kind.command}` did not write; "
            "move it or name a new folder."
        )


@contextlib.contextmanager
def staged(folder: pathlib.Path, kind: Format, *, replace: bool) -> Iterator[pathlib.Path]:
    """Yields an empty folder that takes the place of `folder` if the block succeeds."""
    _check_writable(folder, kind, replace)
    target = folder.resolve()
    nearest = next(parent for parent in target.parents if parent.exists())
    scratch = pathlib.Path(tempfile.mkdtemp(prefix=f".{target.name}.", dir=nearest))
    new, old = scratch / "new", scratch / "old"
    try:
        new.mkdir()
        yield new
        _check_writable(folder, kind, replace)
        if target.exists():
            target.rename(old)
        target.parent.mkdir(parents=True, exist_ok=True)
        new.rename(target)
    finally:
        if old.exists() and not target.exists():
            old.rename(target)
        shutil.rmtree(scratch)


def _manifest(folder: pathlib.Path) -> dict[str, Any]:
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return {}
    return manifest if isinstance(manifest, dict) else {}


def _files(folder: pathlib.Path) -> list[str]:
    paths = (path for path in folder.rglob("*") if not path.is_dir() or path.is_symlink())
    return sorted({path.relative_to(folder).as_posix() for path in paths} - {MANIFEST})
