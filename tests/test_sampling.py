import tracemalloc

import numpy as np
import oracles
import pytest

from lqac_data import Preparation, sampling
from lqac_jax import datasets, queries


def _sets(answers, row):
    return tuple(matrix[[row]].indices.tolist() for matrix in answers)


@pytest.mark.parametrize("shape", queries.SHAPES)
@pytest.mark.parametrize(("before", "split"), [("train", "valid"), ("valid", "test")])
def test_held_out_answers_equal_python_sets(shape, before, split, world):
    smaller, larger = (oracles.Sets(world.knowledge.up_to(name)) for name in (before, split))
    shard = world.shards(split)[shape]
    asked = [oracles.named(shard.batch, row, larger.names) for row in range(len(shard.batch))]
    assert len(set(asked)) == len(asked) >= 15
    for row, query in enumerate(asked):
        easy, after = smaller.answers(query), larger.answers(query)
        assert 1 <= len(after - easy) <= 100
        assert bool(easy - after) == (shape in queries.NEGATION_SHAPES)
        assert _sets(shard.answers["instance"], row) == (sorted(easy), sorted(after - easy))
        concepts = larger.concepts(easy)
        hard_concepts = larger.concepts(after) - concepts
        assert _sets(shard.answers["concept"], row) == (sorted(concepts), sorted(hard_concepts))


@pytest.mark.parametrize("shape", sampling.TRAINING_SHAPES)
def test_training_answers_use_training_facts_and_types_only(shape, world):
    known, shard = oracles.Sets(world.knowledge.up_to("train")), world.shards("train")[shape]
    assert len(shard.batch) >= (50 if shape in queries.NEGATION_SHAPES else 500)
    for row in range(0, len(shard.batch), 10):
        answers = known.answers(oracles.named(shard.batch, row, known.names))
        assert _sets(shard.answers["instance"], row) == (sorted(answers), [])
        assert _sets(shard.answers["concept"], row) == (sorted(known.concepts(answers)), [])


def test_every_edge_is_a_training_pair(world):
    answers = world.shards("train")["1p"].answers["instance"].easy
    assert answers.nnz == 2 * len(world.knowledge.up_to("train").facts)


def test_chains_do_not_turn_back_and_siblings_differ(world):
    shards = world.shards("train")
    relations = shards["3p"].batch.relations
    assert (relations[:, 1:] != relations[:, :-1] ^ 1).all()
    pairs = shards["2i"].batch
    assert (np.diff(pairs.anchors) | np.diff(pairs.relations)).all()


def _known(facts, sizes, held_out):
    kb = oracles.make_kb(facts, sizes=sizes)
    splits = (np.arange(len(kb.facts)) % held_out == 1).astype(np.int8)
    return sampling.Indexes.of(datasets.SplitKnowledge(kb, splits, np.zeros(0)))


def test_a_small_graph_gives_what_it_has():
    facts = {(i % 7, i % 2, (3 * i + 1) % 11) for i in range(20)}
    shard = sampling.sample_shard(
        _known(facts, (11, 2, 0), 5), sampling.Job("valid", "3in"), Preparation()
    )
    assert len(shard.batch) < 100


def test_a_hub_takes_bounded_memory():
    facts = [(0, 0, i) for i in range(1, 50_001)] + [(i, 1, 0) for i in range(1, 50_001)]
    known = _known(facts, (50_001, 2, 0), 50)
    tracemalloc.start()
    shard = sampling.sample_shard(
        known, sampling.Job("train", "2p"), Preparation(train_queries=2, max_answers=60_000)
    )
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 1e9
    assert shard.answers["instance"].easy.nnz > 2 * 45_000


def _rows(batch):
    return list(map(tuple, np.hstack([batch.anchors, batch.relations]).tolist()))


def test_the_parts_of_a_shape_share_no_query_and_add_up(world):
    indexes, config = sampling.Indexes.of(world.knowledge), Preparation(train_queries=1_000)
    for shape, total in (("1p", len(indexes.edges["train"].keys)), ("2p", 1_000)):
        jobs = [sampling.Job("train", shape, part, 3) for part in range(3)]
        parts = [_rows(sampling.sample_shard(indexes, job, config).batch) for job in jobs]
        assert sum(map(len, parts)) == len(set().union(*parts)) == total
        assert min(map(len, parts)) > total / 5


def test_a_training_pair_keeps_at_most_max_answers_and_all_its_concepts(world):
    indexes, job = sampling.Indexes.of(world.knowledge), sampling.Job("train", "1p")
    capped, whole = (
        sampling.sample_shard(indexes, job, Preparation(max_answers=most)).answers
        for most in (5, 10_000)
    )
    few, every = capped["instance"].easy, whole["instance"].easy
    assert np.diff(every.indptr).max() > 100
    assert (np.diff(few.indptr) == np.minimum(np.diff(every.indptr), 5)).all()
    assert few.has_canonical_format
    assert (few > every).nnz == (capped["concept"].easy != whole["concept"].easy).nnz == 0


def test_a_traversal_in_pieces_gives_the_same_queries(world, monkeypatch):
    monkeypatch.setattr(sampling, "_MAX_CELLS", 500)
    indexes, job = sampling.Indexes.of(world.knowledge), sampling.Job("test", "3p")
    shard = sampling.sample_shard(indexes, job, Preparation(eval_queries=30))
    assert _rows(shard.batch) == _rows(world.shards("test")["3p"].batch)
