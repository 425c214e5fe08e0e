"""The paper's model against a float64 transcription of its equations."""

import functools

import jax
import numpy as np
import oracles
import pytest

from lqac_jax import Lqac, parse, queries
from lqac_jax.models.lqac import objective as lqac_objective

KB = oracles.make_kb([(0, 0, 1)], sizes=(40, 2, 7))


def _params(model, kb):
    """Large enough that scores differ, and with biases that are not 0."""
    rng = np.random.default_rng(0)
    shapes = jax.eval_shape(lambda: model.init(jax.random.key(0), kb))
    return jax.tree.map(lambda x: rng.normal(size=x.shape).astype(np.float32) / 2, shapes)


class Paper:
    def __init__(self, params, kb):
        self.params = jax.tree.map(lambda x: np.asarray(x, np.float64), params)
        self.e = self.params["entities"][: kb.num_entities]
        self.c = self.params["concepts"][: kb.num_concepts]
        self.r = self.params["relations"]

    def network(self, name, x):
        hidden, output = (self.params[name]["params"][layer] for layer in ("hidden", "output"))
        return np.maximum(x @ hidden["kernel"] + hidden["bias"], 0) @ output["kernel"]

    def intersect(self, *points):
        weights = np.exp(self.network("intersection", np.stack(points)))
        return (weights / weights.sum(0) * points).sum(0)

    def closeness(self, point):
        return 12 - abs(point - self.e).sum(1)

    def members(self, generator):
        return oracles.sigmoid(self.e @ generator)

    def similarity(self, fuzzy_set, concepts=None):
        rows = self.c if concepts is None else self.c[concepts]
        return -np.array([oracles.jensen_shannon(fuzzy_set, self.members(c)) for c in rows])


def _log_shares(scores):
    return scores - np.log(np.exp(scores).sum())


def _score(method, text, one_device, **settings):
    model = Lqac(dim=8, **settings)
    scorer = model.scorer(jax.device_put(_params(model, KB)), KB, one_device)
    scores = getattr(scorer, method)(queries.bind(parse(text), KB.names))
    return scores[0, : KB.num_entities if method == "instances" else KB.num_concepts]


M = Paper(_params(Lqac(dim=8), KB), KB)
A, B = "inverse r0 value e1", "r1 value e2"
a, b, r = M.e[1] + M.r[0], M.e[2] + M.r[3], M.r[2]


@pytest.mark.parametrize(
    ("text", "points"),
    [
        (A, [a]),
        (f"inverse r1 some ({A})", [a + r]),
        (f"{A} and {B} and r0 value e3", [M.intersect(a, b, M.e[3] + M.r[1])]),
        (f"inverse r1 some ({A} and {B})", [M.intersect(a + r, b + r)]),
        (f"inverse r1 some ({A} or {B})", [a + r, b + r]),
        (f"{A} and r1 some {{e2, e4}}", [M.intersect(a, b), M.intersect(a, M.e[4] + M.r[3])]),
    ],
)
def test_instance_scores(text, points, one_device):
    expected = _log_shares(np.max([M.closeness(point) for point in points], axis=0))
    np.testing.assert_allclose(_score("instances", text, one_device), expected, atol=1e-4)


@pytest.mark.parametrize("t_norm", oracles.T_NORMS)
def test_fuzzy_sets_rank_entities_and_concepts(t_norm, one_device):
    both = oracles.T_NORMS[t_norm]
    either = 1 - both(1 - M.members(M.c[3]), 1 - np.eye(40)[5])
    fuzzy_set = both(both(M.members(a), 1 - M.members(b)), either)
    text, settings = (
        f"{A} and not {B} and (c3 or {{e5}})",
        {"t_norm": t_norm, "instance_sets": "dot"},
    )
    instances = np.exp(_score("instances", text, one_device, **settings))
    np.testing.assert_allclose(instances, fuzzy_set / fuzzy_set.sum(), atol=1e-5)
    concepts = np.exp(_score("concepts", text, one_device, **settings))
    np.testing.assert_allclose(concepts, 1 + M.similarity(fuzzy_set) / np.log(2), atol=1e-5)


def test_negation_by_distance(one_device):
    near_a, near_b = (np.exp(_log_shares(M.closeness(point))) for point in (a, b))
    expected = _log_shares(np.log(near_a * (1 - near_b)))
    np.testing.assert_allclose(
        _score("instances", f"{A} and not {B}", one_device), expected, atol=1e-4
    )


def test_chains_score_concepts_by_dot_product_or_divergence(one_device):
    by_dot = _score("concepts", f"{A} or {B}", one_device)
    np.testing.assert_allclose(by_dot, _log_shares(np.maximum(M.c @ a, M.c @ b)), atol=1e-5)
    by_divergence = _score("concepts", A, one_device, chain_scores="divergence")
    expected = 1 + M.similarity(M.members(a)) / np.log(2)
    np.testing.assert_allclose(np.exp(by_divergence), expected, atol=1e-5)


def _paper_scores(paper, model, group, ids):
    if group.task == "subsumption":
        pairs = np.hstack([paper.c[ids["left"]], paper.c[ids["right"]]])
        return paper.network("subsumption", pairs)[:, 0]
    if group.task == "instantiation":
        return (paper.e[ids["left"]] * paper.c[ids["right"]]).sum(1)
    starts, hops, is_chain = paper.e[ids["anchors"]], paper.r[ids["relations"]], "p" in group.shape
    atoms = starts + (hops.sum(0) if is_chain else hops)
    if group.task == "instance":
        return paper.closeness(paper.intersect(*atoms))[ids["candidates"]]
    if is_chain and model.chain_scores == "dot":
        return paper.c[ids["candidates"]] @ atoms[0]
    fuzzy_set = functools.reduce(oracles.T_NORMS[model.t_norm], map(paper.members, atoms))
    return paper.similarity(fuzzy_set, ids["candidates"])


def _roles(batch, group):
    return {k: v for groups in batch.rows.values() for k, v in groups.get(group, {}).items()}


@pytest.mark.parametrize(
    ("settings", "num_tasks"),
    [
        ({}, 4),
        ({"chain_scores": "divergence", "t_norm": "godel", "subsumption_loss": False}, 3),
        ({"instantiation_loss": False, "negatives": 1}, 3),
    ],
)
def test_the_loss_is_equation_20(settings, num_tasks, world):
    model, kb = Lqac(dim=8, batch_size=48, **settings), world.knowledge.up_to("train")
    objective, params = model.objective(world), _params(model, kb)
    batch, paper = oracles.first_batch(objective, 1), Paper(params, kb)
    by_task = {}
    for group, weights in batch.weights.items():
        roles = _roles(batch, group)
        samples = [{role: ids[i] for role, ids in roles.items()} for i in range(len(weights))]
        scores = np.array([_paper_scores(paper, model, group, ids) for ids in samples])
        terms = -np.log(oracles.sigmoid(scores[:, :1] - scores[:, 1:]))
        by_task.setdefault(group.task, []).extend(terms[weights > 0])
    assert len(by_task) == num_tasks
    assert sum(map(len, batch.weights.values())) == 48
    rows = {name: jax.tree.map(params[name].__getitem__, ids) for name, ids in batch.rows.items()}
    loss = jax.jit(objective.loss)(params, batch._replace(rows=rows))
    np.testing.assert_allclose(loss, np.mean([np.mean(x) for x in by_task.values()]), rtol=1e-5)


def test_positives_are_answers_and_negatives_are_not(world):
    kb = world.knowledge.up_to("train")
    sets, batch = (
        oracles.Sets(kb),
        oracles.first_batch(Lqac(batch_size=256).objective(world)),
    )
    for group, weights in batch.weights.items():
        roles = _roles(batch, group)
        for row, own in enumerate(weights):
            if group == lqac_objective.Group("instantiation"):
                pairs = zip(roles["left"][row], roles["right"][row], strict=True)
                holds = [pair in sets.types for pair in pairs]
            elif group.shape:
                asked = queries.Queries(
                    queries.SHAPES[group.shape], roles["anchors"], roles["relations"], None
                )
                answers = sets.answers(oracles.named(asked, row, kb.names))
                answers = sets.concepts(answers) if group.task == "concept" else answers
                holds = [candidate in answers for candidate in roles["candidates"][row]]
            else:
                holds = kb.hierarchy.ancestors[roles["left"][row], roles["right"][row]].tolist()
            assert holds == [True, *(own == 0)]
