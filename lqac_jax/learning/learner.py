"""Angluin, Frazier and Pitt's Horn learner, with equivalence queries replaced by sampling.

Obiedkov and Sertkaya, "PAC learning of concept inclusions for ontology-mediated query answering".
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Protocol

import numpy as np

from lqac_jax import progress
from lqac_jax.learning import deductions, distributions, horn, settings

_FIRST_BATCH, _LARGEST_BATCH = 64, 2_048


class Teacher(Protocol):
    """The expert as the learner sees it. `interview.Interview` describes the members."""

    size: int
    background: horn.Closure | None

    @property
    def num_questions(self) -> int: ...
    def expect(self, kinds: Sequence[int]) -> None: ...
    def leads(self, explained: horn.Closure) -> Iterable[horn.Implication]: ...
    def ask(self, clause: deductions.Clause) -> bool | None: ...
    def complete(self, premise: int, among: int | None = None) -> int: ...
    def is_closed(self, premise: int, among: int | None = None) -> bool: ...


def num_draws(epsilon: float, delta: float, test: int) -> int:
    """How many questions the hypothesis must pass in this test. Tests are counted from 1.

    One with an error above `epsilon` passes with a chance below `delta / (test * (test + 1))`.

    >>> num_draws(0.01, 0.001, 1), num_draws(0.005, 0.001, 1000)
    (757, 4135)
    """
    return math.ceil(_log_risk(delta, test) / math.log1p(-epsilon))


def batches(
    distribution: distributions.Distribution, rng: np.random.Generator, count: int
) -> Iterator[distributions.Draws]:
    """`count` draws, in batches that grow, as most tests end early."""
    size = _FIRST_BATCH
    while count:
        draws = distribution.draw(rng, min(size, count))
        count, size = count - len(draws.premises), min(4 * size, _LARGEST_BATCH)
        yield draws


class Learner:
    """A hypothesis, and the way to improve it.

    A lower one holds only what the expert has confirmed. A plain one starts each implication by
    claiming everything, and drops a claim when a drawn question refutes it.

    Attributes:
        is_finished: Whether `run` came to its end.
        num_tests: Equivalence tests begun.
        num_passed: Draws that the hypothesis has passed in the latest.
        num_unanswered: Those of them that passed only because the expert did not know.
    """

    def __init__(self, expert: Teacher, *, is_lower: bool = True) -> None:
        self.hypothesis = horn.Theory(expert.size, background=expert.background)
        self.num_tests = self.num_passed = self.num_unanswered = 0
        self.is_finished = False
        self._expert, self._is_lower = expert, is_lower
        # What a lower hypothesis once held stays true, so the result keeps it.
        self._result = (
            horn.Theory(expert.size, (), expert.background) if is_lower else self.hypothesis
        )

    @property
    def learned(self) -> list[horn.Implication]:
        """The result so far."""
        return self._result.learned

    def run(
        self,
        distribution: distributions.Distribution,
        config: settings.Learning,
        rng: np.random.Generator,
        report: progress.Reporter = progress.ignore,
    ) -> None:
        """Learns until a test is passed under the distribution that the result itself induces."""
        self._expert.expect(distribution.kinds())
        while True:
            self.num_tests, self.num_passed, self.num_unanswered = self.num_tests + 1, 0, 0
            self._tell(report)
            count = num_draws(config.epsilon, config.delta, self.num_tests)
            if not all(map(self._passes, batches(distribution, rng, count))):
                continue
            singles = (1 << member for member in range(self._expert.size))
            for premise in (*distribution.kinds(), *singles) if config.exhaustive else ():
                self._keep(horn.Implication(premise, self._expert.complete(premise)))
                self._tell(report)
            for lead in self._expert.leads(self._result.close) if self._is_lower else ():
                self._keep(lead)
            # A plain hypothesis may call real individuals impossible.
            possible = [own for own in self.learned if not own.conclusion >> self._expert.size]
            if not distribution.refresh(possible):
                self.is_finished = True
                return
            self._expert.expect(distribution.kinds())

    def error_bound(self, delta: float) -> float:
        """The `epsilon` that the draws passed so far support, wherever the test was cut short."""
        if not self.num_passed:
            return 1.0
        return -math.expm1(_log_risk(delta, self.num_tests) / self.num_passed)

    def correct(self, clause: deductions.Clause) -> bool:
        """Improves the hypothesis if it and the expert differ on this clause, and says if so."""
        answer = self._expert.ask(clause)
        self.num_unanswered += answer is None
        if answer is None or (self._is_lower and not answer):
            return False
        closed = self.hypothesis.saturate(clause.premise)
        if answer == bool(closed >> clause.conclusion & 1):
            return False
        if answer:
            self._exclude(closed)
        else:
            self._admit(self._expert.complete(clause.premise))
        return True

    def _tell(self, report: progress.Reporter) -> None:
        note = f"questions, in test {self.num_tests:,}"
        report(progress.Progress("Learning", self._expert.num_questions, None, note))

    def _passes(self, draws: distributions.Draws) -> bool:
        rows = np.arange(len(draws.premises))
        if self._is_lower:
            rows = rows[~self._result.close_rows(draws.premises)[rows, draws.conclusions]]
        before = self.num_passed
        for row, conclusion in zip(rows.tolist(), draws.conclusions[rows].tolist(), strict=True):
            self.num_passed = before + row
            if self.correct(deductions.Clause(horn.from_row(draws.premises[row]), conclusion)):
                return False
        self.num_passed = before + len(draws.premises)
        return True

    def _exclude(self, members: int) -> None:
        """Takes in a set that is closed for the hypothesis but not for the expert."""
        theory, closed = self.hypothesis, set()
        for position, (premise, conclusion) in enumerate(theory.learned, start=theory.num_known):
            common = premise & members
            if common != premise and common not in closed:
                if not self._expert.is_closed(common, conclusion):
                    theory.replace(position, self._implication(common, conclusion))
                    return
                closed.add(common)
        theory.append(self._implication(members, theory.everything))

    def _implication(self, premise: int, most: int) -> horn.Implication:
        if self._is_lower:
            most = self._expert.complete(premise, most)
            self._keep(horn.Implication(premise, most))
        return horn.Implication(premise, most)

    def _keep(self, confirmed: horn.Implication) -> None:
        if confirmed.conclusion & ~self._result.close(confirmed.premise):
            self._result.append(confirmed)

    def _admit(self, members: int) -> None:
        """Takes in a set that is closed for the expert but not for the hypothesis."""
        theory = self.hypothesis
        for position, (premise, conclusion) in enumerate(theory.learned, start=theory.num_known):
            if not premise & ~members and conclusion & ~members:
                theory.replace(position, horn.Implication(premise, conclusion & members))


def _log_risk(delta: float, test: int) -> float:
    return math.log(delta) - math.log(test) - math.log(test + 1)
