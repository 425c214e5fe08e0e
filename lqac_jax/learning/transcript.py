"""The only way to the oracle: it saves and counts the answers, and keeps to the budget."""

import functools
from collections.abc import Sequence

import numpy as np

from lqac_jax import axioms, errors, expressions
from lqac_jax.learning import deductions, horn, journal, questions


class Transcript:
    """Puts clauses over a base set to an expert as questions, none of them twice.

    Attributes:
        num_new: How many questions have been put, as against found among the saved answers.
    """

    def __init__(
        self,
        base_set: Sequence[expressions.Expression],
        expert: questions.Expert,
        saved: journal.Journal,
        budget: int | None = None,
    ) -> None:
        self.size, self.expert, self.num_new = len(base_set), expert, 0
        self.base_set, self._members = base_set, (*base_set, axioms.NOTHING)
        self._texts = list(map(str, self._members))
        self._saved, self._budget = saved, budget
        self._premise = functools.lru_cache(4_096)(self._spell)

    def saved(self) -> dict[deductions.Clause, bool | None]:
        """The saved answers that speak of this base set, oldest first."""
        places = {text: position for position, text in enumerate(self._texts)}
        return {
            deductions.Clause(
                horn.from_positions(map(places.__getitem__, premise)), places[last]
            ): answer
            for (premise, last), answer in self._saved.answers.items()
            if last in places and all(text in places for text in premise)
        }

    def put(self, clause: deductions.Clause) -> bool | None:
        """The expert's answer.

        Raises:
            Stop: if the budget is spent.
        """
        question = self.question(clause)
        key = self._premise(clause.premise)[1], self._texts[clause.conclusion]
        if key not in self._saved.answers:
            if self._budget is not None and self.num_new >= self._budget:
                raise questions.Stop
            answer = self.expert.ask(question)
            if not isinstance(answer, bool | np.bool_ | None):
                raise errors.InputError(f"An oracle gives True, False or None, not {answer!r}.")
            self._saved.record(key, None if answer is None else bool(answer))
            self.num_new += 1
        return self._saved.answers[key]

    def withdraw(self, question: questions.Question | None) -> None:
        """Forgets the answer to a question, or else the last answer, if there is one."""
        if question is None:
            key = next(reversed(self._saved.answers), None)
        else:
            key = tuple(sorted(map(str, question.premise))), str(question.conclusion)
        if key is not None and key in self._saved.answers:
            self._saved.withdraw(key)

    def question(self, clause: deductions.Clause) -> questions.Question:
        premise = self._premise(clause.premise)[0]
        return questions.Question(premise, self._members[clause.conclusion])

    def _spell(self, premise: int) -> tuple[tuple[expressions.Expression, ...], tuple[str, ...]]:
        positions = sorted(horn.bits(premise))
        texts = sorted(self._texts[position] for position in positions)
        return tuple(self._members[position] for position in positions), tuple(texts)
