"""Answers with the paper's model: instance retrieval and concept retrieval (section 3.4).

The costly kernels are compiled once for all shapes. Only cheap steps depend on the shape.
"""

import dataclasses
import functools
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp

from lqac_jax import kernels, knowledge, mesh, models, queries
from lqac_jax.kernels import fuzzy, tiling
from lqac_jax.models import interface
from lqac_jax.models.lqac import operators


@dataclasses.dataclass(frozen=True)
class Scorer:
    """Distances and dot products come out as shares that sum to 1 over the candidates."""

    config: models.Lqac
    params: interface.Params
    kb: knowledge.KnowledgeBase
    devices: jax.sharding.Mesh

    def instances(self, batch: queries.Queries) -> jax.Array:
        query, (anchors, vectors) = operators.formula(batch.shape), self._look_up(batch)
        if branches := operators.branches(query):
            points = (operators.embedding(self.params, branch, vectors) for branch in branches)
            scores = functools.reduce(jnp.maximum, map(self._closeness, points))  # Equation 17.
        else:
            by_distance = self.config.instance_sets == "distance"
            chain_set = self._near_set if by_distance else self._dot_set
            scores = jnp.log(self._fuzzy_set(query, anchors, vectors, chain_set))
        return _log_shares(scores)[: len(batch)]

    def concepts(self, batch: queries.Queries) -> jax.Array:
        query, (anchors, vectors) = operators.formula(batch.shape), self._look_up(batch)
        if operators.uses_dot_product(self.config, query):
            branches = operators.branches(query) or ()
            points = (operators.embedding(self.params, branch, vectors) for branch in branches)
            products = (jnp.inner(point, self._concepts) for point in points)
            return _log_shares(functools.reduce(jnp.maximum, products))[: len(batch)]
        sets = self._fuzzy_set(query, anchors, vectors, self._dot_set)
        return _log_overlaps(sets, self._concepts, self._entities, self.config.norm)[: len(batch)]

    def types(self, batch: queries.Queries) -> jax.Array:
        entities = self._look_up(batch)[1].entities[:, 0]
        return jax.nn.log_sigmoid(jnp.inner(entities, self._concepts))[: len(batch)]  # Equation 19.

    @functools.cached_property
    def _entities(self) -> jax.Array:
        return self.params["entities"][: self.kb.num_entities]

    @functools.cached_property
    def _concepts(self) -> jax.Array:
        return self.params["concepts"][: self.kb.num_concepts]

    def _look_up(self, batch: queries.Queries) -> tuple[jax.Array, operators.Vectors]:
        ids = mesh.split_rows((batch.anchors, batch.relations, batch.concepts), self.devices)
        tables = (self.params[name] for name in operators.Vectors._fields)
        return jnp.asarray(ids[0]), operators.Vectors(*map(_rows, tables, ids))

    def _closeness(self, points: jax.Array) -> jax.Array:
        return _l1_scores(points, self._entities, self.config.margin)

    def _dot_set(self, generators: jax.Array) -> jax.Array:
        return _memberships(generators, self._entities)

    def _near_set(self, points: jax.Array) -> jax.Array:
        return jax.nn.softmax(self._closeness(points))

    def _fuzzy_set(
        self,
        query: operators.Formula,
        anchors: jax.Array,
        vectors: operators.Vectors,
        chain_set: Callable[[jax.Array], jax.Array],
    ) -> jax.Array:
        logic = fuzzy.LOGICS[self.config.t_norm]

        def atom_set(atom: operators.Atom) -> jax.Array:
            if atom.table == "entities" and not atom.is_chain:  # Named entities are a crisp set.
                named = anchors[:, atom.starts.start : atom.starts.stop]
                return _indicators(named, self.kb.num_entities)
            to_set = chain_set if atom.is_chain else self._dot_set
            each = jnp.moveaxis(operators.generators(atom, vectors), 1, 0)
            return functools.reduce(logic.t_conorm, map(to_set, each))

        return operators.FuzzySets(logic, atom_set).of(query)


_memberships = jax.jit(kernels.memberships)


@jax.jit
def _rows(table: jax.Array, ids: jax.Array) -> jax.Array:
    return table[ids]


@jax.jit
def _l1_scores(points: jax.Array, entities: jax.Array, margin: float) -> jax.Array:
    return jax.vmap(lambda point: kernels.l1_scores(point, entities, margin=margin))(points)


@functools.partial(jax.jit, static_argnums=1)
def _indicators(ids: jax.Array, size: int) -> jax.Array:
    return jax.vmap(lambda row: jnp.zeros(size).at[row].set(1))(ids)


@jax.jit
def _log_shares(scores: jax.Array) -> jax.Array:
    return jnp.where(scores == -jnp.inf, scores, jax.nn.log_softmax(scores))


@functools.partial(jax.jit, static_argnums=3)
def _log_overlaps(
    sets: jax.Array, concepts: jax.Array, entities: jax.Array, norm: float
) -> jax.Array:
    """`log(1 - divergence / its upper bound)`. The membership matrix is made a tile at a time."""
    tiles = tiling.tiles()
    size = max(1, min(tiles.candidates, 2 * tiles.cells // len(entities)))

    def scores(query: jax.Array) -> jax.Array:
        def tile_scores(tile: jax.Array) -> jax.Array:
            return kernels.js_scores(query, kernels.memberships(tile, entities), p=norm)

        return tiling.map_tiles(tile_scores, concepts, size)

    bound = math.log(2) * len(entities) ** (1 - 1 / norm)
    return jnp.log1p(jnp.clip(jax.vmap(scores)(sets) / bound, -1, 0))
