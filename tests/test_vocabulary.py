import oracles
import pytest

from lqac_jax import Concept, InputError, entities, parse, queries, traversal, vocabulary

NAMES = vocabulary.Names(
    "entity",
    ["Q1", "Q2", "http://x.org/a#Rome", "http://purl.obolibrary.org/obo/GO_01", "Paris", "Q3"],
    ["Springfield", "Springfield", "Roma", "growth", "Lute\u0300ce", "Paris"],
    [(0, "The first")],
)


@pytest.mark.parametrize(
    ("name", "number"),
    [
        ("Q2", 1),
        ("Rome", 2),
        ("Roma", 2),
        ("GO:01", 3),
        ("Paris", 4),
        ("Lutèce", 4),
        ("The first", 0),
    ],
)
def test_ids_labels_and_short_forms_resolve(name, number):
    assert NAMES.resolve(name) == number


def test_an_ambiguous_label_lists_its_ids():
    with pytest.raises(InputError, match="Q1, Q2"):
        NAMES.resolve("Springfield")


def test_a_misspelling_gets_the_closest_names():
    with pytest.raises(InputError, match="Closest: Springfield"):
        NAMES.resolve("sprinfeld")


def test_an_entity_used_as_a_concept_gets_a_hint():
    with pytest.raises(InputError, match=r"write \{e1\}"):
        queries.bind(Concept("e1"), oracles.make_kb([]).names)


def test_thing_and_nothing_are_built_in():
    kb = oracles.make_kb([(0, 0, 1), (2, 0, 3)])
    batch = queries.bind(parse("r0 some Thing or owl:Nothing"), kb.names)
    assert set(traversal.answers(kb, batch).indices) == {0, 2}


def test_an_exponentially_large_expression_is_refused():
    query = entities("e0")
    for _ in range(45):
        query = ~(query | query)
    with pytest.raises(InputError, match="more than 5,000 names"):
        queries.bind(query, oracles.make_kb([]).names)
