"""Turns the tables among the sources into statements."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lqac_data import betae, frames, layouts, settings, statements, syntaxes, tables
from lqac_jax import datasets, errors, iris, storage

_LAYOUTS = dict.fromkeys(statements.FACT_ROLES, layouts.FACTS) | {
    "types": layouts.TYPES,
    "subclass": layouts.SUBCLASS,
    "labels": layouts.LABELS,
    "aliases": layouts.ALIASES,
}


def read(
    given: Mapping[str, Sequence[settings.Table]],
    benchmark: storage.PathLike | None,
    stated: statements.Statements,
) -> tuple[statements.Statements, list[tuple[str, str]]]:
    """What the tables of each role and a BetaE folder say, and the (id, alias) rows.

    The names that ontologies have `stated` help to tell a first row from a header.
    """
    read = {
        role: [_read(table, layout) for table in given[role]] for role, layout in _LAYOUTS.items()
    }
    for role, split in zip(statements.FACT_ROLES, datasets.SPLITS, strict=True):
        read[role] += [betae.read_facts(benchmark, split)] if benchmark else []
        for rows in read[role]:
            if not len(rows.columns[0]):
                raise errors.InputError(f"{rows.table.path} holds no facts.")
    said = statements.Statements(notes=_check_first_rows(read, stated))
    for role, parts in read.items():
        for rows in parts:
            said.notes += rows.notes
            if not len(rows.columns[0]):
                said.notes.append(f"{rows.table.path} holds no rows.")
            elif role in statements.ROLES:
                said.blocks[role].append(list(map(_encoded, rows.columns)))
    said.labels = _pairs(read["labels"])
    return said, _pairs(read["aliases"])


def _read(table: settings.Table, layout: layouts.Layout) -> layouts.Rows:
    is_text = table.is_file and not syntaxes.of(table.path)
    return (tables if is_text else frames).read(table, layout)


def _encoded(column: pa.Array) -> statements.Column:
    encoded = column.dictionary_encode()
    return statements.Column(encoded.dictionary.to_pylist(), encoded.indices.to_numpy())


def _pairs(parts: Sequence[layouts.Rows]) -> list[tuple[str, str]]:
    cells = ([column.to_pylist() for column in rows.columns] for rows in parts)
    return [pair for firsts, seconds in cells for pair in zip(firsts, seconds, strict=True)]


def _check_first_rows(
    read: dict[str, list[layouts.Rows]], stated: statements.Statements
) -> list[str]:
    """Guards against a header in words that we do not know: it shares no name with the data."""
    below: dict[str, list[pa.Array]] = {"entity": [], "relation": [], "concept": []}
    for role, kinds in statements.ROLES.items():
        for rows in read[role]:
            for kind, column in zip(kinds, rows.columns, strict=True):
                below[kind].append(column[1:] if rows.first_line else column)
    seen = {kind: pa.chunked_array(own, pa.large_string()) for kind, own in below.items()}
    notes = []
    for role, kinds in statements.ROLES.items():
        for rows in (rows for rows in read[role] if rows.first_line):
            own = [
                (kind, column)
                for kind, column in zip(kinds, rows.columns, strict=True)
                if not (kind == "relation" and rows.table.relation)
            ]
            cells = [(kind, column[0].as_py()) for kind, column in own]
            if any(seen[kind].index(name).as_py() >= 0 for kind, name in cells) or any(
                iris.plain(name) in stated.mentions(kind) for kind, name in cells
            ):
                continue
            first = [name for _, name in cells]
            path, line = rows.table.path, rows.first_line or 0
            linked = [pc.is_in(column[1:], _repeated(seen[kind])) for kind, column in own]
            is_unusual = len(linked[0]) >= 3 and np.any(linked, axis=0).mean() >= 0.9
            if is_unusual and not rows.table.first_row:
                raise errors.InputError(
                    f"{path}, line {line}: {first} shares no name with any other row, so it may be "
                    f"a header; pass --first_row={path}:{line + 1} if so, or "
                    f"--first_row={path}:{line} if it is data."
                )
            notes.append(f"{path}, line {line}: {first} was read as data, not as a header.")
    return notes


def _repeated(names: pa.ChunkedArray) -> pa.Array:
    counts = names.value_counts()
    return counts.field("values").filter(pc.greater(counts.field("counts"), 1))
