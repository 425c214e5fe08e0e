"""Writes answers to standard output as tables, JSON lines or CSV."""

import csv
import json
import sys
from collections.abc import Callable, Sequence
from typing import Any

from lqac_jobs import display
lazy from lqac_jax import answering

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")
_CONCEPT_FIGURES = {
    "score": ("Score", "#.3g"),
    "coverage": ("Of answers", ".0%"),
    "precision": ("Of concept", ".0%"),
    "p_value": ("p", ".2g"),
}


def write_tables(answer: answering.Answer) -> None:
    """The known entities, the predicted ones and the concepts, each with its count."""
    print(f"? {display.printable(answer.query)}\n")
    if answer.error:
        print(f"{display.printable(answer.error)}\n")
        return
    known = [entity for entity in answer.instances if entity.status != "predicted"]
    predicted = [entity for entity in answer.instances if entity.status == "predicted"]
    counts = {status: n for status, n in answer.counts.items() if n and status != "predicted"}
    if known:
        kinds = ", ".join(f"{count:,} {status}" for status, count in counts.items())
        _entity_table(f"Known answers: {len(known):,} of {sum(counts.values()):,} ({kinds})", known)
    elif answer.num_known:
        print(f"Known answers: {answer.num_known:,}, all filtered out.\n")
    else:
        print("No known answers.\n")
    if predicted:
        total = answer.counts["predicted"]
        _entity_table(f"Predicted answers: the best {len(predicted):,} of {total:,}", predicted)
    if answer.concepts:
        _concept_table(answer.concepts)
    if answer.note:
        print(f"{answer.note}\n")


def _entity_table(title: str, entities: Sequence[answering.Instance]) -> None:
    columns = _name_columns("Entity", entities)
    if entities[0].status != "predicted":
        columns["Status"] = [entity.status for entity in entities]
    if any(entity.score < 1 for entity in entities):
        columns["Score"] = [f"{entity.score:#.3g}" for entity in entities]
    rows = [list(row) for row in zip(*columns.values(), strict=True)]
    if entities[0].explanation is None:
        display.table(title, list(columns), rows, left=len(columns))
        return
    lines = [
        [*(row if position == 0 else [""] * len(row)), fact]
        for row, entity in zip(rows, entities, strict=True)
        for position, fact in enumerate(_reasons(entity) or [""])
    ]
    display.table(title, [*columns, "Because"], lines, left=len(columns) + 1)


def _concept_table(concepts: Sequence[answering.ConceptAnswer]) -> None:
    columns = _name_columns("Concept", concepts)
    left = len(columns)
    for field, (name, style) in _CONCEPT_FIGURES.items():
        if getattr(concepts[0], field) is not None:
            columns[name] = [format(getattr(concept, field), style) for concept in concepts]
    display.table("Concepts", list(columns), zip(*columns.values(), strict=True), left=left)


def _name_columns(
    kind: str, rows: Sequence[answering.Instance | answering.ConceptAnswer]
) -> dict[str, list[str]]:
    labels, ids = [row.label for row in rows], [row.id for row in rows]
    return {kind: labels} if labels == ids else {kind: labels, "Id": ids}


def _reasons(entity: answering.Instance) -> list[str]:
    lines = []
    for fact in entity.explanation or ():
        score = "" if fact.score == 1 else f", {fact.score:#.3g}"
        lines += [f"{fact.text} ({fact.status}{score})", *(f"  by {own}" for own in fact.axioms)]
    return lines


def _fields(row: answering.Instance | answering.ConceptAnswer) -> dict[str, Any]:
    fields = {name: value for name, value in row._asdict().items() if value is not None}
    if "explanation" in fields:
        fields["explanation"] = [fact._asdict() for fact in fields["explanation"]]
    return fields


def write_json(answer: answering.Answer) -> None:
    """One line."""
    line: dict[str, object] = {"query": answer.query}
    if answer.error:
        line["error"] = answer.error
    else:
        line["instances"] = list(map(_fields, answer.instances))
        line["concepts"] = list(map(_fields, answer.concepts))
        line["counts"] = answer.counts
    if answer.note:
        line["note"] = answer.note
    print(json.dumps(line))


def start_csv() -> Callable[[answering.Answer], None]:
    """Writes the header, and returns the function that writes an answer's rows."""
    fields = ("query", "kind", "id", "label", "status", *_CONCEPT_FIGURES, "explanation")
    writer = csv.DictWriter(sys.stdout, fields, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    writer.writeheader()

    def write(answer: answering.Answer) -> None:
        rows = [
            {
                "kind": "instance",
                **entity._asdict(),
                "explanation": "; ".join(map(str.strip, _reasons(entity))),
            }
            for entity in answer.instances
        ]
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
