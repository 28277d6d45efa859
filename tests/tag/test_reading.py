"""Files as they are published, and Python's values."""

import gzip
import json

import numpy as np
import pytest

import nncore
from nncore.errors import NncoreWarning
from nncore.tag.reading import Reader
from nncore.tag.settings import DataSettings
from tests.tag.sentences import CONLLU, NAMES, PARTS, apart, columns, sentences


def read(data, **options):
    blocks = list(Reader(DataSettings(**options)).read(data))
    return tuple(
        [list(row) for block in blocks for row in getattr(block, side)] for side in ("words", "tags")
    )


@pytest.fixture
def file(tmp_path):
    def write(text, name="data.txt", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return write


EXTRA_NODES = "# sent_id = 1\n1-2\tdel\t_\t_\t_\t_\t_\t_\t_\t_\n0.1\tis\t_\tAUX\t_\t_\t_\t_\t_\t_\n"
FILES = {
    "CoNLL-U": (columns(CONLLU, head=EXTRA_NODES), {}, PARTS),
    "CoNLL-U's xpos": (columns(CONLLU), {"tag_column": "xpos"}, NAMES),
    "CoNLL-U Plus": ("# global.columns = ID NER FORM\n" + columns("{n}\t{name}\t{word}"), {}, NAMES),
    "CoNLL-2003": (columns("{word} {part} I-NP {name}", head="-DOCSTART- -X- -X- O\n\n"), {}, NAMES),
    "CoNLL-2003's parts": (columns("{word} {part} I-NP {name}"), {"tag_column": 2}, PARTS),
    "CoNLL-2002": (columns("{word} {part} {name}", head="-DOCSTART- -DOCSTART- O\n"), {}, NAMES),
    "Universal NER": (columns("{n}\t{word}\t{name}\t-\tstephen", head="# text = a\tb\n"), {}, NAMES),
    "GermEval": (columns("{n}\t{word}\t{name}\tO", head="#\thttp://a.de\t[2009]\n"), {}, NAMES),
    "MultiCoNER": (columns("{word} _ _ {name}", head="# id 5f\tdomain=en\n"), {}, NAMES),
    "WNUT": (columns("{word}\t{name}").replace("\n\n", "\n\t\n"), {}, NAMES),
    "tags first": (columns("{name}\t{word}"), {"word_column": 2, "tag_column": 1}, NAMES),
    "MIT's movies": (columns("{name}\t{word}"), {}, NAMES),
    "spaces beside tabs": (columns("{word} \t {name}"), {}, NAMES),
    "plain comments": (columns("{word}\t{name}", head="# sentence\n"), {}, NAMES),
    "documents alone": (columns("{word} {name}").replace("\n\n", "\n-DOCSTART- O\n"), {}, NAMES),
    "header": ("Tag\tWord\n" + columns("{name}\t{word}"), {}, NAMES),
    "Windows": ("\ufeff" + columns("{word}\t{part} ").replace("\n", "\r\n"), {}, PARTS),
    "aligned": ("\n\n" + columns("{word:12} {part}").replace("\n\n", "\n \n\n").rstrip(), {}, PARTS),
}


@pytest.mark.parametrize("name", FILES)
def test_published_layouts(name, file):
    text, options, column = FILES[name]
    assert read(file(text), **options) == apart(sentences(column))


@pytest.mark.parametrize("gap", "\t ")
def test_a_hash_sign_may_be_a_word(gap, file):
    text = f"# text = # 1\n#{gap}SYM\n1{gap}NUM\n\n#tag{gap}X\na\xa0b{gap}X\n#{gap}SYM\n"
    assert read(file(text))[0] == [["#", "1"], ["#tag", "a\xa0b", "#"]]


def test_sentences_run_across_blocks_and_compression(tmp_path):
    (path := tmp_path / "big.conllu.gz").write_bytes(gzip.compress(columns(CONLLU, 3000).encode(), 1))
    assert read(path) == apart(sentences(PARTS, 3000))


@pytest.mark.parametrize(
    ("template", "row", "problem"),
    [
        ("{word}\t{name}", "lonely", "has 1 column, and the other rows have 2"),
        ("{word} {name}", "New York B-LOC", "has 3 columns"),
        ("{n}\t{word}\t{name}", "x\ta\tO", "does not begin with its word's number"),
        ("{word}\t{name}", "\tO", "has an empty cell"),
    ],
)
def test_a_bad_row_names_its_line_or_loses_its_sentence(template, row, problem, file):
    lines = columns(template).split("\n")
    lines.insert(at := lines.index("") + 2, row)
    path = file("\n".join(lines))
    with pytest.raises(nncore.InputError, match=f"data.txt, line {at + 1} {problem}"):
        read(path)
    with pytest.warns(NncoreWarning, match="skipped 1 bad record"):
        found = read(path, on_error="skip")
    assert found == apart(sentences(NAMES)[:1] + sentences(NAMES)[2:])


def test_files_joined_without_a_blank_line_are_refused(file):
    with pytest.raises(nncore.InputError, match="line 3 starts its words' numbers again"):
        read(file("1\ta\tO\n2\tb\tO\n1\tc\tO\n"))


def test_words_and_tags_in_columns_may_be_numbers(file):
    found = read(file("52 1\n7 0\n"), word_column=1, tag_names=["O", "B-X"])
    assert found == ([["52", "7"]], [["B-X", "O"]])


def test_another_encoding_is_named_and_then_read(file):
    path = file("Año B-X\nva O\n", encoding="latin-1")
    with pytest.raises(nncore.InputError, match=r"line 1.*--encoding"):
        read(path)
    assert read(path, encoding="latin-1")[0] == [["Año", "va"]]


def test_a_missing_column_lists_the_choices(file):
    with pytest.raises(nncore.InputError, match="column 'xpos'; choose from '2'"):
        read(file("a\tO\n"), tag_column="xpos")
    with pytest.raises(nncore.InputError, match="no column of tags"):
        read(file("a\nb\n"))


def test_python_forms_agree():
    words, tags = expected = apart(tagged := sentences(NAMES))
    pairs = list(zip(words, tags, strict=True))
    assert (
        read(tagged) == read(iter(pairs)) == read([(np.array(w), np.array(t)) for w, t in pairs]) == expected
    )
    assert read([{"Tokens": w, "ner_tags": t} for w, t in pairs]) == expected
    assert (
        read([[("a", "X"), ("b", "Y")]]) == read([(["a", "b"], ["X", "Y"])]) == ([["a", "b"]], [["X", "Y"]])
    )
    for bare in "a b", ["a b"], [["a", "b"]]:
        with pytest.raises(TypeError, match="Path"):
            read(bare)


@pytest.mark.parametrize(
    ("record", "problem"),
    [
        ({"tokens": ["a"], "tags": [0, 1]}, "has 1 words, but 2 tags"),
        ({"tokens": "a b", "tags": [0, 1]}, "has 'a b' and no list in 'tokens'"),
        ({"tokens": ["a", None], "tags": [0, 1]}, "has None and no text"),
        ({"tokens": ["a"]}, "has None and no list in 'tags'"),
        ({"tokens": ["a"], "tags": [2]}, "has the tag 2"),
    ],
)
def test_a_bad_record_names_its_line(record, problem, file):
    good, names = json.dumps({"tokens": ["a", "b"], "tags": [1, 0]}), ["O", "B-X"]
    assert read(file(good), tag_names=names) == ([["a", "b"]], [["B-X", "O"]])
    with pytest.raises(nncore.InputError, match=f"line 2 {problem}"):
        read(file(f"{good}\n{json.dumps(record)}\n"), tag_names=names)


@pytest.mark.slow
def test_frames_and_parquet(tmp_path):
    words, tags = expected = apart(sentences(NAMES))
    frame = pytest.importorskip("pandas").DataFrame({"tokens": words, "tags": tags})
    frame.to_parquet(tmp_path / "a.parquet")
    polars = pytest.importorskip("polars").read_parquet(tmp_path / "a.parquet")
    assert read(frame) == read(polars) == read(tmp_path / "a.parquet") == expected
