"""What `learn` returns, and the promise that goes with it."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

lazy from scipy import special

from lqac_jax import axioms, expressions
from lqac_jax.learning import questions


class Rule(NamedTuple):
    """Whatever is in all of `premise` is in all of `conclusion`. Both are base-set members."""

    premise: tuple[expressions.Expression, ...]
    conclusion: tuple[expressions.Expression, ...]

    def axiom(self) -> axioms.SubClassOf:
        return axioms.SubClassOf(*map(questions.conjunction, self))


class Guarantee(NamedTuple):
    """With a chance of at least `1 - delta`, the error of the axioms is at most `epsilon`."""

    epsilon: float
    delta: float


class Check(NamedTuple):
    """Of `samples` fresh questions that the oracle could answer, the axioms differ on `errors`."""

    samples: int
    errors: int

    @property
    def upper_bound(self) -> float:
        """Clopper and Pearson's one-sided bound on the error, at 95%.

        >>> round(Check(300, 0).upper_bound, 4)
        0.0099
        """
        right = self.samples - self.errors
        return float(special.betaincinv(self.errors + 1, right, 0.95)) if right else 1.0


@dataclasses.dataclass(frozen=True, kw_only=True)
class Learned:
    """The result of `learn`.

    Attributes:
        rules: What was learned, beyond the known axioms.
        left_out: What was learned too, but contradicts the data.
        base_set: The expressions that rules are built from, over ids.
        is_finished: False if the budget ran out or the oracle stopped.
        is_confirmed: Whether every rule follows from the oracle's yeses and the known axioms.
        guarantee: The one that holds, if any.
        statement: The same in words, or why there is none.
        check: The error on fresh questions, if it could be measured.
        num_questions: The answers that the learning used, saved ones included.
        num_check_questions: The further ones that the check used.
        num_new_questions: How many of all those were asked in this run.
        num_unknown: How many were "don't know".
        num_saved: The answers over this base set that had been saved before the run.
        conflicts: Answers that contradicted earlier ones, and were set aside.
    """

    rules: Sequence[Rule]
    left_out: Sequence[Rule]
    base_set: Sequence[expressions.Expression] = dataclasses.field(repr=False)
    is_finished: bool
    is_confirmed: bool
    guarantee: Guarantee | None
    statement: str
    check: Check | None
    num_questions: int
    num_check_questions: int
    num_new_questions: int
    num_unknown: int
    num_saved: int
    conflicts: Sequence[questions.Conflict]

    @property
    def axioms(self) -> list[axioms.SubClassOf]:
        return [rule.axiom() for rule in self.rules]
