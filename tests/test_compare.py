import dataclasses
import itertools
import json
import shutil
import types

import numpy as np
import pytest

import lqac_jax
from lqac_jax import InputError, locks, queries, training
from lqac_jax.comparing import markdown, measuring, running, settings, store
from lqac_jobs import cli

MODEL = lqac_jax.Gqe(dim=4, batch_size=16, negatives=2)
CONFIG = lqac_jax.Comparison(seconds=2, validations=0, max_queries=8, max_concept_queries=4)
MODELS = {"gqe": MODEL, "popularity": lqac_jax.Popularity()}
CONTROL = ["--models=popularity", "--max_queries=2", "--mesh=1x1"]


def _ticking(patch):
    """Training's clock gains a second whenever it is read."""
    patch.setattr(training, "time", types.SimpleNamespace(monotonic=itertools.count().__next__))


@pytest.fixture(scope="module")
def small(world):
    """Few shapes, so that there is little to compile."""
    kept = {"train": ["1p"], "test": ["1p", "2in"], "valid": ["1p"]}
    counts = {
        split: {shape: own[shape] for shape in kept.get(split, ())}
        for split, own in world.manifest["queries"].items()
    }
    return dataclasses.replace(world, manifest={**world.manifest, "queries": counts})


@pytest.fixture(scope="module")
def compared(small, one_device, tmp_path_factory):
    out = tmp_path_factory.mktemp("compared")
    with pytest.MonkeyPatch.context() as patch:
        _ticking(patch)
        summary = lqac_jax.compare(
            [small], out, models=MODELS, seeds=[0, 1], config=CONFIG, devices=one_device
        )
    return out, summary[small.folder.name]


def test_tables_pool_the_seeds_and_agree_with_evaluate(compared, small, one_device, capsys):
    out, summary = compared
    folder, own = out / "runs" / small.folder.name, summary["models"]["gqe"]
    runs = [folder / f"gqe-seed{seed}" / "run" for seed in (0, 1)]
    evaluate = ["evaluate", "--max_queries=8", "--mesh=1x1"]
    each = []
    for run in runs:
        assert cli.dispatch([*evaluate, f"--run={run}", "--format=json"]) == 0
        each.append(json.loads(capsys.readouterr().out))
    mrr = [results["instance"]["1p"]["mrr"] for results in each]
    assert mrr[0] != mrr[1]
    expected = {"mean": np.mean(mrr), "std": np.std(mrr, ddof=1)}
    assert own["instance"]["1p"]["mrr"] == pytest.approx(expected)
    assert summary["queries"]["concept"]["1p"] == 4
    assert own["unanswerable"]["instance"] == each[0]["unanswerable"]["instance"] == ["2in"]
    assert summary["models"]["popularity"]["seeds"] == []
    assert "| gqe | n/a | n/a |" in (out / "tables.md").read_text("utf-8")
    assert cli.dispatch([*evaluate, f"--run={runs[0]}"]) == 0
    assert "gqe cannot answer 2in" in capsys.readouterr().out


def test_a_budget_counts_only_compiled_steps(compared, small, one_device, tmp_path, monkeypatch):
    assert compared[1]["models"]["gqe"]["training"]["seconds"]["mean"] == 2
    _ticking(monkeypatch)
    budget = training.Budget(seconds=6, validations=3)
    schedule = lqac_jax.Schedule(validation_queries=4, patience=1)
    run = lqac_jax.train(
        small, tmp_path, model=MODEL, schedule=schedule, budget=budget, devices=one_device
    )
    assert [entry.seconds for entry in run.history] == [2, 4, 6]
    assert all(entry.mrr for entry in run.history)


@pytest.mark.parametrize(("seconds_per_step", "steps"), [(0.1, 20), (1e-9, None)])
def test_a_decaying_rate_ends_within_the_budget(world, monkeypatch, seconds_per_step, steps):
    monkeypatch.setattr(training, "seconds_per_step", lambda *_: seconds_per_step)
    model = lqac_jax.Propagation()
    paced = running.paced(model, world, CONFIG.seconds, None)
    usual, found = (dataclasses.replace(model, **own).objective(world) for own in ({}, paced))
    assert found.num_steps == pytest.approx(steps or usual.num_steps, abs=1)


def test_results_alone_give_the_same_tables_and_are_not_made_again(compared, small, tmp_path):
    shutil.copytree(compared[0] / "results", tmp_path / "results")
    assert cli.dispatch(["compare", f"--out={tmp_path}"]) == 0
    for name in ("tables.md", "tables.json"):
        assert (tmp_path / name).read_bytes() == (compared[0] / name).read_bytes()
    lqac_jax.compare([small], tmp_path, models=MODELS, seeds=[1], config=CONFIG)
    assert not list(tmp_path.rglob("plan.json"))


def test_tables_hold_a_result_that_arrives_while_they_are_written(compared, tmp_path, monkeypatch):
    shutil.copytree(compared[0] / "results", tmp_path / "results")
    (late,), render = tmp_path.glob("results/*/popularity.json"), markdown.render
    content = late.read_bytes()
    late.unlink()
    monkeypatch.setattr(markdown, "render", lambda own: late.write_bytes(content) and render(own))
    assert cli.dispatch(["compare", f"--out={tmp_path}"]) == 0
    assert (tmp_path / "tables.md").read_bytes() == (compared[0] / "tables.md").read_bytes()


def test_changed_settings_are_refused_by_name(compared, small):
    out, other = compared[0], {"gqe": dataclasses.replace(MODEL, dim=8)}
    with pytest.raises(InputError, match="dim=4, not 8"):
        lqac_jax.compare([small], out, models=other, seeds=[2], config=CONFIG)
    with pytest.raises(InputError, match="seconds=2, not 3"):
        lqac_jax.compare([small], out, config=dataclasses.replace(CONFIG, seconds=3), models=MODELS)
    changed = dataclasses.replace(small, manifest={**small.manifest, "fingerprint": "0"})
    with pytest.raises(InputError, match="other data"):
        lqac_jax.compare([changed], out, models=MODELS, config=CONFIG)


def test_a_run_in_another_process_is_left_to_it(world, tmp_path):
    folder, key = store.Folder(tmp_path), store.Key(world.folder.name, "popularity", None)
    folder.create()
    folder.work(key).mkdir(parents=True)
    command = ["compare", f"--data={world.folder}", f"--out={tmp_path}", "--preset=world", *CONTROL]
    with locks.held(folder.work(key)):
        assert cli.dispatch(command) == 0
    assert not folder.results()
    assert cli.dispatch(command) == 0
    (result,) = folder.results()
    assert set(result["instance"]) == {*queries.SHAPES, "positive", "negation"}
    assert (result["comparison"]["max_queries"], result["comparison"]["seconds"]) == (2, 10)


@pytest.mark.parametrize("preset", ["world", "equal_time", "paper"])
@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--models=gqe", "holds no results"),
        ("--models=transe", "Unknown model 'transe'"),
        ("--set=gqe.size=3", "one of gqe's settings"),
        ("--set=gqe.dim=0", "dim must be at least 1"),
        ("--seeds=one", "whole numbers"),
    ],
)
def test_mistakes_get_one_line(preset, flag, message, tmp_path, capsys):
    assert cli.dispatch(["compare", f"--out={tmp_path}", f"--preset={preset}", flag])
    assert message in capsys.readouterr().err


def test_a_strangers_folder_is_left_alone(world, write):
    with pytest.raises(InputError, match="was not written by"):
        lqac_jax.compare([world], write("notes.txt", "mine").parent)


def test_specificity_equals_counting():
    rng = np.random.default_rng(0)
    for count in (2, 3, 9, 40):
        scores = rng.choice([-np.inf, -2.0, -1.0, 0.0], count)
        sizes = np.append(rng.integers(1, 5, count - 1), 7)
        pairs = [
            (scores[small] > scores[large]) + (scores[small] == scores[large]) / 2
            for small, large in zip(*np.nonzero(sizes[:, None] < sizes[None]), strict=True)
        ]
        assert measuring.specificity(scores, sizes)["pairs"] == pytest.approx(np.mean(pairs))


def test_variants_have_their_tables_and_names_stay_text(compared):
    summary = compared[1]
    models = dict.fromkeys(settings.NAMES, summary["models"]["popularity"])
    page = markdown.render({"<b>|_x_": summary | {"models": models}})
    assert r"## \<b\>\|\_x\_" in page
    sections = {own.partition("\n")[0]: own for own in page.split("### ")}
    assert "| lqac_godel |" in sections["Concept answers, MRR by t-norm"]
    assert [title for title, own in sections.items() if "lqac_no_sub" in own][1].endswith("3)")
