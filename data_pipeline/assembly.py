"""Joins a user's sources into one numbered knowledge base, and accounts for what it left out."""

import dataclasses
import itertools
import math
import unicodedata
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from lqac_data import annotation, gathering, settings, statements
from lqac_jax import errors, knowledge, vocabulary

_Numbers = dict[str, dict[str, int]]  # For each kind, the number of each id.


class Assembly(NamedTuple):
    """A knowledge base, its facts' splits if the user supplied them, and notes for the user."""

    kb: knowledge.KnowledgeBase
    fact_splits: np.ndarray | None
    notes: list[str]


def assemble(
    sources: settings.Sources, *, min_degree: int = 0, base: knowledge.KnowledgeBase | None = None
) -> Assembly:
    """Reads the sources. Numbers follow the sorted names, so the order of rows does not matter.

    With a `base`, the sources add to it: its names keep their order, and new ones follow.
    """
    if sources.betae and min_degree:
        raise errors.InputError("min_degree would change the answers of a BetaE folder's queries.")
    said, terms = gathering.gather(sources, base)
    notes, numbers = said.notes, {}
    for kind in statements.KINDS:
        distinct = dict.fromkeys(
            itertools.chain(said.order.get(kind, ()), sorted(said.mentions(kind)))
        )
        numbers[kind] = dict(zip(distinct, itertools.count()))
    rows = _numbered(said, numbers)
    sizes = [len(rows[role]) for role in statements.FACT_ROLES]
    every_fact = np.concatenate([rows[role] for role in statements.FACT_ROLES])
    listed = every_fact, rows["types"], rows["subclass"]
    firsts = [_first_occurrences(own) for own in listed]
    if repeats := sum(map(len, listed)) - sum(map(len, firsts)):
        notes.append(f"Repeated rows, counted once: {repeats:,}.")
    facts, types, subclass = (own[first] for own, first in zip(listed, firsts, strict=True))
    splits = np.repeat(np.arange(3, dtype=np.int8), sizes)[firsts[0]]
    held_out = sum(len(_first_occurrences(rows[role])) for role in statements.FACT_ROLES[1:])
    if moved := held_out - (splits > 0).sum():
        notes.append(
            f"Held-out facts that an earlier split has too, and stay there only: {moved:,}."
        )

    spaces = _labelled(numbers, said)
    notes += [note for space in spaces for note in _look_alikes(space)]
    hierarchy = knowledge.Hierarchy(subclass, len(spaces.concepts))
    ontology = tuple(dict.fromkeys(said.ontology))
    kb = knowledge.KnowledgeBase(spaces, facts, types, hierarchy, ontology)
    if terms or sources.part_of:
        kb = annotation.reinterpreted(kb, terms, notes, part_of=sources.part_of)
    if min_degree and len(facts):
        kb, is_kept = _without_rare_entities(kb, min_degree, notes)
        splits = splits[is_kept]
    return Assembly(kb, splits if sizes[2] else None, notes + _oddities(kb, splits))


def _numbered(said: statements.Statements, numbers: _Numbers) -> dict[str, np.ndarray]:
    """The rows of each role, in numbers."""

    def number(kind: str, column: statements.Column) -> np.ndarray:
        return np.fromiter(map(numbers[kind].__getitem__, column.names), np.int32)[column.codes]

    return {
        role: np.concatenate(
            [np.empty((0, len(kinds)), np.int32)]
            + [
                np.stack(list(map(number, kinds, block, strict=True)), axis=1)
                for block in said.blocks[role]
            ]
        )
        for role, kinds in statements.ROLES.items()
    }


def _first_occurrences(rows: np.ndarray) -> np.ndarray:
    """Where each distinct row first stands, in the sorted order of the rows."""
    shape = (rows.max(axis=0, initial=0) + 1).tolist()
    if math.prod(shape) >= 2**63:
        return np.unique(rows, axis=0, return_index=True)[1]
    keys = np.ravel_multi_index(tuple(rows.T), shape)
    order = np.argsort(keys)
    return np.minimum.reduceat(order, np.flatnonzero(np.diff(keys[order], prepend=-1)))


def _oddities(kb: knowledge.KnowledgeBase, splits: np.ndarray) -> list[str]:
    """What is allowed, but often a sign that the tables do not fit together."""
    notes: list[str] = []
    if not len(kb.facts):
        return notes
    if not len(kb.types) and not kb.ontology:
        notes.append("No entity has a type, so there will be no concept answers.")
    elif lone := len(np.unique(kb.types[~np.isin(kb.types[:, 0], kb.facts[:, ::2]), 0])):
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


def _labelled(numbers: _Numbers, said: statements.Statements) -> vocabulary.Vocabulary:
    """An id's first label is shown; its other labels, synonyms and ids can be asked too."""
    shown: dict[str, str] = {}
    others = [
        (name, label)
        for name, text in said.labels
        if (label := text.strip()) and shown.setdefault(name, label) != label
    ]
    others += said.synonyms + said.alternatives
    unknown: Collection[str] = shown
    spaces = []
    for kind, own in numbers.items():
        ids, unknown = list(own), list(itertools.filterfalse(own.__contains__, unknown))
        labels = list(map(shown.get, ids, ids, strict=True))
        named = {(own[name], text.strip()) for name, text in others if name in own}
        synonyms = sorted(
            pair for pair in named if pair[1] not in ("", ids[pair[0]], labels[pair[0]])
        )
        spaces.append(vocabulary.Names(kind, ids, labels, synonyms, said.prefixes))
    if unknown:
        said.notes.append(f"Labelled ids left out for being in no other table: {len(unknown):,}.")
    return vocabulary.Vocabulary(*spaces)


def _look_alikes(names: vocabulary.Names) -> list[str]:
    """Ids are never merged, since `Abc1` and `ABC1` can be two genes; but the user is told."""
    folded = unicodedata.normalize("NFKC", "\0".join(names.ids)).casefold().split("\0")
    if len(set(folded)) >= len(names):
        return []
    first_of: dict[str, str] = {}
    pairs = [
        (first, name)
        for name, key in zip(names.ids, folded, strict=False)
        if (first := first_of.setdefault(key, name)) != name
    ]
    return [
        f"{names.kind.capitalize()} ids that differ from another only in letter case or Unicode "
        f"form, and were kept apart: {len(pairs):,}, such as {pairs[0][0]!a} and {pairs[0][1]!a}."
    ]


def _without_rare_entities(
    kb: knowledge.KnowledgeBase, min_degree: int, notes: list[str]
) -> tuple[knowledge.KnowledgeBase, np.ndarray]:
    """Keeps the facts whose two ends have the degree, in one pass; also says which those are."""
    ends = kb.facts[:, ::2]
    kept = (np.bincount(ends.ravel())[ends] >= min_degree).all(axis=1)
    if not kept.any():
        raise errors.InputError(f"No fact is left with min_degree={min_degree}.")
    entities = np.unique(ends[kept])
    # Axioms can give edges to a relation that has no fact.
    relations = np.arange(kb.num_relations) if kb.ontology else np.unique(kb.facts[kept, 1])
    facts, types = kb.facts[kept], kb.types[np.isin(kb.types[:, 0], entities)]
    facts[:, ::2] = np.searchsorted(entities, facts[:, ::2])
    facts[:, 1] = np.searchsorted(relations, facts[:, 1])
    types[:, 0] = np.searchsorted(entities, types[:, 0])
    notes.append(
        f"min_degree={min_degree} left out: entities {kb.num_entities - len(entities):,}, "
        f"facts {len(kb.facts) - len(facts):,}, types {len(kb.types) - len(types):,}."
    )
    names = kb.names._replace(
        entities=_subset(kb.names.entities, entities),
        relations=_subset(kb.names.relations, relations),
    )
    return dataclasses.replace(kb, names=names, facts=facts, types=types), kept


def _subset(names: vocabulary.Names, kept: np.ndarray) -> vocabulary.Names:
    numbers = {old: new for new, old in enumerate(kept.tolist())}
    return vocabulary.Names(
        names.kind,
        [names.ids[old] for old in numbers],
        [names.labels[old] for old in numbers],
        [(numbers[old], label) for old, label in names.synonyms if old in numbers],
        names.prefixes,
    )
