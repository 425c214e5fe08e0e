"""What follows from the answers so far, so that it need not be asked.

Yes follows when the known axioms and the confirmed clauses derive the conclusion. No follows when
a larger premise was refused this conclusion or one that it implies.
"""

import functools
from typing import NamedTuple

from lqac_jax.learning import horn


class Clause(NamedTuple):
    """A question: does whatever has all of `premise` have the member at `conclusion`?"""

    premise: int
    conclusion: int


class Deductions:
    """The confirmed clauses and the refused ones, which never contradict each other.

    A premise that is `track`ed gets a number, and its closure is kept up to date. A set of such
    numbers is an integer too. The first `size` numbers are the single members.
    """

    def __init__(self, size: int, background: horn.Closure | None = None) -> None:
        self.size, self._background = size, background
        self.confirmed = horn.Theory(size, background=background)
        self._saturate = functools.lru_cache(64)(self.confirmed.saturate)
        self.closures: list[int] = []
        self.holding = [0] * (size + 1)  # For each member, the tracked premises that imply it.
        self._refusing = [0] * (size + 1)  # And those that were refused it.
        self._premises: list[int] = []
        self._refused: list[int] = []
        self._numbers: dict[int, int] = {}
        for member in range(size):
            self.track(1 << member)

    def track(self, premise: int) -> int:
        """The number of this premise."""
        if premise not in self._numbers:
            self._numbers[premise] = len(self._premises)
            self._premises.append(premise)
            self._refused.append(0)
            self.closures.append(0)
            self._grow(self._numbers[premise], self._saturate(premise))
        return self._numbers[premise]

    def close(self, premise: int) -> int:
        """All that is known to follow from `premise`."""
        number = self._numbers.get(premise)
        return self._saturate(premise) if number is None else self.closures[number]

    def supersets(self, premise: int) -> int:
        """The tracked premises that imply this one."""
        found = (1 << len(self._premises)) - 1
        for member in horn.bits(premise):
            if not (found := found & self.holding[member]):
                break
        return found

    def shorten(self, premise: int) -> int:
        """The premise without the members that another of them implies."""
        for member in horn.bits(premise):
            if premise >> member & 1:
                premise &= ~self.closures[member] | 1 << member
        return premise

    def verdict(self, clause: Clause) -> bool | None:
        """The answer, if it follows."""
        if self._is_refused(self.supersets(clause.premise), clause.conclusion):
            return False
        return bool(self.close(clause.premise) >> clause.conclusion & 1) or None

    def undecided(self, premise: int, among: int) -> list[int]:
        """The conclusions in `among` that have no `verdict`, the most general first."""
        supersets, candidates = self.supersets(premise), among & ~self.close(premise)
        found = [own for own in horn.bits(candidates) if not self._is_refused(supersets, own)]
        return sorted(found, key=lambda member: self.closures[member].bit_count())

    def record(self, clause: Clause, is_true: bool) -> dict[Clause, bool] | None:
        """Adds an answer, or else returns the earlier answers that it contradicts.

        There are none to return if it contradicts the known axioms alone.
        """
        premise, conclusion = clause
        follows = self.close(premise) >> conclusion & 1
        if not is_true:
            if follows:
                return self._grounds(clause)
            number = self.track(premise)
            self._refused[number] |= 1 << conclusion
            self._refusing[conclusion] |= 1 << number
            self._refusing[self.size] |= 1 << number
        elif not follows:
            implication = horn.Implication(premise, 1 << conclusion)
            self.confirmed.append(implication)
            grown = {}
            for number in horn.bits(self.supersets(premise) & ~self.holding[conclusion]):
                grown[number] = self.confirmed.saturate(self.closures[number] | 1 << conclusion)
                if clash := grown[number] & self._refused[number]:
                    refusal = Clause(self._premises[number], clash.bit_length() - 1)
                    grounds = self._grounds(refusal)
                    self.confirmed.replace(
                        len(self.confirmed.implications) - 1, horn.Implication(0, 0)
                    )
                    return {own: True for own in grounds if own != clause} | {refusal: False}
            self._saturate.cache_clear()
            for number, closed in grown.items():
                self._grow(number, closed)
        return None

    def _is_refused(self, supersets: int, conclusion: int) -> bool:
        if supersets & self._refusing[conclusion]:
            return True
        return conclusion < self.size and any(
            supersets & self._refusing[member] for member in horn.bits(self.closures[conclusion])
        )

    def _grow(self, number: int, closed: int) -> None:
        mark = 1 << number
        for member in horn.bits(closed & ~self.closures[number]):
            self.holding[member] |= mark
        self.closures[number] = closed

    def _grounds(self, clause: Clause) -> dict[Clause, bool]:
        """Confirmed clauses from which this one follows, none of them needless."""
        reach = self.confirmed.saturate(clause.premise)
        usable = [own for own in self.confirmed.learned if not own.premise & ~reach]
        theory = horn.Theory(self.size, usable, self._background)
        for position, implication in enumerate(usable, start=theory.num_known):
            theory.replace(position, horn.Implication(0, 0))
            if not theory.saturate(clause.premise) >> clause.conclusion & 1:
                theory.replace(position, implication)
        return {
            Clause(premise, conclusion.bit_length() - 1): True
            for premise, conclusion in theory.learned
            if conclusion
        }
