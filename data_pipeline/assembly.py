"""Joins a user's tables into one numbered knowledge base, and accounts for what it left out."""

import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lqac_data import betae, settings, tables
from lqac_jax import datasets, errors, knowledge, vocabulary

_FACT_ROLES = ("facts", "valid", "test")
_LAYOUTS = dict.fromkeys(_FACT_ROLES, tables.FACTS) | {
    "types": tables.TYPES,
    "subclass": tables.SUBCLASS,
    "labels": tables.LABELS,
}
_KINDS: dict[str, tuple[str, ...]] = dict.fromkeys(_FACT_ROLES, ("entity", "relation", "entity"))
_KINDS |= {"types": ("entity", "concept"), "subclass": ("concept", "concept")}


class Assembly(NamedTuple):
    """A knowledge base, its facts' splits if the user supplied them, and notes for the user."""

    kb: knowledge.KnowledgeBase
    fact_splits: np.ndarray | None
    notes: list[str]


def assemble(sources: settings.Sources, *, min_degree: int = 0) -> Assembly:
    """Reads the tables. Numbers follow the sorted names, so the order of rows does not matter."""
    if sources.betae and min_degree:
        raise errors.InputError("min_degree would change the answers of a BetaE folder's queries.")
    read = {
        role: [tables.read(table, layout) for table in sources.tables(role)]
        for role, layout in _LAYOUTS.items()
    }
    for role, split in zip(_FACT_ROLES, datasets.SPLITS, strict=True):
        read[role] += [betae.read_facts(sources.betae, split)] if sources.betae else []
        for rows in read[role]:
            if not len(rows.columns[0]):
                raise errors.InputError(f"{rows.table.path} holds no facts.")
    notes = _check_first_rows(read)
    notes += [note for parts in read.values() for rows in parts for note in rows.notes]
    empty = [rows for parts in read.values() for rows in parts if not len(rows.columns[0])]
    notes += [f"{rows.table.path} holds no rows." for rows in empty]
    fact_parts = [rows for role in _FACT_ROLES for rows in read[role]]
    heads, relations, tails = _joined(fact_parts, 3)
    typed, types = _joined(read["types"], 2)
    subs, supers = _joined(read["subclass"], 2)
    sizes = [sum(len(rows.columns[0]) for rows in read[role]) for role in _FACT_ROLES]

    entity_ids, (heads, tails, typed) = _number(heads, tails, typed)
    relation_ids, (relations,) = _number(relations)
    concept_ids, (types, subs, supers) = _number(types, subs, supers)
    listed = np.c_[heads, relations, tails], np.c_[typed, types], np.c_[subs, supers]
    firsts = [_first_occurrences(rows) for rows in listed]
    if repeats := sum(map(len, listed)) - sum(map(len, firsts)):
        notes.append(f"Repeated rows, counted once: {repeats:,}.")
    facts, type_rows, subclass = (rows[first] for rows, first in zip(listed, firsts, strict=True))
    roles = np.repeat(np.arange(3, dtype=np.int8), sizes)
    splits = roles[firsts[0]]
    if (
        moved := sum(len(_first_occurrences(listed[0][roles == n])) for n in (1, 2))
        - (splits > 0).sum()
    ):
        notes.append(
            f"Held-out facts that an earlier split has too, and stay there only: {moved:,}."
        )

    ids = (entity_ids, relation_ids, concept_ids)
    names = _labelled([array.to_pylist() for array in ids], _joined(read["labels"], 2), notes)
    notes += [note for space in names for note in _look_alikes(space)]
    hierarchy = knowledge.Hierarchy(subclass, len(concept_ids))
    kb = knowledge.KnowledgeBase(names, facts, type_rows, hierarchy)
    if min_degree:
        kb, kept = _without_rare_entities(kb, min_degree, notes)
        splits = splits[kept]
    return Assembly(kb, splits if read["test"] else None, notes + _oddities(kb, splits))


def _joined(parts: Sequence[tables.Rows], width: int) -> list[pa.ChunkedArray]:
    return [
        pa.chunked_array([rows.columns[column] for rows in parts], pa.large_string())
        for column in range(width)
    ]


def _number(*columns: pa.ChunkedArray) -> tuple[pa.Array, list[np.ndarray]]:
    """The sorted names in columns that share a name space, and the columns as numbers."""
    chunks = [chunk for column in columns for chunk in column.chunks]
    ids = pa.chunked_array(chunks, pa.large_string()).unique().sort()
    return ids, [pc.index_in(column, ids).to_numpy().astype(np.int32) for column in columns]


def _first_occurrences(rows: np.ndarray) -> np.ndarray:
    """Where each distinct row first stands, in the sorted order of the rows."""
    order = np.lexsort(rows.T[::-1])
    return order[np.diff(rows[order], axis=0, prepend=-1).any(axis=1)]


def _check_first_rows(read: dict[str, list[tables.Rows]]) -> list[str]:
    """Guards against a header in words that we do not know: it shares no name with the data."""
    below: dict[str, list[pa.Array]] = {"entity": [], "relation": [], "concept": []}
    for role, kinds in _KINDS.items():
        for rows in read[role]:
            for kind, column in zip(kinds, rows.columns, strict=True):
                below[kind].append(column[1:] if rows.first_line else column)
    seen = {kind: pa.chunked_array(own, pa.large_string()) for kind, own in below.items()}
    notes = []
    for role, kinds in _KINDS.items():
        for rows in (rows for rows in read[role] if rows.first_line):
            first = [column[0].as_py() for column in rows.columns]
            if any(
                seen[kind].index(name).as_py() >= 0 for kind, name in zip(kinds, first, strict=True)
            ):
                continue
            path, line = rows.table.path, rows.first_line or 0
            linked = [
                pc.is_in(column[1:], _repeated(seen[kind]))
                for kind, column in zip(kinds, rows.columns, strict=True)
            ]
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


def _oddities(kb: knowledge.KnowledgeBase, splits: np.ndarray) -> list[str]:
    """What is allowed, but often a sign that the tables do not fit together."""
    notes = []
    if not len(kb.types):
        notes.append("No entity has a type, so there will be no concept answers.")
    elif lone := len(np.setdiff1d(kb.types[:, 0], kb.facts[:, ::2])):
        notes.append(f"Typed entities that are in no fact: {lone:,}.")
    if (
        len(kb.types)
        and len(kb.hierarchy.rows)
        and not np.isin(kb.types[:, 1], kb.hierarchy.rows).any()
    ):
        notes.append("No type is in the subclass table, so the hierarchy has no effect.")
    train, held = kb.facts[splits == 0], kb.facts[splits > 0]
    is_seen = np.isin(held[:, ::2], train[:, ::2]).all(axis=1) & np.isin(held[:, 1], train[:, 1])
    if not is_seen.all():
        notes.append(
            f"Held-out facts with a name that is in no training fact: {(~is_seen).sum():,}."
        )
    return notes


def _labelled(
    ids: Sequence[list[str]], columns: Sequence[pa.ChunkedArray], notes: list[str]
) -> vocabulary.Vocabulary:
    """An id's first label is shown; any others can be asked too."""
    labels: dict[str, dict[str, None]] = {}
    for name, label in zip(*(column.to_pylist() for column in columns), strict=True):
        labels.setdefault(name, {})[label] = None
    if unknown := len(set(labels).difference(*ids)):
        notes.append(f"Labelled ids left out for being in no other table: {unknown:,}.")
    spaces = []
    for kind, names in zip(("entity", "relation", "concept"), ids, strict=True):
        given = [list(labels.get(name, (name,))) for name in names]
        synonyms = [(number, label) for number, own in enumerate(given) for label in own[1:]]
        spaces.append(vocabulary.Names(kind, names, [own[0] for own in given], synonyms))
    return vocabulary.Vocabulary(*spaces)


def _look_alikes(names: vocabulary.Names) -> list[str]:
    """Ids are never merged, since `Abc1` and `ABC1` can be two genes; but the user is told."""
    first_of: dict[str, str] = {}
    pairs = [
        (first, name)
        for name in names.ids
        if (first := first_of.setdefault(unicodedata.normalize("NFKC", name).casefold(), name))
        != name
    ]
    if not pairs:
        return []
    return [
        f"{len(pairs):,} {names.kind} ids differ from another only in letter case or Unicode form, "
        f"such as {pairs[0][0]!a} and {pairs[0][1]!a}; they were kept apart."
    ]


def _without_rare_entities(
    kb: knowledge.KnowledgeBase, min_degree: int, notes: list[str]
) -> tuple[knowledge.KnowledgeBase, np.ndarray]:
    """Keeps the facts whose two ends have the degree, in one pass; also says which those are."""
    ends = kb.facts[:, ::2]
    kept = (np.bincount(ends.ravel())[ends] >= min_degree).all(axis=1)
    if not kept.any():
        raise errors.InputError(f"No fact is left with min_degree={min_degree}.")
    entities, relations = np.unique(ends[kept]), np.unique(kb.facts[kept, 1])
    facts, types = kb.facts[kept], kb.types[np.isin(kb.types[:, 0], entities)]
    facts[:, ::2] = np.searchsorted(entities, facts[:, ::2])
    facts[:, 1] = np.searchsorted(relations, facts[:, 1])
    types[:, 0] = np.searchsorted(entities, types[:, 0])
    notes.append(
        f"min_degree={min_degree} left out {kb.num_entities - len(entities):,} entities, "
        f"{len(kb.facts) - len(facts):,} facts and {len(kb.types) - len(types):,} types."
    )
    names = kb.names._replace(
        entities=_subset(kb.names.entities, entities),
        relations=_subset(kb.names.relations, relations),
    )
    return knowledge.KnowledgeBase(names, facts, types, kb.hierarchy), kept


def _subset(names: vocabulary.Names, kept: np.ndarray) -> vocabulary.Names:
    numbers = {old: new for new, old in enumerate(kept.tolist())}
    return vocabulary.Names(
        names.kind,
        [names.ids[old] for old in numbers],
        [names.labels[old] for old in numbers],
        [(numbers[old], label) for old, label in names.synonyms if old in numbers],
    )
