import numpy as np
import pytest

import nncore
from nncore.conformance import conform
from nncore.lm.neural.presets import PRESETS
from nncore_spec.manual import is_primitive
from nncore_spec.records import OPS

LINES = ["the cat sat on the mat", "a dog ran to the park", "the dog sat"] * 8
PRIMITIVES = [op for op in OPS if is_primitive(op)]


@pytest.fixture
def minimal(plugin_backend):
    return plugin_backend("minimal")


def test_it_implements_the_primitives_only(minimal):
    assert [op for op in OPS if minimal.implements(op)] == PRIMITIVES


@pytest.mark.parametrize(
    "cheat", [np.asarray, np.exp, len, bool, float, list, lambda x: x + 1, lambda x: x[0]]
)
def test_its_arrays_are_opaque(minimal, cheat):
    with pytest.raises(TypeError):
        cheat(minimal.arange(1))


def test_its_primitives_conform(minimal):
    assert conform(minimal, [*PRIMITIVES, "training", "lectures"], quick=True).failures == []


@pytest.mark.parametrize(
    "settings", [*({"preset": name} for name in PRESETS), {"preset": "lecture", "inputs": "one-hot"}], ids=str
)
def test_every_language_model_trains_on_it_as_on_numpy(minimal, settings):
    small = {"hidden_size": 8, "embedding_size": 8, "max_steps": 4, "batch_size": 16, **settings}
    ours, theirs = (nncore.LanguageModel.train(LINES, backend=ops, **small) for ops in (minimal, "numpy"))
    assert ours.evaluate(LINES).perplexity == pytest.approx(theirs.evaluate(LINES).perplexity, rel=1e-5)
    assert ours.generate(seed=0) == theirs.generate(seed=0)
