"""The device mesh, and how arrays are laid out on it. One device is a mesh of one."""

from typing import TypeVar

import jax
import numpy as np

DATA = "data"
# Tables are padded to a multiple of this, so that their saved shape does not depend on the mesh.
TABLE_MULTIPLE = 256

_Tree = TypeVar("_Tree")


def default_mesh() -> jax.sharding.Mesh:
    """All devices, along the data axis."""
    return jax.sharding.Mesh(np.array(jax.devices()), (DATA,))


def replicated(mesh: jax.sharding.Mesh) -> jax.NamedSharding:
    """A whole copy on every device."""
    return jax.NamedSharding(mesh, jax.P())


def split_rows(tree: _Tree, mesh: jax.sharding.Mesh, *, fill: int | None = None) -> _Tree:
    """Spreads the rows of host arrays over the data axis, padded by `pad_rows` to divide."""

    def padded(rows: np.ndarray) -> np.ndarray:
        return pad_rows(rows, len(rows) + -len(rows) % mesh.shape[DATA], fill=fill)

    return jax.device_put(jax.tree.map(padded, tree), jax.NamedSharding(mesh, jax.P(DATA)))


def padded_size(num_rows: int) -> int:
    """The number of rows to allocate for a table; never 0."""
    return max(1, -(-num_rows // TABLE_MULTIPLE)) * TABLE_MULTIPLE


def pad_rows(rows: np.ndarray, size: int, *, fill: int | None = None) -> np.ndarray:
    """Lengthens the first axis to `size` with `fill`, or else with copies of the last row."""
    if len(rows) == size:
        return rows
    last = rows[-1:] if fill is None else np.full_like(rows[-1:], fill)
    return np.concatenate([rows, last.repeat(size - len(rows), axis=0)])
