"""Gets the answer to a clause for as few questions as it can.

Nearly all answers are no, and a no to a larger premise is a no to every smaller one. So a clause
is first asked of the whole kind of individual that its premise came from, pooled with a few other
kinds, as blood samples are pooled for a rare disease. A consistent oracle's answer to the clause
is the same whichever way it is reached, and so are the learner's course and its guarantee.
"""

import collections
import functools
import operator
from collections.abc import Iterator, Sequence

from lqac_jax.learning import deductions, horn, questions, transcript

Clause = deductions.Clause
_MAX_KINDS = 4_096
_MEMBERS_PER_KIND = 2  # Kinds that are longer on average would pool into unreadable questions.


class Interview:
    """Answers clauses by deduction where it can, and otherwise through the transcript.

    Attributes:
        answers: What the expert said to each question, saved answers included.
        conflicts: The answers that were set aside.
    """

    def __init__(
        self, source: transcript.Transcript, background: horn.Closure | None = None, pool: int = 1
    ) -> None:
        self.size, self.background = source.size, background
        self.known = deductions.Deductions(source.size, background)
        self.answers: dict[Clause, bool | None] = {}
        self.conflicts: list[questions.Conflict] = []
        self._source, self._unused = source, source.saved()
        # A statistical oracle's no to a larger premise says little about a smaller one.
        self._pool = pool if source.expert.is_consistent else 0
        self._kinds = 0  # A set of tracked premises.
        self._pools: dict[int, list[int]] = {}  # For each kind, the unions that it is in.
        self._hints: dict[int, int] = collections.defaultdict(int)  # Their confirmed conclusions.
        self._completed: set[int] = set()

    @property
    def num_questions(self) -> int:
        return len(self.answers)

    def expect(self, kinds: Sequence[int]) -> None:
        """Pools those of these sets that lie within no other, in the order given."""
        kinds, maximal = kinds[:_MAX_KINDS], set()
        for kind in sorted(kinds, key=int.bit_count, reverse=True):
            if not self.known.supersets(kind) & self._kinds:
                self._kinds |= 1 << self.known.track(kind)
                maximal.add(kind)
        fresh = [kind for kind in kinds if kind in maximal and self._pool]
        for position, kind in enumerate(fresh):
            unions, width = [], self._pool
            while width:
                union = 0
                for other in fresh[position - position % width :][:width]:
                    union |= other
                unions.append(union)
                width //= 2
            self._pools[self.known.track(kind)] = list(dict.fromkeys(unions))

    def ask(self, clause: Clause) -> bool | None:
        """Whether the clause holds; None if the expert does not know."""
        if self._pool and self.known.verdict(clause) is None:
            self._screen(clause)
        return self._settle(clause)

    def complete(self, premise: int, among: int | None = None) -> int:
        """All that follows from `premise`. The caller may know that it lies within `among`."""
        if premise not in self._completed:
            for conclusion in self._open(premise, among):
                self.ask(Clause(premise, conclusion))
            self._completed.add(premise)
        return self.known.close(premise)

    def is_closed(self, premise: int, among: int | None = None) -> bool:
        """Whether nothing more follows from `premise`. It stops at the first thing that does."""
        if self.known.close(premise) != premise:
            return False
        if premise not in self._completed:
            if any(self.ask(Clause(premise, own)) for own in self._open(premise, among)):
                return False
            self._completed.add(premise)
        return True

    def leads(self, explained: horn.Closure) -> Iterator[horn.Implication]:
        """Traces each yes for a pool to the members that it is due to, unless `explained`."""
        hints, self._hints = self._hints, collections.defaultdict(int)
        for unions in self._pools.values():
            hinted = functools.reduce(operator.or_, (hints[union] for union in unions))
            for conclusion in horn.bits(hinted & ~explained(unions[-1])):
                if self.ask(Clause(premise := self.known.shorten(unions[-1]), conclusion)):
                    for member in horn.bits(premise):
                        if self.ask(Clause(premise ^ 1 << member, conclusion)):
                            premise ^= 1 << member
                    yield horn.Implication(premise, self.known.close(premise))

    def put(self, clause: Clause) -> bool | None:
        """The expert's own answer, whether or not one could be deduced."""
        if clause not in self.answers:
            self._note(clause, self._source.put(clause))
        return self.answers[clause]

    def recall_saved(self) -> None:
        """Takes in the saved answers that no question has called for, and any conflict in them."""
        for saved, answer in list(self._unused.items()):
            self._note(saved, answer)

    def _open(self, premise: int, among: int | None) -> list[int]:
        """What to ask of a premise. Any no shows that it is possible, so that mostly comes last."""
        self.known.track(premise)
        members = (1 << self.size) - 1
        conclusions = self.known.undecided(premise, members & (among or members))
        if self.known.supersets(premise) & self._kinds:
            return [*conclusions, self.size]
        return [self.size, *conclusions]

    def _screen(self, clause: Clause) -> None:
        """Tries for a no that says more: of a larger premise, and a more general conclusion."""
        known, conclusion = self.known, clause.conclusion
        kinds = known.supersets(clause.premise) & self._kinds & ~known.holding[conclusion]
        if not kinds or conclusion == self.size or known.closures[conclusion] >> self.size:
            return
        *pools, kind = self._pools[kinds.bit_length() - 1]
        union = next((own for own in pools if self._is_worth_asking(own, conclusion)), kind)
        for general in known.undecided(union, known.closures[conclusion]):
            if not self._settle(Clause(union, general)):
                return
            self._hints[union] |= 1 << general

    def _is_worth_asking(self, pool: int, conclusion: int) -> bool:
        """Nobody is asked what follows from a pool before agreeing that it is possible."""
        if self.known.shorten(pool).bit_count() > _MEMBERS_PER_KIND * self._pool:
            return False
        if self.known.closures[self.known.track(pool)] >> conclusion & 1:
            return False
        return self._settle(Clause(pool, self.size)) is False

    def _settle(self, clause: Clause) -> bool | None:
        if (verdict := self.known.verdict(clause)) is not None:
            return verdict
        asked = Clause(self.known.shorten(clause.premise), clause.conclusion)
        if self._unused and asked not in self._unused and asked not in self.answers:
            # Up to here a resumed run has retraced the earlier one, question by question.
            self.recall_saved()
            return self._settle(clause)
        self.put(asked)
        return self.known.verdict(clause)

    def _note(self, clause: Clause, answer: bool | None) -> None:
        self._unused.pop(clause, None)
        self.answers[clause] = answer
        if answer is not None and (earlier := self.known.record(clause, answer)) is not None:
            question = self._source.question
            grounds = {question(own): was_true for own, was_true in earlier.items()}
            self.conflicts.append(questions.Conflict(question(clause), answer, grounds))
            self._source.expert.reconsider(self.conflicts[-1])
