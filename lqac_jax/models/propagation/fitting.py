"""Once the embeddings are trained: mines the rules, and fits all else on the validation split."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from lqac_jax import batching, datasets, knowledge, mesh, models, progress
from lqac_jax.models import interface
from lqac_jax.models.propagation import calibration, heads, links, rules, scorer

_MAX_PAIRS = 12_000  # That miss an edge, and as many that do not.
# A pair or a query costs a pass over the entities, so past this many the samples shrink.
_FULL_SAMPLES_UP_TO = 100_000
_LIKELIHOOD = 0.3  # Its weight beside the ranking loss.
_MAX_QUERIES = 4_000  # Of one hop, and as many again over the other shapes.
_PREDICTIONS_PER_QUERY = 64
_LOWEST_LOGIT = -5  # Predictions that are too unlikely to be read do not steer the fit.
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
    # Validation shows the test facts as false. Only their number is needed to allow for that.
    _, num_valid, num_test = np.bincount(data.knowledge.fact_splits, minlength=3).tolist()
    withheld = num_test / max(num_valid, 1)
    stages: dict[str, Callable[[scorer.Scorer], object]] = {
        "rules": lambda _: rules.mine(kb.edges)._asdict(),
        "links": lambda model: _fit_links(
            model.link_predictor, data.knowledge.new_edges("valid"), withheld
        ),
        "types": lambda model: model.type_predictor.fitted(data.knowledge.up_to("valid")),
        "calibration": lambda model: _fit_calibration(model, data),
    }
    tables = {name: params[name] for name in ("entities", "relations")}
    params = scorer.unfitted() | tables
    for done, (name, fit) in enumerate(stages.items()):
        report(progress.Progress("Fitting on validation", done, len(stages), name))
        params = mesh.place_params(params, devices)
        params |= {name: fit(scorer.Scorer(config, params, kb, devices, withheld))}
    report(progress.Progress("Fitting on validation", len(stages), len(stages)))
    return mesh.place_params(params, devices)


def _affordable(most: int, kb: knowledge.KnowledgeBase) -> int:
    """Never under a sixth, which still fits soundly."""
    return round(most * np.clip(_FULL_SAMPLES_UP_TO / kb.num_entities, 1 / 6, 1))


def _fit_links(
    predictor: links.Predictor, held: knowledge.Edges, withheld: float
) -> interface.Params:
    if len(held.keys) < _MIN_EXAMPLES:
        return links.init()
    rng = np.random.default_rng(0)
    most = _affordable(_MAX_PAIRS, predictor.kb)
    groups = rng.permutation(len(held.keys))[:most]
    sources, relations, weights = _complete_pairs(predictor, held, min(2 * len(groups), most), rng)
    shortlists, features = _predict(
        predictor,
        np.append(held.sources[groups], sources),
        np.append(held.relations[groups], relations),
    )
    on_list = held.targets[groups.repeat(links.SHORTLIST), shortlists[: len(groups)].ravel()]
    on_list = on_list.reshape(len(groups), -1)
    on_list &= features.log_shares[: len(groups), :-1] > -100  # Not the padding of a short list.
    found = np.column_stack([on_list, held.sizes[groups] - on_list.sum(axis=1)])
    found = np.pad(found, ((0, len(sources)), (0, 0))).astype(np.float32)
    weights = np.append(np.full(len(groups), len(held.keys) / len(groups)), weights)
    weights /= (weights * found.sum(axis=1)).mean()
    # In the ranking loss, an edge counts for less the more siblings it has.
    shares = found / np.sqrt(np.maximum(found.sum(axis=1, keepdims=True), 1))
    shares /= shares.sum(axis=1).mean()

    def loss(params: interface.Params, rows: tuple[Any, ...]) -> jax.Array:
        features, found, shares, weights = rows
        logits = links.logits(params, features)
        listed, rest = logits[:, :-1], logits[:, -1:]
        # Each candidate is a coin, and the rest are a Poisson count.
        chances = jnp.minimum(links.chances(listed, withheld), 1 - 1e-6)
        log_rates = jnp.hstack([jnp.log(chances + 1e-20), rest])
        absent = jnp.hstack([(found[:, :-1] - 1) * jnp.log1p(-chances), jnp.exp(rest)])
        surprise, ranking = absent - found * log_rates, jax.nn.log_softmax(log_rates)
        return (_LIKELIHOOD * weights[:, None] * surprise - shares * ranking).sum(axis=1).mean()

    some = jax.tree.map(lambda column: column[:: 1 + len(found) // 1_000], features)
    params = dict.fromkeys(("rest", "count"), heads.scaled_to(np.asarray(features.pair)))
    params["candidate"] = heads.scaled_to(np.asarray(links.candidate_inputs(some)))
    table = features, found, shares, weights
    return heads.fit(loss, params, table, batch_size=128, epochs=16, decay=0.5)


def _predict(
    predictor: links.Predictor, sources: np.ndarray, relations: np.ndarray
) -> tuple[np.ndarray, links.Features]:
    parts = [
        mesh.fetch((chunk.shortlist, chunk.features))
        for chunk in predictor.chunks(sources, relations)
    ]
    return jax.tree.map(lambda *columns: np.concatenate(columns)[: len(sources)], *parts)


def _complete_pairs(
    predictor: links.Predictor, held: knowledge.Edges, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A sample of the pairs that miss no edge, and how many pairs each stands for.

    Nearly all pairs are absurd, so most draws go to those that are not: pairs with an edge, and
    pairs whose relation often goes with one that the entity has.
    """
    kb, has = predictor.kb, predictor.statistics.roles
    edges, size = kb.edges, kb.num_entities * kb.edges.num_directed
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
    """Logistic regression on the predictions for queries that may miss no answer."""
    shards, parts, rng = data.shards("valid-natural"), [], np.random.default_rng(0)
    for name, shard in shards.items():
        limit = _affordable(_MAX_QUERIES, model.kb) // (1 if name == "1p" else len(shards))
        for batch, _, hard in batching.with_answers(shard, model.kb, limit):
            first, features = model.calibration_inputs(batch)
            rows, entities = np.nonzero(first[: len(hard)] > _LOWEST_LOGIT)
            sizes = np.bincount(rows)[rows]
            odds = np.minimum(_PREDICTIONS_PER_QUERY / sizes, 1)
            # One query's predictions stand or fall together, so many count for less each.
            weights = np.minimum(16 / sizes, 1) ** 0.5 / odds
            columns = first[rows, entities], features[rows], hard[rows, entities], weights
            kept = rng.random(len(rows)) < odds
            parts.append([column[kept].astype(np.float32) for column in columns])
    if sum(part[2].sum() for part in parts) < _MIN_EXAMPLES:
        return calibration.init()
    table = [np.concatenate(columns) for columns in zip(*parts, strict=True)]

    def loss(weights: jax.Array, rows: list[jax.Array]) -> jax.Array:
        logits = calibration.logits(weights, rows[0][:, None], rows[1])[:, 0]
        return (rows[3] * (jax.nn.softplus(logits) - rows[2] * logits)).mean()

    return heads.fit(loss, calibration.init(), table, batch_size=4_096, epochs=200, decay=0.1)
