"""The only way to the oracle: it saves and counts the answers, and keeps to the budget."""

import functools
import math
from collections.abc import Callable, Sequence

import numpy as np

from lqac_jax import axioms, errors, expressions, vocabulary
from lqac_jax.learning import deductions, horn, journal, questions


def described(member: expressions.Expression, names: vocabulary.Vocabulary) -> str:
    """A member as it is saved. An expert answers for the labels, so they count as the ids do."""
    spaces = {space.kind: space for space in names}

    def label(kind: str, name: str) -> str:
        is_built_in = name in (axioms.THING.name, axioms.NOTHING.name)
        return name if is_built_in else spaces[kind].labels[spaces[kind].resolve(name)]

    labelled = axioms.renamed(member, label)
    return str(member) if labelled == member else f"{member} # {labelled}"


class Transcript:
    """Puts clauses over a base set to an expert as questions, none of them twice.

    Attributes:
        num_new: How many questions have been put, as against found among the saved answers.
        num_saved: How many answers were found there at the start.
        budget: The most that `num_new` may reach.
    """

    def __init__(
        self,
        base_set: Sequence[expressions.Expression],
        expert: questions.Expert,
        saved: journal.Journal,
        describe: Callable[[expressions.Expression], str] = str,
    ) -> None:
        self.size, self.expert, self.num_new = len(base_set), expert, 0
        self.base_set, self._members = base_set, (*base_set, axioms.NOTHING)
        self._texts = list(map(describe, self._members))
        self._saved, self.budget = saved, math.inf
        self._premise = functools.lru_cache(4_096)(self._spell)
        self.num_saved = len(self.saved())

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
        if (key := self._key(clause)) not in self._saved.answers:
            if self.num_new >= self.budget:
                raise questions.Stop
            answer = self.expert.ask(self.question(clause))
            if not isinstance(answer, bool | np.bool_ | None):
                raise errors.InputError(f"An oracle gives True, False or None, not {answer!r}.")
            self._saved.record(key, None if answer is None else bool(answer))
            self.num_new += 1
        return self._saved.answers[key]

    def withdraw(self, question: questions.Question | None) -> None:
        """Forgets the answer to a question, or else the last one that speaks of this base set."""
        for clause in reversed(self.saved()):
            premise, last = self.question(clause)
            if not question or (set(premise), last) == (set(question.premise), question.conclusion):
                self._saved.withdraw(self._key(clause))
                return

    def question(self, clause: deductions.Clause) -> questions.Question:
        premise = self._premise(clause.premise)[0]
        return questions.Question(premise, self._members[clause.conclusion])

    def _key(self, clause: deductions.Clause) -> journal.Key:
        return self._premise(clause.premise)[1], self._texts[clause.conclusion]

    def _spell(self, premise: int) -> tuple[tuple[expressions.Expression, ...], tuple[str, ...]]:
        positions = sorted(horn.bits(premise))
        texts = sorted(self._texts[position] for position in positions)
        return tuple(self._members[position] for position in positions), tuple(texts)
