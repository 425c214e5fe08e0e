"""The edges between named entities, closed under the role axioms. An edge is one 64-bit key."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lqac_jax import errors, knowledge, ragged
from lqac_jax.reasoning import roles as role_axioms

MAX_ENTAILED_FACTS = 50_000_000
# Two-step paths that chains may follow in all, and in one sparse product.
_MAX_PATHS, _PATHS_AT_ONCE = 20 * 10**9, 2**25


def pack(sources: np.ndarray, targets: np.ndarray | int) -> np.ndarray:
    return sources.astype(np.int64) << 32 | targets


def unpack(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return keys >> 32, keys & 0xFFFFFFFF


def leaving(keys: np.ndarray, sources: np.ndarray) -> np.ndarray:
    """The `keys` that start at one of `sources`. Both are sorted."""
    if len(sources) > len(keys):
        return keys[ragged.locate(sources.astype(np.int64), keys >> 32) >= 0]
    starts, stops = (np.searchsorted(keys, pack(sources + step, 0)) for step in (0, 1))
    return keys[ragged.expand(starts, stops - starts)[1]]


def _reverse(keys: np.ndarray) -> np.ndarray:
    return np.sort(pack(*unpack(keys)[::-1]))


class Step(NamedTuple):
    """New edges of one relation, heads to tails, that were derived as edges of `role`.

    `reason` is a role directly below, a chain, the axioms of reflexivity, or a `Value`.
    """

    time: int
    keys: np.ndarray
    role: int
    reason: object


class Value(NamedTuple):
    """The source is in this link to one entity."""

    link: int


class Paths:
    """Semi-naive evaluation, a relation at a time. One that no axiom names is never touched.

    Attributes:
        steps: For each relation, what was added to it.
        clock: Orders these steps and those of the entities' types.
    """

    def __init__(self, roles: role_axioms.Roles, kb: knowledge.KnowledgeBase) -> None:
        self.steps: dict[int, list[Step]] = {}
        self.clock = itertools.count(1)
        self._roles, self._kb = roles, kb
        self._order = np.argsort(kb.facts[:, 1], kind="stable")
        self._offsets = np.r_[0, np.bincount(kb.facts[:, 1], minlength=kb.num_relations).cumsum()]
        self._keys: dict[int, np.ndarray] = {}
        self._num_added = self._num_paths = 0
        self._chains: dict[int, list[role_axioms.Chain]] = {}
        for chain in (chain for chain in roles.chains if chain.sup % 2 == 0):
            for role in {chain.first, chain.second}:
                self._chains.setdefault(role, []).append(chain)
        used = sorted({role & ~1 for role in (*roles.parents, *self._chains)})
        self._pending = {role: [self.keys(role)] for role in used}
        everyone = np.arange(kb.num_entities)
        for role, why in roles.reflexive.items():
            self.add(role, pack(everyone, everyone), why)
        self.close()

    def stated(self, role: int) -> np.ndarray:
        rows = self._order[:0]
        if role // 2 < self._kb.num_relations:
            rows = self._order[self._offsets[role // 2] : self._offsets[role // 2 + 1]]
        heads, _, tails = self._kb.facts[rows].T
        return np.sort(pack(tails, heads) if role % 2 else pack(heads, tails))

    def keys(self, role: int) -> np.ndarray:
        """All edges of a role so far, sorted."""
        if role not in self._keys:
            self._keys[role] = _reverse(self.keys(role ^ 1)) if role % 2 else self.stated(role)
        return self._keys[role]

    def add(self, role: int, keys: np.ndarray, reason: object) -> bool:
        """Adds sorted, distinct edges. True if any is new; `close` draws the consequences."""
        forward = role & ~1
        keys, known = _reverse(keys) if role % 2 else keys, self.keys(forward)
        keys = keys[ragged.locate(known, keys) < 0]
        if not len(keys):
            return False
        self._num_added += len(keys)
        self._check_size(self._num_added > MAX_ENTAILED_FACTS, reason)
        self._keys[forward] = np.sort(np.concatenate([known, keys]), kind="stable")
        self._keys.pop(forward ^ 1, None)
        self._pending.setdefault(forward, []).append(keys)
        self.steps.setdefault(role // 2, []).append(Step(next(self.clock), keys, role, reason))
        return True

    def close(self) -> None:
        while self._pending:
            role = next(iter(self._pending))
            new = np.sort(np.concatenate(self._pending.pop(role)), kind="stable")
            for parent in self._roles.parents.get(role, ()):
                self.add(parent, new, role)
            for chain in self._chains.get(role, ()):
                first, second = self.keys(chain.first), self.keys(chain.second)
                joins = [(new, second)] if chain.first == role else []
                if chain.second == role and not (joins and len(new) == len(first)):
                    joins.append((first, new))
                for one, other in joins:
                    for keys in self._join(one, other, chain):
                        self.add(chain.sup, keys, chain)

    def _join(
        self, first: np.ndarray, second: np.ndarray, chain: role_axioms.Chain
    ) -> Iterator[np.ndarray]:
        """The two-step paths, in parts of bounded size."""
        if not len(first) or not len(second):
            return
        shape = (self._kb.num_entities,) * 2
        (sources, middles), right = unpack(first), knowledge.incidence(*unpack(second), shape)
        work = np.diff(right.indptr)[middles].cumsum(dtype=np.int64)
        self._num_paths += int(work[-1])
        self._check_size(self._num_paths > _MAX_PATHS, chain)
        cuts = np.searchsorted(work, np.arange(_PATHS_AT_ONCE, work[-1], _PATHS_AT_ONCE))
        for part in zip(np.split(sources, cuts), np.split(middles, cuts), strict=True):
            yield np.sort(pack(*(knowledge.incidence(*part, shape) @ right).tocoo().coords))

    def _check_size(self, is_too_large: bool, reason: object) -> None:
        if is_too_large:
            cause = f"`{reason.axiom}`" if isinstance(reason, role_axioms.Chain) else "some of them"
            raise errors.InputError(
                f"The axioms about relations entail too many facts (the limit is "
                f"{MAX_ENTAILED_FACTS:,}, along {_MAX_PATHS:,} paths); leave out {cause}."
            )
