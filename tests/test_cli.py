import csv
import io
import json
import shutil

import pytest

from lqac_jax import expressions
from lqac_jobs import cli

NAMES = ["nan", "NA", "null", "None", "007", "7", "1e5", "1.0", "O'Brien, (Jr.)", "東京", "a\\b"]
NAMES += ["=1+1", "[bold]x[/bold]", "\x1b[31mred"]


@pytest.fixture
def lqac(capsys):
    def call(*words, status=0):
        assert cli.dispatch(list(map(str, words))) == status
        return capsys.readouterr()

    return call


@pytest.fixture(scope="module")
def odd_run(tmp_path_factory):
    """A run on awkward names and no types, moved away from its data, which is then deleted."""
    folder = tmp_path_factory.mktemp("odd")
    (folder / "facts").write_text("".join(f"{name}\tr\thub\n" for name in NAMES), "utf-8")
    (folder / "flags").write_text("--max_steps=2\n--dim=4\n")
    prepare = (
        f"prepare --facts={folder}/facts --out={folder}/data --train_queries=5 --eval_queries=2"
    )
    train = f"train --data={folder}/data --out={folder}/run --flagfile={folder}/flags"
    assert [cli.dispatch(command.split()) for command in (prepare, train)] == [0, 0]
    shutil.rmtree(folder / "data")
    return f"--run={(folder / 'run').rename(folder / 'moved')}"


def test_names_come_through_unchanged_and_can_be_asked(lqac, odd_run):
    out = lqac(
        "ask", odd_run, "r value hub", "--format=jsonl", "--top_k=all", "--status=stated"
    ).out
    line = json.loads(out)
    assert [row["id"] for row in line["instances"]] == sorted(NAMES)
    assert line["concepts"] == []
    assert "no entity has a type" in line["note"]
    out = lqac("ask", odd_run, expressions.entities(*NAMES), "--format=jsonl", "--top_k=all").out
    assert len(json.loads(out)["instances"]) == len(NAMES)


def test_filtered_answers_are_not_called_absent(lqac, odd_run):
    assert "14, all filtered out" in lqac("ask", odd_run, "r value hub", "--status=predicted").out


def test_names_stay_text(lqac, odd_run):
    table = lqac("ask", odd_run, "r value hub", "--top_k=all").out
    assert "[bold]x[/bold]" in table
    assert "\x1b" not in table
    out = lqac("ask", odd_run, "r value hub", "--top_k=all", "--format=csv").out
    ids = [row["id"] for row in csv.DictReader(io.StringIO(out))]
    assert "'=1+1" in ids
    assert "=1+1" not in ids


def test_one_bad_query_in_ten(lqac, odd_run, write):
    lines = ["r value hub"] * 4 + ["r value hob"] + ["not {hub}"] * 5
    path = write("queries", "# mine\n" + "\r\n".join(lines))
    out, err = lqac("ask", odd_run, f"--queries={path}", "--format=jsonl", status=1)
    results = [json.loads(line) for line in out.splitlines()]
    assert [result["query"] for result in results] == lines
    assert ["error" in result for result in results] == [i == 4 for i in range(10)]
    assert f"{path}, line 6: Unknown entity 'hob'. Closest: hub." in err


def test_evaluate_prints_results_alone_on_standard_output(lqac, lqac_run):
    out, err = lqac("evaluate", f"--run={lqac_run.folder}", "--format=json", "--max_queries=2")
    assert set(json.loads(out)["concept"]["positive"]) == {"mrr", "hits@1", "hits@3", "hits@10"}
    assert "Evaluating lqac" in err
    table = lqac("evaluate", f"--run={lqac_run.folder}", "--max_queries=2").out
    assert all(word in table for word in ("popularity", "traversal", "3in", "Concept answers"))


def test_a_control_is_a_model(lqac, world, tmp_path):
    lqac("train", f"--data={world.folder}", f"--out={tmp_path}", "--model=traversal")
    out = lqac("ask", f"--run={tmp_path}", "capital_of value France", "--format=jsonl").out
    assert [row["id"] for row in json.loads(out)["instances"]] == ["Paris"]


def test_table_flags_apply_to_the_file_they_name(lqac, write, tmp_path):
    facts, types = write("facts", "My title\n1 a r b\n2 b r c\n"), write("types", "a\tT\n")
    options = [f"--first_row={facts}:2", f"--separator={facts}:space", f"--columns={facts}:2,3,4"]
    out = lqac(
        "prepare", f"--facts={facts}", f"--types={types}", *options, f"--out={tmp_path}/d"
    ).out
    assert "3 entities, 1 relation, 1 concept," in out


@pytest.mark.parametrize(
    ("words", "message", "status"),
    [
        ("frobnicate", "Unknown command", 2),
        ("prepare --out=o", "--facts is required", 2),
        ("prepare --facts=missing.tsv --out=o", "missing.tsv", 1),
        ("prepare --facts=a --valid=b --out=o", "both valid and test", 1),
        ("prepare --facts=a --out=o --split=edges", "one of facts, pairs", 1),
        ("prepare --facts=a --out=o --first_row=b:2", "not one of the tables", 2),
        ("train --data=nowhere --out=o", "nowhere does not exist", 1),
        ("train --data=d", "--out is required", 2),
        ("train --data=d --out=o --max_step=3", "max_step", 2),
        ("train --data=d --out=o --dim=0", "dim must be at least 2", 1),
        ("train --data=d --out=o --learning_rate=nan", "finite", 1),
        ("train --data=d --out=o --model=popularity --dim=4", "not a setting", 2),
        ("train --flagfile=missing.flags", "missing.flags", 2),
        ("evaluate --run=.", "not written by `lqac train`", 1),
        ("ask --run=r borders value Peru", "in quotes", 2),
        ("ask --run=r A --top_k=some", "top_k", 2),
        ("ask --run=r A --status=known", "status must be", 1),
    ],
)
def test_a_mistake_gets_one_line(words, message, status, lqac, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    out, err = lqac(*words.split(), status=status)
    assert (out, len(err.splitlines())) == ("", 1)
    assert message in err
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("command", cli.JOBS)
def test_every_command_has_help(command, lqac):
    own = lqac(command, "--help").out
    assert f"Usage: lqac {command}" in own
    assert ".;" not in own  # absl's ending for a flag that can be repeated.
    assert command in lqac("--help").out


def test_compiled_code_is_kept_under_a_cache_folder_that_is_not_there_yet(tmp_path, monkeypatch):
    monkeypatch.setattr(cli.os, "environ", {"XDG_CACHE_HOME": str(tmp_path / "new" / "cache")})
    cli._keep_compiled_code()
    assert cli.os.environ["JAX_COMPILATION_CACHE_DIR"] == str(tmp_path / "new/cache/lqac-jax")
