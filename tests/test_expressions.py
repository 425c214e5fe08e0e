import subprocess
import sys

import oracles
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lqac_jax import Concept, InputError, Only, Some, entities, expressions, parse

AWKWARD = ["and", "it's", "a b", "a\\b", "\\'", "http://x.org/a#b", "GO:1", "(", "#1", "", "<a>"]
NAMES = st.sampled_from(AWKWARD) | st.text(max_size=6)


@settings(max_examples=400)
@given(oracles.expressions(NAMES, NAMES, NAMES))
def test_parse_undoes_print(expression):
    assert parse(str(expression)) == expression


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("A or B and not C", Concept("A") | (Concept("B") & ~Concept("C"))),
        ("r some A and B", Some("r", Concept("A")) & Concept("B")),
        ("inverse r value e", entities("e").follow("r")),
        ("inverse (r) only not A", Only("r", ~Concept("A"), inverse=True)),
        ("r some {a, 'b c'}", entities("a", "b c").follow("r", backward=True)),
        (r"{'d\'I\\', O'Brien, <http://x/y>}", entities("d'I\\", "O'Brien", "http://x/y")),
        ("notable and android", Concept("notable") & Concept("android")),
    ],
)
def test_text_means_what_the_builder_means(text, expected):
    assert parse(text) == expected


def test_operators_with_equal_operands_differ():
    a, b = Concept("A"), Concept("B")
    assert len({a & b, a | b, Some("r", a), Only("r", a)}) == 4


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("A and some", "column 7"),
        ("A and (B", r"its end: expected '\)'"),
        ("r value European Union", "column 18.*single quotes"),
        ('r value "Euro"', "column 9.*single quotes"),
        ("r value 'Euro", "not closed"),
        ("A AND B", "lower case"),
        ("  ", "empty"),
        ("not " * 101 + "A", "nested more than 100"),
        ("(" * 400_000 + "A", "more than 30,000"),
        ("A" * 1_000_001, "longer than"),
    ],
    ids=range(10),
)
def test_a_mistake_is_located(text, message):
    with pytest.raises(InputError, match=message):
        parse(text)


def test_the_deepest_allowed_query_prints_and_parses():
    text = "not " * (expressions.MAX_DEPTH - 1) + "A"
    assert str(parse(text)) == text


def test_expressions_and_help_need_no_heavy_library():
    code = (
        "import sys, lqac_jax, lqac_jobs.cli; lqac_jax.parse('A');"
        "lqac_jobs.cli.dispatch(['train', '--help']);"
        "assert not {'jax', 'pyarrow', 'scipy'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)
