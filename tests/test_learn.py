"""`learn` and `lqac learn`: files in, axioms and their evaluation out."""

import dataclasses
import json
import pathlib
import re
import tarfile

import numpy as np
import pytest
from scipy import sparse

import lqac_data
import lqac_jax
from lqac_data import assembly, owl_writer
from lqac_jax import axioms, learning, parse
from lqac_jax.learning import journal, scores
from lqac_jobs import cli
from lqac_jobs.benchmarks import learning as benchmark

ONTOLOGIES = pathlib.Path(__file__).parents[2] / "shared/data/ontologies.tar.xz"
SCHOOL = """Prefix(:=<urn:lqac:name#>) Ontology(
SubClassOf(:Teacher :Person) SubClassOf(:Pupil :Person)
SubClassOf(<urn:lqac:name#Head%20teacher> :Teacher)
SubClassOf(ObjectIntersectionOf(:Teacher :Pupil) :Trainee) DisjointClasses(:Person :Course)
ObjectPropertyDomain(:teaches :Teacher) ObjectPropertyRange(:teaches :Course)
ClassAssertion(<urn:lqac:name#Head%20teacher> :ann)
ClassAssertion(:Pupil :bob) ClassAssertion(:Pupil :cy)
ClassAssertion(:Teacher :cy) ClassAssertion(:Course :art) ObjectPropertyAssertion(:teaches :di :law)
)"""
RULES = {
    "'Head teacher' SubClassOf Teacher",
    "Pupil SubClassOf Person",
    "Teacher SubClassOf Person",
    "Pupil and Teacher SubClassOf Trainee",
}


@pytest.fixture(scope="module")
def school_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("school") / "school.ofn"
    path.write_text(SCHOOL)
    return path


@pytest.fixture(scope="module")
def school(school_file):
    return benchmark.load(school_file)


@pytest.fixture
def teacher(school):
    """A plain function as the oracle, with the questions that it was asked."""
    expert = learning.from_ontology(school.truth, learning.class_names(school.kb))

    def ask(question):
        ask.heard.append(question)
        return expert.ask(question)

    ask.heard = []
    return ask


@pytest.fixture
def lqac(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def call(*words, status=0):
        assert cli.dispatch(list(map(str, words))) == status
        out, err = capsys.readouterr()
        return err.splitlines()[-1] if status else out

    return call


@pytest.fixture
def learn(lqac, school_file):
    def call(*flags, status=0):
        words = f"--oracle=reasoner:{school_file}", "--out=out.owl", "--format=json"
        out = lqac("learn", *words, *flags, status=status)
        return out if status else json.loads(out)

    return call


def texts(learned):
    return set(map(str, learned.axioms))


def test_a_function_teaches_the_missing_axioms(school, teacher):
    learned = lqac_jax.learn(school.kb, teacher)
    assert texts(learned) == RULES
    assert (learned.guarantee, learned.check, learned.is_confirmed) == (
        (0.01, 0.001),
        (300, 0),
        True,
    )
    assert len(set(teacher.heard)) == len(teacher.heard)
    assert len(teacher.heard) == learned.num_questions + learned.num_check_questions


def test_known_axioms_are_left_out(school, teacher):
    known = axioms.SubClassOf(parse("Teacher"), parse("Person"))
    learned = lqac_jax.learn(dataclasses.replace(school.kb, ontology=[known]), teacher)
    assert texts(learned) == RULES - {str(known)}
    assert not any(known.sub in premise and last == known.sup for premise, last in teacher.heard)


def test_an_interrupted_run_asks_what_an_unbroken_one_does(school, teacher, tmp_path):
    whole, path = lqac_jax.learn(school.kb, teacher), tmp_path / "answers"
    unbroken, teacher.heard[:] = list(teacher.heard), []

    def tiring(question):
        if len(teacher.heard) == 7:
            assert len(path.read_text().splitlines()) == 1 + 7
            raise KeyboardInterrupt
        return teacher(question)

    with pytest.raises(KeyboardInterrupt):
        lqac_jax.learn(school.kb, tiring, answers=path)
    path.write_text(path.read_text() + '{"oracle": "func')
    config = lqac_jax.Learning(max_questions=5)
    stopped = lqac_jax.learn(school.kb, teacher, answers=path, config=config)
    assert (stopped.is_finished, stopped.num_questions, stopped.check) == (False, 12, None)
    assert lqac_jax.learn(school.kb, teacher, answers=path).rules == whole.rules
    assert teacher.heard == unbroken
    other = lqac_jax.learn(school.kb, teacher, answers=path, config=lqac_jax.Learning(seed=1))
    assert other.num_new_questions < 3
    assert len(set(teacher.heard)) == len(teacher.heard)


def test_a_stopped_run_says_which_guarantee_holds(school, teacher):
    def stopped(budget, **config):
        config = lqac_jax.Learning(max_questions=budget, **config)
        return lqac_jax.learn(school.kb, teacher, config=config)

    assert stopped(0).guarantee is None
    assert "stopped before the axioms had passed enough" in stopped(0).statement
    for distribution in ("two_stage", "uniform"):
        whole = stopped(None, distribution=distribution)
        late = stopped(whole.num_questions - 1, distribution=distribution)
        assert late.guarantee.epsilon > 0.01
        assert f"at most {late.guarantee.epsilon} of" in late.statement
        assert ("at an earlier stage" in late.statement) == (distribution == "two_stage")
        assert "at an earlier stage" not in whole.statement


def test_a_statistical_oracle_is_checked_within_its_budget(school, teacher):
    expert = learning.Expert(teacher, is_consistent=False)
    learned = lqac_jax.learn(school.kb, expert, config=lqac_jax.Learning(max_questions=15))
    assert (learned.is_finished, learned.num_questions, len(teacher.heard)) == (False, 12, 15)
    assert learned.check.samples >= learned.num_check_questions == 3


def test_dont_know_earns_no_guarantee(school, teacher):
    assert lqac_jax.learn(school.kb, lambda question: None).guarantee is None
    person = parse("Person")
    learned = lqac_jax.learn(
        school.kb, lambda question: None if question.conclusion == person else teacher(question)
    )
    unanswered, drawn = re.search(r"to (\d+) of the last (\S+) drawn", learned.statement).groups()
    assert 0.1 < int(unanswered) / int(drawn.replace(",", "")) < 0.4


def test_saved_answers_do_not_serve_the_same_ids_under_other_labels(school, teacher, tmp_path):
    lqac_jax.learn(school.kb, teacher, answers=tmp_path / "answers")
    concepts, course = school.kb.names.concepts, parse("Course")
    labels = [own.replace("Course", "Golf course") for own in concepts.labels]
    names = school.kb.names._replace(concepts=dataclasses.replace(concepts, labels=labels))
    kb = dataclasses.replace(school.kb, names=names)
    about_courses = [own for own in teacher.heard if course in (*own.premise, own.conclusion)]
    teacher.heard.clear()
    lqac_jax.learn(kb, teacher, answers=tmp_path / "answers")
    assert teacher.heard
    assert set(teacher.heard) <= set(about_courses)


def test_undo_spares_the_answers_of_another_base_set(school, teacher, tmp_path):
    lqac_jax.learn(school.kb, teacher, base_set=["Pupil", "Person"], answers=tmp_path / "answers")
    before, replies = (tmp_path / "answers").read_text(), [learning.Stop, learning.Withdraw]

    def undo(question):
        raise replies.pop()

    lqac_jax.learn(school.kb, undo, base_set=["Course", "Teacher"], answers=tmp_path / "answers")
    assert (replies, (tmp_path / "answers").read_text()) == ([], before)


def test_a_journal_keeps_oracles_apart_and_spares_other_files(write, tmp_path):
    key, path = (("A", "東\n京"), "B"), tmp_path / "answers"
    for name, answer in (("one", True), ("two", None)):
        with journal.opened(path, name) as saved:
            assert not saved.answers
            saved.record(key, answer)
    path.write_text(path.read_text().rstrip())
    for _ in range(2):
        with journal.opened(path, "two") as saved:
            assert saved.answers[key] is None
            saved.record(((), "C"), False)
    for content, message in [
        ("my notes", "not a file of answers"),
        (path.read_text().replace('"version": 1', '"version": 2'), "later release"),
        (path.read_text().replace("unknown", "perhaps"), "line 3"),
        (path.read_text().removesuffix('"no"}\n') + '"No"}', "line 5"),
    ]:
        with (
            pytest.raises(lqac_jax.InputError, match=message),
            journal.opened(write("x", content), "two"),
        ):
            pass
        assert (tmp_path / "x").read_text() == content


def test_saved_answers_that_new_axioms_contradict_void_the_guarantee(school, teacher, tmp_path):
    lqac_jax.learn(school.kb, teacher, answers=tmp_path / "answers")
    wrong = axioms.SubClassOf(parse("Course"), parse("Person"))
    kb = dataclasses.replace(school.kb, ontology=[wrong])
    learned = lqac_jax.learn(kb, teacher, answers=tmp_path / "answers")
    assert learned.guarantee is None
    assert "contradicted" in learned.statement
    assert any(not own.answer and not own.earlier for own in learned.conflicts)


def test_a_sampler_decides_what_matters(school, teacher):
    question = learning.Question((parse("Pupil"),), parse("Person"))
    learned = lqac_jax.learn(school.kb, teacher, sampler=lambda rng: question)
    assert texts(learned) == {"Pupil SubClassOf Person"}
    with pytest.raises(lqac_jax.InputError, match="not in the base set"):
        lqac_jax.learn(school.kb, teacher, sampler=[question], base_set=["Pupil"])
    with pytest.raises(lqac_jax.InputError, match="not 'no'"):
        lqac_jax.learn(school.kb, lambda question: "no")


def test_the_command_learns_domains_and_ranges_with_existentials(learn, lqac, school_file):
    result = learn()
    assert {"premise": ["Pupil", "Teacher"], "conclusion": ["Trainee"]} in result["axioms"]
    recalls = [result["evaluation"][name]["micro_recall"] for name in ("empty", "learned")]
    assert recalls == [5 / 13, 10 / 13]
    result = learn("--existentials=1")
    assert {"premise": ["inverse teaches some Thing"], "conclusion": ["Course"]} in json.loads(
        json.dumps(result["axioms"]).replace(str(axioms.THING), "Thing")
    )
    assert result["evaluation"]["learned"]["class_names"]["micro_recall"] == 1
    out = lqac("learn", f"--oracle=reasoner:{school_file}", "--out=out.owl")
    assert "More answers: 5." in out
    assert "at most 0.01 of the drawn questions" in out


def test_files_give_the_base_set_the_questions_and_the_queries(learn, write):
    write(
        "base",
        "\ufeff# Classes\r\n<urn:lqac:name#Person>\r\n\r\nHead teacher\r\nowl:Nothing\r\nPerson",
    )
    write("posed", "Person and Course SubClassOf Nothing\n'Head teacher'\tPerson\nThing ⊑ Course\n")
    write("queries", "Person or Course\n")
    result = learn("--base_set=base", "--distribution=file:posed", "--queries=queries")
    assert result["base_set"] == 4
    assert result["axioms"] == [
        {"premise": ["'Head teacher'"], "conclusion": ["Person"]},
        {"premise": ["Person", "Course"], "conclusion": [str(axioms.NOTHING)]},
    ]
    assert result["queries"] == [
        {"query": "Person or Course", "empty": 1, "known": 1, "learned": 2}
    ]


def test_restrictions_are_those_with_an_instance(write):
    facts, types = write("facts", "a\tr\tb\nb\ts\tc\n"), write("types", "c\tC\na\tA\n")
    kb = assembly.assemble(lqac_data.Sources(facts=facts, types=types)).kb
    found = [str(axioms.labelled(own, kb.names)) for own in learning.restrictions(kb, 3)]
    assert found == [
        "inverse r some Thing",
        "inverse s some Thing",
        "r some Thing",
        "s some Thing",
        "s some C",
        "r some (s some Thing)",
        "r some (s some C)",
    ]


def test_plain_approximation_owns_up_to_what_it_guessed(learn):
    result = learn(
        "--approximation=plain", "--distribution=uniform", "--epsilon=0.6", "--delta=0.6"
    )
    assert not result["confirmed"]
    assert "may be false" in result["statement"]


def test_a_guess_that_relations_could_spread_has_no_guarantee(school, teacher):
    config = lqac_jax.Learning(approximation="plain", distribution="uniform", epsilon=0.3)
    chain = axioms.SubClassOf(parse("teaches some Course"), parse("Teacher"))
    bare = dataclasses.replace(school.kb, types=school.kb.types[:0], facts=school.kb.facts[:0])

    def unsure(question):
        return None if question.conclusion == axioms.NOTHING else teacher(question)

    for ontology in ([], [chain]):
        kb = dataclasses.replace(bare, ontology=ontology)
        learned = lqac_jax.learn(kb, unsure, config=dataclasses.replace(config, delta=0.9))
        assert not learned.is_confirmed
        assert (learned.guarantee is None) == ("through relations" in learned.statement)
        assert (learned.guarantee is None) == bool(ontology)


@pytest.mark.parametrize(
    ("known", "taught", "left_out"),
    [
        ("", "DisjointClasses(:Pupil :Teacher)", (["Pupil", "Teacher"], [str(axioms.NOTHING)])),
        (
            "ObjectPropertyRange(:teaches :Course) DisjointClasses(:Course :Law)",
            "SubClassOf(:Art :Law)",
            (["Art"], ["Law"]),
        ),
    ],
)
def test_what_contradicts_the_data_is_left_out(lqac, write, known, taught, left_out):
    prefix = "Prefix(:=<urn:lqac:name#>) Ontology("
    write("facts", "di\tteaches\tart\n")
    write("types", "cy\tPupil\ncy\tTeacher\nbob\tPupil\nart\tArt\n")
    write("known.ofn", f"{prefix}Declaration(Class(:Person)) {known})")
    write("expert.ofn", f"{prefix}SubClassOf(:Pupil :Person) {taught})")
    prepare = "prepare", "--facts=facts", "--types=types", "--train_queries=1", "--eval_queries=1"
    lqac(*prepare, "--ontology=known.ofn", "--out=data")
    flags = "--data=data", "--oracle=reasoner:expert.ofn", "--out=out.owl", "--format=json"
    result = json.loads(lqac("learn", *flags))
    assert [(own["premise"], own["conclusion"]) for own in result["left_out"]] == [left_out]
    assert {"premise": ["Pupil"], "conclusion": ["Person"]} in result["axioms"]
    assert result["guarantee"] is None
    lqac(*prepare, "--ontology=known.ofn,out.owl", "--out=more")


def test_axioms_that_contradict_the_data_are_not_scored(school):
    wrong = axioms.SubClassOf(parse("Pupil"), axioms.NOTHING)
    with pytest.raises(lqac_jax.InputError, match="inconsistent"):
        learning.compare(school.kb, [wrong], ["Pupil", "Course"], school.truth)


def test_precision_and_recall_match_a_worked_example():
    found = sparse.csr_array(np.array([[1, 1, 0], [0, 0, 0], [0, 0, 0], [1, 0, 0]], bool))
    right = sparse.csr_array(np.array([[0, 1, 0], [1, 1, 1], [0, 0, 0], [1, 0, 1]], bool))
    assert scores.quality(found, right) == pytest.approx((2 / 3, 1 / 3, 7 / 8, 5 / 8, 5 / 6, 1 / 2))


@pytest.mark.parametrize(
    ("support", "confidence", "expected"),
    [
        (1, 1, [True, False, None]),
        (2, 1, [None, False, None]),
        (2, 0.5, [None, True, None]),
        (0, 1, [True, False, True]),
    ],
)
def test_the_data_oracle_needs_support_and_confidence(school, support, confidence, expected):
    evidence = learning.Evidence(min_support=support, min_confidence=confidence)
    expert = learning.from_data(school.kb, learning.class_names(school.kb), evidence)
    teacher, pupil, course = map(parse, ("Teacher", "Pupil", "Course"))
    asked = [((teacher,), pupil), ((pupil,), teacher), ((pupil, course), axioms.NOTHING)]
    assert [expert.ask(learning.Question(*own)) for own in asked] == expected
    assert expert.is_consistent == (confidence == 1)


def test_a_fuller_data_set_teaches_classes_that_the_data_lacks(lqac, world, write):
    write("few.ofn", "Ontology(ClassAssertion(<urn:lqac:name#river> <urn:lqac:name#Nile>))")
    write("base", "river\nbody of water\ncountry\n")
    flags = "--ontology=few.ofn", "--base_set=base", "--out=out.ttl", "--format=json"
    result = json.loads(lqac("learn", f"--oracle=data:{world.folder}", *flags))
    assert result["axioms"] == [{"premise": ["river"], "conclusion": ["'body of water'"]}]
    assert result["evaluation"]["learned"] == {"answers": 2}
    assert result["guarantee"]


@pytest.mark.parametrize("name", ["default_run", "lqac_run"])
def test_a_model_is_an_oracle_without_a_guarantee(name, request):
    run = request.getfixturevalue(name)
    members = list(map(parse, ["river", "'body of water'", "country", "borders some country"]))
    expert = learning.from_model(run, members)
    learned = lqac_jax.learn(
        learning.assertions(run.data.knowledge.whole), expert, base_set=members
    )
    assert "river SubClassOf 'body of water'" in texts(learned)
    assert not expert.ask(learning.Question((members[0],), members[2]))
    assert learned.guarantee is None
    assert learned.check.samples > 100


@pytest.mark.parametrize("ending", ["owl", "owx", "ofn", "ttl"])
def test_written_axioms_read_back_the_same(ending, tmp_path):
    odd = '<a> & "b" 東京\''
    left = parse("GO:0000001 and inverse r some (s value e)") & lqac_jax.Concept(odd)
    written = [
        axioms.SubClassOf(left, axioms.NOTHING),
        axioms.SubClassOf(axioms.THING, parse("r some A")),
    ]
    spaces = [("entity", ["e"], ["e"]), ("relation", ["r", "s"], ["r", "s"])]
    spaces.append(("concept", ["A", "GO:0000001", odd], ['é "]]>\x00\\', "x", odd]))
    names = lqac_jax.vocabulary.Vocabulary(*(lqac_jax.vocabulary.Names(*own) for own in spaces))
    path = tmp_path / f"new/learned.{ending}"
    for inclusions in ([], written):
        owl_writer.write(path, inclusions, names, "-- a comment")
    kb = assembly.assemble(lqac_data.Sources(ontology=path)).kb
    assert set(kb.ontology) == set(written)
    assert kb.names.concepts.labels[kb.names.concepts.resolve("A")] == 'é "]]> \\'
    path.write_bytes(edited := path.read_bytes().replace(b"comment", b"Comment"))
    with pytest.raises(lqac_jax.InputError, match="not as `lqac learn` wrote it"):
        owl_writer.write(path, [], names, "")
    assert path.read_bytes() == edited


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--base_set=empty", "empty holds no class expressions"),
        ("--base_set=typo", "typo, line 2: Unknown concept 'Hed teacher'. Closest: 'Head"),
        ("--base_set=open", "open, line 1: Nothing is certain under `not`"),
        ("--distribution=file:typo", "typo, line 1: Write one question"),
        ("--distribution=normal", "distribution must be one of"),
        ("--epsilon=1", "epsilon must be above 0 and below 1, not 1.0"),
        ("--delta=0", "delta must be above 0 and below 1"),
        ("--delta=nan", "delta must be above 0 and below 1"),
        ("--oracle=reasoner:bare.ofn", "There are no individuals"),
        ("--oracle=data --ontology=bare.ofn", "needs individuals"),
        ("--oracle=reasoner:nowhere.owl", "Cannot read nowhere.owl"),
        ("--oracle=human --ontology=untyped.ofn", "The base set is empty"),
        ("--out=bare.ofn", "bare.ofn exists"),
        ("--out=x.owl --ontology=x.owl", "is an input too"),
        ("--out=x.obo", "must end in"),
    ],
)
def test_a_mistake_gets_one_line(learn, write, tmp_path, flags, message):
    write("empty", "# Nothing yet\n")
    write("typo", "Person\nHed teacher\n")
    write("open", "not Person\n")
    write("bare.ofn", "Ontology(SubClassOf(<urn:x:a> <urn:x:b>))")
    write("untyped.ofn", "Ontology(ObjectPropertyAssertion(<urn:x:r> <urn:x:a> <urn:x:b>))")
    assert message in learn(*flags.split(), status=1)
    assert not (tmp_path / "out.owl").exists()


def test_learning_the_hierarchy_back_restores_the_answers(lqac, world, tmp_path):
    tables = [f"--{role}={getattr(lqac_data.WORLD, role)}" for role in ("facts", "types")]
    prepare = "prepare", *tables, "--train_queries=1", "--eval_queries=1"
    lqac(*prepare, "--out=flat")
    oracle = f"--oracle=reasoner:{lqac_data.WORLD.subclass}"
    lqac("learn", "--data=flat", oracle, "--exhaustive", "--out=learned.owl")
    lqac(*prepare, "--ontology=learned.owl", "--out=restored")
    concepts = world.knowledge.whole.names.concepts.ids
    queries = [*map(lqac_jax.Concept, concepts), "speaks some Romance"]
    selection = lqac_jax.Selection(top_k=None, statuses=["stated", "entailed"])
    answers = []
    for data in (world, lqac_jax.load_dataset("restored"), lqac_jax.load_dataset("flat")):
        run = lqac_jax.train(data, tmp_path / f"run{len(answers)}", model=lqac_jax.Traversal())
        answers.append([set(own.instances) for own in lqac_jax.ask_many(run, queries, selection)])
    assert answers[0] == answers[1]
    assert sum(map(len, answers[2])) < sum(map(len, answers[0])) / 5


@pytest.mark.skipif(not ONTOLOGIES.exists(), reason="needs the benchmark's ontologies")
def test_real_ontologies_are_learned_with_under_half_of_paclos_questions(tmp_path):
    names, shares = ["ore_cations", "lubm1_dept0", "owl2bench_el1"], []
    with tarfile.open(ONTOLOGIES) as archive:
        for name in names:
            (tmp_path / f"{name}.ofn").write_bytes(
                archive.extractfile(f"ontologies/{name}/el.ofn").read()
            )
    for name, least in zip(names, (0.97, 0.97, 0.6), strict=True):
        task, config = benchmark.load(tmp_path / f"{name}.ofn"), lqac_jax.Learning()
        ours, theirs = benchmark.ours(task, config), benchmark.theirs(task, config)
        assert ours.precision == 1
        assert ours.recall >= max(least, theirs.recall - 0.001)
        shares.append(ours.questions / theirs.questions)
    assert np.mean(shares) <= 0.5


def test_an_ontology_of_iris_meets_data_in_plain_names(lqac, write):
    def ontology(name, prefix, body):
        return write(name, f"Prefix(:=<{prefix}>) Ontology({body})")

    known = "ClassAssertion(:Dog :rex) ClassAssertion(:Cat :tom) Declaration(Class(:Pet))"
    known += " ObjectPropertyAssertion(:fed :ann :tom) ObjectPropertyRange(:fed :Pet)"
    plain = ontology("plain.ofn", "urn:lqac:name#", known)
    whole = ontology("whole.ofn", "http://example.org/", "SubClassOf(:Dog :Pet)")
    small = ["--train_queries=1", "--eval_queries=1", "--holdout=0"]
    lqac("prepare", f"--ontology={plain}", *small, "--out=data")
    learn = ["learn", "--data=data", "--format=json"]
    by_data = json.loads(lqac(*learn, "--oracle=data", f"--truth={whole}", "--out=a.owl"))
    assert by_data["evaluation"]["known"]["micro_recall"] == 0.75
    by_reasoner = json.loads(lqac(*learn, f"--oracle=reasoner:{whole}", "--out=b.owl"))
    assert [by_reasoner["evaluation"][key]["answers"] for key in ("known", "learned")] == [3, 4]
