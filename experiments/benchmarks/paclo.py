"""The yardstick for question counts: our learner, asking by the rules of the paper's own tool.

PACLO remembers refusals, each of which also answers for every smaller premise. It forgets
confirmations. To close a set it asks about the contradiction, then about each member in turn.
"""

from collections.abc import Sequence

from lqac_jax.learning import deductions, horn, learner


class Asker(learner.Teacher):
    """Counts the questions that a lower approximation puts to the closure `truth`."""

    def __init__(self, size: int, truth: horn.Closure) -> None:
        self.size, self.background, self._truth = size, None, truth
        self._refused: list[list[int]] = [[] for _ in range(size + 1)]
        self._count, self._latest = 0, (-1, -1)

    @property
    def num_questions(self) -> int:
        return self._count

    def expect(self, kinds: Sequence[int]) -> None:
        """PACLO does not look ahead."""

    def leads(self, explained: horn.Closure) -> list[horn.Implication]:
        return []

    def ask(self, clause: deductions.Clause) -> bool:
        premise, conclusion = clause
        if any(not premise & ~refused for refused in self._refused[conclusion]):
            return False
        self._count += 1
        if not (is_true := bool(self._truth(premise) >> conclusion & 1)):
            self._refused[conclusion].append(premise)
        return is_true

    def complete(self, premise: int, among: int | None = None) -> int:
        if premise != self._latest[0]:  # PACLO closes a set once where the learner calls twice.
            closed = (2 << self.size) - 1
            if not self.ask(deductions.Clause(premise, self.size)):
                others = (own for own in range(self.size) if not premise >> own & 1)
                found = (own for own in others if self.ask(deductions.Clause(premise, own)))
                closed = premise | horn.from_positions(found)
            self._latest = premise, closed
        return self._latest[1]

    def is_closed(self, premise: int, among: int | None = None) -> bool:
        return self.complete(premise) == premise
