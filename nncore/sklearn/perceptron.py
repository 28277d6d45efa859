"""The perceptron with scikit-learn's interface."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nncore.sklearn.estimator import NetEstimator


class Perceptron(NetEstimator):
    """After each example that a unit gets wrong, w ← w + eta0·y·x. Each class has a unit, but two share one.

    Unlike `nncore.Perceptron`, it takes sparse input and class weights. `tol` is in mistakes per example.
    """

    def __init__(
        self,
        *,
        max_iter: int = 1000,
        tol: float | None = 1e-3,
        eta0: float = 1.0,
        random_state: Any = 0,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        class_weight: Mapping[Any, float] | str | None = None,
        backend: str | None = None,
    ) -> None:
        self.eta0, self.max_iter, self.tol, self.n_iter_no_change = eta0, max_iter, tol, n_iter_no_change
        self.early_stopping, self.validation_fraction = early_stopping, validation_fraction
        self.class_weight, self.random_state, self.backend = class_weight, random_state, backend

    @property
    def coef_(self) -> NDArray[Any]:
        """(units, features)"""
        return self.coefs_[0].T

    @property
    def intercept_(self) -> NDArray[Any]:
        return self.intercepts_[0]

    def decision_function(self, X: Any) -> NDArray[Any]:
        """xW + b: (rows, units), or (rows,) for two classes."""
        scores = self._scores(X)
        return scores[:, 0] if self._task == "binary" else scores

    def _net_settings(self, is_sparse: bool) -> dict[str, Any]:
        rule = {
            "loss": "perceptron",
            "optimiser": "sgd",
            "momentum": 0,
            "batch_size": 1,
            "schedule": "constant",
        }
        return {**rule, "learning_rate": self.eta0, "bag_learning_rate": self.eta0 if is_sparse else None}

    def _first_weights(self, inputs: int, outputs: int, generator: np.random.Generator) -> NDArray[Any]:
        return np.zeros((inputs + 1, outputs), np.float32)
