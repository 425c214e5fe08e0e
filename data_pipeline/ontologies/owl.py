"""Reads OWL's functional, XML and Manchester syntaxes, through py-horned-owl."""

import itertools
import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pyhornedowl

from lqac_data import syntaxes, text
from lqac_data.ontologies import collecting, markup, weakening
from lqac_jax import errors, expressions, iris, storage

_SERIALISATIONS: dict[str, Any] = {
    syntaxes.FUNCTIONAL: "ofn",
    syntaxes.OWL_XML: "owx",
    syntaxes.MANCHESTER: "omn",
}
_MAX_NESTING = 500  # The parsers recurse, and a few thousand levels end the process.
_STRING = r'"(?:[^"\\]|\\.)*+"'
_LEFT_OUT = {
    "Annotation": collecting.ANNOTATIONS,
    "DataPropertyAssertion": collecting.LITERALS,
    "Data": collecting.DATA_AXIOMS,
}


def read(path: storage.PathLike, syntax: str, into: collecting.Collector) -> None:
    """Adds one document."""
    if syntax == syntaxes.OWL_XML:
        content = _absolute(markup.read(path))
    else:  # The standard prefixes need no declaration, but py-horned-owl wants one.
        declare = "Prefix({}:=<{}>) " if syntax == syntaxes.FUNCTIONAL else "Prefix: {}: <{}> "
        content = "".join(itertools.starmap(declare.format, collecting.STANDARD_PREFIXES.items()))
        content = _without_escaped_curies(content + text.read(path))
    if _nesting(content, syntax) > _MAX_NESTING:
        raise errors.InputError(f"{path}: expressions are nested more than {_MAX_NESTING} deep.")
    try:
        document = pyhornedowl.open_ontology_from_string(content, _SERIALISATIONS[syntax])
    except ValueError as error:
        raise _mistake(path, syntax, content, str(error)) from None
    into.add_prefixes(dict(iter(document.prefix_mapping)))
    if syntax == syntaxes.MANCHESTER:  # Its parser takes `age min 1` to be about a relation.
        into.data_properties |= document.get_data_properties()
    add = _Translator(into).add
    for annotated in document.get_components():
        add(annotated.component)
        into.leave_out(collecting.ANNOTATIONS, len(annotated.ann))


def _without_escaped_curies(content: str) -> str:
    """Writes names such as `:New%20York` as full IRIs. py-horned-owl refuses them."""
    if "%" not in content:
        return content
    prefixes = dict(re.findall(r"Prefix\s*[(:]\s*([\w.-]*):\s*=?\s*<([^>]*)>", content))

    def expanded(found: re.Match[str]) -> str:
        iri = found[1] and iris.expand(found[1], prefixes)
        return f"<{iri}>" if iri else found[0]

    curie = r"(?<![\w.%:-])[\w.-]*+:[\w.-]*+%[\w.%-]*"
    return re.sub(rf"{_STRING}|<[^<>\s]*>|#.*|({curie})", expanded, content)


def _absolute(content: str) -> str:
    """Puts `xml:base` before relative IRIs, as Protégé does. py-horned-owl overlooks it."""
    base = re.search(r"""<(?:\w+:)?Ontology\s[^>]*?xml:base\s*=\s*(["'])(.*?)\1""", content)
    if not base:
        return content
    relative = r"""IRI(?:(?<=\sIRI)=["']|(?<=<IRI)>\s*+)(?![A-Za-z][A-Za-z0-9+.-]*:)"""
    return re.sub(relative, lambda found: found[0] + base[2], content)


def _nesting(content: str, syntax: str) -> int:
    if syntax == syntaxes.OWL_XML:
        slashes = re.findall(r"<(/?)(?:\w+:)?Object(?:Some|All|Inter|Union|Compl|M|Ex)", content)
        is_closing = np.array(slashes, str) == "/"
    else:
        codes = np.frombuffer(re.sub(_STRING, "", content).encode(), np.uint8)
        is_closing = codes[(codes == ord("(")) | (codes == ord(")"))] == ord(")")
    return int(np.cumsum(np.where(is_closing, -1, 1)).max(initial=0))


def _mistake(path: storage.PathLike, syntax: str, content: str, dump: str) -> errors.InputError:
    """One line from the parser's dump of its state."""
    place = str(path)
    if syntax != syntaxes.OWL_XML and (at := re.search(r"Byte(?:Position|Span)\((\d+)", dump)):
        line = content.encode().count(b"\n", 0, int(at[1])) + 1
        place += f", line {line}"
    if expected := re.search(r"positives: \[(.+?)\]", dump):
        reason = f"expected {expected[1]}"
    elif invalid := re.search(r'ValidityError\("(.+)"', dump):
        reason = invalid[1]
    else:
        reason = " ".join(dump.removeprefix("Failed to open ontology: ").split())
    return errors.InputError(f"{place}: not {syntax} ({reason[:200]}).")


class _Translator:
    """Hands py-horned-owl's components to a collector."""

    def __init__(self, into: collecting.Collector) -> None:
        self.into = into
        expression, role, individual = self.expression, self.role, self.individual
        self._handlers: dict[str, Callable[[Any], object]] = {
            "DeclareClass": lambda c: expression(c.first),
            "DeclareObjectProperty": lambda c: role(c.first),
            "DeclareNamedIndividual": lambda c: individual(c.first),
            "DeclareAnnotationProperty": lambda c: into.annotations.add(str(c.first.first)),
            "DeclareDataProperty": lambda c: into.data_properties.add(str(c.first.first)),
            "DeclareDatatype": lambda c: None,
            "DocIRI": lambda c: None,
            "OntologyID": lambda c: into.documents.update(map(str, (c.iri, c.viri))),
            "Import": lambda c: into.imports.add(str(c.first)),
            "AnnotationAssertion": self._annotate,
            "ClassAssertion": lambda c: into.add_type(individual(c.i), expression(c.ce)),
            "ObjectPropertyAssertion": lambda c: into.add_fact(
                individual(c.source), role(c.ope), individual(c.target)
            ),
            "SameIndividual": lambda c: into.add_same(map(self._name, c.first)),
            "SubClassOf": lambda c: into.add_subclass(expression(c.sub), expression(c.sup)),
            "EquivalentClasses": lambda c: into.add_equivalent(map(expression, c.first)),
            "DisjointClasses": lambda c: into.add_disjoint(map(expression, c.first)),
            "DisjointUnion": lambda c: into.add_disjoint_union(
                expression(c.first), list(map(expression, c.second))
            ),
            "SubObjectPropertyOf": lambda c: into.add_subproperty(
                list(map(role, c.sub if isinstance(c.sub, list) else [c.sub])), role(c.sup)
            ),
            "EquivalentObjectProperties": lambda c: into.add_same_roles(list(map(role, c.first))),
            "InverseObjectProperties": lambda c: into.add_inverse(role(c.first), role(c.second)),
            "SymmetricObjectProperty": lambda c: into.add_symmetric(role(c.first)),
            "ReflexiveObjectProperty": lambda c: into.add_reflexive(role(c.first)),
            "TransitiveObjectProperty": lambda c: into.add_transitive(role(c.first)),
            "ObjectPropertyDomain": lambda c: into.add_domain(role(c.ope), expression(c.ce)),
            "ObjectPropertyRange": lambda c: into.add_range(role(c.ope), expression(c.ce)),
        }

    def add(self, component: Any) -> None:
        kind = type(component).__name__
        if handler := self._handlers.get(kind):
            handler(component)
        else:
            self.into.leave_out(next((_LEFT_OUT[k] for k in _LEFT_OUT if k in kind), kind))

    def individual(self, node: Any) -> str:
        return self.into.entity(self._name(node))

    def role(self, node: Any) -> collecting.Role:
        if type(node).__name__ == "InverseObjectProperty":
            return self.role(node.first).reversed()
        return self.into.role(str(node.first))

    def expression(self, node: Any, depth: int = 0) -> expressions.Expression:
        kind = type(node).__name__
        if kind == "Class":
            return self.into.concept(str(node.first))
        if depth > weakening.MAX_DEPTH:
            return weakening.TOO_DEEP
        if kind in ("ObjectIntersectionOf", "ObjectUnionOf"):
            join = weakening.any_of if kind == "ObjectUnionOf" else weakening.all_of
            return join([self.expression(operand, depth + 1) for operand in node.first])
        if kind == "ObjectComplementOf":
            return expressions.Not(self.expression(node.first, depth + 1))
        if kind == "ObjectOneOf":
            return expressions.OneOf(tuple(map(self.individual, node.first)))
        if kind == "ObjectHasValue":
            filler = expressions.entities(self.individual(node.i))
            return self.role(node.ope).restrict("ObjectSomeValuesFrom", filler)
        if hasattr(node, "bce"):
            if str(node.ope.first) in self.into.data_properties:
                return weakening.Unsupported(collecting.DATA_RESTRICTIONS)
            inner = self.expression(node.bce, depth + 1)
            return self.role(node.ope).restrict(kind, inner, getattr(node, "n", 0))
        return weakening.Unsupported(collecting.DATA_RESTRICTIONS if "Data" in kind else kind)

    def _name(self, individual: Any) -> str:
        name = individual.first
        return self.into.blank(name) if isinstance(name, str) else str(name)

    def _annotate(self, assertion: Any) -> None:
        annotation, subject = assertion.ann, assertion.subject
        value = annotation.av
        if hasattr(value, "literal"):
            name = self.individual(subject) if hasattr(subject, "first") else str(subject)
            language = getattr(value, "lang", "")
            self.into.annotate(name, str(annotation.ap.first), value.literal, language)
        else:
            self.into.leave_out(collecting.ANNOTATIONS)
