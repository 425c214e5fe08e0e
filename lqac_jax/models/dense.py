"""Scoring steps for any model that compares a query's embedding with every row of a table.

Each takes the mesh first. Results are (batch, rows of the table), split as `mesh.SETS`.
"""

import jax
import jax.numpy as jnp

from lqac_jax import kernels, mesh, queries, sharded
from lqac_jax.models import interface


def padded(batch: queries.Queries, devices: mesh.Mesh) -> queries.Queries:
    """The batch, with its last query repeated until the data axis divides it."""
    size = mesh.batch_size(len(batch), devices)
    return jax.tree.map(lambda ids: mesh.pad_rows(ids, size), batch)


def look_up(
    params: interface.Params, batch: queries.Queries, devices: mesh.Mesh
) -> dict[str, jax.Array]:
    """By table, (batch, slots, width): the rows that fill the slots of a `padded` batch."""
    ids = {"entities": batch.anchors, "relations": batch.relations, "concepts": batch.concepts}
    return sharded.take(devices, {name: params[name] for name in ids}, ids)


@sharded.step((mesh.BATCH, mesh.TABLE), mesh.SETS)
def products(points: jax.Array, table: jax.Array) -> jax.Array:
    """Each point's dot product with each row."""
    return jnp.inner(points, table)


@sharded.step((mesh.BATCH, mesh.TABLE), mesh.SETS)
def closeness(points: jax.Array, table: jax.Array) -> jax.Array:
    """Minus each point's L1 distance from each row."""
    return jax.vmap(kernels.l1_scores, (0, None))(points, table)


@sharded.step((mesh.SETS, mesh.WHOLE), mesh.SETS)
def log_shares(scores: jax.Array, count: jax.Array) -> jax.Array:
    """The log-softmax over the first `count` columns. The others get minus infinity."""
    scores = sharded.real(scores, count, -jnp.inf)
    scores -= jnp.nan_to_num(sharded.largest(scores), neginf=0)[:, None]
    total = sharded.total(jnp.exp(scores))
    return scores - jnp.log(jnp.where(total > 0, total, 1))[:, None]
