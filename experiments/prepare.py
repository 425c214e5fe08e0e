"""Turns your tables into a data set with held-out facts and benchmark queries.

Usage: lqac prepare --facts=F[,F] [--types=F] [--subclass=F] [--labels=F] --out=DATA

Tables are UTF-8 text, plain or compressed, separated by tabs, commas or semicolons.
A flag that takes [FILE:]VALUE can be repeated; without FILE it applies to every table.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from absl import flags

from lqac_data import settings
from lqac_jobs import display, setting_flags

if TYPE_CHECKING:
    from lqac_jax import datasets

_TABLES = {
    "facts": "Tables of (head, relation, tail).",
    "valid": "Facts to validate on. With --test, replaces the random split of the facts.",
    "test": "Facts to test on.",
    "types": "Tables of (entity, concept).",
    "subclass": "Tables of (subclass, superclass).",
    "labels": "Tables of (id, label), for entities, relations and concepts.",
}
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "colon": ":"}
_OPTIONS: dict[str, tuple[str, Callable[[str], Any]]] = {
    "separator": (
        "[FILE:]CHARACTER between cells, or tab, space or colon.",
        lambda text: _SEPARATOR_NAMES.get(text, text),
    ),
    "first_row": ("[FILE:]LINE on which the data starts, below any title or header.", int),
    "columns": (
        "[FILE:]N,N[,N]: the columns to read, counted from 1.",
        lambda text: tuple(map(int, text.split(","))),
    ),
    "comments": (
        "[FILE:]yes|no: whether a full row that starts with # is a comment.",
        {"yes": True, "no": False}.__getitem__,
    ),
}


def define_flags(fv: flags.FlagValues) -> None:
    for name, meaning in _TABLES.items():
        flags.DEFINE_multi_string(name, None, meaning, flag_values=fv)
    flags.DEFINE_string(
        "betae", None, "A BetaE benchmark folder, in place of --facts.", flag_values=fv
    )
    setting_flags.define_path(fv, "out", "The folder to write.")
    setting_flags.define(fv, [settings.Preparation])
    for name, (meaning, _) in _OPTIONS.items():
        flags.DEFINE_multi_string(name, None, meaning, flag_values=fv)


def run(fv: flags.FlagValues) -> None:
    paths = {
        name: [path for value in fv[name].value or () for path in value.split(",") if path]
        for name in _TABLES
    }
    if not paths["facts"] and not fv.betae:
        raise flags.Error("--facts is required")
    options = _table_options(fv, [path for own in paths.values() for path in own])
    tables = {
        name: [settings.Table(path, **options[os.path.realpath(path)]) for path in own]
        for name, own in paths.items()
    }
    config = settings.Preparation(**setting_flags.given(fv, settings.Preparation))
    summarise(prepare(settings.Sources(**tables, betae=fv.betae), fv.out, config))


def prepare(sources: settings.Sources, out: str, config: settings.Preparation) -> datasets.Dataset:
    """Prepares a data set, showing progress."""
    from lqac_data import preparation

    with display.reporter() as report:
        return preparation.prepare(sources, out, config=config, report=report)


def summarise(data: datasets.Dataset) -> None:
    """Prints what a data set holds, and what was left out of it."""
    counts = data.manifest["counts"]
    by_split = {"Facts": counts["facts"], "Types": counts["types"]}
    by_split["Queries"] = {
        split: sum(data.manifest["queries"][split].values()) for split in counts["facts"]
    }
    display.table(
        f"{data.folder}: {counts['entities']:,} entities, {counts['relations']:,} relations, "
        f"{counts['concepts']:,} concepts, {counts['subclass']:,} subclass rows",
        ["", *counts["facts"]],
        [[name, *(f"{count:,}" for count in row.values())] for name, row in by_split.items()],
        left=1,
    )
    for note in data.manifest["notes"]:
        display.say(f"Note: {note}")


def _table_options(fv: flags.FlagValues, paths: Sequence[str]) -> dict[str, dict[str, Any]]:
    options: dict[str, dict[str, Any]] = {os.path.realpath(path): {} for path in paths}
    for name, (meaning, convert) in _OPTIONS.items():
        for entry in fv[name].value or ():
            path, _, text = entry.rpartition(":")
            if path and os.path.realpath(path) not in options:
                raise flags.Error(f"--{name} names {path}, which is not one of the tables")
            try:
                value = convert(text)
            except (ValueError, KeyError):
                raise flags.Error(f"--{name} takes {meaning.rstrip('.')}; got {entry!r}") from None
            for file in [os.path.realpath(path)] if path else options:
                options[file][name] = value
    return options
