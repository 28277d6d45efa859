import numpy as np
import pytest

from nncore import get_backend, nn
from nncore.lm.neural.sampled_softmax import WordSampler
from nncore.training.sampling import inclusion_probabilities

COUNTS = 1000 / np.arange(1.0, 31) ** 2


@pytest.mark.parametrize("size", [1, 8, 29])
def test_inclusion_is_in_proportion_until_it_is_certain(size):
    inclusion = inclusion_probabilities(COUNTS, size)
    factor = inclusion[-1] / COUNTS[-1]
    assert inclusion.sum() == pytest.approx(size)
    assert inclusion == pytest.approx(np.minimum(1, factor * COUNTS))


def test_distinct_words_are_drawn_as_often_as_the_correction_assumes():
    backend = get_backend("numpy")
    sampler, clock, drawn = WordSampler(backend, COUNTS, 8), nn.Clock(backend=backend), np.zeros(30)
    for _ in range(600):
        with clock.step() as step:
            drawn[sampler.draw(step).numpy()] += 1
    assert drawn.sum() == 8 * 600
    assert drawn / 600 == pytest.approx(np.exp(sampler.log_inclusion.numpy()), abs=0.07)
