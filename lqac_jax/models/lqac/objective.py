"""The joint objective of the paper's model (equation 20), and the batches that feed it.

A batch has a fixed number of samples from each group: a shape with entity answers, a shape with
concept answers, the subclass rows, the type rows. Candidate 0 of a sample is its positive.
"""

import collections
import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from scipy import sparse

from lqac_jax import batching, datasets, mesh, models, negatives, queries, samples, sharded
from lqac_jax.kernels import divergence, fuzzy
from lqac_jax.models import interface
from lqac_jax.models.lqac import operators

_ANSWER_TABLES = {"instance": "entities", "concept": "concepts"}


class Group(NamedTuple):
    """A kind of sample. `task` is instance, concept, subsumption or instantiation."""

    task: str
    shape: str = ""


# For each table, the row numbers of a group's samples by role; and which negatives are real.
_Drawn = tuple[dict[str, dict[str, np.ndarray]], np.ndarray]


class _Source(NamedTuple):
    size: int
    draw: Callable[[int, interface.Share, np.random.Generator], _Drawn]


def build(config: models.Lqac, data: datasets.Dataset) -> interface.Objective:
    """Adam on the mean of the tasks' losses, each the mean over its samples."""
    sources = _sources(config, data)
    counts = batching.quotas([source.size for source in sources.values()], config.batch_size)

    def draw(seed: int, block: int, own: interface.Share) -> interface.Batch:
        rng = np.random.default_rng([seed, block])
        rows: dict[str, dict[Group, dict[str, np.ndarray]]] = collections.defaultdict(dict)
        weights = {}
        for (group, source), count in zip(sources.items(), counts.tolist(), strict=True):
            ids, is_real = source.draw(count, own, rng)
            for table, roles in ids.items():
                rows[table][group] = roles
            weights[group] = is_real.astype(np.float32)
        return interface.Batch(dict(rows), weights)

    kb = data.knowledge.whole
    return interface.Objective(
        init=lambda key: operators.init(config, key, kb),
        draw=draw,
        loss=functools.partial(loss, config, kb.num_entities),
        optimizer=optax.adam(config.learning_rate),
        checks=interface.Checks(1_000, 128, queries.POSITIVE_SHAPES, datasets.TASKS),
    )


def loss(
    config: models.Lqac, num_entities: int, params: interface.Params, batch: interface.Batch
) -> jax.Array:
    """Equation 20: `-log sigmoid(positive score - negative score)`, averaged by task."""
    rows: dict[Group, dict[str, jax.Array]] = collections.defaultdict(dict)
    for groups in batch.rows.values():
        for group, roles in groups.items():
            rows[group].update(roles)
    by_divergence = {group: rows[group] for group in rows if _uses_divergence(config, group)}
    scores = _divergence_scores(config, params["entities"], num_entities, by_divergence)
    for group in sorted(rows.keys() - by_divergence.keys()):
        scores[group] = _pointwise_scores(config, params, group, rows[group])
    means = []
    for task in sorted({group.task for group in scores}):
        own = [group for group in sorted(scores) if group.task == task]
        gaps = jnp.vstack([scores[group][:, 1:] - scores[group][:, :1] for group in own])
        weights = jnp.vstack([batch.weights[group] for group in own])
        means.append((weights * jax.nn.softplus(gaps)).sum() / jnp.maximum(weights.sum(), 1))
    return jnp.stack(means).mean()


def _formula(group: Group) -> operators.Formula:
    return operators.formula(queries.SHAPES[group.shape])


def _uses_divergence(config: models.Lqac, group: Group) -> bool:
    return group.task == "concept" and not operators.uses_dot_product(config, _formula(group))


def _branch(group: Group) -> tuple[operators.Atom, ...]:
    (only,) = operators.branches(_formula(group)) or []  # No training shape has a union.
    return only


def _pointwise_scores(
    config: models.Lqac, params: interface.Params, group: Group, rows: Mapping[str, jax.Array]
) -> jax.Array:
    if group.task == "subsumption":
        return operators.subsumption(params, rows["left"], rows["right"])
    if group.task == "instantiation":  # The logit of equation 19: sigmoids differ by 1 at most.
        return (rows["left"] * rows["right"]).sum(axis=-1)
    vectors = operators.Vectors(rows["anchors"], rows["relations"])
    point = operators.embedding(params, _branch(group), vectors)
    if group.task == "concept":
        return (point[:, None] * rows["candidates"]).sum(axis=-1)
    return config.margin - jnp.abs(point[:, None] - rows["candidates"]).sum(axis=-1)


def _divergence_scores(
    config: models.Lqac,
    entities: jax.Array,
    num_entities: int,
    groups: Mapping[Group, Mapping[str, jax.Array]],
) -> dict[Group, jax.Array]:
    """Equation 12 for each candidate. One pass over the entity table serves all groups."""
    if not groups:
        return {}
    generators = {}
    for group, rows in groups.items():
        vectors = operators.Vectors(rows["anchors"], rows["relations"])
        atoms = [operators.generators(atom, vectors)[:, 0] for atom in _branch(group)]
        generators[group] = atoms, rows["candidates"][:, 0], rows["candidates"][0, 1:]
    layouts = dict.fromkeys(groups, (mesh.BATCH, mesh.BATCH, mesh.WHOLE))
    score = functools.partial(_compare_sets, config, num_entities)
    return sharded.on_current_mesh(score, (layouts, mesh.TABLE), mesh.BATCH)(generators, entities)


def _compare_sets(
    config: models.Lqac, num_entities: int, generators: Mapping[Group, Any], entities: jax.Array
) -> dict[Group, jax.Array]:
    """On one shard. A group's generators are its atoms, its own concepts and the shared ones."""
    leaves, structure = jax.tree.flatten(generators)
    # The sigmoids of equations 6 and 8 follow the split: XLA does not vectorise the other order.
    ends = np.cumsum([len(leaf) for leaf in leaves])
    logits = jnp.split(jnp.inner(jnp.concatenate(leaves), entities), ends[:-1])
    degrees = [sharded.real(jax.nn.sigmoid(part), num_entities) for part in logits]
    t_norm = fuzzy.LOGICS[config.t_norm].t_norm
    compare = functools.partial(divergence.to_few, p=config.norm, axis_name=sharded.entity_axes())
    return {
        group: -compare(functools.reduce(t_norm, atoms), own, shared)
        for group, (atoms, own, shared) in jax.tree.unflatten(structure, degrees).items()
    }


def _sources(config: models.Lqac, data: datasets.Dataset) -> dict[Group, _Source]:
    kb = data.knowledge.up_to("train")
    sources = {
        Group(task, shape): _query_source(config, data, Group(task, shape))
        for shape, count in data.manifest["queries"]["train"].items()
        if count and shape in queries.TRAINING_SHAPES
        for task in datasets.TASKS
    }
    if config.subsumption_loss:
        tables = ("concepts", "concepts")
        sources[Group("subsumption")] = _pair_source(
            config, kb.hierarchy.rows, kb.hierarchy.ancestors, tables
        )
    if config.instantiation_loss:
        tables = ("entities", "concepts")
        sources[Group("instantiation")] = _pair_source(config, kb.types, kb.entailed_types, tables)
    return {group: source for group, source in sources.items() if source.size}


def _query_source(config: models.Lqac, data: datasets.Dataset, group: Group) -> _Source:
    """A 1p query counts once for each of its edges."""
    source = samples.Source(data, group.shape, group.task, by_answers=group.shape == "1p")
    # A negative concept's fuzzy set costs a pass over all entities, so a group shares them.
    shared = _uses_divergence(config, group)

    def draw(count: int, own: interface.Share, rng: np.random.Generator) -> _Drawn:
        drawn = source.draw(count, config.negatives, own, rng, shared=shared)
        ids = {"entities": {"anchors": drawn.anchors}, "relations": {"relations": drawn.relations}}
        ids.setdefault(_ANSWER_TABLES[group.task], {})["candidates"] = drawn.candidates
        return ids, drawn.is_real

    return _Source(source.size, draw)


def _pair_source(
    config: models.Lqac, pairs: np.ndarray, true: sparse.csr_array, tables: tuple[str, str]
) -> _Source:
    """Draws (left, right) rows. Half the negatives change each side, to a pair not in `true`."""
    true_by_right, half = true.T.tocsr(), config.negatives // 2

    def draw(count: int, _: interface.Share, rng: np.random.Generator) -> _Drawn:
        left, right = pairs[rng.integers(len(pairs), size=interface.BLOCK * count)].T
        chances = rng.random((len(left), config.negatives))
        lefts, rights = (side[:, None].repeat(1 + config.negatives, 1) for side in (left, right))
        lefts[:, 1 : 1 + half], by_left = negatives.outsiders(
            true_by_right, right, chances[:, :half]
        )
        rights[:, 1 + half :], by_right = negatives.outsiders(true, left, chances[:, half:])
        ids = {tables[0]: {"left": lefts}}
        ids.setdefault(tables[1], {})["right"] = rights
        drawn = ids, np.hstack([by_left, by_right])
        return jax.tree.map(lambda flat: flat.reshape(interface.BLOCK, count, -1), drawn)

    return _Source(len(pairs), draw)
