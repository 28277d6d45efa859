import csv
import json
from datetime import date, timedelta

import numpy as np
import pytest

import nncore
from nncore import InputError, TextClassifier
from nncore.cli import main
from nncore.errors import NncoreWarning

QUICK = {"hidden": (16,), "epochs": 15, "batch_size": 32, "learning_rate": 0.02}


def customers(count, seed=0):
    """They leave if they are on the basic plan, gave no age, or joined on a Sunday."""
    random = np.random.default_rng(seed)
    for _ in range(count):
        age = None if random.random() < 0.2 else int(random.integers(18, 80))
        plan, joined = str(random.choice(["basic", "plus", "pro"])), date(2020, 1, 1)
        joined += timedelta(int(random.integers(700)))
        leaves = plan == "basic" or age is None or joined.weekday() == 6
        yield {
            "age": age,
            "plan": plan,
            "joined": joined,
            "zip": f"0{random.integers(2100, 2105)}",
            "paid": bool(random.integers(2)),
            "label": "leaves" if leaves else "stays",
        }


def saved(rows, path):
    with path.open("w", newline="") as file:
        if path.suffix == ".jsonl":
            present = ({name: cell for name, cell in row.items() if cell is not None} for row in rows)
            file.writelines(f"{json.dumps(row, default=str)}\n" for row in present)
        else:
            writer = csv.DictWriter(file, rows[0], delimiter="," if path.suffix == ".csv" else "\t")
            writer.writeheader()
            writer.writerows(rows)
    return path


TRAIN, NEW = list(customers(400)), list(customers(100, seed=1))


@pytest.fixture(scope="module")
def model():
    return TextClassifier.train(TRAIN, backend="numpy", **QUICK)


def test_categories_gaps_and_weekdays_are_learnt_and_saved(model, tmp_path):
    assert model.evaluate(NEW).precision_at_1 > 0.95
    model.save(tmp_path / "model.nnc")
    np.testing.assert_array_equal(
        nncore.load(tmp_path / "model.nnc").probabilities(NEW), model.probabilities(NEW)
    )


@pytest.mark.parametrize("name", ["a.csv", "a.tsv", "a.jsonl"])
def test_every_text_format_gives_the_same_model(model, tmp_path, name):
    again = TextClassifier.train(saved(TRAIN, tmp_path / name), **QUICK)
    np.testing.assert_allclose(again.probabilities(NEW), model.probabilities(saved(NEW, tmp_path / name)))


@pytest.mark.slow
def test_frames_and_parquet_give_the_same_model(model, tmp_path):
    pandas, polars, _ = map(pytest.importorskip, ("pandas", "polars", "pyarrow"))
    frame = pandas.read_csv(saved(TRAIN, tmp_path / "a.csv"), parse_dates=["joined"])  # Zips lose their 0.
    frame.astype({"plan": "category"}).to_parquet(tmp_path / "a.parquet")
    for data in frame, frame.convert_dtypes(), polars.DataFrame(TRAIN), tmp_path / "a.parquet":
        found = TextClassifier.train(data, **QUICK).probabilities(TRAIN)
        np.testing.assert_allclose(found, model.probabilities(data))


def test_unseen_categories_and_missing_values_are_ordinary_input(model):
    row = NEW[0] | {"plan": "basic"}
    same, unseen, other = (model.probabilities([row | {"plan": plan}]) for plan in (" BASIC", "gold", "tin"))
    assert (same == model.probabilities([row])).all()
    assert (unseen == other).all()
    assert (unseen != same).all()
    assert np.isfinite(model.probabilities([dict.fromkeys(row)])).all()


def test_a_record_may_omit_a_field_but_a_table_needs_every_column(model, tmp_path):
    short = [{name: cell for name, cell in NEW[0].items() if name != "age"}]
    with pytest.warns(NncoreWarning, match="lacks the model's 'age'"):
        assert (model.probabilities(short) == model.probabilities([NEW[0] | {"age": None}])).all()
    with pytest.raises(InputError, match="there is no column 'age'"):
        model.predict(saved(short, tmp_path / "a.csv"))
    with pytest.raises(InputError, match="must hold rows"):
        model.predict(["some text"])


def test_a_category_is_a_reason(model):
    row = {"age": 40, "plan": "basic", "joined": "2020-06-02", "zip": 2101, "paid": True}
    explanation = model.explain(row)
    assert (explanation.label, explanation.reasons[0][:2]) == ("leaves", ("plan", "column"))
    assert {reason.name for reason in explanation.reasons} == set(row)


def test_bins_let_a_linear_model_find_bands():
    x = np.random.default_rng(0).uniform(0, 4, (600, 1)) ** 3
    y = np.cbrt(x[:, 0]).astype(int) % 2
    accuracy = {
        bins: TextClassifier.train(x, labels=y, model="logistic", bins=bins, epochs=30, learning_rate=0.1)
        .evaluate(x, labels=y)
        .precision_at_1
        for bins in (0, 16)
    }
    assert accuracy[0] < 0.8 < 0.93 < accuracy[16]


@pytest.mark.filterwarnings("ignore:the model is no better than guessing")
def test_values_that_differ_from_their_neighbours_are_categories_too():
    x = np.random.default_rng(0).integers(0, 12, (900, 2))
    model = TextClassifier.train(x, labels=x[:, 1] % 2, epochs=2, hidden=(8,))
    assert model.encoding.jumpy.tolist() == [1]


def test_the_options_of_training_suit_validation_and_later_data():
    options = {"category_columns": "paid", "text_columns": ("plan", "note")}
    rows = [row | {"note": f"call number {i}"} for i, row in enumerate(NEW)]
    model = TextClassifier.train(rows, rows, **options, **QUICK)
    assert (model.columns.category_columns, model.columns.text_columns) == (("paid", "zip"), ("plan", "note"))
    assert (model.probabilities(rows, category_columns="paid") == model.probabilities(rows)).all()


@pytest.mark.filterwarnings("ignore:the model is no better than guessing")
def test_a_table_of_categories_alone():
    rows = [{"a": a, "b": b, "label": a == b} for a in "xyz" for b in "xyz"]
    assert TextClassifier.train(rows * 8).evaluate(rows).precision_at_1 == 1


def test_a_model_of_text_and_columns_can_take_text_alone():
    rows = [
        {"text": f"a {word} film", "stars": i % 5, "label": word}
        for i, word in enumerate(["fine", "dull"] * 30)
    ]
    model = TextClassifier.train(rows)
    assert model.columns.table_columns == ("stars",)
    with pytest.warns(NncoreWarning, match="the model's 'stars' count as missing"):
        assert model.predict(["so dull"])[0][0].label == "dull"


def test_training_goes_on_with_the_model_s_bins_and_categories(model):
    later = TextClassifier.train([row | {"zip": "99999"} for row in NEW], start_from=model)
    assert (later.net.layout, later.evaluate(TRAIN).precision_at_1 > 0.9) == (model.net.layout, True)


def test_the_command_prints_its_reading_and_leaves_out_the_identifier_of_sorted_rows(tmp_path, capsys):
    def numbered(rows):
        return [{"customer_id": 1000 + 3 * i} | row for i, row in enumerate(rows)]

    train = saved(numbered(sorted(TRAIN, key=lambda row: row["label"])), tmp_path / "a.csv")
    options = "--ignore-columns", "paid", "--epochs", "15", "--batch-size", "32", "--learning-rate", "0.02"
    assert main(["classify", "train", str(train), "-o", str(tmp_path / "m.nnc"), *options]) == 0
    err = capsys.readouterr().err
    assert "left out 'customer_id', holding identifiers" in err
    assert (
        "label column: label\nnumber column: age\ndate column: joined\ncategory columns: plan, zip\n"
        "ignored columns: paid, customer_id\n"
    ) in err
    assert nncore.load(tmp_path / "m.nnc").evaluate(numbered(NEW)).precision_at_1 > 0.95


@pytest.mark.parametrize("labels", [["leaves", "stays"] * 50, np.arange(100) % 2])
def test_labels_in_the_place_of_validation_data_are_refused(labels):
    with pytest.raises(TypeError, match="second argument is for validation data; pass the labels as labels="):
        TextClassifier.train(NEW, labels)
