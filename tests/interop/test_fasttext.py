from functools import partial

import numpy as np
import pytest

from nncore import InputError, ModelFileError, SettingError, TextClassifier
from nncore.interop import fasttext
from tests.classify.examples import lines, pairs, written


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("fasttext") / "model.nnc"
    TextClassifier.train(lines(pairs()), epochs=5, batch_size=16, backend="numpy").save(path)
    return fasttext.load_model(str(path), "numpy")


def test_results_have_fasttext_s_shapes(model):
    assert model.labels == model.get_labels() == ["__label__food", "__label__sport", "__label__travel"]
    labels, probabilities = model.predict("bread soup\n")
    assert (labels, probabilities.shape) == (("__label__food",), (1,))
    assert model.predict("bread", k=-1)[1].sum() == pytest.approx(1)

    labels, probabilities = model.predict(["goal match", ""], k=2, threshold=0.8)
    assert labels == [["__label__sport"], []]
    assert [(type(row), row.shape) for row in probabilities] == [(np.ndarray, (1,)), (np.ndarray, (0,))]


def test_test_gives_count_precision_and_recall(model, tmp_path):
    assert model.test(str(written(tmp_path / "test.txt", lines(pairs(6, seed=1)))), k=2) == (6, 0.5, 1)


def test_fasttext_s_own_files_are_refused_with_advice(tmp_path):
    (tmp_path / "model.bin").write_bytes(np.array([793712314, 12, 100, 5], "<i4").tobytes())
    with pytest.raises(ModelFileError, match="retrain from the same text file"):
        fasttext.load_model(tmp_path / "model.bin")
    with pytest.raises(ModelFileError, match="cannot read"):
        fasttext.load_model(tmp_path / "absent.bin")


def test_the_tests_count_what_predict_gives_with_the_threshold(model, tmp_path):
    path = written(
        tmp_path / "test.txt", ["__label__food bread soup", "__label__sport", "__label__sport oven soup"]
    )
    assert model.test(path, k=-1, threshold=0.6) == (3, 0.5, 1 / 3)
    assert model.test(path, k=-1) == (3, 1 / 3, 1)
    figures = model.test_label(path, threshold=0.6)
    assert list(figures) == model.labels
    assert figures["__label__food"] == {"precision": 0.5, "recall": 1, "f1score": 2 / 3}


@pytest.mark.usefixtures("on_numpy")
def test_a_program_that_trains_saves_and_loads_runs(tmp_path, caplog):
    path = written(tmp_path / "train.txt", ["__label__a Tea, tea", "__label__b tea cake"])
    model = fasttext.train_supervised(input=str(path), lr=1.0, epoch=25, wordNgrams=3, loss="ova", verbose=1)
    assert "ignores epoch, lr" in caplog.text
    assert (model.classifier.task, model.classifier.settings.word_ngrams) == ("multi-label", 3)
    assert model.words == ["tea", ",", "cake"]
    model.quantize(input=str(path), retrain=True)
    model.save_model(str(tmp_path / "model.bin"))
    loaded = fasttext.load_model(str(tmp_path / "model.bin"))
    assert loaded.predict("cake")[0] == ("__label__b",)
    assert loaded["cake"].shape == (loaded.get_dimension(),)
    assert loaded.get_sentence_vector("cake").tolist() == model.get_word_vector("Cake").tolist()
    assert loaded["cake"].tolist() != loaded["tea"].tolist()
    with pytest.raises(InputError, match="only hashes"):
        loaded.get_words()
    with pytest.raises(SettingError, match="must begin with __label__"):
        fasttext.train_supervised(path, label="#")


@pytest.mark.usefixtures("on_numpy")
def test_no_argument_is_dropped_in_silence(tmp_path, caplog):
    path = written(tmp_path / "train.txt", ["__label__a tea", "__label__b cake"])
    train = partial(fasttext.train_supervised, path, verbose=1, epochs=1)
    assert train(loss="cross-entropy").classifier.settings.loss == "cross-entropy"
    with pytest.raises(SettingError, match="'ovaa'"):
        train(loss="ovaa")
    model = train(loss="hs", label_prefix="__label__", pretrained_vectors="", lr_update_rate=100)
    assert "ignores lr_update_rate, loss=hs" in caplog.text
    assert ("tea" in model, "soup" in model) == (True, False)
    with pytest.raises(SettingError, match="no counts"):
        model.get_labels(True)
