import numpy as np
import oracles
import pytest

from lqac_data import splits


@pytest.fixture(scope="module")
def facts():
    """Relation 0 is symmetric, 2 inverts 1, 3 mostly repeats 1, and 4 rarely meets the others."""
    rng = np.random.default_rng(0)
    first, second, third = (rng.integers(150, size=(1_000, 2)).tolist() for _ in range(3))
    rows = {(h, 0, t) for h, t in first} | {(t, 0, h) for h, t in first}
    rows |= {(h, 1, t) for h, t in second} | {(t, 2, h) for h, t in second}
    rows |= {(h, 3, t) for h, t in second[:800]} | {(h, 4, t) for h, t in third + second[:100]}
    rows |= {(150 + i, 4, i) for i in range(150)} | {(0, 5, 1)}
    return np.array(sorted(rows))


def _split(facts, by_pairs=False):
    numbers = splits.split_facts(facts, np.random.default_rng(0), holdout=0.2, by_pairs=by_pairs)
    return dict(zip(map(tuple, facts.tolist()), numbers.tolist(), strict=True))


def test_mirrors_are_held_out_together(facts):
    split = _split(facts)
    for (h, r, t), own in split.items():
        mirrors = {0: [(t, 0, h)], 1: [(t, 2, h), (h, 3, t)], 4: [(t, 4, h)]}.get(r, [])
        assert all(split.get(mirror, own) == own for mirror in mirrors)
    assert any(split.get((h, 4, t), own) != own for (h, r, t), own in split.items() if r == 1)
    np.testing.assert_allclose(
        np.bincount(list(split.values())) / len(split), [0.8, 0.1, 0.1], 0.02
    )


def test_pairs_are_held_out_whole(facts):
    by_pair = {}
    for (h, _, t), own in _split(facts, by_pairs=True).items():
        by_pair.setdefault(frozenset((h, t)), set()).add(own)
    assert {frozenset(own) for own in by_pair.values()} == {frozenset([n]) for n in range(3)}


def test_every_name_stays_in_training(facts):
    train = np.array([fact for fact, own in _split(facts).items() if own == 0])
    assert set(train[:, ::2].ravel()) == set(range(300))
    assert set(train[:, 1]) == set(range(6))


def test_a_held_out_type_takes_the_superclasses_that_only_it_implies():
    # 0 and 1 lie under 2. 3 and 4 are equivalent. Even entities have both 0 and 1.
    subclass = [(0, 2), (1, 2), (3, 4), (4, 3)]
    types = {(e, c) for e in range(200) for c in (0, 2, 3, 4)} | {(e, 1) for e in range(0, 200, 2)}
    kb = oracles.make_kb([(e, 0, 0) for e in range(200)], types, subclass, sizes=(200, 1, 5))
    numbers = splits.split_types(kb, kb.facts, np.random.default_rng(0), 0.3)
    split = dict(zip(map(tuple, kb.types.tolist()), numbers.tolist(), strict=True))
    for e in range(200):
        assert split[e, 2] == min(split[e, 0], split.get((e, 1), 2))
        assert split[e, 3] == split[e, 4]
    assert sum(own > 0 for (_, c), own in split.items() if c != 2) in (209, 210)
