"""Measures what the paper's tables need of a scorer, scoring each query once for each task."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import stats

from lqac_jax import axioms, datasets, knowledge, mesh, naming, queries, ranking
from lqac_jax.comparing import settings
from lqac_jax.models import interface

# The case is a query of the paper's shape if there is one, with so many true concepts at most.
_CASE_SHAPE, _CASE_SIZE = "pi", 8


def measure(
    scorer: interface.Scorer, data: datasets.Dataset, config: settings.Comparison
) -> dict[str, Any]:
    """Figures as in `evaluation.evaluate`, and the order among each query's true concepts."""
    shards, kb = data.shards(config.split), data.knowledge.up_to("train")
    study = _Study(scorer, shards, data.knowledge.up_to(config.split))
    results: dict[str, Any] = {
        "instance": ranking.measure(scorer, shards, "instance", kb, config.limit("instance")),
        "concept": ranking.measure(
            study, shards, "concept", kb, config.limit("concept"), study.observe
        ),
    }
    counts = {
        task: {
            shape: len(ranking.rankable(shard, task, config.limit(task)))
            for shape, shard in shards.items()
        }
        for task in datasets.TASKS
    }
    return results | {
        "queries": counts,
        "unanswerable": {task: ranking.unanswered(results[task], counts[task]) for task in counts},
        "specificity": study.means(),
        "case": study.case(),
    }


def specificity(scores: np.ndarray, sizes: np.ndarray) -> dict[str, float]:
    """How far one query's true concepts are scored from the smallest to the largest.

    `first` is the chance that the best scored is a smallest, if ties are broken at random, and
    `chance` is that for equal scores. `pairs` is the share of the pairs of unequal size in which
    the smaller scores higher; a tie counts half. Not all sizes may be equal.

    >>> specificity(np.array([0.9, 0.9, 0.1, 0.0]), np.array([2, 5, 5, 9]))
    {'first': 0.5, 'chance': 0.25, 'pairs': 0.9}
    """
    is_smallest, lead = sizes == sizes.min(), 0.0
    if by_score := _unequal_pairs(scores):  # Somers' D, by way of Kendall's tau-b: n log n.
        tau = stats.kendalltau(scores, -sizes, method="asymptotic" if len(sizes) > 2 else "exact")
        lead = tau.statistic * (by_score / _unequal_pairs(sizes)) ** 0.5
    return {
        "first": float(is_smallest[scores == scores.max()].mean()),
        "chance": float(is_smallest.mean()),
        "pairs": round(float(1 + lead) / 2, 12),
    }


def _unequal_pairs(values: np.ndarray) -> int:
    return int(len(values) ** 2 - (np.unique_counts(values).counts ** 2).sum()) // 2


@dataclasses.dataclass
class _Study:
    """Stands in for a scorer, to see the concept scores that are being ranked anyway."""

    scorer: interface.Scorer
    shards: Mapping[str, datasets.Shard]
    truth: knowledge.KnowledgeBase

    def __post_init__(self) -> None:
        self.devices = self.scorer.devices
        self.instances, self.types = self.scorer.instances, self.scorer.types
        self._sizes = np.diff(self.truth.entailed_members.indptr)
        self._figures: list[dict[str, float]] = []
        self._cases: dict[tuple[bool, int, str, int], tuple[np.ndarray, np.ndarray]] = {}

    def concepts(self, batch: queries.Queries) -> interface.Scores:
        self._scores = self.scorer.concepts(batch)
        return self._scores

    def observe(self, shape: str, rows: np.ndarray, _: np.ndarray) -> None:
        if shape not in queries.POSITIVE_SHAPES:  # With negation, an easy answer may be false.
            return
        scores = mesh.unpadded(self._scores, len(rows), self.truth.num_concepts)
        scores = np.where(np.isnan(scores), -np.inf, scores)
        for row, own in zip(rows.tolist(), scores, strict=True):
            parts = self.shards[shape].answers["concept"]
            true = np.concatenate([knowledge.row(part, row) for part in parts])
            if not np.ptp(self._sizes[true]):
                continue
            self._figures.append(specificity(own[true], self._sizes[true]))
            if len(true) <= _CASE_SIZE:
                self._cases[shape != _CASE_SHAPE, -len(true), shape, row] = true, own[true]

    def means(self) -> dict[str, float] | None:
        if not self._figures:
            return None
        names = self._figures[0]
        means = {name: float(np.mean([own[name] for own in self._figures])) for name in names}
        return means | {"queries": len(self._figures)}

    def case(self) -> dict[str, Any] | None:
        """One query, chosen by the data alone, with the rank of each of its true concepts."""
        if not self._cases:
            return None
        *_, shape, row = chosen = min(self._cases)
        (true, scores), names = self._cases[chosen], self.truth.names
        sizes = self._sizes[true]
        return {
            "query": str(naming.unbind(self.shards[shape].batch[row : row + 1], names)),
            "concepts": [
                {
                    "concept": axioms.shown(names.concepts, int(true[place])),
                    "members": int(sizes[place]),
                    "expected": 1 + int((sizes < sizes[place]).sum()),
                    "predicted": 1 + int((scores > scores[place]).sum()),
                }
                for place in np.argsort(sizes, kind="stable")
            ],
        }
