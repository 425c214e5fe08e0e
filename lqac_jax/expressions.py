"""Concept descriptions: one immutable tree for queries, query shapes and the sides of axioms.

`str(expression)` is its Manchester syntax, which `parser.parse` reads back to an equal tree.
"""

import dataclasses
import re

from lqac_jax import errors

MAX_DEPTH = 100
KEYWORDS = frozenset({"and", "or", "not", "some", "only", "value", "inverse"})
BARE_NAME = r"""[^\s(){},'"<>#][^\s(){},]*"""
IRI = r"[A-Za-z][A-Za-z0-9+.-]*:[^\s<>]*"


@dataclasses.dataclass(frozen=True)
class Expression:
    """A set of entities, described by names. Combine with `&`, `|`, `~` and `follow`.

    >>> neighbours = entities("Switzerland").follow("borders")
    >>> print(neighbours & ~Concept("kingdom"))
    (inverse borders value Switzerland) and not kingdom
    """

    depth: int = dataclasses.field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        depth = 1 + max((child.depth for child in self.children), default=0)
        if depth > MAX_DEPTH:
            raise errors.InputError(f"The query is nested more than {MAX_DEPTH} deep.")
        object.__setattr__(self, "depth", depth)

    @property
    def children(self) -> tuple[Expression, ...]:
        return ()

    def follow(self, relation: str, *, backward: bool = False) -> Some:
        """The tails of the edges that leave this set; `backward`, the heads of those entering."""
        return Some(relation, self, inverse=not backward)

    def __and__(self, other: Expression) -> And:
        return And((*(self.operands if isinstance(self, And) else (self,)), other))

    def __or__(self, other: Expression) -> Or:
        return Or((*(self.operands if isinstance(self, Or) else (self,)), other))

    def __invert__(self) -> Not:
        return Not(self)


@dataclasses.dataclass(frozen=True)
class Concept(Expression):
    """The members of a named concept."""

    name: str

    def __str__(self) -> str:
        return quote(self.name)


@dataclasses.dataclass(frozen=True)
class OneOf(Expression):
    """Exactly the entities named."""

    names: tuple[str, ...]

    def __str__(self) -> str:
        return "{" + ", ".join(map(quote, self.names)) + "}"


@dataclasses.dataclass(frozen=True)
class Restriction(Expression):
    """A condition on an entity's outgoing edges or, with `inverse`, on its incoming ones."""

    relation: str
    filler: Expression
    inverse: bool = False

    @property
    def children(self) -> tuple[Expression, ...]:
        return (self.filler,)

    @property
    def _role(self) -> str:
        return f"inverse {quote(self.relation)}" if self.inverse else quote(self.relation)


class Some(Restriction):
    """The entities with at least one edge into `filler`."""

    def __str__(self) -> str:
        if isinstance(self.filler, OneOf) and len(self.filler.names) == 1:
            return f"{self._role} value {quote(self.filler.names[0])}"
        return f"{self._role} some {_nested(self.filler)}"


class Only(Restriction):
    """The entities with no edge that leads outside `filler`, those with no edge included."""

    def __str__(self) -> str:
        return f"{self._role} only {_nested(self.filler)}"


@dataclasses.dataclass(frozen=True)
class Junction(Expression):
    """Two or more sets, joined."""

    operands: tuple[Expression, ...]

    def __post_init__(self) -> None:
        if len(self.operands) < 2:
            raise ValueError(f"Two or more operands are needed, not {len(self.operands)}.")
        super().__post_init__()

    @property
    def children(self) -> tuple[Expression, ...]:
        return self.operands


class And(Junction):
    """The intersection."""

    def __str__(self) -> str:
        return " and ".join(map(_nested, self.operands))


class Or(Junction):
    """The union."""

    def __str__(self) -> str:
        return " or ".join(map(_nested, self.operands))


@dataclasses.dataclass(frozen=True)
class Not(Expression):
    """The entities not known or predicted to be in `operand`."""

    operand: Expression

    @property
    def children(self) -> tuple[Expression, ...]:
        return (self.operand,)

    def __str__(self) -> str:
        return f"not {_nested(self.operand)}"


def entities(*names: str) -> OneOf:
    """The set of the entities named."""
    return OneOf(names)


def quote(name: str) -> str:
    """Writes a name as it is typed in a query.

    >>> print(quote("Paris"), quote("Côte d'Ivoire"), quote("http://example.org/a"))
    Paris 'Côte d\\'Ivoire' <http://example.org/a>
    """
    if "://" in name and re.fullmatch(IRI, name):
        return f"<{name}>"
    if name not in KEYWORDS and re.fullmatch(BARE_NAME, name):
        return name
    return "'" + name.replace("\\", "\\\\").replace("'", "\\'") + "'"


def _nested(part: Expression) -> str:
    return f"({part})" if isinstance(part, Junction | Restriction) else str(part)
