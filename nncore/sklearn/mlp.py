"""A multi-layer perceptron with scikit-learn's interface."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_scalar
from sklearn.utils.metaestimators import available_if

from nncore import optim
from nncore.autograd import Tensor
from nncore.classify.network import ClassifierNet
from nncore.classify.settings import NetSettings
from nncore.errors import SettingError
from nncore.sklearn.estimator import NetEstimator
from nncore.sklearn.samples import Samples
from nncore.sklearn.solvers import Pass, lbfgs, minibatch_pass
from nncore_spec import Activation

ACTIVATIONS: dict[str, Activation] = {
    "identity": "linear",
    "logistic": "sigmoid",
    "tanh": "tanh",
    "relu": "relu",
}
AUTO_BATCH_SIZE = 200
ADAPTIVE_DIVISOR, LOWEST_ADAPTIVE_RATE = 5, 1e-6
MOST_INVERSE_SCALING = 1e20
"""A rate divided by more would move no float32 weight, and its velocity could overflow."""


@dataclass(eq=False, repr=False)
class MLPClassifier(NetEstimator):
    """scikit-learn's parameters and defaults, plus `dropout`, `class_weight` and `backend`.

    `dropout` is for `adam` and `sgd`, which train in float32. With the same `random_state` and
    `shuffle=False`, it learns what scikit-learn's does, up to rounding. `NetEstimator` has the differences.
    """

    _ranges: ClassVar = NetEstimator._ranges | {
        **dict.fromkeys(("learning_rate_init", "epsilon"), (0, math.inf, "neither")),
        **dict.fromkeys(("momentum", "beta_1", "beta_2", "dropout"), (0, 1, "left")),
        "power_t": (0, math.inf, "left"),
        "max_fun": (1, math.inf, "left"),
    }
    _choices: ClassVar = {
        "activation": tuple(ACTIVATIONS),
        "solver": ("adam", "sgd", "lbfgs"),
        "learning_rate": ("constant", "invscaling", "adaptive"),
    }

    hidden_layer_sizes: int | Sequence[int] = (100,)
    activation: str = "relu"
    _: KW_ONLY
    solver: str = "adam"
    batch_size: int | str = "auto"
    learning_rate: str = "constant"
    learning_rate_init: float = 1e-3
    power_t: float = 0.5
    momentum: float = 0.9
    nesterovs_momentum: bool = True
    beta_1: float = 0.9
    beta_2: float = 0.999
    epsilon: float = 1e-8
    max_fun: int = 15_000
    dropout: float = 0.0

    @available_if(lambda self: self.solver != "lbfgs")  # type: ignore[untyped-decorator]
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, classes: Any = None) -> Self:
        """Make one pass over these samples. If the first call's y may lack a class, give `classes`."""
        return self._fit(X, y, sample_weight, classes, is_partial=True)

    def predict_proba(self, X: Any) -> NDArray[Any]:
        """(rows, classes). In a multi-label task each label has its own, so a row need not sum to 1."""
        probabilities = self._scores(X, self._probabilities)
        return np.hstack([1 - probabilities, probabilities]) if self._task == "binary" else probabilities

    def predict_log_proba(self, X: Any) -> NDArray[Any]:
        with np.errstate(divide="ignore"):
            logs: NDArray[Any] = np.log(self.predict_proba(X))
        return logs

    def _probabilities(self, scores: Tensor) -> Tensor:
        return scores.softmax() if self._task == "multi-class" else scores.activate("sigmoid")

    def _net_settings(self) -> NetSettings:
        if self.dropout and self.solver == "lbfgs":
            raise SettingError("lbfgs needs the same loss at each call, so dropout needs adam or sgd")
        hidden = np.atleast_1d(self.hidden_layer_sizes).tolist()
        return NetSettings(hidden=hidden, activation=ACTIVATIONS[self.activation], dropout=self.dropout)

    def _begin(self, y: Any, classes: Any) -> None:
        super()._begin(y, classes)
        self.n_layers_ = len(self._shape.hidden) + 2
        self.out_activation_ = "softmax" if self._task == "multi-class" else "logistic"
        self._optimiser_states: dict[str, dict[str, NDArray[Any]]] = {}

    def _initial_weights(self, inputs: int, outputs: int) -> NDArray[Any]:
        """Glorot's uniform distribution, drawn so that a `random_state` starts as it does in scikit-learn."""
        bound = math.sqrt((2 if self.activation == "logistic" else 6) / (inputs + outputs))
        drawn: NDArray[Any] = self._random.uniform(-bound, bound, (inputs + 1, outputs))
        return drawn

    def _training_dtype(self) -> str:
        return "float64" if self.solver == "lbfgs" else "float32"  # A line search needs the digits.

    def _solve(self, samples: Samples, is_partial: bool) -> ClassifierNet:
        problem = self._problem(samples, self.alpha)
        if self.solver == "lbfgs":
            limits = {"maxiter": self.max_iter, "maxfun": self.max_fun, "gtol": self.tol or 0}
            result = lbfgs(problem, samples.indices(in_order=False), **limits)
            self.loss_, self.n_iter_ = result.fun, result.nit
            self._say(f"Iteration {result.nit}, loss = {result.fun:.8f}")
            if not result.success:
                self._warn(f"lbfgs did not converge ({result.message}); raise max_iter, or scale the inputs")
            return problem.net

        size = AUTO_BATCH_SIZE if self.batch_size == "auto" else self.batch_size
        size = int(check_scalar(size, "batch_size", Integral, min_val=1))
        kind, rule = self._update_rule()
        saved = self._optimiser_states.get(kind, {}) if is_partial else {}
        self._rate = self.learning_rate_init
        # A velocity that was saved without a rate includes it.
        last_rate = saved.get("rate", 1) if saved else self._rate
        optimiser = optim.Optimiser([optim.Group(problem.net.parameters(), rule)], last_rate)
        if saved:
            optimiser.restore(saved)
        train_pass = minibatch_pass(problem, optimiser, size, self._new_seed())
        self._train_epochs(partial(self._pass_at_rate, optimiser, train_pass), problem, samples, is_partial)
        self._optimiser_states = {kind: optimiser.snapshot() | {"rate": np.array(optimiser.learning_rate)}}
        return problem.net

    def _update_rule(self) -> tuple[str, optim.UpdateRule]:
        """The solver's rule, after the name that its state is kept under for `partial_fit`."""
        if self.solver == "adam":
            return "AdamW", optim.Adam((self.beta_1, self.beta_2), self.epsilon)
        rule = optim.Nesterov if self.nesterovs_momentum else optim.Momentum
        return rule.__name__, rule(self.momentum)

    def _pass_at_rate(self, optimiser: optim.Optimiser, train_pass: Pass, order: NDArray[np.int64]) -> float:
        if (self.solver, self.learning_rate) == ("sgd", "invscaling"):
            self._rate = self.learning_rate_init / min((self.t_ + 1) ** self.power_t, MOST_INVERSE_SCALING)
        if (before := optimiser.learning_rate) != self._rate:
            ops, optimiser.learning_rate = optimiser.backend, self._rate
            if self.solver == "sgd":  # In scikit-learn, a new rate leaves rate·velocity as it was.
                for velocity, *_ in optimiser.state.values():
                    ops.assign(velocity, ops.multiply(velocity, before / self._rate))
        return train_pass(order)

    def _lower_rate_on_plateau(self) -> bool:
        if (self.solver, self.learning_rate) != ("sgd", "adaptive") or self._rate <= LOWEST_ADAPTIVE_RATE:
            return False
        self._rate /= ADAPTIVE_DIVISOR
        self._say(f"Setting the learning rate to {self._rate:f}")
        return True
