"""Answers a query by moving fuzzy sets through its tree, with product logic.

A hop treats every edge as an independent chance to reach its target: certain for a known edge,
and at the predicted rate for a missing one. No compiled function depends on the query's shape.
"""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from lqac_jax import kernels, knowledge, mesh, models, queries, traversal
from lqac_jax.kernels import tiling
from lqac_jax.models import interface
from lqac_jax.models.propagation import calibration, links, rules, type_votes

# A predicted edge stays below this, so that it never ties with a known one.
_MOST_LIKELY = 0.9


def init(config: models.Propagation, kb: knowledge.KnowledgeBase) -> interface.Params:
    """Blank embeddings, no rules, and heads that leave their first guesses as they are."""
    return {
        "entities": jnp.zeros((mesh.padded_size(kb.num_entities), config.dim)),
        "relations": jnp.zeros((mesh.padded_size(2 * kb.num_relations), config.dim)),
        "rules": rules.none()._asdict(),
        "links": links.init(),
        "types": type_votes.init(),
        "calibration": calibration.init(),
    }


@dataclasses.dataclass(frozen=True, eq=False)
class Scorer:
    """Instance scores are calibrated probabilities."""

    config: models.Propagation
    params: interface.Params
    kb: knowledge.KnowledgeBase
    devices: jax.sharding.Mesh

    def instances(self, batch: queries.Queries) -> np.ndarray:
        shape = calibration.shape_features(batch.shape)

        def score(piece: queries.Queries) -> jax.Array:
            is_known = traversal.answers(self.kb, piece).toarray()
            weights, degrees = self.params["calibration"], self.degrees(piece)
            return calibration.log_probabilities(weights, degrees, is_known, shape)

        return _in_pieces(score, batch)

    def concepts(self, batch: queries.Queries) -> np.ndarray:
        """The chance that some answer is a known member."""
        rates = _in_pieces(lambda piece: _rates(self.degrees(piece)), batch)
        return _log_chances((self.kb.entailed_members @ rates.T).T)

    def types(self, batch: queries.Queries) -> np.ndarray:
        return _log_chances(self.type_predictor.by_entity(batch.anchors[:, 0]))

    def degrees(self, batch: queries.Queries) -> jax.Array:
        """(batch, entities): each query's fuzzy set, before calibration."""
        return jnp.asarray(queries.fold(batch.shape, _Propagate(self, batch)).degrees)

    @functools.cached_property
    def link_predictor(self) -> links.Predictor:
        return links.Predictor(self.params, self.kb, self.devices)

    @functools.cached_property
    def type_predictor(self) -> type_votes.Predictor:
        return type_votes.Predictor(np.asarray(self.params["types"]), self.kb)


def _in_pieces(score: Callable[[queries.Queries], jax.Array], batch: queries.Queries) -> np.ndarray:
    """Scores a few queries at a time, so that their sets stay in the cache."""
    size = tiling.tiles().pairs
    pieces = [score(batch[start : start + size]) for start in range(0, len(batch), size)]
    return np.concatenate(pieces)


class _Set(NamedTuple):
    degrees: jax.Array | np.ndarray
    named: np.ndarray | None = None  # Its members, where it is just the entities named.


@dataclasses.dataclass(frozen=True)
class _Propagate:
    scorer: Scorer
    batch: queries.Queries

    def anchors(self, slots: slice) -> _Set:
        named = self.batch.anchors[:, slots]
        degrees = np.zeros((len(named), self.scorer.kb.num_entities), np.float32)
        np.put_along_axis(degrees, named, 1, axis=1)
        return _Set(degrees, named)

    def concept(self, slot: int) -> _Set:
        return _Set(_chances(self.scorer.type_predictor.by_concept(self.batch.concepts[:, slot])))

    def hop(self, slot: int, source: _Set) -> _Set:
        relations, edges = self.batch.relations[:, slot], self.scorer.kb.edges
        rates = np.zeros(source.degrees.shape, np.float32)
        if source.named is not None and source.named.shape[1] == 1:
            members, strengths = source.named, np.ones(source.named.shape, np.float32)
            rates[*edges.follow(edges.find(members[:, 0], relations))] = np.inf
        else:
            degrees = np.asarray(source.degrees)
            members = self._leading_members(degrees, relations)
            strengths = np.take_along_axis(degrees, members, axis=1)
            for row, own, relation in zip(
                rates, np.asarray(_rates(degrees)), relations, strict=True
            ):
                sources, targets = edges.of_relation(relation)
                np.add.at(row, targets, own[sources])
        self._add_predicted(rates, members, strengths, relations)
        return _Set(_chances(rates))

    def intersection(self, operands: Sequence[_Set]) -> _Set:
        return _Set(functools.reduce(_both, (operand.degrees for operand in operands)))

    def union(self, operands: Sequence[_Set]) -> _Set:
        return _Set(functools.reduce(_either, (operand.degrees for operand in operands)))

    def complement(self, operand: _Set) -> _Set:
        return _Set(kernels.negation(operand.degrees))

    def _leading_members(self, degrees: np.ndarray, relations: np.ndarray) -> np.ndarray:
        """The members likeliest to miss an edge: by degree, and by how many they have already."""
        promise = np.zeros((len(degrees), len(self.scorer.params["entities"])), np.float32)
        promise[:, : degrees.shape[1]] = degrees
        for row, relation in zip(promise, relations.tolist(), strict=True):
            sources, counts = self.scorer.link_predictor.statistics.degrees(relation)
            row[sources] *= np.sqrt(1 + 3 * counts)
        promise[:, degrees.shape[1] :] = -1
        return np.asarray(_top(promise, min(self.scorer.config.members, degrees.shape[1])))

    def _add_predicted(
        self, rates: np.ndarray, members: np.ndarray, strengths: np.ndarray, relations: np.ndarray
    ) -> None:
        """Adds the members' missing edges. A pair that several queries need is predicted once."""
        rows, columns = np.nonzero(strengths > 1e-3 * strengths.max(axis=1, keepdims=True))
        asked = np.stack([members[rows, columns], relations[rows]])
        (sources, directed), places = np.unique(asked, axis=1, return_inverse=True)
        weights = np.zeros((len(sources), len(rates)), np.float32)
        weights[places.ravel(), rows] = strengths[rows, columns]
        start = 0
        for chunk in self.scorer.link_predictor.chunks(sources, directed):
            own = mesh.pad_rows(
                weights[start : start + chunk.num_pairs], len(chunk.shortlist), fill=0
            )
            expected = links.rates(self.scorer.params["links"], chunk.features)
            rates += np.asarray(_spread(own, expected, chunk.rest))[:, : rates.shape[1]]
            chances = -_MOST_LIKELY * np.expm1(-np.asarray(expected)[:, :-1] / _MOST_LIKELY)
            pairs, askers = own.nonzero()
            reached = -np.log1p(-own[pairs, askers][:, None] * chances[pairs])
            np.add.at(rates, (askers[:, None], chunk.shortlist[pairs]), reached)
            start += chunk.num_pairs


_both, _either = map(jax.jit, kernels.PRODUCT)


@jax.jit
def _rates(degrees: jax.Array) -> jax.Array:
    """Independent chances combine by adding these. Certainty is an infinite rate."""
    return -jnp.log1p(-degrees)


@jax.jit
def _chances(rates: jax.Array) -> jax.Array:
    return -jnp.expm1(-rates)


def _log_chances(rates: np.ndarray) -> np.ndarray:
    # log(1 - exp(-rate)), in the form that keeps small rates, or large ones, apart.
    with np.errstate(divide="ignore"):
        return np.where(rates < 1, np.log(-np.expm1(-rates)), np.log1p(-np.exp(-rates)))


@functools.partial(jax.jit, static_argnums=1)
def _top(scores: jax.Array, count: int) -> jax.Array:
    return jax.vmap(functools.partial(tiling.top_k, count=count))(scores)[1]


@jax.jit
def _spread(weights: jax.Array, expected: jax.Array, shares: jax.Array) -> jax.Array:
    """(queries, padded entities): the rates of the entities that are on no shortlist."""
    return (weights * expected[:, -1:]).T @ shares
