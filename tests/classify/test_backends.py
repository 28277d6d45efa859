import numpy as np
import pytest

import nncore
from nncore import TextClassifier
from nncore_jit import threads
from tests.classify.examples import pairs

pytestmark = pytest.mark.slow

DATA = pairs(240, several=0.3, noise=0.1)
TEXTS = [text for text, _ in pairs(20, seed=1)]


def trained(backend, data=DATA, **settings):
    return TextClassifier.train(data, backend=backend, precision="float32", **{"epochs": 2, **settings})


@pytest.mark.parametrize(
    ("backend", "settings"),
    [("numba", {}), ("reference", {"data": DATA[:8], "hidden": [4], "max_characters": 2})],
)
def test_backends_train_the_same_classifier(backend, settings):
    expected = trained("numpy", **settings).probabilities(TEXTS)
    np.testing.assert_allclose(trained(backend, **settings).probabilities(TEXTS), expected, atol=2e-3)


def test_the_thread_count_changes_nothing():
    backend, found = nncore.get_backend("numba"), []
    for count in (1, 3, threads.thread_count()):
        backend.set_threads(count)
        found.append(trained(backend, hidden=[128]).probabilities(TEXTS).tobytes())
    assert len(set(found)) == 1
