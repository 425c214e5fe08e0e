"""Turns your tables and ontologies into a data set with held-out facts and benchmark queries.

Usage: lqac prepare --facts=F[,F] [--types=F] [--subclass=F] [--labels=F] [--ontology=F[,F]]
                    [--aliases=F] --out=DATA

Tables are Parquet, or UTF-8 text separated by tabs, commas or semicolons. RDF, OWL, OBO and GAF
files are recognised under any flag. Any file may be compressed.
A flag that takes [FILE:]VALUE can be repeated; without FILE it applies to every table.
"""

import logging
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from absl import flags

from lqac_data import settings
from lqac_jobs import display, setting_flags, source_flags
lazy from lqac_data import preparation
lazy from lqac_jax import datasets

_TABLES = {
    "facts": "Tables of (head, relation, tail).",
    "valid": "Facts to validate on. With --test, replaces the random split of the facts.",
    "test": "Facts to test on.",
    "types": "Tables of (entity, concept), or GAF files.",
    "subclass": "Tables of (subclass, superclass).",
    "labels": "Tables of (id, label), for entities, relations and concepts.",
    "aliases": "Tables of (id, alias), which join entities that sources name differently.",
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
    "relation": ("[FILE:]NAME: the relation of all facts in tables with no column for it.", str),
    "min_score": ("[FILE:]NUMBER: leave out the facts whose score column is below this.", float),
}
_OF_FACTS = ("relation", "min_score")


def define_flags(fv: flags.FlagValues) -> None:
    for name, meaning in _TABLES.items():
        flags.DEFINE_multi_string(name, None, meaning, flag_values=fv)
    source_flags.define_ontology(fv)
    flags.DEFINE_multi_string(
        "evidence",
        None,
        "The evidence codes to keep of GAF files, as in IDA,IMP or experimental; or to leave out, "
        "as in -IEA.",
        flag_values=fv,
    )
    flags.DEFINE_boolean(
        "part_of", False, "Carry annotations from a term to those it is part of.", flag_values=fv
    )
    flags.DEFINE_string(
        "betae", None, "A BetaE benchmark folder, in place of --facts.", flag_values=fv
    )
    setting_flags.define_path(fv, "out", "The folder to write.")
    setting_flags.define(fv, [settings.Preparation])
    flags.DEFINE_integer(
        "workers",
        None,
        "Local processes that sample queries. By default one for each core, up to 8.",
        flag_values=fv,
    )
    flags.DEFINE_string(
        "dask", None, "The address of a Dask scheduler, whose workers sample.", flag_values=fv
    )
    for name, (meaning, _) in _OPTIONS.items():
        flags.DEFINE_multi_string(name, None, meaning, flag_values=fv)


def run(fv: flags.FlagValues) -> None:
    paths = {name: source_flags.listed(fv, name) for name in settings.ROLES}
    if not (paths["facts"] or paths["ontology"] or fv.betae):
        raise flags.Error("--facts is required, or an --ontology that holds facts")
    options = _table_options(fv, paths)
    tables: dict[str, Any] = {
        name: [settings.Table(path, **options[name, os.path.realpath(path)]) for path in own]
        for name, own in paths.items()
    }
    sources = settings.Sources(
        **tables,
        betae=fv.betae,
        evidence=source_flags.listed(fv, "evidence"),
        part_of=fv.part_of,
        skip_bad_lines=fv.skip_bad_lines,
    )
    config = settings.Preparation(**setting_flags.given(fv, settings.Preparation))
    if fv.dask:
        logging.disable(logging.ERROR)  # Dask logs a traceback for what we say in one line.
    summarise(prepare(sources, fv.out, config, workers=fv.workers, dask=fv.dask))


def prepare(
    sources: settings.Sources,
    out: str,
    config: settings.Preparation,
    *,
    workers: int | None = None,
    dask: str | None = None,
) -> datasets.Dataset:
    """Prepares a data set, showing progress."""
    with display.reporter() as report:
        return preparation.prepare(
            sources, out, config=config, workers=workers, dask=dask, report=report
        )


def summarise(data: datasets.Dataset) -> None:
    """Prints what a data set holds, and what was left out of it."""
    counts = data.manifest["counts"]
    by_split = {"Facts": counts["facts"], "Types": counts["types"]}
    by_split["Queries"] = {
        split: sum(data.manifest["queries"][split].values()) for split in counts["facts"]
    }
    sizes = [display.counted(counts[kind], kind) for kind in ("entities", "relations", "concepts")]
    sizes.append(display.counted(counts["subclass"], "subclass rows"))
    if counts.get("axioms"):
        sizes.append(display.counted(counts["axioms"], "other axioms"))
    display.table(
        f"{data.folder}: {', '.join(sizes)}",
        ["", *counts["facts"]],
        [[name, *(f"{count:,}" for count in row.values())] for name, row in by_split.items()],
        left=1,
    )
    for note in data.manifest["notes"]:
        display.say(f"Note: {note}")


def _table_options(
    fv: flags.FlagValues, paths: Mapping[str, Sequence[str]]
) -> dict[tuple[str, str], dict[str, Any]]:
    """The fields of each `Table`, by its role and real path."""
    options: dict[tuple[str, str], dict[str, Any]] = {
        (role, os.path.realpath(path)): {} for role, own in paths.items() for path in own
    }
    for name, (meaning, convert) in _OPTIONS.items():
        roles = settings.ROLES[:3] if name in _OF_FACTS else settings.ROLES
        for entry in fv[name].value or ():
            tables, text = [key for key in options if key[0] in roles], entry
            for place in (place for place, mark in enumerate(entry) if mark == ":" and place):
                if named := [key for key in options if key[1] == os.path.realpath(entry[:place])]:
                    tables, text = named, entry[place + 1 :]
                    break
            else:
                # A relation may be a CURIE or an IRI, but no prefix of those has a dot or a slash.
                path = entry.partition(":")[0] if ":" in entry else ""
                if path and (name != "relation" or "." in path or "/" in path):
                    raise flags.Error(f"--{name} names {path}, which is not one of the tables")
            try:
                value = convert(text)
            except ValueError, KeyError:
                raise flags.Error(f"--{name} takes {meaning.rstrip('.')}; got {entry!r}") from None
            for key in tables:
                options[key][name] = value
    return options
