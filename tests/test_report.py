import dataclasses
import html.parser
import re
import xml.etree.ElementTree as ET

import oracles
import pytest

import lqac_data
import lqac_jax
from lqac_jax import checkpoints, datasets, evaluation, expressions, queries, ranking, storage
from lqac_jax.reporting import charts, examples, page, settings
from lqac_jobs import cli

NAMES = [
    "<script>alert(1)</script>",
    '"><img src=x onerror=alert(1)>',
    "' onmouseover='alert(1)",
    "</title></svg></style><h1>",
    "{{ 7 * 191 }} &amp; <!--",
    "\u202eright to left\x1b",
    "W" * 5_000,
]


class Page(html.parser.HTMLParser):
    """A report as a tree. Every tag must be closed in order."""

    def __init__(self, path):
        super().__init__()
        self.source, self.builder = path.read_text("utf-8"), ET.TreeBuilder()
        self.feed(self.source)
        self.root = self.builder.close()
        self.text = words(self.root.find("body"))

    def handle_starttag(self, tag, attrs):
        self.builder.start(tag, dict(attrs))
        if tag == "meta":
            self.builder.end(tag)

    def handle_endtag(self, tag):
        assert self.builder.end(tag).tag == tag

    def handle_data(self, data):
        self.builder.data(data)

    def tables(self, caption):
        """Each table with this caption, as {row's heading: cells}."""
        return [
            {words(row[0]): list(map(words, row[1:])) for row in table.iter("tr")}
            for table in self.root.iter("table")
            if words(table.find("caption")).startswith(caption)
        ]


def words(element):
    return " ".join("".join(element.itertext()).split())


@pytest.fixture
def written(tmp_path):
    def to_page(runs, queries=(), **config):
        config = settings.Reporting(**{"max_queries": 20, "examples": 2, **config})
        page.write_report(runs, tmp_path / "report.html", queries=queries, config=config)
        return Page(tmp_path / "report.html")

    return to_page


def with_shapes(run, *shapes):
    """Fewer shapes, and so less to compile."""
    counts = {
        name: {shape: own.get(shape, 0) for shape in shapes}
        for name, own in run.data.manifest["queries"].items()
    }
    data = datasets.Dataset(run.data.folder, {**run.data.manifest, "queries": counts})
    return dataclasses.replace(run, data=data)


@pytest.fixture(scope="module")
def control(world, one_device, tmp_path_factory):
    folder = tmp_path_factory.mktemp("report") / "counting"
    run = lqac_jax.train(world, folder, model=lqac_jax.Popularity(), devices=one_device)
    return with_shapes(run, "1p", "2i", "2in")


@pytest.fixture(scope="module")
def hostile(one_device, tmp_path_factory):
    """A control on hostile names, with one test fact and no types."""
    folder = tmp_path_factory.mktemp("hostile")
    rows = {
        "facts": [(name, NAMES[0], "hub") for name in NAMES[1:]] + [("a", "r", NAMES[0])],
        "valid": [("a", "r", "hub")],
        "test": [(NAMES[0], NAMES[0], "hub")],
    }
    for name, own in rows.items():
        (folder / f"{name}.tsv").write_text("".join("\t".join(row) + "\n" for row in own), "utf-8")
    sources = lqac_data.Sources(**{name: folder / f"{name}.tsv" for name in rows})
    config = lqac_data.Preparation(train_queries=1, eval_queries=2)
    data = lqac_data.prepare(sources, folder / "data", config=config)
    return lqac_jax.train(data, folder / NAMES[1], model=lqac_jax.Popularity(), devices=one_device)


def test_figures_are_those_of_evaluate(default_run, written):
    run = with_shapes(default_run, "1p")
    report, results = written(run, examples=1), lqac_jax.evaluate(run, max_queries=20)
    assert "at most 20 test queries of each shape" in report.text
    for caption, task, metric in [
        ("Entities by shape: MRR", "instance", "mrr"),
        ("Concepts by shape: Hits@3", "concept", "hits@3"),
    ]:
        (table,) = report.tables(caption)
        assert table[run.folder.name][0] == f"{100 * results[task]['1p'][metric]:.1f}"
        popularity = results["controls"]["popularity"][task]["1p"][metric]
        assert table["popularity control"][0] == f"{100 * popularity:.1f}"
        assert table["Queries"][0] == str(results["queries"][task]["1p"])
    loss, mrr, reliability = (own.find("svg") for own in report.root.iter("figure"))
    assert len(loss.findall(".//circle")) == len(mrr.findall(".//circle")) == len(run.history)
    bins = results["calibration"]["1p"]["bins"]
    assert [words(mark).split(" right")[0] for mark in reliability.iter("circle")] == [
        f"{own['right']} of {own['predictions']}" for own in bins
    ]
    assert report.tables("The split")[0]["Facts"] == ["4,410", "116", "116"]


@pytest.mark.parametrize("split", ["valid", "test"])
def test_held_out_examples_are_asked_without_the_held_out_facts(control, split):
    run = dataclasses.replace(control, data=lqac_jax.load_dataset(control.data.folder))
    known = run.data.knowledge
    smaller, larger = (oracles.Sets(known.up_to(own)) for own in (datasets.before(split), split))
    ids, chosen = known.whole.names.entities.ids, examples.held_out([run], split, 14)
    assert [example.shape for example in chosen] == list(queries.SHAPES)
    for example in chosen:
        query, ((answer, ranks),) = lqac_jax.parse(example.query), example.replies
        before, after = ({ids[i] for i in sets.answers(query)} for sets in (smaller, larger))
        assert set(example.held_out) == set(ranks) == after - before != set()
        assert example.refuted == before - after
        assert answer.num_known == len(before)
        assert all((own.id in before) == (own.status != "predicted") for own in answer.instances)
    assert any(example.refuted for example in chosen)


def test_held_out_answers_are_marked_or_ranked_and_own_queries_know_everything(hostile, written):
    report = written(
        hostile, [expressions.entities("hub").follow(NAMES[0], backward=True)], examples=100
    )
    own, *held_out = (
        card for card in report.root.iter("div") if "example" in card.get("class", "")
    )
    assert "Known answers: 3 of 7" in words(own)
    assert "held-out" not in words(own)
    forward, backward = sorted(map(words, held_out[:2]), key=lambda card: "value hub" in card)
    assert "lists 1 of 1 held-out answer" in forward
    assert "hub 1 ✓ held-out answer" in forward
    assert "Known answers: 3 of 6" in backward
    assert "lists 0 of 1 held-out answer" in backward
    assert f"not listed: {NAMES[0]} rank 2 " in backward  # It ties with `a` and `hub`.


def test_names_stay_text(hostile, written):
    history = [checkpoints.Validation(1, 1.0, 0.5, {}, True)]
    asked = [expressions.entities(name) for name in NAMES]
    report = written(dataclasses.replace(hostile, history=history), asked)
    for name in NAMES[:5]:
        assert name in report.text
    assert NAMES[1] in report.root.find(".//figure/svg").get("aria-label")
    assert r"\u202eright to left\x1b" in report.text
    assert not re.search("[\u202e\x1b]|W{1000}|1337", report.text)
    assert len(report.root.findall(".//h1")) == 1
    for element in report.root.iter():
        assert element.tag not in ("script", "img", "link", "iframe")
        assert not any(key.startswith("on") or key == "src" for key in element.attrib)
        if link := element.get("href"):
            assert report.root.find(f".//*[@id='{link.removeprefix('#')}']") is not None
    assert not re.search(r"url\(|@import", report.source)
    assert str(hostile.folder.parent) not in report.source


def test_runs_are_compared_only_on_the_same_data(control, hostile, written, monkeypatch):
    measured, evaluate = [], evaluation.evaluate

    def counting(run, **options):
        results = evaluate(run, **options)
        measured.extend(results["controls"])
        return results

    monkeypatch.setattr(evaluation, "evaluate", counting)
    twin = dataclasses.replace(control, folder=storage.to_path("seed2/counting"))
    report = written([control, hostile, twin], ["{Peru}"])
    first, second = (list(table)[1:-3] for table in report.tables("Entities by shape: MRR"))
    assert first == [f"{control.folder.parent.name}/counting", "seed2/counting"]
    assert second == [NAMES[1]]
    assert measured == ["popularity", "traversal"] * 2
    first, second = map(words, report.root.iter("article"))
    assert "Unknown entity 'Peru'" in second
    assert "the data lists no types" in second
    assert "Unknown entity" not in first
    assert "nothing to learn" in first


def test_shapes_that_a_model_cannot_answer(control, written, monkeypatch):
    """Its mean over the easier shapes is higher, and must not pass for the best."""
    evaluate = evaluation.evaluate

    def without_some(run, **options):
        figures = dict.fromkeys(ranking.METRICS, 0.9)
        return evaluate(run, **options) | {"instance": {"1p": figures, "positive": figures}}

    monkeypatch.setattr(evaluation, "evaluate", without_some)
    report = written(control)
    (table,) = report.tables("Entities by shape: MRR")
    assert table[""] == ["1p", "2i", "Mean", "2in", "Mean"]
    assert table["counting"] == ["90.0", "\N{EN DASH}", "90.0†", "\N{EN DASH}", "\N{EN DASH}"]
    row = report.root.find(".//table[@class='shapes']/tbody/tr")
    assert [cell.find("b") is not None for cell in row[1:4]] == [True, False, False]
    assert "† A mean over fewer shapes" in report.text


def test_an_unfinished_run_with_nothing_held_out(default_run, written):
    history = [checkpoints.Validation(step, 1.0, 0.0, {}) for step in (1, 2)]
    report = written(dataclasses.replace(with_shapes(default_run), history=history))
    for phrase in ("has not finished training", "no test queries", "nothing to validate on"):
        assert phrase in report.text
    assert len(report.root.findall(".//figure")) == 1
    assert "Examples" not in report.text


@pytest.mark.parametrize(("low", "high"), [(0, 1), (3e-9, 7e-9), (-0.3, 0.26), (5, 123_456_789)])
def test_ticks_span_the_values(low, high):
    ticks = charts.ticks(low, high)
    assert ticks[0] <= low <= high <= ticks[-1]
    assert 3 <= len(ticks) <= 6


def test_the_command_replaces_only_its_own_file(hostile, tmp_path, capsys, write, monkeypatch):
    out, own = tmp_path / "new" / "r.html", write("queries", "# Mine\n{hub}\n")

    def lqac(*more):
        status = cli.dispatch(["report", f"--run={hostile.folder}", f"--out={out}", *more])
        return status, capsys.readouterr().err

    assert lqac("--examples=0", "--max_queries=1")[0] == 0
    assert lqac("--examples=0", "--max_queries=1", f"--queries={own}", "--query={a}")[0] == 0
    assert [words(own) for own in Page(out).root.findall(".//p[@class='query']")] == [
        "{a}",
        "{hub}",
    ]
    assert list(out.parent.iterdir()) == [out]
    kept = out.read_bytes()
    monkeypatch.delattr(evaluation, "evaluate")  # A mistake is found before the slow part.
    assert lqac("--query={hob}") == (
        1,
        "lqac: In the query '{hob}': Unknown entity 'hob'. Closest: hub.\n",
    )
    assert "at most 100" in lqac(*["--query={a}"] * 101)[1]
    assert "99x99" in lqac("--mesh=99x99")[1]
    assert "is a folder" in lqac(f"--out={tmp_path}")[1]
    assert out.read_bytes() == kept
    for content in (b"<html>Mine</html>\n", kept.replace(b"Results", b"My results")):
        out.write_bytes(content)
        assert "not as `lqac report` wrote it" in lqac()[1]
        assert out.read_bytes() == content
