"""Folders on a disk and on object storage."""

import dataclasses

import fsspec
import pytest

import lqac_data
import lqac_jax
from lqac_jax import InputError, buckets, locks, storage

pytest_plugins = ["s3_fixtures"]

KIND = storage.Format("lqac-test", 1, "lqac test")


@pytest.fixture(params=["disk", "bucket"])
def folder(request, tmp_path):
    is_local = request.param == "disk"
    return storage.locate(tmp_path / "out" if is_local else request.getfixturevalue("bucket"))


def _publish(folder, **files):
    with storage.staged(folder, KIND, replace=True) as stage:
        for name, content in files.items():
            (stage / name).write_text(content)
        storage.write_manifest(stage, KIND, {})


def _contents(folder):
    names = storage.read_manifest(folder, KIND)["files"]
    assert {n for n in storage.sizes(folder) if n[0] != "."} == {*names, storage.MANIFEST}
    return {name: storage.local(folder / name).read_text() for name in names}


def test_a_folder_is_replaced_whole_and_never_over_a_stranger(folder):
    _publish(folder, a="1", b="2")
    assert _contents(folder) == {"a": "1", "b": "2"}
    _publish(folder, a="3", c="4")
    assert _contents(folder) == {"a": "3", "c": "4"}
    storage.write(folder / "notes", b"mine")
    with pytest.raises(InputError, match="holds notes"):
        _publish(folder, a="5")


def test_finished_parts_outlive_a_failure_and_a_second_job_is_refused(folder):
    with pytest.raises(KeyboardInterrupt), storage.staged(folder, KIND, replace=True) as stage:
        storage.write(storage.kept(stage) / "part", b"done")
        with pytest.raises(InputError, match="Another job"):
            _publish(folder, a="1")
        raise KeyboardInterrupt
    with storage.staged(folder, KIND, replace=True) as stage:
        assert not storage.sizes(stage)
        assert (storage.kept(stage) / "part").read_bytes() == b"done"
        storage.write_manifest(stage, KIND, {})
    assert not stage.parent.exists()


def test_a_broken_upload_is_not_read_and_can_be_repeated(bucket, monkeypatch):
    folder, upload = storage.locate(bucket), buckets.Address.upload

    def break_off(self, stage, names):
        upload(self, stage, names[:1])
        raise OSError("connection lost")

    _publish(folder, a="1", b="2")
    with monkeypatch.context() as patch, pytest.raises(OSError, match="lost"):
        patch.setattr(buckets.Address, "upload", break_off)
        _publish(folder, a="3", b="4")
    with pytest.raises(InputError, match="not completely written"):
        storage.read_manifest(folder, KIND)
    _publish(folder, b="4")
    assert _contents(folder) == {"b": "4"}


def test_a_live_lease_refuses_and_a_dead_one_passes_on(bucket, monkeypatch):
    folder = storage.locate(bucket)
    monkeypatch.setattr(locks, "RENEWAL_SECONDS", 0.05)
    with locks.held(folder) as check:
        with pytest.raises(InputError, match="Another job is writing"), locks.held(folder):
            pass
        check()
    monkeypatch.setattr(locks, "EXPIRY_SECONDS", 0)  # To a newcomer, every holder has stalled.
    with locks.held(folder) as stalled, locks.held(folder) as check:
        check()
        with pytest.raises(InputError, match="taken over"):
            stalled()


def test_of_two_jobs_that_see_a_free_lease_one_gets_it(bucket, monkeypatch):
    folder = storage.locate(bucket)
    free = locks._latest(folder / locks.NAME)
    monkeypatch.setattr(locks, "_latest", lambda _: free)
    with locks.held(folder), pytest.raises(InputError, match="Another job"), locks.held(folder):
        pass


def test_a_data_set_and_a_run_in_a_bucket(bucket, one_device):
    config = lqac_data.Preparation(train_queries=5, eval_queries=1)
    data = lqac_data.prepare(lqac_data.WORLD, f"{bucket}/data", config=config)
    lqac_jax.train(f"{bucket}/data", f"{bucket}/run", model=lqac_jax.Traversal())
    run = lqac_jax.load_run(f"{bucket}/run", devices=one_device)
    assert run.data.manifest["fingerprint"] == data.manifest["fingerprint"]
    assert "Spain" in str(dataclasses.asdict(lqac_jax.ask(run, "borders value Portugal")))
    with pytest.raises(InputError, match="does not exist"):
        lqac_jax.load_run(f"{bucket}/ru")


@pytest.mark.parametrize(
    "url", ["s3://", "s3://b", "gs://b/", "s3://b/*", "s3://b//x", "ftp://b/x"]
)
def test_an_unusable_address_is_refused(url):
    with pytest.raises(InputError, match="Cannot use"):
        storage.locate(url)


def test_an_address_is_never_taken_for_a_local_path():
    with pytest.raises(InputError, match="only a data set or a run"):
        storage.to_path("s3://bucket/report.html")


def test_a_missing_client_is_named(bucket, monkeypatch):
    def missing(*_, **__):
        raise ImportError

    monkeypatch.setattr(fsspec, "filesystem", missing)
    with pytest.raises(InputError, match=r"lqac-jax\[s3\]"):
        lqac_jax.load_dataset(bucket)
