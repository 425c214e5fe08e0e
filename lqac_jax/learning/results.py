"""What `learn` returns, and the promise that goes with it."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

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
        from scipy import special

        right = self.samples - self.errors
        return float(special.betaincinv(self.errors + 1, right, 0.95)) if right else 1.0


@dataclasses.dataclass(frozen=True, kw_only=True)
class Learned:
    """The result of `learn`.

    Attributes:
        rules: What was learned, beyond the known axioms.
        base_set: The expressions that they are built from, over ids.
        is_finished: False if the budget ran out or the oracle stopped.
        is_confirmed: Whether every rule follows from the oracle's yeses and the known axioms.
        is_consistent: Whether the oracle is of a kind that the guarantee covers.
        guarantee: The one that holds, if any.
        check: The error on fresh questions, if it could be measured.
        num_questions: The answers that the learning used, saved ones included.
        num_check_questions: The further ones that the check used.
        num_new_questions: How many of all those were asked in this run.
        num_unknown: How many were "don't know".
        num_tests: Sampled equivalence tests.
        conflicts: Answers that contradicted earlier ones, and were set aside.
    """

    rules: Sequence[Rule]
    base_set: Sequence[expressions.Expression] = dataclasses.field(repr=False)
    is_finished: bool
    is_confirmed: bool
    is_consistent: bool
    guarantee: Guarantee | None
    check: Check | None
    num_questions: int
    num_check_questions: int
    num_new_questions: int
    num_unknown: int
    num_tests: int
    conflicts: Sequence[questions.Conflict]

    @property
    def axioms(self) -> list[axioms.SubClassOf]:
        return [rule.axiom() for rule in self.rules]

    @property
    def statement(self) -> str:
        """The guarantee in words, or why there is none."""
        if self.guarantee:
            epsilon, delta = self.guarantee
            promise = (
                f"With probability at least 1 - {delta:g}, the axioms differ from the oracle on at "
                f"most {epsilon:g} of the drawn questions, if the oracle is consistent."
            ) + bool(self.num_unknown) * ' A "don\'t know" counts as no difference.'
        elif not self.is_consistent:
            promise = "No guarantee holds: this oracle is statistical, and may contradict itself."
        elif self.conflicts:
            promise = "No guarantee holds: the oracle contradicted itself or the known axioms."
        else:
            promise = "No bound on the error holds yet."
        if self.is_confirmed:
            return f"{promise} Every axiom follows from the oracle's answers."
        return f"{promise} Some axioms were never confirmed, and may be false."
