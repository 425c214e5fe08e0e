"""Questions in plain words."""

import json
import re
from collections.abc import Sequence

from lqac_jax import axioms, expressions, vocabulary
from lqac_jax.learning import questions


def sentence(question: questions.Question, names: vocabulary.Vocabulary) -> str:
    """A question to which yes always confirms the inclusion."""
    if question.conclusion == axioms.NOTHING:
        subject = f" that {_all(question.premise, names)}" if question.premise else ""
        return f"Is it impossible for anything to exist{subject}?"
    conclusion = _phrase(question.conclusion, names)
    if not question.premise:
        return f"Is it true that absolutely everything {conclusion}?"
    return f"If something {_all(question.premise, names)}, is it always true that it {conclusion}?"


def answered(question: questions.Question, answer: bool, names: vocabulary.Vocabulary) -> str:
    return f"{sentence(question, names)} {'Yes' if answer else 'No'}."


def abbreviated(
    expression: expressions.Expression, names: vocabulary.Vocabulary
) -> expressions.Expression:
    """An expression with the short names that the questions use."""
    spaces = {space.kind: space for space in names}
    return axioms.renamed(expression, lambda kind, name: _short(name, spaces[kind]))


def _all(parts: Sequence[expressions.Expression], names: vocabulary.Vocabulary) -> str:
    return " and ".join(_phrase(part, names) for part in parts)


def _phrase(expression: expressions.Expression, names: vocabulary.Vocabulary) -> str:
    match expression:
        case axioms.THING:
            return "exists"
        case axioms.NOTHING:
            return "cannot exist"
        case expressions.Concept(name):
            return f"is {_with_article(_word(name, names.concepts))}"
        case expressions.Some(relation, filler, is_inverse):
            link = f"has {_with_article(_word(relation, names.relations))} link"
            return f"{link} {'from' if is_inverse else 'to'} {_target(filler, names)}"
    return _all(expression.children, names)


def _target(filler: expressions.Expression, names: vocabulary.Vocabulary) -> str:
    if filler == axioms.THING:
        return "something"
    if isinstance(filler, expressions.OneOf):
        return _word(filler.names[0], names.entities)
    if isinstance(filler, expressions.Concept) and filler != axioms.NOTHING:
        return _with_article(_word(filler.name, names.concepts))
    return f"(something that {_phrase(filler, names)})"


def _word(name: str, space: vocabulary.Names) -> str:
    """In quotes that the name cannot close."""
    return json.dumps(_short(name, space), ensure_ascii=False)


def _short(name: str, space: vocabulary.Names) -> str:
    """The label or an IRI's last part; with the id, if that is ambiguous."""
    if name in (axioms.THING.name, axioms.NOTHING.name):
        return name.rpartition("#")[2]
    number = space.resolve(name)
    word = space.labels[number]
    if word == name and "://" in name:
        word = re.split("[/#]", name.strip("<>/#"))[-1]
    return word if space.find(word) == [number] else f"{word} ({name})"


def _with_article(quoted: str) -> str:
    return f"{'an' if quoted[1].lower() in 'aeio' else 'a'} {quoted}"
