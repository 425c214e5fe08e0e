"""Axioms from a user's files, through `reason`, `prepare` and `ask`."""

import dataclasses
import json
import shutil
import subprocess
import sys

import numpy as np
import oracles
import pytest

import lqac_data
import lqac_jax
from lqac_data import splits
from lqac_jax import Concept, Selection, ask, axioms, datasets, iris, knowledge, storage
from lqac_jobs import cli

FAMILY = """
SubClassOf(:Parent ObjectSomeValuesFrom(:hasChild :Person))
SubClassOf(:Person :Animal)
SubObjectPropertyOf(:hasChild :ancestorOf)
TransitiveObjectProperty(:ancestorOf)
InverseObjectProperties(:hasChild :hasParent)
ObjectPropertyRange(:hasChild :Person)
DisjointClasses(:Animal :Rock)
ClassAssertion(:Parent :zoe)
"""


def ontology(folder, body):
    path = folder / "family.ofn"
    path.write_text(f"Prefix(:=<{iris.BASE}>)\nOntology({body})")
    return path


@pytest.fixture(scope="module")
def family(tmp_path_factory, one_device):
    """A binary tree of people, from a table, with some of what the axioms entail listed too."""
    folder = tmp_path_factory.mktemp("family")
    facts = [f"p{i // 2}\thasChild\tp{i}\n" for i in range(2, 64)]
    facts += [f"p{i // 4}\tancestorOf\tp{i}\n" for i in range(8, 64)]
    (folder / "facts.tsv").write_text("".join(facts))
    (folder / "types.tsv").write_text("".join(f"p{i}\tPerson\n" for i in range(8, 64)))
    sources = lqac_data.Sources(
        facts=folder / "facts.tsv", types=folder / "types.tsv", ontology=ontology(folder, FAMILY)
    )
    config = lqac_data.Preparation(holdout=0.4, train_queries=3, eval_queries=3)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("lqac_data.sampling._DRAWS_PER_ROUND", 1_024)
        data = lqac_data.prepare(sources, folder / "data", config=config)
    return lqac_jax.train(data, folder / "run", model=lqac_jax.Traversal(), devices=one_device)


def table(path):
    return {tuple(map(iris.from_iri, line.split("\t"))) for line in path.read_text().splitlines()}


def test_reason_writes_all_that_follows_and_lists_the_unsatisfiable(tmp_path, capsys):
    body = """SubClassOf(:Golem ObjectIntersectionOf(:Person :Rock))
        ObjectPropertyAssertion(:hasChild :zoe :al) ObjectPropertyAssertion(:hasChild :zoe _:x)"""
    words = ["reason", f"--ontology={ontology(tmp_path, FAMILY + body)}", f"--out={tmp_path}/out"]
    assert cli.dispatch(words) == 0
    above = ("Person", "Rock", "Animal", axioms.NOTHING.name)
    expected = {("Person", "Animal"), *(("Golem", name) for name in above)}
    assert table(tmp_path / "out/subsumptions.tsv") == expected
    assert table(tmp_path / "out/types.tsv") == {
        ("zoe", "Parent"),
        ("al", "Person"),
        ("al", "Animal"),
    }
    expected = {("zoe", "hasChild", "al"), ("zoe", "ancestorOf", "al"), ("al", "hasParent", "zoe")}
    assert table(tmp_path / "out/facts.tsv") == expected
    out = capsys.readouterr().out
    assert "Unsatisfiable classes: 1\n  Golem, by: " in out
    assert "Animal DisjointWith Rock" in out
    assert cli.dispatch(words) == 0
    (tmp_path / "out/mine.txt").write_text("mine")
    assert cli.dispatch(words) == 1
    assert (tmp_path / "out/mine.txt").read_text() == "mine"


def test_what_holds_of_an_individual_is_written_for_each_of_its_names(tmp_path, capsys):
    body = """SameIndividual(:al :bert :elsewhere) ClassAssertion(:Boy :bert)
        ObjectPropertyAssertion(:knows :zoe :al) ObjectPropertyAssertion(:knows :bert :bert)"""
    words = [f"--ontology={ontology(tmp_path, body)}", "--train_queries=1", "--eval_queries=1"]
    assert cli.dispatch(["prepare", *words, f"--out={tmp_path}/data"]) == 0
    more = ontology(tmp_path, "ClassAssertion(:Tall :bert) SubClassOf(:Tall :Big)")
    words = ["reason", f"--data={tmp_path}/data", f"--ontology={more}", f"--out={tmp_path}/out"]
    assert cli.dispatch(words) == 0
    assert "1 subsumption, 6 types, 6 facts" in capsys.readouterr().out
    both = ("al", "bert")
    types = {(name, concept) for name in both for concept in ("Boy", "Tall", "Big")}
    assert table(tmp_path / "out/types.tsv") == types
    facts = {(head, "knows", tail) for head in ("zoe", *both) for tail in both}
    assert table(tmp_path / "out/facts.tsv") == facts
    reasoner = lqac_jax.load_dataset(tmp_path / "data").knowledge.whole.reasoner
    assert reasoner.entails(lqac_jax.entities("bert"), Concept("Boy"))


@pytest.mark.parametrize("command", ["reason", "prepare"])
def test_an_inconsistent_knowledge_base_is_one_line_and_no_output(command, tmp_path, capsys):
    body = "ObjectPropertyAssertion(:hasChild :zoe :flint) ClassAssertion(:Rock :stone)"
    body += " SameIndividual(:flint :stone)"
    words = [command, f"--ontology={ontology(tmp_path, FAMILY + body)}", f"--out={tmp_path}/out"]
    assert cli.dispatch(words) == 1
    line = capsys.readouterr().err.splitlines()[-1]
    for part in (
        "flint cannot exist",
        "zoe hasChild flint",
        "hasChild Range Person",
        "DisjointWith",
        "flint SameAs stone",
    ):
        assert part in line
    assert not (tmp_path / "out").exists()


def test_reason_adds_files_to_a_data_set_without_jax(family, tmp_path):
    path = ontology(tmp_path, "ObjectPropertyDomain(:hasParent :Child)")
    words = [
        "reason",
        f"--data={family.data.folder}",
        f"--ontology={path}",
        f"--out={tmp_path}/out",
    ]
    code = f"from lqac_jobs import cli; cli.dispatch({words}); assert 'jax' not in cli.sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
    children = {name for name, concept in table(tmp_path / "out/types.tsv") if concept == "Child"}
    assert children == {f"p{i}" for i in range(2, 64)}


def test_each_split_stores_its_own_entailments(family):
    known = lqac_jax.load_dataset(family.data.folder).knowledge
    sizes = []
    for split in ("train", "valid", "test"):
        stored = known.up_to(split)
        fresh = dataclasses.replace(stored)
        for name in knowledge.ENTAILED:
            if not name.startswith("unnamed"):
                assert stored.entailed(name).tolist() == fresh.entailed(name).tolist()
        assert "reasoner" not in vars(stored)
        sizes.append(len(stored.entailed_facts))
    assert sizes[0] < sizes[1] < sizes[2]


def test_a_data_set_of_version_1_has_no_axioms_and_needs_no_reasoner(family, tmp_path):
    folder = shutil.copytree(
        family.data.folder, tmp_path / "old", ignore=shutil.ignore_patterns("axioms.*", "entailed")
    )
    storage.write_manifest(folder, datasets.FORMAT._replace(version=1), {})
    kb = lqac_jax.load_dataset(folder).knowledge.up_to("train")
    assert not kb.ontology
    assert kb.edges is kb.stated_edges
    assert set(zip(*kb.entailed_types.nonzero(), strict=True)) == oracles.closed_types(kb)
    assert "reasoner" not in vars(kb)


def test_nothing_held_out_follows_from_the_splits_before_it(family):
    known = family.data.knowledge
    for position, (split, before) in enumerate([("valid", "train"), ("test", "valid")], 1):
        earlier = dataclasses.replace(known.up_to(before))
        entailed = set(map(tuple, earlier.entailed_facts.tolist()))
        facts, types = (
            known.whole.facts[known.fact_splits == position],
            known.whole.types[known.type_splits == position],
        )
        assert len(facts)
        assert entailed.isdisjoint(map(tuple, facts.tolist()))
        assert not earlier.entailed_types.toarray()[*types.T].any()
        shard = family.data.shards(split)["1p"]
        for row, end in zip(*shard.answers["instance"].hard.nonzero(), strict=True):
            (start,), (relation,) = shard.batch.anchors[row], shard.batch.relations[row]
            fact = (end, relation // 2, start) if relation % 2 else (start, relation // 2, end)
            assert fact not in entailed


@pytest.mark.parametrize(
    ("axiom", "step"), [(axioms.Inverse("r0", "r1"), -1), (axioms.SubPropertyOf(("r0",), "r1"), 1)]
)
def test_declared_mirrors_are_held_out_together_however_rare(axiom, step):
    rng = np.random.default_rng(0)
    facts = {(h, r, t) for h, r, t in rng.integers([60, 2, 60], size=(600, 3)).tolist()}
    mirrored = [fact for fact in sorted(facts) if fact[1] == 0][:40]
    facts |= {(h, 1, t)[::step] for h, _, t in mirrored}
    kb = dataclasses.replace(oracles.make_kb(facts, sizes=(60, 2, 1)), ontology=[axiom])
    found = splits.split(kb, None, lqac_data.Preparation(holdout=0.5)).fact_splits
    split_of = dict(zip(map(tuple, kb.facts.tolist()), found.tolist(), strict=True))
    assert all(split_of[h, 0, t] == split_of[(h, 1, t)[::step]] for h, _, t in mirrored)
    assert {split_of[fact] for fact in mirrored} == {0, 1, 2}


def explained(run, query, entity):
    answer = ask(run, query, Selection(top_k=None, explain=True))
    (own,) = (instance for instance in answer.instances if instance.id == entity)
    return own.status, [(fact.text, fact.status, *fact.axioms) for fact in own.explanation]


def test_an_entailed_fact_is_marked_and_explained(family):
    assert explained(family, "hasChild value p2", "p1") == (
        "stated",
        [("p1 hasChild p2", "stated")],
    )
    assert explained(family, "hasParent value p1", "p2") == (
        "entailed",
        [
            ("p1 hasChild p2", "stated"),
            ("p2 hasParent p1", "entailed", "hasChild InverseOf hasParent"),
        ],
    )
    _, (*facts, last) = explained(family, "ancestorOf value p4", "p1")
    assert [text for text, _ in facts] == ["p1 hasChild p2", "p2 hasChild p4"]
    assert last[2:] == ("hasChild SubPropertyOf ancestorOf", "Transitive: ancestorOf")


def test_an_answer_may_rest_on_a_child_without_a_name(family, capsys):
    assert explained(family, "hasChild some Animal", "zoe") == (
        "entailed",
        [
            ("zoe has type Parent", "stated"),
            ("zoe hasChild (some Person)", "entailed", "Parent SubClassOf hasChild some Person"),
            ("(some Person) has type Animal", "entailed", "Person SubClassOf Animal"),
        ],
    )
    words = ["ask", f"--run={family.folder}", "Parent and ancestorOf some Person", "--explain"]
    assert cli.dispatch(words) == 0
    assert "by hasChild SubPropertyOf ancestorOf" in capsys.readouterr().out
    assert cli.dispatch([*words, "--format=jsonl"]) == 0
    (zoe,) = json.loads(capsys.readouterr().out)["instances"]
    assert "hasChild SubPropertyOf ancestorOf" in zoe["explanation"][-1]["axioms"]


def test_asking_without_an_explanation_never_runs_the_reasoner(family, one_device):
    run = lqac_jax.load_run(family.folder, devices=one_device)
    answer = ask(run, Concept("Person").follow("hasChild", backward=True), Selection(top_k=None))
    assert {own.id for own in answer.instances} == {"zoe", *(f"p{i}" for i in range(1, 32))}
    assert "reasoner" not in vars(run.data.knowledge.whole)
