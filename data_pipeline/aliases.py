"""Joins the entities of sources that call them by different names. In doubt, they stay apart."""

import collections
from collections.abc import Iterable, Mapping, Sequence

from lqac_data import gaf, statements


class Aliases:
    """The ids that each name may stand for, by (id, alias) rows. An id stands for itself."""

    def __init__(self, rows: Sequence[tuple[str, str]]) -> None:
        self.rows = rows
        self._ids: dict[str, set[str]] = {name: {name} for name, _ in rows}
        own = set(self._ids)
        for name, alias in rows:
            if alias not in own:
                self._ids.setdefault(alias, set()).add(name)

    def apply(self, parts: Sequence[statements.Statements]) -> None:
        """Gives each entity that is named by an unambiguous alias its id."""
        if not self.rows:
            return
        names = set().union(*(part.names("entity") for part in parts))
        found = {name: ids for name in names if (ids := self._ids.get(name, {name})) != {name}}
        renaming = {name: min(ids) for name, ids in found.items() if len(ids) == 1}
        for part in parts:
            part.rename({"entity": renaming})
        parts[0].synonyms += sorted(set(self.rows))
        note = f"Aliases: {len(self.rows):,}. Names in tables and ontologies joined by them: "
        note += f"{len(renaming):,}"
        if unclear := found.keys() - renaming.keys():
            note += f"; ambiguous and kept apart: {len(unclear):,}, such as {min(unclear)!r}"
        parts[0].notes.append(f"{note}.")

    def meanings(self, name: str, entities: set[str]) -> set[str]:
        """The entities or ids that a name may stand for."""
        return self._ids.get(name) or {name} & entities


def annotations(
    products: Mapping[str, gaf.Product], entities: set[str], aliases: Aliases
) -> statements.Statements:
    """The types and names of gene products, each as the entity it is among `entities`, if any."""
    ids, counts = _identify(products, entities, aliases)
    said = statements.Statements()
    types = []
    for name, product in products.items():
        entity = ids.get(name, name)
        if product.terms or entity in entities:
            types += [(entity, term) for term in product.terms]
            said.labels += [(entity, symbol) for symbol in sorted(product.symbols)]
            others = {name, product.accession, *product.synonyms, *product.descriptions}
            said.synonyms += [(entity, other) for other in sorted(others)]
    said.add_rows("types", set(types))
    if entities and products:
        hint = "" if ids or aliases.rows else "; --aliases can join them"
        said.notes.append(
            f"Gene products joined to other sources: {len(ids):,} of {len(products):,} "
            f"({statements.listing(counts)}){hint}."
        )
    return said


def _identify(
    products: Mapping[str, gaf.Product], entities: set[str], aliases: Aliases
) -> tuple[dict[str, str], dict[str, int]]:
    """Tries accessions, then symbols that are entities, then all symbols and synonyms.

    Only accessions may bring two products to one entity, since only they are meant to be unique.
    """
    with_symbol = collections.Counter(s for own in products.values() for s in own.symbols)
    with_name = collections.Counter(
        name for own in products.values() for name in own.symbols | own.synonyms
    )

    def meanings(names: Iterable[str]) -> list[set[str]]:
        return [ids for name in names if (ids := aliases.meanings(name, entities))]

    def agreed(options: list[set[str]], accessions: list[set[str]]) -> set[str]:
        """The one id that all unambiguous names give, if the accession allows it."""
        ids = set().union(*(own for own in options if len(own) == 1))
        return ids if len(ids) == 1 and all(ids <= own for own in accessions) else set()

    ids: dict[str, str] = {}
    counts: dict[str, int] = {}
    by_accession = {name: meanings({name, own.accession}) for name, own in products.items()}
    for name, options in by_accession.items():
        if found := agreed(options, []):
            ids[name] = min(found)
    counts["by accession"] = len(ids)
    steps = {
        "by symbol": lambda own: [{s} for s in own.symbols & entities if with_symbol[s] == 1],
        "by synonym or alias": lambda own: meanings(
            name for name in own.symbols | own.synonyms if with_name[name] == 1
        ),
    }
    for how, options_of in steps.items():
        taken = set(ids.values())
        claims = [
            (entity, name)
            for name, own in products.items()
            if name not in ids
            for entity in agreed(options_of(own), by_accession[name]) - taken
        ]
        sole = statements.unambiguous(claims)
        ids |= {name: entity for entity, name in sole.items()}
        counts[how] = len(sole)
    rest = [(name, own) for name, own in products.items() if name not in ids]
    unclear = sum(
        bool(meanings({n, own.accession, *own.symbols, *own.synonyms})) for n, own in rest
    )
    return ids, counts | {"ambiguous and kept apart": unclear, "unmatched": len(rest) - unclear}
