"""Compares with ELK 0.6.0's answers on six ontologies, and with its conformance files."""

import pathlib
import re
import tarfile

import naive_reasoner as naive
import pytest

from lqac_data import assembly, settings
from lqac_jax import Concept, Some, axioms, entities, iris, reasoning

ARCHIVE = pathlib.Path(__file__).parents[2] / "shared/data/ontologies.tar.xz"
NAMES = ["ore_cations", "ore_tcell", "lubm1_dept0", "owl2bench_el1", "galen", "go_extract"]
# Conformance inputs whose answers need a construct that is not supported.
BEYOND = {
    "different individuals, or equality that is entailed": [
        "InconsistentDifferentSameIndividual.taxonomy",
        "InconsistentManyDifferentSameIndividual.taxonomy",
        "HasValue.classquery",
    ],
    "the top or bottom property": [
        "TopObjectProperty.taxonomy",
        "BottomObjectProperty.taxonomy",
        "InconsistentProperties.entailed",
    ],
    "data values, self, or `not` on the left and `or` on the right": [
        f"Structural{construct}{axiom}.taxonomy"
        for construct in ("DataHasValue", "HasSelf", "Negation", "Disjunction")
        for axiom in ("Equivalence", "Inclusion")
    ],
    "a choice or `only` as a premise": [
        "Disjunctions.classquery",
        "OneOf.classquery",
        "UnsupportedQueryIndexing.classquery",
    ],
}

pytestmark = pytest.mark.skipif(not ARCHIVE.exists(), reason="The ontologies are not at hand.")


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("corpus")
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(folder, filter="data")
    for path in (folder / "ontologies/elk_conformance").rglob("*/*.*"):
        if path.suffix != ".owl":  # Some of ELK's answer files name themselves by an illegal IRI.
            path.write_text(re.sub(r"Ontology\(<.*?>", "Ontology(", path.read_text()))
    return folder / "ontologies"


def read(path):
    return assembly.assemble(settings.Sources(ontology=path)).kb


def lines(*paths):
    return sorted(line for path in paths for line in path.read_text().splitlines())


@pytest.mark.parametrize("name", NAMES)
def test_the_core_gives_elks_answers_and_the_original_no_fewer(name, corpus, tmp_path):
    folder = corpus / name
    kb = read(folder / "el.ofn")
    expected = {
        table: lines(*folder.glob(f"el.{table}*.tsv")) for table in ("subsumptions", "types")
    }
    reasoning.write_entailments(kb, tmp_path)
    assert {table: lines(tmp_path / f"{table}.tsv") for table in expected} == expected
    if (folder / "queries.tsv").exists():
        found = []
        for line in (folder / "queries.tsv").read_text().splitlines():
            *premises, conclusion = (Concept(iris.from_iri(iri)) for iri in line.split("\t"))
            found.append(not kb.reasoner.closure(premises).isdisjoint([conclusion, axioms.NOTHING]))
        assert found == [bit == "1" for bit in (folder / "queries.elk.txt").read_text().split()]
    if name != "galen":
        reasoning.write_entailments(read(next(folder.glob("original.ow*"))), tmp_path)
        for table, rows in expected.items():
            assert set(lines(tmp_path / f"{table}.tsv")) >= set(rows)


def inclusions(axiom):
    match axiom:
        case axioms.SubClassOf(sub, sup):
            return [(sub, sup)]
        case axioms.Equivalent(operands):
            return [(one, other) for one in operands for other in operands]
        case axioms.Disjoint(operands):
            return [(a & b, axioms.NOTHING) for i, a in enumerate(operands) for b in operands[:i]]
        case axioms.Domain(relation, concept):
            return [(Some(relation, axioms.THING), concept)]
        case axioms.SubPropertyOf((first, second), sup):
            return [(Some(first, Some(second, Concept("new"))), Some(sup, Concept("new")))]
    raise AssertionError(axiom)


def holds(kb, stated):
    """Whether `kb` entails all that the knowledge base `stated` says."""
    pairs = [pair for axiom in naive.as_axioms(stated) for pair in inclusions(axiom)]
    return len(kb.reasoner.clashes()) > 0 or all(kb.reasoner.entails(*pair) for pair in pairs)


def same_taxonomy(kb, path):
    """Closes ELK's direct subclasses and types naively, and compares every pair."""
    classes = [axioms.THING, *map(Concept, kb.names.concepts.ids)]
    members = [*(entities(name) for name in kb.names.entities.ids if "instance" in path.suffix)]
    supposed = [axioms.SubClassOf(entities(str(own)), own) for own in classes]
    elements = [*map(str, classes), *kb.names.entities.ids]
    model = naive.Model([*naive.as_axioms(read(path)), *supposed], elements)
    empty = model.answers(axioms.NOTHING)
    try:
        kb.reasoner.check()
    except reasoning.Inconsistent:
        return str(axioms.THING) in empty
    return all(
        kb.reasoner.entails(sub, sup) == (element in empty | model.answers(sup))
        for element, sub in [
            *((str(own), own) for own in classes),
            *((own.names[0], own) for own in members),
        ]
        for sup in (*classes, axioms.NOTHING)
    )


def same_property_taxonomy(kb, path):
    names = kb.names.relations.ids
    supposed = [axioms.SubClassOf(entities(name), Some(name, entities("end"))) for name in names]
    model = naive.Model([*read(path).ontology, *supposed], [*names, "end"])
    return all(
        kb.implied_relations[2 * i, 2 * j] == ((sub, "end") in model.edges[sup])
        for i, sub in enumerate(names)
        for j, sup in enumerate(names)
    )


def terms(path, level):
    """A file's prefixes, its body, and the axioms (level 0) or their class expressions (1)."""
    head, body = re.sub(r"(?m)^\s*#.*", "", path.read_text()).split("Ontology(")
    found, starts = [], []
    for token in re.finditer(r"\w*\(|\)", body):
        if token[0] != ")":
            starts.append(token.start())
        elif starts:
            start = starts.pop()
            if len(starts) == level:
                found.append(body[start : token.end()])
    return head, body.rpartition(")")[0], found


def read_text(head, body, folder):
    (folder / "part.ofn").write_text(f"{head}Ontology({body})")
    return read(folder / "part.ofn")


def same_query_answers(kb, path, folder):
    """ELK gives what is directly above and below each query. We must have those and no others."""
    head, body, texts = terms(path, 1)
    classes = [axioms.THING, axioms.NOTHING, *map(Concept, kb.names.concepts.ids)]
    others, name = [*classes, *map(entities, kb.names.entities.ids)], Concept("urn:query")
    for text in dict.fromkeys(own for own in texts if own.startswith("Object")):
        stated = naive.as_axioms(read_text(head, body.replace(text, "<urn:query>"), folder))
        pairs = [pair for axiom in stated for pair in inclusions(axiom) if pair[0] != pair[1]]
        above = {sup for sub, sup in pairs if sub == name} | {axioms.THING}
        below = {sub for sub, sup in pairs if sup == name} | {axioms.NOTHING}
        wrapped = f"SubClassOf(ObjectSomeValuesFrom(<urn:r> {text}) <urn:query>)"
        if not (ontology := read_text(head, wrapped, folder).ontology):
            return False
        asked = reasoning.Reasoner(kb, watched=[query := ontology[0].sub.filler])
        if len(asked.clashes()):
            return axioms.THING in below
        if any(
            asked.entails(own, query) != any(asked.entails(own, low) for low in below)
            for own in others
        ):
            return False
        if not axioms.is_consequence(query):  # Nothing can be concluded from a choice.
            return False
        if any(
            asked.entails(query, own) != any(asked.entails(up, own) for up in above)
            for own in classes
        ):
            return False
    return True


def test_elks_conformance_inputs(corpus, tmp_path):
    root, results = corpus / "elk_conformance", {}
    for path in sorted(root.rglob("*.*")):
        if path.suffix in (".taxonomy", ".instancetaxonomy"):
            results[path] = same_taxonomy(read(path.with_suffix(".owl")), path)
        elif path.suffix == ".propertytaxonomy" and not re.search(
            "owl:(top|bottom)", path.read_text()
        ):
            results[path] = same_property_taxonomy(read(path.with_suffix(".owl")), path)
        elif path.suffix == ".classquery":
            results[path] = same_query_answers(read(path.with_suffix(".owl")), path, tmp_path)
        elif path.suffix in (".entailed", ".notentailed"):
            kb = read(path.with_suffix(".owl"))
            head, _, texts = terms(path, 0)
            asked = [read_text(head, text, tmp_path) for text in texts]
            asked = [own for own in asked if naive.as_axioms(own)]
            if not asked:
                continue
            results[path] = all(holds(kb, own) == (path.suffix == ".entailed") for own in asked)
    assert len(results) == 125
    differing = [path.name for path, agrees in results.items() if not agrees]
    assert sorted(differing) == sorted(name for names in BEYOND.values() for name in names)
