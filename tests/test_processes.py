"""Jobs of two real processes, joined over loopback."""

import contextlib
import json
import os
import re
import signal
import socket
import subprocess
import sys

import jax
import numpy as np
import pytest

import lqac_jax
from lqac_jax import checkpoints, storage
from lqac_jobs import cli

pytest_plugins = ["s3_fixtures"]

LQAC = {"dim": 8, "batch_size": 51}  # No mesh divides this batch.
SCHEDULE = {"max_steps": 12, "validate_every": 4, "validation_queries": 5}
QUESTION = "inverse speaks some {Tuvalu}"


def _flags(**settings):
    return [f"--{name}={value}" for name, value in settings.items()]


@contextlib.contextmanager
def _pair(*words, second=()):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        joining = _flags(coordinator=f"127.0.0.1:{probe.getsockname()[1]}", num_processes=2)
    settings = {"JAX_NUM_CPU_DEVICES": "1"}
    with contextlib.ExitStack() as stack:
        jobs = []
        for number, own in enumerate([(), second]):
            command = [sys.executable, "-m", "lqac_jobs", *words, *joining, *own]
            job = subprocess.Popen(
                [*command, f"--process_id={number}"],
                env=os.environ | settings,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
            )
            jobs.append(stack.enter_context(job))
            stack.callback(job.kill)
        yield jobs


def _output(*words):
    """What the first process prints. The second must print nothing."""
    with _pair(*words) as jobs:
        (out, err), other = (job.communicate(timeout=600) for job in jobs)
    assert [job.returncode for job in jobs] == [0, 0], (err, other)
    assert other[0] == "" and not re.search("Training|Evaluating|Note", other[1])
    return out


def _wait_for_a_step(job):
    assert any(line.startswith("Training") for line in job.stderr)


def _assert_close(first, second, **tolerance):
    jax.tree.map(lambda x, y: np.testing.assert_allclose(x, y, **tolerance), first, second)


def _assert_same_training(*runs):
    ends = [[(x.step, x.is_final) for x in run.history] for run in runs]
    assert ends[0] == ends[1]
    _assert_close(*([x.loss for x in run.history] for run in runs), rtol=1e-4)
    _assert_close(*([x.mrr for x in run.history] for run in runs), atol=1e-3)
    logs = [(run.folder / "metrics.jsonl").read_bytes().splitlines() for run in runs]
    _assert_close(*(list(map(json.loads, lines)) for lines in logs), atol=1e-3)


def test_propagation_in_a_bucket_survives_a_sigterm_and_a_kill(
    world, default_run, one_device, bucket
):
    model = {name: value for name, value in vars(default_run.model).items() if value is not None}
    train = ["train", *_flags(data=world.folder, out=bucket, mesh="1x2", **model)]
    with _pair(*train) as (first, second):
        _wait_for_a_step(first)
        second.send_signal(signal.SIGTERM)
        assert [first.wait(600), second.wait(600)] == [143, 143]
        step = int(re.search(r"Stopped at step (\d+)", first.stderr.read())[1])
    assert checkpoints.Series(storage.locate(bucket)).restore({}, one_device)[1].step == step

    with _pair(*train) as (first, second):
        _wait_for_a_step(first)
        second.kill()
        assert first.wait(600) == 1
        assert "lqac: Lost contact with another process" in first.stderr.read()

    assert "Kept step" in _output(*train)
    run = lqac_jax.load_run(bucket, devices=one_device)
    _assert_same_training(run, default_run)
    fitted, alone = (lqac_jax.ask(own, QUESTION).instances for own in (run, default_run))
    _assert_close(*([x.score for x in own] for own in (fitted, alone)), atol=0.02)

    asked = json.loads(_output("ask", f"--run={bucket}", QUESTION, "--format=jsonl", "--mesh=1x2"))
    assert [x["id"] for x in asked["instances"]] == [x.id for x in fitted]
    _assert_close([x["score"] for x in asked["instances"]], [x.score for x in fitted], rtol=1e-3)


def test_lqac_with_split_batches_equals_one_device(world, one_device, tmp_path):
    flags = _flags(data=world.folder, out=tmp_path / "two", model="lqac", **LQAC, **SCHEDULE)
    _output("train", *flags, "--mesh=2x1")
    alone = lqac_jax.train(
        world,
        tmp_path / "one",
        model=lqac_jax.Lqac(**LQAC),
        schedule=lqac_jax.Schedule(**SCHEDULE),
        devices=one_device,
    )
    run = lqac_jax.load_run(tmp_path / "two", devices=one_device)
    _assert_same_training(run, alone)
    _assert_close(run.params, alone.params, atol=2e-3)


def test_the_other_process_says_why_it_ends_when_the_coordinator_is_killed(tmp_path):
    os.mkfifo(tmp_path / "queries")
    with _pair("ask", "--run=nowhere", f"--queries={tmp_path}/queries") as (first, second):
        with (tmp_path / "queries").open("w"):  # Opens once the first has joined and is reading.
            first.kill()
            last_line = second.communicate(timeout=600)[1].splitlines()[-1]
        assert second.returncode
    assert re.match("lqac: .*ost contact with another.*Repeat the command", last_line)


def test_processes_with_different_flags_are_told_so():
    with _pair("evaluate", "--run=nowhere", second=["--split=valid"]) as jobs:
        for job in jobs:
            assert "split=test and process 1 has split=valid" in job.communicate(timeout=600)[1]
            assert job.returncode == 1


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--coordinator=127.0.0.1:1", "together"),
        ("--coordinator=127.0.0.1 --num_processes=2 --process_id=0", "HOST:PORT"),
        ("--coordinator=127.0.0.1:1 --num_processes=2 --process_id=2", "counts from 0"),
        ("--mesh=9x9", "81 devices"),
    ],
)
def test_mistaken_flags_get_one_line(flags, message, capsys):
    assert cli.dispatch(["evaluate", "--run=nowhere", *flags.split()])
    [line] = capsys.readouterr().err.splitlines()
    assert message in line


def test_a_closed_pipe_ends_a_command_quietly():
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "w") as out:
        command = [sys.executable, "-m", "lqac_jobs", "train", "--help"]
        job = subprocess.run(command, stdout=out, stderr=subprocess.PIPE)
    assert (job.returncode, job.stderr) == (141, b"")
