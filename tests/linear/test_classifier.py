import datetime
import pickle

import numpy as np
import pytest

import nncore
from nncore import LogisticRegression, Perceptron

pytestmark = pytest.mark.usefixtures("on_numpy")

X = [[0, 0], [0, 1], [1, 0], [1, 1]]
LABELS = [[-1, -1, -1, 1], [True, False, True, True], ["a", "é", "c", "a"], [[0, 1], [1, 1], [0, 0], [1, 0]]]


@pytest.mark.parametrize("y", LABELS)
@pytest.mark.parametrize("kind", [Perceptron, LogisticRegression])
def test_a_saved_classifier_comes_back_the_same(kind, y, tmp_path):
    model = kind(dtype="float64", epochs=np.int64(3)).fit(X, y)
    model.save(tmp_path / "model.nnc")
    loaded = nncore.load(tmp_path / "model.nnc", "reference")
    np.testing.assert_allclose(loaded.scores(X), model.scores(X), rtol=1e-14)
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X), strict=True)
    assert (type(loaded), loaded.contents().header) == (kind, model.contents().header)


def test_a_loaded_perceptron_goes_on_learning(tmp_path):
    model = Perceptron(0.5, bias="constant-input").partial_fit(X, LABELS[0])
    model.save(tmp_path / "model.nnc")
    loaded = Perceptron.load(tmp_path / "model.nnc")
    for perceptron in (model, loaded):
        perceptron.partial_fit(X, LABELS[0])
    assert (loaded.weight.tolist(), loaded.mistakes) == (model.weight.tolist(), model.mistakes)


def test_what_no_file_can_hold_is_refused_but_pickles(tmp_path):
    days = [datetime.date(2000, 1, day) for day in (1, 1, 1, 2)]
    model = Perceptron().fit(X, days)
    with pytest.raises(nncore.ModelFileError, match="text or numbers"):
        model.save(tmp_path / "model.nnc")
    with pytest.raises(nncore.InputError, match="has not been trained"):
        pickle.loads(pickle.dumps(Perceptron())).save(tmp_path / "model.nnc")
    assert pickle.loads(pickle.dumps(model)).predict(X).tolist() == days
