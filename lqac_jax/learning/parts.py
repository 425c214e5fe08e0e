"""A knowledge base's two parts: what it says of individuals (ABox), and of classes (TBox)."""

import dataclasses
from collections.abc import Iterable

from lqac_jax import axioms, expressions, iris, knowledge, vocabulary


def terminology(kb: knowledge.KnowledgeBase) -> list[axioms.Axiom]:
    """The hierarchy and the other axioms, less those that say what an individual is."""
    concepts = list(map(expressions.Concept, kb.names.concepts.ids))
    rows = [
        axioms.SubClassOf(concepts[sub], concepts[sup]) for sub, sup in kb.hierarchy.rows.tolist()
    ]
    return [*rows, *(axiom for axiom in kb.ontology if not _is_assertion(axiom))]


def assertions(kb: knowledge.KnowledgeBase) -> knowledge.KnowledgeBase:
    """`kb` with all its names, and without its `terminology`."""
    hierarchy = knowledge.Hierarchy(kb.hierarchy.rows[:0], kb.num_concepts)
    kept = tuple(filter(_is_assertion, kb.ontology))
    return knowledge.KnowledgeBase(kb.names, kb.facts, kb.types, hierarchy, kept)


def starting_point(
    known: knowledge.KnowledgeBase | None, whole: knowledge.KnowledgeBase
) -> knowledge.KnowledgeBase:
    """What is `known`, with the further classes and relations of `whole`, which extends it.

    If no individual is known, those of `whole` are taken.
    """
    if known is None:
        return assertions(whole)
    hierarchy = knowledge.Hierarchy(known.hierarchy.rows, whole.num_concepts)
    ontology = respelled(known.ontology, known.names, whole.names)
    if known.num_entities:
        ids = whole.names.entities.ids[: known.num_entities]
        names = whole.names._replace(entities=dataclasses.replace(known.names.entities, ids=ids))
        return knowledge.KnowledgeBase(names, known.facts, known.types, hierarchy, ontology)
    bare = assertions(whole)
    return dataclasses.replace(bare, hierarchy=hierarchy, ontology=(*bare.ontology, *ontology))


def respelled(
    ontology: Iterable[axioms.Axiom], old: vocabulary.Vocabulary, new: vocabulary.Vocabulary
) -> tuple[axioms.Axiom, ...]:
    """The axioms in `new` ids. One vocabulary extends the other, which may give a name an IRI."""
    ids = {
        (own.kind, before): after
        for own, other in zip(old, new, strict=True)
        for before, after in zip(own.ids, other.ids, strict=False)
    }
    return tuple(axioms.renamed(axiom, lambda *key: ids.get(key, key[1])) for axiom in ontology)


def with_classes_of(
    kb: knowledge.KnowledgeBase, other: knowledge.KnowledgeBase
) -> knowledge.KnowledgeBase:
    """`kb` with the class names that only `other` has, and nothing said about them."""
    own, theirs = kb.names.concepts, other.names.concepts
    present = set(map(iris.plain, own.ids))
    new = [number for number, name in enumerate(theirs.ids) if iris.plain(name) not in present]
    if not new:
        return kb
    concepts = dataclasses.replace(
        own,
        ids=[*own.ids, *(theirs.ids[number] for number in new)],
        labels=[*own.labels, *(theirs.labels[number] for number in new)],
    )
    hierarchy = knowledge.Hierarchy(kb.hierarchy.rows, len(concepts))
    names = kb.names._replace(concepts=concepts)
    return knowledge.KnowledgeBase(names, kb.facts, kb.types, hierarchy, kb.ontology)


def _is_assertion(axiom: axioms.Axiom) -> bool:
    is_type = isinstance(axiom, axioms.SubClassOf) and isinstance(axiom.sub, expressions.OneOf)
    return is_type or isinstance(axiom, axioms.Same)
