"""Prints what `lqac learn` found: as tables for a person, or as one JSON object."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from lqac_jax import axioms, expressions, vocabulary
from lqac_jax.learning import questions, results, scores
from lqac_jobs import display
from lqac_jobs.oracles import wording

_ROWS_SHOWN = 30
_CONFLICTS_SHOWN = 3
_TITLES = {"empty": "No axioms", "known": "Known axioms", "learned": "With those learned"}


def write_json(
    learned: results.Learned, comparison: scores.Comparison, names: vocabulary.Vocabulary
) -> None:
    check = learned.check
    content = {
        "questions": learned.num_questions,
        "axioms": list(map(_rule, learned.rules)),
        "left_out": list(map(_rule, learned.left_out)),
        "base_set": len(learned.base_set),
        "check_questions": learned.num_check_questions,
        "new_questions": learned.num_new_questions,
        "unknown": learned.num_unknown,
        "finished": learned.is_finished,
        "confirmed": learned.is_confirmed,
        "guarantee": learned.guarantee and learned.guarantee._asdict(),
        "statement": learned.statement,
        "check": check and {**check._asdict(), "upper_bound": check.upper_bound},
        "conflicts": [
            {
                **_answer(own.question, own.answer),
                "earlier": list(map(_answer, own.earlier, own.earlier.values(), strict=True)),
            }
            for own in learned.conflicts
        ],
        "evaluation": {name: _outcome(own) for name, own in comparison.outcomes.items()},
        "queries": [
            {"query": str(query)}
            | {name: own.counts[row] for name, own in comparison.outcomes.items()}
            for row, query in enumerate(comparison.queries)
        ],
    }
    print(json.dumps(content, ensure_ascii=False))


def write_tables(
    learned: results.Learned, comparison: scores.Comparison, names: vocabulary.Vocabulary
) -> None:
    def text(expression: expressions.Expression) -> str:
        return str(wording.abbreviated(expression, names))

    _table(
        f"Axioms: {len(learned.rules):,}. Questions: {learned.num_questions:,}. "
        f"Base set: {len(learned.base_set):,}.",
        ["Every", "Is"],
        [[text(axiom.sub), text(axiom.sup)] for axiom in learned.axioms],
        left=2,
    )
    before, after = (comparison.outcomes[name].counts for name in ("known", "learned"))
    gains = sorted(
        zip(comparison.queries, before, after, strict=True), key=lambda row: row[1] - row[2]
    )
    _table(
        f"More answers: {sum(after) - sum(before):,}.",
        ["Query", "Before", "After"],
        [[text(query), f"{old:,}", f"{new:,}"] for query, old, new in gains if new != old],
        left=1,
    )
    outcomes = comparison.outcomes
    _qualities("Against the whole ontology", {key: own.quality for key, own in outcomes.items()})
    _qualities("Class names only", {key: own.quality_of_names for key, own in outcomes.items()})
    print(learned.statement)
    if check := learned.check:
        print(
            f"On fresh questions the axioms and the oracle disagree on {check.errors:,} of "
            f"{check.samples:,} ({check.errors / check.samples:.2%}; at most "
            f"{check.upper_bound:.2%} with 95% confidence)."
        )


def warn(learned: results.Learned, names: vocabulary.Vocabulary) -> None:
    """Says on standard error what the user may have to act on."""
    for conflict in learned.conflicts[:_CONFLICTS_SHOWN]:
        earlier = (wording.answered(*pair, names) for pair in conflict.earlier.items())
        display.say(
            f"Set aside: {wording.answered(conflict.question, conflict.answer, names)} It "
            f"contradicts: {' '.join(earlier) or 'the known axioms.'}"
        )
    if len(learned.conflicts) > _CONFLICTS_SHOWN:
        display.say(f"{len(learned.conflicts):,} answers were set aside; --format=json lists all.")
    if learned.num_unknown:
        display.say(f'Answers that were "don\'t know", or unclear: {learned.num_unknown:,}.')
    if left_out := [rule.axiom() for rule in learned.left_out]:
        display.say(f"Left out, as the data says otherwise: {axioms.on_one_line(left_out, names)}.")
    if learned.num_saved:
        display.say(f"Answers that were saved by earlier runs: {learned.num_saved:,}.")
    if not learned.is_finished:
        display.say("Stopped before the end. Repeat the command to go on from here.")
    elif not learned.check:
        display.say("No fresh question was answered, so the error was not measured.")


def _rule(rule: results.Rule) -> dict[str, list[str]]:
    return {side: list(map(str, members)) for side, members in rule._asdict().items()}


def _answer(question: questions.Question, answer: bool) -> dict[str, Any]:
    premise, conclusion = question
    return {"premise": list(map(str, premise)), "conclusion": str(conclusion), "answer": answer}


def _outcome(outcome: scores.Outcome) -> dict[str, Any]:
    counts, quality, of_names = outcome
    figures = {"answers": sum(counts), **(quality._asdict() if quality else {})}
    return figures | ({"class_names": of_names._asdict()} if of_names else {})


def _qualities(title: str, qualities: Mapping[str, scores.Quality | None]) -> None:
    header = ["", "Micro precision", "Micro recall", "Macro precision", "Macro recall"]
    rows = [
        [_TITLES[name], *(f"{figure:.3f}" for figure in quality[:4])]
        for name, quality in qualities.items()
        if quality
    ]
    if rows:
        display.table(title, header, rows, left=1)


def _table(title: str, header: Sequence[str], rows: Sequence[Sequence[str]], left: int) -> None:
    if not rows:
        print(f"{title}\n")
        return
    hidden = len(rows) - _ROWS_SHOWN
    rest = [[f"and {hidden:,} more"]] if hidden > 0 else []
    display.table(title, header, [*rows[:_ROWS_SHOWN], *rest], left=left)
