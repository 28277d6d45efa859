import csv
import json

import pytest

from nncore import TextClassifier
from nncore.cli import main
from tests.classify.examples import TOPICS, lines, pairs, written

pytestmark = pytest.mark.usefixtures("on_numpy")


@pytest.fixture
def run(capsys):
    def command(*arguments):
        assert main(["classify", *map(str, arguments)]) == 0
        return capsys.readouterr().out

    return command


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("reasons") / "model.nnc"
    TextClassifier.train(pairs(), epochs=8, batch_size=16, backend="numpy").save(path)
    return path


def test_explain_colours_only_a_terminal_and_lets_no_text_steer_it(run, model, tmp_path, monkeypatch):
    data = written(tmp_path / "new.txt", ["soup [bold]bread \x1b[2J goal"])
    monkeypatch.delenv("FORCE_COLOR", raising=False)
    label, text, reasons_for, against = run("explain", model, data, "--top", 2).splitlines()[:4]
    assert (label.split()[0], text) == ("food", "  soup [bold]bread  [2J goal")
    assert (set(reasons_for.split()[1::2]), against.split()[:2]) == ({"soup", "bread"}, ["against", "goal"])
    monkeypatch.delenv("NO_COLOR", raising=False)
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    coloured = run("explain", model, data)
    assert ("32msoup" in coloured, "31mgoal" in coloured, "\x1b[2J" in coloured) == (True, True, False)


def test_explain_adds_its_fields_to_each_record(run, model, tmp_path):
    data = written(tmp_path / "new.csv", ["id,text", "7,a hotel goal flight", "8,"])
    first, second = map(json.loads, run("explain", model, data, "--json", "--top", 1).splitlines())
    assert (first["id"], first["label"], second["for"]) == ("7", "travel", [])
    assert (first["against"][0]["name"], first["against"][0]["spans"]) == ("goal", [[8, 12]])
    run("explain", model, data, "-o", tmp_path / "out.csv", "--top", 1)
    with (tmp_path / "out.csv").open() as file:
        assert json.loads(next(csv.DictReader(file))["for"]) == first["for"]


def test_a_summary_has_a_line_for_each_label(run, model, tmp_path):
    data = written(tmp_path / "data.txt", lines(pairs(30)))
    printed = [line.split() for line in run("explain", model, data, "--summary", "--top", 1).splitlines()]
    assert [(label, word in TOPICS[label]) for label, word, _ in printed] == [
        (label, True) for label in TOPICS
    ]
    as_json = map(json.loads, run("explain", model, data, "--summary", "--json").splitlines())
    assert [[one["label"], one["for"][0]["name"]] for one in as_json] == [line[:2] for line in printed]


def test_audit_names_the_line_of_a_wrong_label(run, tmp_path):
    rows = [
        "text,label",
        '"two\nlines of soup",food',
        *(f"{text},{own[0]}" for text, own in pairs(60)),
        "bread soup,sport",
    ]
    arguments = (
        "audit",
        written(tmp_path / "data.csv", rows),
        "--top",
        1,
        "--folds",
        3,
        "--epochs",
        10,
        "--batch-size",
        16,
    )
    heading, line = (line.split("\t") for line in run(*arguments).splitlines())
    found = dict(zip(heading, line, strict=True))
    assert [found[name] for name in ("line", "label", "suggested", "text")] == [
        "64",
        "sport",
        "food",
        "bread soup",
    ]
    assert json.loads(run(*arguments, "--json"))["suggested"] == ["food"]
