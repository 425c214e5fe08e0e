import collections
import dataclasses

import jax
import numpy as np
import oracles
import pytest

import lqac_jax
from lqac_jax import Concept, Propagation, Schedule, parse, queries
from lqac_jax.kernels import tiling
from lqac_jax.models.propagation import calibration, fitting, links, rules


def _degrees(run, query):
    names = run.data.knowledge.whole.names
    bound = queries.bind(parse(query) if isinstance(query, str) else query, names)
    return np.asarray(run.scorer.degrees(bound)[0], float)


def test_it_beats_the_papers_model_and_the_controls(default_run, lqac_run):
    ours, papers = (lqac_jax.evaluate(run, split="valid") for run in (default_run, lqac_run))
    for family in ("positive", "negation"):
        assert ours["instance"][family]["mrr"] > 1.4 * papers["instance"][family]["mrr"]
    popularity = ours["controls"]["popularity"]
    assert ours["concept"]["positive"]["mrr"] > popularity["concept"]["positive"]["mrr"]
    assert ours["type"]["held-out"]["mrr"] > popularity["type"]["held-out"]["mrr"]
    assert ours["missing_facts"]["1"]["mrr"] > ours["missing_facts"]["2"]["mrr"]
    assert ours["summaries"]["stated"]["summary"] > ours["summaries"]["stated"]["paper"]
    assert ours["calibration"]["multi-hop"]["predictions"] > 0
    assert "calibration" not in papers


def test_the_loss_is_a_sampled_softmax_with_n3(world):
    model = Propagation(dim=6, batch_size=16, negatives=300)
    objective, rng = model.objective(world), np.random.default_rng(0)
    shapes = jax.eval_shape(objective.init, jax.random.key(0))
    params = jax.tree.map(lambda x: rng.normal(size=x.shape).astype(np.float32) / 2, shapes)
    batch, params = oracles.first_batch(objective), params | objective.constants
    published = jax.tree.map(np.asarray, objective.publish(params))
    entities, relations = (
        published[name] @ np.vstack([np.eye(3), 1j * np.eye(3)])
        for name in ("entities", "relations")
    )
    ids, expected = batch.rows["entities"], 0
    for fact, direction in np.ndindex(16, 2):
        source, target = ids["ends"][fact, [direction, 1 - direction]]
        relation = relations[batch.rows["relations"][fact, direction]]
        scores = np.exp((entities.conj() @ (entities[source] * relation)).real)
        rivals = (scores[ids["others"]] * batch.weights["others"])[ids["others"] != target].sum()
        penalty = (abs(np.array([entities[source], relation, entities[target]])) ** 3).sum()
        term = np.log1p(rivals / scores[target]) + model.regularization * penalty
        expected += batch.weights["ends"][fact, direction] * term
    rows = {name: jax.tree.map(params[name].__getitem__, own) for name, own in batch.rows.items()}
    np.testing.assert_allclose(
        objective.loss(params, batch._replace(rows=rows)), expected, rtol=1e-4
    )
    assert batch.weights["others"].sum() == pytest.approx(1_622, rel=0.1)


def test_operators_are_product_logic(default_run):
    a, b = "borders value Peru", "speaks value Spanish"
    x, y = _degrees(default_run, a), _degrees(default_run, b)
    np.testing.assert_allclose(_degrees(default_run, f"{a} and not {b}"), x * (1 - y), atol=1e-6)
    np.testing.assert_allclose(_degrees(default_run, f"{a} or {b}"), x + y - x * y, atol=1e-6)
    both = _degrees(default_run, "borders some {Peru, Chile}")
    z = _degrees(default_run, "borders value Chile")
    np.testing.assert_allclose(both, x + z - x * z, atol=1e-5)


def test_a_hop_carries_predicted_members_along_known_edges(default_run):
    kb = default_run.data.knowledge.whole
    members, expected = _degrees(default_run, "borders value Peru"), np.ones(kb.num_entities)
    for head, relation, tail in kb.facts:
        if kb.names.relations.ids[relation] == "speaks":
            expected[tail] *= 1 - members[head]
    found = _degrees(default_run, "inverse speaks some (borders value Peru)")
    assert (found >= 1 - expected - 1e-6).all()
    np.testing.assert_array_equal(found == 1, expected == 0)


def test_no_membership_is_higher_in_a_subclass(default_run):
    kb = default_run.data.knowledge.up_to("train")
    scorer = default_run.model.scorer(default_run.params, kb, default_run.devices)
    batch = queries.concatenate(
        [queries.bind(Concept(name), kb.names) for name in kb.names.concepts.ids]
    )
    memberships = np.asarray(scorer.degrees(batch))
    subs, parents = kb.hierarchy.rows.T
    assert (memberships[subs] <= memberships[parents] + 1e-7).all()
    assert ((memberships > 0.01) & (memberships < 1)).any()
    anchors = np.int32([[5], [np.diff(kb.entailed_types.indptr).argmin()]])
    by_entity = scorer.types(queries.Queries(parse("{_}"), anchors, None, None))
    np.testing.assert_allclose(
        np.exp(by_entity), memberships[:, anchors[:, 0]].T, rtol=1e-4, atol=1e-9
    )


def test_a_question_that_makes_no_sense_gets_low_scores(default_run):
    answer = lqac_jax.ask(default_run, "inverse uses_currency value Hebrew")
    assert answer.instances[0].score < 0.1


def test_rule_confidences_and_evidence_equal_counting():
    rng = np.random.default_rng(0)
    facts = {(h, r, t) for h, r, t in rng.integers([12, 2, 12], size=(60, 3)).tolist() if h != t}
    edges = {(h, 2 * r, t) for h, r, t in facts} | {(t, 2 * r + 1, h) for h, r, t in facts}
    paths = [(h, a, -1, t) for h, a, t in edges]
    paths += [(h, a, b, t) for h, a, m in edges for n, b, t in edges if m == n]
    kb = oracles.make_kb(facts, sizes=(12, 2, 0))
    mined = rules.mine(kb.edges)
    found = {tuple(row[:3]): row[3] for row in zip(*mined, strict=True) if row[0] >= 0}
    assert len(found) > 30
    for (relation, first, second), confidence in found.items():
        sources = {h for h, r, _ in edges if r == relation}
        ends = [(h, t) for h, a, b, t in paths if (a, b) == (first, second) and h in sources]
        support = sum((h, relation, t) in edges for h, t in ends)
        assert confidence == pytest.approx(support / (len(ends) + 5))
    evidence = rules.apply(mined, kb.edges, np.array([3]), np.array([1]))
    votes = collections.defaultdict(lambda: ([0], [0]))
    for h, a, b, t in paths:
        if h == 3 and (1, a, b) in found:
            votes[t][b >= 0].append(found[1, a, b])
    assert evidence.keys.tolist() == sorted(votes)
    expected = [
        [max(one), max(two), sum(two), len(two) - 1] for _, (one, two) in sorted(votes.items())
    ]
    np.testing.assert_allclose(evidence.features[:-1], expected, rtol=1e-5)


def test_sampled_pairs_stand_for_all_that_miss_no_edge(world):
    kb = world.knowledge.up_to("train")
    held = dataclasses.replace(kb, facts=kb.facts[:500]).edges
    predictor = links.Predictor({}, kb, None)
    *_, weights = fitting._complete_pairs(predictor, held, 200_000, np.random.default_rng(0))
    assert weights.sum() == pytest.approx(1_622 * 18 - len(held.keys), rel=0.02)


def test_training_ends_with_its_epochs_however_validation_goes(world, one_device, tmp_path):
    model = Propagation(dim=2, batch_size=64, epochs=1, learning_rate=0)
    schedule, seen = Schedule(validate_every=10, patience=1, validation_queries=1), []

    def stop_at_the_fit(progress):
        seen.append(progress)
        if progress.stage != "Training":
            raise KeyboardInterrupt

    options = {"model": model, "schedule": schedule, "devices": one_device}
    with pytest.raises(KeyboardInterrupt):
        lqac_jax.train(world, tmp_path, report=stop_at_the_fit, **options)
    assert seen[-2].done == -(-len(world.knowledge.up_to("train").facts) // 64)


def test_chances_allow_for_the_facts_that_validation_hides():
    rng = np.random.default_rng(0)
    split = rng.choice(["absent", "valid", "test"], size=200_000, p=[0.25, 0.25, 0.5])
    chance = (split == "valid").sum() / (split != "test").sum()
    seen = links.chances(np.log(chance / (1 - chance)), withheld=2)
    assert seen == pytest.approx((split == "valid").mean(), abs=0.005)


def test_folded_top_k_is_exact():
    scores = np.random.default_rng(0).normal(size=8_192).astype(np.float32)
    scores[7::512] += 3  # All in one column of the fold.
    np.testing.assert_array_equal(
        tiling.top_k(jax.device_put(scores), 20)[1], np.argsort(-scores)[:20]
    )


def test_answers_that_one_edge_would_bring_are_as_likely_as_that_edge(default_run):
    degrees, unknown = np.full((2, 50), 0.2, np.float32), np.zeros((2, 50), np.float32)
    inputs = degrees, np.float32([0.2, 10]), unknown, np.zeros(3, np.float32)
    first, _ = calibration.inputs(default_run.devices, *inputs)
    np.testing.assert_allclose(jax.nn.sigmoid(first[:, 0]), [0.96, 0.2], atol=0.01)
    bound = queries.bind(
        parse("inverse speaks some (borders value Iceland)"), default_run.data.knowledge.whole.names
    )
    degrees, (ways,), *_ = default_run.scorer._raw(bound)
    assert (
        degrees.max() - 1e-6 <= ways <= _degrees(default_run, "borders value Iceland").sum() * 1.1
    )
