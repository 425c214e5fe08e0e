"""Trees of sharded arrays in Orbax's format. Each process writes and reads its own shards.

Orbax cannot address S3. So for object storage each process has it use a local folder, and moves
the Zarr chunks of its own shards between that folder and the store.
"""

import concurrent.futures
import json
import logging
import pathlib
import re
import tempfile
from collections.abc import Collection, Iterator
from typing import Any

import jax
import orbax.checkpoint as ocp
from etils import epath

from lqac_jax import buckets, distributed, storage

_CHUNK = re.compile(r"(?P<array>.+)/(?P<position>\d+(\.\d+)*)")
# On another mesh, a process reads at most this much more than it needs at each end of a shard.
_CHUNK_BYTES = 64 << 20


def save(folder: storage.Location, tree: Any) -> None:
    """Writes a new folder, together with the other processes."""
    if isinstance(folder, pathlib.Path):
        _save(folder.resolve(), tree, primary_host=0)
        return
    with _scratch() as scratch:
        own = pathlib.Path(scratch, "tree")
        _save(own, tree, primary_host=None)
        names = [
            name for name in storage.sizes(own) if distributed.is_first() or _CHUNK.fullmatch(name)
        ]
        distributed.on_each(lambda: folder.upload(own, names))


def restore(folder: storage.Location, template: Any) -> Any:
    """Reads arrays of the template's shapes and shardings, without waiting for other processes."""
    if isinstance(folder, pathlib.Path):
        return _restore(folder.resolve(), template)
    with _scratch() as scratch, concurrent.futures.ThreadPoolExecutor(buckets.REQUESTS) as pool:
        own, names = pathlib.Path(scratch), folder.sizes().keys()

        def download(name: str) -> None:
            if ".." in name.split("/") or name.startswith("/"):
                raise ValueError(f"{name} is not the name of a file inside the checkpoint")
            (folder / name).download(own / name)

        chunks = {name for name in names if _CHUNK.fullmatch(name)}
        list(pool.map(download, names - chunks))
        list(pool.map(download, _needed(own, chunks, template)))
        return _restore(own, template)


def _save(folder: pathlib.Path, tree: Any, *, primary_host: int | None) -> None:
    """Without a `primary_host`, each process has a folder of its own."""
    options = ocp.options.MultiprocessingOptions(primary_host=primary_host)
    arrays = ocp.type_handlers.ArrayHandler(
        primary_host=primary_host,
        use_replica_parallel=False,  # Small arrays would become a file for each device.
    )
    handler = ocp.PyTreeCheckpointHandler(
        use_ocdbt=False,
        multiprocessing_options=options,
        type_handler_registry=ocp.type_handlers.create_type_handler_registry((jax.Array, arrays)),
    )
    chunking = jax.tree.map(lambda _: ocp.SaveArgs(chunk_byte_size=_CHUNK_BYTES), tree)
    logger = logging.getLogger("absl")
    logger.addFilter(_is_news)
    try:
        with ocp.Checkpointer(handler, multiprocessing_options=options) as checkpointer:
            checkpointer.save(folder, args=ocp.args.PyTreeSave(tree, save_args=chunking))
    finally:
        logger.removeFilter(_is_news)


def _is_news(record: logging.LogRecord) -> bool:
    """Orbax warns of the two options that we chose, and logs each error that it then raises."""
    known = "Skipping merge of OCDBT|`primary_host=None`|raised an exception"
    return not re.search(known, str(record.msg))


def _restore(folder: pathlib.Path, template: Any) -> Any:
    return ocp.StandardCheckpointHandler().restore(
        epath.Path(folder), args=ocp.args.StandardRestore(template)
    )


def _needed(folder: pathlib.Path, chunks: Collection[str], template: Any) -> Iterator[str]:
    """The chunks that overlap a shard which this process holds of an array of their shape."""
    shards: dict[tuple[int, ...], list[tuple[slice, ...]]] = {}
    for leaf in jax.tree.leaves(template):
        own = leaf.sharding.addressable_devices_indices_map(leaf.shape).values()
        shards.setdefault(leaf.shape, []).extend(own)
    for chunk in filter(None, map(_CHUNK.fullmatch, chunks)):
        layout = json.loads((folder / chunk["array"] / ".zarray").read_bytes())
        position = map(int, chunk["position"].split("."))
        # A scalar has one chunk and no axis.
        spans = [(n * size, (n + 1) * size) for n, size in zip(position, layout["chunks"])]  # noqa: B905
        for shard in shards.get(tuple(layout["shape"]), ()):
            if all(map(_overlap, spans, shard, strict=True)):
                yield chunk[0]
                break


def _overlap(span: tuple[int, int], part: slice) -> bool:
    return (part.start or 0) < span[1] and (part.stop is None or span[0] < part.stop)


def _scratch() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="lqac-checkpoint-")
