import functools

import jax
import jax.numpy as jnp
import numpy as np
import oracles
import pytest

from lqac_jax import kernels
from lqac_jax.kernels import divergence, fuzzy, tiling

GRID = np.stack(np.meshgrid(*[np.float32([0, 1e-9, 0.25, 0.6, 1])] * 2)).reshape(2, -1)
EXTREMES = np.float32([[0, 0, 0], [1, 1, 1], [1, 0, 0], [0, 0.5, 1]])


@pytest.fixture(params=["cpu", "gpu"])
def _either_tiling(request, monkeypatch):
    monkeypatch.setattr(tiling.jax, "default_backend", lambda: request.param)


def _uniform(*shape):
    return np.random.default_rng(shape).uniform(size=shape).astype(np.float32)


def test_memberships():
    generators, entities = _uniform(3, 5) - 0.5, _uniform(7, 5)
    expected = oracles.sigmoid(generators.astype(float) @ entities.T)
    np.testing.assert_allclose(kernels.memberships(generators, entities), expected, rtol=1e-6)


@pytest.mark.parametrize("name", fuzzy.LOGICS)
def test_logics_follow_their_formulas_with_finite_gradients(name):
    logic, t_norm, (x, y) = fuzzy.LOGICS[name], oracles.T_NORMS[name], GRID.astype(float)
    np.testing.assert_allclose(logic.t_norm(*GRID), t_norm(x, y), atol=1e-7)
    np.testing.assert_allclose(logic.t_conorm(*GRID), 1 - t_norm(1 - x, 1 - y), rtol=1e-6)
    np.testing.assert_allclose(kernels.negation(GRID[0]), 1 - x, rtol=1e-6)
    for operator in logic:
        assert np.isfinite(jax.vmap(jax.grad(operator, (0, 1)))(*GRID)).all()


@pytest.mark.usefixtures("_either_tiling")
@pytest.mark.parametrize("num_entities", [5, 1_024, 1_100])
def test_l1_scores_and_their_gradient(num_entities):
    points, entities = _uniform(3, 21), _uniform(num_entities, 21)
    score = functools.partial(kernels.l1_scores, entities=entities, margin=12.0)
    gaps = points[:, None].astype(float) - entities[None]
    np.testing.assert_allclose(jax.jit(jax.vmap(score))(points), 12 - abs(gaps).sum(2), rtol=1e-5)
    gradient = jax.grad(lambda point: score(point).sum())(points[0])
    np.testing.assert_allclose(gradient, -np.sign(gaps[0]).sum(0))


@pytest.mark.usefixtures("_either_tiling")
@pytest.mark.parametrize("p", [1.0, 2.0])
def test_divergences_follow_the_equations(p):
    queries, concepts = _uniform(2, 37) ** 4, _uniform(600, 37)
    expected = np.array([[oracles.jensen_shannon(q, c, p) for c in concepts] for q in queries])
    scores = jax.jit(jax.vmap(lambda query: kernels.js_scores(query, concepts, p=p)))(queries)
    np.testing.assert_allclose(-scores, expected, rtol=2e-5)
    single = kernels.jensen_shannon(queries[0], concepts[0], p=p)
    np.testing.assert_allclose(single, expected[0, 0], rtol=2e-5)


@pytest.mark.parametrize(("spread", "tolerance"), [(0.02, 5e-9), (1.0, 5e-7), (5.0, 3e-6)])
def test_divergence_at_30_000_entities_matches_float64(spread, tolerance):
    logits = np.random.default_rng(0).normal(size=(41, 30_000))
    logits *= spread * np.linspace(1, 2, 41)[:, None]
    query, *concepts = oracles.sigmoid(logits).astype(np.float32)
    expected = np.array([oracles.jensen_shannon(query, concept) for concept in concepts])
    scores = jax.jit(kernels.js_scores)(query, np.stack(concepts))
    np.testing.assert_allclose(-scores, expected, atol=tolerance, rtol=0)
    np.testing.assert_array_equal(np.argsort(-scores), np.argsort(expected))


@pytest.mark.parametrize("p", [1.0, 2.0])
def test_divergence_gradient_matches_finite_differences(p):
    query, concept = _uniform(2, 9).astype(float) + 0.05
    expected = [
        (
            oracles.jensen_shannon(query + step, concept, p)
            - oracles.jensen_shannon(query - step, concept, p)
        )
        / 2e-6
        for step in np.eye(9) * 1e-6
    ]
    for function in (
        lambda x: kernels.jensen_shannon(x, concept, p=p),
        lambda x: -kernels.js_scores(x, concept[None], p=p)[0],
    ):
        np.testing.assert_allclose(jax.grad(function)(jnp.asarray(query)), expected, atol=1e-6)


@pytest.mark.parametrize("p", [1.0, 2.0])
def test_divergence_is_finite_for_empty_and_crisp_sets(p):
    def total(query, concepts):
        pair = kernels.jensen_shannon(query, concepts[0], p=p)
        return kernels.js_scores(query, concepts, p=p).sum() + pair

    gradients = jax.jit(jax.vmap(jax.grad(total, (0, 1)), (0, None)))(EXTREMES, EXTREMES)
    assert all(np.isfinite(gradient).all() for gradient in gradients)
    scores = jax.vmap(lambda query: kernels.js_scores(query, EXTREMES, p=p))(EXTREMES)
    expected = [[oracles.jensen_shannon(q, c, p) for c in EXTREMES] for q in EXTREMES]
    np.testing.assert_allclose(-scores, expected, atol=1e-6)


@pytest.mark.parametrize(
    ("scores", "targets", "answers", "expected"),
    [
        ([6, 5, 4, 3, 2, 1], [2, 3], [0, 2, 3], [2, 2]),
        ([1] * 100, [7], [7], [50.5]),
        ([np.nan, 1, -np.inf], [0], [0], [3]),
        ([np.nan, -np.inf, np.nan], [1], [1], [1]),
        ([np.nan] * 4, [0], [0], [4]),
        ([3, 2, 2, 2, 1], [1, 4, -1], [1, 4], [3, 4, np.inf]),
        ([1, 2], [-1, -1], [], [np.inf, np.inf]),
    ],
)
def test_hand_worked_ranks(scores, targets, answers, expected):
    is_answer = np.isin(np.arange(len(scores)), answers)
    ranks = kernels.filtered_ranks(np.float32(scores), np.array(targets), is_answer)
    assert ranks.tolist() == expected


def test_training_divergences_equal_the_equations():
    queries, own, shared = _uniform(3, 11), _uniform(3, 11) ** 3, _uniform(2, 11)
    expected = [
        [oracles.jensen_shannon(query, other) for other in (mine, *shared)]
        for query, mine in zip(queries, own, strict=True)
    ]
    found = divergence.to_few(*map(jnp.asarray, (queries, own, shared)))
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_ranks_work_under_vmap_and_grad():
    scores, targets = _uniform(2, 20), np.array([[3, 4], [5, -1]])
    is_answer = (np.arange(20)[None, None] == targets[..., None]).any(axis=1)
    ranks = jax.jit(jax.vmap(kernels.filtered_ranks))(scores, targets, is_answer)
    assert ranks[1, 0] == 1 + (scores[1] > scores[1, 5]).sum()
    gradient = jax.grad(lambda x: kernels.filtered_ranks(x, targets[0], is_answer[0]).sum())
    assert not gradient(scores[0]).any()


def test_kernels_lower_for_accelerators(monkeypatch):
    monkeypatch.setattr(tiling.jax, "default_backend", lambda: "gpu")

    def loss(point, table):
        sets = kernels.memberships(table, table)
        return kernels.js_scores(sets[0], sets).sum() + kernels.l1_scores(point, table).sum()

    export = jax.export.export(jax.jit(jax.grad(loss, (0, 1))), platforms=["cuda", "tpu"])
    assert [out.shape for out in export(_uniform(4), _uniform(9, 4)).out_avals] == [(4,), (9, 4)]
