import bz2
import csv
import gzip
import io
import json
import lzma
import sys
import unicodedata
from decimal import Decimal
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from xopen import xopen

from nncore import InputError, SettingError
from nncore.classify.data.reader import ExampleReader
from nncore.classify.data.settings import Columns
from nncore.classify.data.values import paired
from nncore.text.features import split_terms

EXPECTED = [("Un café, noir", ("très bon",)), ("two lines", ("bad",))]
CSV = 'text,label\n"Un café, noir",très bon\n"two\nlines",bad\n'
NUMBERS = "width,height,label\n1.5,20,a\n-0.25,1300,b\n"


def read(data, trained=None, labelled=True, **options):
    return list(ExampleReader(data, options, trained, labelled))


def meaning(pairs):
    """What a model gets to see."""
    return [(split_terms([text], True, 2).keys.tolist(), labels) for text, labels in pairs]


def examples(data, **options):
    return [pair for block in read(data, **options) for pair in zip(block.texts, block.labels, strict=True)]


@pytest.fixture
def saved(tmp_path):
    def save(content, name="data.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(CSV, id="clean"),
        pytest.param("\ufeff" + CSV, id="byte-order mark"),
        pytest.param(CSV.replace("\n", "\r\n"), id="CRLF"),
        pytest.param(CSV.replace("\n", "\r"), id="CR"),
        pytest.param(CSV.rstrip(), id="no final newline"),
        pytest.param("\n" + CSV.replace("bon\n", "bon\n\n,\n \n"), id="blank rows"),
        pytest.param('text;label\nUn café, noir;très bon\n"two\nlines";bad\n', id="semicolons"),
        pytest.param('text\tlabel\nUn café, noir\ttrès bon\n"two\nlines"\tbad\n', id="tabs"),
        pytest.param("Reviews; as of May, 2020\nText\n\n" + CSV, id="title"),
        pytest.param(CSV.replace("text,label", ' TEXT , "Label "'), id="header spelling"),
        pytest.param(unicodedata.normalize("NFD", CSV), id="decomposed accents"),
        pytest.param(',label,text,\n0,très bon,"Un café, noir",\n1, bad ,two lines,\n', id="other columns"),
        pytest.param(CSV.replace("bon\n", "bon\n\ufefftext,label\n"), id="joined files"),
        pytest.param(CSV.replace("label", "verdict"), id="the only other column"),
        pytest.param("sep=,\n" + CSV, id="Excel's hint"),
        pytest.param(CSV.replace("très bon", "['très bon']").replace("bad", '"[""bad""]"'), id="lists"),
        pytest.param(gzip.compress(CSV.encode(), mtime=0), id="gzip"),
        pytest.param(bz2.compress(CSV.encode()), id="bzip2"),
        pytest.param(lzma.compress(CSV.encode()), id="xz"),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(saved, content):
    assert meaning(examples(saved(content))) == meaning(EXPECTED)


def test_zstd_standard_input_and_other_encodings(saved, tmp_path, monkeypatch):
    with xopen(tmp_path / "data.csv.zst", "wb", threads=0) as file:
        file.write(CSV.encode())
    assert meaning(examples(tmp_path / "data.csv.zst")) == meaning(EXPECTED)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(CSV.encode()))))
    assert meaning(examples(Path("-"), format="csv")) == meaning(EXPECTED)
    assert meaning(examples(saved(CSV.encode("cp1252")), encoding="cp1252")) == meaning(EXPECTED)


@pytest.mark.filterwarnings("ignore:left out")
def test_json_lines_and_python_values_read_like_a_table(saved):
    records = [
        {"id": 1, "text": "Un café, noir", "label": ["très bon"]},
        {"Text": "two\nlines", "label": "bad"},
    ]
    texts, labels = zip(*EXPECTED, strict=True)
    file = saved("\n\n".join(map(json.dumps, records)), "data.jsonl")
    array = saved(json.dumps(records, indent=2), "data.json")
    for data in (file, array, records, iter(EXPECTED), paired(texts, labels)):
        assert meaning(examples(data)) == meaning(EXPECTED)


def test_labels_may_stand_anywhere_in_a_line(saved):
    file = saved(
        "\ufeff__label__a one __label__b two\xa0__label__a\r\n\n \nx__label__no __label__c", "data.txt"
    )
    assert meaning(examples(file)) == meaning([("one two", ("a", "b")), ("x__label__no", ("c",))])


def test_labels_may_have_another_prefix_or_be_an_object_of_flags():
    assert examples(["#a one #b"], label_prefix="#") == [(" one ", ("a", "b"))]
    assert examples([{"text": "one", "label": {"a": 0.0, "b": 1.0}}]) == [("one", ("b",))]


def test_named_columns_and_several_labels_in_a_cell(saved):
    file = saved("Title,Body,Tags,label\nbig,news,a|b c,x\n")
    options = {"text_columns": ["title", "body"], "label_column": "tags", "label_separator": "|"}
    assert examples(file, **options) == [("big news", ("a", "b c"))]


def test_quotes_can_be_plain_text(saved):
    file = saved('label\ttext\na\t"Yes" he said\nb\t"open\n', "data.tsv")
    assert examples(file, quotes=False) == [('"Yes" he said', ("a",)), ('"open', ("b",))]


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (NUMBERS, {}),
        ("width;height;label\n1,5;20;a\n-0,25;1300;b\n", {}),
        ("id;width;height;label\n7;1,5;20;a\n8;−0,25;1.300;b\n", {}),
        ('width,height,label\n 1.5 ,2e1,a\n-.25,"1,300",b\n', {}),
        ("width;height;label\n1,500;20;a\n-0,250;1 300;b\n", {"decimal": "comma"}),
    ],
)
@pytest.mark.filterwarnings("ignore:left out")
def test_numbers_read_the_same_with_either_decimal_mark(saved, content, options):
    assert read(saved(content), **options)[0].numbers.tolist() == [[1.5, 20], [-0.25, 1300]]


def test_missing_numbers_are_ordinary_input(saved):
    for data in saved("a,b,label\n1,NA,x\n,2,y\n"), [([1, None], "x"), ([np.nan, 2], "y")]:
        np.testing.assert_array_equal(read(data)[0].numbers, [[1, np.nan], [np.nan, 2]])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", "just text\n", r"a\.txt, line 1 has no label.*--format"),
        ("a.txt", "__label__a b\n\n__label__ c\n", r"a\.txt, line 3 has no label.*--task multi-label"),
        ("a.txt", f"__label__{'x' * 501} b\n", r"line 1: the label .* over 500 characters"),
        ("a.csv", "text,label\né,a\n".encode("cp1252"), r"a\.csv, line 2 is not utf-8.*--encoding"),
        ("a.csv", "a,b,c\n1,2,3\n", r"a\.csv, line 1: cannot tell .* --label-column .*'a', 'b', 'c'"),
        ("a.csv", "id,b,label\n1,,z\n", r"line 1: no column is left to learn from"),
        ("a.csv", "text,class,topic\nx,y,z\n", r"'class' or in 'topic'; choose with --label-column"),
        ("a.csv", "text,label,Label\nx,y,z\n", r"'label' or in 'Label'"),
        ("a.csv", 'text,label\n"a\nb",x\nc, d,y\n', r"line 4 has 3 cells, but the header names 2"),
        ("a.csv", 'text,label\nok,x\n"open,y\nmore,z\n', r"line 3: a quoted cell .* --no-quotes"),
        ("a.csv", "text,label\nok,x\nno,\n", r"line 3, column 'label': the label is missing"),
        ("a.csv", NUMBERS + "3,tall,a\n", r"line 4, column 'height': 'tall' is not a number"),
        ("a.csv", NUMBERS + "3,1_0,a\n", r"'1_0' is not a number"),
        ("a.csv", NUMBERS + "3,1e999,a\n", r"line 4, column 'height': the value is infinite"),
        ("a.csv", NUMBERS + '3,"2,5",a\n', r"line 4, .* not a number with a decimal point; see --decimal"),
        ("a.csv", "a;label\n1,500;x\n", r"line 2, column 'a': the comma .* --decimal"),
        ("a.csv", "a;label\n1.500;x\n2.300;y\n950;x\n", r"line 2, column 'a': the point .* --decimal"),
        ("a.csv", "text,label\nok,x\nno,nan\n", r"line 3, column 'label': the label is missing"),
        ("a.tsv", 'label\ttext\na\t"open\nb\tlost\nc\t15"\n', r"line 2: .* look like rows .* --no-quotes"),
        ("a.csv", "statement,it is\nquestion,is it\nquestion,so\n", r"line 1: cannot tell .* --column-names"),
        ("a.csv", "question,how do I pay\nquestion,where\n", r"looks like an example.* --column-names"),
        ("a.csv", "id,note,rude,spam\n1,hi,0,0\n2,buy,0,1\n", r"0 and 1, name those with --label-columns"),
        ("a.jsonl", '{"text": "a", "labels": [1, 1]}', r"line 1, .* a list of two, each 0 or 1"),
        ("a.xlsx", "PK\3\4", r"a\.xlsx is a spreadsheet; save it as CSV"),
        ("a.json", '[{"text": "a"}', r"a\.json is neither JSON Lines nor one JSON array"),
        ("a.json", '[{"text": "a", "label": "x"}, {"text": "b"}]', r"row 2, column 'label': .* missing"),
        ("a.csv", "\n\n", r"a\.csv has no header"),
        (
            "a.jsonl",
            '{"text": "a", "label": "x"}\n{"label": "y"}',
            r"line 2, column 'text': the text is missing",
        ),
        (
            "a.jsonl",
            '{"text": "a", "label": {"0": "b"}}',
            r"line 1, column 'label': .* neither a string .* orient",
        ),
        ("a.jsonl", '{"text": "a", "label": "x"}\n{"text', r"a\.jsonl, line 2 is not one whole JSON object"),
    ],
)
@pytest.mark.filterwarnings("ignore:left out")
def test_a_faulty_file_is_named_with_its_line_and_the_cause(saved, name, content, message):
    with pytest.raises(InputError, match=message):
        read(saved(content, name))


def test_a_model_finds_its_columns_by_name_in_any_order(saved):
    trained = Columns(label_column="kind", number_columns=("Height", "width"))
    assert read(saved(NUMBERS), trained, labelled=False)[0].numbers.tolist() == [[20, 1.5], [1300, -0.25]]
    with pytest.raises(InputError, match="no column 'Height'"):
        read(saved("width,depth\n1,2\n"), trained, labelled=False)
    with pytest.raises(InputError, match="the model reads 2 number columns"):
        read([[1, 2, 3]], trained, labelled=False)


def test_no_row_of_a_single_column_is_lost(saved):
    trained = Columns(text_columns="text")
    (block,) = read(saved('text\ngood\n""\ntext\n\nbad\n'), trained, labelled=False)
    assert block.texts == ["good", "", "text", "", "bad"]
    with pytest.raises(InputError, match="--text-columns"):
        read(saved("a good film\nquestion\na bad film\n"), trained, labelled=False)


def test_a_matrix_of_0_and_1_has_a_column_for_each_label():
    assert examples(paired(["a", "b"], np.array([[0, 1, 1], [1, 0, 0]]))) == [
        ("a", ("1", "2")),
        ("b", ("0",)),
    ]


@pytest.mark.parametrize(
    "cells",
    [
        [[0, 1, 1], [1, 0, 0]],
        [np.array([0.0, 1, 1]), (True, False, False)],
        ["[0, 1, 1]", "[1. 0. 0.]"],
        ["[False, True, True]", "[ True False False]"],
    ],
)
def test_a_list_of_0_and_1_has_a_place_for_each_label(cells):
    assert examples(paired(["a", "b"], cells)) == [("a", ("1", "2")), ("b", ("0",))]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("module", "kind", "rows"),
    [("scipy.sparse", "csr_array", [[0, 1, 1], [1, 0, 0]]), ("polars", "Series", [["1", "2"], ["0"]])],
)
def test_labels_may_come_as_a_sparse_matrix_or_a_series_of_lists(module, kind, rows):
    labels = getattr(pytest.importorskip(module), kind)(rows)
    assert examples(paired(["a", "b"], labels)) == [("a", ("1", "2")), ("b", ("0",))]


@pytest.mark.filterwarnings("ignore:left out")
def test_each_label_may_have_a_column(saved):
    table = saved("id,note,Rude,spam\n1,hi,0,TRUE\n2,buy,1.0,1\n")
    records = [{"note": "hi", "RUDE": False, "spam": 1}, {"note": "buy", "RUDE": 1.0, "spam": True}]
    for data in (table, records):
        assert examples(data, label_columns=["rude", "Spam"]) == [
            ("hi", ("Spam",)),
            ("buy", ("rude", "Spam")),
        ]
    with pytest.raises(InputError, match="--label-columns, which takes several"):
        read(table, label_column="rude,spam")
    for row, message in (
        ("-1,1", "line 2, column 'a': '-1' is neither 0 nor 1"),
        ("0,0", "0 for every label"),
    ):
        with pytest.raises(InputError, match=message):
            read(saved(f"text,a,b\nhi,{row}\n"), label_columns=["a", "b"])


@pytest.mark.parametrize(
    "content", ["1.5,20,a\n\n1,2,a\n", "1,5;20;a\n1,0;2;a\n", "\ufeff1.5\t20\ta\r\n1\t2\ta"]
)
def test_a_table_without_a_header_needs_its_columns_named(saved, content):
    for names in (["x", "y", "label"], ["...", "label"]):
        (block,) = read(saved(content), column_names=names)
        assert (block.numbers.tolist(), block.labels) == ([[1.5, 20], [1, 2]], [("a",), ("a",)])
    with pytest.raises(InputError, match="line 1 has 3 cells, but the header names 4"):
        read(saved(content), column_names=["x", "y", "z", "label"])
    with pytest.raises(InputError, match=r"looks like an example.* --column-names"):
        read(saved(content), label_column="a", delimiter=";" if ";" in content else None)


def test_a_header_may_share_a_name_with_a_label_and_a_row_may_equal_a_header_of_numbers(saved):
    assert examples(saved("tweet,spam\nbuy,spam\n"), label_column="spam") == [("buy", ("spam",))]
    assert read(saved("0,1\n0,1\n5,0\n"), label_column="1")[0].numbers.tolist() == [[0], [5]]


def test_misuse_from_python_names_the_fix():
    with pytest.raises(TypeError, match=r"Path\(name\)"):
        read("train.txt")
    with pytest.raises(TypeError, match="row 2 must be a pair"):
        read([("a", "x"), "b"])
    with pytest.raises(InputError, match=r"pass the labels as labels=$"):
        read(["a text"])
    with pytest.raises(InputError, match="2 examples, but labels for 1"):
        paired(["a", "b"], ["x"])
    with pytest.raises(SettingError, match="one character"):
        read([], delimiter="ab")


CELLS = st.text(st.sampled_from(" ,;\t\"\nabé'|"), max_size=8)


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.tuples(CELLS, CELLS.filter(str.strip)), max_size=6), st.sampled_from(",;\t|"), st.booleans()
)
def test_whatever_the_csv_module_writes_reads_back(rows, delimiter, quote_all):
    buffer = io.StringIO()
    quoting = csv.QUOTE_ALL if quote_all else csv.QUOTE_MINIMAL
    csv.writer(buffer, delimiter=delimiter, quoting=quoting, lineterminator="\n").writerows(
        [("text", "label"), *rows]
    )
    found = examples(buffer.getvalue().split("\n"), format="csv", quotes=True)
    assert [(text.strip(), labels) for text, labels in found] == [(a.strip(), (b.strip(),)) for a, b in rows]


def test_truth_values_are_numbers_as_pandas_and_excel_write_them(saved):
    assert read(saved("a,b,label\nTrue,FALSE,x\nFalse, true ,y\n"))[0].numbers.tolist() == [[1, 0], [0, 1]]


def test_decimals_are_numbers_as_databases_give_them():
    rows = [{"price": Decimal(price), "label": Decimal(7)} for price in ("1.50", "NaN")]
    [block] = read(rows, impute=True)
    np.testing.assert_equal(block.numbers, [[1.5], [np.nan]])
    assert block.labels == [("7",), ("7",)]


@pytest.mark.parametrize("unit", ["s", "ns"])
def test_a_duration_is_no_number_in_any_unit(unit):
    with pytest.raises(InputError, match=r"column 'wait': .*timedelta.* is not a number"):
        read([{"wait": np.timedelta64(3, unit), "label": "x"}], number_columns=["wait"])


@pytest.mark.slow
def test_a_lazy_frame_is_refused_with_the_fix():
    frame = pytest.importorskip("polars").LazyFrame({"text": ["a"], "label": ["x"]})
    for attempt in (lambda: read(frame), lambda: paired(frame, ["x"])):
        with pytest.raises(TypeError, match=r"collect\(\)"):
            attempt()
    assert examples(frame.collect()) == [("a", ("x",))]


@pytest.mark.filterwarnings("ignore:left out")
def test_one_of_several_columns_of_0_and_1_is_not_the_label_for_its_name(saved):
    table = saved("id,text,race,class\n1,a,1,0\n2,b,0,1\n")
    with pytest.raises(InputError, match=r"'class' and 'race' both hold 0 and 1.*--label-columns"):
        read(table)
    assert examples(table, label_column="class") == [("a", ("0",)), ("b", ("1",))]
    assert examples(saved("text,author,class\na,x,0\n")) == [("a", ("0",))]
    assert read(saved("smokes,runs,class\n1,0,1\n"))[0].numbers.tolist() == [[1, 0]]


def test_a_wide_table_comes_in_short_blocks_and_an_array_names_its_faulty_row():
    matrix = np.zeros((300, 9000), np.float32)
    matrix[290, 7] = np.inf
    blocks = iter(ExampleReader(paired(matrix, range(300)), {}))
    assert next(blocks).numbers.shape == (256, 9000)
    with pytest.raises(InputError, match="row 291, column '8': the value is infinite"):
        next(blocks)
