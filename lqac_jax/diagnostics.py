"""Measures what `ask` shows: whether its scores are probabilities, and its concepts apt.

As `ask` knows every fact it is given, the model here knows every fact of the smaller graph.
"""

import collections
from typing import Any

import numpy as np

from lqac_jax import batching, datasets, knowledge, mesh, models, progress, runs, summaries
from lqac_jax.models import interface

_THRESHOLD = 0.1
_NUM_BINS = 10


def measure(
    run: runs.Run, split: str, max_queries: int | None, report: progress.Reporter
) -> dict[str, Any]:
    """The "summaries" and, for a model that claims it, "calibration" parts of `evaluate`."""
    smaller, larger = (run.data.knowledge.up_to(name) for name in (datasets.before(split), split))
    scorer = run.model.scorer(run.params, smaller, run.devices)
    results: dict[str, Any] = {}
    if "1p" in (shards := run.data.shards(split)) and smaller.has_types:
        control = models.Traversal().scorer({}, smaller, run.devices)
        results["summaries"] = _summaries(
            scorer, control, shards["1p"], smaller, larger, max_queries
        )
    if run.model.is_calibrated and (natural := run.data.shards(f"{split}-natural")):
        tallies, counts = collections.defaultdict(list), collections.Counter[str]()
        for done, (name, shard) in enumerate(natural.items(), start=1):
            # One hop is a group by itself, so it gets as many queries as the other group.
            group, share = (name, max(len(natural) - 1, 1)) if name == "1p" else ("multi-hop", 1)
            limit = min(len(shard.batch), share * (max_queries or len(shard.batch)))
            tallies[group].append(_tally(scorer, shard, smaller, limit))
            counts[group] += limit
            report(progress.Progress("Checking calibration", done, len(natural)))
        results["calibration"] = {
            group: {"queries": counts[group]} | _calibration(sum(own))
            for group, own in tallies.items()
        }
    return results


def _tally(
    scorer: interface.Scorer, shard: datasets.Shard, kb: knowledge.KnowledgeBase, limit: int | None
) -> np.ndarray:
    """(3, bins): the predictions in each bin of score, their summed scores, and the right ones."""
    tally = np.zeros((3, _NUM_BINS))
    for batch, easy, hard in batching.with_answers(shard, kb, limit):
        scores = np.exp(mesh.unpadded(scorer.instances(batch), *easy.shape))
        shown = ~easy & (scores >= _THRESHOLD)
        bins = np.minimum(scores[shown] * _NUM_BINS, _NUM_BINS - 1).astype(int)
        tally += [np.bincount(bins, own, _NUM_BINS) for own in (None, scores[shown], hard[shown])]
        tally[2, 0] += (hard & ~shown).sum()
    return tally


def _calibration(tally: Any) -> dict[str, Any]:
    counts, scores, hits = tally[:, 1:]
    return {
        "predictions": int(counts.sum()),
        "ece": float(abs(scores - hits).sum() / counts.sum()) if counts.any() else None,
        "recall": float(hits.sum() / max(tally[2].sum(), 1)),
        "bins": [
            {"score": total / count, "predictions": int(count), "right": int(right)}
            for count, total, right in tally[:, 1:].T.tolist()
            if count
        ],
    }


def _summaries(
    scorer: interface.Scorer,
    control: interface.Scorer,
    shard: datasets.Shard,
    smaller: knowledge.KnowledgeBase,
    larger: knowledge.KnowledgeBase,
    limit: int | None,
) -> dict[str, dict[str, float]]:
    """The top concept's F1 against the true answers, over the best that any concept has."""
    summarizer = summaries.Summarizer(smaller, np.ones(smaller.num_entities, bool))
    sizes, ratios = np.diff(larger.entailed_members.indptr), collections.defaultdict(list)
    for batch, easy, hard in batching.with_answers(shard, smaller, limit):
        degrees = [
            np.exp(mesh.unpadded(own.instances(batch), *easy.shape)) for own in (scorer, control)
        ]
        by_concept = mesh.unpadded(scorer.concepts(batch), len(easy), smaller.num_concepts)
        by_paper = [summaries.by_score(own, smaller)[0] for own in by_concept]
        for row, (known, truth) in enumerate(zip(easy, easy | hard, strict=True)):
            f1 = 2 * larger.entailed_types[truth].sum(axis=0) / (truth.sum() + sizes)
            if f1.any():
                tops = [
                    next(summarizer.describe(np.where(known, 1, own[row]), known.any()), None)
                    for own in degrees
                ]
                found = [f1[top.concept] if top else 0 for top in tops] + [f1[by_paper[row]]]
                ratios["stated" if known.any() else "unstated"].append(found / f1.max())
    names = ("summary", "traversal", "paper")
    return {
        kind: dict(zip(names, np.mean(own, axis=0).tolist(), strict=True)) | {"queries": len(own)}
        for kind, own in sorted(ratios.items())
    }
