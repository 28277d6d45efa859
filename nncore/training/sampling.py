"""Draws the few classes that a training step scores in place of all of them."""

import numpy as np
from numpy.typing import NDArray

from nncore.autograd import Tensor
from nncore.nn.training_step import Step
from nncore_spec import Backend
from nncore_spec.composites.batches import SAMPLE_UNIT


class ClassSampler:
    """Draws `size` distinct classes, each with a probability in proportion to its weight, capped at 1."""

    def __init__(self, backend: Backend, weights: NDArray[np.float64], size: int) -> None:
        inclusion = inclusion_probabilities(weights, size)
        self._backend, self._size = backend, size
        self._cumulative = backend.from_numpy(np.rint(inclusion.cumsum() * SAMPLE_UNIT).astype(np.int64))
        self.log_inclusion = Tensor(np.log(inclusion), backend=backend)

    def draw(self, step: Step) -> Tensor:
        ops = self._backend
        return Tensor.wrap(
            ops, ops.systematic_sample(self._cumulative, self._size, step.clock, step.new_stream())
        )


def inclusion_probabilities(weights: NDArray[np.float64], size: int) -> NDArray[np.float64]:
    """min(1, c·weights), with c such that they add up to `size`, which is below their number.

    >>> inclusion_probabilities(np.array([8.0, 1.0, 1.0]), 2).tolist()
    [1.0, 0.5, 0.5]
    """
    descending = np.sort(weights)[::-1]
    # The factor c, if the 0, 1, 2, … heaviest classes are certain. The first that fits is the answer.
    factors = (size - np.arange(size)) / descending[::-1].cumsum()[::-1][:size]
    factor: float = factors[np.argmax(factors * descending[:size] <= 1)]
    return np.minimum(1, factor * weights)
