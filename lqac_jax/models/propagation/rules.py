"""Path rules of one or two edges, mined from the facts, as evidence for a missing edge.

A rule says: `first(h, m)` and `second(m, t)` suggest `relation(h, t)`. Its confidence is the share
of such paths that the relation does join, among sources that have the relation at all.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from lqac_jax import knowledge, ragged

MAX_RULES = 2**15
NUM_FEATURES = 4

_FAN_OUT = 64  # A path through a wider group says little, and would cost much.
_DIRECT_FAN_OUT = 4_096
_SAMPLED_EDGES = 1_000
_SOURCES_AT_ONCE = 2**14  # Their paths are in memory together.
_SMOOTHING = 5
_MIN_CONFIDENCE = 0.01
_NO_EDGE = -1


class Rules(NamedTuple):
    """`MAX_RULES` rows, sorted. Padding has relation -1; a one-edge rule has `second` -1."""

    relation: np.ndarray
    first: np.ndarray
    second: np.ndarray
    confidence: np.ndarray


class Evidence(NamedTuple):
    """What the rules say of the candidates that they reach.

    Attributes:
        keys: `row * entities + candidate`, ascending.
        features: For each key: the best one-edge confidence; the best and the summed two-edge
            confidence; the number of two-edge paths. A last row of zeros serves all other keys.
    """

    keys: np.ndarray
    features: np.ndarray


def none() -> Rules:
    """No rules."""
    return _padded(np.empty((0, 3), int), np.empty(0))


def mine(edges: knowledge.Edges) -> Rules:
    """The rules with the most support."""
    ends, links = _links(edges)
    has = edges.degrees.sign().T.tocsr()
    rules, support, bodies = (
        np.concatenate(parts)
        for parts in zip(
            _one_edge_rules(edges, links, has),
            _two_edge_rules(edges, ends, links, has),
            strict=True,
        )
    )
    confidence = np.minimum(support / (bodies + _SMOOTHING), 0.99)
    good = np.flatnonzero((support >= 2) & (confidence >= _MIN_CONFIDENCE))
    best = good[np.argsort(-(support * confidence)[good], kind="stable")[:MAX_RULES]]
    return _padded(rules[best], confidence[best])


def apply(
    rules: Rules, edges: knowledge.Edges, sources: np.ndarray, relations: np.ndarray
) -> Evidence:
    """Follows every rule for `relations[i]` from `sources[i]`."""
    rows, groups = _groups_of(edges, sources)
    heads = rules.relation.astype(np.int64) * edges.num_directed + rules.first
    wanted = relations[rows].astype(np.int64) * edges.num_directed + edges.relations[groups]
    low, high = (np.searchsorted(heads, wanted, side) for side in ("left", "right"))
    matched, rule = ragged.expand(low, high - low)
    is_direct = rules.second[rule] == _NO_EDGE
    step, middles = edges.follow(groups[matched], np.where(is_direct, _DIRECT_FAN_OUT, _FAN_OUT))
    direct, onward = np.flatnonzero(is_direct[step]), np.flatnonzero(~is_direct[step])
    next_groups = edges.find(middles[onward], rules.second[rule[step[onward]]])
    via, tails = edges.follow(np.where(edges.sizes[next_groups] <= _FAN_OUT, next_groups, -1))
    paths = step[np.concatenate([direct, onward[via]])]
    reached = rows[matched[paths]] * edges.targets.shape[1] + np.append(middles[direct], tails)
    keys, places = np.unique(reached, return_inverse=True)
    confidence, count = rules.confidence[rule[paths]], len(direct)
    features = np.zeros((NUM_FEATURES, len(keys) + 1), np.float32)
    np.maximum.at(features[0], places[:count], confidence[:count])
    np.maximum.at(features[1], places[count:], confidence[count:])
    np.add.at(features[2], places[count:], confidence[count:])
    np.add.at(features[3], places[count:], np.float32(1))
    return Evidence(keys, features.T)


def _padded(rules: np.ndarray, confidence: np.ndarray) -> Rules:
    order, extra = np.lexsort(rules.T[::-1]), MAX_RULES - len(rules)
    numbers = np.pad(rules[order], ((extra, 0), (0, 0)), constant_values=-1).astype(np.int32)
    relation, first, second = numbers.T.copy()
    return Rules(relation, first, second, np.pad(confidence[order], (extra, 0)).astype(np.float32))


def _groups_of(edges: knowledge.Edges, sources: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    starts = edges.first_groups[sources]
    return ragged.expand(starts, edges.first_groups[sources + 1] - starts)


def _links(edges: knowledge.Edges) -> tuple[np.ndarray, sparse.csr_array]:
    """The linked pairs as `source * entities + target`, and the relations that link each."""
    groups, targets = edges.follow(np.arange(len(edges.keys)))
    keys = edges.sources[groups].astype(np.int64) * edges.targets.shape[1] + targets
    ends, pairs = np.unique(keys, return_inverse=True)
    shape = (len(ends), edges.num_directed)
    return ends, knowledge.incidence(pairs, edges.relations[groups], shape).astype(np.float32)


_Found = tuple[np.ndarray, np.ndarray, np.ndarray]  # Rules, their support, their bodies' count.


def _one_edge_rules(
    edges: knowledge.Edges, links: sparse.csr_array, has: sparse.csr_array
) -> _Found:
    relation, first, support = sparse.find(links.T @ links)
    bodies = (has @ edges.degrees)[relation, first]
    rules = np.column_stack([relation, first, np.full(len(first), _NO_EDGE)])
    return rules, support * (relation != first), bodies


def _two_edge_rules(
    edges: knowledge.Edges, ends: np.ndarray, links: sparse.csr_array, has: sparse.csr_array
) -> _Found:
    """Counts triangles on a sample of each relation's edges, walked from the end with fewer."""
    size, rng = edges.num_directed, np.random.default_rng(0)
    totals = edges.degrees.sum(axis=1)
    found, weights = [], []
    for forward in range(0, size, 2):
        heads, tails = edges.of_relation(forward)
        chosen = rng.permutation(len(heads))[:_SAMPLED_EDGES]
        flip = totals[heads[chosen]] > totals[tails[chosen]]
        near, far = np.where(flip, [tails[chosen], heads[chosen]], [heads[chosen], tails[chosen]])
        owners, groups = _groups_of(edges, near)
        step, middles = edges.follow(groups)
        edge, first = owners[step], edges.relations[groups[step]]
        pairs = ragged.locate(ends, middles.astype(np.int64) * len(totals) + far[edge])
        closed = np.flatnonzero((pairs >= 0) & (middles != near[edge]) & (middles != far[edge]))
        which, second = links[pairs[closed]].nonzero()
        edge, first, middles = (column[closed[which]] for column in (edge, first, middles))
        relation = (forward + flip[edge]).astype(np.int64)
        both = np.hstack([[relation, first, second], [relation ^ 1, second ^ 1, first ^ 1]])
        is_narrow = edges.sizes[edges.find(np.tile(middles, 2), both[2])] <= _FAN_OUT
        keys = np.ravel_multi_index(both[:, is_narrow], (size,) * 3)
        keys, counts = np.unique(keys, return_counts=True)
        found.append(keys[counts >= 2])
        weights.append(counts[counts >= 2] * len(heads) / max(len(chosen), 1))
    relation, first, second = np.unravel_index(np.concatenate(found), (size,) * 3)
    bodies = _count_paths(edges, has, relation, first * size + second)
    return np.column_stack([relation, first, second]), np.concatenate(weights), bodies


def _count_paths(
    edges: knowledge.Edges, has: sparse.csr_array, relations: np.ndarray, bodies: np.ndarray
) -> np.ndarray:
    """How many paths of each body, `first * directed relations + second`, start at a source."""
    if not len(bodies):
        return np.empty(0)
    narrow = (edges.degrees - edges.degrees * (edges.degrees > _FAN_OUT)).tocsr()
    distinct, columns = np.unique(bodies, return_inverse=True)
    roles, totals = has.T.tocsr(), np.zeros(len(bodies))
    for start in range(0, roles.shape[0], _SOURCES_AT_ONCE):
        stop = min(start + _SOURCES_AT_ONCE, roles.shape[0])
        first, last = edges.first_groups[[start, stop]]
        paths = (edges.targets[first:last] @ narrow).tocoo()
        groups, second = first + paths.coords[0], paths.coords[1]
        own = edges.relations[groups].astype(np.int64) * edges.num_directed + second
        places = ragged.locate(distinct, own)
        kept = places >= 0
        by_source = sparse.csr_array(
            (paths.data[kept], (edges.sources[groups[kept]] - start, places[kept])),
            (stop - start, len(distinct)),
        )
        totals += (roles[start:stop].T.tocsr() @ by_source).sorted_indices()[relations, columns]
    return totals
