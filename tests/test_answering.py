import numpy as np
import oracles
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lqac_jax import InputError, Selection, ask, ask_many, entities

QUERIES = oracles.expressions(
    st.sampled_from(["Peru", "Spanish", "European Union"]),
    st.sampled_from(["borders", "speaks", "member_of"]),
    st.sampled_from(["country", "Romance"]),
)


@pytest.fixture(params=["lqac_run", "default_run"])
def run(request):
    return request.getfixturevalue(request.param)


@settings(max_examples=25)
@given(query=QUERIES)
def test_any_expression_is_answered_with_all_known_answers(query, run):
    kb = run.data.knowledge.whole
    answer = ask(run, query, Selection(top_k=None))
    known = {row.id for row in answer.instances if row.status != "predicted"}
    assert known == {kb.names.entities.ids[i] for i in oracles.Sets(kb).answers(query)}
    for rows in (answer.instances, answer.concepts):
        assert all(0 <= row.score <= 1 for row in rows)
    scores = [row.score for row in answer.instances]
    assert scores == sorted(scores, reverse=True)


def test_held_out_facts_are_stated(run):
    known = run.data.knowledge
    head, relation, tail = known.whole.facts[known.fact_splits == 2][0]
    names = known.whole.names
    query = entities(names.entities.ids[head]).follow(names.relations.ids[relation])
    answer = ask(run, query, Selection(statuses=["stated"], top_k=None))
    assert names.entities.ids[tail] in [row.id for row in answer.instances]


def test_what_a_fact_rules_out_is_never_predicted(run):
    query = "member_of value 'European Union' and not (uses_currency value Euro)"
    status = {row.id: row.status for row in ask(run, query, Selection(top_k=None)).instances}
    assert status["Denmark"] == "assumed"
    assert "Germany" not in status
    assert [row.id for row in ask(run, "{Peru}").instances] == ["Peru"]


def test_selection(run):
    query = "borders value Brazil"
    joint = ask(run, query, Selection(top_k=3))
    apart = ask(run, query, Selection(top_k=3, predicted_apart=True))
    assert [row.status for row in apart.instances] == ["stated"] * 3 + ["predicted"] * 3
    assert (joint.instances, joint.counts["stated"]) == (apart.instances[:3], 10)
    floor = apart.instances[-1].score
    above = ask(run, query, Selection(statuses=["predicted"], min_score=floor))
    assert above.instances == apart.instances[3:]


def test_a_batch_equals_single_questions_in_order(run):
    texts = ["borders value Peru", "Romance", "borders value Per", "borders value Chile"]
    answers = list(ask_many(run, texts))
    assert [answer.query for answer in answers] == texts
    assert "Closest: Peru" in answers[2].error
    for position in (0, 1, 3):
        single = ask(run, texts[position]).instances
        assert [row.id for row in answers[position].instances] == [row.id for row in single]
        scores = [[row.score for row in rows] for rows in (answers[position].instances, single)]
        np.testing.assert_allclose(*scores, rtol=1e-3)
    with pytest.raises(InputError, match="Closest: Peru"):
        ask(run, texts[2])


def test_the_deepest_query_is_answered(run):
    answer = ask(run, "borders some " * 98 + "borders value Peru")
    assert answer.counts["stated"] > 10
