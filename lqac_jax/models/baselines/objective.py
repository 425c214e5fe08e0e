"""Trains a query embedding model on the graph in which concepts are entities too.

Its queries are the stored ones, the paths of up to three hops that end in a type, and each
concept's members. A batch has a fixed number of each kind, in proportion to how many there are.
"""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy import sparse

from lqac_jax import batching, datasets, expressions, negatives, queries, samples
from lqac_jax.models import interface
from lqac_jax.models.baselines import base, embedding

# So many samples have the same negatives, at most. Reading and updating a row for each negative
# of each sample would take far longer than all the rest of a step.
SHARING = 64
_TABLES = {"instance": "entities", "concept": "concepts"}

# By table, the (steps, samples, slots) that fill a shape; an answer of each; and how many it has.
_Drawn = tuple[dict[str, np.ndarray], np.ndarray, np.ndarray]


class _Kind(NamedTuple):
    """Queries of one shape, with answers in one table."""

    shape: expressions.Expression
    table: str
    size: int
    draw: Callable[[int, interface.Share, np.random.Generator], _Drawn]


def build(model: base.Baseline, data: datasets.Dataset) -> interface.Objective:
    """A sample is a query, one of its answers, and negatives drawn uniformly from their table."""
    kb, kinds = data.knowledge.whole, _kinds(model, data)
    sizes = {"entities": kb.num_entities, "concepts": kb.num_concepts}
    counts = batching.quotas([kind.size for kind in kinds], model.batch_size).tolist()
    totals = {
        table: sum(n for kind, n in zip(kinds, counts, strict=True) if kind.table == table)
        for table in sorted({kind.table for kind in kinds})
    }

    def draw(seed: int, block: int, own: interface.Share) -> interface.Batch:
        rng, weights = np.random.default_rng([seed, block]), []
        rows: dict[str, dict[str, np.ndarray]] = {name: {} for name in ("relations", *totals)}
        for number, (kind, count) in enumerate(zip(kinds, counts, strict=True)):
            slots, answers, num_answers = kind.draw(count, own, rng)
            for table, ids in slots.items():
                rows[table][f"slots {number}"] = ids
            rows[kind.table][f"answers {number}"] = answers
            weights.append((4 + num_answers.astype(np.float32)) ** -0.5)
        for table, total in totals.items():
            shape = interface.BLOCK, model.negatives, -(-total // SHARING)
            rows[table]["negatives"] = rng.integers(sizes[table], size=shape, dtype=np.int32)
        return interface.Batch(rows, weights)

    return interface.Objective(
        init=lambda key: embedding.init(model, key, kb),
        draw=draw,
        loss=functools.partial(_loss, model, kinds, counts),
        optimizer=model.optimizer(),
        checks=interface.Checks(5_000, 128, queries.POSITIVE_SHAPES, datasets.TASKS),
    )


def _loss(
    model: base.Baseline,
    kinds: Sequence[_Kind],
    counts: Sequence[int],
    params: interface.Params,
    batch: interface.Batch,
) -> jax.Array:
    """Padding is cut off, so that who shares negatives does not depend on the mesh."""
    plan, by_table = embedding.Plan(), dict[str, list[tuple[embedding.Pending, ...]]]()

    def slot_rows(number: int, table: str, slot: int) -> embedding.Pending:
        return embedding.Pending(batch.rows[table][f"slots {number}"][: counts[number], slot])

    for number, (kind, count) in enumerate(zip(kinds, counts, strict=True)):
        algebra = embedding.Branches(model, plan.add, functools.partial(slot_rows, number))
        (query,) = queries.fold(kind.shape, algebra)  # No training shape has a union.
        rest = batch.rows[kind.table][f"answers {number}"], batch.weights[number]
        sample = query, *(embedding.Pending(own[:count]) for own in rest)
        by_table.setdefault(kind.table, []).append(sample)
    plan.run(model, params)
    total = jnp.zeros(())
    for table, parts in by_table.items():
        vectors, answers, weights = (
            jnp.concatenate([own.value for own in column]) for column in zip(*parts, strict=True)
        )
        wrong = batch.rows[table]["negatives"][: model.negatives].swapaxes(0, 1)
        total += weights @ losses(model, vectors, answers, wrong)
    return total / sum(own.sum() for own in batch.weights)


def losses(
    model: base.Baseline, vectors: jax.Array, answers: jax.Array, wrong: jax.Array
) -> jax.Array:
    """Each query's loss. Equal stretches of them share each group of (groups, negatives, width)."""
    count, size = len(vectors), -(-len(vectors) // len(wrong))
    right = jax.vmap(model.logits)(vectors[:, None], model.candidates(answers)[:, None])[:, 0]
    groups = jnp.pad(vectors, ((0, size * len(wrong) - count), (0, 0)), mode="edge")
    logits = jax.vmap(model.logits)(
        groups.reshape(len(wrong), size, -1), jax.vmap(model.candidates)(wrong)
    )
    return model.pair_losses(right, logits.reshape(len(groups), -1)[:count]).mean(axis=1)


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
    return [kind for kind in kinds if kind.size]


def _stored(data: datasets.Dataset, name: str, task: str, last: int | None = None) -> _Kind:
    """The stored queries of a shape, with one more hop along `last` if that is given."""
    source, shape = samples.Source(data, name, task), queries.SHAPES[name]

    def draw(count: int, own: interface.Share, rng: np.random.Generator) -> _Drawn:
        drawn = source.draw(count, 0, own, rng)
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

    def draw(count: int, _: interface.Share, rng: np.random.Generator) -> _Drawn:
        rows = rng.choice(starts, (interface.BLOCK, count))
        slots = {tables[0]: rows[..., None], "relations": np.full_like(rows, relation)[..., None]}
        return slots, negatives.members(pairs, rows, rng.random(rows.shape)), sizes[rows]

    return _Kind(shape, tables[1], len(starts), draw)
