"""Writes answers to standard output as tables, JSON lines or CSV."""

from __future__ import annotations

import csv
import json
import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from lqac_jobs import display

if TYPE_CHECKING:
    from lqac_jax import answering

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


def write_tables(answer: answering.Answer) -> None:
    """The known entities, the predicted ones and the concepts, each with its count."""
    print(f"? {display.printable(answer.query)}\n")
    if answer.error:
        print(f"{display.printable(answer.error)}\n")
        return
    known = [entity for entity in answer.instances if entity.status != "predicted"]
    predicted = answer.instances[len(known) :]
    counts = {status: n for status, n in answer.counts.items() if n and status != "predicted"}
    if known:
        kinds = ", ".join(f"{count:,} {status}" for status, count in counts.items())
        title = f"Known answers: {len(known):,} of {sum(counts.values()):,} ({kinds})"
        _table(title, "Entity", known, {"Status": [entity.status for entity in known]}, {})
    else:
        print("No known answers.\n")
    if predicted:
        title = f"Predicted answers: the best {len(predicted):,} of {answer.counts['predicted']:,}"
        _table(title, "Entity", predicted, {}, {"Score": [row.score for row in predicted]})
    if answer.concepts:
        scores = [concept.score for concept in answer.concepts]
        _table("Concepts", "Concept", answer.concepts, {}, {"Score": scores})
    if answer.note:
        print(f"{answer.note}\n")


def _table(
    title: str,
    kind: str,
    rows: Sequence[answering.Instance | answering.ConceptAnswer],
    words: dict[str, list[str]],
    numbers: dict[str, list[float]],
) -> None:
    columns = {kind: [row.label for row in rows]}
    if any(row.id != row.label for row in rows):
        columns["Id"] = [row.id for row in rows]
    columns |= words
    left = len(columns)
    columns |= {name: [f"{value:#.3g}" for value in own] for name, own in numbers.items()}
    display.table(title, list(columns), zip(*columns.values(), strict=True), left=left)


def write_json(answer: answering.Answer) -> None:
    """One line."""
    line: dict[str, object] = {"query": answer.query}
    if answer.error:
        line["error"] = answer.error
    else:
        line["instances"] = [entity._asdict() for entity in answer.instances]
        line["concepts"] = [concept._asdict() for concept in answer.concepts]
        line["counts"] = answer.counts
    if answer.note:
        line["note"] = answer.note
    print(json.dumps(line))


def start_csv() -> Callable[[answering.Answer], None]:
    """Writes the header, and returns the function that writes an answer's rows."""
    fields = ("query", "kind", "id", "label", "score", "status")
    writer = csv.DictWriter(sys.stdout, fields, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    writer.writeheader()

    def write(answer: answering.Answer) -> None:
        rows = [{"kind": "instance", **entity._asdict()} for entity in answer.instances]
        rows += [{"kind": "concept", **concept._asdict()} for concept in answer.concepts]
        if message := answer.error or answer.note:
            rows.append({"kind": "error" if answer.error else "note", "label": message})
        for row in rows:
            cells = {"query": answer.query, **row}
            writer.writerow({name: _inert(value) for name, value in cells.items()})

    return write


def _inert(value: object) -> object:
    """An apostrophe in front keeps a spreadsheet from reading text as a formula."""
    return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_STARTS) else value


WRITERS: dict[str, Callable[[], Callable[[answering.Answer], None]]] = {
    "table": lambda: write_tables,
    "jsonl": lambda: write_json,
    "csv": start_csv,
}
