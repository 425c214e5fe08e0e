import numpy as np
import oracles
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lqac_jax import expressions, parse, queries, traversal
from lqac_jax.traversal import Status


def _with_status(kb, query, *wanted):
    (statuses,) = traversal.statuses(kb, queries.bind(query, kb.names))
    return set(np.flatnonzero(np.isin(statuses, wanted)))


@settings(max_examples=500)
@given(oracles.FACTS, oracles.TYPES, oracles.SUBCLASS, oracles.QUERIES)
def test_answers_equal_python_sets(facts, types, subclass, query):
    kb = oracles.make_kb(facts, types, subclass)
    found = traversal.answers(kb, queries.bind(query, kb.names))
    assert sorted(found.indices) == sorted(oracles.Sets(kb).answers(query))


@settings(max_examples=300)
@given(
    oracles.FACTS, oracles.FACTS, oracles.TYPES, oracles.TYPES, oracles.SUBCLASS, oracles.QUERIES
)
def test_statuses_hold_whatever_is_added(facts, more_facts, types, more_types, subclass, query):
    kb = oracles.make_kb(facts, types, subclass)
    later = oracles.Sets(oracles.make_kb(facts | more_facts, types | more_types, subclass))
    known = _with_status(kb, query, Status.STATED, Status.ENTAILED, Status.ASSUMED)
    assert known == oracles.Sets(kb).answers(query)
    assert _with_status(kb, query, Status.STATED, Status.ENTAILED) <= later.answers(query)
    assert _with_status(kb, query, Status.STATED) <= oracles.Sets(kb, types).answers(query)
    assert not _with_status(kb, query, Status.EXCLUDED) & later.answers(query)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("r0 some c1", "ESPPPP"),
        ("r0 some Thing and not c1", "AAXXPP"),
        ("not {e0}", "XSSSSS"),
        ("not not c1", "PPESPP"),
        ("r0 only c0", "APAAAA"),
        ("r0 some Nothing", "XXXXXX"),
    ],
)
def test_hand_worked_statuses(text, expected):
    kb = oracles.make_kb([(0, 0, 2), (1, 0, 3)], [(2, 0), (3, 1)], [(0, 1)])
    (statuses,) = traversal.statuses(kb, queries.bind(parse(text), kb.names))
    assert "".join("SEAPX"[status] for status in statuses) == expected


def test_a_status_does_not_depend_on_the_rest_of_the_batch():
    kb = oracles.make_kb([(0, 0, 1)])
    texts = (f"not (r0 some ({{e1}} and {{{name}}}))" for name in ("e2", "e1"))
    batch = queries.concatenate([queries.bind(parse(text), kb.names) for text in texts])
    assert traversal.statuses(kb, batch)[:, 3].tolist() == [Status.STATED, Status.ASSUMED]


def test_a_deep_hierarchy_is_closed():
    kb = oracles.make_kb([], [(0, 0)], [(i, i + 1) for i in range(2_999)], sizes=(1, 1, 3_000))
    assert kb.entailed_types.nnz == 3_000


def _costs(node, facts, new_facts, larger):
    """The fewest new facts behind each answer, by the definitions."""
    if isinstance(node, expressions.OneOf | expressions.Not):
        return dict.fromkeys(larger.answers(node), 0)
    parts = [_costs(child, facts, new_facts, larger) for child in node.children]
    if isinstance(node, expressions.And):
        return {e: sum(part[e] for part in parts) for e in set.intersection(*map(set, parts))}
    if isinstance(node, expressions.Or):
        options = [item for part in parts for item in part.items()]
    else:
        edges = [(h, t, (h, r, t) not in facts) for h, r, t in facts | new_facts if r == 0]
        options = [(t, parts[0][h] + is_new) for h, t, is_new in edges if h in parts[0]]
    return dict(sorted(options, reverse=True))


@given(oracles.FACTS, oracles.FACTS, st.sampled_from(list(queries.SHAPES.values())), st.data())
def test_missing_facts_are_the_fewest_needed(facts, new_facts, shape, data):
    known, larger = oracles.make_kb(facts), oracles.make_kb(facts | new_facts)
    num_anchors, num_hops, _ = queries.slot_counts(shape)
    anchors = np.int32([[data.draw(oracles.ENTITY) for _ in range(num_anchors)]])
    batch = queries.Queries(shape, anchors, np.zeros((1, num_hops), np.int32), anchors[:, :0])
    wanted = traversal.answers(larger, batch)
    found = dict(
        zip(wanted.indices, traversal.missing_facts(known, larger, batch, wanted), strict=True)
    )
    assert found == _costs(
        oracles.named(batch, 0, known.names), facts, new_facts, oracles.Sets(larger)
    )
