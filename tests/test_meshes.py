"""One result on any mesh, tables that stay split, and steps that lower for accelerators."""

import contextlib
import functools
import re

import jax
import numpy as np
import pytest

import lqac_jax
from lqac_jax import InputError, Lqac, Propagation, mesh, queries, ranking, sharded, updates
from lqac_jax.kernels import tiling

LAYOUTS = ["4x1", "2x2", "1x4"]
# Neither the batches nor the 1,622 entities divide by four.
MODELS = {
    "lqac": Lqac(dim=10, batch_size=51, norm=2.0),
    "propagation": Propagation(dim=10, batch_size=51, negatives=37),
}
QUESTION = "inverse speaks some (borders some {Peru, Chile} and country) and not Romance"


def _close(first, second, **tolerance):
    jax.tree.map(lambda x, y: np.testing.assert_allclose(x, y, **tolerance), first, second)


def _steps(model, world, devices):
    objective = model.objective(world)
    with updates.stepper(objective, 0, devices) as stepper:
        state, losses = stepper.advance(updates.start(objective, 0, devices), 0, 5)
        return state, losses, stepper.publish(state)


def _figures(run):
    kb, shards = run.data.knowledge.up_to("train"), run.data.shards("valid")
    scorer = run.model.scorer(run.params, kb, run.devices)
    own = {shape: shards[shape] for shape in ("3p", "up", "inp")}
    metrics = [ranking.measure(scorer, own, task, kb, 7) for task in ("instance", "concept")]
    answer = lqac_jax.ask(run, QUESTION)
    return [[row["mrr"] for row in task.values()] for task in metrics], answer


@pytest.fixture(scope="module", params=MODELS)
def name(request):
    return request.param


@pytest.fixture(scope="module")
def on_mesh(name, world, lqac_run, default_run):
    """For a layout: a few steps, a trained run's figures, and the compiled steps behind both."""
    run = lqac_run if name == "lqac" else default_run

    @functools.cache
    def outcome(layout):
        # Axes with other names, so that no step has been compiled for this mesh before.
        devices = mesh.Mesh(mesh.make_mesh(layout).devices, (f"{name}_rows", "columns"))
        with _recording() as calls:
            steps = _steps(MODELS[name], world, devices)
            own = run if devices.size == 1 else lqac_jax.load_run(run.folder, devices=devices)
            return steps, _figures(own), calls

    return outcome


@pytest.mark.parametrize("layout", LAYOUTS)
def test_training_gives_one_result_and_splits_the_tables(layout, on_mesh):
    (state, losses, published), expected = on_mesh(layout)[0], on_mesh("1x1")[0]
    _close(losses, expected[1], rtol=2e-5)
    _close(published, expected[2], atol=2e-3)

    def table_bytes(tree):
        leaves = jax.tree.leaves_with_path(tree)
        return sum(x.addressable_shards[0].data.nbytes for path, x in leaves if mesh.table_at(path))

    assert table_bytes(state) * int(layout[-1]) == table_bytes(expected[0]) > 0


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_run_ranks_and_answers_alike_on_any_mesh(layout, on_mesh):
    (metrics, answer), expected = on_mesh(layout)[1], on_mesh("1x1")[1]
    _close(metrics, expected[0], rtol=1e-3)
    for kind in ("instances", "concepts"):
        found, wanted = (getattr(own, kind) for own in (answer, expected[1]))
        assert [own.id for own in found] == [own.id for own in wanted]
        _close([own.score for own in found], [own.score for own in wanted], rtol=1e-3)


def test_an_interrupted_fit_on_a_mesh_ends_as_on_one_device(world, default_run, tmp_path):
    def interrupt(progress):
        if progress.stage == "Fitting on validation":
            raise KeyboardInterrupt

    options = {"model": default_run.model, "devices": "2x2"}
    with pytest.raises(KeyboardInterrupt):
        lqac_jax.train(world, tmp_path, report=interrupt, **options)
    runs = lqac_jax.train(world, tmp_path, **options), default_run
    _close(*([entry.loss for entry in run.history] for run in runs), rtol=1e-3)
    query = queries.bind(lqac_jax.parse(QUESTION), world.knowledge.whole.names)
    _close(*(run.scorer.degrees(query) for run in runs), atol=0.02)
    edges = [np.asarray(run.scorer.edges.entities.addressable_shards[0].data) for run in runs]
    half, whole = ((own < 2**30).sum() for own in edges)
    assert 0.3 * whole < half < 0.7 * whole
    assert whole == 2 * len(world.knowledge.whole.facts)


@contextlib.contextmanager
def _recording():
    """Collects every compiled step that is called, with the types of its arguments."""
    calls, real = {}, sharded.jit

    def abstract(x):
        own = x.sharding if isinstance(x, jax.Array) else None
        return jax.ShapeDtypeStruct(np.shape(x), jax.typeof(x).dtype, sharding=own)

    def recorded(function, **options):
        step = real(function, **options)

        def call(*arrays):
            if not any(isinstance(x, jax.core.Tracer) for x in jax.tree.leaves(arrays)):
                name = getattr(function, "func", function).__name__
                calls.setdefault(name, (step, jax.tree.map(abstract, arrays)))
            return step(*arrays)

        return call

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sharded, "jit", recorded)
        yield calls


@pytest.fixture(scope="module")
def calls(name, on_mesh):
    calls = on_mesh("2x2")[2]
    assert {"take_steps", "_filtered_ranks"} < calls.keys()
    assert {"lqac": "_log_overlaps", "propagation": "_from_set"}[name] in calls
    return calls


def test_no_step_holds_an_array_as_long_as_the_entities(calls, world):
    whole = mesh.padded_size(world.knowledge.whole.num_entities)
    sizes = {}
    for name, (step, arguments) in calls.items():
        program = step.lower(*arguments).compile().as_text()
        shapes = re.findall(r"\b(?:f32|s32|pred)\[([\d,]+)\]", program)
        sizes[name] = {int(size) for shape in shapes for size in shape.split(",")}
        assert "callback" not in program
        if name == "take_steps":  # What its devices exchange does not grow with the entities.
            sent = re.findall(r"= (.*?) (?:all-\w+|all-to-all|collective-permute)\(", program)
            assert sent
            assert not re.search(rf"\b{whole // 2}\b", " ".join(sent))
    assert [name for name, own in sizes.items() if whole in own] == []
    assert whole // 2 in sizes["take_steps"] & sizes["_filtered_ranks"]


@pytest.mark.parametrize(("platform", "backend"), [("cuda", "gpu"), ("tpu", "tpu")])
def test_every_step_lowers_for_an_accelerator(calls, platform, backend, monkeypatch):
    own = tiling.tiles()
    monkeypatch.setattr(tiling.jax, "default_backend", lambda: backend)
    tiles = tiling.tiles()._replace(entries=own.entries)  # The recorded arguments have that size.
    monkeypatch.setattr(tiling, "tiles", lambda: tiles)
    precisions = set()
    for step, arguments in calls.values():
        fresh = jax.jit(lambda *arrays, step=step: step.__wrapped__(*arrays))
        exported = jax.export.export(fresh, platforms=[platform])(*arguments)
        assert (exported.platforms, exported.nr_devices) == ((platform,), 4)
        precisions |= set(re.findall(r"precision = \[(\w+)", exported.mlir_module()))
    assert "HIGH" in precisions


@pytest.mark.parametrize(
    ("layout", "shape"), [(None, (4, 1)), ("x4", (1, 4)), ("2X", (2, 2)), ("1x2", (1, 2))]
)
def test_a_side_left_out_takes_the_remaining_devices(layout, shape):
    assert mesh.make_mesh(layout).axis_sizes == shape


@pytest.mark.parametrize(
    ("layout", "cause"),
    [("4", "like 2x4"), ("x", "like 2x4"), ("0x1", "like"), ("4x2", "8 devices"), ("1x3", "power")],
)
def test_a_bad_layout_is_named(layout, cause):
    with pytest.raises(InputError, match=cause):
        mesh.make_mesh(layout)
