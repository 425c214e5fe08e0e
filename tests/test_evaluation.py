import collections

import numpy as np
import oracles
import pytest
from scipy import sparse

import lqac_jax
from lqac_jax import datasets, mesh, models, parse, queries, ranking


class Fixed:
    """Scores 6, 5, ... 1, whatever the query."""

    @property
    def devices(self):
        return mesh.make_mesh("2x2")

    def instances(self, batch):
        return np.tile(np.arange(6, 0, -1, dtype=np.float32), (len(batch), 1))

    concepts = instances


def _shard(shape, *rows):
    easy, hard = (
        sparse.csr_array(np.array([[mark == kind for mark in row] for row in rows]))
        for kind in "eh"
    )
    slots = (np.zeros((len(rows), n), int) for n in queries.slot_counts(queries.SHAPES[shape]))
    answers = dict.fromkeys(datasets.TASKS, datasets.Answers(easy, hard))
    return datasets.Shard(queries.Queries(queries.SHAPES[shape], *slots), answers)


def test_means_go_over_answers_then_queries_then_shapes():
    shards = {
        "1p": _shard("1p", "e.hh..", "h....h", "e....."),
        "2i": _shard("2i", *["...h.."] * 131),
        "2in": _shard("2in", "h....."),
    }
    results = ranking.measure(Fixed(), shards, "instance", oracles.make_kb([]))
    assert results["1p"] == pytest.approx(
        {"mrr": (1 / 2 + (1 + 1 / 5) / 2) / 2, "hits@1": 0.25, "hits@3": 0.75, "hits@10": 1}
    )
    assert results["2i"]["mrr"] == 0.25
    assert results["positive"]["mrr"] == pytest.approx((0.55 + 0.25) / 2)
    assert results["negation"]["mrr"] == 1


def test_the_model_beats_the_controls_on_any_mesh(lqac_run):
    results = lqac_jax.evaluate(lqac_run)
    assert set(results["instance"]) == {*queries.SHAPES, "positive", "negation"}
    mrr = {name: own["instance"]["positive"]["mrr"] for name, own in results["controls"].items()}
    assert results["instance"]["positive"]["mrr"] > 2 * mrr["popularity"]
    assert mrr["traversal"] < 0.002  # It would be 1 if a scorer saw the held-out facts.
    spread = lqac_jax.evaluate(lqac_jax.load_run(lqac_run.folder))
    for task in datasets.TASKS:
        assert spread[task]["positive"] == pytest.approx(results[task]["positive"], abs=1e-3)


def test_controls_equal_counting(world, one_device):
    kb = world.knowledge.whole
    sets, query = oracles.Sets(kb), parse("inverse speaks some (borders value Peru)")
    speaks = kb.names.relations.resolve("speaks")
    tails = collections.Counter(t for _, r, t in sets.facts if r == speaks)
    for control, counts in zip(
        models.CONTROLS, (tails, collections.Counter(sets.answers(query))), strict=True
    ):
        scorer, batch = control.scorer({}, kb, one_device), queries.bind(query, kb.names)
        expected = np.zeros(kb.num_concepts)
        for entity, concept in sets.types:
            expected[concept] += counts[entity] / counts.total()
        np.testing.assert_allclose(np.exp(scorer.concepts(batch)[0]), expected, rtol=1e-5)
        degrees = np.exp(scorer.instances(batch)[0])
        by_entity = [counts[entity] / counts.total() for entity in range(kb.num_entities)]
        np.testing.assert_allclose(degrees / degrees.sum(), by_entity, rtol=1e-5)
