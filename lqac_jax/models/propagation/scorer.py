"""Answers a query by moving fuzzy sets through its tree, with product logic.

A hop treats every edge as an independent chance to reach its target: certain for a known edge,
and at the predicted rate for a missing one. No compiled function depends on the query's shape.
"""

import concurrent.futures
import dataclasses
import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy import sparse

from lqac_jax import kernels, knowledge, mesh, models, queries, traversal
from lqac_jax.kernels import tiling
from lqac_jax.models import interface
from lqac_jax.models.propagation import calibration, constraints, links, rules, type_votes

# A predicted edge stays below this, so that it never ties with a known one.
_MOST_LIKELY = 0.98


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
    """Instance scores are calibrated probabilities. `withheld` is that of `links.chances`."""

    config: models.Propagation
    params: interface.Params
    kb: knowledge.KnowledgeBase
    devices: jax.sharding.Mesh
    withheld: float = 0.0

    def instances(self, batch: queries.Queries) -> np.ndarray:
        def score(piece: queries.Queries) -> jax.Array:
            return calibration.log_probabilities(self.params["calibration"], *self._raw(piece))

        return self._in_pieces(score, batch)

    def concepts(self, batch: queries.Queries) -> np.ndarray:
        """The chance that some answer is a known member, or would be one by a range."""

        def score(piece: queries.Queries) -> np.ndarray:
            found = self._fold(piece)
            rates = np.asarray(_rates(found.degrees))
            by_concept = (self.kb.entailed_members @ rates.T).T
            if found.types is not None:
                rows, concepts = found.types.nonzero()
                by_concept[rows, concepts] = rates.sum(axis=1)[rows]
            return _log_chances(by_concept)

        return self._in_pieces(score, batch)

    def types(self, batch: queries.Queries) -> np.ndarray:
        rates = self.type_predictor.by_entity(batch.anchors[:, 0])
        rates[*self.constraints.barred_types(batch.anchors[:, 0]).nonzero()] = 0
        return _log_chances(rates)

    def degrees(self, batch: queries.Queries) -> np.ndarray:
        """(batch, entities): each query's fuzzy set, before calibration."""
        return self._in_pieces(lambda piece: self._fold(piece).degrees, batch)

    def calibration_inputs(self, batch: queries.Queries) -> tuple[np.ndarray, np.ndarray]:
        return self._in_pieces(lambda piece: calibration.inputs(*self._raw(piece)), batch)

    @functools.cached_property
    def link_predictor(self) -> links.Predictor:
        return links.Predictor(self.params, self.kb, self.devices)

    @functools.cached_property
    def type_predictor(self) -> type_votes.Predictor:
        return type_votes.Predictor(np.asarray(self.params["types"]), self.kb)

    @functools.cached_property
    def constraints(self) -> constraints.Constraints:
        return constraints.Constraints(self.kb)

    def _fold(self, batch: queries.Queries) -> "_Set":
        return queries.fold(batch.shape, _Propagate(self, batch))

    def _raw(self, batch: queries.Queries) -> tuple[interface.Scores, ...]:
        """The arguments of `calibration.inputs`."""
        found, is_known = self._fold(batch), traversal.answers(self.kb, batch).toarray()
        ways = np.full(len(batch), found.ways, np.float32)
        return found.degrees, ways, is_known, calibration.shape_features(batch.shape)

    def _in_pieces(self, score: Callable[[queries.Queries], Any], batch: queries.Queries) -> Any:
        """Scores a few queries at a time, so that their sets stay in the cache."""
        size = tiling.tiles().pairs
        pieces = [batch[start : start + size] for start in range(0, len(batch), size)]
        # One piece's look-ups overlap another's products. Several devices must be called in order.
        with concurrent.futures.ThreadPoolExecutor(2 if self.devices.size == 1 else 1) as pool:
            return jax.tree.map(lambda *parts: np.concatenate(parts), *pool.map(score, pieces))


class _Set(NamedTuple):
    degrees: jax.Array | np.ndarray
    named: np.ndarray | None = None  # Its members, where it is just the entities named.
    concepts: np.ndarray | None = None  # For each query, the concept that it is.
    types: sparse.csr_array | None = None  # (batch, concepts): what ranges make of any member.
    ways: np.ndarray | float = np.inf  # (batch,): at least the chance that it has a member.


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
        concepts = self.batch.concepts[:, slot]
        rates = self.scorer.type_predictor.by_concept(concepts)
        rates[*self.scorer.constraints.barred_members(concepts).nonzero()] = 0
        return _Set(_chances(rates), concepts=concepts)

    def hop(self, slot: int, source: _Set) -> _Set:
        relations, kb = self.batch.relations[:, slot], self.scorer.kb
        is_anchor = source.named is not None and source.named.shape[1] == 1
        degrees, anchors = np.asarray(source.degrees), source.named if is_anchor else None
        # An edge is at least as likely as any that implies it.
        rounds = self.scorer.constraints.implying(relations)
        rates = functools.reduce(
            np.maximum, (self._predicted(degrees, anchors, *own) for own in rounds)
        )
        starts = map(self.scorer.link_predictor.statistics.degrees, relations.tolist())
        onward = [own[sources].sum() for own, (sources, _) in zip(degrees, starts, strict=True)]
        ways = np.minimum(source.ways, rates.sum(axis=1) + onward)
        if anchors is not None:
            rates[*kb.edges.follow(kb.edges.find(anchors[:, 0], relations))] = np.inf
        else:
            for row, own, relation in zip(
                rates, np.asarray(_rates(degrees)), relations, strict=True
            ):
                sources, targets = kb.edges.of_relation(relation)
                np.add.at(row, targets, own[sources])
        types = kb.target_types[relations] if kb.ontology else None
        return _Set(_chances(rates), types=types, ways=ways)

    def intersection(self, operands: Sequence[_Set]) -> _Set:
        ranges = [operand.types for operand in operands if operand.types is not None]
        types = functools.reduce(operator.add, ranges) if ranges else None

        def needed(operand: _Set) -> jax.Array | np.ndarray:
            """A concept that another operand's range implies is no further condition."""
            if types is None or operand.concepts is None:
                return operand.degrees
            is_implied = types[np.arange(len(self.batch)), operand.concepts]
            return np.where(is_implied[:, None], np.float32(1), operand.degrees)

        ways = functools.reduce(np.minimum, (operand.ways for operand in operands))
        return _Set(functools.reduce(_both, map(needed, operands)), types=types, ways=ways)

    def union(self, operands: Sequence[_Set]) -> _Set:
        degrees = functools.reduce(_either, (operand.degrees for operand in operands))
        return _Set(degrees, ways=sum(operand.ways for operand in operands))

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

    def _predicted(
        self,
        degrees: np.ndarray,
        anchors: np.ndarray | None,
        relations: np.ndarray,
        wanted: np.ndarray,
    ) -> np.ndarray:
        """(batch, entities): the rates of the missing edges from the sets in the `wanted` rows."""
        members = self._leading_members(degrees, relations) if anchors is None else anchors
        strengths = np.take_along_axis(degrees, members, axis=1) * wanted[:, None]
        if not self.scorer.kb.disjoint.nnz:
            return self._missing_edges(members, strengths, relations)
        barred = self.scorer.constraints.barred_targets
        strengths *= ~np.take_along_axis(barred(relations ^ 1).toarray(), members, axis=1)
        return self._missing_edges(members, strengths, relations) * ~barred(relations).toarray()

    def _missing_edges(
        self, members: np.ndarray, strengths: np.ndarray, relations: np.ndarray
    ) -> np.ndarray:
        """A pair that several queries need is predicted once."""
        rates = np.zeros((len(members), self.scorer.kb.num_entities), np.float32)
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
            logits = links.logits(self.scorer.params["links"], chunk.features)
            chances, unlisted = jax.device_get(
                _spread(own, logits, chunk.rest, self.scorer.withheld)
            )
            rates += unlisted[:, : rates.shape[1]]
            pairs, askers = own.nonzero()
            reached = -np.log1p(-own[pairs, askers][:, None] * chances[pairs])
            np.add.at(rates, (askers[:, None], chunk.shortlist[pairs]), reached)
            start += chunk.num_pairs
        return rates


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
def _spread(
    weights: jax.Array, logits: jax.Array, rest: jax.Array, withheld: float
) -> tuple[jax.Array, jax.Array]:
    """The shortlists' chances, and each query's rates for the entities that are on no shortlist."""
    unlisted = (weights * jnp.exp(logits[:, -1:])).T @ rest
    return _MOST_LIKELY * links.chances(logits[:, :-1], withheld), unlisted
