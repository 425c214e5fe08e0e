"""Reads OBO flat files, with the meaning that the OBO 1.4 specification gives them in OWL.

Only clauses that carry logic or names are parsed, so a bad date or definition does no harm.
"""

import collections
import re
import urllib.parse
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from lqac_data import text
from lqac_data.ontologies import collecting, weakening
from lqac_jax import errors, expressions, iris, storage

_CLAUSE = re.compile(r"([\w-]+)\s*:\s*(.*)")
# A value, then any {qualifiers}, then any ! comment.
_VALUE = re.compile(r"((?:\\.|[^\\])*?)\s*(?:(?<!\S)\{(\s*[\w:./#-]+\s*=.*?)\}\s*)?(?:(?<!\S)!.*)?")
_QUALIFIER = re.compile(r'([\w:./#-]+)\s*=\s*("(?:\\.|[^"\\])*"|[^\s,]+)')
_EXACT_SYNONYM = re.compile(r'"((?:\\.|[^"\\])*)"\s*(EXACT)?')
_OBSOLETE = weakening.Unsupported("references to obsolete terms")
_ESCAPES = {"n": "\n", "t": "\t", "W": " "}
_CARDINALITIES = {
    "cardinality": "ObjectExactCardinality",
    "minCardinality": "ObjectMinCardinality",
    "maxCardinality": "ObjectMaxCardinality",
}
_TRAITS = {
    "is_transitive": collecting.Collector.add_transitive,
    "is_symmetric": collecting.Collector.add_symmetric,
    "is_reflexive": collecting.Collector.add_reflexive,
}
# For each kind of stanza, its logical clauses and how many ids each may have.
_LOGIC: dict[str, Mapping[str, tuple[int, ...]]] = {
    "Term": dict.fromkeys(("is_a", "equivalent_to", "disjoint_from", "union_of"), (1,))
    | {"relationship": (2,), "intersection_of": (1, 2)},
    "Typedef": dict.fromkeys(("is_a", "equivalent_to", "inverse_of", "domain", "range"), (1,))
    | dict.fromkeys(("transitive_over", *_TRAITS), (1,))
    | dict.fromkeys(("holds_over_chain", "equivalent_to_chain"), (2,)),
    "Instance": {"instance_of": (1,), "relationship": (2,)},
}
_LEFT_OUT = {
    "is_functional": "FunctionalObjectProperty",
    "is_inverse_functional": "InverseFunctionalObjectProperty",
    "is_asymmetric": "AsymmetricObjectProperty",
    "disjoint_from": "DisjointObjectProperties",
    "owl-axioms": "owl-axioms headers",
}


class _Clause(NamedTuple):
    tag: str
    raw: str
    line: int

    def parts(self) -> tuple[str, dict[str, str]]:
        """The value, still escaped, and the qualifiers."""
        found = _VALUE.fullmatch(self.raw) if "!" in self.raw or "{" in self.raw else None
        if not found:
            return self.raw, {}
        return found[1], {
            key: value.strip('"') for key, value in _QUALIFIER.findall(found[2] or "")
        }


class _Stanza(NamedTuple):
    kind: str
    line: int
    clauses: list[_Clause]

    def values(self, tag: str) -> list[str]:
        return [_unescaped(clause.parts()[0]) for clause in self.clauses if clause.tag == tag]

    def is_true(self, tag: str) -> bool:
        return "true" in map(str.lower, self.values(tag))


def read(path: storage.PathLike, into: collecting.Collector) -> None:
    """Adds one document."""
    header, *stanzas = _stanzas(path)
    _Translator(path, header, stanzas, into).translate()


def _stanzas(path: storage.PathLike) -> Iterator[_Stanza]:
    stanza = _Stanza("", 1, [])
    for number, line in enumerate(map(str.strip, text.read(path).split("\n")), start=1):
        if found := _CLAUSE.match(line):
            stanza.clauses.append(_Clause(found[1].lower(), found[2], number))
        elif found := re.match(r"\[(\w+)\]", line) if line else None:
            yield stanza
            stanza = _Stanza(found[1].capitalize(), number, [])
        elif line and line[0] not in "!#":
            problem = f"expected OBO's `tag: value`, found {line[:40]!r}"
            raise errors.InputError(f"{path}, line {number}: {problem}.")
    yield stanza


def _unescaped(value: str) -> str:
    if "\\" not in value:
        return value
    return re.sub(r"\\(.)", lambda found: _ESCAPES.get(found[1], found[1]), value)


class _Translator:
    """Hands stanzas to a collector."""

    def __init__(
        self,
        path: storage.PathLike,
        header: _Stanza,
        stanzas: list[_Stanza],
        into: collecting.Collector,
    ) -> None:
        self._path, self._into, self._header = path, into, header
        self._spaces = dict(collecting.STANDARD_PREFIXES)
        self._spaces |= {w[0]: w[1] for w in map(str.split, header.values("idspace")) if w[1:]}
        name = (*header.values("ontology"), "")[0].removesuffix(".obo")
        # With no ontology to belong to, an id without a prefix is a plain name.
        self._base = f"{name if '://' in name else iris.OBO + name}#" if name else iris.BASE
        self._stanzas = [(self._id(stanza), stanza) for stanza in stanzas]
        self._shorthands: dict[str, str] = {}
        for own, stanza in self._stanzas:
            if stanza.kind == "Typedef" and ":" not in own:
                xrefs = [value.split()[0] for value in stanza.values("xref") if ":" in value]
                standard = [xref for xref in xrefs if xref.startswith(("BFO:", "RO:"))]
                self._shorthands[own] = (*standard, *xrefs, own)[0]
        self._obsolete = {own for own, stanza in self._stanzas if stanza.is_true("is_obsolete")}
        self._metadata = {
            own
            for own, stanza in self._stanzas
            if stanza.kind == "Typedef"
            and (stanza.is_true("is_metadata_tag") or stanza.is_true("is_class_level"))
        }
        into.documents.update(self._base[:-1] + end for end in ("", ".owl", ".obo"))

    def translate(self) -> None:
        into = self._into
        into.imports.update(self._header.values("import"))
        into.leave_out(_LEFT_OUT["owl-axioms"], len(self._header.values("owl-axioms")))
        for own, stanza in self._stanzas:
            if stanza.kind not in _LOGIC:
                into.leave_out(f"[{stanza.kind}] stanzas")
            elif own in self._metadata:
                into.annotations.add(self._role_iri(own))
                into.leave_out(collecting.ANNOTATIONS, len(stanza.clauses) - 1)
            elif own in self._obsolete:
                into.annotate(self._role_iri(own), collecting.DEPRECATED, "true")
            else:
                self._add(own, stanza)
        into.add_prefixes(self._spaces | {"obo": iris.OBO})

    def _add(self, own: str, stanza: _Stanza) -> None:
        into, logic = self._into, _LOGIC[stanza.kind]
        iri = self._role_iri(own) if stanza.kind == "Typedef" else self._iri(own)
        {"Term": into.concept, "Typedef": into.role, "Instance": into.entity}[stanza.kind](iri)
        if stanza.kind == "Typedef" and iris.plain(iri) != own:
            into.annotate(iri, collecting.ALTERNATIVES[1], own)
        operands = collections.defaultdict(list)
        for clause in stanza.clauses:
            if clause.tag not in logic:
                self._annotate(iri, clause)
                continue
            value, qualifiers = clause.parts()
            ids = list(map(_unescaped, value.split()))
            if len(ids) not in logic[clause.tag]:
                problem = f"{clause.tag} takes {logic[clause.tag][-1]} id(s), not {value[:60]!r}"
                raise errors.InputError(f"{self._path}, line {clause.line}: {problem}.")
            is_obsolete = not self._obsolete.isdisjoint(ids)
            if clause.tag in ("intersection_of", "union_of"):
                operand = _OBSOLETE if is_obsolete else self._expression(ids, qualifiers)
                operands[clause.tag].append(operand)
            elif is_obsolete or ids[0] in self._metadata:
                into.leave_out(_OBSOLETE.kind if is_obsolete else collecting.ANNOTATIONS)
            elif stanza.kind == "Term":
                self._add_to_term(into.concept(iri), clause.tag, ids, qualifiers)
            elif stanza.kind == "Typedef":
                self._add_to_role(into.role(iri), clause.tag, ids)
            elif clause.tag == "instance_of":
                into.add_type(into.entity(iri), self._concept(ids[0]))
            else:
                into.add_fact(into.entity(iri), self._role(ids[0]), into.entity(self._iri(ids[1])))
        for tag, parts in operands.items():
            join = weakening.any_of if tag == "union_of" else weakening.all_of
            if len(parts) > 1:
                into.add_equivalent([into.concept(iri), join(parts)])
            else:  # OBO forbids it, so the rest of the definition was cut off.
                into.leave_out(f"a lone {tag}")

    def _annotate(self, iri: str, clause: _Clause) -> None:
        into, tag = self._into, clause.tag
        if tag in ("name", "alt_id"):
            annotation = (collecting.LABELS if tag == "name" else collecting.ALTERNATIVES)[0]
            into.annotate(iri, annotation, _unescaped(clause.parts()[0]))
        elif (
            tag in ("synonym", "exact_synonym")
            and (found := _EXACT_SYNONYM.match(clause.raw))
            and (found[2] or tag == "exact_synonym")
        ):
            into.annotate(iri, collecting.SYNONYMS[0], _unescaped(found[1]))
        elif tag != "id":
            kind = _LEFT_OUT.get(tag) if not clause.raw.startswith("false") else None
            into.leave_out(kind or collecting.ANNOTATIONS)

    def _add_to_term(
        self, term: expressions.Expression, tag: str, ids: list[str], qualifiers: dict[str, str]
    ) -> None:
        if "gci_relation" in qualifiers and "gci_filler" in qualifiers:
            term &= self._expression([qualifiers["gci_relation"], qualifiers["gci_filler"]], {})
        other = self._expression(ids, qualifiers)
        if tag == "equivalent_to":
            self._into.add_equivalent([term, other])
        elif tag == "disjoint_from":
            self._into.add_disjoint([term, other])
        else:
            self._into.add_subclass(term, other)

    def _add_to_role(self, role: collecting.Role, tag: str, ids: list[str]) -> None:
        into = self._into
        if tag in _TRAITS:
            if ids[0].lower() == "true":
                _TRAITS[tag](into, role)
        elif tag in ("domain", "range"):
            (into.add_domain if tag == "domain" else into.add_range)(role, self._concept(ids[0]))
        elif tag == "is_a":
            into.add_subproperty([role], self._role(ids[0]))
        elif tag == "equivalent_to":
            into.add_same_roles([role, self._role(ids[0])])
        elif tag == "inverse_of":
            into.add_inverse(role, self._role(ids[0]))
        else:
            chain = list(map(self._role, ids))
            into.add_subproperty([role, *chain] if tag == "transitive_over" else chain, role)

    def _expression(self, ids: list[str], qualifiers: dict[str, str]) -> expressions.Expression:
        filler = self._concept(ids[-1])
        if len(ids) == 1:
            return filler
        role = self._role(ids[0])
        parts = [
            role.restrict(kind, filler, int(qualifiers[key]))
            for key, kind in _CARDINALITIES.items()
            if qualifiers.get(key, "").isdecimal()
        ]
        if qualifiers.get("all_only") == "true":
            parts.append(role.restrict("ObjectAllValuesFrom", filler))
        if not parts or qualifiers.get("all_some") == "true":
            parts.append(role.restrict("ObjectSomeValuesFrom", filler))
        return weakening.all_of(parts)

    def _id(self, stanza: _Stanza) -> str:
        ids = stanza.values("id")
        if len(ids) != 1 or not ids[0]:
            problem = f"a [{stanza.kind}] needs one id, and this has {len(list(filter(None, ids)))}"
            raise errors.InputError(f"{self._path}, line {stanza.line}: {problem}.")
        return ids[0]

    def _iri(self, own: str) -> str:
        prefix, colon, local = own.partition(":")
        if local.startswith("//"):
            return own
        if not colon:
            return self._base + urllib.parse.quote(own, safe="")
        return self._spaces.setdefault(prefix, f"{iris.OBO}{prefix}_") + local

    def _role_iri(self, own: str) -> str:
        return self._iri(self._shorthands.get(own, own))

    def _concept(self, own: str) -> expressions.Expression:
        return self._into.concept(self._iri(own))

    def _role(self, own: str) -> collecting.Role:
        return self._into.role(self._role_iri(own))
