"""Trains a query embedding model on the graph in which concepts are entities too.

Its queries are the stored ones, the paths of up to three hops that end in a type, and each
concept's members. A batch has a fixed number of each kind, in proportion to how many there are.
"""

import collections
import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy import sparse

from lqac_jax import batching, datasets, expressions, negatives, queries, samples
from lqac_jax.models import interface
from lqac_jax.models.baselines import base, embedding, plans

_TABLES = {"instance": "entities", "concept": "concepts"}

# By table, the (steps, samples, slots) that fill a shape; an answer of each; and how many it has.
_Drawn = tuple[dict[str, np.ndarray], np.ndarray, np.ndarray]


class _Kind(NamedTuple):
    """Queries of one shape, with answers in one table."""

    shape: expressions.Expression
    table: str
    size: int
    draw: Callable[[int, np.random.Generator], _Drawn]


def build(model: base.Baseline, data: datasets.Dataset) -> interface.Objective:
    """A sample is a query, one of its answers, and negatives drawn uniformly from their table.

    A batch has one list of "slots" for each table, and one of "answers". The kinds follow each
    other in both, and so do the slots within a kind.
    """
    kb, kinds = data.knowledge.whole, _kinds(model, data)
    sizes = {"entities": kb.num_entities, "concepts": kb.num_concepts}
    counts = batching.quotas([kind.size for kind in kinds], model.batch_size).tolist()
    totals = collections.Counter[str]()
    for kind, count in zip(kinds, counts, strict=True):
        totals[kind.table] += count
    roots, leaves = _plan(model, kinds, counts)
    sharing = math.ceil(model.batch_size / math.ceil(model.batch_size / model.sharing))
    groups = {table: math.ceil(total / sharing) for table, total in totals.items()}

    def draw(seed: int, block: int, _: interface.Share) -> interface.Batch:
        rng, weights = np.random.default_rng([seed, block]), []
        parts = collections.defaultdict[tuple[str, str], list[np.ndarray]](list)
        for kind, count in zip(kinds, counts, strict=True):
            slots, answers, num_answers = kind.draw(count, rng)
            for table, ids in slots.items():
                parts[table, "slots"].extend(np.moveaxis(ids, -1, 0))
            parts[kind.table, "answers"].append(answers)
            weights.append((4 + num_answers.astype(np.float32)) ** -0.5)
        rows = collections.defaultdict[str, dict[str, np.ndarray]](dict)
        for (table, role), listed in parts.items():
            rows[table][role] = np.hstack(listed)
        for table, count in groups.items():
            shape = interface.BLOCK, count * model.negatives
            rows[table]["negatives"] = rng.integers(sizes[table], size=shape, dtype=np.int32)
        return interface.Batch(dict(rows), np.hstack(weights))

    def loss(params: interface.Params, batch: interface.Batch) -> jax.Array:
        """Padding is cut off, so that who shares negatives does not depend on the mesh."""
        rows, weights = batch.rows, batch.weights[: model.batch_size]
        given = [
            (nodes, rows[table]["slots"][: sum(own.size for own in nodes)])
            for table, nodes in leaves.items()
        ]
        networks = embedding.networks(params)
        vectors = plans.run(roots, given, lambda name, *own: getattr(model, name)(networks, *own))
        answers = jnp.vstack([rows[table]["answers"][:total] for table, total in totals.items()])
        wrong = [rows[table]["negatives"][: n * model.negatives] for table, n in groups.items()]
        each = _losses(model, vectors, answers, jnp.vstack(wrong), [*totals.values()], sharing)
        return weights @ each / weights.sum()

    return interface.Objective(
        init=lambda key: embedding.init(model, key, kb),
        draw=draw,
        loss=loss,
        optimizer=model.optimizer(),
        checks=interface.Checks(5_000, 128, queries.POSITIVE_SHAPES, datasets.TASKS),
    )


def _plan(
    model: base.Baseline, kinds: Sequence[_Kind], counts: Sequence[int]
) -> tuple[list[plans.Node], dict[str, list[plans.Node]]]:
    """Each kind's queries, and by table the slots that they need."""
    roots, leaves = [], collections.defaultdict(list)

    def rows(count: int, table: str, _: int) -> plans.Node:  # A fold asks for slots in order.
        leaves[table].append(plans.Node(table, count))
        return leaves[table][-1]

    for kind, count in zip(kinds, counts, strict=True):
        algebra = embedding.Branches(model, plans.node, functools.partial(rows, count))
        (root,) = queries.fold(kind.shape, algebra)  # No training shape has a union.
        roots.append(root)
    return roots, leaves


def _losses(
    model: base.Baseline,
    vectors: jax.Array,
    answers: jax.Array,
    wrong: jax.Array,
    totals: Sequence[int],
    sharing: int,
) -> jax.Array:
    """Each query's loss. Of each table's total, every `sharing` take the next group of `wrong`."""
    candidates = jax.lax.optimization_barrier(model.candidates(jnp.vstack([answers, wrong])))
    answers, wrong = jnp.split(candidates, [len(answers)])
    right = jax.vmap(model.logits)(vectors[:, None], answers[:, None])[:, 0]
    ends = np.cumsum([total + -total % sharing for total in totals])
    places = np.hstack([start + np.arange(n) for start, n in zip([0, *ends], totals, strict=False)])
    owners = np.searchsorted(places, np.arange(ends[-1]), "right").reshape(-1, sharing) - 1
    logits = jax.vmap(model.logits)(
        vectors[owners], wrong.reshape(len(owners), model.negatives, -1)
    )
    return model.pair_losses(right, logits.reshape(owners.size, -1)[places]).mean(axis=1)


def _kinds(model: base.Baseline, data: datasets.Dataset) -> list[_Kind]:
    kb = data.knowledge.up_to("train")
    to_type = embedding.type_relation(kb)
    shapes = [
        name
        for name in data.counts("train")
        if model.has_complement or name not in queries.NEGATION_SHAPES
    ]
    kinds = [_stored(data, name, "instance") for name in shapes]
    kinds += [_stored(data, name, "concept", to_type) for name in shapes if name in ("1p", "2p")]
    kinds += [
        _typed(queries.SHAPES["1p"], ("entities", "concepts"), kb.entailed_types, to_type),
        _typed(
            expressions.Concept("_"), ("concepts", "entities"), kb.entailed_members, to_type + 1
        ),
    ]
    return sorted((kind for kind in kinds if kind.size), key=lambda kind: kind.table)


def _stored(data: datasets.Dataset, name: str, task: str, last: int | None = None) -> _Kind:
    """The stored queries of a shape, with one more hop along `last` if that is given."""
    source, shape = samples.Source(data, name, task), queries.SHAPES[name]

    def draw(count: int, rng: np.random.Generator) -> _Drawn:
        drawn = source.draw(count, 0, slice, rng)
        relations = drawn.relations
        if last is not None:
            relations = np.pad(relations, ((0, 0), (0, 0), (0, 1)), constant_values=last)
        slots = {"entities": drawn.anchors, "relations": relations}
        return slots, drawn.candidates[..., 0], drawn.num_answers

    return _Kind(shape if last is None else shape.follow("_"), _TABLES[task], source.size, draw)


def _typed(
    shape: expressions.Expression, tables: tuple[str, str], pairs: sparse.csr_array, relation: int
) -> _Kind:
    """One hop from a row of `pairs` to its columns."""
    sizes = np.diff(pairs.indptr)
    starts = np.flatnonzero(sizes).astype(np.int32)

    def draw(count: int, rng: np.random.Generator) -> _Drawn:
        rows = rng.choice(starts, (interface.BLOCK, count))
        slots = {tables[0]: rows[..., None], "relations": np.full_like(rows, relation)[..., None]}
        return slots, negatives.members(pairs, rows, rng.random(rows.shape)), sizes[rows]

    return _Kind(shape, tables[1], len(starts), draw)
