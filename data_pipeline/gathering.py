"""Reads every source with the reader that its syntax needs, and joins what they say."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from lqac_data import aliases, gaf, joining, ontologies, settings, statements, syntaxes
from lqac_jax import errors, iris, knowledge, storage
lazy from lqac_data import tabular


class Gathered(NamedTuple):
    """All that was said, and the concepts that GAF files annotate with."""

    said: statements.Statements
    terms: set[str]


def gather(sources: settings.Sources, base: knowledge.KnowledgeBase | None = None) -> Gathered:
    """What `base` and the sources say, under one id for each thing."""
    tables, documents, annotation_files = _by_syntax(sources)
    if sources.evidence and not annotation_files:
        raise errors.InputError("Evidence codes apply to GAF files, and none was given.")
    products, notes = gaf.read(
        annotation_files, evidence=sources.evidence, skip_bad_lines=sources.skip_bad_lines
    )
    said = statements.Statements.of(base) if base else statements.Statements()
    stated, known_as = _read_documents(documents, sources, said), aliases.Aliases([])
    if any(tables.values()) or sources.betae:
        tabled, rows = tabular.read(tables, sources.betae, stated)
        said.extend(tabled)
        known_as = aliases.Aliases(rows)
    known_as.apply([said, stated])
    said.notes += notes
    if products:
        entities = said.names("entity") | stated.names("entity")
        said.extend(aliases.annotations(products, entities, known_as))
    joining.join(said, stated)
    return Gathered(said, {term for product in products.values() for term in product.terms})


def _by_syntax(
    sources: settings.Sources,
) -> tuple[
    dict[str, list[settings.Table]], dict[str, list[storage.PathLike]], list[storage.PathLike]
]:
    """The tables of each role, the ontology files of each split, and the GAF files."""
    tables: dict[str, list[settings.Table]] = {role: [] for role in settings.ROLES}
    documents: dict[str, list[storage.PathLike]] = {role: [] for role in statements.FACT_ROLES}
    annotation_files = []
    for role in settings.ROLES:
        for table in sources.tables(role):
            syntax = syntaxes.of(table.path) if table.is_file else syntaxes.ARROW
            if syntax == syntaxes.GAF:
                annotation_files.append(table.path)
            elif syntax in syntaxes.ONTOLOGIES or (role == "ontology" and table.is_file):
                documents[role if role in documents else "facts"].append(table.path)
            elif role == "ontology":
                raise errors.InputError(f"An ontology must be a file, unlike {table.path}.")
            else:
                tables[role].append(table)
    return tables, documents, annotation_files


def _read_documents(
    documents: Mapping[str, Sequence[storage.PathLike]],
    sources: settings.Sources,
    earlier: statements.Statements,
) -> statements.Statements:
    """The ontologies. The facts of those given as valid or test go to that split."""
    blanks = (name for name in earlier.declared["entity"] if name.startswith(iris.BLANK))
    taken = (name.removeprefix(iris.BLANK).partition(".")[0] for name in blanks)
    first = 1 + max(map(int, filter(str.isdecimal, taken)), default=0)
    stated = statements.Statements()
    for role, paths in documents.items():
        if paths:
            own = ontologies.read(
                paths, skip_bad_lines=sources.skip_bad_lines, first_document=first
            )
            own.blocks["facts"], own.blocks[role] = [], own.blocks["facts"]
            if role != "facts" and not own.count(role):
                raise errors.InputError(f"{paths[0]} holds no facts.")
            stated.extend(own)
            first += len(paths)
    return stated
