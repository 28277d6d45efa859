import io
import pickle
from pathlib import Path

import pytest

import nncore
from tests.formats.samples import POINTS, outputs

pytestmark = pytest.mark.usefixtures("on_numpy")

FILES = sorted((Path(__file__).parent / "formats/version-1").glob("*.nnc"))


class PlainUnpickler(pickle.Unpickler):
    """Refuses any name but `restore` and those of NumPy's arrays."""

    def find_class(self, module, name):
        assert (module, name) == ("nncore.model", "restore") or module.partition(".")[0] == "numpy"
        return super().find_class(module, name)


def unpickled(model):
    return PlainUnpickler(io.BytesIO(pickle.dumps(model))).load()


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_a_pickle_names_none_of_our_classes(path):
    model = nncore.load(path)
    copy = unpickled(model)
    assert outputs(path.stem, copy) == outputs(path.stem, model)
    assert copy.describe() == model.describe()


@pytest.mark.parametrize("kind", [nncore.Perceptron, nncore.LogisticRegression])
def test_an_untrained_classifier_pickles_with_its_settings(kind):
    model = kind(dtype="float64", epochs=3, learning_rate=0.25)
    copy = unpickled(model)
    assert vars(copy) == vars(model)
    labels = [0, 1, 1, 0, 1]
    assert copy.fit(POINTS, labels).weight.tolist() == model.fit(POINTS, labels).weight.tolist()
