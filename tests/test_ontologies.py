import bz2
import gzip
import http.server
import lzma
import pathlib
import threading

import pyhornedowl
import pyoxigraph
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lqac_data import Sources, assembly, ontologies
from lqac_data.ontologies import triples, weakening
from lqac_jax import InputError, axioms, expressions

FORMATS = pathlib.Path(__file__).parents[2] / "shared/data/formats"
# Under this prefix, `:Dog` is the plain name `Dog`.
PREFIXES = {
    "": "urn:lqac:name#",
    "owl": "http://www.w3.org/2002/07/owl#",
    "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
    "rdfs": "http://www.w3.org/2000/01/rdf-schema#",
    "xsd": "http://www.w3.org/2001/XMLSchema#",
    "oio": "http://www.geneontology.org/formats/oboInOwl#",
}
RDF_XML = f'<rdf:RDF xmlns:rdf="{PREFIXES["rdf"]}" xmlns:e="http://e.org/">{{}}</rdf:RDF>'


def turtle(body):
    return "".join(f"@prefix {key}: <{iri}> .\n" for key, iri in PREFIXES.items()) + body


def functional(body):
    prefixes = "".join(f"Prefix({key}:=<{iri}>)\n" for key, iri in PREFIXES.items())
    return f"# Pets\n{prefixes}Ontology(\n{body}\n)"


PETS_FUNCTIONAL = functional("""
Declaration(Class(:Stone)) Declaration(Class(:Dog)) Declaration(Class(:Cat))
Declaration(Class(:Owner)) Declaration(Class(:Person)) Declaration(Class(:Pet))
Declaration(ObjectProperty(:owns)) Declaration(ObjectProperty(:has))
Declaration(ObjectProperty(:ownedBy)) Declaration(ObjectProperty(:knows))
Declaration(NamedIndividual(:ann)) Declaration(NamedIndividual(:rex))
Declaration(Class(:Dodo)) AnnotationAssertion(owl:deprecated :Dodo "true"^^xsd:boolean)
SubClassOf(:Dog :Pet) SubClassOf(:Pet ObjectSomeValuesFrom(:ownedBy :Person))
EquivalentClasses(:Owner ObjectIntersectionOf(:Person ObjectSomeValuesFrom(:owns :Pet)))
DisjointClasses(:Dog :Cat) SubObjectPropertyOf(:owns :has) TransitiveObjectProperty(:has)
SubObjectPropertyOf(ObjectPropertyChain(:knows :owns) :knows) SymmetricObjectProperty(:knows)
InverseObjectProperties(:owns :ownedBy) ObjectPropertyDomain(:owns :Person)
ObjectPropertyRange(:owns :Pet) ClassAssertion(:Dog :rex) ObjectPropertyAssertion(:owns :ann :rex)
AnnotationAssertion(rdfs:label :Dog "a \\"good\\" dög")
AnnotationAssertion(oio:hasExactSynonym :Dog "hound")
""")
PETS_TURTLE = turtle("""
:Stone a owl:Class . :Dodo a owl:Class ; owl:deprecated true .
:Dog rdfs:subClassOf :Pet ; owl:disjointWith :Cat ; rdfs:label "a \\"good\\" d\\u00f6g"@en ;
    oio:hasExactSynonym "hound" ; rdfs:comment "Barks." ; rdfs:seeAlso <http://e.org/dogs> .
:Pet rdfs:subClassOf [ a owl:Restriction ; owl:onProperty :ownedBy ; owl:someValuesFrom :Person ] .
:Owner owl:intersectionOf ( :Person [ owl:onProperty :owns ; owl:someValuesFrom :Pet ] ) .
:owns a owl:ObjectProperty ; rdfs:subPropertyOf :has ; owl:inverseOf :ownedBy ;
    rdfs:domain :Person ; rdfs:range :Pet .
:has a owl:TransitiveProperty .
:knows a owl:SymmetricProperty ; owl:propertyChainAxiom ( :knows :owns ) .
:rex a :Dog, owl:NamedIndividual . :ann :owns :rex ; :age 40 .
[] a owl:Axiom ; owl:annotatedSource :Dog ; owl:annotatedProperty rdfs:subClassOf ;
    owl:annotatedTarget :Pet ; :source :book .
""")
PETS_OBO = """format-version: 1.2
date: last Tuesday

[Term]
id: Stone
[Term]
id: Dodo
is_obsolete: true
is_a: Pet

[Term]
id: Dog
name: a "good" dög ! a comment
synonym: "hound" EXACT []
synonym: "animal" BROAD []
creation_date: 31/02/2020
is_a: Pet {source="a ! book"} ! pet
disjoint_from: Cat

[Term]
id: Pet
relationship: ownedBy Person

[Term]
id: Owner
intersection_of: Person
intersection_of: owns Pet

[Typedef]
id: owns
is_a: has
inverse_of: ownedBy
domain: Person
range: Pet

[Typedef]
id: has
is_transitive: true
is_symmetric: false

[Typedef]
id: knows
is_symmetric: true
transitive_over: owns

[Instance]
id: rex
instance_of: Dog

[Instance]
id: ann
relationship: owns rex
"""
PETS = {
    "ann owns rex",
    "rex Type Dog",
    "Dog SubClassOf Pet",
    "Pet SubClassOf ownedBy some Person",
    "Owner EquivalentTo Person and (owns some Pet)",
    "Cat DisjointWith Dog",
    "owns SubPropertyOf has",
    "Transitive: has",
    "knows o owns SubPropertyOf knows",
    "Symmetric: knows",
    "ownedBy InverseOf owns",
    "owns Domain Person",
    "owns Range Pet",
}


def _as_rdf(name):
    quads = pyoxigraph.parse(PETS_TURTLE, pyoxigraph.RdfFormat.TURTLE)
    form = getattr(pyoxigraph.RdfFormat, name)
    graph = pyoxigraph.NamedNode("http://e.org/graph") if form.supports_datasets else None
    return pyoxigraph.serialize((pyoxigraph.Quad(*q.triple, graph) for q in quads), format=form)


def _as_owl(name):
    return pyhornedowl.open_ontology_from_string(PETS_FUNCTIONAL, "ofn").save_to_string(name)


SAVED = {
    "ofn": PETS_FUNCTIONAL.encode(),
    "ttl": PETS_TURTLE.encode(),
    "obo": PETS_OBO.encode(),
    "owx": _as_owl("owx").encode(),
    "omn": _as_owl("omn").encode(),
    "rdf": _as_rdf("RDF_XML"),
    "nt": _as_rdf("N_TRIPLES"),
    "nq": _as_rdf("N_QUADS"),
    "trig": _as_rdf("TRIG"),
    "jsonld": _as_rdf("JSON_LD"),
}


def said(kb):
    """Every row and axiom of a knowledge base, as text."""
    entities, relations, concepts = (names.ids for names in kb.names)
    return {
        *(f"{entities[h]} {relations[r]} {entities[t]}" for h, r, t in kb.facts),
        *(f"{entities[entity]} Type {concepts[concept]}" for entity, concept in kb.types),
        *(f"{concepts[sub]} SubClassOf {concepts[sup]}" for sub, sup in kb.hierarchy.rows),
        *map(str, kb.ontology),
    }


def load(*paths, **options):
    assembled = assembly.assemble(Sources(ontology=paths, **options))
    assert all(map(axioms.is_supported, assembled.kb.ontology))
    return assembled.kb, " ".join(assembled.notes)


@pytest.mark.parametrize("suffix", SAVED)
def test_one_ontology_in_each_format_gives_one_result(suffix, write):
    content = SAVED[suffix]
    files = [
        write(f"a.{suffix}", content),
        write(f"b.{suffix.upper()}.gz", gzip.compress(content)),
        write(f"c.{suffix}.bz2", bz2.compress(b"\xef\xbb\xbf" + content.replace(b"\n", b"\r\n"))),
    ]
    if suffix != "trig":
        files.append(write("d.owl.xz", lzma.compress(content)))
        files.append(write("misnamed.obo", content))
    for path in files:
        kb, _ = load(path)
        assert said(kb) == PETS
        assert kb.names.entities.ids == ["ann", "rex"]
        assert kb.names.relations.ids == ["has", "knows", "ownedBy", "owns"]
        assert kb.names.concepts.ids == ["Cat", "Dog", "Owner", "Person", "Pet", "Stone"]
        assert kb.names.concepts.labels[1] == 'a "good" dög'
        assert kb.names.concepts.synonyms == [(1, "hound")]


def test_all_formats_at_once_and_under_any_flag(write):
    paths = [write(f"a.{suffix}", content) for suffix, content in SAVED.items()]
    kb = assembly.assemble(Sources(facts=paths[:4], types=paths[4:7], subclass=paths[7:])).kb
    assert said(kb) == PETS
    assert len(kb.ontology) == len(PETS) - 3


@pytest.mark.parametrize(
    ("axiom", "graph", "kept", "account"),
    [
        (
            "SubClassOf(:A ObjectUnionOf(:B :C))",
            ":A rdfs:subClassOf [ owl:unionOf (:B :C) ] .",
            [],
            "Left out of the ontology: ObjectUnionOf 1.",
        ),
        (
            "EquivalentClasses(:A ObjectUnionOf(:B :C))",
            ":A owl:equivalentClass [ owl:unionOf (:B :C) ] .",
            ["B SubClassOf A", "C SubClassOf A"],
            "is sound: ObjectUnionOf 1.",
        ),
        (
            "EquivalentClasses(:A ObjectIntersectionOf(:B ObjectMinCardinality(2 :r :C)))",
            ":A owl:intersectionOf (:B [ owl:onProperty :r ; owl:minQualifiedCardinality 2 ;"
            "owl:onClass :C ]) .",
            ["A SubClassOf B", "A SubClassOf r some C"],
            "is sound: cardinalities 1.",
        ),
        (
            "SubClassOf(:A ObjectMaxCardinality(1 :r)) SubClassOf(:A ObjectAllValuesFrom(:r :B))",
            ":A rdfs:subClassOf [ owl:onProperty :r ; owl:maxCardinality 1 ],"
            "[ owl:onProperty :r ; owl:allValuesFrom :B ] .",
            [],
            "Left out of the ontology: ObjectAllValuesFrom 1, cardinalities 1.",
        ),
        (
            'EquivalentClasses(:A ObjectIntersectionOf(:B DataHasValue(:d "1")))',
            ':A owl:intersectionOf (:B [ owl:onProperty :d ; owl:hasValue "1" ]) .',
            ["A SubClassOf B"],
            "is sound: data restrictions 1.",
        ),
        (
            "DisjointUnion(:A :B :C) DisjointClasses(:A :D :E)",
            ":A owl:disjointUnionOf (:B :C) . [] a owl:AllDisjointClasses; owl:members (:E :D :A).",
            ["B SubClassOf A", "C SubClassOf A", "B DisjointWith C", "DisjointClasses: A, D, E"],
            "is sound: ObjectUnionOf 1.",
        ),
        (
            "SubClassOf(:A ObjectComplementOf(:B)) DifferentIndividuals(:a :b)",
            ":A rdfs:subClassOf [ owl:complementOf :B ] . :a owl:differentFrom :b .",
            ["A DisjointWith B"],
            "Left out of the ontology: DifferentIndividuals 1.",
        ),
        (
            "SameIndividual(_:x :b :c) SameIndividual(:c :a) SameIndividual(:y :z)"
            " ClassAssertion(:A :b) ObjectPropertyAssertion(:r :a :d)",
            "[] owl:sameAs :b . :c owl:sameAs :b, :a . :y owl:sameAs :z . :b a :A . :a :r :d .",
            ["a Type A", "a r d", "a SameAs b"],
            "another entity 1, kept as names that can be asked 2, left out for naming no entity 2",
        ),
        (
            'SubClassOf(Annotation(rdfs:comment "5% :a%20b") :New%20York :B) # :c%20d',
            ":New%20York rdfs:subClassOf :B . [] a owl:Axiom ; owl:annotatedTarget :B .",
            ["New York SubClassOf B"],
            "Left out of the ontology: annotations 1.",
        ),
        (
            "DataPropertyRange(:d rdf:XMLLiteral)"
            ' DataPropertyRange(:e DatatypeRestriction(xsd:int xsd:minInclusive "1"))',
            ":d rdfs:range rdf:XMLLiteral . :e rdfs:range [ a rdfs:Datatype ;"
            "owl:onDatatype xsd:int ; owl:withRestrictions ([ xsd:minInclusive 1 ]) ] .",
            [],
            "Left out of the ontology: data property axioms 2.",
        ),
        (
            "ClassAssertion(ObjectIntersectionOf(:A ObjectHasValue(ObjectInverseOf(:r) :b)"
            ' ObjectSomeValuesFrom(:r :B)) :a) DataPropertyAssertion(:d :a "1")',
            ":a :d 1 ; a [ owl:intersectionOf (:A [ owl:onProperty [ owl:inverseOf :r ] ;"
            "owl:hasValue :b ] [ owl:onProperty :r ; owl:someValuesFrom :B ]) ] .",
            ["a Type A", "b r a", "a Type r some B"],
            "Left out of the ontology: literal values 1.",
        ),
        (
            "EquivalentObjectProperties(:r ObjectInverseOf(:s)) ReflexiveObjectProperty(:r)"
            " FunctionalObjectProperty(:r) DataPropertyRange(:d xsd:int)",
            ":r owl:equivalentProperty [ owl:inverseOf :s ] ; a owl:FunctionalProperty,"
            "owl:ReflexiveProperty . :d rdfs:range xsd:int .",
            ["r InverseOf s", "Reflexive: r"],
            "Left out of the ontology: FunctionalObjectProperty 1, data property axioms 1.",
        ),
    ],
)
def test_what_is_sound_is_kept_and_the_rest_is_counted(axiom, graph, kept, account, write):
    for path in (write("a.owl", functional(axiom)), write("b.owl", turtle(graph))):
        kb, notes = load(path)
        assert said(kb) == set(kept)
        assert account in notes


ELEMENTS = frozenset(range(3))
SUBSETS = st.frozensets(st.sampled_from(sorted(ELEMENTS)))
EXPRESSIONS = st.recursive(
    st.sampled_from([*map(expressions.Concept, "AB"), expressions.entities("0", "1")]),
    lambda inner: st.one_of(
        st.builds(expressions.Not, inner),
        st.builds(expressions.And, st.tuples(inner, inner)),
        st.builds(expressions.Or, st.tuples(inner, inner)),
        st.builds(expressions.Some, st.just("r"), inner),
        st.builds(expressions.Only, st.just("r"), inner),
    ),
    max_leaves=6,
)


@given(EXPRESSIONS, SUBSETS, SUBSETS, st.tuples(SUBSETS, SUBSETS, SUBSETS))
def test_weakening_brackets_an_expression_in_every_model(whole, a, b, edges):
    named = {"A": a, "B": b, axioms.THING.name: ELEMENTS, axioms.NOTHING.name: frozenset()}

    def members(part):
        inner = list(map(members, part.children))
        match part:
            case expressions.Concept(name):
                return named[name]
            case expressions.OneOf(names):
                return frozenset(map(int, names))
            case expressions.Some():
                return frozenset(x for x in ELEMENTS if edges[x] & inner[0])
            case expressions.Only():
                return frozenset(x for x in ELEMENTS if edges[x] <= inner[0])
            case expressions.Not():
                return ELEMENTS - inner[0]
        is_union = isinstance(part, expressions.Or)
        return (frozenset.union if is_union else frozenset.intersection)(*inner)

    lost = []
    smaller, larger = weakening.subset(whole, lost), weakening.superset(whole, lost)
    assert members(smaller) <= members(whole) <= members(larger)
    assert axioms.is_supported(axioms.SubClassOf(smaller, larger))
    assert lost or smaller == whole == larger


def test_syntax_and_annotations_never_become_entities(write):
    schema = turtle(
        ":note a owl:AnnotationProperty . :r a rdf:Property, :Special . :A a owl:Class ."
    )
    data = turtle("""<http://e.org/o> a owl:Ontology ; :creator :ann .
        :A :inSubset :slim . :a a :A ; :note :x ; :r :b, [ a :A ] ; :authors ( :c :d ) .""")
    kb, notes = load(write("data.ttl", data), write("schema.ttl", schema))
    blank = kb.names.entities.ids[0]
    assert said(kb) == {"a Type A", "a r b", f"a r {blank}", f"{blank} Type A"}
    assert kb.num_entities == 3
    assert "annotations 4, lists and expressions as values 1" in notes


@pytest.mark.parametrize(
    "content",
    [
        "_:b0 <urn:lqac:name#r> <urn:lqac:name#a> .\n",
        functional("ObjectPropertyAssertion(:r _:b0 :a)"),
    ],
)
def test_the_blank_nodes_of_two_files_are_distinct(content, write):
    paths = write("a.owl", content), write("b.owl", content)
    kb, _ = load(*paths)
    assert (kb.num_entities, len(kb.facts)) == (3, 2)
    assert len(assembly.assemble(Sources(ontology=paths), base=kb).kb.facts) == 4


def test_the_english_label_is_shown_and_curies_can_be_asked(write):
    content = '@prefix e: <http://e.org/> . e:a e:r <b> ; rdfs:label "Zebra"@en-GB, "Aap"@nl .'
    names = load(write("a.ttl", turtle(content)))[0].names.entities
    assert names.labels == ["b", "Zebra"]
    assert {names.resolve(name) for name in ("e:a", "Aap", "a", "http://e.org/a")} == {1}
    body = '<e:A rdf:about="http://e.org/a"/><e:A rdf:about="http://other.org/a"/>'
    assert load(write("a.rdf", RDF_XML.format(body)))[0].names.entities.resolve("e:a") == 0


@pytest.mark.parametrize(
    "bad",
    [
        b"<http://e.org/a b> <http://e.org/r> <http://e.org/b> .",
        b"<a> <http://e.org/r> <http://e.org/b> .",
        b"<http://e.org/%zz> <http://e.org/r> <http://e.org/b> .",
        b"<http://e.org/a> <http://e.org/r> <http://e.org/b>",
        b'<http://e.org/a> <http://e.org/r> "open .',
        b'<http://e.org/a> <http://e.org/r> "caf\xe9" .',
    ],
)
def test_a_bad_line_is_named_or_skipped(bad, write, monkeypatch):
    monkeypatch.setattr(triples, "_CHUNK_BYTES", 500)
    lines = [f"_:a{n} <http://e.org/r>\t<http://e.org/{n}>. # fine".encode() for n in range(20)]
    lines += [f"<http://e.org/{n}> <http://e.org/r> <http://e.org/a> .".encode() for n in range(20)]
    path = write("a.nt", b"\n".join([*lines[:17], bad, *lines[17:33], bad, *lines[33:]]))
    with pytest.raises(InputError, match=r"a\.nt, line 18: .*--skip_bad_lines"):
        load(path)
    kb, notes = load(path, skip_bad_lines=True)
    assert len(kb.facts) == 40
    assert "bad lines skipped 2 (the first is line 18)" in notes


@given(
    st.text('a:/#%4[]@?é\\ u"<>.^-\t', max_size=12), st.sampled_from(["<h:{}>", "<h://{}>", '"{}"'])
)
def test_a_line_that_skips_the_parser_is_one_that_it_would_accept(text, form):
    line = f"<a:s> <a:p> {form.format(text)} .\n"
    if triples.pc.match_substring_regex([line], triples._PLAIN_LINE)[0].as_py():
        (quad,) = pyoxigraph.parse(line, pyoxigraph.RdfFormat.N_TRIPLES)
        assert f"{quad.triple} .\n" == line.replace("\t", "\\t")


@pytest.fixture
def server():
    class Recorder(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            self.send_error(404)

    requests = []
    with http.server.HTTPServer(("127.0.0.1", 0), Recorder) as own:
        threading.Thread(target=own.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{own.server_port}/other", requests
        own.shutdown()


def test_nothing_is_fetched(server, write):
    url, requests = server
    for content in (
        functional(f"Import(<{url}>)"),
        turtle(f"<http://e.org/o> a owl:Ontology ; owl:imports <{url}> ."),
        f"format-version: 1.2\nimport: {url}\n",
    ):
        path = write("a.owl", content)
        assert f"not fetched; give their files too if you need them: {url}." in load(path)[1]
        assert url not in load(path, write("b.ttl", turtle(f"<{url}> a owl:Ontology .")))[1]
    with pytest.raises(InputError, match="@context is remote"):
        load(write("a.jsonld", f'{{"@context": "{url}", "@id": "http://e.org/a"}}'))
    body = RDF_XML.format('<rdf:Description rdf:about="a"><e:r>&x;</e:r></rdf:Description>')
    for source in (url, write("secret", "hidden").as_uri()):
        with pytest.raises(InputError, match="external entity"):
            load(write("a.rdf", f'<!DOCTYPE rdf:RDF [<!ENTITY x SYSTEM "{source}">]>{body}'))
    assert not requests


def test_xml_entities_bases_and_encodings(write):
    content = f"""<?xml version="1.0" encoding="ISO-8859-1"?>
        <!DOCTYPE Ontology [ <!ENTITY e 'http://e.org/'> ]>
        <Ontology xmlns="{PREFIXES["owl"]}" xml:base="http://base.org/o" ontologyIRI="http://o.org">
        <SubClassOf><Class IRI="&e;café"/><Class IRI="#B"/></SubClassOf></Ontology>"""
    kb, _ = load(write("a.owl", content.encode("latin-1")))
    assert said(kb) == {"http://e.org/café SubClassOf http://base.org/o#B"}
    content = '<?xml version="1.0" encoding="ISO-8859-1"?>' + RDF_XML.format('<e:A rdf:about="a"/>')
    assert said(load(write("b.owl", content))[0]) == {"a Type http://e.org/A"}


@pytest.mark.parametrize(
    ("more", "count"),
    [("", 0), (',"age": [1, 2], "e:s": {"@id": "e:b c"}', 3)],
)
def test_what_json_ld_ignores_is_counted(more, count, write):
    content = '{"@context": {"e": "http://e.org/"}, "@id": "e:a", "e:r": {"@id": "e:b"}'
    kb, notes = load(write("a.jsonld", content + more + "}"))
    assert len(kb.facts) == 1
    assert (f"undefined key or illegal IRI {count}" in notes) if count else "Left" not in notes


LAUGHS = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(10))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.owl", "a\tr\tb\n", "does not start as an RDF, OWL or OBO file"),
        ("a.obo", "\n", "is empty"),
        ("a.ttl", gzip.compress(SAVED["ttl"]), "is compressed or an archive"),
        ("a.zip", b"PK\x03\x04\x14", "is compressed or an archive"),
        ("a.ttl", turtle(":a :r :b .\n:a :r\n:b :c ."), "line 9: not Turtle"),
        ("a.owl", functional("SubClassOf(:A)"), "line 9: not OWL functional syntax"),
        ("a.omn", "Ontology:\nClass: <a:b>\n Below: <a:c>", "line 3: not Manchester"),
        ("a.owl", SAVED["rdf"].rpartition(b"</rdf:RDF>")[0], "cut short"),
        ("a.nt.gz", gzip.compress(SAVED["nt"])[:-20], "Cannot read"),
        ("a.ttl.gz", gzip.compress(SAVED["ttl"])[:-20], "Cannot read"),
        ("a.obo", "[Term]\nid: A:1\nis_a A\n", "line 3: expected OBO"),
        ("a.obo", "[Term]\nid: A:1\nrelationship: A:2\n", "line 3: relationship takes 2"),
        ("a.obo", "\n[Term]\nname: a\n", "line 2: .* needs one id"),
        ("a.ofn", functional("ObjectComplementOf(" * 100_000), "nested more than"),
        (
            "a.rdf",
            f'<!DOCTYPE rdf:RDF [<!ENTITY e0 "{"ha" * 500}">{LAUGHS}]>' + RDF_XML.format("&e10;"),
            "amplification",
        ),
    ],
    ids=lambda value: value if len(value) < 40 and isinstance(value, str) else "",
)
def test_a_broken_file_is_refused_in_one_line(name, content, message, write):
    with pytest.raises(InputError, match=message) as caught:
        load(write(name, content))
    assert name in str(caught.value)
    assert "\n" not in str(caught.value)


def test_endless_or_incomplete_expressions_are_counted(write):
    content = turtle("""
        :A rdfs:subClassOf :B, [ owl:onProperty :r ], [ owl:unionOf _:list ], _:self .
        _:list rdf:first :C ; rdf:rest _:list . _:self owl:complementOf _:self .""")
    kb, notes = load(write("a.ttl", content))
    assert said(kb) == {"A SubClassOf B"}
    assert "malformed OWL 2" in notes


def test_obo_ids_obsolete_terms_and_qualifiers(write):
    content = """ontology: demo
        idspace: EX http://e.org/

        [Term]
        id: GO:1
        alt_id: GO:9
        is_a: EX:undeclared
        is_a: GO:2
        relationship: part_of GO:3 {gci_relation="near", gci_filler="GO:4"}
        relationship: part_of GO:4 {cardinality="0"}
        relationship: never_in GO:4
        relationship: about GO:4
        intersection_of: GO:3

        [Term]
        id: GO:2
        is_obsolete: true

        [Typedef]
        id: part_of
        xref: BFO:0000050

        [Typedef]
        id: about
        is_class_level: true

        [Typedef]
        id: never_in
        is_metadata_tag: true"""
    kb, notes = load(write("a.obo", content))
    near = "<http://purl.obolibrary.org/obo/demo#near>"
    assert said(kb) == {
        "GO:1 SubClassOf http://e.org/undeclared",
        f"GO:1 and ({near} some GO:4) SubClassOf BFO:0000050 some GO:3",
    }
    assert (kb.names.concepts.find("GO:9"), kb.names.concepts.find("GO:2")) == ([0], [])
    assert kb.names.relations.resolve("part_of") == 0
    for count in ("obsolete terms 1", "a lone intersection_of 1", "cardinalities 1"):
        assert count in notes


def test_a_hierarchy_10_000_deep(write):
    chain = "".join(f":C{n} rdfs:subClassOf :C{n + 1} .\n" for n in range(10_000))
    members = " ".join(f":C{n}" for n in range(10_000))
    stated = ontologies.read(write("a.ttl", turtle(f"{chain} :All owl:unionOf ({members}) .")))
    assert stated.count("subclass") == 20_000


@pytest.mark.skipif(not FORMATS.exists(), reason="needs ../shared/data")
def test_a_published_obo_file_means_what_py_horned_owl_says_and_keeps_its_chains(write):
    path = FORMATS / "goslim_generic.obo"
    converted = pyhornedowl.open_ontology_from_file(str(path), "obo").save_to_string("ofn")
    ours, theirs = load(path)[0], load(write("a.ofn", converted))[0]
    assert said(theirs) < said(ours)
    assert all(" o " in axiom for axiom in said(ours) - said(theirs))
    assert ours.names.concepts.labels == theirs.names.concepts.labels
    assert ours.names.concepts.synonyms == theirs.names.concepts.synonyms
    assert not load(FORMATS / "goslim_yeast.owl")[0].num_entities
