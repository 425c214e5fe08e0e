import dataclasses
import re

import jax
import pytest

from lqac_jax import InputError, Lqac, Propagation, capacity, mesh, updates

TABLES = capacity.Need(tables=64e9, known=0, whole=0, samples=0, sets=0, scoring=0, host=1e9)


def _held(tree):
    return sum(leaf.addressable_shards[0].data.nbytes for leaf in jax.tree.leaves(tree))


def test_tables_and_their_state_are_counted_as_a_device_holds_them(world):
    model, devices = Lqac(dim=8), mesh.make_mesh("2x2")
    objective = model.objective(world)
    need, state = (
        capacity.to_train(model, world, objective, devices),
        updates.start(objective, 0, devices),
    )
    counted = need.tables / mesh.num_shards(devices) + need.whole
    assert counted == _held((state, state.params, state.params))


@pytest.mark.parametrize(
    "model", [Propagation(dim=8_192), Propagation(dim=8, batch_size=8_192, negatives=8_192)]
)
def test_a_refusal_names_settings_that_fit(model, world, monkeypatch):
    monkeypatch.setenv("LQAC_MEMORY_GB", "1")
    devices = mesh.make_mesh("1x1")
    with pytest.raises(InputError, match=r"Training needs about .* which has 1\.0 GB") as refusal:
        capacity.check_training(model, world, model.objective(world), devices)
    named = dict(re.findall(r"--(\w+)=(\d+)", str(refusal.value)))
    assert ("dim" if model.dim > 8 else "batch_size") in named
    model = dataclasses.replace(model, **{name: int(value) for name, value in named.items()})
    capacity.check_training(model, world, model.objective(world), devices)


@pytest.mark.parametrize(
    ("machine", "advice"),
    [
        (capacity.Machine(100e9, 40e9), "each device.*--mesh=2x2, or with a run .* --dim=128\\."),
        (capacity.Machine(100e9, 5e9), "--mesh=1x16 on 16 such devices"),
        (capacity.Machine(100e9, None), "257.0 GB on this machine.*--mesh=1x4"),
        (capacity.Machine(0.5e9, 80e9), "1.0 GB on this machine.*No setting would fit"),
    ],
)
def test_a_run_that_cannot_fit_names_a_mesh(machine, advice, world, monkeypatch):
    monkeypatch.setattr(capacity, "to_answer", lambda *_: TABLES)
    monkeypatch.setattr(capacity, "machine", lambda _: machine)
    with pytest.raises(InputError, match=advice):
        capacity.check_run(Propagation(), world, {}, mesh.make_mesh("4x1"))


@pytest.mark.parametrize(
    ("line", "file"),
    [
        ("0::/job/step", "job/memory.max"),
        ("4:memory:/job/step", "memory/job/memory.limit_in_bytes"),
    ],
)
def test_a_control_group_above_ours_limits_the_host(line, file, write, tmp_path, monkeypatch):
    (tmp_path / file).with_name("step").mkdir(parents=True)
    write(file, "12345\n")
    write(file.replace("job", "job/step"), "max\n")
    monkeypatch.setattr(capacity, "_CGROUPS", tmp_path)
    monkeypatch.setattr(capacity, "_OWN_CGROUPS", write("cgroup", f"3:cpu:/\n{line}\n"))
    assert capacity.machine(mesh.make_mesh()) == capacity.Machine(12345, None, 1)


def test_a_stated_limit_must_be_a_number(monkeypatch):
    monkeypatch.setenv("LQAC_MEMORY_GB", "12GB")
    with pytest.raises(InputError, match="must be above 0"):
        capacity.machine(mesh.make_mesh())
