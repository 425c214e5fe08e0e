import dataclasses
import itertools
import os
import random

import naive_reasoner as naive
import numpy as np
import oracles
import pytest

from lqac_jax import (
    Concept,
    InputError,
    Some,
    axioms,
    entities,
    explanations,
    parse,
    queries,
    reasoning,
    traversal,
)
from lqac_jax.models import controls
from lqac_jax.reasoning import paths

SEEDS = range(int(os.environ.get("LQAC_TEST_SEEDS", 200)))


def make_kb(ontology, facts=(), types=(), subclass=(), sizes=(6, 3, 5)):
    kb = oracles.make_kb(facts, types, subclass, sizes)
    return dataclasses.replace(kb, ontology=tuple(ontology))


def sub(left, right):
    return axioms.SubClassOf(parse(left), parse(right))


def rows(matrix):
    return set(zip(*(part.tolist() for part in matrix.nonzero()), strict=True))


def named(kb, numbers):
    return {kb.names.entities.ids[number] for number in numbers}


def assert_same_facts_and_types(kb, model):
    ids, relations, concepts = (names.ids for names in kb.names)
    types = {(e, c) for c in concepts for e in ids if e in model.types[c]}
    facts = [(h, r, t) for r in relations for h, t in model.edges[r] if h in ids and t in ids]
    assert {(ids[e], concepts[c]) for e, c in rows(kb.entailed_types)} == types
    found = [(ids[h], relations[r], ids[t]) for h, r, t in kb.entailed_facts]
    assert sorted(found) == sorted(facts)


def test_types_facts_and_certain_answers_equal_the_naive_fixpoint():
    outcomes = set()
    for seed in SEEDS:
        rng = random.Random(seed)
        kb = naive.knowledge_base(rng)
        ids = kb.names.entities.ids
        model = naive.Model(naive.as_axioms(kb), ids)
        assert (not len(kb.reasoner.clashes())) == model.is_consistent, seed
        outcomes.add(model.is_consistent)
        if not model.is_consistent:
            continue
        assert_same_facts_and_types(kb, model)
        asked = [naive.expression(rng, 3, is_left=True) for _ in range(3)]
        members = reasoning.Reasoner(kb, watched=asked).members().toarray()
        for query, found in zip(asked, members, strict=True):
            expected = model.answers(query) & set(ids)
            assert named(kb, np.flatnonzero(found)) == expected, seed
            (statuses,) = traversal.statuses(kb, queries.bind(query, kb.names))
            assert named(kb, np.flatnonzero(statuses <= traversal.Status.ENTAILED)) == expected, (
                seed
            )
    assert outcomes == {True, False}


def test_closures_equal_the_naive_fixpoint():
    for seed in SEEDS:
        rng = random.Random(seed)
        kb = naive.knowledge_base(rng)
        ids, concepts = kb.names.entities.ids, list(map(Concept, kb.names.concepts.ids))
        watched = [naive.expression(rng) for _ in range(4)]
        reasoner, stated = reasoning.Reasoner(kb, watched=watched), naive.as_axioms(kb)
        if len(reasoner.clashes()):
            continue
        text = str([kb.ontology, watched])
        is_exact = "Range" not in text or "OneOf" not in text  # See docs/reasoning.md.
        for premises in (watched[:2], [concepts[0]]):
            supposed = [axioms.SubClassOf(entities("x"), premise) for premise in premises]
            model, found = (
                naive.Model([*stated, *supposed], [*ids, "x"]),
                reasoner.closure(premises),
            )
            if not model.is_consistent:
                assert axioms.NOTHING in found or not is_exact, seed
                continue
            expected = {own for own in (*concepts, *watched) if "x" in model.answers(own)}
            assert found == expected if is_exact else found <= expected, seed
        if model.is_consistent and is_exact:
            above = {concepts[c] for s, c in rows(kb.hierarchy.ancestors) if s == 0}
            assert above == expected & set(concepts), seed


def test_inverses_between_entities_equal_the_naive_fixpoint():
    for seed in SEEDS:
        kb = naive.knowledge_base(random.Random(seed), inverses=True, existentials=False)
        model = naive.Model(naive.as_axioms(kb), kb.names.entities.ids)
        assert (not len(kb.reasoner.clashes())) == model.is_consistent, seed
        if model.is_consistent:
            assert_same_facts_and_types(kb, model)


def test_every_entailment_follows_from_its_proof_alone():
    for seed in SEEDS:
        rng = random.Random(seed)
        kb = naive.knowledge_base(rng, inverses=True)
        ids, relations, concepts = (names.ids for names in kb.names)
        stated, unnamed = set(map(str, naive.as_axioms(kb))), kb.reasoner.unnamed
        claims = [
            (ids[e], Concept(concepts[c]), unnamed.why_type(e, c))
            for e, c in kb.entailed("types").tolist()[:3]
        ]
        claims += [
            (ids[h], Some(relations[r], entities(ids[t])), unnamed.why_edge(h, 2 * r, t))
            for h, r, t in kb.entailed("facts").tolist()[-3:]
        ]
        goal = naive.expression(rng, is_left=True, inverses=True)
        claims += [
            (ids[e], goal, kb.reasoner.why(entities(ids[e]), goal))
            for e in kb.reasoner.instances(goal)[:1]
        ]
        for entity, claim, proof in claims:
            assert set(map(str, proof)) <= stated, seed
            models = (naive.Model(proof, ids, depth) for depth in range(1, 6))
            assert any(entity in own.answers(claim) or not own.is_consistent for own in models), (
                seed
            )


def test_every_certain_answer_is_explained_without_a_guess():
    num_unnamed = 0
    for seed in SEEDS[::2]:
        rng = random.Random(seed)
        kb = naive.knowledge_base(rng, inverses=True)
        asked = Some(f"r{seed % 3}", naive.expression(rng, is_left=True, inverses=True))
        query = queries.bind(asked, kb.names)
        explain = explanations.explainer(controls.TraversalScorer(kb, None), kb, query)
        (statuses,) = traversal.statuses(kb, query)
        for entity in np.flatnonzero(statuses <= traversal.Status.ENTAILED):
            facts = explain(entity)
            expected = traversal.Status(statuses[entity]).name.lower()
            assert {fact.status for fact in facts} | {"stated"} == {"stated", expected}, seed
            assert all(fact.axioms for fact in facts if fact.status == "entailed"), seed
            num_unnamed += any("unnamed" in fact.head + fact.tail for fact in facts)
    assert num_unnamed


def test_a_batch_of_closures_marks_contradictions():
    watched = list(map(parse, ["A", "B", "r some A", "C"]))
    ontology = [sub("A", "r some A"), axioms.Disjoint((parse("B"), parse("r some A")))]
    found = reasoning.Reasoner(ontology=ontology, watched=watched).closures(
        np.array([[1, 0, 0, 0], [1, 1, 0, 0], [0, 0, 0, 0]], bool)
    )
    assert found.astype(int).tolist() == [[1, 0, 1, 0, 0], [1, 1, 1, 1, 1], [0, 0, 0, 0, 0]]


def test_a_class_learns_from_the_facts_of_an_entity_that_it_names():
    ontology = [
        sub("c0", "r0 value e0"),
        sub("r0 some c1", "c2"),
        axioms.SubPropertyOf(("r0", "r0"), "r0"),
    ]
    kb = make_kb(ontology, [(0, 0, 1), (1, 0, 2)], [(2, 1)])
    assert kb.entailed("subclass").tolist() == [[0, 2]]
    assert set(map(str, kb.reasoner.why(Concept("c0"), Concept("c2")))) == {
        *map(str, ontology),
        "e0 r0 e1",
        "e1 r0 e2",
        "e2 Type c1",
    }
    assert not len(dataclasses.replace(kb, types=kb.types[:0]).entailed("subclass"))


def test_a_clash_names_the_individual_and_only_the_axioms_involved():
    ontology = [
        axioms.Range("r0", Concept("c0")),
        axioms.Disjoint((Concept("c0"), Concept("c2"))),
        sub("c3", "r1 some c4"),
    ]
    kb = make_kb(ontology, [(0, 0, 1), (2, 1, 1)], [(1, 1), (1, 3)], [(1, 2)])
    with pytest.raises(reasoning.Inconsistent, match="e1 cannot exist") as raised:
        kb.reasoner.check()
    assert raised.value.entity == "e1"
    assert set(map(str, raised.value.clash)) == {
        "e0 r0 e1",
        "r0 Range c0",
        "e1 Type c1",
        "c1 SubClassOf c2",
        "c0 DisjointWith c2",
    }
    with pytest.raises(
        reasoning.Inconsistent, match=r"nothing can exist.*Thing SubClassOf Nothing"
    ):
        reasoning.Reasoner(ontology=[axioms.SubClassOf(axioms.THING, axioms.NOTHING)]).check()


def test_the_matrices_that_models_read():
    ontology = [
        axioms.SubPropertyOf(("r0",), "r1"),
        axioms.Inverse("r1", "r2"),
        axioms.Domain("r2", Concept("c0")),
        sub("c2", "r0 some c4"),
        axioms.Disjoint((Concept("c1"), parse("r1 some c4"))),
    ]
    kb = make_kb(ontology, subclass=[(0, 1), (3, 2)])
    implied = {(0, 2), (0, 5), (2, 5), (5, 2)}
    implied |= {(a ^ 1, b ^ 1) for a, b in implied} | {(d, d) for d in range(6)}
    assert rows(kb.implied_relations) == implied
    assert rows(kb.target_types) == set(itertools.product([0, 2, 5], [0, 1]))
    assert rows(kb.disjoint) == {(1, 2), (2, 1)}


@pytest.mark.parametrize(
    ("query", "status"),
    [
        ("r0 some c1", "ENTAILED"),
        ("r0 some Thing", "ENTAILED"),
        ("r0 some c1 and not c2", "ASSUMED"),
        ("r0 only c2", "ASSUMED"),
        ("not (r0 some c1)", "EXCLUDED"),
        ("r0 some not c2", "PREDICTED"),
        ("r0 some not {e2}", "PREDICTED"),
        ("r0 some (inverse r0 value e1)", "PREDICTED"),  # They need not share a child.
    ],
)
def test_nothing_is_assumed_of_an_unnamed_successor(query, status):
    kb = make_kb([sub("c0", "r0 some c1")], types=[(0, 0), (1, 0)])
    assert (
        traversal.statuses(kb, queries.bind(parse(query), kb.names))[0, 0]
        == traversal.Status[status]
    )


def test_depth_needs_no_stack():
    depth = 10_000
    ontology = [sub("r0 some c0", "c0")]
    kb = make_kb(ontology, [(i + 1, 0, i) for i in range(1_500)], [(0, 0)], sizes=(1_501, 1, 1))
    assert kb.entailed_types.nnz == 1_501
    assert len(kb.reasoner.unnamed.why_type(1_500, 0)) == 1_502
    names = [Concept(f"c{i}") for i in range(depth + 1)]
    steps = list(itertools.pairwise(names))
    reasoner = reasoning.Reasoner(ontology=itertools.starmap(axioms.SubClassOf, steps))
    assert len(reasoner.closure(names[:1])) == depth + 1
    assert len(reasoner.why(names[0], names[-1])) == depth
    nested = [axioms.SubClassOf(one, Some("r", other)) for one, other in steps]
    reasoner = reasoning.Reasoner(ontology=[*nested, axioms.SubClassOf(names[-1], axioms.NOTHING)])
    assert len(reasoner.why(names[0], axioms.NOTHING)) == depth + 1


def test_chains_are_followed_in_parts_and_within_a_limit(monkeypatch):
    monkeypatch.setattr(paths, "_PATHS_AT_ONCE", 7)
    transitive = [axioms.SubPropertyOf(("r0", "r0"), "r0")]
    kb = make_kb(transitive, [(i, 0, i + 1) for i in range(11)], sizes=(12, 1, 1))
    assert sorted(kb.entailed_facts.tolist()) == [
        [h, 0, t] for h, t in itertools.combinations(range(12), 2)
    ]
    monkeypatch.setattr(paths, "MAX_ENTAILED_FACTS", 20)
    with pytest.raises(InputError, match="leave out `Transitive: r0`"):
        dataclasses.replace(kb).entailed("facts")


@pytest.mark.parametrize(
    "texts", [("A", "B or C"), ("not A", "B"), ("A", "r only B"), ("A", "{a}")]
)
def test_an_unsupported_axiom_is_refused(texts):
    with pytest.raises(InputError, match="does not support"):
        reasoning.Reasoner(ontology=[sub(*texts)]).closure([])


def test_axioms_survive_json():
    for seed in range(50):
        for axiom in naive.knowledge_base(random.Random(seed), inverses=True).ontology:
            assert axioms.from_json(axioms.to_json(axiom)) == axiom
