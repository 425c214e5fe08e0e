"""Once the embeddings are trained: mines the rules, and fits all else on the validation split."""

import dataclasses
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from lqac_jax import batching, datasets, knowledge, mesh, models, progress
from lqac_jax.models import interface
from lqac_jax.models.propagation import calibration, heads, links, rules, scorer

_MAX_PAIRS = 8_000
_MAX_QUERIES = 4_000  # Of one hop, and as many again over the other shapes.
_TOP_PREDICTIONS = 16
# With fewer examples than this, the first guess is safer than a fit.
_MIN_EXAMPLES = 50


def finish(
    config: models.Propagation,
    data: datasets.Dataset,
    params: interface.Params,
    devices: jax.sharding.Mesh,
    report: progress.Reporter,
) -> interface.Params:
    """Each stage sees the training facts and the stages before it, and is judged on validation."""
    kb = data.knowledge.up_to("train")
    stages: dict[str, Callable[[scorer.Scorer], object]] = {
        "rules": lambda _: rules.mine(kb.edges)._asdict(),
        "links": lambda model: _fit_links(model.link_predictor, data.knowledge),
        "types": lambda model: model.type_predictor.fitted(data.knowledge.up_to("valid")),
        "calibration": lambda model: _fit_calibration(model, data),
    }
    tables = {name: params[name] for name in ("entities", "relations")}
    params = scorer.init(config, kb) | tables
    for done, (name, fit) in enumerate(stages.items()):
        report(progress.Progress("Fitting on validation", done, len(stages), name))
        params = jax.device_put(params, mesh.replicated(devices))
        params |= {name: fit(scorer.Scorer(config, params, kb, devices))}
    report(progress.Progress("Fitting on validation", len(stages), len(stages)))
    return jax.device_put(params, mesh.replicated(devices))


def _fit_links(predictor: links.Predictor, known: datasets.SplitKnowledge) -> interface.Params:
    held = dataclasses.replace(known.whole, facts=known.whole.facts[known.fact_splits == 1]).edges
    if len(held.keys) < _MIN_EXAMPLES:
        return links.init()
    rng = np.random.default_rng(0)
    groups = rng.permutation(len(held.keys))[:_MAX_PAIRS]
    shortlists, features = _predict(predictor, held.sources[groups], held.relations[groups])
    on_list = held.targets[groups.repeat(links.SHORTLIST), shortlists.ravel()].reshape(
        shortlists.shape
    )
    on_list &= np.asarray(features.log_shares[:, :-1] > -100)  # Not the padding of a short list.
    missing = held.sizes[groups].astype(np.float32)
    targets = np.column_stack([on_list, missing - on_list.sum(axis=1)]) / missing[:, None]

    def share_loss(params: interface.Params, rows: tuple[links.Features, jax.Array]) -> jax.Array:
        return -(rows[1] * links.log_shares(params, rows[0])).sum(axis=1).mean()

    some = jax.tree.map(lambda column: column[:1_000], features)
    params = {
        "candidate": heads.scaled_to(np.asarray(links.candidate_inputs(some))),
        "rest": heads.scaled_to(np.asarray(features.pair)),
    }
    params = heads.fit(share_loss, params, (features, targets), batch_size=64, epochs=8, decay=0.5)

    @jax.jit
    def count_inputs(features: links.Features) -> jax.Array:
        return links.count_inputs(features, links.log_shares(params, features))

    sources, relations, weights = _complete_pairs(predictor.kb, held, 2 * len(groups), rng)
    inputs = np.vstack(
        [count_inputs(features), count_inputs(_predict(predictor, sources, relations)[1])]
    )
    weights = np.append(np.full(len(groups), len(held.keys) / len(groups)), weights)
    table = inputs, np.append(missing, np.zeros(len(sources))), weights / weights.mean()

    def count_loss(head: interface.Params, rows: tuple[jax.Array, ...]) -> jax.Array:
        log_counts = links.log_counts(head, rows[0])  # Poisson regression.
        return (rows[2] * (jnp.exp(log_counts) - rows[1] * log_counts)).mean()

    count = heads.fit(
        count_loss, heads.scaled_to(inputs), table, batch_size=512, epochs=40, decay=0.5
    )
    return params | {"count": count}


def _predict(
    predictor: links.Predictor, sources: np.ndarray, relations: np.ndarray
) -> tuple[np.ndarray, links.Features]:
    parts = [
        jax.device_get((chunk.shortlist, chunk.features))
        for chunk in predictor.chunks(sources, relations)
    ]
    return jax.tree.map(lambda *columns: np.concatenate(columns)[: len(sources)], *parts)


def _complete_pairs(
    kb: knowledge.KnowledgeBase, held: knowledge.Edges, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A sample of the pairs that miss no edge, and how many pairs each stands for.

    Nearly all pairs are absurd, so most draws go to those that are not: pairs with an edge, and
    pairs whose relation often goes with one that the entity has.
    """
    edges, size = kb.edges, kb.num_entities * kb.edges.num_directed
    has = edges.degrees.sign().tocsr()
    onward = has.T @ has
    onward = (onward / np.maximum(onward.sum(axis=1), 1)[:, None]).tocsr()
    # 40% of draws are pairs with an edge; 50% swap such a pair's relation for one that often goes
    # with it; 10% are uniform.
    groups = rng.integers(len(edges.keys), size=count)
    sources, relations = edges.sources[groups], edges.relations[groups]
    kind = rng.random(count)
    cumulative = np.cumsum(onward.data, dtype=float)
    starts, ends = onward.indptr[relations], onward.indptr[relations + 1]
    drawn = cumulative[starts] - onward.data[starts] + rng.random(count)
    swapped = onward.indices[np.clip(np.searchsorted(cumulative, drawn), starts, ends - 1)]
    relations = np.where(kind < 0.4, relations, swapped)
    relations = np.where(kind < 0.9, relations, rng.integers(edges.num_directed, size=count))
    sources = np.where(kind < 0.9, sources, rng.integers(kb.num_entities, size=count))
    by_swap = (has[sources] * onward.T.tocsr()[relations]).sum(axis=1)
    odds = (0.4 * (edges.find(sources, relations) >= 0) + 0.5 * by_swap) / len(edges.keys)
    weights = (held.find(sources, relations) < 0) / (count * (odds + 0.1 / size))
    return sources.astype(np.int32), relations.astype(np.int32), weights


def _fit_calibration(model: scorer.Scorer, data: datasets.Dataset) -> np.ndarray:
    """Logistic regression on the top predictions for queries that may miss no answer."""
    shards, parts = data.shards("valid-natural"), []
    for name, shard in shards.items():
        limit = _MAX_QUERIES if name == "1p" else _MAX_QUERIES // len(shards)
        shape = calibration.shape_features(shard.batch.shape)
        for rows, count in batching.chunks(np.arange(len(shard.batch))[:limit], model.kb, most=32):
            easy, hard = (matrix[rows].toarray() for matrix in shard.answers["instance"])
            first, features = calibration.inputs(model.degrees(shard.batch[rows]), easy, shape)
            first, top = jax.lax.top_k(first, min(_TOP_PREDICTIONS, first.shape[1]))
            hits = np.take_along_axis(hard, np.asarray(top), axis=1)
            parts.append([np.asarray(part)[:count] for part in (first, features, hits)])
    if sum(part[2].sum() for part in parts) < _MIN_EXAMPLES:
        return calibration.init()
    table = [np.concatenate(columns) for columns in zip(*parts, strict=True)]

    def loss(weights: jax.Array, rows: list[jax.Array]) -> jax.Array:
        logits = calibration.logits(weights, jnp.maximum(rows[0], -30), rows[1])
        # Predictions that are too unlikely to be read do not steer the fit.
        return ((jax.nn.softplus(logits) - rows[2] * logits) * (rows[0] > -6)).mean()

    return heads.fit(loss, calibration.init(), table, batch_size=512, epochs=100, decay=0.1)
