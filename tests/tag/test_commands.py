import io
import json

import pytest

from nncore.cli import main
from tests.tag.sentences import CONLLU, NAMES, apart, columns, sentences

QUICK = ["--width", 16, "--epochs", 12, "--batch-size", 2, "--learning-rate", 0.01]
WORDS, TAGS = apart(sentences(NAMES, 9, seed=1))


@pytest.fixture
def run(capsys, tmp_path, monkeypatch, names, parts):
    monkeypatch.chdir(tmp_path)
    names.save("names.nnc")
    parts.save("parts.nnc")

    def command(*arguments, text="", status=0):
        (tmp_path / "in").write_text(text)
        assert main(["tag", *map(str, arguments)]) == status
        return capsys.readouterr()

    return command


def test_a_model_remembers_its_column(run):
    trained = run("train", "in", "-o", "m.nnc", "--tag-column", "xpos", *QUICK, text=columns(CONLLU))
    assert "2 types of span in BIO" in trained.err
    found = json.loads(run("eval", "m.nnc", "in", "--json", text=columns(CONLLU, 9, 1)).out)
    assert [found[name] for name in ("accuracy", "precision", "recall", "f1")] == [1] * 4
    assert found["types"]["PER"] == {"precision": 1, "recall": 1, "f1": 1, "examples": 9}
    assert (
        "1.0000  1.0000  1.0000         9  PER" in run("eval", "m.nnc", "in", text=columns(CONLLU, 9, 1)).out
    )
    blank = columns(CONLLU.replace("{name}", "_"), 9, 1)
    assert run("predict", "m.nnc", "in", text=blank).out == columns(CONLLU, 9, 1)


@pytest.mark.parametrize(
    ("model", "given", "written", "options"),
    [
        ("parts", CONLLU.replace("{part}", "_"), CONLLU, []),
        ("names", CONLLU.replace("{name}", "_"), CONLLU.replace("{name}", "_") + "\t{name}", []),
        ("names", "{word}", "{word}\t{name}", []),
        ("names", "{word}\t", "{word}\t{name}", []),
        ("names", "{word} {part} O", "{word} {part} {name}", []),
        ("names", "{word}\t{part}", "{word}\t{part}\t{name}", []),
        ("names", "{word} {part}", "{word} {part} {name}", []),
        ("names", "{word} O", "{word} O {name}", ["--tag-column", 3]),
        ("names", "{n}\t{word}\t_\t-\tme", "{n}\t{word}\t{name}\t-\tme", []),
    ],
)
def test_predict_fills_in_or_adds_a_column_and_keeps_the_rest(model, given, written, options, run):
    head = "# text = a b\n" + "1-2\tab\t_\t_\t_\t_\t_\t_\t_\t_\n" * (model == "parts")
    found = run("predict", f"{model}.nnc", "in", *options, text=columns(given, 9, 1, head))
    assert found.out == columns(written, 9, 1, head)


def test_columns_become_records_on_request(run, tmp_path):
    expected = [{"tokens": words, "tags": tags} for words, tags in zip(WORDS, TAGS, strict=True)]
    text = columns("{word}", 9, 1)
    run("predict", "names.nnc", "in", "-o", "out.jsonl", text=text)
    for output in (
        (tmp_path / "out.jsonl").read_text(),
        run("predict", "names.nnc", "in", "--json", text=text).out,
    ):
        assert list(map(json.loads, output.splitlines())) == expected


@pytest.mark.parametrize(("own", "added"), [({}, "tags"), ({"tags": None}, "predicted_tags")])
def test_records_keep_their_fields(own, added, run):
    records = [{"id": 7, "words": words} | own for words in [*WORDS, []]]
    found = run("predict", "names.nnc", "in", text="\n".join(map(json.dumps, records))).out.splitlines()
    assert list(map(json.loads, found)) == [r | {added: t} for r, t in zip(records, [*TAGS, []], strict=True)]


def test_raw_text_from_a_pipe_gets_a_record_for_each_line(run, monkeypatch):
    text = b"Ada walked in Oslo.\n\nAda saw the dog.\n"
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(text))))
    first, blank, _ = map(json.loads, run("predict", "names.nnc", "-").out.splitlines())
    assert [list(span.values())[:4] for span in first["spans"]] == [
        [0, 3, "PER", "Ada"],
        [14, 18, "LOC", "Oslo"],
    ]
    assert blank == {"text": "", "spans": []}


def test_numbered_tags_stay_numbers(run):
    records = [
        {"tokens": w, "ner_tags": [int(t != "O") for t in tags]} for w, tags in zip(WORDS, TAGS, strict=True)
    ]
    text = "\n".join(map(json.dumps, records))
    assert "--tag-names" in run("train", "in", "-o", "m.nnc", *QUICK, "--epochs", 50, text=text).err
    assert (
        json.loads(run("predict", "m.nnc", "in", text=text).out.splitlines()[0])["tags"]
        == records[0]["ner_tags"]
    )


def test_a_mistyped_tag_names_its_line(run):
    text = columns("{word} {name}") + "# id 9\nto O\nOslo B_LOC\n"
    error = run("train", "in", "-o", "m.nnc", text=text, status=1).err
    assert f"in, line {text.count(chr(10))} has the tag 'B_LOC'" in error


def test_an_empty_input_gives_an_empty_output(run):
    assert run("predict", "names.nnc", "in").out == ""


def test_files_with_no_last_blank_line_stay_apart(run, tmp_path):
    assert run("predict", "names.nnc", "in", text="Ada\tO").out == "Ada\tB-PER\n"
    (tmp_path / "more").write_text("Ada\tO")
    assert run("predict", "names.nnc", "in", "more", text="Ada\tO").out == "Ada\tB-PER\n\n" * 2
