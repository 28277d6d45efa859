import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import nncore
from nncore import InputError, ModelFileError, SettingError, TextClassifier
from nncore.classify.data.reader import ExampleReader
from nncore.classify.data.values import paired
from nncore.io import model_file
from tests.classify.examples import pairs

TEXTS = ["bread and soup", "", "qqq zzz", "goal\nflight", " ", "referees"]


@pytest.fixture(scope="module")
def single():
    return TextClassifier.train(pairs(), epochs=5, batch_size=16, backend="numpy")


@pytest.fixture(scope="module")
def several():
    return TextClassifier.train(pairs(240, several=0.4), epochs=5, backend="numpy")


@pytest.fixture(scope="module")
def mixed():
    rows = [{"text": text, "size": len(text), "label": labels} for text, labels in pairs(12)]
    return TextClassifier.train(rows, text_columns="text", number_columns="size", epochs=1, backend="numpy")


def test_every_text_gets_one_answer_alone_and_in_a_batch(single):
    together, matrix = single.predict(tuple(TEXTS)), single.probabilities(TEXTS)
    for text, (found,), row in zip(TEXTS, together, matrix, strict=True):
        assert single.predict([text]) == [[(found.label, pytest.approx(found.probability, abs=1e-6))]]
        assert found == (single.labels[row.argmax()], pytest.approx(row.max(), abs=1e-6))
    np.testing.assert_allclose(matrix.sum(1), 1, atol=1e-6)
    assert (single.predict([]), single.probabilities([]).shape) == ([], (0, 3))


def test_newlines_are_white_space_labels_are_not_text_and_unknown_words_are_spelt(single):
    assert single.predict(["goal\nflight"]) == single.predict(["__label__food goal\u2009flight"])
    assert single.predict(["flights"])[0][0].label == "travel"


def test_k_and_threshold(single):
    (found,) = single.predict(["bread"], k=10)
    assert [found] == single.predict(["bread"], threshold=0)
    assert found[0].probability > found[1].probability > found[2].probability
    assert [len(row) for row in single.predict(["bread soup", ""], k=2, threshold=0.8)] == [1, 0]
    for choice in ({"k": 0}, {"k": 1.5}, {"threshold": 2}, {"threshold": float("nan")}):
        with pytest.raises(SettingError):
            single.predict(["bread"], **choice)


def test_multi_label_defaults_to_the_fitted_threshold(several):
    texts = [text for text, _ in pairs(20, seed=1, several=0.5)]
    assert several.threshold != 0.5
    assert several.predict(texts) == several.predict(texts, threshold=several.threshold)
    assert {len(row) for row in several.predict(texts)} >= {1, 2}
    assert {len(row) for row in several.predict(texts, k=3)} == {3}
    assert several.evaluate(pairs(20, seed=1, several=0.5)).threshold == several.threshold
    assert several.evaluate(pairs(20, seed=1), threshold=0).micro_f1 == 0.5


def test_examples_with_unseen_labels_count_as_errors(single):
    with pytest.warns(nncore.NncoreWarning, match="such as 'drink'"):
        assert single.evaluate([("bread soup", "food"), ("bread soup", "drink")]).precision_at_1 == 0.5
    with pytest.raises(InputError, match="no examples"):
        single.evaluate([])


def test_a_bare_string_is_refused(single):
    with pytest.raises(TypeError, match=r"\[text\]"):
        single.predict("bread")


def test_saving_and_pickling_change_no_prediction(several, mixed, tmp_path):
    for model, inputs in ((several, TEXTS), (mixed, [{"text": "soup", "size": 3}])):
        model.save(tmp_path / "model")
        for twin in (nncore.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
            np.testing.assert_array_equal(twin.probabilities(inputs), model.probabilities(inputs))
            assert twin.describe() == model.describe()


def changed(name, change):
    return lambda contents: contents.arrays.update({name: change(contents.arrays[name])})


def with_header(part, **values):
    return lambda contents: contents.header[part].update(values)


@pytest.mark.parametrize(
    "damage",
    [
        changed("features.keys", lambda keys: keys[:-1]),
        changed("features.keys", lambda keys: keys.astype(np.int32)),
        changed("features.keys", lambda keys: keys * np.uint64(0)),
        changed("features.weights", lambda weights: weights * 0),
        changed("features.weights", lambda weights: weights[:, None]),
        changed("weights.bag.table", lambda table: table[1:]),
        changed("weights.bag.table", lambda table: table.astype(np.float32)),
        changed("scaling.spreads", lambda spreads: -spreads),
        changed("scaling.medians", lambda medians: np.tile(medians, 2)),
        with_header("settings", word_ngrams=10**9),
        with_header("settings", hidden=[65_536, 65_536]),
        with_header("settings", task="binary"),
        with_header("settings", task="auto"),
        with_header("calibration", scale=0),
        with_header("columns", number_columns=["a", "b"]),
        with_header("columns", text_columns=[]),
        lambda contents: contents.header.update(labels=["a", "a", "b"]),
        lambda contents: contents.header.update(labels="abc"),
        lambda contents: contents.header.update(history=[]),
        lambda contents: contents.arrays.pop("features.keys"),
    ],
)
def test_parts_that_do_not_fit_are_refused_even_under_a_valid_checksum(mixed, damage, tmp_path):
    contents = copy.deepcopy(mixed.contents())
    damage(contents)
    model_file.write(contents, tmp_path / "model")
    with pytest.raises(ModelFileError, match="does not hold a valid model"):
        nncore.load(tmp_path / "model")


@pytest.mark.parametrize("values", [(True, False), (1.0, 0.0)])
def test_a_label_is_the_same_in_a_file_and_as_a_python_value(values, tmp_path):
    pairs, path = list(zip(["a fine film", "so very dull"], values, strict=True)), tmp_path / "data.csv"
    path.write_text("text,label\n" + "".join(f"{text},{value}\n" for text, value in pairs))
    assert TextClassifier.train(path).evaluate(pairs).precision_at_1 == 1
    assert TextClassifier.train(pairs).evaluate(path).precision_at_1 == 1


@pytest.mark.slow
def test_a_data_frame_trains_as_its_rows_do():
    pandas = pytest.importorskip("pandas")
    rows = [{"text": "a fine film", "label": "good"}, {"text": "so very dull", "label": "bad"}]
    frame = pandas.DataFrame(rows, index=[7, 3])
    assert TextClassifier.train(frame).predict(frame["text"]) == TextClassifier.train(rows).predict(rows)

    columns = {
        "a": pandas.array([1, None], "Int64"),
        "b": [True, False],
        "c": pandas.array([None, "2"], "string"),
    }
    (block,) = ExampleReader(paired(pandas.DataFrame(columns), frame["label"]), {"impute": True})
    np.testing.assert_array_equal(block.numbers, [[1, 1, np.nan], [np.nan, 0, 2]])
    assert block.labels == [("good",), ("bad",)]


@pytest.mark.parametrize("choice", [{}, {"k": 2}, {"threshold": 0.05}])
def test_one_text_of_any_length_gets_what_a_block_gives_even_on_several_threads(several, choice):
    texts = [*TEXTS, "Käse ’n’ SOUP", *(" ".join(f"soup{i}" for i in range(n)) for n in (9, 70, 900, 9000))]
    expected = [
        [(label, pytest.approx(probability, abs=1e-5)) for label, probability in row]
        for row in several.predict(iter(texts), **choice)
    ]
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(lambda text: several.predict([text], **choice)[0], texts * 2)) == expected * 2


def test_the_warm_up_of_a_wide_table_scores_no_more_numbers_than_a_block_holds(monkeypatch):
    rows, sizes = np.random.default_rng(0).normal(size=(8, 100)), []
    classifier = TextClassifier.train(rows, labels=[0, 1] * 4, model="logistic", epochs=1, backend="numba")
    score = classifier._score
    monkeypatch.setattr(classifier, "_score", lambda block: sizes.append(block.numbers.size) or score(block))
    classifier._exercise()
    assert 1 << 20 < sum(sizes) < 1 << 22
