import numpy as np
import pytest

from nncore import ModelFileError, TextClassifier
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
