import csv
import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nncore import InputError, ModelFileError, NncoreWarning, SettingError
from nncore.io import writers
from nncore.io.fields import Answer, Field
from nncore.io.jobs import write_answers
from nncore.io.reading import read_batches

FIELDS = [Field("size", float, 1), Field("note", str)]


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def annotating(source):
    for batch in read_batches(source):
        sizes = np.array(list(map(len, batch.column(batch.find("text")))), float)
        yield Answer(batch, None, [sizes, ["a,b"] * len(batch)])


def copying(source):
    return map(Answer, read_batches(source))


@pytest.mark.parametrize(
    ("name", "content", "output", "expected"),
    [
        ("a.csv", 'id; Text\n007;" hi"\n', "b.csv", 'id; Text;size;note\n007;" hi";3.0;a,b\n'),
        ("a.csv", 'text,n\n"a\nb",1,,\n', "b.csv", 'text,n,size,note\n"a\nb",1,3.0,"a,b"\n'),
        ("a.csv", "text\tn\na\t1\n", "out/", "text\tn\tsize\tnote\na\t1\t1.0\ta,b\n"),
        ("a.csv", "text,n\n", "out/", "text,n,size,note\n"),
        ("a.csv", 'text,n\n"a,b",1\n', "b.tsv", "text\tn\tsize\tnote\na,b\t1\t3.0\ta,b\n"),
        ("a.csv", "text,n\né,1\n", "b.jsonl", '{"text": "é", "n": "1", "size": 1.0, "note": "a,b"}\n'),
        ("a.txt", "hi\n", "b.csv", 'text,size,note\nhi,2.0,"a,b"\n'),
        ("a.txt", "hi\n", "b.txt", '{"text": "hi", "size": 2.0, "note": "a,b"}\n'),
        (
            "a.json",
            '[{"text":\n "a","n":1.10}]',
            "out/",
            '[\n{"text": "a","n":1.10, "size": 1.0, "note": "a,b"}\n]\n',
        ),
        ("a.csv", "n,text,n\n1,a,2\n", "b.txt", 'n,text,n,size,note\n1,a,2,1.0,"a,b"\n'),
        (
            "a.csv",
            "n,text,n\n1,a,2",
            "b.jsonl",
            '{"n": "1", "text": "a", "n.1": "2", "size": 1.0, "note": "a,b"}\n',
        ),
        (
            "a.jsonl",
            '{"text": "a", "id": 1, "ID": 2}\n{"Text": "b", "ID": 3}',
            "b.csv",
            'text,id,ID,size,note\na,1,2,1.0,"a,b"\nb,,3,1.0,"a,b"\n',
        ),
        ("a.json", "[]", "out/", "[]\n"),
        (
            "a.jsonl",
            '{"text": "a", "n": [1]}\n{"n": null, "text": "b"}',
            "b.csv",
            'text,n,size,note\na,[1],1.0,"a,b"\nb,,1.0,"a,b"\n',
        ),
    ],
)
def test_records_keep_their_own_fields_in_any_format(name, content, output, expected):
    Path(name).write_text(content)
    write_answers(annotating, Path(name), output, FIELDS)
    assert Path(output + name * output.endswith("/")).read_text() == expected


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(st.lists(st.text(st.sampled_from(',;\t"\na é%{'), max_size=6), min_size=1, max_size=4))
def test_other_programs_read_back_what_was_written(texts):
    records = [{"text": text, "n%s": "1"} for text in texts]
    expected = [{**record, "size": f"{len(record['text'])}.0", "note": "a,b"} for record in records]
    for name in ("b.csv", "b.tsv", "b.json"):
        write_answers(annotating, records, name, FIELDS)
        with Path(name).open(newline="") as file:
            rows = csv.DictReader(file, delimiter="\t" if name == "b.tsv" else ",")
            assert (json.load(file, parse_float=str) if name == "b.json" else list(rows)) == expected


def test_lines_that_parse_only_together_are_no_records():
    Path("a.jsonl").write_text('{"text": "a"}\n{"text": "b"},{"text": "c"}\n{"text": "d", "x": [{}\n{}]}\n')
    with pytest.raises(InputError, match="line 2 is not one whole JSON object"):
        write_answers(copying, Path("a.jsonl"), "b.jsonl")


def test_several_tables_become_one_whatever_the_order_of_their_columns():
    Path("a.csv").write_text("text,n\na,1\n")
    Path("b.csv").write_text("N;text\n2;b,c\n")
    counts = write_answers(copying, [Path("a.csv"), Path("b.csv")], "c.csv")
    assert (Path("c.csv").read_text(), counts.read, counts.kept) == ('text,n\na,1\n"b,c",2\n', 2, 2)
    for content in ",text,n\n7,b,2\n", "text,n,n\nb,2,3\n":
        Path("b.csv").write_text(content)
        with pytest.raises(InputError, match=r"which the first records of c\.csv lack"):
            write_answers(copying, [Path("a.csv"), Path("b.csv")], "c.csv")


@pytest.mark.parametrize(
    ("second", "output", "error", "cause"),
    [
        ('{"text": "b", "new": 1}', "c.csv", InputError, "has 'new', which the first records of c.csv lack"),
        ('{"text": "b", "Size": 1}', "c.jsonl", InputError, "already has a field 'size'.*--prefix"),
        ("", "c.xlsx", SettingError, "name a file in .jsonl"),
        ("", "a.jsonl", ModelFileError, "also an input"),
    ],
)
def test_an_output_that_would_lose_something_does_not_appear(second, output, error, cause):
    Path("a.jsonl").write_text('{"text": "a"}')
    Path("b.jsonl").write_text(second)
    with pytest.raises(error, match=cause):
        write_answers(annotating, [Path("a.jsonl"), Path("b.jsonl")], output, FIELDS)
    assert sorted(path.name for path in Path().iterdir()) == ["a.jsonl", "b.jsonl"]


@pytest.mark.slow
@pytest.mark.parametrize("rows", [0, 1, 20_000])
def test_parquet_keeps_its_types(monkeypatch, rows):
    pyarrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    monkeypatch.setattr(writers, "ROW_GROUP_BYTES", 1000)
    own = {
        "text": pyarrow.array(["a"] * rows, pyarrow.large_string()),
        "when": pyarrow.array([1] * rows, pyarrow.timestamp("ns", "UTC")),
        "kind": pyarrow.array(["x"] * rows, pyarrow.string()).dictionary_encode(),
        "parts": pyarrow.array([[1, None]] * rows, pyarrow.list_(pyarrow.int8())),
    }
    parquet.write_table(pyarrow.table(own, metadata={"origin": "test"}), "a.parquet", row_group_size=7000)
    write_answers(annotating, Path("a.parquet"), "out/", FIELDS)
    found, original = parquet.read_table("out/a.parquet"), parquet.read_table("a.parquet")
    assert found.select(list(own)).equals(original, check_metadata=True)
    assert found.select(["size", "note"]).to_pylist() == [{"size": 1.0, "note": "a,b"}] * rows
    assert found.schema.field("size").type == pyarrow.float64()


@pytest.mark.slow
def test_some_rows_can_be_kept_of_the_views_that_polars_gives():
    pyarrow = pytest.importorskip("pyarrow")
    view = pyarrow.string_view()
    schema = pyarrow.schema({"text": view, "tags": pyarrow.list_(pyarrow.struct({"name": view}))})
    table = pyarrow.table({"text": list("abcd"), "tags": [[], [{"name": "x"}], [], []]}, schema)
    write_answers(lambda source: (Answer(batch, [0, 2, 3]) for batch in read_batches(source)), table, "b.csv")
    assert Path("b.csv").read_text() == "text,tags\na,[]\nc,[]\nd,[]\n"


@pytest.mark.slow
def test_json_becomes_parquet_unless_a_field_changes_its_type():
    parquet = pytest.importorskip("pyarrow.parquet")
    Path("a.jsonl").write_text('{"text": "a", "n": null}')
    Path("b.jsonl").write_text('{"text": "b", "n": 1, "m": [2]}')
    Path("c.jsonl").write_text('{"text": "c", "n": "one"}')
    write_answers(copying, [Path("a.jsonl"), Path("b.jsonl")], "d.parquet")
    assert parquet.read_table("d.parquet").to_pydict() == {
        "text": ["a", "b"],
        "n": [None, 1],
        "m": [None, [2]],
    }
    with pytest.raises(InputError, match=r"do not fit the typed columns of e\.parquet"):
        write_answers(copying, [Path("b.jsonl"), Path("c.jsonl")], "e.parquet")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("second", "new"), [({"m": {"x": 1, "y": 2}}, "m.y"), ({"l": [{"x": 1, "y": 2}]}, "l.y"), ({"n": 1}, "n")]
)
def test_a_field_that_comes_after_the_first_row_group_is_not_dropped(monkeypatch, second, new):
    pytest.importorskip("pyarrow")
    monkeypatch.setattr(writers, "ROW_GROUP_BYTES", 1)
    Path("a.jsonl").write_text('{"m": {"x": 1}, "l": [{"x": 1}]}')
    Path("b.jsonl").write_text(json.dumps(second))
    with pytest.raises(InputError, match=f"the first records lack '{new}'"):
        write_answers(copying, [Path("a.jsonl"), Path("b.jsonl")], "c.parquet")


@pytest.mark.slow
def test_the_columns_of_a_partitioned_folder_are_kept():
    pyarrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    columns = {"text": ["a", "b"], "lang": ["en", "pt BR"], "site": ["x", None]}
    parquet.write_to_dataset(pyarrow.table(columns), "in", partition_cols=["lang", "site"])
    write_answers(copying, Path("in"), "all.parquet")
    assert parquet.read_table("all.parquet").to_pydict() == columns
    write_answers(copying, Path("in"), "out")
    assert [parquet.read_schema(path).names for path in Path("out").rglob("*.parquet")] == [["text"]] * 2


def test_other_formats_say_that_they_leave_out_a_partition():
    Path("in/lang=en").mkdir(parents=True)
    Path("in/lang=en/0.jsonl").write_text('{"text": "a"}')
    with pytest.warns(NncoreWarning, match="only Parquet takes 'lang'"):
        write_answers(copying, Path("in"), "all.jsonl")


@pytest.mark.slow
@pytest.mark.parametrize("library", ["arrow", "polars", "pandas"])
def test_times_keep_their_nanoseconds_as_text(library):
    pyarrow, pandas, polars = map(pytest.importorskip, ("pyarrow", "pandas", "polars"))
    stamp, clock = pyarrow.timestamp("ns"), pyarrow.time64("ns")
    pair = pyarrow.struct({"at": pyarrow.list_(clock, 1), "bytes": pyarrow.binary()})
    schema = pyarrow.schema({"at": stamp, "in": pyarrow.list_(clock), "pairs": pyarrow.list_(pair)})
    table = pyarrow.table({"at": [1], "in": [[2]], "pairs": [[{"at": [3], "bytes": b"a"}, None]]}, schema)
    tables = {"polars": polars.from_arrow(table), "pandas": table.to_pandas(types_mapper=pandas.ArrowDtype)}
    write_answers(copying, tables.get(library, table), "b.jsonl")
    assert json.loads(Path("b.jsonl").read_text()) == {
        "at": "1970-01-01 00:00:00.000000001",
        "in": ["00:00:00.000000002"],
        "pairs": [{"at": ["00:00:00.000000003"], "bytes": "YQ=="}, None],
    }


@pytest.mark.slow
@pytest.mark.parametrize("library", ["pandas", "polars", "views"])
def test_a_frame_keeps_its_types_in_parquet(library):
    pyarrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    pandas, polars = pytest.importorskip("pandas"), pytest.importorskip("polars")
    columns = {
        "n": np.int8([1, 2, 3]),
        "at": pandas.to_datetime([1, 2, 3]),
        "kind": pandas.Categorical([*"xyx"]),
    }
    frame = (
        pandas.DataFrame(columns) if library == "pandas" else polars.from_pandas(pandas.DataFrame(columns))
    )
    frame = frame.to_arrow(compat_level=polars.CompatLevel.newest()) if library == "views" else frame
    write_answers(lambda source: (Answer(one, [0, 2]) for one in read_batches(source)), frame, "b.parquet")
    found = parquet.read_table("b.parquet")
    assert (found["n"].type, found["at"].cast("int64").to_pylist()) == (pyarrow.int8(), [1, 3])
    assert found["kind"].combine_chunks().dictionary_decode().to_pylist() == ["x", "x"]


@pytest.mark.slow
def test_a_named_index_is_not_dropped_in_silence():
    frame = pytest.importorskip("pandas").DataFrame({"key": [7], "text": ["a"]}).set_index("key")
    with pytest.warns(NncoreWarning, match=r"index \('key'\) is not written"):
        write_answers(copying, frame, "b.csv")
