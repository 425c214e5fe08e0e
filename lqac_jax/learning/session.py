"""Learns the axioms that a knowledge base lacks, from an oracle."""

import contextlib
import functools
import math
from collections.abc import Callable, Iterable, Sequence

import numpy as np
from scipy import sparse

from lqac_jax import axioms, errors, expressions, knowledge, progress, reasoning, storage
from lqac_jax.learning import base_set as base_sets
from lqac_jax.learning import (
    deductions,
    distributions,
    guarantees,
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

_CHECK_SHARE = 5  # A statistical oracle's check may take one question in this many of a budget.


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
        describe = functools.partial(transcript.described, names=kb.names)
        source = transcript.Transcript(members, expert, saved, describe)
        while True:  # After a withdrawal, the saved answers lead back to where it happened.
            distribution = choose_distribution(kb, members, config.distribution, sampler)
            asker = interview.Interview(source, background, config.pool)
            try:
                return _attempt(kb, source, asker, distribution, config, report)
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
    kb: knowledge.KnowledgeBase,
    source: transcript.Transcript,
    asker: interview.Interview,
    distribution: distributions.Distribution,
    config: settings.Learning,
    report: progress.Reporter,
) -> results.Learned:
    members, known = source.base_set, parts.terminology(kb)
    pupil = learner.Learner(asker, is_lower=(is_lower := config.approximation == "lower"))
    draws = _run(pupil, source, distribution, config, report)
    num_questions, learned = asker.num_questions, pupil.learned
    if is_lower and not pupil.is_finished:
        learned += asker.known.confirmed.learned
    theory = horn.Theory(asker.size, learned, asker.background)
    horn.minimise(theory)
    left_out = _reconcile(theory, kb, members)
    check = _check(theory, asker, source.expert, draws)
    num_check_questions, answers = asker.num_questions - num_questions, list(asker.answers.values())
    if pupil.is_finished:
        with contextlib.suppress(questions.Stop):
            asker.recall_saved()
    is_confirmed = not any(c & ~asker.known.close(p) for p, c in theory.learned)
    obstacles = {
        guarantees.STATISTICAL: not source.expert.is_consistent,
        guarantees.CONTRADICTED: asker.conflicts,
        guarantees.LEFT_OUT: left_out,
        guarantees.UNTESTED: not is_confirmed and _has_relations([*members, *known]),
    }
    guarantee, statement = guarantees.earned(
        pupil,
        config,
        obstacle=next(filter(obstacles.get, obstacles), None),
        follows_types=bool(distribution.kinds()),
    )
    if is_confirmed:
        statement += " Every axiom follows from the oracle's answers."
    else:
        statement += " Some axioms were never confirmed, and may be false."
    return results.Learned(
        rules=_rules(theory, members, known),
        left_out=[_rule(members, own) for own in left_out],
        base_set=members,
        is_finished=pupil.is_finished,
        is_confirmed=is_confirmed,
        guarantee=guarantee,
        statement=statement,
        check=check,
        num_questions=num_questions,
        num_check_questions=num_check_questions,
        num_new_questions=source.num_new,
        num_unknown=answers.count(None),
        num_saved=source.num_saved,
        conflicts=asker.conflicts,
    )


def _run(
    pupil: learner.Learner,
    source: transcript.Transcript,
    distribution: distributions.Distribution,
    config: settings.Learning,
    report: progress.Reporter,
) -> Iterable[distributions.Draws]:
    """Learns within the budget, and gives the fresh draws for the check.

    A statistical oracle has no guarantee to fall back on, so part of its budget is kept for them.
    """
    reserve, rng = 0, np.random.default_rng(config.seed)
    if config.max_questions is not None:
        if not source.expert.is_consistent:
            reserve = min(config.check_samples, config.max_questions // _CHECK_SHARE)
        source.budget = config.max_questions - reserve
    try:
        pupil.run(distribution, config, rng, report)
    except questions.Stop:
        if not reserve or source.num_new < source.budget:
            return ()
        # A resumed run learns from the answers to this check, so it must not draw the same.
        rng = np.random.default_rng([config.seed, 1 + source.num_saved])
    source.budget += reserve
    return learner.batches(distribution, rng, config.check_samples)


def _reconcile(
    theory: horn.Theory, kb: knowledge.KnowledgeBase, members: base_sets.Members
) -> list[horn.Implication]:
    """Takes implications out of `theory` until the data can stand with it, and returns them."""
    places = {
        base_sets.to_axiom(members, own): position
        for position, own in enumerate(theory.learned, start=theory.num_known)
        if own.conclusion
    }
    left_out: list[horn.Implication] = []
    while True:
        try:
            reasoning.Reasoner(kb=kb, ontology=places).check()
            return left_out
        except reasoning.Inconsistent as error:
            suspects = [own for own in places if own in error.clash]
        position = places.pop(max(suspects, key=lambda own: own.sup == axioms.NOTHING))
        left_out.append(theory.implications[position])
        theory.replace(position, horn.Implication(0, 0))


def _check(
    theory: horn.Theory,
    asker: interview.Interview,
    expert: questions.Expert,
    batches: Iterable[distributions.Draws],
) -> results.Check | None:
    """Compares with the oracle on fresh draws. Nothing is deduced for a statistical one."""
    outcomes = []
    num_direct = expert.spot_checks if expert.is_consistent else math.inf
    clauses = (
        deductions.Clause(horn.from_row(row), conclusion)
        for premises, conclusions in batches
        for row, conclusion in zip(premises, conclusions.tolist(), strict=True)
    )
    with contextlib.suppress(questions.Stop):
        for clause in clauses:
            premise, conclusion = clause
            given = asker.background(premise) if asker.background else premise
            if num_direct and not given >> conclusion & 1:
                num_direct -= clause not in asker.answers
                answer = asker.put(clause)
            else:
                answer = asker.ask(clause)
            if answer is not None:
                outcomes.append(answer != bool(theory.saturate(premise) >> conclusion & 1))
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
    rules = (_rule(members, own) for own in learned if own.conclusion)
    return sorted(rules, key=lambda rule: (len(rule.premise), str(rule.axiom())))


def _rule(members: base_sets.Members, implication: horn.Implication) -> results.Rule:
    return results.Rule(*(base_sets.spell(members, side) for side in implication))


def _all_names(members: base_sets.Members) -> bool:
    built_in = (axioms.THING, axioms.NOTHING)
    return all(isinstance(own, expressions.Concept) and own not in built_in for own in members)


def _has_relations(items: Iterable[axioms.Axiom | expressions.Expression]) -> bool:
    kinds = set()

    def note(kind: str, name: str) -> str:
        kinds.add(kind)
        return name

    for item in items:
        axioms.renamed(item, note)
    return "relation" in kinds
