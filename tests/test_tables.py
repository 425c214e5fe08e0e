import gzip

import pytest

from lqac_data import Sources, Table, assembly, layouts, tables
from lqac_jax import InputError

ROWS = [("Paris", "in", "France"), ("São Paulo", "in", "Brazil"), ("Lyon", "in", "France")]


def _text(separator="\t", end="\n", cell="{}"):
    return "".join(separator.join(map(cell.format, row)) + end for row in ROWS)


def _rows(path, **options):
    columns = tables.read(Table(path, **options), layouts.FACTS).columns
    return list(zip(*(column.to_pylist() for column in columns), strict=True))


@pytest.mark.parametrize(
    "content",
    [
        _text(),
        _text().rstrip(),
        _text(end="\r\n"),
        _text(end="\r"),
        _text(end="\t\t\n\n\t\t\n"),
        _text(cell="  {} "),
        _text(cell='"{}"'),
        "\ufeff" + _text(),
        "# a comment, with commas, in it\n#another\n" + _text() + "# Rome\tin\tItaly\n",
        _text(","),
        _text(";", end="\r\n;;\r\n"),
        _text(",", cell=' "{}" '),
        _text("|"),
        _text(cell='"{}"', end="\t0.5\n").join(['"head"\t"relation"\t"tail"\t"n"\n', ""]),
        "head,relation,tail\n" + _text(",", end="\nhead,relation,tail\n"),
        "# export\n# head\ttail\trelation\n" + "".join(f"{h}\t{t}\t{r}\n" for h, r, t in ROWS),
        "HEAD\tRelation\ttail\n" + _text(),
        "#subject\tpredicate\tobject\n" + _text(),
        "# Cities\n#subject\tpredicate\tobject\n" + _text(),
        "My facts\n\nSubject;Predicate;Object\n" + _text(";"),
        "Cities, 2024,\nsource_id,relation,target_id,score\n" + _text(",", end=",0.5\n"),
        "n,tail,head,relation\n" + "".join(f"1,{t},{h},{r}\n" for h, r, t in ROWS),
    ],
)
def test_a_file_as_people_save_it_gives_the_clean_rows(content, write):
    assert _rows(write("facts.txt", content)) == ROWS


def test_gzip(write):
    assert _rows(write("facts.tsv.gz", gzip.compress(_text().encode()))) == ROWS


def test_quotes_are_text_in_a_tsv_and_syntax_in_a_csv(write):
    assert _rows(write("a", '"a\tr\tb, c\nd\tr\te"\n')) == [('"a', "r", "b, c"), ("d", "r", 'e"')]
    assert _rows(write("b", '"a, ""b"" ,c",r,"d\n#e"\nf,r,g\n')) == [
        ('a, "b" ,c', "r", "d\n#e"),
        ("f", "r", "g"),
    ]


@pytest.mark.parametrize(
    ("content", "message", "options"),
    [
        ("Cities\n" + _text(), r"line 1: .*title.*--first_row=\S+:2", {"first_row": 2}),
        (_text(end="\t0.5\n"), "line 1: .*--columns", {"columns": (1, 2, 3)}),
        (
            "From X, 3 May, 2026\nhead,relation,tail\n" + _text(","),
            "line 2: .*--first_row",
            {"first_row": 3},
        ),
        (_text("~"), "--separator", {"separator": "~"}),
        (_text() + "#Rome\tin\tItaly\n", "line 4: .*--comments", {"comments": True}),
    ],
)
def test_an_ambiguous_file_names_the_flag_that_settles_it(content, message, options, write):
    path = write("facts.txt", content)
    with pytest.raises(InputError, match=message):
        _rows(path)
    assert _rows(path, **options) == ROWS


def test_a_name_may_start_with_a_hash(write):
    assert _rows(write("a", "#1\tby\tx\n# a note\n"), comments=False) == [("#1", "by", "x")]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a", _text() + "\nRome\tin\n", "line 5: expected 3 cells"),
        ("a", _text() + "Rome\t \tItaly\n", "line 4: the relation is empty"),
        ("a", _text(",") + "Paris, Texas,in,USA\n", "line 4: expected 3 cells"),
        ("a", _text(",") + '"Rome,in,Italy\nBonn,in,Germany\n', "line 4: a quote"),
        ("a", _text().encode("latin-1"), "line 2: .*not UTF-8"),
        ("a", _text().encode("utf-16-le"), "line 1: .*not UTF-8"),
        ("a.gz", gzip.compress(_text().encode())[:-9], "Cannot read"),
    ],
)
def test_a_broken_file_is_refused_with_its_line(name, content, message, write):
    path = write(name, content)
    with pytest.raises(InputError, match=message) as caught:
        _rows(path)
    assert str(path) in str(caught.value)


def test_a_header_in_unknown_words_does_not_become_a_fact_unnoticed(write):
    with pytest.raises(InputError, match=r"line 1: .*may be a header.*--first_row"):
        assembly.assemble(Sources(facts=write("a", "Von\tBeziehung\tNach\n" + _text())))
    short = assembly.assemble(Sources(facts=write("b", "Von\tBeziehung\tNach\na\tr\tb\n")))
    assert "was read as data" in short.notes[0]


def test_a_header_word_in_another_name_space_proves_nothing(write):
    types = write("t", "entity\tkind\nParis\tcity\nLyon\tcity\nFrance\tland\n")
    sources = Sources(facts=write("f", _text()), types=types, subclass=write("s", "city\tentity\n"))
    with pytest.raises(InputError, match="may be a header"):
        assembly.assemble(sources)


def test_repeats_cycles_and_shared_ids(write):
    assembled = assembly.assemble(
        Sources(
            facts=[write("f1", "x\tr\tA\nx\tr\tA\n"), write("f2", "x,r,A\n")],
            types=write("t", "x\tA\nA\tB\n"),
            subclass=write("s", "A\tB\nB\tA\n"),
            labels=write("l", "x\tEx\nx\tAlso ex\nnobody\tNo one\n"),
        )
    )
    kb = assembled.kb
    assert len(kb.facts) == 1
    assert kb.entailed_types.toarray().all()
    assert (kb.names.entities.labels, kb.names.concepts.ids) == (["A", "Ex"], ["A", "B"])
    assert kb.names.entities.resolve("Also ex") == 1
    assert "Repeated rows, counted once: 2." in assembled.notes
    assert "Labelled ids left out for being in no other table: 1." in assembled.notes


def test_names_that_look_alike_stay_apart_and_are_pointed_out(write):
    assembled = assembly.assemble(Sources(facts=write("f", "Abc1\tr\tABC1\nAbc1\tr\tb\n")))
    assert assembled.kb.num_entities == 3
    assert "'ABC1' and 'Abc1'" in assembled.notes[0]


def test_min_degree_drops_rare_entities_with_their_facts_and_types(write):
    sources = Sources(
        facts=write("f", "b\tr\tc\nc\tr\td\nd\tr\tb\na\tq\tb\n"), types=write("t", "a\tT\nd\tT\n")
    )
    kb = assembly.assemble(sources, min_degree=2).kb
    assert (kb.names.entities.ids, kb.names.relations.ids) == (["b", "c", "d"], ["r"])
    assert kb.facts.tolist() == [[0, 0, 1], [1, 0, 2], [2, 0, 0]]
    assert kb.types.tolist() == [[2, 0]]
