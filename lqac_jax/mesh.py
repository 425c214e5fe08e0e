"""The device mesh, and how arrays are laid out on it. One device is a mesh of one.

Batches are split over a mesh's first axis, and whatever has a row or a column for each entity over
the others. So a caller's mesh serves too, whatever its axes are called.
"""

import re
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

from lqac_jax import errors

DATA, ENTITY = "data", "entity"
# Layouts: a copy on every device; a batch; a table; and (batch, entities).
WHOLE, BATCH, TABLE, SETS = jax.P(), jax.P(DATA), jax.P(ENTITY), jax.P(DATA, ENTITY)
# The keys under which parameters, and the optimiser state that mirrors them, are tables.
TABLES = ("entities", "relations", "concepts", "codes")
# Tables are padded to a multiple of this, so that their saved shape does not depend on the mesh.
TABLE_MULTIPLE = 256

Mesh = jax.sharding.Mesh


def make_mesh(layout: str | None = None) -> Mesh:
    """The mesh `DATAxENTITY`, such as "2x4". A side left out takes all the devices that remain.

    By default all devices are on the data axis.

    Raises:
        InputError: if the layout cannot be read, or does not suit the devices.
    """
    devices = jax.devices()
    sides = re.fullmatch(r"([1-9]\d{0,5})?x([1-9]\d{0,5})?", (layout or "x1").strip().lower())
    if not sides or not any(sides.groups()):
        raise errors.InputError(f"mesh must be like 2x4, 2x or x4, not {layout!r}.")
    given = [int(side or 1) for side in sides.groups()]
    shape = [int(side or max(1, len(devices) // max(given))) for side in sides.groups()]
    size = shape[0] * shape[1]
    # With several processes, each must hold a part of every array.
    if size > len(devices) or (size < len(devices) and jax.process_count() > 1):
        raise errors.InputError(
            f"The mesh {shape[0]}x{shape[1]} has {size} devices, and there are {len(devices)}."
        )
    return resolve(Mesh(np.array(devices[:size]).reshape(shape), (DATA, ENTITY)))


def resolve(devices: Mesh | str | None) -> Mesh:
    """The mesh to run on, from a layout or from a caller's mesh. Its axes are automatic."""
    if not isinstance(devices, Mesh):
        return make_mesh(devices)
    if TABLE_MULTIPLE % num_shards(devices):
        raise errors.InputError(
            f"The mesh's entity axis must be a power of two up to {TABLE_MULTIPLE}, "
            f"not {num_shards(devices)}."
        )
    return Mesh(devices.devices, devices.axis_names)


def num_shards(devices: Mesh) -> int:
    """Into how many parts a table is split."""
    return devices.size // devices.axis_sizes[0]


def spec(layout: jax.P, devices: Mesh) -> jax.P:
    """A layout in the mesh's own names."""
    names = {DATA: devices.axis_names[0], ENTITY: devices.axis_names[1:] or None, None: None}
    return jax.P(*(names[axis] for axis in layout))


def sharding(layout: jax.P, devices: Mesh) -> jax.NamedSharding:
    return jax.NamedSharding(devices, spec(layout, devices))


def layouts[Tree](tree: Tree) -> Tree:
    """For each leaf of parameters or optimiser state: a table is split, and the rest is whole."""
    return jax.tree.map_with_path(lambda path, _: TABLE if table_at(path) else WHOLE, tree)


def shardings[Tree](tree: Tree, devices: Mesh) -> Tree:
    """Where each leaf of a model's parameters belongs on a mesh, for `jax.device_put`."""
    return jax.tree.map(lambda layout: sharding(layout, devices), layouts(tree))


def table_at(path: jax.tree_util.KeyPath) -> str | None:
    """The name of the table that a path in a tree leads to, if any."""
    key = getattr(path[-1], "key", None)
    return key if key in TABLES else None


def place(array: np.ndarray, layout: jax.P, devices: Mesh) -> jax.Array:
    """Puts a host array on the mesh. Each process reads only the parts that its devices hold."""
    return jax.make_array_from_callback(array.shape, sharding(layout, devices), array.__getitem__)


def place_params[Tree](params: Tree, devices: Mesh) -> Tree:
    """Puts those parameters that are on the host where they belong."""

    def placed(leaf: Any, layout: jax.P) -> jax.Array:
        return leaf if isinstance(leaf, jax.Array) else place(np.asarray(leaf), layout, devices)

    return jax.tree.map(placed, params, layouts(params))


def fetch(tree: Any) -> Any:
    """Whole host copies of the arrays in a tree. Every process must ask for the same ones."""

    def gathered(leaf: Any) -> Any:
        is_remote = isinstance(leaf, jax.Array) and not leaf.is_fully_addressable
        return multihost_utils.process_allgather(leaf, tiled=True) if is_remote else leaf

    return jax.device_get(jax.tree.map(gathered, tree))


def unpadded(scores: jax.Array | np.ndarray, num_rows: int, num_columns: int) -> np.ndarray:
    """A host copy of a scorer's result, without its padding."""
    return fetch(scores)[:num_rows, :num_columns]


def batch_size(num_rows: int, devices: Mesh) -> int:
    """The next number of rows that the data axis divides."""
    return num_rows + -num_rows % devices.axis_sizes[0]


def own_rows(num_rows: int, devices: Mesh) -> slice:
    """The rows of a batch that this process's devices hold, the padding as its last row."""
    size = batch_size(num_rows, devices)
    held = sharding(BATCH, devices).addressable_devices_indices_map((size,)).values()
    starts, stops, _ = zip(*(index[0].indices(size) for index in held if index), strict=True)
    return slice(min(*starts, num_rows - 1), min(max(stops), num_rows))


def padded_size(num_rows: int) -> int:
    """The number of rows to allocate for a table; never 0."""
    return max(1, -(-num_rows // TABLE_MULTIPLE)) * TABLE_MULTIPLE


def pad_rows[Rows: (np.ndarray, jax.Array)](
    rows: Rows, size: int, *, fill: int | None = None
) -> Rows:
    """Lengthens the first axis to `size` with `fill`, or else with copies of the last row."""
    if len(rows) == size:
        return rows
    if fill is None:
        return rows[np.minimum(np.arange(size), len(rows) - 1)]
    xp = rows.__array_namespace__()
    return xp.concat([rows, xp.full((size - len(rows), *rows.shape[1:]), fill, dtype=rows.dtype)])
