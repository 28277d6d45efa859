"""Logistic regression, fitted by gradient descent (H13)."""

from dataclasses import asdict
from typing import Any, Self

from numpy.typing import ArrayLike, NDArray

from nncore.linear_classifier import LinearClassifier
from nncore.training import History, TrainingSettings, fit_arrays
from nncore_spec import Backend, DType

DEFAULTS = {"epochs": 100, "learning_rate": 0.1, "precision": "float32"}


class LogisticRegression(LinearClassifier):
    """P(y = 1 | x) = sigmoid(wx + b); a softmax for more classes, and a sigmoid each for a matrix of labels.

    `settings` are those of `TrainingSettings`. The optimiser is AdamW unless they say otherwise, because
    it minds the scale of the features less. `optimiser="sgd", momentum=0` is plain gradient descent.

    >>> model = LogisticRegression().fit([[-2], [-1], [1], [2]], ["no", "no", "yes", "yes"])
    >>> model.predict([[3]]).tolist(), model.probabilities([[0]]).round(2).tolist()
    (['yes'], [0.5])
    """

    def __init__(
        self, *, dtype: DType = "float32", backend: str | Backend | None = None, **settings: Any
    ) -> None:
        super().__init__(dtype, backend)
        self.settings = TrainingSettings.from_mapping({**DEFAULTS, **settings})
        self.history: History | None = None

    def fit(self, x: ArrayLike, y: ArrayLike) -> Self:
        """Start from weights of 0, and minimise the negative log likelihood of the labels."""
        inputs, targets = self._begin(x, y)
        self.history = fit_arrays(self.layer, self.layer.loss, inputs, targets, **asdict(self.settings))
        return self

    def probabilities(self, x: ArrayLike) -> NDArray[Any]:
        """The probability of each class or label, in the shape of `scores`: for two classes, the larger's."""
        return self.layer.probabilities(self._logits(x)).numpy()
