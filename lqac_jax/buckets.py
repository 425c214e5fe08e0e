"""Object storage through fsspec, which is imported only when an address is used."""

import contextlib
import dataclasses
import hashlib
import pathlib
from collections.abc import Iterator, Sequence
from typing import Any
lazy import concurrent.futures

lazy import fsspec

from lqac_jax import errors

SCHEMES = ("s3://", "gs://")
REQUESTS = 16  # At a time.


class RequestError(OSError):
    """A request failed. That says nothing of the object, which may be sound."""


@dataclasses.dataclass(frozen=True)
class Address:
    """An object, or all those under a prefix, with the few methods of a path that we use.

    A missing object raises `FileNotFoundError`, and any other failure `RequestError`.
    """

    url: str

    def __str__(self) -> str:
        return self.url

    def __truediv__(self, name: str) -> Address:
        return Address(f"{self.url}/{name}")

    def exists(self) -> bool:
        with self._store() as store:
            return store.exists(self.url)

    def read_bytes(self) -> bytes:
        with self._store() as store:
            return store.cat_file(self.url)

    def write_bytes(self, content: bytes, *, exclusive: bool = False) -> None:
        """Writes the object whole. If `exclusive`, the store refuses when it exists."""
        with self._store() as store:
            store.pipe_file(self.url, content, mode="create" if exclusive else "overwrite")

    def sizes(self) -> dict[str, int]:
        """The bytes in each object under this prefix, by relative name."""
        prefix = self.url.partition("://")[2] + "/"
        with self._store() as store:
            found = store.find(self.url, detail=True)
        return {
            key.removeprefix(prefix): entry["size"]
            for key, entry in found.items()
            if key.startswith(prefix) and not key.endswith("/")
        }

    def version(self) -> str:
        """Changes whenever the object does."""
        with self._store() as store:
            entry = store.info(self.url)
        tag = str(entry.get("ETag") or entry["generation"])  # S3's name for it, or Google's.
        return hashlib.sha256(tag.encode()).hexdigest()[:16]

    def upload(self, folder: pathlib.Path, names: Sequence[str]) -> None:
        """Copies these files of a local folder to the same names under this prefix."""
        with self._store() as store:
            if names:
                store.put([str(folder / name) for name in names], self._urls(names))

    def download(self, file: pathlib.Path) -> None:
        file.parent.mkdir(parents=True, exist_ok=True)
        with self._store() as store:
            store.get_file(self.url, str(file))

    def remove(self, names: Sequence[str]) -> None:
        """Deletes these objects under this prefix."""
        with self._store() as store, concurrent.futures.ThreadPoolExecutor(REQUESTS) as pool:
            list(pool.map(store.rm_file, self._urls(names)))

    def _urls(self, names: Sequence[str]) -> list[str]:
        return [f"{self.url}/{name}" for name in names]

    @contextlib.contextmanager
    def _store(self) -> Iterator[Any]:
        try:  # Other jobs write here too, so no listing may be remembered.
            store = fsspec.filesystem(self.url.partition(":")[0], use_listings_cache=False)
        except ImportError:
            raise errors.InputError(f"{self} needs `pip install 'lqac-jax[s3]'`.") from None
        try:
            yield store
        except FileNotFoundError as error:
            raise FileNotFoundError(f"{self}: {error}") from error
        except Exception as error:  # Each store's client has exceptions of its own.
            raise RequestError(f"{self}: {error}") from error


def address(url: str) -> Address:
    """The address of a user's folder.

    >>> str(address("s3://bucket/runs/first/") / "manifest.json")
    's3://bucket/runs/first/manifest.json'
    """
    parts = url.rstrip("/").split("/")[2:]
    # fsspec would read a wildcard as a pattern.
    if len(parts) < 2 or {"", ".", ".."} & set(parts) or set("*?[#") & set(url):
        raise errors.InputError(
            f"Cannot use {url}; name a folder inside a bucket, as in {url[:5]}bucket/folder, "
            "without any of * ? [ #."
        )
    return Address(url.rstrip("/"))
