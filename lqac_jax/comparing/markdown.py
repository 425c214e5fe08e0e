"""A comparison's tables as Markdown."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from lqac_jax import ranking, wording
from lqac_jax.comparing import settings
from lqac_jax.reporting import tables

_TASKS = ("concept", "instance")
_METRICS = {"hits@3": "Hits@3", "mrr": "MRR"}
_LEGEND = (
    "Figures are in percent: the mean over seeds ± their standard deviation. A column's best is "
    "bold. `n/a` marks a shape that a model cannot answer."
)
_UNCOUNTED = (
    "The seconds in all take in compiling, validating and saving, and the rules and rescoring that "
    "`propagation` fits after its steps."
)

_Data = Mapping[str, Any]


def render(summary: Mapping[str, _Data]) -> str:
    """The page for what `tables.write_tables` has pooled."""
    blocks = ["# Comparison", _LEGEND]
    for name, data in summary.items():
        blocks += [f"## {_text(name)}", _protocol(data["comparison"]), *_sections(data)]
    return "\n\n".join(blocks)


def _protocol(config: Mapping[str, Any]) -> str:
    time = "Each model trains until it stops improving"
    if config["seconds"]:
        time = f"Each model has {config['seconds']:g} s of training steps"
    return f"{time}, and is measured on {_text(config['split'])} queries."


def _sections(data: _Data) -> Iterator[str]:
    main = [name for name in data["models"] if name not in settings.VARIANTS]
    yield from _section("Means over shapes", _overview(data))
    for task in _TASKS:
        title = f"{task.capitalize()} answers, Hits@3 (Tables 1 and 2)"
        yield from _section(title, _by_shape(data, main, task, "hits@3", ["positive"]))
    for topic, variants, families in (
        ("without subsumption or instantiation (Table 3)", settings.ABLATIONS, ["positive"]),
        ("by t-norm", settings.T_NORMS, list(ranking.FAMILIES)),
    ):
        names = [name for name in ("lqac", *variants) if name in data["models"]]
        for task in _TASKS if variants.keys() & set(names) else ():
            title = f"{task.capitalize()} answers, MRR {topic}"
            yield from _section(title, _by_shape(data, names, task, "mrr", families))
    for task in _TASKS:
        title = f"{task.capitalize()} answers with negation, MRR"
        yield from _section(title, _by_shape(data, main, task, "mrr", ["negation"]))
    yield from _section("The most specific true concept (Table 4)", _specificity(data, main))
    yield from _section("One query's true concepts, by rank", _case(data, main))
    yield from _section("Training", _training(data))


def _section(title: str, body: str) -> list[str]:
    return [f"### {title}", body] if body else []


def _overview(data: _Data) -> str:
    names = list(data["models"])
    columns = {
        f"{task.capitalize()} {label}" + (", negation" if family == "negation" else ""): cells
        for family, metrics in (("positive", _METRICS), ("negation", {"mrr": "MRR"}))
        for task in _TASKS
        for metric, label in metrics.items()
        if (cells := _columns(data, names, task, metric).get(family))
    }
    return _by_model(names, {title: cells[:-1] for title, cells in columns.items()})


def _by_shape(
    data: _Data, names: Sequence[str], task: str, metric: str, families: Sequence[str]
) -> str:
    found = _columns(data, names, task, metric)
    columns = {
        f"Mean, {name}" if name == family and families[1:] else name.replace(family, "Mean"): cells
        for family in families
        for name in (*ranking.FAMILIES[family], family)
        if (cells := found.get(name))
    }
    return _by_model([*names, "Queries"], columns) if names else ""


def _columns(data: _Data, names: Sequence[str], task: str, metric: str) -> dict[str, list[str]]:
    """For each shape and family, the models' cells and then the number of queries."""
    figures = [data["models"][name][task] for name in names]
    entries = [
        tables.Entry(name, {task: {shape: {metric: own[shape][metric]["mean"]} for shape in own}})
        for name, own in zip(names, figures, strict=True)
    ]

    def shown(cell: tables.Cell, metrics: Mapping[str, Any]) -> str:
        if cell.value is None or cell.is_partial:
            return "n/a"
        return f"**{_percent(metrics[metric])}**" if cell.is_best else _percent(metrics[metric])

    return {
        column.name: [
            *map(shown, column.cells, (own.get(column.name, {}) for own in figures), strict=True),
            f"{column.num_queries:,}",
        ]
        for column in tables.columns(entries, data["queries"][task], task, metric)
    }


def _specificity(data: _Data, names: Sequence[str]) -> str:
    figures = {name: own for name in names if (own := data["models"][name]["specificity"])}
    if not figures:
        return ""
    first = next(iter(figures.values()))
    rows = [[name, _percent(own["first"]), _percent(own["pairs"])] for name, own in figures.items()]
    rows.append(["Chance", tables.percent(first["chance"]["mean"]), "50.0"])
    count = wording.counted(round(first["queries"]["mean"]), "queries")
    table = _table(["Model", "The smallest is first", "Pairs with the smaller ahead"], rows)
    return f"Over {count} whose true concepts differ in size.\n\n{table}"


def _case(data: _Data, names: Sequence[str]) -> str:
    cases = {name: own for name in names if (own := data["models"][name]["case"])}
    if not cases:
        return ""
    first = next(iter(cases.values()))
    rows = [
        [row["concept"], f"{row['members']:,}", str(row["expected"])]
        + [str(case["concepts"][place]["predicted"]) for case in cases.values()]
        for place, row in enumerate(first["concepts"])
    ]
    table = _table(["Concept", "Members", "Expected", *map(_text, cases)], rows)
    return f"With each model's first seed, for: {_text(first['query'])}\n\n{table}"


def _training(data: _Data) -> str:
    formats = {"steps": ",.0f", "kept_step": ",.0f", "seconds": ",.1f", "wall_seconds": ",.0f"}
    rows = [
        [
            name,
            str(len(own["seeds"])),
            *(format(own["training"][key]["mean"], spec) for key, spec in formats.items()),
            _text(", ".join(own["devices"])),
        ]
        for name, own in data["models"].items()
        if own["training"]
    ]
    header = ["Model", "Seeds", "Steps", "Kept step", "Seconds counted", "Seconds in all", "Device"]
    return f"{_table(header, rows)}\n\n{_UNCOUNTED}" if rows else ""


def _by_model(names: Sequence[str], columns: Mapping[str, Sequence[str]]) -> str:
    rows = zip(names, *columns.values(), strict=True)
    return _table(["Model", *columns], rows) if columns else ""


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """The first cell of a row is a name, and the others are Markdown."""
    lines = [header, ["---"] + ["--:"] * (len(header) - 1)]
    lines += [[_text(name), *cells] for name, *cells in rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _percent(figure: Mapping[str, Any]) -> str:
    spread = "" if figure["std"] is None else f" ± {tables.percent(figure['std'])}"
    return tables.percent(figure["mean"]) + spread


def _text(name: str) -> str:
    """Escapes what Markdown or HTML would read as markup. An underscore within a word is none."""
    markup = r"[\\`*\[\]<>|&~#$]|(?<![^\W_])_|_(?![^\W_])"
    return re.sub(markup, r"\\\g<0>", wording.printable(name))
