"""Decides when tables and ontologies name the same thing."""

import collections
from collections.abc import Iterable

from lqac_data import statements
from lqac_jax import iris


def join(tabled: statements.Statements, stated: statements.Statements) -> None:
    """Adds what ontologies have `stated` to what tables say, under one id for each thing.

    Names with one IRI are one thing, and keep the tables' spelling. A CURIE or an alternative id
    in a table becomes the id that the ontologies have for it.
    """
    alternatives = unambiguous((other, name) for name, other in stated.alternatives)
    labelled = {name for name, _ in (*tabled.labels, *tabled.synonyms)}
    for_tables, for_ontologies, joined = {}, {}, collections.Counter[str]()
    for kind in statements.KINDS:
        if not (own := tabled.names(kind)) and not labelled:
            continue
        known = stated.names(kind)
        plain = {name: same for name in own | labelled if (same := iris.plain(name)) != name}
        spellings = {plain[name]: name for name in sorted(own & plain.keys(), reverse=True)}
        spellings = {same: name for same, name in spellings.items() if same not in own}
        for name in own | labelled if known else ():
            if (same := plain.get(name, name)) in known:
                continue
            expanded = iris.plain(iris.expand(name, stated.prefixes) or same)
            for how, target in (("CURIEs", expanded), ("alternative ids", alternatives.get(same))):
                if target in known:
                    plain[name] = target
                    joined[how] += name in own
                    break
        for_ontologies[kind] = spellings
        targets = {
            name: plain.get(name, name) for name in plain.keys() | (labelled & spellings.keys())
        }
        for_tables[kind] = {
            name: new
            for name, same in targets.items()
            if (new := spellings.get(same, same)) != name
        }
    tabled.rename(for_tables)
    stated.rename(for_ontologies)
    tabled.extend(stated)
    if joined.total():
        tabled.notes.append(f"Names joined to the ontology's ids: {statements.listing(joined)}.")


def unambiguous(pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    """The first names that are paired with only one second name, and that name."""
    found: dict[str, str] = {}
    shared = {name for name, target in pairs if found.setdefault(name, target) != target}
    return {name: target for name, target in found.items() if name not in shared}
