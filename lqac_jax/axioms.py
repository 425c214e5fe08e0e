"""The axioms of an ontology, over the same expressions and names as queries."""

import dataclasses

from lqac_jax import expressions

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


@dataclasses.dataclass(frozen=True)
class Equivalent(Axiom):
    """The operands have the same members."""

    operands: tuple[expressions.Expression, ...]


@dataclasses.dataclass(frozen=True)
class Disjoint(Axiom):
    """No two of the operands share a member."""

    operands: tuple[expressions.Expression, ...]


@dataclasses.dataclass(frozen=True)
class SubPropertyOf(Axiom):
    """A path along the relations of `chain` implies an edge of `sup`. `(r, r)` to `r` is
    transitivity."""

    chain: tuple[str, ...]
    sup: str


@dataclasses.dataclass(frozen=True)
class Inverse(Axiom):
    """Each relation is the other's reverse. A relation that is its own inverse is symmetric."""

    first: str
    second: str


@dataclasses.dataclass(frozen=True)
class Domain(Axiom):
    """Every head of `relation` is in `concept`."""

    relation: str
    concept: expressions.Expression


@dataclasses.dataclass(frozen=True)
class Range(Axiom):
    """Every tail of `relation` is in `concept`."""

    relation: str
    concept: expressions.Expression
