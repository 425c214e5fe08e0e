import collections
import os
import pickle

import oracles
import pytest

from lqac_data import Preparation, Sources, prepare
from lqac_jax import InputError

QUICK = Preparation(train_queries=5, eval_queries=2)
ENTITIES, RELATIONS = ["d", "c", "b", "a"], ["+s", "-s", "+r", "-r"]
FACTS = {"train": [(0, 0, 1), (1, 2, 2), (2, 2, 3)], "valid": [(0, 2, 3)], "test": [(3, 0, 1)]}
PNI = ((0, (0, 2, -2)), (3, (3,)))


def _dump(path, value):
    path.write_bytes(pickle.dumps(value))


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "betae"
    folder.mkdir()
    for split, facts in FACTS.items():
        lines = (f"{h}\t{r}\t{t}\n{t}\t{r + 1}\t{h}\n" for h, r, t in facts)
        (folder / f"{split}.txt").write_text("".join(lines))
    _dump(folder / "id2ent.pkl", dict(enumerate(ENTITIES)))
    _dump(folder / "id2rel.pkl", dict(enumerate(RELATIONS)))
    structure = (("e", ("r", "r", "n")), ("e", ("r",)))
    for name, value in {
        "queries": {structure: {PNI}},
        "easy-answers": {},
        "hard-answers": {PNI: {0, 1}},
    }.items():
        _dump(folder / f"test-{name}.pkl", collections.defaultdict(set, value))
    return folder


def test_queries_and_answers_are_kept_and_the_rest_sampled(folder, write, tmp_path):
    data = prepare(
        Sources(betae=folder, types=write("t", "c\tT\n")), tmp_path / "out", config=QUICK
    )
    names, shard = data.knowledge.whole.names, data.shards("test")["pni"]
    assert data.manifest["counts"]["facts"] == {"train": 3, "valid": 1, "test": 1}
    query = "not (inverse r some (inverse s value d)) and (r value a)"
    assert str(oracles.named(shard.batch, 0, names)) == query
    assert [names.entities.ids[i] for i in shard.answers["instance"].hard.indices] == ["c", "d"]
    assert shard.answers["concept"].hard.nnz == 1
    assert len(data.shards("valid")["1p"].batch) == 2


def test_a_pickle_is_never_run(folder, tmp_path):
    class Command:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    _dump(folder / "test-queries.pkl", {"x": Command()})
    with pytest.raises(InputError, match=r"test-queries\.pkl .*not a plain container"):
        prepare(Sources(betae=folder), tmp_path / "out", config=QUICK)
    assert [path.name for path in tmp_path.iterdir()] == ["betae"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("train.txt", b"0\t0\t1\n1\t2\t0\n"),
        ("valid.txt", b"0\t0\t9\n9\t1\t0\n"),
        ("id2ent.pkl", b""),
    ],
)
def test_a_folder_in_another_layout_is_refused(name, content, folder, tmp_path):
    (folder / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name} is not in the BetaE layout"):
        prepare(Sources(betae=folder), tmp_path / "out", config=QUICK)
