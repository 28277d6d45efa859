"""Logistic regression, fitted by gradient descent (H13)."""

import math
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nncore.linear.classifier import LinearClassifier
from nncore.training import History, TrainingSettings, fit_arrays
from nncore_spec import Backend, DType

MIN_STEPS, MIN_EPOCHS = 200, 5
STEPS_PER_EPOCH, MIN_BATCH_SIZE, MAX_BATCH_SIZE = 8, 32, 256
RATE_SCALE, MAX_RATE = 0.5, 0.1
"""The default learning rate is `RATE_SCALE` / √features, up to `MAX_RATE`."""
SAMPLED_ROWS = 4096
"""Means and scales are estimated on at most this many rows. They only speed up the descent."""


class LogisticRegression(LinearClassifier):
    """P(y = 1 | x) = sigmoid(wx + b); a softmax for more classes, and a sigmoid each for a matrix of labels.

    `settings` are those of `TrainingSettings`. The batch size, epochs and learning rate follow from the
    shape of the data, unless they are given. AdamW works on standardised features, so their scale does not
    matter. `optimiser="sgd", momentum=0` is plain gradient descent, on the features as they are.

    >>> model = LogisticRegression().fit([[-2], [-1], [1], [2]], ["no", "no", "yes", "yes"])
    >>> model.predict([[3]]).tolist(), model.probabilities([[0]]).round(2).tolist()
    (['yes'], [0.5])
    """

    kind = "logistic-regression"

    def __init__(
        self, *, dtype: DType = "float32", backend: str | Backend | None = None, **settings: Any
    ) -> None:
        super().__init__(dtype, backend)
        checked = TrainingSettings.from_mapping(settings)
        self._given = {name: getattr(checked, name) for name in settings}
        self.history: History | None = None

    def fit(self, x: ArrayLike, y: ArrayLike) -> Self:
        """Start from weights of 0, and minimise the negative log likelihood of the labels."""
        inputs, targets = self._begin(x, y)
        layer, settings = self.layer, self._settings(*inputs.shape)
        if settings.get("optimiser") == "sgd":
            self.history = fit_arrays(layer, layer.loss, inputs, targets, **settings)
        else:
            standard, mean, scale = _standardised(inputs)
            self.history = fit_arrays(layer, layer.loss, standard, targets, **settings)
            layer.weight.assign(layer.weight / scale[:, None])
            layer.bias.assign(layer.bias - mean @ layer.weight)
        return self

    def probabilities(self, x: ArrayLike) -> NDArray[Any]:
        """The probability of each class or label, in the shape of `scores`: for two classes, the larger's."""
        return self.layer.probabilities(self._logits(x)).numpy()

    def _training_header(self) -> dict[str, Any]:
        return {"settings": self._given, "history": [] if self.history is None else self.history.to_records()}

    @classmethod
    def _from_training_header(cls, training: dict[str, Any], dtype: DType) -> Self:
        model = cls(dtype=dtype, **training["settings"])
        model.history = History.from_records(training["history"]) if training["history"] else None
        return model

    def _settings(self, examples: int, features: int) -> dict[str, Any]:
        default_size = min(max(examples // STEPS_PER_EPOCH, MIN_BATCH_SIZE), MAX_BATCH_SIZE)
        batch_size = min(examples, self._given.get("batch_size", default_size))
        return {
            "batch_size": batch_size,
            "epochs": max(MIN_EPOCHS, math.ceil(MIN_STEPS * batch_size / examples)),
            "learning_rate": min(MAX_RATE, RATE_SCALE / math.sqrt(features)),
            "precision": "float32",
            **self._given,
        }


def _standardised(x: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    """(x − mean) / scale for (examples, features) x, and the (features,) mean and scale.

    The scale is the standard deviation, with the zeros left out of the count. Otherwise a rare word's
    would be tiny, and its weight would grow far faster than the evidence for it.
    """
    sample = x if len(x) <= SAMPLED_ROWS else x[np.random.default_rng(0).integers(len(x), size=SAMPLED_ROWS)]
    mean = sample.mean(0, np.float64).astype(x.dtype)
    squares = np.square(sample - mean, dtype=np.float64).sum(0)
    scale = np.sqrt(squares / np.count_nonzero(sample, 0).clip(1)).astype(x.dtype)
    # A constant's deviation is rounding error, and a rare feature may have missed the sample.
    is_flat = np.ptp(sample, 0) <= 4 * np.finfo(x.dtype).eps * np.abs(mean)
    scale[is_flat] = np.abs(x[:, is_flat]).max(0)
    scale[scale == 0] = 1
    centred = x - mean
    centred /= scale
    return centred, mean, scale
