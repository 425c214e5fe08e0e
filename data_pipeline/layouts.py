"""The columns of each kind of table, and what is done with them in any file format."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from lqac_data import settings
from lqac_jax import errors

# For each column of a kind of table, what headers call it; the first is our own word.
Layout = tuple[tuple[str, ...], ...]


def _layout(*columns: str) -> Layout:
    return tuple(tuple(column.split()) for column in columns)


FACTS = _layout(
    "head h subject subj s source src from start entity1 node1 protein1 gene1 itemida",
    "relation r rel predicate pred p property edge relationship relationtype edgetype type mode",
    "tail t object obj o target dst destination to end entity2 node2 protein2 gene2 itemidb",
)
PAIRS = FACTS[::2]
TYPES = _layout(
    "entity instance individual subject node id", "concept type class category object term"
)
SUBCLASS = _layout(
    "subclass sub child subconcept subtype narrower class concept",
    "superclass super parent superconcept supertype broader parentclass subclassof",
)
_ID = "id identifier iri uri entity concept stringprotein"
LABELS = _layout(_ID, "label name preflabel preferredname title")
ALIASES = _layout(_ID, "alias synonym")
_SCORE = _layout("combinedscore score confidence weight probability")
_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"


class Rows(NamedTuple):
    """The data of one table.

    Attributes:
        table: Where it came from.
        columns: One string array for each column of the layout.
        first_line: The first row's line, unless a header was recognised above it.
        notes: What was left out.
    """

    table: settings.Table
    columns: list[pa.Array]
    first_line: int | None = None
    notes: tuple[str, ...] = ()


def stored(table: settings.Table, layout: Layout) -> Layout:
    """The columns that the table itself must have."""
    return PAIRS if table.relation and layout == FACTS else layout


def describe(layout: Layout) -> str:
    return f"{len(layout)} cells ({', '.join(words[0] for words in layout)})"


def given_columns(table: settings.Table, layout: Layout) -> tuple[int, ...]:
    """The columns that the user chose, or else the first ones, counted from 0."""
    columns = tuple(column - 1 for column in table.columns or range(1, len(layout) + 1))
    if len(columns) != len(layout):
        raise errors.InputError(f"{table.path}: --columns needs {describe(layout)}.")
    return columns


def named_columns(cells: Sequence[str], layout: Layout) -> tuple[int, ...] | None:
    """Where each column is, if these cells are a header that names them all."""
    words = [re.sub(r"[\W_]", "", cell.casefold()) for cell in cells]
    found: list[int] = []
    for names in layout:
        spellings = [name + end for name in names for end in ("", "id", "name")]
        places = [words.index(word) for word in spellings if word in words]
        places = [place for place in places if place not in found]
        if not places:
            return None
        found.append(places[0])
    return tuple(found)


def check_relation(table: settings.Table, cells: Sequence[str], layout: Layout) -> None:
    """Refuses a header that names two ends and no relation, lest a score be read as a name.

    Also refuses to put `table.relation` in place of a column of relations.
    """
    if layout == PAIRS and not table.columns and named_columns(cells, FACTS):
        raise errors.InputError(
            f"{table.path} has a relation column; give --relation=FILE:NAME for the other tables "
            "alone, or choose two columns with --columns."
        )
    ends = named_columns(cells, PAIRS) if layout == FACTS and not table.columns else None
    if ends and not named_columns(cells, FACTS) and all(len(cells[end]) > 1 for end in ends):
        raise errors.InputError(
            f"{table.path}: the header {list(cells)[:8]} has no relation column; name the relation "
            "of all rows with --relation=NAME, or choose columns with --columns and --first_row."
        )


def score_column(
    table: settings.Table, header: Sequence[str], width: int, columns: Sequence[int]
) -> tuple[int, ...]:
    """The column for `min_score`, if there is one to apply: by name, or the only one left."""
    if table.min_score is None:
        return ()
    found = named_columns(header, _SCORE) or tuple(set(range(width)).difference(columns))
    if len(found) != 1:
        raise errors.InputError(
            f"{table.path}: --min_score needs a column headed `score`, or exactly one extra column."
        )
    return found


def completed(rows: Rows, layout: Layout, place: Callable[[int], str]) -> Rows:
    """Checks the `stored` columns, applies the score that follows them, and adds the relation."""
    table, columns, own = rows.table, rows.columns, stored(rows.table, layout)

    def refuse(is_bad: pa.Array, problem: str) -> None:
        if (row := pc.index(is_bad.fill_null(True), True).as_py()) >= 0:
            raise errors.InputError(f"{table.path}, {place(row)}: {problem}.")

    for column, names in zip(columns, own, strict=False):
        refuse(pc.equal(column, ""), f"the {names[0]} is empty")
    if table.min_score is not None:
        *columns, scores = columns
        is_number = pc.match_substring_regex(scores, _NUMBER)
        refuse(pc.invert(is_number), "the score is not a plain number such as 700 or 0.7")
        is_kept = pc.greater_equal(scores.cast(pa.float64()), float(table.min_score))
        if len(is_kept) and not is_kept.true_count:
            best = pc.max(scores.cast(pa.float64())).as_py()
            raise errors.InputError(f"{table.path}: --min_score is above the best score, {best:g}.")
        columns = [column.filter(is_kept) for column in columns]
        note = (
            f"{table.path}: rows that score {table.min_score:g} or more: {is_kept.true_count:,}; "
            f"left out: {is_kept.false_count:,}."
        )
        rows = rows._replace(notes=(*rows.notes, note), first_line=None)  # A header has no score.
    if own != layout:
        relation = pa.scalar((table.relation or "").strip(), pa.large_string())
        columns = [columns[0], pa.repeat(relation, len(columns[0])), columns[1]]
    return rows._replace(columns=columns)
