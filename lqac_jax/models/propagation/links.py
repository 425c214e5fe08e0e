"""For (source, relation) pairs, the chance of a missing edge to every entity.

Embeddings, tail counts and rules score all entities, which gives a shortlist and a first guess.
Three heads correct it: for each candidate, for all the rest, and for the pair as a whole.
"""

import dataclasses
import functools
from collections.abc import Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy import sparse

from lqac_jax import knowledge, mesh, ragged, sharded
from lqac_jax.kernels import tiling
from lqac_jax.models import interface
from lqac_jax.models.propagation import counts, embeddings, heads, rules

SHORTLIST = 64

_SIBLINGS = 16  # Known targets of the pair that a candidate is compared with.
_PEERS = 6  # Known sources of the candidate that the pair's source is compared with.
_EXCLUDED = -1e4
_UNSEEN = 0.1  # Added to how often an entity is a relation's target.
_MISSING_SHARE = 0.02  # Of a pair's edges: the first guess, before anything is fitted.
_NUM_PAIR_FEATURES = counts.NUM_FEATURES + counts.NUM_RELATION_FEATURES + 5
_NUM_CANDIDATE_FEATURES = counts.NUM_FEATURES + rules.NUM_FEATURES + 12


class Features(NamedTuple):
    """What the heads see of each pair.

    Attributes:
        log_shares: (pairs, shortlist + 1): the first guess, the last column for all the rest.
        candidates: (pairs, shortlist, features).
        pair: (pairs, features).
    """

    log_shares: jax.Array
    candidates: jax.Array
    pair: jax.Array


class Chunk(NamedTuple):
    """Some pairs' predictions. Rows past `num_pairs` are padding.

    Attributes:
        num_pairs: How many pairs are real.
        shortlist: (pairs, shortlist) entities.
        features: The heads' input.
        rest: (pairs, padded entities): shares among the entities that are not on the shortlist.
    """

    num_pairs: int
    shortlist: np.ndarray
    features: Features
    rest: jax.Array


def init() -> interface.Params:
    """Heads that leave the first guess as it is."""
    return {
        "candidate": heads.init(_NUM_CANDIDATE_FEATURES + _NUM_PAIR_FEATURES),
        "rest": heads.init(_NUM_PAIR_FEATURES),
        "count": heads.init(_NUM_PAIR_FEATURES),
    }


def candidate_inputs(features: Features) -> jax.Array:
    """(pairs, shortlist, features): each candidate's features beside its pair's."""
    pair = jnp.repeat(features.pair[:, None], features.candidates.shape[1], axis=1)
    return jnp.concatenate([features.candidates, pair], axis=-1)


def logits(params: interface.Params, features: Features) -> jax.Array:
    """(pairs, shortlist + 1): each candidate's logit, then the log of the number among the rest."""
    log_degree, _, _, by_roles, _ = features.pair.T[: counts.NUM_FEATURES]
    expected = jnp.log(_MISSING_SHARE * (jnp.expm1(log_degree) + jnp.exp(by_roles) / 100))
    expected += jnp.clip(heads.apply(params["count"], features.pair), -10, 5)
    shifts = [
        heads.apply(params["candidate"], candidate_inputs(features)),
        heads.apply(params["rest"], features.pair)[:, None],
    ]
    return features.log_shares + jnp.hstack(shifts) + expected[:, None]


def chances(logits: jax.Array, withheld: float | jax.Array) -> jax.Array:
    """The chance that each candidate is in the next batch of facts to become known.

    If `withheld` more batches are missing too, even a certain edge may be in one of those.
    """
    alone = jax.nn.sigmoid(logits)
    return alone / (1 + withheld * alone)


@dataclasses.dataclass(frozen=True, eq=False)
class Predictor:
    """Sparse look-ups run on the host; all that is of the size of the entities, on the devices."""

    params: interface.Params
    kb: knowledge.KnowledgeBase
    devices: jax.sharding.Mesh

    @functools.cached_property
    def statistics(self) -> counts.Statistics:
        return counts.Statistics(self.kb)

    def chunks(self, sources: np.ndarray, relations: np.ndarray) -> Iterator[Chunk]:
        """Predicts for the pairs, a few at a time, in order."""
        tiles, width = tiling.tiles(), len(self.params["entities"])
        size = min(tiles.pairs, max(32, tiles.cells * self.devices.size // width))
        size = size if len(sources) > size // 4 else size // 8
        size = mesh.batch_size(size, self.devices)
        for start in range(0, len(sources), size):
            pairs = [part[start : start + size] for part in (sources, relations)]
            yield self._chunk(len(pairs[0]), *(mesh.pad_rows(part, size) for part in pairs))

    @functools.cached_property
    def _rules(self) -> rules.Rules:
        return rules.Rules(**jax.device_get(self.params["rules"]))

    @functools.cached_property
    def _tables(self) -> tuple[jax.Array, jax.Array]:
        return self.params["entities"], self.params["relations"]

    @functools.cached_property
    def _norms(self) -> jax.Array:
        return _row_norms(self.devices, self.params["entities"])

    def _chunk(self, count: int, sources: np.ndarray, relations: np.ndarray) -> Chunk:
        edges, num_entities = self.kb.edges, self.kb.num_entities
        evidence = rules.apply(self._rules, edges, sources, relations)
        priors = self._priors(sources, relations, evidence)
        on_device, scores, rest = _shortlist(
            self.devices, *self._tables, sources, relations, priors, num_entities
        )
        shortlist = mesh.fetch(on_device)
        keys = np.arange(len(sources))[:, None] * num_entities + shortlist
        by_rules = np.log1p(100 * evidence.features[ragged.locate(evidence.keys, keys)])
        inverses = relations[:, None] ^ 1
        counted = (
            np.concatenate([self.statistics.describe(shortlist, inverses), by_rules], axis=-1),
            np.hstack(
                [
                    self.statistics.describe(sources, relations),
                    self.statistics.relations[relations],
                    by_rules[..., :2].max(axis=1),
                ]
            ),
            _some_targets(edges, sources, relations, _SIBLINGS),
            _some_targets(edges, shortlist, inverses, _PEERS),
        )
        pairs = sources, relations, on_device, scores
        features = _features(self.devices, *self._tables, self._norms, *pairs, *counted)
        return Chunk(count, shortlist, features, rest)

    def _priors(
        self, sources: np.ndarray, relations: np.ndarray, evidence: rules.Evidence
    ) -> jax.Array:
        """(pairs, padded entities): what is added to the embeddings' scores."""
        edges, tails = self.kb.edges, self._tail_priors[relations ^ 1].tocoo()
        direct, best_path = np.log1p(100 * evidence.features[:-1, :2].T)
        entries = [
            (*tails.coords, tails.data),
            (*np.divmod(evidence.keys, self.kb.num_entities), direct + best_path / 2),
            (np.arange(len(sources)), sources, self._self_priors[relations // 2]),
            (*edges.follow(edges.find(sources, relations)), _EXCLUDED),
        ]
        return sharded.dense(self.devices, entries, (len(sources), len(self.params["entities"])))

    @functools.cached_property
    def _tail_priors(self) -> sparse.csr_array:
        """(directed relations, entities): for being the source of that many edges."""
        return (self.kb.edges.degrees.T / np.float32(_UNSEEN)).log1p() / 2

    @functools.cached_property
    def _self_priors(self) -> np.ndarray:
        """Embeddings put an entity near itself, but few relations link one to itself."""
        starts, relations, tails = self.kb.entailed_facts.T
        loops, sizes = np.bincount(relations, starts == tails), np.bincount(relations)
        priors = np.full(self.kb.num_relations, _EXCLUDED, np.float32)
        priors[np.flatnonzero(loops)] = np.log(loops[loops > 0] / sizes[loops > 0])
        return priors


def _some_targets(
    edges: knowledge.Edges, sources: np.ndarray, relations: np.ndarray, most: int
) -> np.ndarray:
    """(..., most): known targets, evenly spread over each pair's; -1 where it has none."""
    groups = edges.find(sources, relations)[..., None]
    places = edges.targets.indptr[groups] + np.arange(most) * edges.sizes[groups] // most
    return np.where(groups >= 0, edges.targets.indices.take(places, mode="clip"), -1)


@sharded.step((mesh.TABLE,), mesh.TABLE)
def _row_norms(table: jax.Array) -> jax.Array:
    return jnp.linalg.norm(table, axis=1) + 1e-9


@sharded.step(
    (mesh.TABLE, mesh.TABLE, mesh.BATCH, mesh.BATCH, mesh.SETS, mesh.WHOLE),
    (mesh.BATCH, mesh.BATCH, mesh.SETS),
    donate=4,
)
def _shortlist(
    entities: jax.Array,
    relation_table: jax.Array,
    sources: jax.Array,
    relations: jax.Array,
    priors: jax.Array,
    num_entities: jax.Array,
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """The best candidates; their scores and the rest's; and the shares within the rest."""
    source, relation = sharded.rows(entities, sources), sharded.rows(relation_table, relations)
    scores = jnp.inner(embeddings.product(source, relation), entities) + priors
    scores = sharded.real(scores, num_entities, 3 * _EXCLUDED)
    best, shortlist = sharded.top_k(scores, SHORTLIST)
    floor = best.min(axis=1, keepdims=True)  # Slicing `best` would turn the search into a sort.
    # Ties with the last of the shortlist are left out too: dropping them is cheaper than a scatter.
    is_rest = (scores < floor) & (scores > _EXCLUDED / 2)
    weights = jnp.where(is_rest, jnp.exp(jnp.maximum(scores - floor, -25)), 0)
    total = sharded.total(weights)[:, None] + 1e-20
    shortlist = jnp.minimum(shortlist, num_entities - 1)
    return shortlist, jnp.hstack([best, floor + jnp.log(total)]), weights / total


@sharded.step((mesh.TABLE,) * 3 + (mesh.BATCH,) * 8, mesh.BATCH)
def _features(
    entities: jax.Array,
    relation_table: jax.Array,
    norms: jax.Array,
    sources: jax.Array,
    relations: jax.Array,
    shortlist: jax.Array,
    scores: jax.Array,
    counted: jax.Array,
    pair_counted: jax.Array,
    siblings: jax.Array,
    peers: jax.Array,
) -> Features:
    def with_norms(ids: jax.Array) -> tuple[jax.Array, jax.Array]:
        return sharded.rows(entities, ids), sharded.rows(norms, ids)

    def cosines(first: tuple[jax.Array, ...], second: tuple[jax.Array, ...]) -> jax.Array:
        products = jnp.einsum("pad,pbd->pab", first[0], second[0])
        return products / (first[1][:, :, None] * second[1][:, None])

    own, listed = with_norms(sources[:, None]), with_norms(shortlist)
    source, targets = own[0][:, 0], listed[0]
    forward = embeddings.product(source, sharded.rows(relation_table, relations))
    backward = embeddings.conjugate(sharded.rows(relation_table, relations ^ 1))
    backward = embeddings.product(source, backward)
    raw, reverse = (jnp.einsum("pcd,pd->pc", targets, point) for point in (forward, backward))
    to_siblings = cosines(listed, with_norms(siblings)) * (siblings >= 0)[:, None]
    to_peers = cosines(with_norms(peers.reshape(len(peers), -1)), own)
    to_peers = to_peers.reshape(peers.shape) * (peers >= 0)
    total = jax.nn.logsumexp(scores, axis=1, keepdims=True)
    shares = scores - total
    bounded = jnp.maximum(shares, -30)
    columns = [
        bounded[:, :-1],
        jnp.broadcast_to(jnp.log1p(jnp.arange(SHORTLIST, dtype=float)), raw.shape),
        shortlist == sources[:, None],
        cosines(listed, own)[..., 0],
        *(part for own in (raw, reverse) for part in (own, own - own.max(axis=1, keepdims=True))),
        *(part for own in (to_siblings, to_peers) for part in (own.mean(-1), own.max(-1))),
    ]
    pair = [pair_counted, bounded[:, :1], bounded[:, -1:], jnp.maximum(total, -30)]
    return Features(shares, jnp.dstack([*columns, counted]), jnp.hstack(pair))
