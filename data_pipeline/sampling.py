"""Benchmark queries by the rules of BetaE (Ren and Leskovec, 2020), grown thousands at a time.

A shard is a pure function of the knowledge base, the settings and its `Job`, so any process on any
machine gives the same one.
"""

import dataclasses
import itertools
import math
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from lqac_data import settings
from lqac_jax import datasets, knowledge, queries, ragged, traversal

TRAINING_SHAPES = (*queries.TRAINING_SHAPES, *queries.NEGATION_SHAPES)

_MAX_HARD_ANSWERS = 100
_DRAWS_PER_ROUND = 8_192
_MAX_DRAWS_PER_QUERY = 2_000
_MAX_BARREN_ROUNDS = 8
# The most answers, of all its queries together, that one traversal may hold.
_MAX_CELLS = 2**26
_QUERIES_PER_TRAVERSAL = 1_024  # At least: each takes some time for every entity.
# A shape has the root of its size over this many files, so both they and their number grow slowly.
_EDGES_UNIT = 2**14
_QUERIES_UNIT = 2**11


class Job(NamedTuple):
    """One shard: part `part` of `num_parts`, of the queries of one set and shape."""

    query_set: str
    shape: str
    part: int = 0
    num_parts: int = 1


@dataclasses.dataclass(frozen=True, eq=False)
class Indexes:
    """All that sampling reads of a knowledge base, by split: arrays alone, to map or to send.

    Attributes:
        edges: Those of the split and the splits before it.
        new_edges: Those that the split adds.
        types: (entities, concepts): the entailed types.
    """

    edges: Mapping[str, knowledge.Edges]
    new_edges: Mapping[str, knowledge.Edges]
    types: Mapping[str, sparse.csr_array]

    @classmethod
    def of(cls, known: datasets.SplitKnowledge) -> Indexes:
        edges = {split: known.up_to(split).edges.indexed() for split in datasets.SPLITS}
        new = {split: known.new_edges(split).indexed() for split in datasets.SPLITS[1:]}
        types = {split: known.up_to(split).entailed_types for split in datasets.SPLITS}
        return cls(edges, edges | new, types)


def num_wanted(query_set: str, shape: str, config: settings.Preparation) -> int:
    """How many queries to sample. As in BetaE, training has a tenth as many with negation."""
    if query_set == "train":
        return config.train_queries // (10 if shape in queries.NEGATION_SHAPES else 1)
    if not datasets.QUERY_SETS[query_set][1]:
        return config.eval_queries
    # Few natural one-hop queries have a likely prediction, so more are needed.
    return 4 * config.eval_queries if shape == "1p" else -(-config.eval_queries // 3)


def jobs(indexes: Indexes, config: settings.Preparation) -> list[Job]:
    """Every shard of a data set. Training shapes have several, as the amount of data calls for."""
    found = []
    for shape in TRAINING_SHAPES:
        edges = indexes.edges["train"].targets.nnz
        units = edges / _EDGES_UNIT
        if shape != "1p":  # A graph with few edges has few queries, however many are wanted.
            units = min(num_wanted("train", shape, config), edges // 8) / _QUERIES_UNIT
        count = max(math.ceil(math.sqrt(units)), 1)
        found += [Job("train", shape, part, count) for part in range(count)]
    held_out = [query_set for query_set in datasets.QUERY_SETS if query_set != "train"]
    return found + list(itertools.starmap(Job, itertools.product(held_out, queries.SHAPES)))


def sample_shard(indexes: Indexes, job: Job, config: settings.Preparation) -> datasets.Shard:
    """Samples distinct queries and their answers; fewer than asked if the graph has no more."""
    query_set, shape, part, num_parts = job
    name = f"{query_set}/{shape}" + (f"/{part}" if part else "")
    rng = np.random.default_rng([config.seed, zlib.crc32(name.encode())])
    split, is_natural = datasets.QUERY_SETS[query_set]
    larger, own, types = indexes.edges[split], indexes.new_edges[split], indexes.types[split]
    smaller = None if split == "train" else indexes.edges[datasets.before(split)]
    if smaller is None and shape == "1p":
        return _training_pairs(larger, types, job, config.max_answers)
    wanted = len(range(part, num_wanted(query_set, shape, config), num_parts))
    if shape == "1p" and not is_natural:
        candidates = iter([_pairs(own, rng.permutation(len(own.keys)))])
    else:
        candidates = _distinct_draws(job, larger, rng, wanted)
    must_gain = smaller is not None and not is_natural
    must_lose = must_gain and shape in queries.NEGATION_SHAPES
    judge = _Judge(smaller, larger, own, must_gain, must_lose, config.max_answers)
    batch, easy, hard = _collect(candidates, judge, wanted)
    return _with_concepts(types, batch, easy, hard)


def supplied_shard(
    indexes: Indexes,
    job: Job,
    batch: queries.Queries,
    easy: sparse.csr_array,
    hard: sparse.csr_array,
) -> datasets.Shard:
    """The job's part of queries that came with their instance answers."""
    rows = slice(*(len(batch) * part // job.num_parts for part in (job.part, job.part + 1)))
    return _with_concepts(indexes.types[job.query_set], batch[rows], easy[rows], hard[rows])


def _pairs(edges: knowledge.Edges, groups: np.ndarray | slice) -> queries.Queries:
    anchors, relations = edges.sources[groups, None], edges.relations[groups, None]
    return queries.Queries(queries.SHAPES["1p"], anchors, relations, anchors[:, :0])


def _training_pairs(
    edges: knowledge.Edges, types: sparse.csr_array, job: Job, max_answers: int
) -> datasets.Shard:
    """A run of the pairs that has its share of the edges. Concepts rest on all the answers."""
    bounds = np.array([job.part, job.part + 1]) * edges.targets.nnz // job.num_parts
    groups = slice(*np.searchsorted(edges.targets.indptr, bounds))
    targets = edges.targets[groups]
    shard = _with_concepts(types, _pairs(edges, groups), targets, _no_answers(targets))
    instances = shard.answers["instance"]
    capped = instances._replace(easy=_at_most(instances.easy, max_answers))
    return shard._replace(answers={**shard.answers, "instance": capped})


def _at_most(sets: sparse.csr_array, most: int) -> sparse.csr_array:
    """Thins each row that has more members to `most` of them, evenly spread."""
    sizes = np.diff(sets.indptr).astype(np.int64)
    kept = np.minimum(sizes, most)
    rows, ranks = ragged.expand(np.zeros_like(kept), kept)
    columns = sets.indices[sets.indptr[rows] + ranks * sizes[rows] // kept[rows]]
    return knowledge.from_lists(np.r_[0, np.cumsum(kept)], columns, sets.shape[1])


def _no_answers(like: sparse.csr_array) -> sparse.csr_array:
    return sparse.csr_array(like.shape, dtype=bool)


def _with_concepts(
    types: sparse.csr_array,
    batch: queries.Queries,
    easy: sparse.csr_array,
    hard: sparse.csr_array,
) -> datasets.Shard:
    """Completes a shard with the concepts that its instance answers belong to, by `types`."""
    easy_concepts = easy @ types
    concepts = datasets.Answers(easy_concepts, (hard @ types) > easy_concepts)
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

    smaller: knowledge.Edges | None
    larger: knowledge.Edges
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

    def keep(self, batch: queries.Queries) -> Iterator[_Kept]:
        """In order, and in as many pieces as memory calls for."""
        pending = [batch]
        while pending:
            batch = pending.pop()
            try:
                yield self._keep(batch)
            except traversal.TooLarge:
                pending += [batch[len(batch) // 2 :], batch[: len(batch) // 2]]

    def _keep(self, batch: queries.Queries) -> _Kept:
        after = traversal.along(self.larger, batch, most=_MAX_CELLS)
        fits = _sizes_within(after, 1, self.max_answers)
        batch, after = batch[fits], after[fits]
        if self.smaller is None:
            return batch, after, _no_answers(after)
        easy = traversal.along(self.smaller, batch, most=_MAX_CELLS)
        hard = after > easy
        good = _sizes_within(hard, self.must_gain_answers, _MAX_HARD_ANSWERS)
        if self.must_lose_answers:
            good &= _sizes_within(easy > after, 1, _MAX_HARD_ANSWERS)
        return batch[good], easy[good], hard[good]


def _sizes_within(sets: sparse.csr_array, least: int, most: int) -> np.ndarray:
    sizes = np.diff(sets.indptr)
    return (sizes >= least) & (sizes <= most)


def _collect(candidates: Iterator[queries.Queries], judge: _Judge, wanted: int) -> _Kept:
    step = max(_QUERIES_PER_TRAVERSAL, _MAX_CELLS // judge.larger.targets.shape[1])
    kept: list[_Kept] = []
    found = barren_rounds = 0
    for batch in map(judge.screen, candidates):
        found_before = found
        pieces = (batch[start : start + step] for start in range(0, max(len(batch), 1), step))
        for piece in itertools.chain.from_iterable(map(judge.keep, pieces)):
            kept.append(piece)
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
    job: Job, edges: knowledge.Edges, rng: np.random.Generator, wanted: int
) -> Iterator[queries.Queries]:
    """Rounds of queries grown backwards from a random answer, none of them drawn before.

    The sum of a query's numbers says which part it belongs to, so no two parts share a query.
    """
    shape, connected = queries.SHAPES[job.shape], np.flatnonzero(np.diff(edges.first_groups))
    counts = queries.slot_counts(shape)
    seen: set[bytes] = set()
    for _ in range(1 + wanted * _MAX_DRAWS_PER_QUERY // _DRAWS_PER_ROUND):
        slots = (np.empty((_DRAWS_PER_ROUND, count), np.int32) for count in counts)
        grower = _Grower(edges, queries.Queries(shape, *slots), rng)
        ids = queries.fold(shape, grower)(rng.choice(connected, _DRAWS_PER_ROUND), None)
        keys = np.ascontiguousarray(ids).view(f"V{ids.itemsize * ids.shape[1]}").ravel()
        rows = np.flatnonzero(grower.valid & (ids.sum(axis=1) % job.num_parts == job.part))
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
