"""Propositional Horn theories over the members of a base set.

A set of members is an integer: bit `i` for member `i`, and bit `size` for the contradiction. A set
that holds the contradiction holds everything. A batch of sets is a Boolean array, one set a row.
"""

import functools
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

Closure = Callable[[int], int]

_FEW = 64  # Above this many implications, trying them all as an array is the faster way.


class Implication(NamedTuple):
    """Whatever has all of `premise` has all of `conclusion`."""

    premise: int
    conclusion: int


@functools.lru_cache(1_024)  # The same few premises come up again and again.
def bits(members: int) -> tuple[int, ...]:
    """The positions in a set, from the highest down.

    >>> bits(0b1101)
    (3, 2, 0)
    """
    found = []
    while members:
        found.append(position := members.bit_length() - 1)
        members ^= 1 << position
    return tuple(found)


def from_positions(positions: Iterable[int]) -> int:
    """The inverse of `bits`."""
    return sum(1 << position for position in set(positions))


def from_row(row: np.ndarray) -> int:
    """The set that a Boolean vector stands for."""
    return int.from_bytes(np.packbits(row, bitorder="little").tobytes(), "little")


class Theory:
    """An ordered list of implications, indexed by the members of their premises.

    `background` is the closure under the axioms that are known already. What it says of single
    members becomes the first `num_known` implications; `saturate` applies the rest.

    >>> theory = Theory(3, [Implication(0b001, 0b010), Implication(0b011, 0b100)])
    >>> bin(theory.close(0b001))
    '0b111'
    """

    def __init__(
        self, size: int, implications: Iterable[Implication] = (), background: Closure | None = None
    ) -> None:
        self.size, self.everything = size, (2 << size) - 1
        self.implications: list[Implication] = []
        self._background = background
        # For each member, the implications whose premise has it as its highest and as its lowest.
        # An empty premise is listed under the contradiction's place.
        self._highest, self._lowest = [0] * (size + 1), [0] * (size + 1)
        self._words = np.zeros((2, size // 64 + 1, _FEW), np.uint64)  # Premises and conclusions.
        self._lists: dict[int, tuple[np.ndarray, np.ndarray]] = {}
        self._arrays: tuple[np.ndarray, ...] | None = None
        for premise in (0, *(1 << member for member in range(size))) if background else ():
            if background and (closed := background(premise)) != premise:
                self.append(Implication(premise, closed))
        self.num_known = len(self.implications)
        for implication in implications:
            self.append(implication)

    @property
    def learned(self) -> list[Implication]:
        """The implications that did not come from the background."""
        return self.implications[self.num_known :]

    def append(self, implication: Implication) -> None:
        if len(self.implications) == self._words.shape[-1]:
            self._words = np.concatenate([self._words, np.zeros_like(self._words)], axis=-1)
        self.implications.append(Implication(0, 0))
        self.replace(len(self.implications) - 1, implication)

    def replace(self, position: int, implication: Implication) -> None:
        for premise, conclusion in (self.implications[position], implication):
            if conclusion and not premise >> self.size:
                self._highest[premise.bit_length() - 1] ^= 1 << position
                self._lowest[(premise & -premise).bit_length() - 1] ^= 1 << position
        self.implications[position] = implication
        self._words[..., position] = list(map(self._as_words, implication))
        self._lists.pop(position, None)
        self._arrays = None

    def close(self, members: int) -> int:
        """The least superset that the implications allow."""
        highest, lowest, fired, new = self._highest[-1], self._lowest[-1], 0, members
        while not members >> self.size:
            for member in bits(new):
                highest |= self._highest[member]
                lowest |= self._lowest[member]
            absent, candidates = self.everything ^ members, highest & lowest ^ fired
            if candidates.bit_count() > _FEW:
                members |= self._fire(absent)
                candidates = 0
            while candidates:
                position = candidates.bit_length() - 1
                candidates ^= (mark := 1 << position)
                premise, conclusion = self.implications[position]
                if not premise & absent:
                    members, fired = members | conclusion, fired | mark
            if not (new := members & absent):
                return members
        return self.everything

    def saturate(self, members: int) -> int:
        """`close`, with the whole background as well."""
        members = self.close(members)
        while self._background and (larger := self._background(members)) != members:
            members = self.close(larger)
        return members

    def close_rows(self, rows: np.ndarray) -> np.ndarray:
        """`close` for a (sets, size) batch. Gives (sets, size + 1)."""
        # One row of packed bits for each member, so that an operation serves 64 sets at once.
        table = np.zeros((self.size + 2, -(-len(rows) // 64) * 64), bool)
        table[: self.size, : len(rows)], table[-1] = rows.T, True
        holds = np.packbits(table, axis=1).view(np.uint64)
        needs, need_starts, sources, source_starts, targets = self._flattened()
        while len(targets):
            fired = np.bitwise_and.reduceat(holds[needs], need_starts)
            gained = np.bitwise_or.reduceat(fired[sources], source_starts) & ~holds[targets]
            if not gained.any():
                break
            holds[targets] |= gained
        holds |= holds[self.size]
        return np.unpackbits(holds[:-1].view(np.uint8), axis=1, count=len(rows)).T.view(bool)

    def _fire(self, absent: int) -> int:
        """The conclusions of the implications that need nothing in `absent`."""
        premises, conclusions = self._words[..., : len(self.implications)]
        lacking = np.bitwise_or.reduce(premises & self._as_words(absent)[:, None])
        gained = np.bitwise_or.reduce(conclusions[:, (lacking == 0).nonzero()[0]], axis=1)
        return int.from_bytes(gained.tobytes(), "little")

    def _as_words(self, members: int) -> np.ndarray:
        return np.frombuffer(members.to_bytes(8 * self._words.shape[1], "little"), np.uint64)

    def _flattened(self) -> tuple[np.ndarray, ...]:
        """Each implication's premise, then for each conclusion the implications that give it."""
        if self._arrays is None:
            for position in range(len(self.implications)):
                if position not in self._lists:
                    self._lists[position] = self._as_lists(*self.implications[position])
            needs, gives = zip(self._as_lists(0, 0), *self._lists.values(), strict=True)
            given = np.concatenate(gives)
            order = np.argsort(given, kind="stable")
            targets, source_starts = np.unique(given[order], return_index=True)
            sources = np.repeat(np.arange(len(gives)), list(map(len, gives)))[order]
            need_starts = np.cumsum([0, *map(len, needs[:-1])])
            self._arrays = np.concatenate(needs), need_starts, sources, source_starts, targets
        return self._arrays

    def _as_lists(self, premise: int, conclusion: int) -> tuple[np.ndarray, np.ndarray]:
        """An empty premise needs the row after the contradiction's, which is always true."""
        gives = [self.size] if conclusion >> self.size else list(bits(conclusion & ~premise))
        return np.array(list(bits(premise)) or [self.size + 1]), np.array(gives, np.int16)


def minimise(theory: Theory) -> None:
    """Leaves as few implications as say the same, each with no member that it can do without.

    The first pass gives the canonical (Duquenne-Guigues) basis. Those dropped become `(0, 0)`.
    """
    nothing, bottom = Implication(0, 0), 1 << theory.size
    positions = range(theory.num_known, len(theory.implications))
    for position in positions:
        premise = theory.implications[position].premise
        theory.replace(position, Implication(premise, theory.saturate(premise)))
    for position in positions:
        premise, conclusion = theory.implications[position]
        theory.replace(position, nothing)
        if (premise := theory.saturate(premise)) != conclusion:
            theory.replace(position, Implication(premise, conclusion))
    for position in positions:
        premise, conclusion = theory.implications[position]
        theory.replace(position, nothing)
        conclusion = conclusion & bottom or conclusion & ~premise
        for member in bits(premise):
            if theory.saturate(premise ^ 1 << member) >> member & 1:
                premise ^= 1 << member
        for member in bits(conclusion):
            if theory.saturate(premise | conclusion ^ 1 << member) >> member & 1:
                conclusion ^= 1 << member
        if conclusion:
            theory.replace(position, Implication(premise, conclusion))
