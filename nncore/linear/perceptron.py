"""The perceptron and its online learning rule (H10–11)."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nncore import nn
from nncore.autograd import Tensor
from nncore.errors import DivergenceError, InputError
from nncore.linear.classifier import LinearClassifier
from nncore.settings import Settings, setting
from nncore_spec import Backend, DType


@dataclass(frozen=True, kw_only=True)
class PerceptronSettings(Settings):
    """How a perceptron learns."""

    learning_rate: float = setting(1.0, "η in the update rule.", above=0)
    epochs: int = setting(100, "The most passes that `fit` makes.", at_least=1)
    bias: Literal["explicit", "constant-input"] = setting(
        "explicit", "A number b, or the weight of a constant input x₀ = 1."
    )
    shuffle: bool = setting(True, "Whether each pass of `fit` takes the examples in a new order.")
    seed: int = setting(0, "The seed of that order.", at_least=0)


class Perceptron(LinearClassifier):
    """ŷ = +1 if wx + b > 0, else −1. After each example with ŷ ≠ y: w ← w + ηyx and b ← b + ηy.

    Weights start at 0. With more than two classes, each has a unit that learns it against the rest, and
    the highest score wins. With `bias="constant-input"`, `weight[0]` does the work of b, which stays 0.
    `settings` are those of `PerceptronSettings`.

    >>> x, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [-1, -1, -1, 1]
    >>> perceptron = Perceptron(shuffle=False).fit(x, y)
    >>> perceptron.weight.tolist(), perceptron.bias.item(), perceptron.predict(x).tolist()
    ([2.0, 1.0], -2.0, [-1, -1, -1, 1])
    """

    kind = "perceptron"

    def __init__(
        self,
        learning_rate: float = 1.0,
        *,
        dtype: DType = "float32",
        backend: str | Backend | None = None,
        **settings: Any,
    ) -> None:
        super().__init__(dtype, backend)
        self.settings = PerceptronSettings.from_mapping({"learning_rate": learning_rate, **settings})
        self.mistakes: list[int] = []
        """For each pass so far, how many updates its units made."""

    @property
    def converged(self) -> bool:
        """Whether the last pass made no mistake."""
        return self.mistakes[-1:] == [0]

    def fit(self, x: ArrayLike, y: ArrayLike) -> Self:
        """Start anew, and pass over the examples until none is wrong or the epochs run out."""
        inputs, targets = self._begin(x, y)
        generator = np.random.default_rng(self.settings.seed)
        order = generator.permutation if self.settings.shuffle else np.arange
        self.mistakes = []
        self._learn(inputs, targets, (order(len(inputs)) for _ in range(self.settings.epochs)))
        return self

    def partial_fit(self, x: ArrayLike, y: ArrayLike, classes: ArrayLike | None = None) -> Self:
        """Learn from each example once, in order. If the first batch may lack a class, give `classes`."""
        if self._layer is None:
            inputs, targets = self._begin(x, y, classes)
        elif classes is None or np.array_equal(np.unique(classes), np.asarray(self.classes)):
            inputs, targets = self._further_examples(x, y)
        else:
            raise InputError("the classes differ from those of earlier training; call fit to start anew")
        self._learn(inputs, targets, [np.arange(len(inputs))])
        return self

    def _training_header(self) -> dict[str, Any]:
        return {"settings": asdict(self.settings), "mistakes": self.mistakes}

    @classmethod
    def _from_training_header(cls, training: dict[str, Any], dtype: DType) -> Self:
        perceptron = cls(dtype=dtype, **training["settings"])
        perceptron.mistakes = list(map(int, training["mistakes"]))
        return perceptron

    def _inputs(self, rows: NDArray[Any]) -> NDArray[Any]:
        return rows if self.settings.bias == "explicit" else np.insert(rows, 0, 1, axis=1)

    def _learn(
        self, inputs: NDArray[Any], targets: NDArray[np.int64], orders: Iterable[NDArray[Any]]
    ) -> None:
        """Pass over the examples in each of the orders, until one pass makes no mistake."""
        layer, ops, units = self.layer, self.layer.weight.backend, len(self.layer.bias)
        if isinstance(layer, nn.MultiClassOutput):
            targets = (targets[:, None] == np.arange(units)).astype(np.int64)
        x, y = (ops.from_numpy(array, copy=False) for array in (inputs, targets.reshape(-1, units)))
        rates = ops.full((len(inputs),), self.settings.learning_rate, self.dtype)
        by_unit, learns_bias = ops.transpose(layer.weight.array), self.settings.bias == "explicit"
        for order in map(ops.from_numpy, orders):
            mistakes = ops.perceptron_pass(by_unit, layer.bias.array, x, y, rates, order, learns_bias)
            self.mistakes.append(int(ops.to_numpy(mistakes).sum()))
            if self.converged:
                break
        layer.weight.assign(Tensor.wrap(ops, ops.transpose(by_unit)))
        if not all(np.isfinite(values).all() for values in layer.weights().values()):
            raise DivergenceError("the weights overflowed; scale the inputs down, or lower the learning rate")
