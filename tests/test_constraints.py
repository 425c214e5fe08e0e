import dataclasses

import numpy as np
import pytest

from lqac_jax import Concept, axioms, parse, queries

ONTOLOGY = [
    axioms.SubPropertyOf(("official_language",), "speaks"),
    axioms.Inverse("borders", "borders"),
    axioms.Range("uses_currency", Concept("Romance")),  # False, so that no vote gives it away.
    axioms.Range("borders", Concept("country")),
    axioms.Disjoint((Concept("country"), Concept("river"))),
]


@pytest.fixture(scope="module")
def scorers(default_run):
    """The same weights, without the axioms and with them."""
    plain = default_run.data.knowledge.up_to("train")
    return [
        default_run.model.scorer(default_run.params, kb, default_run.devices)
        for kb in (plain, dataclasses.replace(plain, ontology=ONTOLOGY))
    ]


def _bound(scorer, text):
    return queries.bind(parse(text), scorer.kb.names)


def _degrees(scorer, text):
    return scorer.degrees(_bound(scorer, text))[0]


def _members(scorer, concept):
    return scorer.kb.entailed_members[[scorer.kb.names.concepts.resolve(concept)]].indices


def test_an_edge_is_as_likely_as_any_that_implies_it(scorers):
    plain, informed = (
        _degrees(own, "inverse speaks value Peru")
        - _degrees(own, "inverse official_language value Peru")
        for own in scorers
    )
    assert plain.min() < 0 <= informed.min()


def test_a_symmetric_relation_scores_the_same_both_ways(scorers):
    plain, informed = (
        _degrees(own, "borders value Peru") - _degrees(own, "inverse borders value Peru")
        for own in scorers
    )
    assert plain.any()
    assert not informed.any()


def test_a_predicted_target_is_in_the_range(scorers):
    hop, scorer = "inverse uses_currency value Peru", scorers[1]
    np.testing.assert_array_equal(_degrees(scorer, f"Romance and {hop}"), _degrees(scorer, hop))
    assert (_degrees(scorer, "Romance") < 1)[_degrees(scorer, hop) > 0].any()
    odd = _bound(scorer, "inverse uses_currency value Hebrew")
    np.testing.assert_allclose(
        np.exp(scorer.concepts(odd))[0, scorer.kb.names.concepts.resolve("Romance")],
        1 - np.prod(1 - scorer.degrees(odd).astype(float)),
        rtol=1e-3,
    )


def test_nothing_is_predicted_into_a_disjoint_class(scorers):
    rivers = _members(scorers[0], "river")
    anchor = queries.Queries(parse("{_}"), rivers[:1, None], None, None)
    subclass = scorers[0].kb.names.concepts.resolve("Asian country")
    river = scorers[0].kb.names.entities.ids[rivers[0]]
    for scorer, is_possible in zip(scorers, (True, False), strict=True):
        assert _degrees(scorer, "'Asian country'")[rivers].any() == is_possible
        assert np.isfinite(scorer.types(anchor)[0, subclass]) == is_possible
        assert _degrees(scorer, "borders value Peru")[rivers].any() == is_possible
        assert _degrees(scorer, f"borders value '{river}'").any() == is_possible
