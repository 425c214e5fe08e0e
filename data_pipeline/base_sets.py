"""Reads the text files of `lqac learn`: a base set, questions, queries. Each has one to a line."""

import re
from collections.abc import Callable

from lqac_data import text
from lqac_jax import axioms, errors, expressions, storage, vocabulary
from lqac_jax.learning import base_set, questions

# Quoted names are matched too, so that a sign inside one is passed over.
_SIGN = re.compile(r"(?<![^\s({,])'(?:[^'\\]|\\.)*'|(⊑|(?<!\S)SubClassOf:?(?!\S))", re.IGNORECASE)


def read_base_set(
    path: storage.PathLike, names: vocabulary.Vocabulary
) -> list[expressions.Expression]:
    """The class expressions of a file, over ids.

    Raises:
        InputError: with the line of a mistake, or if there is no expression.
    """
    return _each_line(path, "class expressions", lambda line: _member(line, names))


def read_queries(
    path: storage.PathLike, names: vocabulary.Vocabulary
) -> list[expressions.Expression]:
    """Queries whose answers can be certain."""
    return _each_line(path, "queries", lambda line: base_set.resolve(line, names))


def read_questions(
    path: storage.PathLike, names: vocabulary.Vocabulary
) -> list[questions.Question]:
    """Lines of `A and B SubClassOf C`, or of premises and then a conclusion between tabs."""

    def question(line: str) -> questions.Question:
        signs = [sign for sign in _SIGN.finditer(line) if sign[1]]
        *left, right = (
            (line[: signs[0].start()], line[signs[0].end() :]) if signs else line.split("\t")
        )
        if not left or len(signs) > 1:
            raise errors.InputError("Write one question, as in: A and B SubClassOf C.")
        parts = [part for cell in left if cell.strip() for part in _conjuncts(_member(cell, names))]
        return questions.Question(tuple(parts), _member(right, names))

    return _each_line(path, "questions", question)


def _each_line[T](path: storage.PathLike, what: str, parse: Callable[[str], T]) -> list[T]:
    parsed: dict[str, T] = {}
    found = []
    for number, line in enumerate(map(str.strip, text.read(path).split("\n")), start=1):
        if line.strip(",;") and not line.startswith("#"):
            try:
                found.append(
                    parsed[line] if line in parsed else parsed.setdefault(line, parse(line))
                )
            except errors.InputError as error:
                raise errors.InputError(f"{path}, line {number}: {error}") from None
    if not found:
        raise errors.InputError(f"{path} holds no {what}.")
    return found


def _member(cell: str, names: vocabulary.Vocabulary) -> expressions.Expression:
    """A class name on its own needs no quotes, and a cell may have a spreadsheet's."""
    cell = re.sub(r'^"(.*)"$', lambda found: found[1].replace('""', '"'), cell.strip())
    try:
        return base_set.member(cell, names)
    except errors.InputError:
        is_expression = set(cell.lower().split()) & expressions.KEYWORDS or re.match(
            "['<({]|$", cell
        )
        if is_expression and not names.concepts.find(cell):
            raise
        return base_set.member(expressions.Concept(cell), names)


def _conjuncts(expression: expressions.Expression) -> list[expressions.Expression]:
    if isinstance(expression, expressions.And):
        return [part for operand in expression.operands for part in _conjuncts(operand)]
    return [] if expression == axioms.THING else [expression]
