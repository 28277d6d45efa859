import pytest

import nncore
from tests.tag.sentences import NAMES, PARTS, QUICK, sentences


@pytest.fixture(autouse=True)
def _on_numpy(on_numpy):
    """These tests are about the model, unless they name a backend."""


@pytest.fixture(scope="session")
def names():
    return nncore.Tagger.train(sentences(NAMES), backend="numpy", **QUICK)


@pytest.fixture(scope="session")
def parts():
    return nncore.Tagger.train(sentences(PARTS), backend="numpy", **QUICK)
