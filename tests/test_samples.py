import shutil

import numpy as np
import pyarrow as pa
import pytest

import lqac_data
from lqac_data import sampling
from lqac_jax import InputError, datasets, load_dataset, samples


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The world, with four files of 1p."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sampling, "_EDGES_UNIT", 600)
        config = lqac_data.Preparation(train_queries=10, eval_queries=1)
        return lqac_data.prepare(
            lqac_data.WORLD, tmp_path_factory.mktemp("w"), config=config
        ).folder


def _draw(folder, held, task="instance", *, by_answers=True, shared=False):
    source = samples.Source(load_dataset(folder), "1p", task, by_answers)
    return source.draw(40, 3, lambda _: held, np.random.default_rng(0), shared=shared)


@pytest.mark.parametrize(
    ("held", "expected"),
    [
        (slice(0, 9), ["1p.arrow"]),
        (slice(15, 25), ["1p.1.arrow", "1p.2.arrow"]),
        (slice(33, 40), ["1p.3.arrow"]),
    ],
)
def test_a_process_opens_only_the_files_that_it_draws_from(held, expected, folder, monkeypatch):
    opened, memory_map = [], pa.memory_map
    monkeypatch.setattr(pa, "memory_map", lambda path: opened.append(path) or memory_map(path))
    _draw(folder, held)
    assert opened == [str(folder / "queries/train" / name) for name in expected]


@pytest.mark.parametrize("task", datasets.TASKS)
@pytest.mark.parametrize("by_answers", [False, True])
def test_batches_depend_on_neither_the_shares_nor_the_files(task, by_answers, folder, world):
    options = {"by_answers": by_answers, "shared": not by_answers}
    assert len(world.parts("train")["1p"]) == 1
    whole = _draw(world.folder, slice(0, 40), task, **options)
    for held in (slice(0, 40), slice(0, 7), slice(7, 39), slice(39, 40)):
        for own, expected in zip(_draw(folder, held, task, **options), whole, strict=True):
            assert np.array_equal(own[:, held], expected[:, held])


def test_a_truncated_or_swapped_file_is_named(folder, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "copy")
    file = copy / "queries/train/1p.3.arrow"
    file.write_bytes(file.read_bytes()[:-100])
    with pytest.raises(InputError, match=r"^.*1p\.3\.arrow is missing or damaged.*$"):
        _draw(copy, slice(0, 40))
    shutil.copyfile(file.with_name("1p.arrow"), file)
    with pytest.raises(InputError, match="not the file that the manifest lists"):
        _draw(copy, slice(0, 40), by_answers=False)
