"""Reads an ontology's terms as sets of the gene products that are annotated to them.

A protein annotated to `nucleus` is no nucleus. It may also be annotated to `cytoplasm`, which GO
says is disjoint from it. So of the axioms about terms, only which lies under which carries over.
"""

import dataclasses
import re
from collections.abc import Iterator

import numpy as np

from lqac_data import statements
from lqac_data.ontologies import weakening
from lqac_jax import axioms, errors, expressions, iris, knowledge

_PART_OF = re.compile(r"BFO:0000050|(.*[#/:])?part[_ ]?of", re.IGNORECASE)


def reinterpreted(
    kb: knowledge.KnowledgeBase, terms: set[str], notes: list[str], *, part_of: bool
) -> knowledge.KnowledgeBase:
    """Replaces the axioms about all terms with the prefixes of `terms` by subclass rows.

    With `part_of`, a part also lies under its whole, as in GO's true path rule.
    """
    numbers = {name: number for number, name in enumerate(kb.names.concepts.ids)}
    links = [link for axiom in kb.ontology for link in _parts(axiom)] if part_of else []
    links = [link for link in links if all(name in numbers for name in link)]
    if part_of and not links:
        raise errors.InputError("part_of needs an ontology in which some term is part_of another.")
    prefixes = set(map(_prefix, terms.union(*links)))
    is_about_terms = [
        any(kind == "concept" and _prefix(name) in prefixes for kind, name in named)
        for named in map(statements.names_in, kb.ontology)
    ]
    if not any(is_about_terms):
        return kb
    wholes = np.array([[numbers[name] for name in link] for link in links], np.int32).reshape(-1, 2)
    inferred = dataclasses.replace(kb, facts=kb.facts[:0], types=kb.types[:0]).entailed("subclass")
    rows = np.unique(np.concatenate([kb.hierarchy.rows, inferred, wholes], dtype=np.int32), axis=0)
    rest = tuple(a for a, is_about in zip(kb.ontology, is_about_terms, strict=True) if not is_about)
    notes.append(
        f"Axioms that hold of terms, not of what is annotated to them: {sum(is_about_terms):,}. "
        f"Subclass rows in their place: {len(rows) - len(kb.hierarchy.rows):,}"
        + (f"; part_of links used: {len(set(links)):,}." if part_of else "; see --part_of.")
    )
    return knowledge.KnowledgeBase(
        kb.names, kb.facts, kb.types, knowledge.Hierarchy(rows, kb.num_concepts), rest
    )


def _prefix(name: str) -> str:
    return re.sub("[^:/#]+$", "", iris.plain(name))


def _parts(axiom: axioms.Axiom) -> Iterator[tuple[str, str]]:
    """The (part, whole) pairs of named concepts that an axiom states."""
    match axiom:
        case axioms.SubClassOf(expressions.Concept(part), described):
            pass
        case axioms.Equivalent((expressions.Concept(part), *others)):
            described = weakening.all_of(others)
        case _:
            return
    for conjunct in weakening.conjuncts(described):
        match conjunct:
            case expressions.Some(relation, expressions.Concept(whole), False):
                if _PART_OF.fullmatch(iris.plain(relation)):
                    yield part, whole
