"""Sampling gives the same bytes wherever it runs, and goes on after an interruption."""

import dataclasses
import os
import signal
import socket
import subprocess
import sys

import dask
import distributed
import psutil
import pytest

from lqac_data import Preparation, Sources, prepare, sampling
from lqac_jax import InputError

QUICK = Preparation(train_queries=5, eval_queries=1, holdout=0.2)
FACTS = "".join(f"e{i % 17}\tr{i % 3}\te{i * i % 13}\n" for i in range(80))
# No `__main__` guard, and workers would fail if they ran this script or imported JAX.
SCRIPT = f"""
import signal, sys, time
import lqac_data
from lqac_data import Preparation

def report(progress):
    if progress.done == 10 and sys.argv[1] == "wait":
        print("waiting", flush=True)
        time.sleep(100)

signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job inherits it ignored.
try:
    sources = lqac_data.Sources(facts="facts")
    lqac_data.prepare(sources, "data", config={QUICK!r}, workers=2, report=report)
except KeyboardInterrupt:
    sys.exit(130)
"""


def _contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.*")}


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    folder = tmp_path_factory.mktemp("expected")
    (folder / "facts").write_text(FACTS)
    data = prepare(Sources(facts=folder / "facts"), folder / "data", config=QUICK, workers=1)
    return _contents(data.folder)


@pytest.fixture
def sources(write):
    return Sources(facts=write("facts", FACTS))


@pytest.fixture
def sampled(monkeypatch):
    """The jobs that this process samples."""
    jobs, sample = [], sampling.sample_shard
    monkeypatch.setattr(
        sampling, "sample_shard", lambda *given: jobs.append(given[1]) or sample(*given)
    )
    return jobs


def _script(write, mode):
    write("jax.py", "raise ImportError")
    script = write("script.py", SCRIPT)
    return subprocess.Popen(
        [sys.executable, script, mode],
        cwd=script.parent,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,
    )


def test_processes_give_the_same_bytes_without_jax_or_a_guard(sources, write, tmp_path, expected):
    with _script(write, "finish") as job:
        assert (job.communicate(), job.returncode) == ((b"", b""), 0)
    assert _contents(tmp_path / "data") == expected


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_finished_shards_outlive_the_job(how, sources, write, tmp_path, expected, sampled):
    with _script(write, "wait") as job:
        assert job.stdout.readline() == b"waiting\n"
        assert len(psutil.Process(job.pid).children()) >= 2
        (os.killpg if how == signal.SIGINT else os.kill)(job.pid, how)  # Ctrl-C reaches them all.
        _, errors = job.communicate(timeout=60)  # Returns once no worker holds the pipes.
    # Not silence: now and then joblib warns of a semaphore that it has already removed.
    assert how == signal.SIGKILL or (job.returncode, b"Traceback" in errors) == (130, False)
    assert not (tmp_path / "data").exists()
    damaged, *_ = kept = list(tmp_path.rglob("*.arrow"))
    damaged.write_bytes(damaged.read_bytes()[:-20])
    assert _contents(prepare(sources, tmp_path / "data", config=QUICK).folder) == expected
    assert (len(kept), len(sampled)) == (10, 66 - 9)
    assert not list(tmp_path.glob(".*"))


@pytest.mark.parametrize("changed", ["facts", "settings"])
def test_shards_of_other_input_are_not_reused(changed, sources, tmp_path, expected, sampled):
    def interrupt(progress):
        if progress.done == 5:
            raise KeyboardInterrupt

    config = dataclasses.replace(QUICK, max_answers=2) if changed == "settings" else QUICK
    sources.facts.write_text(FACTS + "e1\tr1\te16\n" * (changed == "facts"))
    with pytest.raises(KeyboardInterrupt):
        prepare(sources, tmp_path / "data", config=config, workers=1, report=interrupt)
    assert len(list(tmp_path.rglob("*.arrow"))) == 5
    sources.facts.write_text(FACTS)
    sampled.clear()
    assert _contents(prepare(sources, tmp_path / "data", config=QUICK).folder) == expected
    assert len(sampled) == 66
    assert not list(tmp_path.glob(".*"))


def test_a_dask_cluster_gives_the_same_bytes(sources, tmp_path, expected, sampled):
    with distributed.LocalCluster(
        n_workers=0,
        threads_per_worker=1,
        host="127.0.0.1",
        protocol="tcp",
        processes=True,
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        local_directory=str(tmp_path / "dask"),
    ) as cluster:
        with pytest.raises(InputError, match="no workers"):
            prepare(sources, tmp_path / "data", dask=cluster.scheduler_address)
        cluster.scale(2)
        cluster.wait_for_workers(2)
        data = prepare(sources, tmp_path / "data", config=QUICK, dask=cluster.scheduler_address)
    assert _contents(data.folder) == expected
    assert not sampled


def test_a_scheduler_out_of_reach_is_one_line(sources, tmp_path):
    with socket.socket() as idle, dask.config.set({"distributed.comm.timeouts.connect": "50ms"}):
        idle.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{idle.getsockname()[1]}"
        with pytest.raises(InputError, match="Cannot reach a Dask scheduler"):
            prepare(sources, tmp_path / "data", dask=address)
        with pytest.raises(InputError, match="cannot be given with dask"):
            prepare(sources, tmp_path / "data", dask=address, workers=2)
    assert [path.name for path in tmp_path.iterdir()] == ["facts"]
