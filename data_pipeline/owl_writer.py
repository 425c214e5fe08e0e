"""Writes class inclusions as an OWL file, and never over a file that someone else has written."""

import hashlib
import pathlib
import re
from collections.abc import Sequence
from typing import Any

import pyhornedowl
import pyhornedowl.model as model

from lqac_jax import axioms, errors, expressions, iris, sealed_files, storage, vocabulary

_RDFS = "http://www.w3.org/2000/01/rdf-schema#"
_SYNTAXES = dict.fromkeys((".owl", ".rdf", ".xml", ""), "rdf")
_SYNTAXES |= {".owx": "owx", ".ofn": "ofn", ".ttl": "ttl"}
_DECLARATIONS: dict[str, tuple[Any, Any]] = {
    "concept": (model.DeclareClass, model.Class),
    "relation": (model.DeclareObjectProperty, model.ObjectProperty),
    "entity": (model.DeclareNamedIndividual, model.NamedIndividual),
}


def check_writable(path: storage.PathLike) -> None:
    """Raises `InputError` unless `write` would take this path."""
    sealed_files.check_writable(path, _seal(_syntax(storage.to_path(path))))


def write(
    path: storage.PathLike,
    inclusions: Sequence[axioms.SubClassOf],
    names: vocabulary.Vocabulary,
    comment: str,
) -> None:
    """Writes atomically, in the syntax of the ending: .owl (RDF/XML), .owx, .ofn or .ttl."""
    syntax: Any = _syntax(storage.to_path(path))
    content = _ontology(inclusions, names, comment).save_to_string(syntax)
    sealed_files.write(path, content, _seal(syntax))


def _ontology(
    inclusions: Sequence[axioms.SubClassOf], names: vocabulary.Vocabulary, comment: str
) -> pyhornedowl.PyIndexedOntology:
    ontology, used = pyhornedowl.PyIndexedOntology(), set()

    def note(kind: str, name: str) -> str:
        used.add((kind, name))
        return name

    digest = hashlib.sha256("\n".join(map(str, inclusions)).encode()).hexdigest()
    ontology.add_component(model.OntologyID(model.IRI.parse(f"urn:lqac:learned:{digest[:16]}")))
    ontology.add_component(model.OntologyAnnotation(_annotation("comment", comment)))
    for inclusion in inclusions:
        axioms.renamed(inclusion, note)
        ontology.add_component(model.SubClassOf(_class(inclusion.sub), _class(inclusion.sup)))
    for space in names:
        declare, entity = _DECLARATIONS[space.kind]
        for name, label in zip(space.ids, space.labels, strict=True):
            if (space.kind, name) in used:
                ontology.add_component(declare(entity(_iri(name))))
                if label != name:
                    ontology.add_component(
                        model.AnnotationAssertion(_iri(name), _annotation("label", label))
                    )
    return ontology


def _class(expression: expressions.Expression) -> Any:
    match expression:
        case expressions.Concept(name):
            return model.Class(_iri(name))
        case expressions.And(operands):
            return model.ObjectIntersectionOf(list(map(_class, operands)))
        case expressions.Some(relation, filler, is_inverse):
            forward = model.ObjectProperty(_iri(relation))
            role = model.InverseObjectProperty(forward) if is_inverse else forward
            if isinstance(filler, expressions.OneOf) and len(filler.names) == 1:
                return model.ObjectHasValue(role, model.NamedIndividual(_iri(filler.names[0])))
            return model.ObjectSomeValuesFrom(role, _class(filler))
    raise ValueError(f"No learned axiom has such an expression: {expression}.")


def _iri(name: str) -> model.IRI:
    return model.IRI.parse(iris.to_iri(name))


def _annotation(kind: str, words: str) -> model.Annotation:
    words = re.sub("[\x00-\x1f\ufffe\uffff]", " ", words)  # XML cannot hold these.
    annotated = model.AnnotationProperty(model.IRI.parse(_RDFS + kind))
    return model.Annotation(annotated, model.SimpleLiteral(words))


def _syntax(file: pathlib.Path) -> str:
    if file.suffix.lower() not in _SYNTAXES:
        raise errors.InputError(f"{file} must end in .owl, .owx, .ofn or .ttl.")
    return _SYNTAXES[file.suffix.lower()]


def _seal(syntax: str) -> sealed_files.Seal:
    return sealed_files.Seal("lqac learn", 1, "<!-- {} -->" if syntax in ("rdf", "owx") else "# {}")
