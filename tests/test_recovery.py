"""Whatever befalls a run, repeating it ends in the unbroken run's weights, history and logs."""

import contextlib
import dataclasses
import json
import re
import resource
import shutil
import signal
import struct
import subprocess
import sys
import threading
import types
import warnings

import jax
import numpy as np
import orbax.checkpoint as ocp
import pytest
from tensorboardX.proto import event_pb2

import lqac_jax
from lqac_jax import (
    InputError,
    buckets,
    checkpoints,
    locks,
    mesh,
    progress,
    ranking,
    saved_arrays,
    storage,
    training,
)
from lqac_jobs import train as train_job

pytest_plugins = ["s3_fixtures"]


class Quick(lqac_jax.Propagation):
    """Its final fit is trivial, but shows if it is left out or done twice."""

    def objective(self, data):
        def finish(params, devices, report):
            report(progress.Progress("Fitting", 0, 1))
            return params | {"entities": 2 * params["entities"]}

        return super().objective(data)._replace(finish=finish)


MODEL = Quick(dim=32, batch_size=256, negatives=128, epochs=10)
SCHEDULE = lqac_jax.Schedule(max_steps=80, validate_every=40, log_every=7, validation_queries=2)


@pytest.fixture(scope="module")
def train(world, one_device):
    def to_folder(folder, **options):
        defaults = {"model": MODEL, "schedule": SCHEDULE, "devices": one_device}
        return lqac_jax.train(world, folder, **defaults | options)

    return to_folder


@pytest.fixture(scope="module")
def unbroken(train, tmp_path_factory):
    return train(tmp_path_factory.mktemp("unbroken"))


@pytest.fixture
def copy(unbroken, tmp_path):
    return shutil.copytree(unbroken.folder, tmp_path / "run")


def _lines(folder):
    return list(map(json.loads, (folder / "metrics.jsonl").read_bytes().splitlines()))


def _events(folder):
    """Each record of TensorBoard's format is a length, a checksum, an event and a checksum."""
    [name] = storage.sizes(folder / "tensorboard")
    rest, rows = (folder / "tensorboard" / name).read_bytes(), []
    while rest:
        end = 12 + struct.unpack_from("<Q", rest)[0]
        event, rest = event_pb2.Event.FromString(rest[12:end]), rest[end + 4 :]
        rows += [(event.step, value.tag, value.simple_value) for value in event.summary.value]
    return rows


def _saved(folder):
    return sorted({name.partition("/")[0] for name in storage.sizes(folder / "checkpoints")})


def _assert_same(run, unbroken):
    jax.tree.map(np.testing.assert_array_equal, run.params, unbroken.params)
    first, second = (
        [dataclasses.replace(entry, seconds=0) for entry in own.history] for own in (run, unbroken)
    )
    assert first == second
    assert _lines(run.folder) == _lines(unbroken.folder)


def _stop_at(is_time):
    stop = threading.Event()
    return {"stop": stop, "report": lambda update: is_time(update) and stop.set()}


def test_the_log_has_the_mean_loss_of_each_stretch_of_steps():
    record = checkpoints.Record()
    record.add_steps([1, 2, 3], log_every=2)
    record.add_steps([4], log_every=2)
    record.add_validation({})
    record.add_steps([5, 6, 7], log_every=2)
    record.add_validation({})
    assert record.curve == [(2, 1.5), (4, 3.5), (6, 5.5), (7, 7)]
    assert [(entry.step, entry.loss) for entry in record.history] == [(4, 2.5), (7, 6)]


def test_the_log_has_each_validation(unbroken):
    lines = {line["step"]: line for line in _lines(unbroken.folder)}
    assert list(lines) == sorted([*range(7, 80, 7), 40, 80])
    assert [lines[entry.step]["instance_mrr"] for entry in unbroken.history] == [
        entry.mrr["instance"] for entry in unbroken.history
    ]


def test_a_stop_while_stepping_validating_or_fitting_loses_nothing(
    train, unbroken, tmp_path, monkeypatch
):
    with pytest.raises(training.Stopped, match=r"step [1-3]?[0-9],"):
        train(tmp_path, tensorboard=True, **_stop_at(lambda _: True))
    with pytest.raises(InputError, match="not been validated"):
        lqac_jax.load_run(tmp_path)
    stop, metrics = threading.Event(), ranking.query_metrics
    with monkeypatch.context() as patch, pytest.raises(training.Stopped, match="step 40,"):
        patch.setattr(ranking, "query_metrics", lambda ranks: stop.set() or metrics(ranks))
        train(tmp_path, stop=stop, tensorboard=True)
    assert _lines(tmp_path) == _lines(unbroken.folder)[:5]
    with pytest.raises(training.Stopped, match="step 80,"):
        train(tmp_path, tensorboard=True, **_stop_at(lambda update: update.stage == "Fitting"))
    seen = []
    _assert_same(train(tmp_path, report=seen.append, tensorboard=True), unbroken)
    assert [update.done for update in seen] == [80, 0]
    assert _events(tmp_path) == [
        (line["step"], tag, np.float32(line[tag]))
        for line in _lines(tmp_path)
        for tag in sorted(line.keys() - {"step"})
    ]


KILLED_WHILE_SAVING = """
import os, signal, orbax.checkpoint as ocp
from lqac_jobs import cli

def finalize(self, folder, usual=ocp.PyTreeCheckpointHandler.finalize):
    if "step80" in str(folder):
        os.kill(os.getpid(), signal.SIGKILL)
    usual(self, folder)

ocp.PyTreeCheckpointHandler.finalize = finalize
cli.main()
"""


def test_a_kill_during_a_save_keeps_the_last_checkpoint(world, train, unbroken, tmp_path):
    with pytest.raises(training.Stopped, match=r"step [4-7][0-9],"):
        train(tmp_path, **_stop_at(lambda update: update.done == 40))
    settings = vars(MODEL) | vars(SCHEDULE) | {"data": world.folder, "out": tmp_path}
    flags = [f"--{name}={value}" for name, value in settings.items() if value is not None]
    job = subprocess.run([sys.executable, "-c", KILLED_WHILE_SAVING, "train", *flags])
    assert job.returncode == -signal.SIGKILL
    half_written = _saved(tmp_path)[-1]
    assert "step80" in half_written
    _assert_same(train(tmp_path), unbroken)
    assert half_written not in _saved(tmp_path)


def test_a_full_disk_keeps_the_last_checkpoint(train, unbroken, tmp_path):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    save = saved_arrays.save

    def save_on_full_disk(folder, tree):
        if "step80" in str(folder):
            resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, limits[1]))  # Writes fail past it.
        try:
            save(folder, tree)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    with (
        pytest.MonkeyPatch.context() as patch,
        pytest.raises(OSError, match=r"80.*before it is kept: File too large"),
    ):
        patch.setattr(saved_arrays, "save", save_on_full_disk)
        train(tmp_path)
    assert len(_saved(tmp_path)) == 1
    assert lqac_jax.load_run(tmp_path).history[-1].step == 40
    assert _lines(tmp_path)[-1]["step"] == 77  # Logged, and now to be taken again.
    _assert_same(train(tmp_path), unbroken)


@pytest.mark.parametrize("file", ["best/entities/0.0", "record.json", "manifest.json"])
def test_a_truncated_checkpoint_gives_way_to_the_one_before(unbroken, copy, file):
    path = copy / "checkpoints" / _saved(copy)[-1] / file
    path.write_bytes(path.read_bytes()[:20])
    with pytest.warns(checkpoints.DamageWarning, match="Using the one before it, of step 80"):
        run = lqac_jax.load_run(copy)
    assert not run.history[-1].is_final
    np.testing.assert_array_equal(2 * run.params["entities"], unbroken.params["entities"])


def test_training_says_that_it_fell_back_and_replaces_the_damage(world, unbroken, copy, capsys):
    before, latest = _saved(copy)
    (copy / "checkpoints" / latest / "state/params.entities/0.0").write_bytes(b"cut")
    run = train_job.train(world.folder, copy, MODEL, SCHEDULE, unbroken.devices)
    assert re.search(f"Note: The checkpoint .*{latest} .* has 3 of", capsys.readouterr().err)
    assert before in _saved(copy) and latest not in _saved(copy)
    _assert_same(run, unbroken)


def test_an_array_that_cannot_be_decoded_gives_way_too(tmp_path, one_device):
    series, trees = checkpoints.Series(tmp_path), {"best": {"bias": jax.numpy.ones(2)}}
    for step in (1, 2):
        series.save(trees, checkpoints.Record(step))
    [chunk] = tmp_path.glob("checkpoints/2-*/best/bias/0")
    chunk.write_bytes(bytes(chunk.stat().st_size))
    with pytest.warns(checkpoints.DamageWarning):
        assert checkpoints.Series(tmp_path).restore(trees, one_device)[1].step == 1


def test_a_failed_request_is_not_taken_for_damage(bucket, one_device, monkeypatch):
    folder, trees = storage.locate(bucket), {"best": {"bias": jax.numpy.ones(2)}}
    series, download = checkpoints.Series(folder), buckets.Address.download
    for step in (1, 2):
        series.save(trees, checkpoints.Record(step))

    def break_off(self, file):
        with self._store():
            if "step2" in self.url:
                raise TimeoutError("timed out")
        download(self, file)

    monkeypatch.setattr(buckets.Address, "download", break_off)
    with pytest.raises(OSError, match="timed out"):
        checkpoints.Series(folder).restore(trees, one_device)


def test_a_lack_of_memory_is_not_taken_for_damage(tmp_path, one_device, monkeypatch):
    trees = {"best": {"bias": jax.numpy.ones(2)}}
    checkpoints.Series(tmp_path).save(trees, checkpoints.Record(1))
    monkeypatch.setattr(saved_arrays, "restore", lambda *_: bytearray(2**60))
    with pytest.raises(OSError, match="not enough memory"):
        checkpoints.Series(tmp_path).restore(trees, one_device)


def test_a_reader_follows_a_job_that_replaces_both_checkpoints(tmp_path, one_device, monkeypatch):
    series, trees = checkpoints.Series(tmp_path), {"best": {"bias": jax.numpy.ones(2)}}
    series.save(trees, checkpoints.Record(1))
    steps, restore = iter([2, 3]), saved_arrays.restore

    def overtaken(*arguments):
        for step in steps:
            series.save(trees, checkpoints.Record(step))
        return restore(*arguments)

    monkeypatch.setattr(saved_arrays, "restore", overtaken)
    with warnings.catch_warnings(action="error", category=checkpoints.DamageWarning):
        assert checkpoints.Series(tmp_path).restore(trees, one_device)[1].step == 3


def test_a_process_fetches_only_the_chunks_of_its_own_shards(tmp_path):
    table = mesh.place(np.ones((256, 2)), mesh.TABLE, mesh.make_mesh("1x4"))
    saved_arrays.save(tmp_path / "tree", {"entities": table})
    chunks = [name for name in storage.sizes(tmp_path / "tree") if name.endswith(".0")]
    half = types.SimpleNamespace(
        addressable_devices_indices_map=lambda _: {0: (slice(128, 256), slice(None))}
    )
    template = {"entities": types.SimpleNamespace(shape=table.shape, sharding=half)}
    needed = saved_arrays._needed(tmp_path / "tree", chunks, template)
    assert sorted(needed) == ["entities/2.0", "entities/3.0"]


def test_with_every_checkpoint_damaged_nothing_starts_over(train, copy):
    for chunk in copy.glob("checkpoints/*/best/entities/0.0"):
        chunk.unlink()
    before = storage.sizes(copy)
    with pytest.raises(InputError, match=r"entities/0.0 has 0 of.*No sound one"):
        train(copy)
    assert storage.sizes(copy) == before


def test_a_job_that_has_lost_its_lease_commits_and_removes_nothing(bucket, one_device, monkeypatch):
    folder, trees = storage.locate(bucket), {"best": {"bias": jax.numpy.ones(2)}}
    monkeypatch.setattr(locks, "EXPIRY_SECONDS", 0)
    save = saved_arrays.save
    with locks.held(folder) as check, contextlib.ExitStack() as newcomer:
        series = checkpoints.Series(folder, check)
        for step in (1, 2):
            series.save(trees, checkpoints.Record(step))
        before = _saved(folder)

        def stall(*arguments):
            newcomer.enter_context(locks.held(folder))
            save(*arguments)

        monkeypatch.setattr(saved_arrays, "save", stall)
        with pytest.raises(InputError, match="taken over"):
            series.save(trees, checkpoints.Record(3))
    assert _saved(folder)[:2] == before
    assert checkpoints.Series(folder).restore(trees, one_device)[1].step == 2


def test_a_run_of_format_2_still_opens(unbroken, copy):
    shutil.rmtree(copy / "checkpoints")
    history = {"validations": list(map(dataclasses.asdict, unbroken.history))}
    items = {"best": ocp.args.StandardSave(unbroken.params), "history": ocp.args.JsonSave(history)}
    with ocp.CheckpointManager(copy / "checkpoints") as manager:
        manager.save(80, args=ocp.args.Composite(**items))
    manifest = json.loads((copy / "manifest.json").read_bytes())
    (copy / "manifest.json").write_text(json.dumps(manifest | {"version": 2}))
    _assert_same(lqac_jax.load_run(copy), unbroken)
