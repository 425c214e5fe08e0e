import dataclasses
import shutil

import jax
import numpy as np
import optax
import oracles
import pytest

import lqac_jax
from lqac_jax import InputError, Lqac, Schedule, checkpoints, runs, training, updates

MODEL = Lqac(dim=8, batch_size=51)
SCHEDULE = Schedule(max_steps=12, validate_every=4, validation_queries=5)


def _assert_same(first, second, **tolerance):
    jax.tree.map(lambda x, y: np.testing.assert_allclose(x, y, **tolerance), first, second)


def _outcome(run):
    return run.params, [(entry.step, entry.loss, entry.mrr) for entry in run.history]


@pytest.fixture(scope="module")
def unbroken(world, one_device, tmp_path_factory):
    out = tmp_path_factory.mktemp("unbroken")
    return lqac_jax.train(world, out, model=MODEL, schedule=SCHEDULE, devices=one_device)


def test_a_sparse_step_equals_a_dense_one(world, one_device):
    objective = MODEL.objective(world)._replace(optimizer=optax.sgd(1.0, momentum=0.9))
    params = MODEL.init(jax.random.key(0), world.knowledge.whole)
    batch = oracles.first_batch(objective)

    def loss(own):
        rows = {name: jax.tree.map(own[name].__getitem__, ids) for name, ids in batch.rows.items()}
        return objective.loss(
            own | {name: params[name] for name in rows}, batch._replace(rows=rows)
        )

    state = updates.State(params, objective.optimizer.init(params))
    changes, optimizer = objective.optimizer.update(
        jax.jit(jax.grad(loss))(params), state.optimizer
    )
    expected = updates.State(optax.apply_updates(params, changes), optimizer)
    with updates.stepper(objective, 0, one_device) as stepper:
        _assert_same(stepper.advance(state, 0, 1)[0], expected, atol=1e-6)


def test_an_interrupted_run_resumes_to_the_same_result(world, unbroken, one_device, tmp_path):
    def interrupt(progress):
        if progress.done == 4:
            raise KeyboardInterrupt

    options = {"model": MODEL, "schedule": SCHEDULE, "devices": one_device}
    with pytest.raises(KeyboardInterrupt):
        lqac_jax.train(world, tmp_path, report=interrupt, **options)
    seen = []
    resumed = lqac_jax.train(world, tmp_path, report=seen.append, **options)
    assert [update.done for update in seen] == [4, 8, 12]
    _assert_same(_outcome(resumed), _outcome(unbroken), rtol=0)


def test_a_lower_limit_finishes_an_interrupted_run(world, one_device, tmp_path):
    def interrupt(progress):
        if progress.done == 4:
            raise KeyboardInterrupt

    options = {"model": MODEL, "devices": one_device}
    with pytest.raises(KeyboardInterrupt):
        lqac_jax.train(world, tmp_path, schedule=SCHEDULE, report=interrupt, **options)
    assert not lqac_jax.load_run(tmp_path).history[-1].is_final
    shorter = dataclasses.replace(SCHEDULE, max_steps=1)
    assert lqac_jax.train(world, tmp_path, schedule=shorter, **options).history[-1].is_final


def test_a_changed_setting_or_other_data_is_named(world, unbroken):
    with pytest.raises(InputError, match="dim=8, not 16"):
        lqac_jax.train(world, unbroken.folder, model=dataclasses.replace(MODEL, dim=16))
    with pytest.raises(InputError, match="seed=0, not 3"):
        lqac_jax.train(
            world, unbroken.folder, model=MODEL, schedule=dataclasses.replace(SCHEDULE, seed=3)
        )
    other = dataclasses.replace(world, manifest={**world.manifest, "fingerprint": "0"})
    with pytest.raises(InputError, match="other data"):
        lqac_jax.train(other, unbroken.folder, model=MODEL, schedule=SCHEDULE)
    with pytest.raises(InputError, match="not written by `lqac train`"):
        lqac_jax.train(world, world.folder, model=MODEL)


def test_a_job_that_cannot_fit_leaves_no_folder(world, unbroken, tmp_path, monkeypatch):
    monkeypatch.setenv("LQAC_MEMORY_GB", "0.1")
    with pytest.raises(InputError, match="GB"):
        lqac_jax.train(world, tmp_path / "run", model=MODEL)
    assert not list(tmp_path.iterdir())
    with pytest.raises(InputError, match="GB"):
        lqac_jax.load_run(unbroken.folder)


def test_two_jobs_cannot_share_a_run(world, unbroken):
    with (
        runs.claim(unbroken.folder, world, MODEL, SCHEDULE),
        pytest.raises(InputError, match="Another job"),
    ):
        lqac_jax.train(world, unbroken.folder, model=MODEL, schedule=SCHEDULE)


def test_a_nan_stops_the_run_and_keeps_the_checkpoint(world, unbroken, one_device, tmp_path):
    class Poisoned(Lqac):
        def objective(self, data):
            sound = super().objective(data)
            return sound._replace(loss=lambda *args: sound.loss(*args) * np.nan)

    folder = shutil.copytree(unbroken.folder, tmp_path / "run")
    longer = dataclasses.replace(SCHEDULE, max_steps=20)
    with pytest.raises(InputError, match=r"NaN.*step 13.*step 12 is kept"):
        lqac_jax.train(
            world, folder, model=Poisoned(dim=8, batch_size=51), schedule=longer, devices=one_device
        )
    _assert_same(_outcome(lqac_jax.load_run(folder)), _outcome(unbroken), rtol=0)


def test_training_stops_when_validation_stalls(world, one_device, tmp_path):
    schedule = Schedule(validate_every=2, patience=2, validation_queries=5)
    frozen = dataclasses.replace(MODEL, learning_rate=0.0)
    run = lqac_jax.train(world, tmp_path, model=frozen, schedule=schedule, devices=one_device)
    assert [entry.step for entry in run.history] == [2, 4, 6]


def test_the_best_weights_are_kept(world, one_device, tmp_path, monkeypatch):
    seen = []

    def validate(params, observe):
        seen.append(jax.tree.map(np.array, params))
        return {"instance": [0.1, 0.3, 0.2][len(seen) - 1]}

    monkeypatch.setattr(training, "_validator", lambda *_: validate)
    run = lqac_jax.train(world, tmp_path, model=MODEL, schedule=SCHEDULE, devices=one_device)
    _assert_same(run.params, seen[1], rtol=0)
    assert training.best_of(run.history) == checkpoints.Validation(
        8, run.history[1].seconds, run.history[1].loss, {"instance": 0.3}
    )


def test_a_time_limit_ends_in_a_usable_run(world, one_device, tmp_path):
    schedule = Schedule(max_minutes=0, validation_queries=5)
    run = lqac_jax.train(world, tmp_path, model=MODEL, schedule=schedule, devices=one_device)
    assert [entry.step for entry in run.history] == [8]
