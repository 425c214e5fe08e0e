import gzip

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from test_ontologies import said

from lqac_data import Sources, Table, assembly
from lqac_jax import InputError

COLUMNS = {"weight": [0.9, 0.2], "Object": ["nan", " b "], "rel": ["r", "s"], "subject": [7, 8]}
FACTS = {"7 r nan", "8 s b"}


def facts(source, **options):
    return said(assembly.assemble(Sources(facts=Table(source, **options))).kb)


def test_arrow_tables_and_files(tmp_path, write):
    table = pa.table(COLUMNS)
    pq.write_table(table, tmp_path / "a.pq")
    with pa.ipc.new_file(tmp_path / "a.arrow", table.schema) as writer:
        writer.write_table(table)
    packed = write("a.parquet.gz", gzip.compress((tmp_path / "a.pq").read_bytes()))
    for source in (table, table.to_batches()[0], tmp_path / "a.pq", tmp_path / "a.arrow", packed):
        assert facts(source) == FACTS
    assert facts(table.drop_columns("rel"), min_score=0.5, relation="near") == {"7 near nan"}
    assert facts(table.rename_columns(list("abcd")), columns=(4, 3, 2)) == FACTS


def test_a_data_frame_with_an_index_and_categories():
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame([[7, "r", "nan"], [8, "s", "b"]], index=[5, 1]).astype({1: "category"})
    assert said(assembly.assemble(Sources(facts=frame)).kb) == FACTS


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({**COLUMNS, "rel": ["r", None]}, "row 2: the relation is empty"),
        ({**COLUMNS, "subject": [float("nan"), 1.0]}, "row 1: the head is empty"),
        ({**COLUMNS, "rel": [[1], [2]]}, "as a table of names"),
        ({name: [1] for name in "abcd"}, "--columns"),
        ({"0": ["head", "a"], "1": ["relation", "r"], "2": ["tail", "b"]}, "looks like a header"),
        ({"source": [1], "target": [2], "score": [3]}, "--relation"),
    ],
)
def test_a_frame_that_is_no_table_of_facts(columns, message):
    with pytest.raises(InputError, match=message):
        facts(pa.table(columns))


@pytest.mark.parametrize(
    "content",
    [
        "protein1 protein2 coexpression combined_score\na b 0 700\nb  c 900 699\n",
        "#node1\tnode2\tscore\na\tb\t7e2\nb\tc\t1\n",
        "a,b,700.0\nb,c,-1\n",
    ],
)
def test_scored_pairs(content, write):
    assert facts(write("a.txt", content), relation="r", min_score=700) == {"a r b"}


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("source,target,weight\na,b,1\n", {}, "no relation column; .*--relation"),
        ("head,relation,tail\na,r,b\n", {"relation": "s"}, "has a relation column"),
        ("Von,Nach\na,b\nb,c\nc,a\n", {"relation": "r"}, "may be a header"),
        ("a\tb\nb\tc\n", {}, "line 1: .*--relation"),
        ("a;b;0,7\n", {"relation": "r", "min_score": 0.5, "separator": ";"}, "line 1: the score"),
        ("a,b,0.7\n", {"relation": "r", "min_score": 700}, "above the best score, 0.7"),
        ("a,r,b\n", {"min_score": 1}, "needs a column headed `score`"),
    ],
)
def test_pairs_and_scores_that_need_a_flag(content, options, message, write):
    with pytest.raises(InputError, match=message):
        facts(write("a.txt", content), **options)
