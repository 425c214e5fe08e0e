"""Answers with a query embedding model. Each operator is compiled once for all shapes."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np

from lqac_jax import expressions, knowledge, mesh, queries, sharded
from lqac_jax.models import dense, interface
from lqac_jax.models.baselines import base, embedding


@dataclasses.dataclass(frozen=True)
class Scorer:
    """Scores are the softmax of the model's logits over the candidates.

    Raises:
        Unanswerable: for a query with an operator that the model lacks.
    """

    model: base.Baseline
    params: interface.Params
    kb: knowledge.KnowledgeBase
    devices: mesh.Mesh

    def instances(self, batch: queries.Queries) -> jax.Array:
        return self._shares(self._embed(batch), self._entities, self.kb.num_entities)

    def concepts(self, batch: queries.Queries) -> jax.Array:
        further = _with_relation(batch, embedding.type_relation(self.kb))
        further = dataclasses.replace(further, shape=batch.shape.follow("_"))
        return self._shares(self._embed(further), self._concepts, self.kb.num_concepts)

    def types(self, batch: queries.Queries) -> jax.Array:
        first = batch.anchors[:, :1]
        none = first[:, :0]
        return self.concepts(queries.Queries(expressions.entities("_"), first, none, none))

    @functools.cached_property
    def _entities(self) -> jax.Array:
        return _candidates(self.devices, self.params["entities"], model=self.model)

    @functools.cached_property
    def _concepts(self) -> jax.Array:
        return _candidates(self.devices, self.params["concepts"], model=self.model)

    def _embed(self, batch: queries.Queries) -> list[jax.Array]:
        batch = _with_relation(batch, embedding.type_relation(self.kb) + 1)
        batch, networks = dense.padded(batch, self.devices), embedding.networks(self.params)
        ids = {"entities": batch.anchors, "relations": batch.relations, "concepts": batch.concepts}

        def rows(table: str, slot: int) -> jax.Array:
            return _rows(self.devices, self.params[table], ids[table][:, slot])

        def apply(operator: str, *operands: jax.Array) -> jax.Array:
            return _apply(self.devices, networks, operands, model=self.model, operator=operator)

        return queries.fold(batch.shape, embedding.Branches(self.model, apply, rows))

    def _shares(self, branches: list[jax.Array], candidates: jax.Array, count: int) -> jax.Array:
        each = (_logits(self.devices, own, candidates, model=self.model) for own in branches)
        return dense.log_shares(self.devices, functools.reduce(jnp.maximum, each), count)


def _with_relation(batch: queries.Queries, relation: int) -> queries.Queries:
    xp = batch.relations.__array_namespace__()
    last = np.full((len(batch), 1), relation, np.int32)
    return dataclasses.replace(batch, relations=xp.concat([batch.relations, last], axis=1))


_rows = sharded.step((mesh.TABLE, mesh.BATCH), mesh.BATCH)(sharded.rows)


@sharded.step((mesh.WHOLE, mesh.BATCH), mesh.BATCH)
def _apply(
    networks: base.Networks, operands: list[jax.Array], *, model: base.Baseline, operator: str
) -> jax.Array:
    return getattr(model, operator)(networks, *operands)


@sharded.step((mesh.TABLE,), mesh.TABLE)
def _candidates(table: jax.Array, *, model: base.Baseline) -> jax.Array:
    return model.candidates(table)


@sharded.step((mesh.BATCH, mesh.TABLE), mesh.SETS)
def _logits(vectors: jax.Array, candidates: jax.Array, *, model: base.Baseline) -> jax.Array:
    return model.logits(vectors, candidates)
