import tracemalloc

import numpy as np
import pytest

from nncore import SettingError
from nncore.lm.neural.network import NgramNet
from nncore.lm.neural.parameter_counts import count_based_parameters, ngram_shapes
from nncore.lm.neural.presets import from_preset

pytestmark = pytest.mark.usefixtures("on_numpy")


@pytest.mark.parametrize("inputs", ["dense", "one-hot"])
def test_the_count_is_that_of_the_lecture_preset(inputs):
    net = NgramNet(7, from_preset("lecture", {"inputs": inputs}))
    assert ngram_shapes(7, inputs=inputs).parameters == sum(weight.size for weight in net.weights().values())


def test_counting_allocates_no_weights():
    tracemalloc.start()
    shapes = ngram_shapes(10_000, inputs="one-hot")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < shapes.parameters / 10


def test_numpy_integers_do_not_overflow():
    assert count_based_parameters(np.int64(10_000), np.int64(6)) == 10**24


def test_sizes_must_be_positive_whole_numbers():
    with pytest.raises(SettingError, match="words"):
        ngram_shapes(0)
    with pytest.raises(SettingError, match="order"):
        count_based_parameters(10, 2.5)
