"""What an expert is asked, and the interface of whoever answers."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from lqac_jax import axioms, expressions


class Question(NamedTuple):
    """Is everything that is in all of `premise` in `conclusion`?

    An empty premise is `owl:Thing`. The conclusion `owl:Nothing` asks whether it is impossible.
    """

    premise: tuple[expressions.Expression, ...]
    conclusion: expressions.Expression


# Gives True for yes, False for no, and None for "don't know".
Oracle = Callable[[Question], bool | None]


class Conflict(NamedTuple):
    """An answer that cannot hold together with the known axioms and these `earlier` answers."""

    question: Question
    answer: bool
    earlier: Mapping[Question, bool]


class Stop(Exception):
    """An oracle raises this to end the learning with what has been confirmed so far."""


class Withdraw(Exception):
    """An oracle raises this to take back its answer to a question; by default, its last."""

    def __init__(self, question: Question | None = None) -> None:
        self.question = question


def _set_aside(conflict: Conflict) -> None:
    """Leaves the earlier answers standing."""


@dataclasses.dataclass(frozen=True)
class Expert:
    """An oracle, with what the learner should know of it.

    Attributes:
        ask: The oracle.
        name: Tells its saved answers from those of other oracles.
        is_consistent: Whether its answers are those of some ontology, as the guarantee needs.
        spot_checks: How many answers that were deduced for it are put to it at the end.
        reconsider: Is told of each conflict, and may raise `Withdraw`. If it does not, the new
            answer counts as "don't know".
    """

    ask: Oracle
    _: dataclasses.KW_ONLY
    name: str = "function"
    is_consistent: bool = True
    spot_checks: int = 0
    reconsider: Callable[[Conflict], None] = _set_aside


def conjunction(members: Sequence[expressions.Expression]) -> expressions.Expression:
    """The intersection of any number of expressions."""
    if len(members) > 1:
        return expressions.And(tuple(members))
    return members[0] if members else axioms.THING
