import warnings

import numpy as np
import pytest

from nncore import TextClassifier
from nncore.classify.training import trainer_for
from nncore.errors import NncoreWarning

COPY, UNRELATED = "holding the label in another form", "holding nothing that tells the labels apart"


def reviews(count, **columns):
    """Sorted by label. Each of `columns` is a function of the label and a generator."""
    random = np.random.default_rng(0)
    for label in (np.arange(count) >= count / 2).astype(int).tolist():
        words = [f"w{number}" for number in random.integers(300, size=5)]
        cells = {
            "text": " ".join([*words, f"{['dull', 'fine'][label]}{random.integers(20)}"]),
            "label": label,
        }
        cells |= {name: cell(label, random) for name, cell in columns.items() if cell}
        yield {name: cell for name, cell in cells.items() if columns.get(name, True)}


def reading(rows, valid=None, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        columns = trainer_for(list(rows), valid, options).examples.columns
    return {*columns.text_columns, *columns.table_columns}, " ".join(str(one.message) for one in caught)


def noise(_, random):
    return random.normal()


def stars(label, random):
    return 1 + 3 * label + int(random.integers(2))


def hint(label, random):
    return label if random.random() < 0.9 else int(random.integers(2))


@pytest.mark.parametrize("count", [40, 600])
@pytest.mark.parametrize(
    "cell",
    [
        lambda label, _: ["negative", "positive"][label],
        stars,
        lambda label, random: label + random.random(),
        lambda label, random: f"20{20 + label}-03-{random.integers(10, 28)}",
    ],
)
def test_beside_a_text_a_column_that_decides_the_label_is_left_out(count, cell):
    inputs, said = reading(reviews(count, extra=cell))
    assert (inputs, f"'extra', {COPY}" in said) == ({"text"}, True)


def test_a_table_loses_only_a_renaming_of_its_label():
    inputs, said = reading(
        reviews(100, text=None, alive=lambda label, _: "ny"[label], stars=stars, age=noise)
    )
    assert inputs == {"stars", "age"}
    assert f"'alive', {COPY}" in said
    assert "the label follows from 'stars' alone" in said


def test_a_lone_column_and_named_ones_stay():
    assert reading(reviews(100, text=None, alive=lambda label, _: label))[0] == {"alive"}
    assert reading(reviews(600, stars=stars), number_columns="Stars") == ({"text", "stars"}, "")
    assert reading(reviews(600, age=noise), number_columns="age") == ({"text", "age"}, "")


def test_unrelated_columns_go_and_validation_does_not_need_them():
    inputs, said = reading(reviews(600, age=noise, size=noise), list(reviews(20)))
    assert (inputs, f"'age', 'size', {UNRELATED}" in said, "lacks" in said) == ({"text"}, True, False)
    assert reading(reviews(600, age=noise, hint=hint)) == ({"text", "age", "hint"}, "")


def test_an_unrelated_text_goes_and_the_column_that_decides_stays():
    rows = list(reviews(600, text=lambda _, random: f"a w{random.integers(99)} film", stars=stars))
    inputs, said = reading(rows, rows)
    assert (inputs, f"'text', {UNRELATED}" in said) == ({"stars"}, True)


def test_other_texts_are_joined_to_one_called_text_only_on_request():
    rows = list(reviews(40, why=lambda label, random: f"it is {label} as {random.integers(999)} says"))
    inputs, said = reading(rows)
    assert (inputs, "left out 'why', holding more text" in said) == ({"text"}, True)
    assert reading(rows, text_columns=("text", "why")) == ({"text", "why"}, "")


def test_a_text_alone_is_classified_though_a_column_nearly_gives_the_label_away(tmp_path):
    rows = list(reviews(400, hint=hint, group=lambda label, random: "ab"[hint(label, random)]))
    model = TextClassifier.train(rows, epochs=6, backend="numpy")
    assert model.columns.table_columns == ("hint", "group")
    with pytest.warns(NncoreWarning, match="count as missing"):
        assert model.evaluate([(row["text"], row["label"]) for row in rows]).precision_at_1 > 0.97
    for name, lines in ("new.txt", "dull1\nfine1, fine2\n"), ("new.csv", "text\ndull1\nfine1\n"):
        (tmp_path / name).write_text(lines)
        with pytest.warns(NncoreWarning, match="count as missing"):
            assert [top.label for [top] in model.predict(tmp_path / name)] == [0, 1]


@pytest.mark.parametrize(("name", "is_minor"), [("note", True), ("text", False)])
def test_a_text_that_tells_little_is_learnt_as_part_of_the_table(name, is_minor):
    def note(label, random):
        return f"w{random.integers(999)} w{random.integers(999)}" + f" hint{label}" * (random.random() < 0.05)

    settings = trainer_for(list(reviews(2000, **{"text": None, name: note}, hint=hint)), None, {}).settings
    assert (settings.loss == "cross-entropy", settings.column_dropout == 0) == (is_minor, is_minor)
