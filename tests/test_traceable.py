import jax
import jax.numpy as jnp
import numpy as np
import pytest

from lqac_jax import InputError, kernels, mesh, traceable

QUESTIONS = [f"borders value {name} and not speaks value Spanish" for name in ("Peru", "Mali")]


def _value_and_gradient(run, params, batch):
    def loss(params):
        entities, concepts = (
            traceable.scores(run, params, batch, task=task) for task in ("instance", "concept")
        )
        return (jnp.exp(entities) ** 2).sum() + jnp.exp(concepts).mean()

    return jax.jit(jax.value_and_grad(loss))(params)


@pytest.fixture(scope="module")
def alone(lqac_run):
    return _value_and_gradient(lqac_run, lqac_run.params, traceable.bind(lqac_run, QUESTIONS))


@pytest.mark.parametrize("kind", ["Explicit", "Auto"])
def test_values_and_gradients_are_the_same_on_a_callers_mesh(kind, lqac_run, alone):
    own = jax.make_mesh((2, 2), ("x", "y"), (getattr(jax.sharding.AxisType, kind),) * 2)
    with jax.set_mesh(own):
        params = jax.device_put(lqac_run.params, mesh.shardings(lqac_run.params, own))
        found = _value_and_gradient(lqac_run, params, traceable.bind(lqac_run, QUESTIONS))
    assert found[1]["entities"].sharding.spec[0] == "y"
    assert abs(alone[1]["entities"]).max() > 1e-3
    jax.tree.map(lambda x, y: np.testing.assert_allclose(x, y, atol=1e-5), found, alone)


def test_traced_scores_are_the_scorers(lqac_run):
    batch = traceable.bind(lqac_run, QUESTIONS)
    traced = jax.jit(traceable.scores, static_argnums=0)(lqac_run, lqac_run.params, batch)
    np.testing.assert_allclose(traced, lqac_run.scorer.instances(batch), atol=1e-4)


def test_mistakes_are_named(lqac_run, default_run):
    with pytest.raises(InputError, match="one shape"):
        traceable.bind(lqac_run, ["borders value Peru", "country"])
    batch = traceable.bind(lqac_run, QUESTIONS)
    with pytest.raises(InputError, match="cannot be traced"):
        traceable.scores(default_run, default_run.params, batch)
    with jax.set_mesh(jax.make_mesh((4,), ("x",))), pytest.raises(InputError, match="divide 2"):
        traceable.scores(lqac_run, lqac_run.params, batch)


def test_kernels_reduce_across_a_callers_shards():
    rng = np.random.default_rng(0)
    sets, is_answer = rng.random((4, 40), np.float32), rng.random(40) < 0.3
    targets = np.append(np.flatnonzero(is_answer)[::3], -1)

    def both(sets, is_answer, axis=()):
        return (
            kernels.js_scores(sets[0], sets[1:], p=2.0, axis_name=axis),
            kernels.filtered_ranks(sets[0], targets, is_answer, axis_name=axis),
        )

    split = jax.shard_map(
        lambda *shards: both(*shards, "x"),
        mesh=jax.sharding.Mesh(jax.devices(), ("x",)),
        in_specs=(jax.P(None, "x"), jax.P("x")),
        out_specs=jax.P(),
    )
    for found, expected in zip(jax.jit(split)(sets, is_answer), both(sets, is_answer), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-4)
