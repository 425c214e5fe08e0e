"""Trains the link predictor: a sampled softmax over each fact's two directions.

An entity's embedding is its own row plus a learned function of its types, so that an entity with
few facts starts out like others of its kind.
"""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
import optax
from scipy import sparse
from scipy.sparse import linalg

from lqac_jax import datasets, knowledge, mesh, models
from lqac_jax.config import Schedule
from lqac_jax.models import interface
from lqac_jax.models.propagation import embeddings, fitting, scorer

_CODE_SIZE = 64
_NUM_CHECKS = 4
# The type map is shared by every entity, and so is updated far more often than any row.
_TYPE_MAP_RATE = 0.1


def build(config: models.Propagation, data: datasets.Dataset) -> interface.Objective:
    """Row-sparse Adagrad on the training facts; the rest is fitted on validation at the end."""
    kb = data.knowledge.up_to("train")
    size = mesh.padded_size(kb.num_entities)

    def init(key: jax.Array) -> interface.Params:
        shapes = ((size, config.dim), (mesh.padded_size(2 * kb.num_relations), config.dim))
        entities, relations = map(jax.random.normal, jax.random.split(key), shapes, strict=True)
        # Relations start as the identity, so linked entities are drawn together from step one.
        relations = (1e-3 * relations).at[:, : config.dim // 2].add(1)
        type_map = jnp.zeros((_CODE_SIZE, config.dim))
        return {"entities": 1e-3 * entities, "relations": relations, "type_map": type_map}

    def publish(params: interface.Params) -> interface.Params:
        entities = _with_types(params, params["entities"], params["codes"])
        return scorer.unfitted() | {"entities": entities, "relations": params["relations"]}

    num_steps = _num_steps(config, len(kb.entailed_facts))
    rate = optax.linear_schedule(config.learning_rate, 0, num_steps)
    every = math.ceil(num_steps / _NUM_CHECKS)
    return interface.Objective(
        init=init,
        draw=functools.partial(_draw, config, kb.entailed_facts, _odds(kb)),
        loss=functools.partial(loss, config),
        optimizer=optax.adagrad(rate, initial_accumulator_value=0, eps=1e-10),
        checks=interface.Checks(min(max(every, 50), 5_000), 1_000, ["1p"], ["instance"]),
        num_steps=num_steps,
        constants={"codes": mesh.pad_rows(_type_codes(kb), size, fill=0)},
        publish=publish,
        finish=functools.partial(fitting.finish, config, data),
    )


def loss(config: models.Propagation, params: interface.Params, batch: interface.Batch) -> jax.Array:
    """Cross-entropy against shared negatives, each weighted by how rarely it is drawn, plus N3."""
    ids, codes = batch.features, batch.rows["codes"]
    ends, others = (
        _with_types(params, batch.rows["entities"][role], codes[role])
        for role in ("ends", "others")
    )
    relations = batch.rows["relations"]  # Like `ends`, (facts, 2 directions, dim).
    points = embeddings.product(ends, relations)
    positive = (points * ends[:, ::-1]).sum(axis=-1)
    negative = jnp.inner(points, others) + jnp.log(batch.weights["others"])[None, None]
    is_target = ids["ends"][:, ::-1, None] == ids["others"][None, None]
    rivals = jax.nn.logsumexp(jnp.where(is_target, -1e9, negative), axis=-1)
    penalty = embeddings.cubed_moduli(ends).sum(axis=1, keepdims=True)
    penalty += embeddings.cubed_moduli(relations)
    terms = jax.nn.softplus(rivals - positive) + config.regularization * penalty
    return (batch.weights["ends"] * terms).sum()


def _num_steps(config: models.Propagation, num_facts: int) -> int:
    """By default the epochs fall with the root of the number of facts, within bounds."""
    epochs = config.epochs or min(max(10_000 / num_facts**0.5, 10), 40)
    steps = math.ceil(epochs * num_facts / config.batch_size)
    # The default schedule must see the rate fall to its end.
    return steps if config.epochs else min(max(steps, 50), Schedule.max_steps)


def _with_types(params: interface.Params, rows: jax.Array, codes: jax.Array) -> jax.Array:
    return rows + codes @ (_TYPE_MAP_RATE * params["type_map"])


def _draw(
    config: models.Propagation,
    facts: np.ndarray,
    odds: np.ndarray,
    seed: int,
    block: int,
    _: interface.Share,
) -> interface.Batch:
    size, steps = config.batch_size, interface.BLOCK
    epochs, places = np.divmod(block * steps * size + np.arange(steps * size), len(facts))
    first, last = epochs[[0, -1]].tolist()
    order = [
        _order(len(facts), seed, epoch)[places[epochs == epoch]] for epoch in range(first, last + 1)
    ]
    chosen = facts[np.concatenate(order)].reshape(steps, size, 3)
    rng, half = np.random.default_rng([seed, block, 1]), (steps, config.negatives // 2)
    by_degree = facts[rng.integers(len(facts), size=half), 2 * rng.integers(2, size=half)]
    uniform = rng.integers(len(odds), size=(steps, config.negatives - half[1]), dtype=np.int32)
    ids = {"ends": chosen[..., ::2], "others": np.hstack([by_degree, uniform])}
    weights = {
        "ends": np.full((steps, size, 2), 0.5 / size, np.float32),
        "others": 1 / (config.negatives * odds[ids["others"]]),
    }
    relations = 2 * chosen[..., 1:2] + np.arange(2, dtype=np.int32)
    return interface.Batch({"entities": ids, "codes": ids, "relations": relations}, weights, ids)


@functools.lru_cache(maxsize=2)
def _order(num_facts: int, seed: int, epoch: int) -> np.ndarray:
    return np.random.default_rng([seed, epoch]).permutation(num_facts)


def _odds(kb: knowledge.KnowledgeBase) -> np.ndarray:
    """The chance that one negative is each entity: half by degree, half uniform."""
    degrees = np.bincount(kb.entailed_facts[:, ::2].ravel(), minlength=kb.num_entities)
    return ((degrees / degrees.sum() + 1 / len(degrees)) / 2).astype(np.float32)


def _type_codes(kb: knowledge.KnowledgeBase) -> np.ndarray:
    """(entities, `_CODE_SIZE`): the main directions of the entities' types, rare ones stressed."""
    sizes = np.diff(kb.entailed_members.indptr)
    shared = np.flatnonzero(sizes >= 2)
    rarity = np.sqrt(np.log((kb.num_entities + 1) / sizes[shared]))
    types = sparse.csr_array(kb.entailed_members[shared].T * rarity[None])
    types = sparse.csr_array(types / np.maximum(linalg.norm(types, axis=1), 1e-9)[:, None])
    # Randomised subspace iteration, which works at any size and rank.
    basis = np.random.default_rng(0).normal(size=(len(shared), _CODE_SIZE))
    for _ in range(3):
        basis = np.linalg.qr(types.T @ (types @ basis))[0]
    codes = types @ basis
    codes /= np.maximum(np.linalg.norm(codes, axis=1, keepdims=True), 1e-9)
    return np.pad(codes, ((0, 0), (0, _CODE_SIZE - codes.shape[1]))).astype(np.float32)
