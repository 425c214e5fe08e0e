"""Decides when tables and ontologies name the same thing."""

import collections
import itertools
from collections.abc import Iterable

import numpy as np
lazy from scipy.sparse import csgraph

from lqac_data import statements
from lqac_jax import axioms, iris, knowledge

_LAST_PARTS = "last parts of IRIs"


def join(tabled: statements.Statements, stated: statements.Statements) -> None:
    """Adds what ontologies have `stated` to what tables say, under one id for each thing.

    Names with one IRI are one thing, and keep the tables' spelling. A CURIE, an alternative id
    or an IRI's last part in a table becomes the id that the ontologies have for it.
    """
    alternatives = statements.unambiguous((other, name) for name, other in stated.alternatives)
    labelled = {name for name, _ in (*tabled.labels, *tabled.synonyms)}
    for_tables, for_ontologies, notes = {}, {}, []
    shown: list[tuple[str, str]] = []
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
        strangers = [name for name in ids if ids[name] not in known] if known else []
        by_last_part = _by_last_part(known, map(iris.plain, own)) if strangers else {}
        for name in strangers:
            options = {
                "CURIEs": iris.plain(iris.expand(name, stated.prefixes) or ""),
                "alternative ids": alternatives.get(ids[name], ""),
                _LAST_PARTS: by_last_part.get(name, ""),
            }
            if how := next((how for how, same in options.items() if same in known), None):
                ids[name] = options[how]
                joined[how] += name in own
                shown += [(ids[name], name)] if how == _LAST_PARTS else []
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
    tabled.labels += sorted(shown)
    tabled.notes += notes
    if joined.total():
        tabled.notes.append(f"Names joined to the ontology's ids: {statements.listing(joined)}.")
    _drop_obsolete(tabled)
    _merge_same(tabled)


def _by_last_part(known: set[str], taken: Iterable[str]) -> dict[str, str]:
    """Each IRI that alone ends in its word, and is not `taken`. Numbers match by chance."""
    sole, used = statements.unambiguous((iris.last_part(iri), iri) for iri in known), set(taken)
    return {
        part: iri for part, iri in sole.items() if iri not in used and any(map(str.isalpha, part))
    }


def _merge_same(said: statements.Statements) -> None:
    """Makes one entity of those that are the same. Its other names can still be asked."""
    if not said.same:
        return
    names = statements.Column.of(list(itertools.chain.from_iterable(said.same)))
    links = knowledge.incidence(names.codes[::2], names.codes[1::2], (len(names.names),) * 2)
    groups = collections.defaultdict(list)
    for name, group in zip(names.names, csgraph.connected_components(links)[1], strict=True):
        groups[group].append(name)
    entities, numbered = said.names("entity"), set(said.order.get("entity", ()))
    renaming: dict[str, str] = {}
    merged, unused = [], 0
    for group in groups.values():
        group.sort(key=lambda name: (name not in numbered, name.startswith(iris.BLANK), name))
        if not (used := [name for name in group if name in entities]):
            unused += len(group)
            continue
        renaming |= {name: used[0] for name in group if name != used[0]}
        merged += [tuple(used)] if len(used) > 1 else []
    said.rename({"entity": renaming})
    said.synonyms += [(new, old) for old, new in renaming.items() if not old.startswith(iris.BLANK)]
    said.ontology += map(axioms.Same, sorted(merged))
    joined = sum(len(group) - 1 for group in merged)
    counts = {
        "joined to another entity": joined,
        "kept as names that can be asked": len(renaming) - joined,
        "left out for naming no entity": unused,
    }
    said.notes.append(f"Names in owl:sameAs: {statements.listing(counts) or 'none differ'}.")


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
