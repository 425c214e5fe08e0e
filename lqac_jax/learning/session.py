"""Learns the axioms that a knowledge base lacks, from an oracle."""

import functools
import math
from collections.abc import Callable, Iterable, Sequence

import numpy as np
from scipy import sparse

from lqac_jax import axioms, errors, expressions, knowledge, progress, storage
from lqac_jax.learning import base_set as base_sets
from lqac_jax.learning import (
    deductions,
    distributions,
    horn,
    interview,
    journal,
    learner,
    parts,
    questions,
    results,
    settings,
    transcript,
)

Sampler = Callable[[np.random.Generator], questions.Question]


def learn(
    kb: knowledge.KnowledgeBase,
    oracle: questions.Oracle | questions.Expert,
    *,
    base_set: Iterable[str | expressions.Expression] | None = None,
    config: settings.Learning = settings.Learning(),
    sampler: Sampler | Sequence[questions.Question] | None = None,
    answers: storage.PathLike | None = None,
    report: progress.Reporter = progress.ignore,
) -> results.Learned:
    """Finds a probably approximately correct set of inclusions between members of the base set.

    Args:
        kb: The individuals, and the axioms that are known already.
        oracle: Who is asked. A bare function is taken to be consistent.
        base_set: By default the class names.
        config: The guarantee, and how to reach it.
        sampler: In place of `config.distribution`, a function that draws a question over the base
            set, or a list of questions to draw from.
        answers: A file in which every answer is saved, and from which earlier ones are taken.
        report: Is told of progress.
    """
    given = base_sets.class_names(kb) if base_set is None else base_set
    members = base_sets.checked(base_sets.member(own, kb.names) for own in given)
    kb.reasoner.check()
    expert = oracle if isinstance(oracle, questions.Expert) else questions.Expert(oracle)
    known = parts.terminology(kb)
    background = base_sets.closure(known, members) if known or not _all_names(members) else None
    with journal.opened(answers, expert.name) as saved:
        source = transcript.Transcript(members, expert, saved, config.max_questions)
        while True:  # After a withdrawal, the saved answers lead back to where it happened.
            distribution = choose_distribution(kb, members, config.distribution, sampler)
            asker = interview.Interview(source, background, config.pool)
            try:
                return _attempt(source, asker, distribution, known, config, report)
            except questions.Withdraw as withdrawal:
                source.withdraw(withdrawal.question)


def choose_distribution(
    kb: knowledge.KnowledgeBase,
    members: base_sets.Members,
    name: str,
    sampler: Sampler | Sequence[questions.Question] | None = None,
) -> distributions.Distribution:
    """The distribution of this name, unless there is a `sampler`."""
    if sampler is not None:
        return _sampled(kb, members, sampler)
    if name == "uniform":
        return distributions.Uniform(len(members))

    def types(learned: Sequence[horn.Implication]) -> sparse.csr_array:
        added = [base_sets.to_axiom(members, own) for own in learned]
        return base_sets.certain_instances(kb, added, members).T.tocsr()

    return distributions.FromInstances(types, by_count=name == "instance_count")


def _sampled(
    kb: knowledge.KnowledgeBase,
    members: base_sets.Members,
    sampler: Sampler | Sequence[questions.Question],
) -> distributions.Distribution:
    positions = {own: position for position, own in enumerate((*members, axioms.NOTHING))}
    positions |= {own: position for position, own in enumerate(members)}

    @functools.cache
    def place(item: expressions.Expression) -> int:
        if (member := base_sets.member(item, kb.names)) not in positions:
            raise errors.InputError(f"A drawn question has {item}, which is not in the base set.")
        return positions[member]

    def sample(rng: np.random.Generator) -> tuple[int, int]:
        premise, conclusion = (
            sampler(rng) if callable(sampler) else sampler[int(rng.integers(len(sampler)))]
        )
        return horn.from_positions(map(place, premise)), place(conclusion)

    if not callable(sampler) and not sampler:
        raise errors.InputError("The list of questions is empty.")
    return distributions.FromSampler(len(members), sample)


def _attempt(
    source: transcript.Transcript,
    asker: interview.Interview,
    distribution: distributions.Distribution,
    known: Sequence[axioms.Axiom],
    config: settings.Learning,
    report: progress.Reporter,
) -> results.Learned:
    rng, is_lower = np.random.default_rng(config.seed), config.approximation == "lower"
    pupil = learner.Learner(asker, is_lower=is_lower)
    try:
        pupil.run(distribution, config, rng, report)
        is_finished, epsilon, learned = True, config.epsilon, pupil.learned
    except questions.Stop:
        is_finished, epsilon = False, _rounded_up(pupil.error_bound(config.delta))
        learned = pupil.learned + asker.known.confirmed.learned * is_lower
    theory = horn.Theory(asker.size, learned, asker.background)
    horn.minimise(theory)
    num_questions = asker.num_questions
    try:
        draws = learner.batches(distribution, rng, config.check_samples * is_finished)
        check = _check(theory, asker, source.expert, draws)
    except questions.Stop:
        check = None
    holds = source.expert.is_consistent and not asker.conflicts and epsilon < 1
    return results.Learned(
        rules=_rules(theory, source.base_set, known),
        base_set=source.base_set,
        is_finished=is_finished,
        is_confirmed=all(not own.conclusion & ~asker.known.close(own.premise) for own in learned),
        is_consistent=source.expert.is_consistent,
        guarantee=results.Guarantee(epsilon, config.delta) if holds else None,
        check=check,
        num_questions=num_questions,
        num_check_questions=asker.num_questions - num_questions,
        num_new_questions=source.num_new,
        num_unknown=list(asker.answers.values()).count(None),
        num_tests=pupil.num_tests,
        conflicts=asker.conflicts,
    )


def _check(
    theory: horn.Theory,
    asker: interview.Interview,
    expert: questions.Expert,
    batches: Iterable[distributions.Draws],
) -> results.Check | None:
    """Compares with the oracle on fresh draws. Nothing is deduced for a statistical one."""
    outcomes = []
    num_direct = expert.spot_checks if expert.is_consistent else math.inf
    for premises, conclusions in batches:
        for row, conclusion in zip(premises, conclusions.tolist(), strict=True):
            clause = deductions.Clause(horn.from_row(row), conclusion)
            given = asker.background(clause.premise) if asker.background else clause.premise
            if num_direct and not given >> conclusion & 1:
                num_direct -= clause not in asker.answers
                answer = asker.put(clause)
            else:
                answer = asker.ask(clause)
            if answer is not None:
                outcomes.append(answer != bool(theory.saturate(clause.premise) >> conclusion & 1))
    return results.Check(len(outcomes), sum(outcomes)) if outcomes else None


def _rules(
    theory: horn.Theory, members: base_sets.Members, known: Sequence[axioms.Axiom]
) -> list[results.Rule]:
    """Leaves out what the logic itself gives, as `r some A` within `r some B` once A is in B."""
    learned = [own for own in theory.learned if own.conclusion]
    if not _all_names(members):
        names = horn.from_positions(i for i, own in enumerate(members) if _all_names([own]))
        names |= 1 << theory.size
        simple = [
            horn.Implication(p, c & names) for p, c in learned if c & names and not p & ~names
        ]
        close = base_sets.closure(
            [*known, *(base_sets.to_axiom(members, own) for own in simple)], members
        )
        learned = [
            horn.Implication(p, c & ~close(p) | (0 if p & ~names else c & names))
            for p, c in learned
        ]
    rules = (
        results.Rule(*(base_sets.spell(members, side) for side in own))
        for own in learned
        if own.conclusion
    )
    return sorted(rules, key=lambda rule: (len(rule.premise), str(rule.axiom())))


def _all_names(members: base_sets.Members) -> bool:
    built_in = (axioms.THING, axioms.NOTHING)
    return all(isinstance(own, expressions.Concept) and own not in built_in for own in members)


def _rounded_up(value: float) -> float:
    """To two significant digits."""
    scale = 10 ** (1 - math.floor(math.log10(value)))
    return math.ceil(value * scale) / scale
