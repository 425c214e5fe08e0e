"""Tables, GAF files, aliases and ontologies together."""

import pytest
from test_ontologies import FORMATS, said, turtle

from lqac_data import Sources, Table, assembly
from lqac_jax import InputError, iris, load_dataset
from lqac_jobs import cli

GO = """format-version: 1.2
[Term]
id: GO:1
name: nucleus
alt_id: GO:9
disjoint_from: GO:4
[Term]
id: GO:2
name: nucleolus
relationship: part_of GO:1
[Term]
id: GO:3
is_a: GO:2
is_a: GO:5
[Term]
id: GO:6
intersection_of: GO:5
intersection_of: part_of GO:1
[Term]
id: GO:8
is_obsolete: true
[Typedef]
id: part_of
xref: BFO:0000050
"""


def gaf(*rows):
    """From (accession, symbol, synonyms, term[, evidence[, qualifier]])."""

    def line(accession, symbol, synonyms, term, evidence="IDA", qualifier="located_in"):
        cells = "DB", accession, symbol, qualifier, term, "PMID:1", evidence, "", "C", "", synonyms
        return "\t".join(cells) + "\tprotein\ttaxon:1\t20200101\tDB\t\t\n"

    return "!gaf-version: 2.2\n" + "".join(line(*row) for row in rows)


def load(**sources):
    assembled = assembly.assemble(Sources(**sources))
    return assembled.kb, " ".join(assembled.notes)


def types(kb):
    entities, _, concepts = (names.ids for names in kb.names)
    pairs = zip(*kb.entailed_types.nonzero(), strict=True)
    return {(entities[entity], concepts[concept]) for entity, concept in pairs}


@pytest.mark.parametrize(
    "term", ["GO:2", f"{iris.OBO}GO_2", f"<{iris.OBO}GO_2>", "obo:GO_2"], ids=str
)
def test_a_table_joins_an_ontology_however_it_spells_a_name(term, write):
    kb, _ = load(
        facts=write("f", "b\tpart_of\ta\n"),
        types=write("t", f"a\t{term}\nb\tGO:9\nb\tGO:8\n"),
        labels=write("l", "GO:2\tmy label\n"),
        ontology=write("go.obo", GO),
    )
    kept = "GO:2" if term.startswith("obo:") else term
    assert {"b BFO:0000050 a", f"a Type {kept}", f"GO:3 SubClassOf {kept}"} < said(kb)
    assert types(kb) == {("a", kept), ("b", "GO:1")}
    assert kb.num_concepts == 6
    assert kb.names.concepts.labels[kb.names.concepts.resolve("nucleolus")] == "my label"


def test_axioms_take_the_tables_spelling_and_a_base_keeps_its_numbers(write):
    base, _ = load(facts=write("f", "z\t<http://e.org/r>\t<http://e.org/b>\ne:c\tknows\tz\n"))
    content = "@prefix e: <http://e.org/> . e:r rdfs:domain :Person . e:b :knows :a, e:c ."
    kb = assembly.assemble(Sources(ontology=write("a.ttl", turtle(content))), base=base).kb
    assert kb.names.entities.ids == ["<http://e.org/b>", "http://e.org/c", "z", "a"]
    assert types(kb) == {("z", "Person")}


def test_a_plain_name_is_the_one_iri_that_ends_in_it(write):
    content = """@prefix e: <http://e.org/> . @prefix o: <http://other.org/> .
        e:owns rdfs:range e:Pet . e:ann a e:Person . e:7 a e:Lucky .
        e:rex a e:Dog . o:rex a e:King . e:bo a e:Person . <AC%2FDC> a e:Band ."""
    facts = "ann\towns\trex\n7\towns\tbo\nDC\towns\thttp://e.org/bo\n"
    kb, notes = load(facts=write("f", facts), ontology=write("a.ttl", turtle(content)))
    assert {"e:ann e:owns rex", "7 e:owns bo", "DC e:owns e:bo"} < {
        row.replace("http://e.org/", "e:") for row in said(kb)
    }
    assert ("rex", "http://e.org/Pet") in types(kb)
    assert kb.names.relations.labels == ["owns"]
    assert "last parts of IRIs 2" in notes


def test_same_as_joins_a_table_to_a_dump_and_any_name_can_be_asked(write):
    content = """@prefix e: <http://e.org/> . @prefix o: <http://other.org/> .
        o:Q1 a :City ; rdfs:label "Big Apple" ; owl:sameAs e:NYC, o:Gotham ."""
    facts = write("f", "ann\tin\t<http://e.org/NYC>\n")
    kb, _ = load(facts=facts, ontology=write("a.ttl", turtle(content)))
    assert types(kb) == {("<http://e.org/NYC>", "City")}
    assert kb.names.entities.labels == ["Big Apple", "ann"]
    for name in ("NYC", "o:Q1", "Gotham", "http://other.org/Gotham"):
        assert kb.names.entities.resolve(name) == 0


def test_ids_of_any_letter_case_join_an_obo_file(write):
    kb, _ = load(
        types=[write("t", "a\tex:dog\n"), write("a.gaf", gaf(("P", "p", "", "WBbt:1")))],
        ontology=write("a.obo", "[Term]\nid: ex:dog\nis_a: X:1\n[Term]\nid: WBbt:1\nis_a: X:1\n"),
    )
    assert {("a", "X:1"), ("DB:P", "X:1")} < types(kb)
    assert kb.num_concepts == 3


def test_part_of_leaves_the_axioms_of_other_name_spaces_alone(write):
    content = """@prefix e: <http://e.org/> . @prefix o: <http://other.org/> .
        e:Hand rdfs:subClassOf [ owl:onProperty e:part_of ; owl:someValuesFrom e:Arm ] .
        :r rdfs:range o:Gene . :a :r :b . :a a e:Hand ."""
    kb, _ = load(ontology=write("a.ttl", turtle(content)), part_of=True)
    assert {("a", "http://e.org/Arm"), ("b", "http://other.org/Gene")} < types(kb)


def test_min_degree_keeps_a_relation_that_only_axioms_fill(write):
    content = turtle(":r owl:inverseOf :s . :a :r :b . :b :r :a, :c .")
    kb = assembly.assemble(Sources(ontology=write("a.ttl", content)), min_degree=2).kb
    assert kb.entailed("facts").tolist() == [[0, 1, 1], [1, 1, 0]]


def test_a_first_row_that_only_the_ontology_knows_is_data(write):
    rows = "a\tGO:1\n" + "".join(f"{name}\tGO:2\n" for name in "bcd")
    assert len(load(types=write("t", rows), ontology=write("go.obo", GO))[0].types) == 4


def test_rdf_files_can_be_the_splits(write):
    files = {
        role: write(f"{role}.txt", f"<a:{role}> <a:r> <a:b> .\n")
        for role in ("facts", "valid", "test")
    }
    assert assembly.assemble(Sources(**files)).fact_splits.tolist() == [0, 2, 1]


@pytest.mark.parametrize(
    ("evidence", "terms"),
    [((), "123"), (["-IEA"], "13"), (["experimental"], "1"), (["iea", "TAS"], "23")],
)
def test_evidence_codes_filter_and_not_or_nd_never_pass(evidence, terms, write):
    content = gaf(
        *(("P", "p", "", f"GO:{n}", code) for n, code in enumerate(["ND", "IDA", "IEA", "TAS"])),
        *(("P", "p", "", "GO:4", "IDA", word) for word in ("NOT", "NOT|enables", "not|part_of")),
    )
    kb, notes = load(types=write("annotations.txt", content), evidence=evidence)
    assert types(kb) == {("DB:P", f"GO:{term}") for term in terms}
    assert "evidence ND 1" in notes
    assert "NOT 3" in notes


def test_gaf_mistakes(write):
    path = write("a.gaf", gaf(("P", "p", "", "GO:1")) + "DB\tQ\tq\tGO:1\n")
    with pytest.raises(InputError, match=r"line 3: .*--skip_bad_lines"):
        load(types=path)
    assert "bad lines 1" in load(types=path, skip_bad_lines=True)[1]
    for code in ("ND", "IDB"):
        with pytest.raises(InputError, match="evidence takes"):
            load(types=path, evidence=[code])


@pytest.mark.parametrize(("part_of", "terms"), [(False, "23456"), (True, "123456")])
def test_annotations_follow_the_classified_terms_and_never_clash(part_of, terms, write):
    rows = [("P", "p", "", "GO:3"), ("P", "p", "", "GO:4")]
    rows += [("Q", "q", "", "GO:2"), ("Q", "q", "", "GO:5")]
    kb, _ = load(types=write("a.gaf", gaf(*rows)), ontology=write("go.obo", GO), part_of=part_of)
    assert {term for entity, term in types(kb) if entity == "DB:P"} == {f"GO:{n}" for n in terms}
    assert ("DB:Q", "GO:6") not in types(kb)
    assert not len(kb.reasoner.clashes())


def test_an_ambiguous_alias_never_merges_two_entities(write):
    kb, notes = load(
        facts=write("f", "a\tr\tb\nfirst\tr\tboth\nb\tr\tc\n"),
        aliases=write("al", "a\tfirst\na\tboth\nb\tboth\na\tb\n"),
    )
    assert said(kb) == {"a r b", "a r both", "b r c"}
    assert kb.names.entities.resolve("first") == 0
    assert "joined by them: 1; ambiguous and kept apart: 1, such as 'both'" in notes


def test_gene_products_join_by_accession_symbol_or_synonym_unless_in_doubt(write):
    products = {
        ("P1", "one", ""): "s1",  # The accession is an alias,
        ("s2", "two", ""): "s2",  # or an entity.
        ("P3", "s3", ""): "s3",
        ("P4", "four", "s3|orf4"): "s4",  # Another's symbol is no evidence.
        ("P56", "five", ""): "s5",  # An ambiguous accession, which the symbol settles,
        ("P65", "s7", ""): "DB:P65",  # or contradicts.
        ("P7", "seven", "s6|s2"): "DB:P7",
        ("P8", "s8", ""): "DB:P8",  # Two with one symbol.
        ("P9", "s8", ""): "DB:P9",
        ("P10", "ten", "s1"): "DB:P10",  # Taken by accession.
        ("P11", "eleven", ""): "DB:P11",
    }
    rows = [(*names, f"GO:{number}") for number, names in enumerate(products)]
    kb, notes = load(
        facts=write("f", "".join(f"s{n}\tr\ts{n + 1}\n" for n in range(1, 8))),
        types=write("a.gaf", gaf(*rows)),
        aliases=write("al", "s1,P1\ns4,orf4\ns5,P56\ns6,P56\ns5,five\ns5,P65\ns6,P65\n"),
    )
    assert types(kb) == {(name, f"GO:{n}") for n, name in enumerate(products.values())}
    assert kb.names.entities.labels[kb.names.entities.resolve("P1")] == "one"
    assert "5 of 11 (by accession 2, by symbol 1, by synonym or alias 2, ambiguous" in notes


def test_a_biologists_files_on_the_command_line(write, tmp_path, capsys):
    links = "protein1 protein2 combined_score\n"
    links += "".join(f"9.s{n} 9.s{(n + 1) % 9} {100 * n}\n" for n in range(9))
    annotations = gaf(("P", "CDC1", "", "GO:2"), ("P", "CDC1", "", "GO:4", "IEA"))
    aliases = "id,alias,source\n9.s4,P,UniProt"
    words = [
        f"--facts={write('links.txt', links)}",
        f"--types={write('a.gaf', annotations)}",
        f"--aliases={write('aliases.txt', aliases)}",
        f"--ontology={write('go.obo', GO)}",
        *("--min_score=400", "--part_of", "--evidence=-IEA", "--train_queries=1"),
        *("--eval_queries=1", f"--out={tmp_path / 'data'}"),
    ]
    assert cli.dispatch(["prepare", *words]) == 1
    assert "--relation=NAME" in capsys.readouterr().err
    assert cli.dispatch(["prepare", *words, "--relation=RO:0002436"]) == 0
    assert "400 or more: 5; left out: 4" in capsys.readouterr().err
    kb = load_dataset(tmp_path / "data").knowledge.whole
    assert "9.s8 RO:0002436 9.s0" in said(kb)
    assert types(kb) == {("9.s4", "GO:1"), ("9.s4", "GO:2")}
    assert kb.names.concepts.resolve("obo:GO_1") == kb.names.concepts.resolve("GO:9")
    assert cli.dispatch(["prepare", words[3], words[-1]]) == 1
    assert "no facts between entities" in capsys.readouterr().err


@pytest.mark.skipif(not FORMATS.exists(), reason="needs ../shared/data")
def test_files_as_their_publishers_write_them():
    kb, notes = load(
        facts=[
            FORMATS / "4932.protein.actions.v11.0.head.txt",
            Table(FORMATS / "4932.protein.physical.links.v12.0.head.txt", relation="near"),
        ],
        labels=FORMATS / "4932.protein.info.v12.0.head.txt",
        types=[FORMATS / "goa_yeast.gaf", FORMATS / "test-qualifiers-2.2.gaf"],
        ontology=FORMATS / "goslim_yeast.owl",
    )
    assert {"4932.Q0045 binding 4932.Q0050", "4932.Q0045 near 4932.YGR222W"} < said(kb)
    assert kb.names.entities.ids[kb.names.entities.resolve("COX1")] == "4932.Q0045"
    assert "MGI:88276 Type GO:1904948" in said(kb)
    assert "annotations 7; left out: NOT 2" in notes
