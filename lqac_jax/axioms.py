"""The axioms of an ontology, over the same expressions and names as queries.

`str(axiom)` reads like Manchester syntax.
"""

import dataclasses
import json
from collections.abc import Callable, Sequence
from typing import Any

from lqac_jax import expressions, iris, vocabulary

THING = expressions.Concept("http://www.w3.org/2002/07/owl#Thing")
NOTHING = expressions.Concept("http://www.w3.org/2002/07/owl#Nothing")


@dataclasses.dataclass(frozen=True)
class Axiom:
    """A statement that holds of every entity, listed or not."""


@dataclasses.dataclass(frozen=True)
class SubClassOf(Axiom):
    """Every member of `sub` is in `sup`. With `{e}` as `sub`, it says what the entity `e` is."""

    sub: expressions.Expression
    sup: expressions.Expression

    def __str__(self) -> str:
        if not isinstance(self.sub, expressions.OneOf) or len(self.sub.names) != 1:
            return f"{self.sub} SubClassOf {self.sup}"
        entity = expressions.quote(self.sub.names[0])
        match self.sup:
            case expressions.Some(relation, expressions.OneOf((tail,)), False):
                return f"{entity} {expressions.quote(relation)} {expressions.quote(tail)}"
        return f"{entity} Type {self.sup}"


class Listed(SubClassOf):
    """In a proof, a row of the facts or of the types, as an axiom about its first entity."""


@dataclasses.dataclass(frozen=True)
class Equivalent(Axiom):
    """The operands have the same members."""

    operands: tuple[expressions.Expression, ...]

    def __str__(self) -> str:
        return " EquivalentTo ".join(map(str, self.operands))


@dataclasses.dataclass(frozen=True)
class Disjoint(Axiom):
    """No two of the operands share a member."""

    operands: tuple[expressions.Expression, ...]

    def __str__(self) -> str:
        if len(self.operands) == 2:
            return " DisjointWith ".join(map(str, self.operands))
        return "DisjointClasses: " + ", ".join(map(str, self.operands))


@dataclasses.dataclass(frozen=True)
class SubPropertyOf(Axiom):
    """A path along the relations of `chain` implies an edge of `sup`. `(r, r)` to `r` is
    transitivity."""

    chain: tuple[str, ...]
    sup: str

    def __str__(self) -> str:
        sup = expressions.quote(self.sup)
        if self.chain == (self.sup, self.sup):
            return f"Transitive: {sup}"
        return f"{' o '.join(map(expressions.quote, self.chain))} SubPropertyOf {sup}"


@dataclasses.dataclass(frozen=True)
class Inverse(Axiom):
    """Each relation is the other's reverse. A relation that is its own inverse is symmetric."""

    first: str
    second: str

    def __str__(self) -> str:
        first, second = map(expressions.quote, (self.first, self.second))
        return f"Symmetric: {first}" if first == second else f"{first} InverseOf {second}"


@dataclasses.dataclass(frozen=True)
class Reflexive(Axiom):
    """Everything has an edge of `relation` to itself."""

    relation: str

    def __str__(self) -> str:
        return f"Reflexive: {expressions.quote(self.relation)}"


@dataclasses.dataclass(frozen=True)
class Domain(Axiom):
    """Every head of `relation` is in `concept`."""

    relation: str
    concept: expressions.Expression

    def __str__(self) -> str:
        return f"{expressions.quote(self.relation)} Domain {self.concept}"


@dataclasses.dataclass(frozen=True)
class Range(Axiom):
    """Every tail of `relation` is in `concept`."""

    relation: str
    concept: expressions.Expression

    def __str__(self) -> str:
        return f"{expressions.quote(self.relation)} Range {self.concept}"


@dataclasses.dataclass(frozen=True)
class Same(Axiom):
    """The names are one entity's. Only the first stands in the rows and in the other axioms."""

    names: tuple[str, ...]

    def __str__(self) -> str:
        return " SameAs ".join(map(expressions.quote, self.names))


def is_supported(axiom: Axiom) -> bool:
    """Whether the reasoner takes this axiom (docs/reasoning.md).

    >>> a, b, c = map(expressions.Concept, "ABC")
    >>> is_supported(SubClassOf(a | b, ~c)), is_supported(SubClassOf(c, a | b))
    (True, False)
    """
    match axiom:
        case SubClassOf(sub, sup):
            return is_condition(sub) and is_consequence(sup)
        case Equivalent(operands):
            return all(map(is_condition, operands)) and all(map(is_consequence, operands))
        case Disjoint(operands):
            return all(map(is_condition, operands))
        case Domain(_, concept) | Range(_, concept):
            return is_consequence(concept)
        case SubPropertyOf(chain):
            return len(chain) > 0
    return isinstance(axiom, Inverse | Reflexive | Same)


def is_condition(expression: expressions.Expression) -> bool:
    """Whether the reasoner can tell what belongs to it: it has no `not` and no `only`."""
    is_open = not isinstance(expression, expressions.Not | expressions.Only)
    return is_open and all(map(is_condition, expression.children))


def is_consequence(expression: expressions.Expression) -> bool:
    """Whether the reasoner can use that something belongs to it: it leaves no choice open."""
    match expression:
        case expressions.Some(_, expressions.OneOf(names)):
            return len(names) == 1
        case expressions.Not(operand):
            return is_condition(operand)
        case expressions.Concept() | expressions.And() | expressions.Some():
            return all(map(is_consequence, expression.children))
    return False


_NAME_FIELDS = {"name": "concept", "names": "entity"} | dict.fromkeys(
    ("relation", "chain", "sup", "first", "second"), "relation"
)


def renamed[Named: Axiom | expressions.Expression](
    item: Named, rename: Callable[[str, str], str]
) -> Named:
    """An axiom or expression with each name replaced by `rename(kind, name)`.

    `kind` is "entity", "relation" or "concept".

    >>> print(renamed(Range("r", expressions.Concept("A")), lambda kind, name: kind))
    relation Range concept
    """

    def visit(value: Any, field: str) -> Any:
        if isinstance(value, str):
            return rename(_NAME_FIELDS[field], value)
        if isinstance(value, tuple):
            return tuple(visit(part, field) for part in value)
        if isinstance(value, bool):
            return value
        return type(value)(*(visit(getattr(value, own), own) for own in value.__match_args__))

    return visit(item, "")


def shown(names: vocabulary.Names, number: int) -> str:
    """A label, or the last part of an IRI that has none, if that part names nothing else."""
    label = names.labels[number]
    short = iris.last_part(label)
    return short if short and names.find(short) == [number] else label


def labelled[Named: Axiom | expressions.Expression](
    item: Named, names: vocabulary.Vocabulary
) -> Named:
    """An axiom or expression as it is shown: with labels in place of the ids that have one."""
    spaces = {space.kind: space for space in names}

    def label(kind: str, name: str) -> str:
        if kind == "concept" and name in (THING.name, NOTHING.name):
            return name.rpartition("#")[2]
        found = spaces[kind].find(name)
        is_id = len(found) == 1 and spaces[kind].ids[found[0]] == name
        return shown(spaces[kind], found[0]) if is_id else name

    return renamed(item, label)


def on_one_line(ontology: Sequence[Axiom], names: vocabulary.Vocabulary, most: int = 30) -> str:
    """Axioms for a message. Of more than `most`, the middle ones are only counted."""
    hidden = len(ontology) - most
    shown = [*ontology[: most // 2], *ontology[-most // 2 :]] if hidden > 1 else ontology
    texts = [str(labelled(axiom, names)) for axiom in shown]
    if hidden > 1:
        texts.insert(most // 2, f"{hidden:,} more")
    return "; ".join(texts)


def to_json(item: Axiom | expressions.Expression) -> str:
    """An object whose one key is the class's name, and whose value lists its fields.

    >>> to_json(Range("r", expressions.Concept("A")))
    '{"Range": ["r", {"Concept": ["A"]}]}'
    """
    return json.dumps(
        item,
        ensure_ascii=False,
        default=lambda own: {type(own).__name__: [getattr(own, key) for key in own.__match_args__]},
    )


def _from_object(pairs: list[tuple[str, list[Any]]]) -> Any:
    ((name, fields),) = pairs
    return _CLASSES[name](*[tuple(own) if isinstance(own, list) else own for own in fields])


_CLASSES = {
    own.__name__: own
    for base in (Axiom, expressions.Expression, expressions.Restriction, expressions.Junction)
    for own in base.__subclasses__()
}
from_json: Callable[[str], Axiom] = json.JSONDecoder(object_pairs_hook=_from_object).decode
