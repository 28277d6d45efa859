"""What both estimators share: scikit-learn's conventions around the classifier's net."""

import math
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import chain, pairwise
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state, check_scalar
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from nncore.autograd import Tensor
from nncore.classify.network import Batch, ClassifierNet
from nncore.classify.objective import units_for
from nncore.classify.settings import NetSettings
from nncore.errors import DivergenceError, InputError, SettingError
from nncore.labels.holdout import held_out
from nncore.labels.label_sets import balanced_weights
from nncore.labels.tasks import Task
from nncore.registry import use_backend
from nncore.sklearn.problem import Problem
from nncore.sklearn.samples import Samples, as_bags
from nncore.sklearn.solvers import Pass
from nncore.text.ragged import Ragged
from nncore.training.epochs import EarlyStopping
from nncore_spec import Bags

SCORING_FLOATS = 1 << 18
INPUT = {"accept_sparse": "csr", "dtype": [np.float64, np.float32]}


def weights_of_classes(given: object, classes: list[Any]) -> NDArray[np.float64]:
    """The weight that a `class_weight` dict gives each class."""
    if not isinstance(given, Mapping):
        raise SettingError(f"class_weight must be None, 'balanced' or a dict, not {given!r}")
    unknown = given.keys() - classes
    if unknown and classes - given.keys():  # A fold may lack a class, but not also a weight.
        raise SettingError(f"class_weight names {unknown.pop()!r}, which is not a class")
    weights = np.array([given.get(name, 1) for name in classes], np.float64)
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise SettingError("a class weight must be a finite number, and not negative")
    return weights


@dataclass(eq=False, repr=False, kw_only=True)
class NetEstimator(ClassifierMixin, BaseEstimator, ABC):  # type: ignore[misc]
    """Between calls the weights are NumPy arrays, `coefs_` and `intercepts_`, which belong to no backend.

    It differs from scikit-learn's estimators in these ways:

    - Early stopping watches the validation loss, so it may go on longer, though `validation_scores_` holds
      accuracies. It holds out about 5,000 rows at most.
    - Whole sample weights with a mean of up to 10 count as copies of their rows.
    - The order of the rows makes no difference, unless `shuffle=False`.
    """

    _ranges: ClassVar[dict[str, tuple[float, float, str]]] = {
        "max_iter": (1, math.inf, "left"),
        "n_iter_no_change": (1, math.inf, "both"),
        "validation_fraction": (0, 1, "left"),
        "alpha": (0, math.inf, "left"),
    }
    """For each numeric parameter, `check_scalar`'s min_val, max_val and include_boundaries."""
    _choices: ClassVar[dict[str, tuple[str | None, ...]]] = {}

    alpha: float = 1e-4
    max_iter: int = 200
    tol: float | None = 1e-4
    n_iter_no_change: int = 10
    shuffle: bool = True
    verbose: int = False
    warm_start: bool = False
    early_stopping: bool = False
    validation_fraction: float = 0.1
    class_weight: Mapping[Any, float] | str | None = None
    random_state: Any = None
    backend: str | None = None

    @abstractmethod
    def _net_settings(self) -> NetSettings: ...

    @abstractmethod
    def _initial_weights(self, inputs: int, outputs: int) -> NDArray[Any]:
        """(inputs + 1, outputs): a layer's initial matrix, with its bias as the last row."""

    @abstractmethod
    def _solve(self, samples: Samples, is_partial: bool) -> ClassifierNet:
        """Train the net of `_problem`, for one pass if `is_partial`."""

    def _lower_rate_on_plateau(self) -> bool:
        """Lower the learning rate in place of stopping, if that is the schedule. Returns whether it did."""
        return False

    def _training_dtype(self) -> str:
        return "float32"

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.classifier_tags.multi_label = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coefs_")

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train, from the start unless `warm_start`. y holds classes, or is a matrix of 0 and 1."""
        if not self.warm_start:
            self.__dict__.pop("coefs_", None)
        return self._fit(X, y, sample_weight, None, is_partial=False)

    def predict(self, X: Any) -> NDArray[Any]:
        """A class for each row, or a matrix of 0 and 1 if that is what y was."""
        return self._decisions(self._scores(X))

    def _fit(self, X: Any, y: Any, sample_weight: Any, classes: Any, is_partial: bool) -> Self:
        self._check_parameters(is_partial)
        is_first, shape = not hasattr(self, "coefs_"), self._net_settings()
        if not is_first and shape.hidden != self._shape.hidden:
            raise SettingError(f"hidden_layer_sizes must stay {self._shape.hidden} while training goes on")
        self._shape: NetSettings = shape
        X, y = validate_data(self, X, y, reset=is_first, multi_output=True, **INPUT)
        check_classification_targets(y)
        if y.ndim == 2 and type_of_target(y) != "multilabel-indicator":
            y = column_or_1d(y, warn=True)
        if is_first:
            self._begin(y, classes)
        elif classes is not None and not np.array_equal(np.unique(classes), self.classes_):
            raise InputError(f"classes must stay {self.classes_.tolist()}, as in the first call")
        samples = Samples.of(X, self._numbered(y), sample_weight, self._training_dtype())
        with use_backend(self.backend):
            weights = [
                array.astype(X.dtype, copy=False)
                for array in self._solve(samples, is_partial).weights().values()
            ]
        self._require_finite(all(np.isfinite(array).all() for array in weights))
        self.coefs_: list[NDArray[Any]] = weights[::2]
        self.intercepts_: list[NDArray[Any]] = weights[1::2]
        return self

    def _check_parameters(self, is_partial: bool) -> None:
        for name, (least, most, closed) in self._ranges.items():
            kind = Integral if name.startswith("max_") else (float, np.floating, Integral)
            value = getattr(self, name)
            check_scalar(value, name, kind, min_val=least, max_val=most, include_boundaries=closed)
        if self.tol is not None:
            check_scalar(self.tol, "tol", Real, min_val=0)
        for name, choices in self._choices.items():
            if (value := getattr(self, name)) not in choices:
                raise SettingError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
        if is_partial and self.class_weight == "balanced":
            raise SettingError("partial_fit cannot balance unseen classes; give class_weight a dict")
        if is_partial and self.early_stopping:
            raise SettingError("partial_fit makes one pass, so early_stopping must be False")

    def _begin(self, y: Any, classes: Any) -> None:
        """Set the classes and the random state, and forget any earlier training."""
        self.classes_ = np.arange(y.shape[1]) if y.ndim == 2 else np.unique(y if classes is None else classes)
        if len(self.classes_) < 2:
            raise InputError("a classifier needs two classes or more, but y has only 1 class")
        single: Task = "binary" if len(self.classes_) == 2 else "multi-class"
        self._task: Task = "multi-label" if y.ndim == 2 else single
        self._random = check_random_state(self.random_state)
        self.n_outputs_, self.n_iter_, self.t_ = units_for(self._task, len(self.classes_)), 0, 0
        self.loss_curve_: list[float] = []

    def _numbered(self, y: Any) -> Ragged:
        """Each sample's labels, as indices into `classes_`."""
        if y.shape[1:] != ((len(self.classes_),) if self._task == "multi-label" else ()):
            raise InputError(f"y has shape {y.shape}, which does not fit the first call's")
        if self._task == "multi-label":
            rows, ids = sparse.csr_array(y > 0).nonzero()
            return Ragged.of_sizes(ids, np.bincount(rows, minlength=y.shape[0]))
        if (unknown := y[~np.isin(y, self.classes_)]).size:
            raise InputError(f"y holds {unknown[:1].tolist()[0]!r}, which is not among the classes")
        return Ragged.of_sizes(np.searchsorted(self.classes_, y), np.ones(len(y), np.int64))

    def _problem(self, samples: Samples, alpha: float | None) -> Problem:
        """The net, with the weights so far or else with its first ones, and the samples to fit it to."""
        if hasattr(self, "coefs_"):
            layers = list(zip(self.coefs_, self.intercepts_, strict=True))
        else:
            shapes = pairwise((self.n_features_in_, *self._shape.hidden, self.n_outputs_))
            layers = [
                (drawn[:-1], drawn[-1]) for drawn in (self._initial_weights(*shape) for shape in shapes)
            ]
        net = self._net([np.array(array, samples.rows.dtype) for array in chain(*layers)], samples.rows)
        return Problem(net, samples, self._class_weights(samples), self._task, self._shape.loss, alpha)

    def _net(self, weights: list[NDArray[Any]], X: Any) -> ClassifierNet:
        """A net that may share memory with the weights. If X is sparse, the first is an embedding table."""
        features, columns = (X.shape[1], 0) if sparse.issparse(X) else (0, X.shape[1])
        return ClassifierNet.from_weights(weights, features, columns, self.n_outputs_, self._shape)

    def _class_weights(self, samples: Samples) -> NDArray[np.float64]:
        if self.class_weight == "balanced":
            return balanced_weights(samples.class_counts(len(self.classes_)))
        return weights_of_classes(self.class_weight or {}, self.classes_.tolist())

    def _train_epochs(self, train_pass: Pass, problem: Problem, samples: Samples, is_partial: bool) -> None:
        """Pass over the samples until the loss levels off. Early stopping leaves the best weights."""
        training, validation = self._split(samples)
        patience = None if self.tol is None else np.floor(self.n_iter_no_change) + 1
        stopping = EarlyStopping(patience, self.tol)
        self.n_iter_, self.best_validation_score_ = 0, None
        self.validation_scores_: list[float] = []
        for _ in stopping.epochs(problem.net, lambda: not is_partial and self.n_iter_ < self.max_iter):
            self._train_epoch(train_pass, training)
            if not self.early_stopping:
                stopping.update(self.loss_)
            elif stopping.update(self._validate(problem, samples, validation), problem.net):
                self.best_validation_score_ = self.validation_scores_[-1]
            if stopping.is_due:
                count = stopping.epochs_since_best
                self._say(f"The loss has not improved by tol={self.tol} for {count} epochs.")
                if self._lower_rate_on_plateau():
                    stopping.epochs_since_best = 0
        if not (is_partial or self.tol is None or stopping.is_due):
            self._warn(f"the loss was still falling after max_iter={self.max_iter} epochs")
        self.best_loss_ = None if self.early_stopping else min(self.loss_curve_)

    def _train_epoch(self, train_pass: Pass, indices: NDArray[np.int64]) -> None:
        self.n_iter_ += 1
        loss = train_pass(self._random.permutation(indices) if self.shuffle else indices) / len(indices)
        self._require_finite(math.isfinite(loss))
        self.loss_, self.t_ = loss, self.t_ + len(indices)
        self.loss_curve_.append(loss)
        self._say(f"Iteration {len(self.loss_curve_)}, loss = {loss:.8f}")

    def _split(self, samples: Samples) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The indices of the training samples, and of those that early stopping holds out."""
        indices = samples.indices(in_order=not self.shuffle)
        if not self.early_stopping:
            return indices, indices[:0]
        labels, fingerprints = samples.labels.take(indices), samples.fingerprints[indices]
        is_held = held_out(labels, fingerprints, self.validation_fraction, self._new_seed(), fewest=1)
        if not is_held.any():
            raise InputError("early stopping has no sample to hold out; raise validation_fraction")
        return indices[~is_held], indices[is_held]

    def _validate(self, problem: Problem, samples: Samples, indices: NDArray[np.int64]) -> float:
        """Add these samples' weighted accuracy to `validation_scores_`, and return their loss."""
        loss, scores = problem.validate(indices)
        labels, decisions = samples.labels.take(indices), self._decisions(scores)
        if self._task == "multi-label":
            is_right = (decisions == labels.indicators(self.n_outputs_)).all(1)
        else:
            is_right = decisions == self.classes_[labels.ids]
        weights = None if samples.weights is None else samples.weights[indices]
        self.validation_scores_.append(float(np.average(is_right, weights=weights)))
        self._say(f"Validation score: {self.validation_scores_[-1]:f}")
        return loss

    def _scores(self, X: Any, finish: Callable[[Tensor], Tensor] = Tensor.detach) -> NDArray[Any]:
        """(rows, units), in the float type of the X that was fitted."""
        check_is_fitted(self)
        dtype = self.coefs_[0].dtype
        X, parts = validate_data(self, X, reset=False, **INPUT).astype(dtype, copy=False), []
        count = max(1, SCORING_FLOATS // max((self.n_outputs_, *self._shape.hidden)))
        with use_backend(self.backend) as ops:
            net = self._net(list(chain(*zip(self.coefs_, self.intercepts_, strict=True))), X)
            for start in range(0, X.shape[0], count):
                rows = X if X.shape[0] <= count else X[start : start + count]
                if sparse.issparse(rows):
                    batch = Batch(Bags(*(ops.from_numpy(array, copy=False) for array in as_bags(rows))), None)
                else:
                    batch = Batch(None, ops.from_numpy(rows, copy=False))
                parts.append(finish(net(batch)).numpy())
        return np.concatenate(parts)

    def _decisions(self, scores: NDArray[Any]) -> NDArray[Any]:
        if self._task == "multi-label":
            return (scores > 0).astype(int)
        numbers = 1 * (scores[:, 0] > 0) if self._task == "binary" else scores.argmax(1)
        chosen: NDArray[Any] = self.classes_[numbers]
        return chosen

    def _new_seed(self) -> int:
        return int(self._random.randint(2**31 - 1))

    def _say(self, message: str) -> None:
        if self.verbose:
            print(message)

    def _warn(self, message: str) -> None:
        warnings.warn(message, ConvergenceWarning, stacklevel=2)

    def _require_finite(self, is_finite: bool) -> None:
        if not is_finite:
            raise DivergenceError("training diverged; try a lower learning rate, or scale the inputs down")
