"""Reads every source with the reader that its syntax needs, and joins what they say."""

from lqac_data import joining, ontologies, settings, statements, syntaxes
from lqac_jax import iris, knowledge

_HELD_OUT = statements.FACT_ROLES[1:]


def gather(
    sources: settings.Sources, base: knowledge.KnowledgeBase | None = None
) -> statements.Statements:
    """What `base` and the sources say, under one id for each thing."""
    given: dict[str, list[settings.Table]] = {role: [] for role in settings.ROLES}
    documents: dict[str, list[settings.Table]] = {role: [] for role in statements.FACT_ROLES}
    for role in settings.ROLES:
        for table in sources.tables(role):
            syntax = _syntax(table)
            if syntax in syntaxes.ONTOLOGIES or role == "ontology":
                documents[role if role in _HELD_OUT else "facts"].append(table)
            else:
                given[role].append(table)
    said = statements.Statements.of(base) if base else statements.Statements()
    stated = _read_documents(documents, sources, said)
    if any(given.values()) or sources.betae:
        from lqac_data import tabular  # An ontology alone needs no Arrow.

        tabled, _ = tabular.read(given, sources.betae)
        said.extend(tabled)
    joining.join(said, stated)
    return said


def _syntax(table: settings.Table) -> str | None:
    return syntaxes.of(table.path) if table.is_file else None


def _read_documents(
    documents: dict[str, list[settings.Table]],
    sources: settings.Sources,
    base: statements.Statements,
) -> statements.Statements:
    """The ontologies. The facts of those given as valid or test go to that split."""
    blanks = (name for name in base.declared["entity"] if name.startswith(iris.BLANK))
    taken = (name.removeprefix(iris.BLANK).partition(".")[0] for name in blanks)
    first = 1 + max(map(int, filter(str.isdecimal, taken)), default=0)
    stated = statements.Statements()
    for role, tables in documents.items():
        if paths := [table.path for table in tables]:
            own = ontologies.read(
                paths, skip_bad_lines=sources.skip_bad_lines, first_document=first
            )
            own.blocks["facts"], own.blocks[role] = [], own.blocks["facts"]
            stated.extend(own)
            first += len(paths)
    return stated
