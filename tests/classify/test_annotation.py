import json
from pathlib import Path

import numpy as np
import pytest

from nncore import InputError, NncoreWarning, SettingError, TextClassifier
from nncore.cli import main
from tests.classify.examples import pairs

pytestmark = pytest.mark.usefixtures("on_numpy")

RECORDS = [{"id": number, "text": text} for number, (text, _) in enumerate(pairs(30))]


@pytest.fixture(scope="module")
def model():
    return TextClassifier.train(pairs(), epochs=2, batch_size=16, backend="numpy")


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def written():
    return list(map(json.loads, Path("out.jsonl").read_text().splitlines()))


def test_each_record_gains_its_prediction(model):
    model.annotate(RECORDS, "out.jsonl")
    assert written() == [
        {**record, "label": label, "probability": pytest.approx(probability, abs=1e-5)}
        for record, [(label, probability)] in zip(RECORDS, model.predict(RECORDS), strict=True)
    ]
    model.annotate(RECORDS, "out.jsonl", k=2, prefix="top_")
    assert [record["top_labels"] for record in written()] == [
        [label for label, _ in found] for found in model.predict(RECORDS, k=2)
    ]
    model.annotate([{"text": ""}], "out.jsonl", threshold=1)
    assert written() == [{"text": "", "label": None, "probability": None}]


def test_a_filter_goes_by_the_top_label_or_by_a_threshold(model):
    probabilities, (first, second, _) = model.probabilities(RECORDS), model.labels
    top, low = probabilities.argmax(1), float(np.sort(probabilities[:, 0])[5:7].mean())
    for options, is_kept in (
        ({"keep": first}, top == 0),
        ({"keep": [first, f"__label__{second}"]}, top < 2),
        ({"drop": first}, top != 0),
        ({"keep": first, "threshold": low}, probabilities[:, 0] >= low),
        ({"drop": first, "threshold": low}, probabilities[:, 0] < low),
    ):
        counts = model.filter(RECORDS, "out.jsonl", **options)
        assert written() == [RECORDS[index] for index in np.flatnonzero(is_kept)]
        assert 0 < counts.kept == is_kept.sum() < counts.read == len(RECORDS)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "name the labels"),
        ({"keep": "fod"}, "did you mean 'food'"),
        ({"keep": "food", "drop": "food"}, "both"),
    ],
)
def test_a_filter_that_makes_no_sense_is_refused(model, options, cause):
    with pytest.raises(SettingError, match=cause):
        model.filter(RECORDS, "out.jsonl", **options)


def test_a_skipped_record_has_no_prediction(model):
    records = [RECORDS[0], {"text": None}, RECORDS[1]]
    with pytest.warns(NncoreWarning, match="skipped 1 bad record"):
        assert list(map(len, model.predict(records, on_error="skip"))) == [1, 0, 1]
    assert np.isnan(model.probabilities(records, on_error=print)[:, 0]).tolist() == [False, True, False]


def test_a_model_reads_no_column_of_a_strange_name(model):
    with pytest.raises(InputError, match="the model reads 'text'; name the text with text_columns="):
        model.predict([{"id": 1, "date": "2020-01-01"}])


def test_the_command_ends_with_its_counts(model, capsys):
    model.save("model.nnc")
    Path("in.jsonl").write_text("".join(f"{json.dumps(record)}\n" for record in RECORDS) + "\n{oops\n")
    assert (
        main(
            [
                "classify",
                "filter",
                "model.nnc",
                "in.jsonl",
                "--drop",
                "food,sport",
                "--annotate",
                "--on-error",
                "skip",
            ]
        )
        == 0
    )
    out, message = capsys.readouterr()
    labels = [json.loads(line)["label"] for line in out.splitlines()]
    assert set(labels) == set(model.labels) - {"food", "sport"}
    assert message.endswith(f"read 31, kept {len(labels)}, dropped {30 - len(labels)}, skipped 1\n")
