import csv
import json
import select
import subprocess
import sys

import pytest

import nncore
from nncore.cli import main
from tests.classify.examples import lines, pairs, written

pytestmark = pytest.mark.usefixtures("on_numpy")


@pytest.fixture
def run(capsys):
    def command(*arguments, status=0):
        assert main(["classify", *map(str, arguments)]) == status
        return capsys.readouterr()

    return command


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("classify") / "model.nnc"
    nncore.TextClassifier.train(pairs(), epochs=5, batch_size=16, backend="numpy").save(path)
    return path


def test_train_says_what_it_chose(run, tmp_path):
    rows = ["Review;Tags", *(f"{text};{labels[0]}" for text, labels in pairs(40)), "soup goal;food|sport"]
    data, options = written(tmp_path / "data.csv", rows), ["--label-separator", "|", "--hidden", "8,4"]
    out, err = run(
        "train", data, "-o", tmp_path / "m", "--epochs", 1, "--class-weights", "balanced", *options
    )
    assert out == ""
    for fact in (
        "label column: Tags\ntext column: Review",
        "1 of 41 examples had",
        "multi-class mlp, 3 labels",
    ):
        assert fact in err
    assert nncore.load(tmp_path / "m").settings.hidden == (8, 4)


def test_a_column_for_each_label_and_no_header(run, tmp_path):
    rows, model = ["1,you fool,1,0", "2,buy now fool,1,1", "3,buy now,0,1", "4,good day,0,0"], tmp_path / "m"
    bare, headed = (
        written(tmp_path / "a.csv", rows),
        written(tmp_path / "b.csv", ["id,note,RUDE,spam", *rows]),
    )
    names = "--column-names", "id,note,rude,spam"
    err = run("train", bare, "-o", model, *names, "--label-columns", "rude,spam").err
    assert "label columns: rude, spam\ntext column: note\nignored column: id" in err
    assert "multi-label mlp, 2 labels" in err
    assert json.loads(run("eval", model, headed, "--json").out)["micro_f1"] == 1
    assert run("predict", model, bare, *names).out == run("predict", model, headed).out


def test_lists_that_may_be_two_flags_are_refused():
    with pytest.raises(nncore.InputError, match="a list of two, each 0 or 1"):
        nncore.TextClassifier.train(["good", "bad"], labels=[[0, 1], [1, 0]])


def test_predict_gives_a_line_for_each_line_and_agrees_with_python(run, model, tmp_path):
    texts = ["bread soup", "", "qqq", "goal\u2028flight", "last without a newline"]
    (tmp_path / "texts").write_text("\n".join(texts), "utf-8")
    for options in ({"k": 2}, {"threshold": 0.8}):
        flags = [
            part for name, value in options.items() for part in ("-k" if name == "k" else f"--{name}", value)
        ]
        expected = nncore.load(model).predict(texts, **options)
        expected = [[(label, pytest.approx(chance, abs=2e-6)) for label, chance in row] for row in expected]
        printed = run("predict", model, tmp_path / "texts", *flags).out.split("\n")[:-1]
        cells = [line.split("\t") if line else [] for line in printed]
        assert [list(zip(row[::2], map(float, row[1::2]), strict=True)) for row in cells] == expected
        printed = run("predict", model, tmp_path / "texts", "--json", *flags).out.splitlines()
        records = map(json.loads, printed)
        assert [list(zip(r["labels"], r["probabilities"], strict=True)) for r in records] == expected
    assert [] in expected


def test_predict_reads_tables_and_json_lines(run, model, tmp_path):
    plain = run("predict", model, written(tmp_path / "a.txt", ["soup", "", "goal"])).out
    table = written(tmp_path / "a.csv", ["id,text", "1,soup", "2,", "3,goal"])
    records = written(tmp_path / "a.jsonl", ['{"body": "soup"}', "", '{"body": "goal"}'])
    assert run("predict", model, table).out == run("predict", model, records).out == plain


def test_eval_prints_figures_as_text_and_as_json(run, model, tmp_path):
    data = written(tmp_path / "test.txt", [*lines(pairs(9, seed=1)), "__label__drink bread soup"])
    found = json.loads(run("eval", model, data, "--json", "-k", 3).out)
    assert (found["examples"], found["precision_at_1"], found["recall_at_k"]) == (10, 0.9, 0.9)
    assert found["labels"]["food"] == {"precision": 0.75, "recall": 1, "f1": 6 / 7, "examples": 3}
    assert found["confusions"] == [{"true": "drink", "predicted": "food", "examples": 1}]
    text = run("eval", model, data).out
    for part in (
        "micro_f1           0.9\n",
        "0.7500  1.0000  0.8571         3  food\n",
        "1  drink -> food\n",
    ):
        assert part in text


def test_awkward_labels_stay_text(run, tmp_path):
    labels = ["a\tb\nc\x1b[31m", "=1+1", "-1", '"=2"', "c\u2028d"]
    data = written(
        tmp_path / "a.jsonl", [json.dumps({"text": f"w{i}", "label": x}) for i, x in enumerate(labels)]
    )
    run("train", data, "-o", tmp_path / "m", "--quiet")
    printed = [
        row[0] for row in csv.reader(run("predict", tmp_path / "m", data).out.splitlines(), "excel-tab")
    ]
    assert printed == ["a\\tb\\nc\\x1b[31m", "'=1+1", "-1", '"=2"', "c\\u2028d"]
    records = run("predict", tmp_path / "m", data, "--json").out.splitlines()
    assert [json.loads(line)["labels"][0] for line in records] == labels
    assert "\x1b" not in run("eval", tmp_path / "m", data).out


def test_mistakes_give_one_line(run, model, tmp_path):
    data = written(tmp_path / "plain.txt", ["no labels here"])
    for arguments, cause in (
        (("train", data, "-o", tmp_path / "m"), "plain.txt, line 1 has no label"),
        (("train", data, "-o", data), "is also an input"),
        (
            ("train", data, "-o", tmp_path / "m.png", "--plot", tmp_path / "m.png"),
            "another path for the plot",
        ),
        (("eval", model, data, "--plot", "matrix.bmp"), "must end in .png"),
        (("eval", model, tmp_path / "absent"), "cannot read"),
        (("predict", data, data), "not an nncore model"),
        (("predict", model, data, "--threshold", 7), "from 0 to 1"),
    ):
        out, err = run(*arguments, status=1)
        assert (out, err.count("\n"), cause in err) == ("", 1, True), err


def test_help_loads_no_heavy_library():
    check = (
        "import sys, nncore.cli; nncore.cli.main(['classify', 'train', '--help']);"
        "sys.exit(len({'numba', 'sklearn', 'matplotlib'} & sys.modules.keys()))"
    )
    assert subprocess.run([sys.executable, "-c", check], capture_output=True).returncode == 0


@pytest.mark.slow
@pytest.mark.parametrize(("form", "line"), [("lines", "bread soup"), ("jsonl", '{"text": "bread soup"}')])
def test_predict_answers_each_line_of_a_pipe_before_the_next_comes(model, form, line):
    command = [sys.executable, "-m", "nncore", "classify", "predict", model, "-", "--format", form]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        for _ in range(2):
            print(line, file=process.stdin, flush=True)
            assert select.select([process.stdout], [], [], 120)[0]
            assert process.stdout.readline().startswith("food\t")
