import pyoxigraph
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lqac_jax import iris, vocabulary

NAMES = st.text(min_size=1) | st.text("aGO:/#%<>_ 01[]é", min_size=1)


@given(NAMES)
def test_every_name_gets_a_legal_iri_and_comes_back(name):
    iri = iris.to_iri(name)
    assert pyoxigraph.NamedNode(iri).value == iri
    assert iris.from_iri(iri) == iris.plain(name)
    assert iris.to_iri(iris.plain(name)) == iri
    assert iris.plain(name) == name or name.startswith("<")


@pytest.mark.parametrize(
    "iri",
    [
        "http://example.org/a#b",
        "urn:isbn:1",
        f"{iris.OBO}GO_0008150",
        f"{iris.OBO}APOLLO_SV_01",
        f"{iris.OBO}go#part_of",
        f"{iris.BASE}%41",
        f"{iris.BASE}http%3A%2F%2Fa.org",
    ],
)
def test_every_iri_comes_back(iri):
    assert iris.to_iri(iris.from_iri(iri)) == iri == iris.to_iri(f"<{iri}>")


@pytest.mark.parametrize("name", ["Zoë", "O'Hara_(film)"])
def test_a_plain_name_needs_no_escapes_in_its_iri(name):
    assert iris.from_iri(iris.BASE + name) == name


@pytest.mark.parametrize(
    ("name", "number"),
    [
        (f"{iris.OBO}GO_01", 0),
        ("GO_01", 0),
        ("obo:GO_01", 0),
        ("ex:a", 1),
        ("other:a", 2),
        ("http://other.org/a", 2),
        ("growth", 0),
    ],
)
def test_any_spelling_can_be_asked(name, number):
    names = vocabulary.Names(
        "concept",
        ["GO:01", "http://example.org/a", "<http://other.org/a>"],
        ["growth", "first", "second"],
        [(1, "growth")],
        {"ex": "http://example.org/", "other": "http://other.org/", "obo": iris.OBO},
    )
    assert names.resolve(name) == number
