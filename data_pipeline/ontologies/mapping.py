"""Turns the triples of OWL's and RDFS's vocabularies into axioms (OWL 2's mapping to RDF graphs).

A node is an IRI, a blank node's `_:label`, or a literal with its quotes.
"""

import functools
import re
from collections.abc import Callable, Iterable, Iterator

from lqac_data.ontologies import collecting, weakening
from lqac_jax import axioms, expressions, iris

NAMESPACES = collecting.STANDARD_PREFIXES | {"swrl": "http://www.w3.org/2003/11/swrl#"}
TYPE = NAMESPACES["rdf"] + "type"

_CLASSES = {"owl:Class", "rdfs:Class", "owl:DeprecatedClass"}
_INDIVIDUALS = {"owl:NamedIndividual", "owl:Thing", "owl:Nothing", "rdfs:Resource"}
_TRAITS = {
    "owl:TransitiveProperty": collecting.Collector.add_transitive,
    "owl:SymmetricProperty": collecting.Collector.add_symmetric,
    "owl:ReflexiveProperty": collecting.Collector.add_reflexive,
}
_RELATIONS = {"owl:ObjectProperty", *_TRAITS}
_ANNOTATIONS = {"rdfs:comment", "rdfs:seeAlso", "rdfs:isDefinedBy", "rdfs:label", "owl:deprecated"}
_ANNOTATIONS |= {"owl:versionInfo", "owl:priorVersion", "owl:backwardCompatibleWith"}
# What may be said of an individual that has no name. Anything else makes a blank node syntax.
_OF_INDIVIDUALS = _ANNOTATIONS | {"rdf:type", "owl:sameAs", "owl:differentFrom", "rdf:value"}
_OF_PROPERTIES = {"rdfs:subPropertyOf", "owl:equivalentProperty", "owl:inverseOf", "rdfs:domain"}
_OF_PROPERTIES |= {"rdfs:range", "owl:propertyChainAxiom", "owl:propertyDisjointWith"}
_CARDINALITIES = {
    f"owl:{name}": f"Object{kind}Cardinality"
    for kind, names in {
        "Min": ("minCardinality", "minQualifiedCardinality"),
        "Max": ("maxCardinality", "maxQualifiedCardinality"),
        "Exact": ("cardinality", "qualifiedCardinality"),
    }.items()
    for name in names
}
_QUANTIFIERS = {
    "owl:someValuesFrom": "ObjectSomeValuesFrom",
    "owl:allValuesFrom": "ObjectAllValuesFrom",
}
_CONSTRUCTORS = (
    "owl:intersectionOf",
    "owl:unionOf",
    "owl:complementOf",
    "owl:oneOf",
    "owl:onProperty",
)
_PARTS = {*_CONSTRUCTORS, *_QUANTIFIERS, *_CARDINALITIES, "owl:hasValue", "owl:hasSelf"}
_PARTS |= {"owl:onClass", "owl:onDataRange", "owl:onDatatype", "owl:withRestrictions"}
_PARTS |= {f"xsd:{end}{how}clusive" for end in ("min", "max") for how in ("In", "Ex")}
_PARTS |= {"xsd:length", "xsd:minLength", "xsd:maxLength", "xsd:pattern"}
_PARTS |= {"rdf:first", "rdf:rest", "owl:members", "owl:distinctMembers"}
# Predicates and types that stand for an axiom which the reasoner has no use for.
_LEFT_OUT = {
    "owl:differentFrom": "DifferentIndividuals",
    "owl:AllDifferent": "DifferentIndividuals",
    "owl:propertyDisjointWith": "DisjointObjectProperties",
    "owl:AllDisjointProperties": "DisjointObjectProperties",
    "owl:NegativePropertyAssertion": "NegativeObjectPropertyAssertion",
    "owl:hasKey": "HasKey",
    "owl:Axiom": collecting.ANNOTATIONS,
    "owl:Annotation": collecting.ANNOTATIONS,
    "rdf:Statement": "reified statements",
    "swrl:Imp": "Rule",
} | {
    f"owl:{name}Property": f"{name}ObjectProperty"
    for name in ("Functional", "InverseFunctional", "Irreflexive", "Asymmetric")
}
_DATA: tuple[str, ...] = (
    '"',
    "xsd:",
    "rdfs:Literal",
    "rdf:langString",
    "rdf:PlainLiteral",
    "rdf:XMLLiteral",
)
_DATA += ("rdf:HTML", "rdf:JSON", "owl:real", "owl:rational")
_THING = axioms.THING.name
_MALFORMED = "malformed OWL"
_MAX_NODES = 100_000  # Blank nodes can be shared, so a short file can describe a vast tree.


class _Malformed(Exception):
    """An axiom lacks a part, or its list has no end."""


class Graph:
    """The triples whose predicate is built in, less plain types and labels.

    Attributes:
        structures: The nodes that are syntax: lists, expressions, axioms and ontologies.
        classes: The nodes that are declared or used as classes.
        properties: The nodes that are declared as properties of any kind.
        relations: Those that are declared as object properties.
        individuals: The nodes that are declared as individuals.
    """

    def __init__(self, triples: Iterable[tuple[str, ...]], into: collecting.Collector) -> None:
        self._into, self._budget = into, _MAX_NODES
        self._about: dict[str, dict[str, dict[str, None]]] = {}
        short = functools.cache(_short)
        for subject, predicate, value in triples:
            value = short(value) if predicate == TYPE else value
            self._about.setdefault(subject, {}).setdefault(short(predicate), {})[value] = None
        self.classes: set[str] = set()
        self.structures: set[str] = set()
        self.properties: set[str] = set()
        self.relations: set[str] = set()
        self.individuals: set[str] = set()
        for node, said in self._about.items():
            self._classify(node, said)

    def translate(self) -> None:
        """Hands every axiom to the collector, and counts the triples that make none."""
        values = {v for said in self._about.values() for own in said.values() for v in own}
        for node, said in self._about.items():
            is_blank, is_used = node.startswith(iris.BLANK), node in values
            if whole := next((k for k in said.get("rdf:type", ()) if _is_whole(k)), None):
                self._attempt(self._add_whole, node, whole)
                continue
            for predicate, own in said.items():
                if predicate in _PARTS or (is_blank and predicate == "owl:inverseOf"):
                    if predicate in _CONSTRUCTORS and not is_blank:
                        self._attempt(self._define, node, predicate)
                    continue
                is_used |= predicate != "rdf:type"
                for value in own:
                    self._attempt(self._add, node, predicate, value)
            if is_blank and not is_used and node in self.structures:
                self._into.leave_out("lists and expressions in no axiom")

    def _classify(self, node: str, said: dict[str, dict[str, None]]) -> None:
        into, types = self._into, said.get("rdf:type", {}).keys()
        kinds = {kind for kind in types if kind.partition(":")[0] in NAMESPACES}
        is_syntax = said.keys() - _OF_INDIVIDUALS or kinds - _INDIVIDUALS
        is_whole = kinds & {"owl:Ontology", "rdfs:Datatype"} or any(map(_is_whole, kinds))
        if is_whole or "rdf:first" in said or (is_syntax and node.startswith(iris.BLANK)):
            self.structures.add(node)
        elif any(kind.endswith("Property") for kind in kinds) or said.keys() & _OF_PROPERTIES:
            self.properties.add(node)
        if kinds & _RELATIONS:
            self.relations.add(node)
        elif "owl:AnnotationProperty" in kinds:
            into.annotations.add(node)
        elif "owl:DatatypeProperty" in kinds or any(map(self._is_data, said.get("rdfs:range", ()))):
            into.data_properties.add(node)
        if kinds & _INDIVIDUALS:
            self.individuals.add(node)

    def _attempt(self, add: Callable[..., None], *words: str) -> None:
        self._budget = _MAX_NODES
        try:
            add(*words)
        except _Malformed:
            self._into.leave_out(_MALFORMED)

    def _add_whole(self, node: str, kind: str) -> None:
        """A node that stands for one axiom."""
        if kind == "owl:AllDisjointClasses":
            self._into.add_disjoint(self._classes(self._one(node, "owl:members")))
        elif kind in _LEFT_OUT:
            self._into.leave_out(_LEFT_OUT[kind])

    def _define(self, node: str, constructor: str) -> None:
        """OWL 1 puts a definition directly on the named class."""
        if not self._is_data(node):
            self._into.add_equivalent([self._class(node), self._built(node, constructor, 0)])

    def _add(self, node: str, predicate: str, value: str) -> None:
        into, concept, role = self._into, self._class, self._role
        if predicate == "rdf:type":
            self._add_type(node, value)
        elif predicate in _ANNOTATIONS:
            into.leave_out(collecting.ANNOTATIONS)
        elif predicate in _OF_PROPERTIES and (kind := self._other_property(node, value)):
            into.leave_out(kind)
        elif predicate in ("rdfs:subClassOf", "owl:equivalentClass") and self._is_data(node):
            into.leave_out(collecting.DATA_AXIOMS)
        elif predicate == "rdfs:subClassOf":
            into.add_subclass(concept(node), concept(value))
        elif predicate == "owl:equivalentClass":
            into.add_equivalent([concept(node), concept(value)])
        elif predicate == "owl:disjointWith":
            into.add_disjoint([concept(node), concept(value)])
        elif predicate == "owl:disjointUnionOf":
            into.add_disjoint_union(concept(node), self._classes(value))
        elif predicate == "rdfs:subPropertyOf":
            into.add_subproperty([role(node)], role(value))
        elif predicate == "owl:propertyChainAxiom" and (chain := list(self._items(value))):
            into.add_subproperty(list(map(role, chain)), role(node))
        elif predicate == "owl:equivalentProperty":
            into.add_same_roles([role(node), role(value)])
        elif predicate == "owl:inverseOf":
            into.add_inverse(role(node), role(value))
        elif predicate == "rdfs:domain":
            into.add_domain(role(node), concept(value))
        elif predicate == "rdfs:range":
            into.add_range(role(node), concept(value))
        elif predicate == "owl:sameAs" and not value.startswith(('"', "(")):
            into.add_same([node, value])
        elif predicate in ("owl:imports", "owl:versionIRI"):
            (into.imports if predicate == "owl:imports" else into.documents).add(value)
        else:
            into.leave_out(_LEFT_OUT.get(predicate) or re.sub(r"_\d+$", "_n", predicate))

    def _add_type(self, node: str, kind: str) -> None:
        into = self._into
        if kind in _CLASSES or kind == "owl:Restriction":
            if not node.startswith(iris.BLANK):
                self._class(node)
        elif kind in _RELATIONS:
            role = self._role(node)
            if kind in _TRAITS:
                _TRAITS[kind](into, role)
        elif kind in _INDIVIDUALS:
            bound = axioms.NOTHING if kind == "owl:Nothing" else axioms.THING
            into.add_type(self._individual(node), bound)
        elif kind == "owl:Ontology":
            into.documents.add(node)
        elif kind in _LEFT_OUT:
            into.leave_out(self._other_property(node) or _LEFT_OUT[kind])
        elif kind.startswith((iris.BLANK, '"')):
            into.add_type(self._individual(node), self._class(kind))
        elif not kind.endswith(("Property", ":List", ":Datatype", ":DataRange")):
            into.leave_out(kind)

    def _other_property(self, *nodes: str) -> str | None:
        """What an axiom is left out as, if it is about a property that is no relation."""
        for node in nodes:
            if node in self._into.data_properties:
                return collecting.DATA_AXIOMS
            if node in self._into.annotations or node in collecting.NAMING:
                return collecting.ANNOTATIONS
        return None

    def _is_data(self, node: str) -> bool:
        """Whether a node is a literal, or a set of them."""
        types = self._about.get(node, {}).get("rdf:type", ())
        return (
            _short(node).startswith(_DATA) or "rdfs:Datatype" in types or "owl:DataRange" in types
        )

    def _one(self, node: str, predicate: str) -> str:
        values = self._about.get(node, {}).get(predicate, ())
        self._budget -= 1
        if len(values) != 1 or self._budget < 0:
            raise _Malformed
        return next(iter(values))

    def _items(self, node: str) -> Iterator[str]:
        while node != NAMESPACES["rdf"] + "nil":
            yield self._one(node, "rdf:first")
            node = self._one(node, "rdf:rest")

    def _individual(self, node: str) -> str:
        if node.startswith('"'):
            raise _Malformed
        return self._into.entity(node)

    def _role(self, node: str) -> collecting.Role:
        is_inverse = False
        while node.startswith((iris.BLANK, '"')):
            node, is_inverse = self._one(node, "owl:inverseOf"), not is_inverse
        role = self._into.role(node)
        return role.reversed() if is_inverse else role

    def _classes(self, node: str, depth: int = 0) -> list[expressions.Expression]:
        return [self._class(item, depth) for item in self._items(node)]

    def _class(self, node: str, depth: int = 0) -> expressions.Expression:
        if node == collecting.RDFS + "Resource":
            return axioms.THING
        if not node.startswith((iris.BLANK, '"')):
            self.classes.add(node)
            return self._into.concept(node)
        if depth > weakening.MAX_DEPTH:
            return weakening.TOO_DEEP
        found = [word for word in _CONSTRUCTORS if word in self._about.get(node, ())]
        if len(found) != 1:
            raise _Malformed
        return self._built(node, found[0], depth + 1)

    def _built(self, node: str, constructor: str, depth: int) -> expressions.Expression:
        value = self._one(node, constructor)
        if constructor == "owl:onProperty":
            return self._restriction(node, value, depth)
        if constructor == "owl:complementOf":
            return expressions.Not(self._class(value, depth))
        if constructor == "owl:oneOf":
            return expressions.OneOf(tuple(map(self._individual, self._items(value))))
        join = weakening.any_of if constructor == "owl:unionOf" else weakening.all_of
        return join(self._classes(value, depth))

    def _restriction(self, node: str, relation: str, depth: int) -> expressions.Expression:
        said = self._about[node]
        if "owl:hasSelf" in said:
            return weakening.Unsupported("ObjectHasSelf")
        words = [word for word in (*_QUANTIFIERS, *_CARDINALITIES, "owl:hasValue") if word in said]
        if not words:
            raise _Malformed
        is_data = self._other_property(relation) or "owl:onDataRange" in said
        parts = []
        for word in words:
            value, count = self._one(node, word), 0
            if word in _CARDINALITIES:
                if not (number := re.match(r'"\s*\+?(\d{1,9})\s*"', value)):
                    raise _Malformed
                count = int(number[1])
                value = self._one(node, "owl:onClass") if "owl:onClass" in said else _THING
            if is_data or self._is_data(value):
                return weakening.Unsupported(collecting.DATA_RESTRICTIONS)
            if word == "owl:hasValue":
                filler: expressions.Expression = expressions.entities(self._individual(value))
            else:
                filler = self._class(value, depth)
            kind = _CARDINALITIES.get(word) or _QUANTIFIERS.get(word, "ObjectSomeValuesFrom")
            parts.append(self._role(relation).restrict(kind, filler, count))
        return weakening.all_of(parts)


def _short(node: str) -> str:
    """A built-in IRI as a CURIE; any other node as it is."""
    for prefix, namespace in NAMESPACES.items():
        if node.startswith(namespace):
            return f"{prefix}:{node[len(namespace) :]}"
    return node


def _is_whole(kind: str) -> bool:
    """Whether a node of this type is an axiom or part of a rule, whatever else it says."""
    is_axiom = kind in _LEFT_OUT and not kind.endswith("Property")
    return is_axiom or kind == "owl:AllDisjointClasses" or kind.startswith("swrl:")
