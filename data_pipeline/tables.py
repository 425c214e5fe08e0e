"""Reads tables of names as people save them, and refuses what could be read in two ways."""

import collections
import csv
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lqac_data import layouts, settings, text
from lqac_jax import errors

_SEPARATORS = "\t,;|"
_SAMPLE_LINES = 1_000


class _Cells(NamedTuple):
    """Rows of any length: row `i` is `values[starts[i]:][:widths[i]]`, found on `lines[i]`."""

    values: pa.Array
    starts: np.ndarray
    widths: np.ndarray
    lines: np.ndarray

    def select(self, rows: slice | np.ndarray) -> _Cells:
        return _Cells(self.values, self.starts[rows], self.widths[rows], self.lines[rows])

    def row(self, index: int) -> list[str]:
        return self.values.slice(self.starts[index], self.widths[index]).to_pylist()


def read(table: settings.Table, layout: layouts.Layout) -> layouts.Rows:
    """Reads a table of the given kind. Names stay as written, less the spaces around them.

    Raises:
        InputError: naming the file, the line, and the flag that settles it if there is one.
    """
    own = layouts.stored(table, layout)
    cells, comments = _split(table, own)
    columns = layouts.given_columns(table, own)
    notes, words = [], []
    widest = np.inf if table.columns else len(own) + (table.min_score is not None)
    if header := None if table.first_row else _find_header(table, cells, own):
        index, named = header
        words, line = cells.row(index), cells.lines[index]
        columns, widest = columns if table.columns else named, len(words)
        above = ", and what is above it as a title" if index else ""
        notes.append(f"{table.path}, line {line}: {words} was read as a header{above}.")
        cells = cells.select(slice(index + 1, None))
        cells = cells.select(~_repeats(cells, words))
    if comments:
        notes.append(
            f"{table.path}: comments that could be rows were skipped: {len(comments):,}, "
            f"from line {comments[0]}."
        )
    width = len(words) or (cells.widths.max() if len(cells.widths) else len(own) + 1)
    columns += layouts.score_column(table, words, width, columns)
    _check_widths(table, cells, own, max(columns) + 1, widest, is_headed=bool(header))
    arrays = [cells.values.take(cells.starts + column) for column in columns]
    first_line = None if header or not len(cells.lines) else int(cells.lines[0])
    rows = layouts.Rows(table, arrays, first_line, tuple(notes))
    return layouts.completed(rows, layout, lambda row: f"line {cells.lines[row]}")


def _repeats(cells: _Cells, header: list[str]) -> np.ndarray:
    """The rows that are the header again, as in files joined end to end."""
    same = cells.widths == len(header)
    for column, word in enumerate(header):
        same[same] = pc.equal(cells.values.take(cells.starts[same] + column), word)
    return same


def _error(table: settings.Table, line: int, problem: str) -> errors.InputError:
    return errors.InputError(f"{table.path}, line {line}: {problem}.")


def _matches(lines: pa.Array, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(lines, pattern).to_numpy(zero_copy_only=False)


def _split(table: settings.Table, layout: layouts.Layout) -> tuple[_Cells, list[int]]:
    """Cuts lines into trimmed cells, less comments, empty rows and empty cells at a row's end.

    Also gives the lines of the comments that have enough cells to be rows.
    """
    first = table.first_row or 1
    lines = pa.array([text.read(table.path)], pa.large_string())
    lines = pc.split_pattern(lines, "\n").flatten()[first - 1 :]
    hashed, is_filled = _matches(lines, r"^\s*#"), _matches(lines, r"\S")
    sample = lines.filter(~hashed & is_filled)[:_SAMPLE_LINES].to_pylist()
    separator = table.separator or _separator(table, sample, layout)
    comments, first_plain = [], np.argmax(np.append(~hashed & is_filled, True))

    def is_row(index: int) -> bool:
        if not hashed[index]:
            return True
        cells = [cell.strip() for cell in lines[index].as_py().split(separator) if cell.strip()]
        if len(cells) < len(layout):
            return False
        if layouts.named_columns(cells, layout):  # A header behind a `#`.
            return bool(index < first_plain) and not table.first_row
        if _is_name(table, cells[0], first + index):
            return True
        comments.append(first + index)
        return False

    # A tab-separated file has no quoting, unless its writer quoted every cell but the numbers.
    cell = r'(?:"[^\t]*"|[-+.\deE]*|NA)'
    is_quoted = all('"' in line and re.fullmatch(rf"{cell}(?:\t{cell})*", line) for line in sample)
    if (sample and is_quoted) if separator == "\t" else _matches(lines, '"').any():
        rows, indexes = _split_quoted(table, lines, is_row, separator)
    else:
        wanted = ~hashed
        wanted[hashed] = list(map(is_row, np.flatnonzero(hashed).tolist()))
        lines, indexes = lines.filter(wanted), np.flatnonzero(wanted)
        if separator == " ":
            rows = pc.ascii_split_whitespace(pc.ascii_trim_whitespace(lines))
        else:
            rows = pc.split_pattern(lines, separator)
    values = pc.utf8_trim_whitespace(rows.flatten())
    starts = rows.offsets.to_numpy()[:-1]
    filled = np.flatnonzero(pc.binary_length(values).to_numpy())
    owners = rows.value_parent_indices().to_numpy()[filled]
    widths = np.zeros(len(rows), int)
    np.maximum.at(widths, owners, filled - starts[owners] + 1)
    return _Cells(values, starts, widths, first + indexes).select(widths > 0), comments


def _separator(table: settings.Table, sample: list[str], layout: layouts.Layout) -> str:
    """The separator that gives the most lines enough cells; a tab wins over all others."""
    unquoted = [re.sub(r'"[^"]*"', "", line) for line in sample]
    votes = {
        mark: sum(line.count(mark) >= len(layout) - 1 for line in unquoted) for mark in _SEPARATORS
    }
    if 2 * sum("\t" in line for line in sample) >= len(sample):
        return "\t"
    # Names may hold spaces, so only a header shows that spaces separate them.
    ends = layouts.PAIRS if layout == layouts.FACTS else layout
    if not max(votes.values()) and any(
        layouts.named_columns(line.split(), ends) for line in sample[:5]
    ):
        return " "
    best = [mark for mark in _SEPARATORS if votes[mark] == max(votes.values())]
    if len(best) == 1:
        return best[0]
    if max(votes.values()):
        problem = f"cells could be separated by {best[0]!r} or by {best[1]!r}"
    elif present := [mark for mark in _SEPARATORS if any(mark in line for line in sample)]:
        return present[0]  # Too few cells: reported with a line, once they are counted.
    else:
        problem = f"no tab, comma or semicolon separates the {layouts.describe(layout)}"
    raise errors.InputError(f"{table.path}: {problem}; name it with --separator.")


def _is_name(table: settings.Table, cell: str, line: int) -> bool:
    """Whether the first cell of a full row, which starts with `#`, is a name such as `#1`."""
    if table.comments is not None:
        return not table.comments
    if re.match(r"#(\s|#|$)", cell):
        return False
    problem = f"{cell!r} could start a comment or be a name"
    raise _error(table, line, f"{problem}; say which with --comments=yes or --comments=no")


def _split_quoted(
    table: settings.Table, lines: pa.Array, is_row: Callable[[int], bool], separator: str
) -> tuple[pa.Array, np.ndarray]:
    """RFC 4180 rows and their first lines. A quoted cell may hold separators and line breaks."""
    rows: list[list[str]] = []
    firsts: list[int] = []
    # Strict reading finds unclosed quotes, but would also refuse spaces after a closing one.
    mark = f"\\x{{{ord(separator):x}}}"
    padded_cell = f'((?:^|{mark}) *"(?:[^"]|"")*") +($|{mark})'
    for _ in range(2):  # Neighbouring cells share a separator, so one pass finds every other.
        lines = pc.replace_substring_regex(lines, padded_cell, r"\1\2")

    def uncommented() -> Iterator[str]:
        for index, line in enumerate(lines.to_pylist()):
            if len(firsts) == len(rows):  # Not inside a quoted cell.
                if not is_row(index):
                    continue
                firsts.append(index)
            yield line + "\n"

    try:
        for row in csv.reader(
            uncommented(), delimiter=separator, skipinitialspace=True, strict=True
        ):
            rows.append(row)
    except csv.Error as error:
        line = (table.first_row or 1) + firsts[-1]
        raise _error(table, line, f"a quote is out of place ({error})") from None
    return pa.array(rows, pa.large_list(pa.large_string())), np.array(firsts, int)


def _find_header(
    table: settings.Table, cells: _Cells, layout: layouts.Layout
) -> tuple[int, tuple[int, ...]] | None:
    """The header's row and its columns. Shorter rows above it are a title."""
    for is_second, index in enumerate(np.flatnonzero(cells.widths >= len(layout))[:2].tolist()):
        named = layouts.named_columns(cells.row(index), layout)
        if not is_second:
            layouts.check_relation(table, cells.row(index), layout)
        if named and is_second:
            problem = "this looks like a header, but the row above it could be data"
            advice = f"say where the data starts with --first_row={table.path}:LINE"
            raise _error(table, cells.lines[index], f"{problem}; {advice}")
        if named:
            return index, named
    return None


def _check_widths(
    table: settings.Table,
    cells: _Cells,
    layout: layouts.Layout,
    least: int,
    most: float,
    *,
    is_headed: bool,
) -> None:
    bad = np.flatnonzero((cells.widths < least) | (cells.widths > most))
    if not len(bad):
        return
    row = bad[0]
    expected = f"{most} cells, as in the header" if is_headed else layouts.describe(layout)
    problem = f"expected {expected}, found {cells.widths[row]}"
    usual = collections.Counter(cells.widths[:_SAMPLE_LINES].tolist()).most_common(1)[0][0]
    if cells.widths[row] == usual > most:
        order = ",".join(str(column + 1) for column in range(len(layout)))
        problem += f"; choose among extra columns with --columns={table.path}:{order}"
    elif cells.widths[row] == usual == 2 and layout == layouts.FACTS:
        problem += "; name the relation of all rows with --relation=NAME"
    elif row == 0 and usual >= least and not is_headed:
        first = cells.lines[np.argmax(cells.widths == usual)]
        problem += (
            f"; if this is a title, pass --first_row={table.path}:{first}, or :{first + 1} to skip "
            "a header too"
        )
    raise _error(table, cells.lines[row], problem)
