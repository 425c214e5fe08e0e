"""Decides when tables and ontologies name the same thing."""

import collections
from collections.abc import Mapping

import numpy as np

from lqac_data import statements
from lqac_jax import iris


def join(tabled: statements.Statements, stated: statements.Statements) -> None:
    """Adds what ontologies have `stated` to what tables say, under one id for each thing.

    Names with one IRI are one thing, and keep the tables' spelling. A CURIE or an alternative id
    in a table becomes the id that the ontologies have for it.
    """
    alternatives = statements.unambiguous((other, name) for name, other in stated.alternatives)
    labelled = {name for name, _ in (*tabled.labels, *tabled.synonyms)}
    for_tables, for_ontologies, notes = {}, {}, []
    joined: collections.Counter[str] = collections.Counter()
    for kind in statements.KINDS:
        if not (own := tabled.names(kind)) and not labelled:
            continue
        known = stated.names(kind)
        ids = {name: iris.plain(name) for name in own | labelled}
        # Of several spellings the plain one is kept, or else the first.
        for_ontologies[kind] = spellings = {
            ids[name]: name
            for name in sorted((name for name in own if ids[name] not in own), reverse=True)
        }
        for name in [name for name in ids if ids[name] not in known] if known else ():
            if found := _other_id(name, known, stated.prefixes, alternatives):
                how, ids[name] = found
                joined[how] += name in own
        for_tables[kind] = {
            name: new for name, same in ids.items() if (new := spellings.get(same, same)) != name
        }
        if kind == "concept" and own and known and known.isdisjoint(map(ids.get, own)):
            notes.append(
                "The tables and the ontology share no concept: they have names such as "
                f"{min(own)!r} and {min(known)!r}."
            )
    tabled.rename(for_tables)
    stated.rename(for_ontologies)
    tabled.extend(stated)
    tabled.notes += notes
    if joined.total():
        tabled.notes.append(f"Names joined to the ontology's ids: {statements.listing(joined)}.")
    _drop_obsolete(tabled)


def _other_id(
    name: str, known: set[str], prefixes: Mapping[str, str], alternatives: Mapping[str, str]
) -> tuple[str, str] | None:
    if (iri := iris.expand(name, prefixes)) and iris.plain(iri) in known:
        return "CURIEs", iris.plain(iri)
    if (current := alternatives.get(iris.plain(name))) in known:
        return "alternative ids", current or name
    return None


def _drop_obsolete(said: statements.Statements) -> None:
    """Leaves out the tables' rows that use a withdrawn concept."""
    dropped = 0
    for role in ("types", "subclass") if said.obsolete else ():
        for number, block in enumerate(said.blocks[role]):
            is_kept = np.ones(len(block[0].codes), bool)
            for kind, column in zip(statements.ROLES[role], block, strict=True):
                if kind == "concept":
                    is_live = [iris.plain(name) not in said.obsolete for name in column.names]
                    is_kept &= np.array(is_live, bool)[column.codes]
            dropped += int(np.count_nonzero(~is_kept))
            said.blocks[role][number] = [
                statements.Column.taken(column.names, column.codes[is_kept]) for column in block
            ]
    if dropped:
        said.notes.append(f"Types and subclass rows left out for an obsolete term: {dropped:,}.")
