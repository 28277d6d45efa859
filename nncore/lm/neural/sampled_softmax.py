"""Draws the words on which a training step estimates the softmax's sum."""

import numpy as np
from numpy.typing import NDArray

from nncore.lm.tuning import FREQUENCY_POWER
from nncore.training.sampling import ClassSampler
from nncore_spec import Backend


class WordSampler(ClassSampler):
    """Draws `size` distinct words, each with a probability ∝ frequency^`FREQUENCY_POWER`, capped at 1."""

    def __init__(self, backend: Backend, counts: NDArray[np.float64], size: int) -> None:
        super().__init__(backend, counts**FREQUENCY_POWER, size)
