"""Answers a query by moving fuzzy sets through its tree, with product logic.

A hop treats every edge as an independent chance to reach its target: certain for a known edge,
and at the predicted rate for a missing one. The sets stay on the devices, and no compiled function
depends on the query's shape.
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

from lqac_jax import kernels, knowledge, mesh, models, queries, sharded, traversal
from lqac_jax.kernels import tiling
from lqac_jax.models import dense, interface
from lqac_jax.models.propagation import calibration, constraints, known, links, rules, type_votes

# A predicted edge stays below this, so that it never ties with a known one.
_MOST_LIKELY = 0.98


def init(config: models.Propagation, kb: knowledge.KnowledgeBase) -> interface.Params:
    """Blank embeddings, and all else `unfitted`."""
    return unfitted() | {
        "entities": jnp.zeros((mesh.padded_size(kb.num_entities), config.dim)),
        "relations": jnp.zeros((mesh.padded_size(2 * kb.num_relations), config.dim)),
    }


def unfitted() -> interface.Params:
    """No rules, and heads that leave their first guesses as they are."""
    return {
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
    devices: mesh.Mesh
    withheld: float = 0.0

    def instances(self, batch: queries.Queries) -> jax.Array:
        def score(piece: queries.Queries) -> jax.Array:
            weights = self.params["calibration"]
            return calibration.log_probabilities(self.devices, weights, *self._raw(piece))

        return self._in_pieces(score, batch)

    def concepts(self, batch: queries.Queries) -> np.ndarray:
        """The chance that some answer is a known member, or would be one by a range."""

        def score(piece: queries.Queries) -> np.ndarray:
            found, count = self._fold(piece), self.kb.num_concepts
            rates, in_all = mesh.fetch(
                _concept_rates(self.devices, self._members, found.degrees(), num_concepts=count)
            )
            if found.types is not None:
                rates = np.where(found.types.toarray(), in_all[:, None], rates)
            return _log_chances(rates)

        return self._in_pieces(score, batch)[: len(batch)]

    def types(self, batch: queries.Queries) -> np.ndarray:
        rates = self.type_predictor.by_entity(batch.anchors[:, 0])
        rates[*self.constraints.barred_types(batch.anchors[:, 0]).nonzero()] = 0
        return _log_chances(rates)

    def degrees(self, batch: queries.Queries) -> np.ndarray:
        """(batch, entities): each query's fuzzy set, before calibration."""
        sets = self._in_pieces(lambda piece: self._fold(piece).degrees(), batch)
        return mesh.unpadded(sets, len(batch), self.kb.num_entities)

    def calibration_inputs(self, batch: queries.Queries) -> tuple[np.ndarray, np.ndarray]:
        """Those of `calibration.inputs`, on the host and padded."""

        def inputs(piece: queries.Queries) -> tuple[np.ndarray, np.ndarray]:
            return mesh.fetch(calibration.inputs(self.devices, *self._raw(piece)))

        return self._in_pieces(inputs, batch)

    @functools.cached_property
    def link_predictor(self) -> links.Predictor:
        return links.Predictor(self.params, self.kb, self.devices)

    @functools.cached_property
    def type_predictor(self) -> type_votes.Predictor:
        return type_votes.Predictor(np.asarray(self.params["types"]), self.kb)

    @functools.cached_property
    def constraints(self) -> constraints.Constraints:
        return constraints.Constraints(self.kb)

    @functools.cached_property
    def edges(self) -> known.Entries:
        return known.edges(self.kb.edges, self.devices)

    @functools.cached_property
    def _members(self) -> known.Entries:
        return known.members(self.kb.entailed_members, self.devices)

    def _fold(self, batch: queries.Queries) -> _Set:
        return queries.fold(batch.shape, _Propagate(self, batch))

    def _raw(self, batch: queries.Queries) -> tuple[interface.Scores, ...]:
        """The arguments of `calibration.inputs`."""
        found = self._fold(batch)
        degrees, answers = found.degrees(), traversal.answers(self.kb, batch).tocoo()
        is_known = sharded.dense(self.devices, [(*answers.coords, 1)], degrees.shape)
        ways = np.full(len(batch), found.ways, np.float32)
        return degrees, ways, is_known, calibration.shape_features(batch.shape)

    def _in_pieces(self, score: Callable[[queries.Queries], Any], batch: queries.Queries) -> Any:
        """Scores a few queries at a time, so that their sets stay in the cache."""
        batch = dense.padded(batch, self.devices)
        size = mesh.batch_size(tiling.tiles().pairs, self.devices)
        if len(batch) <= size:
            return score(batch)
        pieces = [batch[start : start + size] for start in range(0, len(batch), size)]
        # One piece's look-ups overlap another's products. Several devices must be called in order.
        with concurrent.futures.ThreadPoolExecutor(2 if self.devices.size == 1 else 1) as pool:
            parts = pool.map(score, pieces)
            return jax.tree.map(lambda *own: own[0].__array_namespace__().concat(own), *parts)


class _Set(NamedTuple):
    degrees: Callable[[], jax.Array]  # A hop from one entity never needs them.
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
        return _Set(lambda: self._dense((np.arange(len(named))[:, None], named, 1)), named)

    def concept(self, slot: int) -> _Set:
        concepts, rates = self.batch.concepts[:, slot], np.zeros(self._shape, np.float32)
        rates[:, : self.scorer.kb.num_entities] = self.scorer.type_predictor.by_concept(concepts)
        rates[*self.scorer.constraints.barred_members(concepts).nonzero()] = 0
        degrees = mesh.place(-np.expm1(-rates), mesh.SETS, self._devices)
        return _Set(lambda: degrees, concepts=concepts)

    def hop(self, slot: int, source: _Set) -> _Set:
        relations, kb = self.batch.relations[:, slot], self.scorer.kb
        if (named := source.named) is not None and named.shape[1] == 1:
            groups, certain = kb.edges.find(named[:, 0], relations), np.ones(named.shape)
            rates = self._predicted(lambda _: (named, certain), relations)
            stated = self._dense((*kb.edges.follow(groups), np.inf))
            degrees, predicted = _from_anchor(self._devices, rates, stated)
            ways = mesh.fetch(predicted) + (groups >= 0)
        else:
            sets, edges = source.degrees(), self.scorer.edges
            leading = functools.partial(self._leading_members, sets)
            first, onward = leading(relations)
            rates = self._predicted(
                lambda own: first if own is relations else leading(own)[0], relations
            )
            degrees, predicted = _from_set(self._devices, rates, edges, sets, relations)
            ways = mesh.fetch(predicted) + onward
        types = kb.target_types[relations] if kb.ontology else None
        return _Set(lambda: degrees, types=types, ways=np.minimum(source.ways, ways))

    def intersection(self, operands: Sequence[_Set]) -> _Set:
        ranges = [operand.types for operand in operands if operand.types is not None]
        types = functools.reduce(operator.add, ranges) if ranges else None

        def needed(operand: _Set) -> jax.Array:
            """A concept that another operand's range implies is no further condition."""
            if types is None or operand.concepts is None:
                return operand.degrees()
            is_implied = types[np.arange(len(self.batch)), operand.concepts]
            return jnp.where(is_implied[:, None], np.float32(1), operand.degrees())

        degrees = functools.reduce(_both, map(needed, operands))
        ways = functools.reduce(np.minimum, (operand.ways for operand in operands))
        return _Set(lambda: degrees, types=types, ways=ways)

    def union(self, operands: Sequence[_Set]) -> _Set:
        degrees = functools.reduce(_either, (operand.degrees() for operand in operands))
        return _Set(lambda: degrees, ways=sum(operand.ways for operand in operands))

    def complement(self, operand: _Set) -> _Set:
        degrees = _complement(self._devices, operand.degrees(), self.scorer.kb.num_entities)
        return _Set(lambda: degrees)

    @property
    def _devices(self) -> mesh.Mesh:
        return self.scorer.devices

    @property
    def _shape(self) -> tuple[int, int]:
        return len(self.batch), len(self.scorer.params["entities"])

    def _dense(self, *entries: sharded.Entries) -> jax.Array:
        return sharded.dense(self._devices, entries, self._shape)

    def _leading_members(
        self, sets: jax.Array, relations: np.ndarray
    ) -> tuple[tuple[np.ndarray, np.ndarray], np.ndarray]:
        """The members to predict from and their degrees; and the total degree of the sources."""
        counts = self.scorer.kb.edges.degrees.T[relations].tocoo()
        counts = self._dense((*counts.coords, counts.data))
        members, strengths, onward = mesh.fetch(
            _leading(self._devices, sets, counts, count=self.scorer.config.members)
        )
        return (np.minimum(members, self.scorer.kb.num_entities - 1), strengths), onward

    def _predicted(
        self,
        leading: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]],
        relations: np.ndarray,
    ) -> jax.Array:
        """The rates of the missing edges. An edge is at least as likely as any that implies it."""
        barred = self.scorer.constraints.barred_targets

        def rates(own: np.ndarray, wanted: np.ndarray) -> jax.Array:
            members, strengths = leading(own)
            strengths = strengths * wanted[:, None]
            if not self.scorer.kb.disjoint.nnz:
                return self._missing_edges(members, strengths, own)
            strengths *= ~barred(own ^ 1)[np.arange(len(own))[:, None], members].toarray()
            allowed = 1 - self._dense((*barred(own).nonzero(), 1))
            return self._missing_edges(members, strengths, own) * allowed

        rounds = self.scorer.constraints.implying(relations)
        return functools.reduce(jnp.maximum, (rates(*own) for own in rounds))

    def _missing_edges(
        self, members: np.ndarray, strengths: np.ndarray, relations: np.ndarray
    ) -> jax.Array:
        """A pair that several queries need is predicted once."""
        rows, columns = np.nonzero(strengths > 1e-3 * strengths.max(axis=1, keepdims=True))
        asked = np.stack([members[rows, columns], relations[rows]])
        (sources, directed), places = np.unique(asked, axis=1, return_inverse=True)
        weights = np.zeros((len(sources), len(members)), np.float32)
        weights[places.ravel(), rows] = strengths[rows, columns]
        rates, listed, start = self._dense(), list[sharded.Entries](), 0
        heads, withheld = self.scorer.params["links"], self.scorer.withheld
        for chunk in self.scorer.link_predictor.chunks(sources, directed):
            own = weights[start : start + chunk.num_pairs]
            own = mesh.pad_rows(own, len(chunk.shortlist), fill=0)
            rates, chances = _spread(
                self._devices, rates, own, chunk.features, chunk.rest, heads, withheld
            )
            pairs, askers = own.nonzero()
            reached = -np.log1p(-own[pairs, askers][:, None] * mesh.fetch(chances)[pairs])
            listed.append((askers[:, None], chunk.shortlist[pairs], reached))
            start += chunk.num_pairs
        return sharded.dense(self._devices, listed, rates)


_both, _either = map(jax.jit, kernels.PRODUCT)


def _rates(degrees: jax.Array) -> jax.Array:
    """Independent chances combine by adding these. Certainty is an infinite rate."""
    return -jnp.log1p(-degrees)


def _log_chances(rates: np.ndarray) -> np.ndarray:
    # log(1 - exp(-rate)), in the form that keeps small rates, or large ones, apart.
    with np.errstate(divide="ignore"):
        return np.where(rates < 1, np.log(-np.expm1(-rates)), np.log1p(-np.exp(-rates)))


@sharded.step((mesh.SETS, mesh.WHOLE), mesh.SETS)
def _complement(degrees: jax.Array, num_entities: jax.Array) -> jax.Array:
    return sharded.real(kernels.negation(degrees), num_entities)


@sharded.step((mesh.SETS, mesh.SETS), (mesh.SETS, mesh.BATCH), donate=0)
def _from_anchor(predicted: jax.Array, stated: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The set that these rates give, and the total of the predicted ones."""
    return -jnp.expm1(-predicted - stated), sharded.total(predicted)


@sharded.step((mesh.SETS, mesh.TABLE, mesh.SETS, mesh.BATCH), (mesh.SETS, mesh.BATCH), donate=0)
def _from_set(
    predicted: jax.Array, edges: known.Entries, sets: jax.Array, relations: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """Like `_from_anchor`, with the rates that the known edges carry from the sets."""
    rates = known.follow(edges, sets, relations, predicted, _rates)
    return -jnp.expm1(-rates), sharded.total(predicted)


@sharded.step((mesh.SETS, mesh.SETS), mesh.BATCH)
def _leading(degrees: jax.Array, counts: jax.Array, *, count: int) -> tuple[jax.Array, ...]:
    """The members likeliest to miss an edge: by degree, and by how many they have already."""
    size = degrees.shape[1]
    # Ties are broken by a hash of the entity, so that the choice does not depend on the mesh.
    luck = (sharded.numbers(size).astype(jnp.uint32) * jnp.uint32(0x9E3779B1)) * 2.0**-42
    _, members = sharded.top_k(degrees * jnp.sqrt(1 + 3 * counts) * (1 + luck[None]), count)
    strengths = jax.vmap(sharded.rows)(degrees, members)
    return members, strengths, sharded.total(jnp.where(counts > 0, degrees, 0))


@sharded.step(
    (mesh.SETS, mesh.BATCH, mesh.BATCH, mesh.SETS, mesh.WHOLE, mesh.WHOLE),
    (mesh.SETS, mesh.BATCH),
    donate=0,
)
def _spread(
    rates: jax.Array,
    weights: jax.Array,
    features: links.Features,
    rest: jax.Array,
    heads: interface.Params,
    withheld: jax.Array,
) -> tuple[jax.Array, jax.Array]:
    """Adds each query's rates for the entities on no shortlist; gives the shortlists' chances."""
    logits = links.logits(heads, features)
    unlisted = (weights * jnp.exp(logits[:, -1:])).T @ rest
    if axis := sharded.data_axis():
        unlisted = jax.lax.psum_scatter(unlisted, axis, tiled=True)
    return rates + unlisted, _MOST_LIKELY * links.chances(logits[:, :-1], withheld)


@sharded.step((mesh.TABLE, mesh.SETS), mesh.BATCH)
def _concept_rates(
    members: known.Entries, degrees: jax.Array, *, num_concepts: int
) -> tuple[jax.Array, jax.Array]:
    """(batch, concepts): the rate of an answer in each; and (batch,), that of any answer."""
    rates = _rates(degrees)
    return known.by_concept(members, rates, num_concepts), sharded.total(rates)
