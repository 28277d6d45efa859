"""The perceptron with scikit-learn's interface."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from nncore import optim
from nncore.autograd import Tensor
from nncore.classify.network import ClassifierNet
from nncore.classify.settings import NetSettings
from nncore.sklearn.estimator import NetEstimator
from nncore.sklearn.problem import Problem
from nncore.sklearn.samples import Samples, as_bags
from nncore.sklearn.solvers import Pass, minibatch_pass
from nncore_spec import Array

PENALTY_SHRINKAGE = 0.01
"""The penalty is applied in one go after as many samples as shrink the weights by about this much."""


@dataclass(eq=False, repr=False, kw_only=True)
class Perceptron(NetEstimator):
    """After each sample that a unit gets wrong, w ← w + eta0·y·x. Each class has a unit, but two share one.

    It has scikit-learn's parameters and defaults. `tol` is in mistakes per sample, and `n_jobs` is ignored.
    All classes stop together, and a penalty acts each time that it has added up to about 1%. There is no
    `coef_init` or `sparsify`. `NetEstimator` has the other differences.
    """

    _ranges: ClassVar = NetEstimator._ranges | {"eta0": (0, math.inf, "neither"), "l1_ratio": (0, 1, "both")}
    _choices: ClassVar = {"penalty": (None, "l2", "l1", "elasticnet")}

    penalty: str | None = None
    l1_ratio: float = 0.15
    fit_intercept: bool = True
    eta0: float = 1.0
    n_jobs: int | None = None
    max_iter: int = 1000
    tol: float | None = 1e-3
    n_iter_no_change: int = 5
    verbose: int = 0
    random_state: Any = 0

    @property
    def coef_(self) -> NDArray[Any]:
        """(units, features)"""
        return self.coefs_[0].T

    @coef_.setter
    def coef_(self, weights: NDArray[Any]) -> None:
        self.coefs_ = [np.array(np.transpose(weights), self.coefs_[0].dtype, order="C")]

    @property
    def intercept_(self) -> NDArray[Any]:
        return self.intercepts_[0]

    @intercept_.setter
    def intercept_(self, biases: NDArray[Any]) -> None:
        self.intercepts_ = [np.array(biases, self.intercepts_[0].dtype)]

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Make one pass over these samples. If the first call's y may lack a class, give `classes`."""
        return self._fit(X, y, sample_weight, classes, is_partial=True)

    def decision_function(self, X: Any) -> NDArray[Any]:
        """xW + b: (rows, units), or (rows,) for two classes."""
        scores = self._scores(X)
        return scores[:, 0] if self._task == "binary" else scores

    def _net_settings(self) -> NetSettings:
        return NetSettings(loss="perceptron")

    def _initial_weights(self, inputs: int, outputs: int) -> NDArray[Any]:
        return np.zeros((inputs + 1, outputs), np.float32)

    def _solve(self, samples: Samples, is_partial: bool) -> ClassifierNet:
        problem = self._problem(samples, alpha=None)
        # The definition of the op for sparse rows is a loop in Python, which a recorded step outruns.
        has_op = not sparse.issparse(samples.rows) or problem.ops.implements("perceptron_bag_pass")
        is_plain = has_op and self.class_weight is None
        train_pass = self._by_op(problem, samples) if is_plain else self._by_steps(problem)
        if self.penalty is not None and self.alpha:
            train_pass = partial(self._with_penalty, train_pass, problem.net.parameters()[0])
        self._train_epochs(train_pass, problem, samples, is_partial)
        return problem.net

    def _by_op(self, problem: Problem, samples: Samples) -> Pass:
        """A whole pass in one op, which takes no weight for each unit."""
        ops, (weight, bias) = problem.ops, (tensor.array for tensor in problem.net.parameters())
        is_true = samples.labels.indicators(len(self.classes_))[:, -self.n_outputs_ :].astype(np.int64)
        weights = np.full(
            len(is_true), self.eta0 * (1 if samples.weights is None else samples.weights), "float32"
        )
        upload, learns_bias = partial(ops.from_numpy, copy=False), bool(self.fit_intercept)
        targets, rates = upload(is_true), upload(weights)
        if sparse.issparse(samples.rows):
            bags, longest = as_bags(samples.rows), int(np.diff(samples.rows.indptr).max())
            ids, values, offsets = map(upload, bags)

            def mistakes(order: Array) -> Array:
                examples = ids, values, offsets, targets, rates, order
                return ops.perceptron_bag_pass(weight, bias, *examples, longest, learns_bias)
        else:
            rows = upload(samples.rows)

            def mistakes(order: Array) -> Array:
                by_unit = ops.transpose(weight)
                counts = ops.perceptron_pass(by_unit, bias, rows, targets, rates, order, learns_bias)
                ops.assign(weight, ops.transpose(by_unit))
                return counts

        return lambda order: float(ops.to_numpy(mistakes(ops.from_numpy(order))).sum())

    def _by_steps(self, problem: Problem) -> Pass:
        """The same rule as gradient descent on the perceptron's loss, one sample at a time."""
        weight, bias = problem.net.parameters()
        bias.requires_grad = bool(self.fit_intercept)
        groups = [optim.Group([bias], optim.Momentum(0)), optim.Group([weight], optim.PlainSGD())]
        return minibatch_pass(problem, optim.Optimiser(groups, self.eta0), batch_size=1, seed=0)

    def _with_penalty(self, train_pass: Pass, weight: Tensor, order: NDArray[np.int64]) -> float:
        ops, rate, mistakes = weight.backend, self.eta0 * self.alpha, 0.0
        l1_share = {"l1": 1, "l2": 0}.get(str(self.penalty), self.l1_ratio)
        for part in np.array_split(order, min(len(order), math.ceil(len(order) * rate / PENALTY_SHRINKAGE))):
            mistakes += train_pass(part)
            shrunk = weight.detach() * max(0, 1 - rate * (1 - l1_share)) ** len(part)
            cut = rate * l1_share * len(part)
            ops.assign(
                weight.array, ((shrunk - cut).activate("relu") - (-cut - shrunk).activate("relu")).array
            )
        return mistakes
