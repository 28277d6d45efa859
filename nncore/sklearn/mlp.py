"""A multi-layer perceptron with scikit-learn's interface."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nncore.autograd import Tensor
from nncore.classify.network import ClassifierNet
from nncore.errors import SettingError
from nncore.nn.training_step import Step
from nncore.sklearn.estimator import NetEstimator
from nncore.training.stepping import BatchLoss
from nncore_spec import Array

ACTIVATIONS = {"identity": "linear", "logistic": "sigmoid"}
SOLVERS = {"adam": "adamw", "sgd": "sgd"}
AUTO_BATCH_SIZE = 200


class MLPClassifier(NetEstimator):
    """Like scikit-learn's, with the same names and defaults, plus `dropout`, `class_weight` and `backend`.

    `learning_rate` is `constant`, `linear` or `cosine`. Early stopping watches the validation loss.
    """

    def __init__(
        self,
        hidden_layer_sizes: int | Sequence[int] = (100,),
        activation: str = "relu",
        *,
        solver: str = "adam",
        alpha: float = 1e-4,
        batch_size: int | str = "auto",
        learning_rate: str = "constant",
        learning_rate_init: float = 1e-3,
        max_iter: int = 200,
        random_state: Any = None,
        tol: float | None = 1e-4,
        momentum: float = 0.9,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        n_iter_no_change: int = 10,
        dropout: float = 0.0,
        class_weight: Mapping[Any, float] | str | None = None,
        backend: str | None = None,
    ) -> None:
        self.hidden_layer_sizes, self.activation, self.dropout = hidden_layer_sizes, activation, dropout
        self.solver, self.alpha, self.batch_size = solver, alpha, batch_size
        self.learning_rate, self.learning_rate_init = learning_rate, learning_rate_init
        self.momentum, self.beta_1, self.beta_2 = momentum, beta_1, beta_2
        self.max_iter, self.tol, self.n_iter_no_change = max_iter, tol, n_iter_no_change
        self.early_stopping, self.validation_fraction = early_stopping, validation_fraction
        self.class_weight, self.random_state, self.backend = class_weight, random_state, backend

    def predict_proba(self, X: Any) -> NDArray[Any]:
        """(rows, classes). In a multi-label task each label has its own, so a row need not sum to 1."""
        probabilities = self._scores(X, as_probabilities=True)
        return np.hstack([1 - probabilities, probabilities]) if self._task == "binary" else probabilities

    def predict_log_proba(self, X: Any) -> NDArray[Any]:
        with np.errstate(divide="ignore"):
            logs: NDArray[Any] = np.log(self.predict_proba(X))
        return logs

    def _net_settings(self, is_sparse: bool) -> dict[str, Any]:
        if self.solver not in SOLVERS:
            raise SettingError(f"solver must be one of {', '.join(SOLVERS)}, not {self.solver!r}")
        if not 0 <= self.alpha < math.inf:
            raise SettingError(f"alpha must be a finite number, and not negative, not {self.alpha!r}")
        return {
            "hidden": np.atleast_1d(self.hidden_layer_sizes).tolist(),
            "activation": ACTIVATIONS.get(self.activation, self.activation),
            "dropout": self.dropout,
            "optimiser": SOLVERS[self.solver],
            "batch_size": AUTO_BATCH_SIZE if self.batch_size == "auto" else self.batch_size,
            "schedule": self.learning_rate,
            "learning_rate": self.learning_rate_init,
            "momentum": self.momentum if self.solver == "sgd" else self.beta_1,
            "beta2": self.beta_2,
        }

    def _first_weights(self, inputs: int, outputs: int, generator: np.random.Generator) -> NDArray[Any]:
        """Glorot's uniform distribution."""
        bound = math.sqrt((2 if self.activation == "logistic" else 6) / (inputs + outputs))
        return (generator.random((inputs + 1, outputs), np.float32) - 0.5) * (2 * bound)

    def _penalised(self, loss: BatchLoss, net: ClassifierNet) -> BatchLoss:
        """Add alpha·‖W‖²/2 for each matrix to the sum of a batch's losses."""
        matrices = [weight for weight in net.parameters() if len(weight.shape) == 2 and self.alpha]

        def penalised(batch: Array, step: Step) -> Tensor:
            total, factor = loss(batch, step), self.alpha / (2 * batch.shape[0])
            return sum(((weight * weight).sum() * factor for weight in matrices), total)

        return penalised
