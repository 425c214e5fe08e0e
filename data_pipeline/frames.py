"""Reads tables whose columns are already apart: Parquet and Arrow files, and data frames."""

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from lqac_data import layouts, settings, syntaxes, text
from lqac_jax import errors


def read(table: settings.Table, layout: layouts.Layout) -> layouts.Rows:
    """Columns are found by name or else by position. Numbers become names as Arrow prints them."""
    try:
        return _read(table, layout)
    except (pa.ArrowException, TypeError) as error:
        reason = " ".join(str(error).split())[:200].rstrip(".")
        raise errors.InputError(
            f"Cannot read {table.path} as a table of names: {reason}."
        ) from None


def _read(table: settings.Table, layout: layouts.Layout) -> layouts.Rows:
    frame, own = _load(table), layouts.stored(table, layout)
    header = [name for name in frame.column_names if not name.startswith("__index_level_")]
    layouts.check_relation(table, header, own)
    named = None if table.columns else layouts.named_columns(header, own)
    first = [str(column[0]) for column in frame.slice(0, 1).columns if len(column)]
    if not (named or table.columns) and layouts.named_columns(first, own):
        raise errors.InputError(
            f"{table.path}: the first row, {first[:8]}, looks like a header; make it the columns' "
            "names, or give --columns if it is data."
        )
    columns = named or layouts.given_columns(table, own)
    columns += layouts.score_column(table, header, len(header), columns)
    if max(columns) >= len(header) or not (named or table.columns or len(columns) == len(header)):
        raise errors.InputError(
            f"{table.path}: expected {layouts.describe(own)}, found the columns {header[:12]}; "
            "choose among extra columns with --columns."
        )
    arrays = [
        pc.utf8_trim_whitespace(
            _without_nan(frame[column]).cast(pa.large_string())
        ).combine_chunks()
        for column in columns
    ]
    notes: tuple[str, ...] = ()
    if not named or len(columns) < len(header):
        notes = (f"{table.path}: the columns {[header[n] for n in columns]} were read.",)
    rows = layouts.Rows(table, arrays, notes=notes)
    return layouts.completed(rows, layout, lambda row: f"row {row + 1}")


def _without_nan(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """A floating-point NaN is an empty cell, unlike the text `nan`."""
    is_float = pa.types.is_floating(column.type)
    return pc.if_else(pc.is_nan(column), None, column) if is_float else column


def _load(table: settings.Table) -> pa.Table:
    if not table.is_file:
        if not hasattr(table.source, "__arrow_c_stream__"):
            raise TypeError("give a path, an Arrow table or a data frame")
        return pa.table(table.source)
    with text.opened(table.path) as stream:
        content = pa.BufferReader(stream.read())
    if syntaxes.of(table.path) == syntaxes.PARQUET:
        return pq.ParquetFile(content).read()
    return pa.ipc.open_file(content).read_all()
