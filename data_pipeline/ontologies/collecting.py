"""Sorts what an ontology says, in any syntax, into rows, axioms, names and what is left out."""

import collections
import contextlib
import itertools
import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeGuard

from lqac_data import statements
from lqac_data.ontologies import weakening
from lqac_jax import axioms, expressions, iris

OWL = "http://www.w3.org/2002/07/owl#"
RDFS = "http://www.w3.org/2000/01/rdf-schema#"
STANDARD_PREFIXES = {
    "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
    "rdfs": RDFS,
    "owl": OWL,
    "xsd": "http://www.w3.org/2001/XMLSchema#",
}
SKOS = "http://www.w3.org/2004/02/skos/core#"
_OBO = "http://www.geneontology.org/formats/oboInOwl#"

# The annotations that name things. The first label property that a thing has is shown.
LABELS = (
    f"{RDFS}label",
    f"{SKOS}prefLabel",
    "http://schema.org/name",
    "https://schema.org/name",
    "http://xmlns.com/foaf/0.1/name",
)
SYNONYMS = (f"{_OBO}hasExactSynonym", f"{SKOS}altLabel")
ALTERNATIVES = (f"{_OBO}hasAlternativeId", f"{_OBO}shorthand")
DEPRECATED = f"{OWL}deprecated"
NAMING = (*LABELS, *SYNONYMS, *ALTERNATIVES, DEPRECATED)

# Kinds of thing that are left out. The others are called as in OWL's functional syntax.
ANNOTATIONS, LITERALS = "annotations", "literal values"
DATA_AXIOMS, DATA_RESTRICTIONS = "data property axioms", "data restrictions"
_BUILT_IN_ROLE = "the top or bottom property"

_BUILT_IN_CONCEPTS = {concept.name: concept for concept in (axioms.THING, axioms.NOTHING)}
_TOP_ROLE = f"{OWL}topObjectProperty"
_BUILT_IN_ROLES = (_TOP_ROLE, f"{OWL}bottomObjectProperty")


class Role(NamedTuple):
    """A relation, or its inverse."""

    name: str
    inverse: bool = False

    def reversed(self) -> Role:
        return Role(self.name, not self.inverse)

    def restrict(
        self, kind: str, filler: expressions.Expression, count: int = 0
    ) -> expressions.Expression:
        """The restriction that OWL's functional syntax calls `kind`."""
        if self.name in _BUILT_IN_ROLES:
            return weakening.Unsupported(_BUILT_IN_ROLE)
        if kind == "ObjectAllValuesFrom":
            return expressions.Only(self.name, filler, self.inverse)
        some = expressions.Some(self.name, filler, self.inverse)
        if kind == "ObjectSomeValuesFrom" or (kind, count) == ("ObjectMinCardinality", 1):
            return some
        has_one = count > 0 and kind != "ObjectMaxCardinality"
        return weakening.Unsupported("cardinalities", some if has_one else axioms.THING)


class Collector:
    """Gathers the statements of any number of documents.

    Attributes:
        said: The result so far; `finish` completes it.
        document: The number of the document being read, which keeps its blank nodes apart.
        documents: The IRIs of the ontologies read.
        imports: The IRIs of the ontologies that they import.
        annotations: The IRIs of declared annotation properties.
        data_properties: The IRIs of declared data properties.
    """

    def __init__(self) -> None:
        self.said = statements.Statements()
        self.document = 0
        self.documents: set[str] = set()
        self.imports: set[str] = set()
        self.annotations: set[str] = set()
        self.data_properties: set[str] = set()
        self._entities: dict[str, str] = {}
        self._roles = {name: Role(name) for name in _BUILT_IN_ROLES}
        self._concepts = dict(_BUILT_IN_CONCEPTS)
        self._rows: dict[str, list[tuple[str, ...]]] = {"facts": [], "types": [], "subclass": []}
        self._axioms: list[axioms.Axiom] = []
        self._labels: dict[tuple[bool, int], list[tuple[str, str]]] = collections.defaultdict(list)
        self._left_out: collections.Counter[str] = collections.Counter()
        self._used_in_part: collections.Counter[str] = collections.Counter()

    def entity(self, iri: str) -> str:
        """Declares an entity, and gives its id. `role` and `concept` do likewise."""
        return self._entities.get(iri) or self._entities.setdefault(iri, iris.plain(iri))

    def blank(self, label: str) -> str:
        """The name of one of this document's anonymous individuals."""
        return f"{iris.BLANK}{self.document}.{label.removeprefix(iris.BLANK)}"

    def role(self, iri: str) -> Role:
        return self._roles.get(iri) or self._roles.setdefault(iri, Role(iris.plain(iri)))

    def concept(self, iri: str) -> expressions.Concept:
        if iri not in self._concepts:
            self._concepts[iri] = expressions.Concept(iris.plain(iri))
        return self._concepts[iri]

    def leave_out(self, kind: str, count: int = 1) -> None:
        self._left_out[kind] += count

    def add_prefixes(self, prefixes: Mapping[str, str]) -> None:
        self.said.prefixes = dict(prefixes) | self.said.prefixes

    def annotate(self, iri: str, annotation: str, value: str, language: str = "") -> None:
        self.annotate_all([(iris.plain(iri), value)], annotation, language)

    def annotate_all(
        self, values: Iterable[tuple[str, str]], annotation: str, language: str = ""
    ) -> None:
        """Takes (id, value) pairs if the annotation is one of `NAMING`, or else counts them."""
        if annotation in LABELS:
            is_foreign = language.partition("-")[0].lower() not in ("", "en")
            self._labels[is_foreign, LABELS.index(annotation)] += values
        elif annotation in SYNONYMS:
            self.said.synonyms += values
        elif annotation in ALTERNATIVES:
            self.said.alternatives += values
        elif annotation == DEPRECATED:
            self.said.obsolete.update(name for name, value in values if value in ("true", "1"))
        else:
            self.leave_out(ANNOTATIONS, len(list(values)))

    def add_fact(self, head: str, role: Role, tail: str) -> None:
        if role.name in _BUILT_IN_ROLES:
            self.leave_out(_BUILT_IN_ROLE)
        else:
            head, tail = (tail, head) if role.inverse else (head, tail)
            self._rows["facts"].append((head, role.name, tail))

    def add_same(self, names: Iterable[str]) -> None:
        """Declares none of them: most links to other data sets lead to nothing that is here."""
        self.said.same += itertools.pairwise(map(iris.plain, names))

    def add_type(self, entity: str, concept: expressions.Expression) -> None:
        if _is_named(concept):
            self._rows["types"].append((entity, concept.name))
        else:
            self.add_subclass(expressions.entities(entity), concept)

    def add_subclass(self, sub: expressions.Expression, sup: expressions.Expression) -> None:
        if _is_named(sub) and _is_named(sup):
            self._rows["subclass"].append((sub.name, sup.name))
            return
        with self._counting() as lost:
            self._include(sub, sup, lost)

    def add_equivalent(self, operands: Iterable[expressions.Expression]) -> None:
        distinct = _ordered(set(operands))
        usable = tuple(filter(weakening.is_supported, distinct))
        others = [operand for operand in distinct if operand not in usable]
        with self._counting() as lost:
            if len(usable) > 1:
                self._axioms.append(axioms.Equivalent(usable))
            for other in others if usable else others[1:]:
                self._include((usable or others)[0], other, lost)
                self._include(other, (usable or others)[0], lost)

    def add_disjoint(self, operands: Iterable[expressions.Expression]) -> None:
        with self._counting() as lost:
            self._exclude(operands, lost)

    def add_disjoint_union(
        self, whole: expressions.Expression, parts: Sequence[expressions.Expression]
    ) -> None:
        self.add_equivalent([whole, weakening.any_of(parts)])
        self.add_disjoint(parts)

    def add_domain(self, role: Role, concept: expressions.Expression) -> None:
        with self._counting() as lost:
            self._bound(role, concept, lost)

    def add_range(self, role: Role, concept: expressions.Expression) -> None:
        self.add_domain(role.reversed(), concept)

    def add_subproperty(self, chain: Sequence[Role], sup: Role) -> None:
        if sup.inverse:
            chain, sup = [role.reversed() for role in reversed(chain)], sup.reversed()
        if sup.name == _TOP_ROLE:
            return
        if any(role.name in _BUILT_IN_ROLES for role in (*chain, sup)):
            self.leave_out(_BUILT_IN_ROLE)
        elif list(chain) == [sup.reversed()]:
            self.add_symmetric(sup)
        elif any(role.inverse for role in chain):
            self.leave_out("ObjectInverseOf")
        else:
            self._axioms.append(axioms.SubPropertyOf(tuple(role.name for role in chain), sup.name))

    def add_same_roles(self, roles: Sequence[Role]) -> None:
        for first, second in itertools.pairwise(sorted(roles)):
            if first.inverse == second.inverse:
                self.add_subproperty([first], second)
                self.add_subproperty([second], first)
            else:
                self.add_inverse(first, second.reversed())

    def add_inverse(self, first: Role, second: Role) -> None:
        if first.name in _BUILT_IN_ROLES or second.name in _BUILT_IN_ROLES:
            self.leave_out(_BUILT_IN_ROLE)
        elif first.inverse == second.inverse:
            self._axioms.append(axioms.Inverse(*sorted((first.name, second.name))))
        else:
            self.add_same_roles([first, second.reversed()])

    def add_symmetric(self, role: Role) -> None:
        self.add_inverse(role, role)

    def add_transitive(self, role: Role) -> None:
        self.add_subproperty([role, role], role)

    def add_reflexive(self, role: Role) -> None:
        if role.name in _BUILT_IN_ROLES:
            self.leave_out(_BUILT_IN_ROLE)
        else:
            self._axioms.append(axioms.Reflexive(role.name))

    def finish(self) -> statements.Statements:
        """The statements, in an order that does not depend on the syntax, and their account."""
        said = self.said
        for role, rows in self._rows.items():
            said.add_rows(role, rows)
        by_text = {repr(axiom): axiom for axiom in self._axioms}
        said.ontology = [by_text[key] for key in sorted(by_text)]
        for _, labels in sorted(self._labels.items()):
            said.labels += sorted(labels, key=operator.itemgetter(1))
        said.declared["entity"].update(self._entities.values())
        said.declared["relation"].update(role.name for role in self._roles.values())
        said.declared["relation"].difference_update(_BUILT_IN_ROLES)
        said.declared["concept"].update(concept.name for concept in self._concepts.values())
        said.declared["concept"].difference_update(_BUILT_IN_CONCEPTS)
        self._drop_obsolete()
        said.notes += self._account()
        return said

    def _drop_obsolete(self) -> None:
        """A deprecated name that rows or axioms still use stays, or answers would be lost."""
        said = self.said
        if not said.obsolete:
            return
        blocks = itertools.chain.from_iterable(said.blocks.values())
        used = {name for block in blocks for column in block for name in column.names}
        used.update(name for axiom in said.ontology for _, name in statements.names_in(axiom))
        said.obsolete -= used
        for names in said.declared.values():
            names -= said.obsolete
        self.leave_out("obsolete terms", len(said.obsolete))

    def _account(self) -> list[str]:
        said = self.said
        read = {
            "facts": said.count("facts"),
            "types": said.count("types"),
            "subclass rows": said.count("subclass"),
            "other axioms": len(said.ontology),
            "labels": len(said.labels),
            "synonyms": len(said.synonyms),
            "alternative ids": len(said.alternatives),
        }
        lines = {
            "The ontology gives": statements.listing(read) or "nothing",
            "Axioms used in part, as far as is sound": statements.listing(
                _ranked(self._used_in_part)
            ),
            "Left out of the ontology": statements.listing(_ranked(self._left_out)),
            "Imports are not fetched; give their files too if you need them": ", ".join(
                sorted(self.imports - self.documents)
            ),
        }
        return [f"{title}: {line}." for title, line in lines.items() if line]

    @contextlib.contextmanager
    def _counting(self) -> Iterator[list[str]]:
        """Counts one axiom under the first kind of construct that was lost from it."""
        lost: list[str] = []
        before = self._size()
        yield lost
        if lost:
            (self._used_in_part if self._size() > before else self._left_out)[lost[0]] += 1

    def _size(self) -> int:
        return len(self._axioms) + sum(map(len, self._rows.values()))

    def _include(
        self, sub: expressions.Expression, sup: expressions.Expression, lost: list[str]
    ) -> None:
        if isinstance(sub, expressions.Some) and sub.filler == axioms.THING:
            self._bound(Role(sub.relation, sub.inverse), sup, lost)
            return
        for part in weakening.conjuncts(sup):
            if isinstance(part, expressions.Not):
                self._exclude([sub, part.operand], lost)
            elif isinstance(part, expressions.Only) and sub == axioms.THING:
                self._bound(Role(part.relation, not part.inverse), part.filler, lost)
            else:
                for case in weakening.disjuncts(weakening.subset(sub, lost)):
                    self._include_part(case, part, lost)

    def _include_part(
        self, sub: expressions.Expression, sup: expressions.Expression, lost: list[str]
    ) -> None:
        match sub, sup:
            case expressions.OneOf(names=(head,)), expressions.Some(
                filler=expressions.OneOf(names=(tail,))
            ):
                self.add_fact(head, Role(sup.relation, sup.inverse), tail)
            case expressions.OneOf(names=(entity,)), _ if _is_named(sup):
                self._rows["types"].append((entity, sup.name))
            case _ if _is_named(sub) and _is_named(sup):
                self._rows["subclass"].append((sub.name, sup.name))
            case _ if (bound := weakening.superset(sup, lost)) != axioms.THING:
                self._axioms.append(axioms.SubClassOf(sub, bound))

    def _exclude(self, operands: Iterable[expressions.Expression], lost: list[str]) -> None:
        parts = (weakening.subset(operand, lost) for operand in operands)
        usable = _ordered(part for part in parts if part != axioms.NOTHING)
        if len(usable) > 1:
            self._axioms.append(axioms.Disjoint(usable))

    def _bound(self, role: Role, concept: expressions.Expression, lost: list[str]) -> None:
        """Gives a role a domain."""
        if role.name in _BUILT_IN_ROLES:
            lost.append(_BUILT_IN_ROLE)
        elif (bound := weakening.superset(concept, lost)) != axioms.THING:
            self._axioms.append((axioms.Range if role.inverse else axioms.Domain)(role.name, bound))


def _is_named(concept: expressions.Expression) -> TypeGuard[expressions.Concept]:
    return isinstance(concept, expressions.Concept) and concept.name not in _BUILT_IN_CONCEPTS


def _ordered(operands: Iterable[expressions.Expression]) -> tuple[expressions.Expression, ...]:
    return tuple(sorted(operands, key=lambda operand: (operand.depth, repr(operand))))


def _ranked(counts: Mapping[str, int]) -> dict[str, int]:
    return dict(sorted(counts.items(), key=lambda item: (-item[1], item[0])))
