"""What both estimators share: scikit-learn's conventions around the classifier's net and training loop."""

import contextlib
import math
import warnings
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from itertools import chain
from typing import Any, Self

import numpy as np
import xxhash
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from nncore import nn, training
from nncore.classify.fitting import Fitting
from nncore.classify.holdout import held_out
from nncore.classify.labels import balanced_weights
from nncore.classify.network import Batch, ClassifierNet
from nncore.classify.objective import units_for
from nncore.classify.ragged import Ragged
from nncore.classify.settings import NetSettings, Task
from nncore.errors import DivergenceError, InputError, SettingError
from nncore.registry import use_backend
from nncore.sklearn.stopping import Converged, Plateau
from nncore.training.checkpoint import State
from nncore.training.stepping import BatchLoss, make_optimiser, make_stepper
from nncore.training.team import Team
from nncore_spec import Bags

SCORING_ROWS = 8192
INPUT = {"accept_sparse": "csr", "dtype": [np.float64, np.float32]}


class NetEstimator(ClassifierMixin, BaseEstimator, ABC):  # type: ignore[misc]
    """Between calls the weights are NumPy arrays, `coefs_` and `intercepts_`, which belong to no backend."""

    max_iter: int
    tol: float | None
    n_iter_no_change: int
    early_stopping: bool
    validation_fraction: float
    class_weight: Mapping[Any, float] | str | None
    random_state: Any
    backend: str | None
    n_iter_: int
    _optimiser_state: dict[str, NDArray[Any]]

    @abstractmethod
    def _net_settings(self, is_sparse: bool) -> dict[str, Any]:
        """The `NetSettings` that differ from one estimator to the other."""

    @abstractmethod
    def _first_weights(self, inputs: int, outputs: int, generator: np.random.Generator) -> NDArray[Any]:
        """A layer's matrix before training, with its bias as one more row."""

    def _penalised(self, loss: BatchLoss, net: ClassifierNet) -> BatchLoss:
        return loss

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.classifier_tags.multi_label = True
        return tags

    def fit(self, X: Any, y: Any) -> Self:
        """Train from the start. X is dense or sparse, and y holds classes or a matrix of 0 and 1."""
        X, labels = self._begin(X, y, None)
        with use_backend(self.backend):
            fitting, settings = self._fitting(X, labels)
            is_held = self._held_out(X, labels) if self.early_stopping else np.zeros(X.shape[0], bool)
            learnt, watched = np.flatnonzero(~is_held), np.flatnonzero(is_held)
            loss = self._penalised(fitting.batch_loss(learnt), fitting.net)
            plateau = Plateau(self.tol, self.n_iter_no_change)
            if len(watched):
                history = training.fit(
                    fitting.net,
                    loss,
                    len(learnt),
                    settings,
                    lambda: plateau.counted(fitting.loss_on(watched)),
                )
                losses = [epoch.training_loss for epoch in history.epochs]
            else:
                with contextlib.suppress(Converged):
                    training.fit(fitting.net, loss, len(learnt), settings, progress=plateau.watch)
                losses = plateau.losses
        self._keep(fitting.net, losses)
        if self.n_iter_ >= self.max_iter and self.tol is not None:
            message = f"the loss was still falling after max_iter={self.max_iter} epochs"
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Make one pass over these examples. If the first call's y may lack a class, give `classes`."""
        if self.class_weight == "balanced":
            raise SettingError(
                "partial_fit cannot balance classes that it has not seen; give a dict of weights"
            )
        if not hasattr(self, "coefs_"):
            X, labels = self._begin(X, y, classes)
        elif classes is not None and not np.array_equal(np.unique(classes), self.classes_):
            raise InputError(f"classes must stay {self.classes_.tolist()}, as in the first call")
        else:
            X, y = self._checked(X, y, reset=False)
            labels = self._numbered(y)
        with use_backend(self.backend):
            fitting, settings = self._fitting(X, labels)
            seed = (settings.seed + self.n_iter_) % 2**32
            settings, rows = replace(settings, epochs=1, schedule="constant", seed=seed), X.shape[0]
            steps = settings.plan(rows)[1]
            optimiser = make_optimiser(fitting.net, settings, steps)
            if self._optimiser_state.keys() == optimiser.snapshot().keys():
                optimiser.restore(self._optimiser_state)
            loss = self._penalised(fitting.batch_loss(np.arange(rows)), fitting.net)
            mean_loss = make_stepper(loss, rows, settings, optimiser, Team(), State())(steps) / steps
        self._keep(fitting.net, [mean_loss])
        self._optimiser_state = optimiser.snapshot()
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """A class for each row, or a matrix of 0 and 1 if that is what y was."""
        scores = self._scores(X)
        if self._task == "multi-label":
            return (scores > 0).astype(int)
        chosen: NDArray[Any] = self.classes_[
            scores.argmax(1) if scores.shape[1] > 1 else 1 * (scores[:, 0] > 0)
        ]
        return chosen

    def _scores(self, X: Any, as_probabilities: bool = False) -> NDArray[Any]:
        """(rows, units), in X's own float type."""
        check_is_fitted(self, "coefs_")
        X, parts = validate_data(self, X, reset=False, **INPUT), []
        with use_backend(self.backend) as ops:
            net = self._net(self._shape, sparse.issparse(X), X.dtype)
            for start in range(0, X.shape[0], SCORING_ROWS):
                rows = X[start : start + SCORING_ROWS]
                if sparse.issparse(rows):
                    scores = net(Batch(Bags(*map(ops.from_numpy, _bags(rows, X.dtype))), None))
                else:
                    scores = net(Batch(None, ops.from_numpy(rows)))
                if as_probabilities:
                    scores = scores.softmax() if self._task == "multi-class" else scores.activate("sigmoid")
                parts.append(scores.numpy())
        return np.concatenate(parts)

    def _checked(self, X: Any, y: Any, reset: bool) -> tuple[Any, Any]:
        X, y = validate_data(self, X, y, reset=reset, multi_output=True, **INPUT)
        check_classification_targets(y)
        return X, y if type_of_target(y) == "multilabel-indicator" else column_or_1d(y, warn=True)

    def _begin(self, X: Any, y: Any, classes: Any) -> tuple[Any, Ragged]:
        """Forget any earlier training, and settle the classes and the seed."""
        self.__dict__.pop("coefs_", None)
        X, y = self._checked(X, y, reset=True)
        self.classes_ = np.arange(y.shape[1]) if y.ndim == 2 else np.unique(y if classes is None else classes)
        if len(self.classes_) < 2:
            raise InputError("a classifier needs two classes or more, but y has only 1 class")
        self._task: Task = (
            "multi-label" if y.ndim == 2 else "binary" if len(self.classes_) == 2 else "multi-class"
        )
        self._seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        self._optimiser_state = {}
        self.loss_curve_: list[float] = []
        self.n_iter_ = 0
        return X, self._numbered(y)

    def _numbered(self, y: Any) -> Ragged:
        if y.shape[1:] != ((len(self.classes_),) if self._task == "multi-label" else ()):
            raise InputError(f"y has shape {y.shape}, which does not fit the first call's")
        if self._task == "multi-label":
            rows, ids = sparse.csr_array(y > 0).nonzero()
            return Ragged.of_sizes(ids, np.bincount(rows, minlength=y.shape[0]))
        if (strange := y[~np.isin(y, self.classes_)]).size:
            raise InputError(f"y holds {strange[:1].tolist()[0]!r}, which is not among the classes")
        return Ragged.of_sizes(np.searchsorted(self.classes_, y), np.ones(len(y), np.int64))

    def _fitting(self, X: Any, labels: Ragged) -> tuple[Fitting, NetSettings]:
        is_sparse = sparse.issparse(X)
        shared: dict[str, Any] = {
            "epochs": self.max_iter,
            "patience": self.n_iter_no_change,
            "seed": self._seed,
        }
        self._shape = settings = NetSettings(**shared, **self._net_settings(is_sparse))
        net = self._net(settings, is_sparse, np.float32)
        fitting = Fitting(net, labels, self._class_weights(labels), self._task, settings)
        if is_sparse:
            fitting.read([_bags(X, np.float32)], None)
        else:
            fitting.read([], np.ascontiguousarray(X, np.float32))
        return fitting, settings

    def _net(self, settings: NetSettings, is_sparse: bool, dtype: Any) -> ClassifierNet:
        """The net with the weights so far. The first matrix is an embedding table if the input is sparse."""
        inputs, units = self.n_features_in_, units_for(self._task, len(self.classes_))
        with nn.shapes_only():
            net = ClassifierNet(inputs * is_sparse, inputs * (not is_sparse), units, settings)
        if hasattr(self, "coefs_"):
            layers = list(zip(self.coefs_, self.intercepts_, strict=True))
        else:
            widths, generator = (*settings.hidden, units), np.random.default_rng(self._seed)
            drawn = (
                self._first_weights(*shape, generator)
                for shape in zip((inputs, *widths), widths, strict=False)
            )
            layers = [(weights[:-1], weights[-1]) for weights in drawn]
        values = (np.asarray(array, dtype) for array in chain(*layers))
        net.load_weights(dict(zip(net.named_weights(), values, strict=True)))
        return net

    def _keep(self, net: ClassifierNet, losses: list[float]) -> None:
        weights = list(net.weights().values())
        if not (math.isfinite(losses[-1]) and all(np.isfinite(array).all() for array in weights)):
            raise DivergenceError("training diverged; try a lower learning rate, or scale the inputs down")
        self.coefs_: list[NDArray[Any]] = weights[::2]
        self.intercepts_: list[NDArray[Any]] = weights[1::2]
        self.loss_curve_ += losses
        self.loss_, self.n_iter_ = losses[-1], len(self.loss_curve_)

    def _class_weights(self, labels: Ragged) -> NDArray[np.float64]:
        wish, classes = self.class_weight or {}, self.classes_.tolist()
        if wish == "balanced":
            return balanced_weights(np.bincount(labels.ids, minlength=len(classes)))
        if not isinstance(wish, Mapping):
            raise SettingError(f"class_weight must be None, 'balanced' or a dict, not {wish!r}")
        if wish.keys() - classes and classes - wish.keys():  # A fold may lack a class, but not also a weight.
            raise SettingError(
                f"class_weight names {next(iter(wish.keys() - classes))!r}, which is not a class"
            )
        weights = np.array([wish.get(name, 1) for name in classes], np.float64)
        if not (np.isfinite(weights) & (weights >= 0)).all():
            raise SettingError("a class weight must be a finite number, and not negative")
        return weights

    def _held_out(self, X: Any, labels: Ragged) -> NDArray[np.bool_]:
        if not 0 < self.validation_fraction < 1:
            raise SettingError(
                f"validation_fraction must be between 0 and 1, not {self.validation_fraction!r}"
            )
        if sparse.issparse(X):
            spans = map(slice, X.indptr[:-1], X.indptr[1:])
            rows = (X.indices[span].tobytes() + X.data[span].tobytes() for span in spans)
        else:
            rows = (row.tobytes() for row in X)
        fingerprints = np.fromiter(map(xxhash.xxh3_64_intdigest, rows), np.uint64)
        return held_out(labels, fingerprints, self.validation_fraction, self._seed, fewest=1)


def _bags(matrix: Any, dtype: Any) -> Bags:
    """The rows of a CSR matrix."""
    end = matrix.indptr[-1]
    return Bags(
        matrix.indices[:end].astype(np.int64), matrix.data[:end].astype(dtype), matrix.indptr.astype(np.int64)
    )
