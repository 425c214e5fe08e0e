import json
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from lqac_data import Preparation, Sources, prepare
from lqac_jax import InputError, load_dataset

QUICK = Preparation(train_queries=5, eval_queries=2, holdout=0.2)
LINES = [f"e{i % 17}\tr{i % 3}\te{i * i % 13}\n" for i in range(80)]


def _contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.*")}


def test_the_same_seed_gives_the_same_bytes_in_any_row_order(write, tmp_path):
    first = prepare(Sources(facts=write("a", "".join(LINES))), tmp_path / "1", config=QUICK)
    sources = Sources(facts=write("b", "".join(reversed(LINES))))
    assert _contents(prepare(sources, tmp_path / "2", config=QUICK).folder) == _contents(
        first.folder
    )
    other = Preparation(train_queries=5, eval_queries=2, holdout=0.2, seed=1)
    replaced = prepare(sources, tmp_path / "2", config=other)
    assert replaced.manifest["fingerprint"] != first.manifest["fingerprint"]


def test_supplied_splits_stay(write, tmp_path):
    sources = Sources(
        facts=write("train", "a\tr\tb\nb\tr\tc\n"),
        valid=write("valid", "b\tr\ta\na\tr\tb\n"),
        test=write("test", "c\tr\ta\n"),
    )
    data = prepare(sources, tmp_path / "data", config=QUICK)
    assert pq.read_table(data.folder / "facts.parquet").to_pydict() == {
        "head": [0, 1, 1, 2],
        "relation": [0, 0, 0, 0],
        "tail": [1, 0, 2, 0],
        "split": [0, 1, 0, 2],
    }
    assert any("fewer than 2 test queries" in note for note in data.manifest["notes"])


def test_a_tilde_means_home(write, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(write("facts", "".join(LINES)).parent))
    assert prepare(Sources(facts="~/facts"), "~/data", config=QUICK).folder == tmp_path / "data"


def test_shards_are_read_without_a_copy(world):
    assert world.knowledge.whole.num_entities == 1_622
    before = pa.total_allocated_bytes()
    answers = world.shards("train")["3p"].answers["instance"].easy
    assert pa.total_allocated_bytes() == before
    assert not answers.indices.flags.writeable


def test_nothing_of_the_users_is_overwritten(write, tmp_path):
    sources = Sources(facts=write("facts", "".join(LINES)))
    ours = prepare(sources, tmp_path / "data", config=QUICK).folder
    (ours / "notes.txt").write_text("mine")
    before = _contents(tmp_path)
    for out in (ours, tmp_path, sources.facts):
        with pytest.raises(InputError, match="new folder"):
            prepare(sources, out, config=QUICK)
    assert _contents(tmp_path) == before


def test_a_failure_leaves_the_old_data_and_nothing_else(write, tmp_path):
    good, bad = write("good", "".join(LINES)), write("bad", "".join(LINES) + "x\n")
    before = _contents(prepare(Sources(facts=good), tmp_path / "data", config=QUICK).folder)
    for out in ("data", "new/inner"):
        with pytest.raises(InputError, match="line 81"):
            prepare(Sources(facts=bad), tmp_path / out, config=QUICK)
    assert _contents(tmp_path / "data") == before
    assert sorted(path.name for path in tmp_path.iterdir()) == ["bad", "data", "good"]


def test_a_damaged_shard_and_a_later_format_are_named(world, tmp_path):
    folder = shutil.copytree(world.folder, tmp_path / "copy")
    (folder / "queries/test/2p.arrow").write_bytes(b"ARROW1")
    with pytest.raises(InputError, match=r"2p\.arrow is missing or damaged"):
        load_dataset(folder).shards("test")
    (folder / "manifest.json").write_text(json.dumps({**world.manifest, "version": 99}))
    with pytest.raises(InputError, match="version 99"):
        load_dataset(folder)


def test_a_version_2_data_set_opens(world, tmp_path):
    folder = shutil.copytree(world.folder, tmp_path / "copy")
    manifest = {key: value for key, value in world.manifest.items() if key != "training_files"}
    (folder / "manifest.json").write_text(json.dumps(manifest | {"version": 2}))
    old, new = (data.parts("train") for data in (load_dataset(folder), world))
    assert old.keys() == new.keys()
    for shape, (part,) in old.items():
        assert new[shape][0].listed == {"file": f"queries/train/{shape}.arrow", **part.listing()}
        assert all(part.listing().values())
