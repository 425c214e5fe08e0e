"""Folders with a versioned manifest, on a disk or on object storage.

One is never written over a stranger's files, and never read unless it is whole.
"""

import contextlib
import hashlib
import json
import os
import pathlib
import shutil
import uuid
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from lqac_jax import buckets, errors, locks

PathLike = str | os.PathLike[str]
Location = pathlib.Path | buckets.Address
MANIFEST = "manifest.json"

_UNFINISHED = "unfinished"


class Format(NamedTuple):
    """A kind of folder: its name and version in the manifest, and the command that writes it."""

    name: str
    version: int
    command: str


def to_path(path: PathLike) -> pathlib.Path:
    """A user's path. Shells leave the `~` of `--flag=~/folder` as it is, so it is expanded here."""
    if os.fspath(path).startswith(tuple(scheme[:-1] for scheme in buckets.SCHEMES)):
        raise errors.InputError(
            f"Cannot use {path} here: only a data set or a run can be on object storage, and its "
            "address must be a string."
        )
    return pathlib.Path(os.path.expanduser(path))  # noqa: PTH111 - pathlib's raises for `~name`.


def locate(folder: PathLike | Location) -> Location:
    """A user's folder: a path, or an address that starts with `s3://` or `gs://`."""
    if isinstance(folder, buckets.Address):
        return folder
    if isinstance(folder, str) and folder.startswith(buckets.SCHEMES):
        return buckets.address(folder)
    if "://" in str(folder):
        raise errors.InputError(f"Cannot use {folder}; give a path, or an s3:// or gs:// address.")
    return to_path(folder)


def local(file: Location) -> pathlib.Path:
    """A file that can be opened or memory-mapped. An object is downloaded once, to the cache."""
    if isinstance(file, pathlib.Path):
        return file
    copy = _cached(file) / file.version()
    if not copy.exists():
        for outdated in copy.parent.glob("[!.]*"):
            if outdated != copy:
                outdated.unlink(missing_ok=True)
        with replacing(copy) as fresh:
            file.download(fresh)
    return copy


def cache_folder() -> pathlib.Path:
    """Where we keep what can be made or fetched again."""
    return to_path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "lqac-jax"


def sizes(folder: Location) -> dict[str, int]:
    """The bytes in each file under a folder, by relative name."""
    if isinstance(folder, buckets.Address):
        return folder.sizes()
    found = {}
    for parent, folders, files in os.walk(folder):
        for name in [*files, *(own for own in folders if pathlib.Path(parent, own).is_symlink())]:
            path = pathlib.Path(parent, name)
            with contextlib.suppress(FileNotFoundError):  # A job that is training has removed it.
                found[path.relative_to(folder).as_posix()] = path.lstat().st_size
    return found


@contextlib.contextmanager
def replacing(file: pathlib.Path) -> Iterator[pathlib.Path]:
    """Yields a path to write. If the block succeeds, it reaches the disk and becomes `file`."""
    file.parent.mkdir(parents=True, exist_ok=True)
    fresh = file.with_name(f".{file.name}.{uuid.uuid4().hex}")
    try:
        yield fresh
        _flush(fresh)
        fresh.replace(file)
    finally:
        fresh.unlink(missing_ok=True)


def write(file: Location, content: bytes) -> None:
    """Writes a file whole or not at all."""
    if isinstance(file, buckets.Address):
        file.write_bytes(content)
    else:
        with replacing(file) as fresh:
            fresh.write_bytes(content)


def remove(folder: Location, names: Iterable[str] | None = None) -> None:
    """Deletes these files of a folder, or else the folder with all that it holds."""
    if isinstance(folder, buckets.Address):
        folder.remove(list(folder.sizes() if names is None else names))
    elif names is None:
        shutil.rmtree(folder)
    else:
        for name in names:
            (folder / name).unlink()


def read_manifest(folder: Location, kind: Format) -> dict[str, Any]:
    """The manifest of a folder of this kind.

    Raises:
        InputError: if the folder is something else, or is from a later release.
    """
    manifest = _manifest(folder)
    if not manifest and not folder.exists():
        raise errors.InputError(f"{folder} does not exist; `{kind.command}` writes it.")
    if manifest.get("format") != kind.name:
        raise errors.InputError(f"{folder} was not written by `{kind.command}`.")
    if _UNFINISHED in manifest:
        raise errors.InputError(f"{folder} is not completely written; repeat `{kind.command}`.")
    check_version(folder, manifest, kind)
    return manifest


def check_version(place: Location, manifest: dict[str, Any], kind: Format) -> None:
    """Raises `InputError` if a later release wrote what is at `place`."""
    if manifest["version"] > kind.version:
        raise errors.InputError(
            f"{place} has format version {manifest['version']}, and this release reads up to "
            f"{kind.version}; upgrade lqac-jax."
        )


def write_manifest(folder: pathlib.Path, kind: Format, contents: dict[str, Any]) -> None:
    """Writes the manifest, which lists the files that are in the folder by now."""
    _write_manifest(folder, kind, {**contents, "files": _files(folder)})


def holds(folder: Location, kind: Format) -> bool:
    """Whether `kind.command` wrote this folder, to the end."""
    manifest = _manifest(folder)
    return manifest.get("format") == kind.name and _UNFINISHED not in manifest


@contextlib.contextmanager
def staged(folder: Location, kind: Format, *, replace: bool) -> Iterator[pathlib.Path]:
    """Yields an empty local folder that takes the place of `folder` if the block succeeds."""
    _check_writable(folder, kind, replace)
    if isinstance(folder, buckets.Address):
        scratch = _cached(folder)
    else:
        scratch = folder.resolve().with_name(f".{folder.resolve().name}.lqac-partial")
    created = [parent for parent in scratch.parents if not parent.exists()]
    scratch.mkdir(parents=True, exist_ok=True)
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(locks.held(scratch))
        except errors.InputError:
            raise errors.InputError(f"Another job is writing {folder}.") from None
        new, is_done = scratch / "new", False
        try:
            _roll_back(scratch, folder)  # After a job that was killed.
            new.mkdir()
            yield new
            if isinstance(folder, buckets.Address):
                _upload(new, folder, kind, replace)
            else:
                for name in sizes(new):  # Or a power cut could lose both the old and the new.
                    _flush(new / name)
                _check_writable(folder, kind, replace)
                if folder.exists():
                    folder.resolve().rename(scratch / "old")
                new.rename(folder.resolve())
            is_done = True
        finally:
            _roll_back(scratch, folder)
            if is_done or not sizes(kept(new)):
                shutil.rmtree(scratch, ignore_errors=True)  # NFS keeps the open lock file.
                with contextlib.suppress(OSError):
                    for parent in created:
                        parent.rmdir()


def kept(stage: pathlib.Path) -> pathlib.Path:
    """A place for finished parts, on the same disk as the folder that `staged` yielded.

    It outlives a failure or a kill, and is removed once the folder is in place.
    """
    return stage.with_name("kept")


def _flush(file: pathlib.Path) -> None:
    with file.open("rb+") as opened:
        os.fsync(opened.fileno())


def _roll_back(scratch: pathlib.Path, folder: Location) -> None:
    old = scratch / "old"
    if isinstance(folder, pathlib.Path) and old.exists() and not folder.exists():
        old.rename(folder.resolve())
    for leftover in (old, scratch / "new"):
        shutil.rmtree(leftover, ignore_errors=True)


def _upload(new: pathlib.Path, folder: buckets.Address, kind: Format, replace: bool) -> None:
    """Nothing can be renamed there, so the manifest disowns the folder until all is in place."""
    with locks.held(folder) as check_lock:
        _check_writable(folder, kind, replace)
        before, after = set(_files(folder)), _files(new)
        _write_manifest(folder, kind, {_UNFINISHED: True, "files": sorted({*before, *after})})
        folder.upload(new, after)
        check_lock()
        folder.remove(sorted(before.difference(after)))
        write(folder / MANIFEST, (new / MANIFEST).read_bytes())


def _check_writable(folder: Location, kind: Format, replace: bool) -> None:
    """Raises `InputError` unless `folder` is vacant or holds only what `kind.command` wrote."""
    if isinstance(folder, buckets.Address):
        is_vacant = not _files(folder) and not (folder / MANIFEST).exists()
    elif folder.resolve() == pathlib.Path.cwd():
        raise errors.InputError("The output cannot be the current folder; name a new one.")
    else:
        is_vacant = not folder.exists() or (folder.is_dir() and not any(folder.iterdir()))
    if is_vacant:
        return
    manifest = _manifest(folder)
    if manifest.get("format") != kind.name:
        raise errors.InputError(
            f"{folder} exists and was not written by `{kind.command}`; name a new folder."
        )
    if _UNFINISHED not in manifest:
        if not replace:
            raise errors.InputError(f"Another job has just written {folder}.")
        manifest = read_manifest(folder, kind)
    if strangers := sorted(set(_files(folder)) - set(manifest["files"])):
        raise errors.InputError(
            f"{folder} holds {strangers[0]}, which `{kind.command}` did not write; "
            "move it or name a new folder."
        )


def _manifest(folder: Location) -> dict[str, Any]:
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
    except FileNotFoundError, NotADirectoryError, ValueError:
        return {}
    return manifest if isinstance(manifest, dict) else {}


def _write_manifest(folder: Location, kind: Format, contents: dict[str, Any]) -> None:
    manifest = {"format": kind.name, "version": kind.version, **contents}
    write(folder / MANIFEST, json.dumps(manifest, indent=2).encode() + b"\n")


def _files(folder: Location) -> list[str]:
    names = sizes(folder).keys() - {MANIFEST}
    return sorted(name for name in names if not name.startswith(f"{locks.NAME}/"))


def _cached(address: buckets.Address) -> pathlib.Path:
    return cache_folder() / "objects" / hashlib.sha256(address.url.encode()).hexdigest()[:32]
