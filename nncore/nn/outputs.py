"""Output layers for binary, multi-class and multi-label classification.

Calling one gives logits z = xW + b. Its methods turn logits into a loss, probabilities or predictions.
"""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nncore import losses
from nncore.autograd import Tensor, TensorLike
from nncore.nn.layers import Dense
from nncore.nn.module import Seed
from nncore_spec import ArgumentError, DType


def _without_nan(logits: Tensor) -> NDArray[Any]:
    """The logits on the host. NaN is refused, since it would give a prediction that looks valid."""
    values = logits.numpy()
    if np.isnan(values).any():
        raise ArgumentError("the logits hold NaN, so the net's input or its weights do")
    return values


class Output(Dense, ABC):
    """The last layer of a classifier, with `units` logits for each example."""

    def __init__(self, inputs: int, units: int, *, seed: Seed = None, dtype: DType = "float32") -> None:
        super().__init__(inputs, units, seed=seed, dtype=dtype)

    @abstractmethod
    def loss(self, logits: Tensor, targets: TensorLike) -> Tensor:
        """The mean negative log likelihood of a batch's targets."""

    @abstractmethod
    def probabilities(self, logits: Tensor) -> Tensor:
        """One probability for each logit."""

    @abstractmethod
    def predict(self, logits: Tensor) -> NDArray[Any]:
        """The likeliest targets, in the form that `loss` takes."""


class MultiClassOutput(Output):
    """A softmax over classes: (batch, inputs) → (batch, units). Targets are (batch,) class numbers.

    >>> MultiClassOutput(8, 3).predict(Tensor([[1, 5, 2]])).tolist()
    [1]
    """

    def loss(self, logits: Tensor, targets: TensorLike) -> Tensor:
        return losses.cross_entropy(logits, targets)

    def probabilities(self, logits: Tensor) -> Tensor:
        return logits.softmax()

    def predict(self, logits: Tensor) -> NDArray[Any]:
        return np.asarray(_without_nan(logits).argmax(-1))


class MultiLabelOutput(Output):
    """A sigmoid for each label: (batch, inputs) → (batch, units). Targets are 0 or 1, in that shape.

    >>> MultiLabelOutput(8, 3).predict(Tensor([[2, -1, 0.5]])).tolist()
    [[1, 0, 1]]
    """

    def loss(self, logits: Tensor, targets: TensorLike) -> Tensor:
        return losses.binary_cross_entropy(logits, targets)

    def probabilities(self, logits: Tensor) -> Tensor:
        return logits.activate("sigmoid")

    def predict(self, logits: Tensor) -> NDArray[Any]:
        return np.asarray(_without_nan(logits) > 0, np.int64)


class BinaryOutput(MultiLabelOutput):
    """One sigmoid, for P(y = 1): (batch, inputs) → (batch,). Targets are 0 or 1.

    >>> BinaryOutput(2, seed=0)([[1, 2], [3, 4], [5, 6]]).shape
    (3,)
    """

    def __init__(self, inputs: int, *, seed: Seed = None, dtype: DType = "float32") -> None:
        super().__init__(inputs, 1, seed=seed, dtype=dtype)

    def forward(self, x: TensorLike) -> Tensor:
        logits = super().forward(x)
        return logits.reshape(logits.shape[:-1])
