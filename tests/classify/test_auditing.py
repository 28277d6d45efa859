import numpy as np
import pytest

from nncore import InputError, SettingError, TextClassifier
from tests.classify.examples import lines, pairs, written

QUICK = {"epochs": 4, "batch_size": 16, "folds": 3, "max_characters": 0}


def test_changed_labels_come_first_with_their_lines_and_the_right_label(tmp_path):
    data = pairs(150)
    changed = {7: "food", 60: "travel", 98: "sport"}
    rows = lines([(text, [changed[at]] if at in changed else own) for at, (text, own) in enumerate(data)])
    found = TextClassifier.audit(written(tmp_path / "data.txt", ["", *rows]), **QUICK)
    assert (found.examples, found.folds) == (150, 3)
    assert found.precision_at_1 == 1 - len(found.suspects) / 150 > 0.9
    first = sorted(found.suspects[:3])
    assert [(one.line, one.text, one.labels, one.suggested) for one in first] == [
        (at + 2, data[at][0], (label,), tuple(data[at][1])) for at, label in changed.items()
    ]
    assert all(one.probability < 0.3 < one.suggested_probability for one in first)


def test_a_label_of_one_example_and_equal_rows_cannot_vouch_for_themselves():
    data = [*pairs(90), ("bread soup", "fod"), *[("tennis match xyzzy", "travel")] * 2]
    suspects = TextClassifier.audit(data, **QUICK).suspects[:3]
    assert sorted((one.example, one.suggested) for one in suspects) == [
        (90, ("food",)),
        (91, ("sport",)),
        (92, ("sport",)),
    ]


def test_a_missing_second_label_is_found():
    data = pairs(240, several=0.4)
    at = next(at for at, (_, labels) in enumerate(data) if len(labels) == 2)
    (text, labels), data[at] = data[at], (data[at][0], data[at][1][:1])
    found = {one.example: one for one in TextClassifier.audit(data, **QUICK | {"epochs": 10}).suspects[:3]}
    assert (found[at].text, found[at].suggested) == (text, tuple(sorted(labels)))


def test_rows_of_numbers_are_audited_and_keep_their_labels_type():
    x = np.random.default_rng(0).normal(size=(90, 2))
    y, at = (x[:, 0] > 0).astype(int), int(x[:, 0].argmax())
    y[at] = 0
    first = TextClassifier.audit(x, labels=y, folds=3, model="logistic", epochs=30).suspects[0]
    assert (first.example, first.line, first.labels, first.suggested, first.text) == (
        at,
        at + 1,
        (0,),
        (1,),
        None,
    )


def test_what_cannot_be_cross_validated_is_refused():
    with pytest.raises(SettingError, match="from 2 up"):
        TextClassifier.audit(pairs(), folds=1)
    with pytest.raises(InputError, match="only one distinct example"):
        TextClassifier.audit([("same", "a"), ("same", "b")])
