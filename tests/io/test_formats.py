import os
import sys
from pathlib import Path

import pytest

from nncore import InputError, NncoreWarning
from nncore.io import lines
from nncore.io.blocks import Reading, read_records
from nncore.io.reading import ReadSettings, read_batches


@pytest.fixture
def read(tmp_path):
    def read(content, name="data", **options):
        (tmp_path / name).write_bytes(content.encode())
        blocks = list(read_records(tmp_path / name, Reading(**options)))
        return blocks[0].batch.format, [sentence for block in blocks for sentence in block.sentences]

    return read


@pytest.mark.parametrize(
    ("content", "form", "texts"),
    [
        ('\n\n\ufeff{"text": "a"}\n{"Text": "b"}\n', "jsonl", ["a", "b"]),
        ('{\n "text": "a"\n}\n{\n "text": "b"\n}\n', "jsonl", ["a", "b"]),
        ('[{"content": "a"}, {"content": "b"}]', "json", ["a", "b"]),
        ('[\n "a",\n "b"\n]\n', "json", ["a", "b"]),
        ('{\n"data": [{"text": "a"}]}', "json", ["a"]),
        ("id;Review\n1;a, b\n", "csv", ["a, b"]),
        ("Export of May\n\ntext,label\na,x\n", "csv", ["a"]),
        ("text, label\na, x\n", "csv", ["a"]),
        ('text\n"a, b"\n\nc\n', "csv", ["a, b", "", "c"]),
        ("sentence\tlabel\na, b\t1\n", "tsv", ["a, b"]),
    ],
)
def test_the_first_bytes_show_what_is_structured(read, content, form, texts):
    assert read(content) == (form, texts)


@pytest.mark.parametrize(
    "content",
    [
        "Well, no\nOh, yes\nSo, maybe\nAh, well\n",
        "Next, question\nthe end\n",
        "[1] A note\n[2] Another\n",
        "[Chorus]\nla la\n",
        '["Hello," she said]\nand left\n',
        "{ a brace }\nand more\n",
        "\tindented\n\tlines\n\tof verse\n",
        "__label__a\tone\n__label__b\ttwo\n__label__a\tthree\n",
        "question\n",
    ],
)
def test_prose_is_prose(read, content):
    assert read(content) == ("lines", content.splitlines())


@pytest.mark.parametrize(
    "content",
    [
        "1\tone\n2\ttwo\n3\tthree\n",
        "who,says\nme,hello\nyou,bye\n",
        "review\ngood\nbad\n",
        '// A note\n[\n {\n  "id": 1,\n  "text": "a",\n  "label": "b",\n  "n": null\n }\n]\n',
        'oops\n{"text": "a"}\n{"text": "b"}\n',
    ],
)
def test_a_doubt_stops_the_reading_until_the_format_is_given(read, content):
    with pytest.raises(InputError, match=r"give --format .* or --format lines"):
        read(content)
    assert read(content, format="lines") == ("lines", content.splitlines())


@pytest.mark.parametrize("size", [1, 7, 1000])
def test_a_json_document_is_read_a_part_at_a_time(read, monkeypatch, size):
    monkeypatch.setattr(lines, "BLOCK_CHARACTERS", size)
    content = ' [{"text": "a ] \\" }", "n": [1, {"m": 22}]} ,\n "b",{"text": "c"} ]\n'
    assert read(content, format="json") == ("json", ['a ] " }', "b", "c"])
    for fault in (content[:-3], content + "x", content.replace(" ,\n", "\n")):
        with pytest.raises(InputError, match=r"nor one JSON array of objects \(line [23]"):
            read(fault, format="json")


def test_the_one_list_in_an_object_holds_the_records(read):
    with pytest.warns(NncoreWarning, match="the records in 'rows' are read"):
        assert read('{"name": "x", "rows": [{"text": "a"}]}', "a.json") == ("json", ["a"])
    with pytest.raises(InputError, match=r"several lists of records .'train', 'test'"):
        read('{"train": [{"text": "a"}], "test": [{"text": "b"}]}', "a.json")
    assert read('{"text": "a", "spans": [{"text": "b"}]}', "a.json") == ("jsonl", ["a"])


def test_a_stray_quote_that_joins_rows_is_pointed_out(read):
    with pytest.warns(NncoreWarning, match="line 2: a quoted cell runs over lines that look like rows"):
        read('text,label\n"stray,a\nlost,b\nlost too,a\n15 inches",b\nlast,a\n', "a.csv")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("form", "mark"), [("csv", ","), ("tsv", "\t")])
def test_a_cell_that_begins_with_a_line_break_is_no_stray_quote(form, mark, read):
    assert read(f'text{mark}label\n"\nhello"{mark}a\n', f"a.{form}") == (form, ["", "hello"])


def test_cells_with_no_name_are_left_out_aloud(read):
    with pytest.warns(NncoreWarning, match="line 3: there is text in a column with no name"):
        assert read("id,text,,\n1,a,,\n2,b, and c,\n3,d\n", "a.csv") == ("csv", ["a", "b", "d"])


def test_the_delimiter_is_the_one_that_splits_every_row(read):
    assert read("a, remark\ttext\nx\ty, z\n", "a.tsv") == ("tsv", ["y, z"])
    with pytest.raises(InputError, match="line 1 has 3 cells, but the header names 2"):
        read('"1","a","b"\n"2","c","d; e"\n', "a.csv", column_names=["label", "text"])


def test_a_label_is_not_taken_for_the_name_of_the_text(read):
    with pytest.raises(InputError, match="if it has no header, give --column-names"):
        read("question\tis it\nstatement\tit is\nquestion\twhy\n", "a.tsv")


def test_a_folder_is_read_in_order_without_its_notes(tmp_path):
    for name in ("b/2.txt", "b/1.txt", "a.txt", "c.txt", ".hidden", "_SUCCESS", "README.md"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(name)
    with pytest.warns(NncoreWarning, match="as not data: README.md"):
        found = [batch.lines for batch in read_batches(tmp_path)]
    assert found == [["a.txt"], ["b/1.txt"], ["b/2.txt"], ["c.txt"]]
    with pytest.raises(InputError, match=r"d\.txt: No such file"):
        read_batches([tmp_path / "a.txt", tmp_path / "d.txt"])
    (tmp_path / "empty").mkdir()
    with pytest.raises(InputError, match="holds no data files"):
        read_batches(tmp_path / "empty")


def test_skipping_is_never_silent():
    records = [{"text": "a"}, {"text": None}, {"id": 3}]
    with pytest.warns(NncoreWarning, match="skipped 2 bad records; for example, the data, row 2"):
        [block] = read_records(records, Reading(on_error="skip"))
    assert block.skipped == [1, 2]


def test_a_closed_standard_input_is_named(monkeypatch):
    monkeypatch.setattr(sys, "stdin", None)
    with pytest.raises(InputError, match="standard input: it is closed"):
        list(read_batches(Path("-")))


@pytest.mark.skipif(os.name != "posix", reason="needs /dev/fd")
def test_records_after_a_pause_and_blank_lines_are_not_taken_for_prose():
    source, sink = os.pipe()
    os.write(sink, b"\n" * 10)
    batches = read_batches(Path(f"/dev/fd/{source}"), ReadSettings())
    assert next(batches).lines == [""] * 10
    os.write(sink, b'{"text": "a"}\n')
    os.close(sink)
    with pytest.raises(InputError, match="began with blank lines; give --format jsonl"):
        next(batches)
    os.close(source)
