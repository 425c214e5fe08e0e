import dataclasses

import numpy as np
import oracles
import pytest

from lqac_jax import Selection, ask, parse


@pytest.mark.parametrize(
    "query",
    [
        "inverse official_language some (borders value Switzerland)",
        "country and borders value Brazil and speaks some Romance",
        "borders some (capital_of value Peru or inverse capital_of value Lima) and not {Chile}",
        "member_of value 'European Union' and not (uses_currency value Euro)",
        "Romance",
    ],
)
def test_the_facts_given_are_enough_and_rightly_marked(query, default_run):
    kb = default_run.data.knowledge.whole
    entities, relations, concepts = kb.names
    listed = set(map(tuple, kb.facts.tolist())) | set(map(tuple, kb.types.tolist()))
    answer = ask(default_run, query, Selection(explain=True, predicted_apart=True, top_k=3))
    assert len(answer.instances) == 6
    for instance in answer.instances:
        rows = []
        for fact in instance.explanation:
            if fact.status != "assumed":
                head, is_type = entities.resolve(fact.head), fact.relation == "type"
                rest = (
                    [concepts.resolve(fact.tail)]
                    if is_type
                    else [relations.resolve(fact.relation), entities.resolve(fact.tail)]
                )
                rows.append((head, *rest))
                assert (rows[-1] in listed) == (fact.status == "stated")
                assert (fact.score < 1) == (fact.status == "predicted")
        assert instance.status in {fact.status for fact in instance.explanation}
        facts, types = (
            np.int32([row for row in rows if len(row) == n]).reshape(-1, n) for n in (3, 2)
        )
        alone = oracles.Sets(dataclasses.replace(kb, facts=facts, types=types))
        assert entities.resolve(instance.id) in alone.answers(parse(query))
