"""The Horn learner on random theories, against closures restated with Python sets."""

import functools
import itertools
import math

import numpy as np
import pytest
from scipy import sparse, stats

from lqac_jax import expressions
from lqac_jax.learning import (
    deductions,
    distributions,
    horn,
    interview,
    journal,
    learner,
    questions,
    settings,
    transcript,
)

SIZE = 6
EVERYTHING = 2 ** (SIZE + 1) - 1
SUBSETS = range(2**SIZE)
BASE = [expressions.Concept(str(member)) for member in range(SIZE)]
CLAUSES = [deductions.Clause(*pair) for pair in itertools.product(SUBSETS, range(SIZE + 1))]


def members(subset):
    return {member for member in range(subset.bit_length()) if subset >> member & 1}


def closure(implications, size=SIZE):
    pairs = [(members(premise), members(conclusion)) for premise, conclusion in implications]

    @functools.cache
    def close(subset):
        found = members(subset)
        while new := {own for p, c in pairs if p <= found for own in c - found}:
            found |= new
        return sum(2**member for member in (range(size + 1) if size in found else found))

    return close


def random_theory(seed, size=SIZE, count=6):
    rng = np.random.default_rng(seed)
    return [
        horn.Implication(
            sum(
                2 ** int(own)
                for own in rng.choice(size, rng.choice(4, p=[0.02, 0.4, 0.4, 0.18]), False)
            ),
            2 ** int(rng.integers(size + 1)),
        )
        for _ in range(count)
    ]


def canonical_basis(close):
    """By the definition of a pseudo-closed set."""
    basis = {}
    for subset in sorted(SUBSETS, key=int.bit_count):
        smaller = (closed for own, closed in basis.items() if own & subset == own)
        if close(subset) != subset and all(closed | subset == subset for closed in smaller):
            basis[subset] = close(subset)
    return basis


def interviewing(close, *, background=None, pool=4, unsure=lambda clause: False):
    def ask(question):
        premise = sum(2 ** BASE.index(own) for own in question.premise)
        conclusion = BASE.index(question.conclusion) if question.conclusion in BASE else SIZE
        return None if unsure((premise, conclusion)) else conclusion in members(close(premise))

    source = transcript.Transcript(BASE, questions.Expert(ask), journal.Journal())
    return interview.Interview(source, background, pool)


def exact_error(first, second):
    """Under the uniform distribution."""
    shares = [
        ((first(own) ^ second(own)) % 2**SIZE).bit_count() / (SIZE - own.bit_count())
        for own in SUBSETS[:-1]
    ]
    return np.mean(shares)


def two_stage_error(rows, first, second):
    """For individuals with these types."""
    weights = np.array([sum(not row >> own & 1 for row in rows) for own in range(SIZE)])
    chances, shares = [], []
    for row, premise in itertools.product(rows, SUBSETS[:-1]):
        if premise & row == premise:
            free = np.array([not premise >> own & 1 for own in range(SIZE)])
            differ = [(first(premise) ^ second(premise)) >> own & 1 for own in range(SIZE)]
            chances.append(0.5 ** row.bit_count())
            shares.append(np.average(differ, weights=free * weights if free @ weights else free))
    return np.average(shares, weights=chances)


def sampled(truth, seed, is_lower, distribution=None, expert=None, **config):
    pupil = learner.Learner(expert or interviewing(truth), is_lower=is_lower)
    distribution = distribution or distributions.Uniform(SIZE)
    pupil.run(distribution, settings.Learning(**config), np.random.default_rng(seed))
    return pupil


def individuals(rows, by_count=False):
    def types(learned):
        close = closure(learned)
        closed = [[close(row) >> own & 1 for own in range(SIZE)] for row in rows]
        return sparse.csr_array(np.array(closed, bool))

    return distributions.FromInstances(types, by_count)


@pytest.mark.parametrize(("size", "count"), [(1, 1), (6, 0), (6, 6), (64, 150), (130, 300)])
def test_single_and_batched_closures_match_sets(size, count):
    rng = np.random.default_rng(size)
    implications = random_theory(size, size, count) if size > 1 else [horn.Implication(0, 1)]
    theory = horn.Theory(size, implications)
    for _ in range(2):
        rows, close = rng.random((70, size)) < rng.random((70, 1)) / 3, closure(implications, size)
        expected = [close(horn.from_row(row)) for row in rows]
        assert [theory.close(horn.from_row(row)) for row in rows] == expected
        assert list(map(horn.from_row, theory.close_rows(rows))) == expected
        for position in range(0, count, 3):
            implications[position] = horn.Implication(1 << position % size, 1)
            theory.replace(position, implications[position])


@pytest.mark.parametrize("is_lower", [True, False])
def test_exact_equivalence_tests_give_the_canonical_basis(is_lower):
    for seed in range(40):
        truth = closure(random_theory(seed))
        pupil, rng = (
            learner.Learner(interviewing(truth), is_lower=is_lower),
            np.random.default_rng(seed),
        )
        while any(pupil.correct(CLAUSES[own]) for own in rng.permutation(len(CLAUSES))):
            assert len(pupil.hypothesis.learned) <= len(canonical_basis(truth))
        close = closure(pupil.hypothesis.learned)
        assert {own: close(own) for own, _ in pupil.hypothesis.learned} == canonical_basis(truth)


def test_minimising_keeps_the_meaning_at_the_canonical_size():
    for seed in range(60):
        implications = random_theory(seed, count=9)
        truth, theory = closure(implications), horn.Theory(SIZE, implications)
        horn.minimise(theory)
        kept = [own for own in theory.learned if own.conclusion]
        assert list(map(closure(kept), SUBSETS)) == list(map(truth, SUBSETS))
        assert len(kept) == len(canonical_basis(truth))


@pytest.mark.parametrize("is_lower", [True, False])
def test_the_error_exceeds_epsilon_no_more_often_than_delta_allows(is_lower):
    found, unsound, needed = [], 0, 0
    for seed in range(150):
        truth = closure(random_theory(seed))
        close = closure(sampled(truth, seed, is_lower, epsilon=0.05, delta=0.1).learned)
        found.append(exact_error(close, truth))
        unsound += any(close(own) & ~truth(own) for own in SUBSETS)
        needed += exact_error(closure([]), truth) > 0.05
    assert needed > 140
    assert np.mean(np.array(found) > 0) > 0 and np.mean(np.array(found) > 0.05) <= 0.1
    assert (unsound == 0) == is_lower


def test_the_guarantee_survives_pools_and_refreshing():
    found = []
    for seed in range(60):
        implications = [own for own in random_theory(seed, count=8) if own.conclusion < 2**SIZE]
        truth, rows = closure(implications), [1, 1, 1, 2, 4, 8, 8, 16, 32, 33]
        pupil = sampled(truth, seed, True, individuals(rows), epsilon=0.02, delta=0.1)
        close = closure(pupil.learned)
        assert not any(close(own) & ~truth(own) for own in SUBSETS)
        types = list(map(close, rows))
        found.append([two_stage_error(types, own, truth) for own in (close, closure([]))])
    with_axioms, without = np.mean(np.array(found) > 0.02, axis=0)
    assert with_axioms <= 0.1 < 0.4 < without


def test_the_number_of_draws_is_the_least_that_meets_the_risk():
    for epsilon, test in itertools.product((0.1, 0.005), (1, 7, 1000)):
        draws, risk = learner.num_draws(epsilon, 0.001, test), 0.001 / (test * (test + 1))
        assert (1 - epsilon) ** draws <= risk < (1 - epsilon) ** (draws - 1)
    batches = learner.batches(distributions.Uniform(2), np.random.default_rng(0), 3_000)
    assert sum(len(own.premises) for own in batches) == 3_000


def test_the_bound_after_a_stop_holds_as_often_as_delta_says():
    bounded = exceeded = 0
    for seed in range(100):
        truth = closure(random_theory(seed))
        expert = interviewing(truth)
        expert._source.budget = 25 + seed % 30
        pupil = learner.Learner(expert)
        try:
            config = settings.Learning(epsilon=0.001, delta=0.1)
            pupil.run(distributions.Uniform(SIZE), config, np.random.default_rng(seed))
        except questions.Stop:
            bounded += pupil.error_bound(0.1) < 0.5
            exceeded += exact_error(closure(pupil.learned), truth) > pupil.error_bound(0.1)
    assert bounded > 20
    assert exceeded <= 10


@pytest.mark.parametrize("pool", [1, 2, 8])
def test_pooling_and_deduction_change_no_answer(pool):
    for seed in range(15):
        truth, rng = closure(random_theory(seed)), np.random.default_rng(seed)
        expert = interviewing(truth, pool=pool)
        expert.expect([int(own & other) for own, other in rng.integers(2**SIZE, size=(8, 2))])
        for premise, conclusion in (CLAUSES[own] for own in rng.permutation(len(CLAUSES))):
            is_true = conclusion in members(truth(premise))
            assert expert.ask(deductions.Clause(premise, conclusion)) == is_true
        assert expert.num_questions < len(CLAUSES) / 3
        assert not expert.conflicts


def test_one_no_for_a_pool_answers_for_each_kind():
    expert = interviewing(closure([]))
    expert.expect([1, 2, 4, 8])
    assert [expert.ask(deductions.Clause(kind, 5)) for kind in (1, 2, 4, 8)] == [False] * 4
    assert list(expert.answers) == [(15, SIZE), (15, 5)]


def test_nothing_but_its_possibility_is_asked_of_an_impossible_pool():
    expert = interviewing(closure([(3, 2**SIZE)]))
    expert.expect([1, 2])
    assert [expert.complete(1), expert.complete(2)] == [1, 2]
    assert [clause for clause in expert.answers if clause.premise == 3] == [(3, SIZE)]


@pytest.mark.parametrize("is_lower", [True, False])
def test_known_axioms_are_neither_asked_about_nor_relearned(is_lower):
    for seed in range(25):
        implications = random_theory(seed, count=8)
        truth, known = closure(implications), closure(implications[:4])
        expert = interviewing(truth, background=known)
        learned = sampled(truth, seed, is_lower, expert=expert).learned
        assert not any(known(premise) >> own & 1 for premise, own in expert.answers)
        assert all(known(premise) == premise for premise, _ in learned)
        assert exact_error(closure(learned + implications[:4]), truth) <= 0.01


@pytest.mark.parametrize("is_lower", [True, False])
def test_dont_know_is_never_a_no(is_lower):
    for seed in range(25):
        truth = closure(random_theory(seed))
        expert = interviewing(truth, unsure=lambda clause: sum(clause) % 3 == 0)
        close = closure(
            sampled(truth, seed, is_lower, individuals([3, 12, 21, 40]), expert).learned
        )
        assert None in expert.answers.values()
        for clause in CLAUSES:
            is_true = clause.conclusion in members(truth(clause.premise))
            assert expert.known.verdict(clause) in (None, is_true)
        assert not is_lower or not any(close(own) & ~truth(own) for own in SUBSETS)


@pytest.mark.parametrize("is_lower", [True, False])
def test_an_expert_who_answers_at_random_is_caught_out_and_the_learner_ends(is_lower):
    num_conflicts = 0
    for seed in range(30):
        rng = np.random.default_rng(seed)
        expert = interviewing(lambda premise, rng=rng: horn.from_row(rng.random(SIZE + 1) < 0.2))
        sampled(None, seed, is_lower, expert=expert)
        for conflict in expert.conflicts:
            said = {conflict.question: conflict.answer, **conflict.earlier}
            clauses = {expert._source.question(own): own for own in expert.answers}
            yeses = [(clauses[own][0], 2 ** clauses[own][1]) for own in said if said[own]]
            ((premise, refused),) = (clauses[own] for own in said if not said[own])
            assert all(expert.answers[clauses[own]] == said[own] for own in said)
            assert closure(yeses)(premise) >> refused & 1
            for fewer in itertools.combinations(yeses, len(yeses) - 1):
                assert not closure(fewer)(premise) >> refused & 1
            num_conflicts += 1
    assert num_conflicts


@pytest.mark.parametrize("name", ["uniform", "two_stage", "instance_count"])
def test_each_question_is_drawn_with_its_exact_probability(name):
    rows = [2**SIZE - 1] if name == "uniform" else [0, 0b1, 0b1, 0b110, 0b111, 2**SIZE - 1]
    weights = [sum(not row >> own & 1 for row in rows) or 1 for own in range(SIZE)]
    expected = np.zeros((2**SIZE, SIZE))
    for row, premise in itertools.product(rows, SUBSETS[:-1]):
        if premise & row == premise:
            free = [0 if premise >> own & 1 else weights[own] for own in range(SIZE)]
            chance = 1 if name == "instance_count" else 0.5 ** row.bit_count()
            expected[premise] += chance * np.array(free) / sum(free)
    source = (
        distributions.Uniform(SIZE) if name == "uniform" else individuals(rows, name != "two_stage")
    )
    premises, conclusions = source.draw(np.random.default_rng(0), 100_000)
    seen = np.zeros_like(expected)
    np.add.at(seen, (premises @ 2 ** np.arange(SIZE), conclusions), 1)
    assert not seen[expected == 0].any()
    scaled = expected[expected > 0] * seen.sum() / expected.sum()
    assert stats.chisquare(seen[expected > 0], scaled).pvalue > 0.001


def test_weights_survive_huge_type_sets_and_individuals_that_have_everything():
    types = sparse.csr_array(np.ones((2, 2_000), bool))
    source = distributions.FromInstances(lambda learned: types, by_count=True)
    premises, conclusions = source.draw(np.random.default_rng(0), 200)
    assert math.isclose(premises.mean(), 0.5, abs_tol=0.01)
    assert not premises[np.arange(200), conclusions].any()
    assert len(set(conclusions)) > 150


def test_refreshing_reaches_a_class_that_had_no_instance():
    truth = closure([(1, 2), (2, 4)])
    assert closure(sampled(truth, 0, True, individuals([1, 1, 8])).learned)(2) == 6
