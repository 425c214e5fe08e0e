"""Benchmark queries by the rules of BetaE (Ren and Leskovec, 2020), grown thousands at a time.

A shard is a pure function of the knowledge base, the settings, the split and the shape.
"""

import dataclasses
import itertools
import zlib
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from lqac_data import settings
from lqac_jax import datasets, expressions, knowledge, queries, traversal

_MAX_HARD_ANSWERS = 100
_DRAWS_PER_ROUND = 8_192
_MAX_DRAWS_PER_QUERY = 2_000
_MAX_BARREN_ROUNDS = 8
# Queries times entities in one traversal: bounds memory even if every query reaches everything.
_MAX_CELLS = 2**26


def sample_shard(
    known: datasets.SplitKnowledge, query_set: str, shape: str, config: settings.Preparation
) -> datasets.Shard:
    """Samples distinct queries and their answers; fewer than asked if the graph has no more."""
    rng = np.random.default_rng([config.seed, zlib.crc32(f"{query_set}/{shape}".encode())])
    split, is_natural = datasets.QUERY_SETS[query_set]
    larger = known.up_to(split)
    position = datasets.SPLITS.index(split)
    smaller = known.up_to(datasets.before(split)) if position else None
    if smaller is None and shape == "1p":
        return _every_training_pair(larger)
    wanted = config.eval_queries if position else config.train_queries
    if is_natural:  # Few natural one-hop queries have a likely prediction, so more are needed.
        wanted = 4 * wanted if shape == "1p" else -(-wanted // 3)
    own = known.new_edges(split) if position else larger.edges
    if shape == "1p" and not is_natural:
        candidates = iter([_pairs(own)[rng.permutation(len(own.keys))]])
    else:
        candidates = _distinct_draws(queries.SHAPES[shape], larger, rng, wanted)
    must_gain = smaller is not None and not is_natural
    must_lose = must_gain and shape in queries.NEGATION_SHAPES
    judge = _Judge(smaller, larger, own, must_gain, must_lose, config.max_answers)
    batch, easy, hard = _collect(candidates, judge, wanted)
    return with_concepts(larger, batch, easy, hard)


def _pairs(edges: knowledge.Edges) -> queries.Queries:
    anchors = edges.sources[:, None]
    return queries.Queries(queries.SHAPES["1p"], anchors, edges.relations[:, None], anchors[:, :0])


def _every_training_pair(kb: knowledge.KnowledgeBase) -> datasets.Shard:
    targets = kb.edges.targets
    return with_concepts(kb, _pairs(kb.edges), targets, _no_answers(targets))


def _no_answers(like: sparse.csr_array) -> sparse.csr_array:
    return sparse.csr_array(like.shape, dtype=bool)


def with_concepts(
    kb: knowledge.KnowledgeBase,
    batch: queries.Queries,
    easy: sparse.csr_array,
    hard: sparse.csr_array,
) -> datasets.Shard:
    """Completes a shard with the concepts that its instance answers belong to in `kb`."""
    easy_concepts = easy @ kb.entailed_types
    concepts = datasets.Answers(easy_concepts, (hard @ kb.entailed_types) > easy_concepts)
    # Two changes of layout sort the columns in linear time.
    answers = [
        datasets.Answers(*(matrix.tocsc().tocsr() for matrix in parts))
        for parts in ((easy, hard), concepts)
    ]
    return datasets.Shard(batch, dict(zip(datasets.TASKS, answers, strict=True)))


_Kept = tuple[queries.Queries, sparse.csr_array, sparse.csr_array]


@dataclasses.dataclass(frozen=True)
class _Judge:
    """Keeps the candidates that make good queries, with their easy and hard answers."""

    smaller: knowledge.KnowledgeBase | None
    larger: knowledge.KnowledgeBase
    new_edges: knowledge.Edges
    must_gain_answers: bool
    must_lose_answers: bool
    max_answers: int

    def screen(self, batch: queries.Queries) -> queries.Queries:
        """Drops, without traversal, candidates whose answers the new edges cannot change."""
        if not self.must_gain_answers:
            return batch
        change = queries.fold(batch.shape, _Changes(self.new_edges, batch))
        return batch[change.may_gain & (change.may_lose | (not self.must_lose_answers))]

    def keep(self, batch: queries.Queries) -> _Kept:
        after = traversal.answers(self.larger, batch)
        fits = _sizes_within(after, 1, self.max_answers)
        batch, after = batch[fits], after[fits]
        if self.smaller is None:
            return batch, after, _no_answers(after)
        easy = traversal.answers(self.smaller, batch)
        hard = after > easy
        good = _sizes_within(hard, self.must_gain_answers, _MAX_HARD_ANSWERS)
        if self.must_lose_answers:
            good &= _sizes_within(easy > after, 1, _MAX_HARD_ANSWERS)
        return batch[good], easy[good], hard[good]


def _sizes_within(sets: sparse.csr_array, least: int, most: int) -> np.ndarray:
    sizes = np.diff(sets.indptr)
    return (sizes >= least) & (sizes <= most)


def _collect(candidates: Iterator[queries.Queries], judge: _Judge, wanted: int) -> _Kept:
    step = max(1, _MAX_CELLS // judge.larger.num_entities)
    kept: list[_Kept] = []
    found = barren_rounds = 0
    for batch in map(judge.screen, candidates):
        found_before = found
        for start in range(0, max(len(batch), 1), step):
            kept.append(judge.keep(batch[start : start + step]))
            found += len(kept[-1][0])
            if found >= wanted:
                break
        barren_rounds = 0 if found > found_before else barren_rounds + 1
        if found >= wanted or barren_rounds == _MAX_BARREN_ROUNDS:
            break
    batches, easy, hard = zip(*kept, strict=True)
    return (
        queries.concatenate(batches)[:wanted],
        sparse.vstack(easy, format="csr")[:wanted],
        sparse.vstack(hard, format="csr")[:wanted],
    )


def _distinct_draws(
    shape: expressions.Expression,
    kb: knowledge.KnowledgeBase,
    rng: np.random.Generator,
    wanted: int,
) -> Iterator[queries.Queries]:
    """Rounds of queries grown backwards from a random answer, none of them drawn before."""
    connected = np.flatnonzero(np.diff(kb.edges.first_groups))
    counts = queries.slot_counts(shape)
    seen: set[bytes] = set()
    for _ in range(1 + wanted * _MAX_DRAWS_PER_QUERY // _DRAWS_PER_ROUND):
        slots = (np.empty((_DRAWS_PER_ROUND, count), np.int32) for count in counts)
        grower = _Grower(kb.edges, queries.Queries(shape, *slots), rng)
        ids = queries.fold(shape, grower)(rng.choice(connected, _DRAWS_PER_ROUND), None)
        keys = np.ascontiguousarray(ids).view(f"V{ids.itemsize * ids.shape[1]}").ravel()
        rows = np.flatnonzero(grower.valid)
        fresh = {
            key: row
            for key, row in zip(keys[rows].tolist(), rows.tolist(), strict=True)
            if key not in seen
        }
        seen.update(fresh)
        yield grower.batch[np.fromiter(fresh.values(), int)]


# Fills a sub-query's slots so that it reaches the targets, and returns what it put there. The
# second argument is the relation of the hop that follows in the same chain, if any.
_Grow = Callable[[np.ndarray, np.ndarray | None], np.ndarray]


@dataclasses.dataclass(frozen=True)
class _Grower:
    edges: knowledge.Edges
    batch: queries.Queries
    rng: np.random.Generator
    valid: np.ndarray = dataclasses.field(default_factory=lambda: np.ones(_DRAWS_PER_ROUND, bool))

    def anchors(self, slots: slice) -> _Grow:
        def grow(targets: np.ndarray, following: np.ndarray | None) -> np.ndarray:
            self.batch.anchors[:, slots] = targets[:, None]
            return self.batch.anchors[:, slots]

        return grow

    def concept(self, slot: int) -> _Grow:
        raise ValueError("Shapes with concepts cannot be sampled.")

    def hop(self, slot: int, source: _Grow) -> _Grow:
        def grow(targets: np.ndarray, following: np.ndarray | None) -> np.ndarray:
            # The relations entering an entity are the inverses of those leaving it.
            low, high = self.edges.first_groups[targets], self.edges.first_groups[targets + 1]
            if following is None:
                groups = self.rng.integers(low, high)
            else:  # Skip the group that would walk straight back.
                self.valid[high - low == 1] = False
                groups = self.rng.integers(low, np.maximum(high - 1, low + 1))
                groups = np.minimum(
                    groups + (groups >= self.edges.find(targets, following)), high - 1
                )
            relations = self.edges.relations[groups] ^ 1
            offsets = self.edges.targets.indptr
            chosen = self.rng.integers(offsets[groups], offsets[groups + 1])
            self.batch.relations[:, slot] = relations
            return np.c_[source(self.edges.targets.indices[chosen], relations), relations]

        return grow

    def intersection(self, operands: Sequence[_Grow]) -> _Grow:
        def grow(targets: np.ndarray, following: np.ndarray | None) -> np.ndarray:
            branches = [operand(targets, None) for operand in operands]
            for one, other in itertools.combinations(branches, 2):
                if one.shape == other.shape:
                    self.valid[(one == other).all(axis=1)] = False
            return np.hstack(branches)

        return grow

    union = intersection

    def complement(self, operand: _Grow) -> _Grow:
        return operand  # Grown from the same target, so that it really removes something.


class _Change(NamedTuple):
    may_gain: np.ndarray
    may_lose: np.ndarray
    anchor_slots: slice | None = None


@dataclasses.dataclass(frozen=True)
class _Changes:
    """Whether adding `new_edges` could add an answer to each query, or remove one."""

    new_edges: knowledge.Edges
    batch: queries.Queries

    def anchors(self, slots: slice) -> _Change:
        never = np.zeros(len(self.batch), bool)
        return _Change(never, never, slots)

    def concept(self, slot: int) -> _Change:
        never = np.zeros(len(self.batch), bool)
        return _Change(~never, never)

    def hop(self, slot: int, source: _Change) -> _Change:
        if source.anchor_slots is None:
            return _Change(np.ones(len(self.batch), bool), source.may_lose)
        anchors = self.batch.anchors[:, source.anchor_slots]
        groups = self.new_edges.find(anchors, self.batch.relations[:, slot, None])
        return _Change(groups.max(axis=1) >= 0, source.may_lose)

    def intersection(self, operands: Sequence[_Change]) -> _Change:
        gains, losses, _ = zip(*operands, strict=True)
        return _Change(np.any(gains, axis=0), np.any(losses, axis=0))

    union = intersection

    def complement(self, operand: _Change) -> _Change:
        return _Change(operand.may_lose, operand.may_gain)
