"""Answers with the paper's model: instance retrieval and concept retrieval (section 3.4).

The costly kernels are compiled once for all shapes. Only cheap steps depend on the shape. Nothing
here leaves the devices, so a caller may trace and differentiate it.
"""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterator

import jax
import jax.numpy as jnp

from lqac_jax import kernels, knowledge, mesh, models, queries, sharded
from lqac_jax.kernels import fuzzy, tiling
from lqac_jax.models import dense, interface
from lqac_jax.models.lqac import operators


@dataclasses.dataclass(frozen=True)
class Scorer:
    """Distances and dot products come out as shares that sum to 1 over the candidates."""

    config: models.Lqac
    params: interface.Params
    kb: knowledge.KnowledgeBase
    devices: mesh.Mesh

    def instances(self, batch: queries.Queries) -> jax.Array:
        batch = dense.padded(batch, self.devices)
        if operators.branches(operators.formula(batch.shape)):  # Equation 17.
            scores = functools.reduce(jnp.maximum, map(self._closeness, self._points(batch)))
        else:
            by_distance = self.config.instance_sets == "distance"
            scores = _log(self._fuzzy_set(batch, self._near_set if by_distance else self._dot_set))
        return dense.log_shares(self.devices, scores, self.kb.num_entities)

    def concepts(self, batch: queries.Queries) -> jax.Array:
        batch = dense.padded(batch, self.devices)
        if operators.uses_dot_product(self.config, operators.formula(batch.shape)):
            scores = functools.reduce(jnp.maximum, map(self._by_concept, self._points(batch)))
            return dense.log_shares(self.devices, scores, self.kb.num_concepts)
        sets = self._fuzzy_set(batch, self._dot_set)
        tables = self.params["concepts"], self.params["entities"]
        sizes = self.kb.num_concepts, self.kb.num_entities
        return _log_overlaps(self.devices, sets, *tables, sizes=sizes, norm=self.config.norm)

    def types(self, batch: queries.Queries) -> jax.Array:
        entities = self._vectors(dense.padded(batch, self.devices)).entities[:, 0]
        return jax.nn.log_sigmoid(self._by_concept(entities))  # Equation 19.

    def _vectors(self, batch: queries.Queries) -> operators.Vectors:
        return operators.Vectors(**dense.look_up(self.params, batch, self.devices))

    def _points(self, batch: queries.Queries) -> Iterator[jax.Array]:
        vectors = self._vectors(batch)
        for branch in operators.branches(operators.formula(batch.shape)) or ():
            yield operators.embedding(self.params, branch, vectors)

    def _closeness(self, points: jax.Array) -> jax.Array:
        """Equation 14 without its margin, which shares do not depend on."""
        return dense.closeness(self.devices, points, self.params["entities"])

    def _by_concept(self, points: jax.Array) -> jax.Array:
        return dense.products(self.devices, points, self.params["concepts"])

    def _dot_set(self, generators: jax.Array) -> jax.Array:
        return _memberships(self.devices, generators, self.params["entities"])

    def _near_set(self, points: jax.Array) -> jax.Array:
        return jnp.exp(
            dense.log_shares(self.devices, self._closeness(points), self.kb.num_entities)
        )

    def _fuzzy_set(
        self, batch: queries.Queries, chain_set: Callable[[jax.Array], jax.Array]
    ) -> jax.Array:
        logic, vectors = fuzzy.LOGICS[self.config.t_norm], self._vectors(batch)

        def atom_set(atom: operators.Atom) -> jax.Array:
            if atom.table == "entities" and not atom.is_chain:  # Named entities are a crisp set.
                named = batch.anchors[:, atom.starts.start : atom.starts.stop]
                return _indicators(self.devices, named, self.params["entities"])
            to_set = chain_set if atom.is_chain else self._dot_set
            each = jnp.unstack(operators.generators(atom, vectors), axis=1)
            return functools.reduce(logic.t_conorm, map(to_set, each))

        return operators.FuzzySets(logic, atom_set).of(operators.formula(batch.shape))


_memberships = sharded.step((mesh.BATCH, mesh.TABLE), mesh.SETS)(kernels.memberships)


@jax.jit
def _log(degrees: jax.Array) -> jax.Array:
    """With a finite gradient at 0."""
    return jnp.where(degrees > 0, jnp.log(jnp.where(degrees > 0, degrees, 1)), -jnp.inf)


@sharded.step((mesh.BATCH, mesh.TABLE), mesh.SETS)
def _indicators(ids: jax.Array, table: jax.Array) -> jax.Array:
    places = sharded.local(ids, len(table))
    return jax.vmap(lambda row: jnp.zeros(len(table)).at[row].set(1, mode="drop"))(places)


@sharded.step((mesh.SETS, mesh.TABLE, mesh.TABLE), mesh.SETS)
def _log_overlaps(
    sets: jax.Array,
    concepts: jax.Array,
    entities: jax.Array,
    *,
    sizes: tuple[int, int],
    norm: float,
) -> jax.Array:
    """`log(1 - divergence / its upper bound)`. The membership matrix is made a tile at a time."""
    (num_concepts, num_entities), tiles, axes = sizes, tiling.tiles(), sharded.entity_axes()
    size = max(1, min(tiles.candidates, 2 * tiles.cells // len(entities), len(concepts)))

    def scores(query: jax.Array) -> jax.Array:
        def tile_scores(tile: jax.Array) -> jax.Array:
            members = kernels.memberships(sharded.rows(concepts, tile), entities)
            members = sharded.real(members, num_entities)
            return kernels.js_scores(query, members, p=norm, axis_name=axes)

        return tiling.map_tiles(tile_scores, jnp.arange(num_concepts), size)

    bound = math.log(2) * num_entities ** (1 - 1 / norm)
    logs = jnp.log1p(jnp.clip(jax.vmap(scores)(sharded.real(sets, num_entities)) / bound, -1, 0))
    return jnp.take(logs, sharded.numbers(len(concepts)), axis=1, fill_value=-jnp.inf)
