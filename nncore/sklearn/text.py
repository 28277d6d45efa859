"""nncore's classifier of texts and tables, as a scikit-learn estimator."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from nncore.classify import text_classifier
from nncore.classify.data.values import is_matrix
from nncore.errors import InputError
from nncore.io.cells import is_missing
from nncore.io.frames import is_frame
from nncore.io.sources import refuse_bare
from nncore.sklearn.estimator import weights_of_classes

NOT_SETTINGS = "class_weight", "random_state", "settings"


@dataclass(eq=False, repr=False, kw_only=True)
class TextClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Classifies raw strings, or the rows of a data frame or an array, with no preprocessing.

    The parameters are those of `nncore.TextClassifier.train`, and None leaves one to the data. `settings` is
    a dict of any others. After `fit`, `model_` is the `nncore.TextClassifier`, whose labels are the indices
    of `classes_`.
    """

    model: str = "mlp"
    hidden: Sequence[int] | None = None
    dropout: float | None = None
    loss: str | None = None
    epochs: float | None = None
    batch_size: int | None = None
    learning_rate: float | None = None
    bag_learning_rate: float | None = None
    weight_decay: float | None = None
    lowercase: bool | None = None
    word_ngrams: int | None = None
    min_characters: int | None = None
    max_characters: int | None = None
    min_count: int | None = None
    max_features: int | None = None
    bins: int | None = None
    text_columns: Sequence[str] | None = None
    number_columns: Sequence[str] | None = None
    date_columns: Sequence[str] | None = None
    category_columns: Sequence[str] | None = None
    ignore_columns: Sequence[str] | None = None
    class_weight: Mapping[Any, float] | str | None = None
    random_state: Any = 0
    backend: str | None = None
    settings: Mapping[str, Any] | None = None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.categorical = tags.input_tags.allow_nan = True
        tags.input_tags.dict = tags.classifier_tags.multi_label = True
        return tags

    def fit(self, X: Any, y: Any) -> Self:
        """y holds a class for each example, or is a matrix of 0 and 1 with a column for each label."""
        if y is None:
            raise InputError("TextClassifier requires y to be passed, but the target y is None")
        y = y.toarray() if sparse.issparse(y) else np.asarray(y)
        check_classification_targets(y)
        given = {name: value for name, value in self.get_params().items() if name not in NOT_SETTINGS}
        given = {name: value for name, value in given.items() if value is not None}
        self._is_multi_label = type_of_target(y) == "multilabel-indicator"
        if self._is_multi_label:
            self.classes_, given["task"] = np.arange(y.shape[1]), "multi-label"
            labels = [dict(enumerate(row)) for row in (y == 1).tolist()]
        else:
            self.classes_, indices = np.unique(column_or_1d(y, warn=True), return_inverse=True)
            if len(self.classes_) == 1:
                raise InputError("y has only one class, but a classifier needs at least two")
            labels = indices.tolist()
        given |= {"class_weights": self._class_weights(), "seed": self._seed(), **(self.settings or {})}
        self.model_ = text_classifier.TextClassifier.train(self._examples(X, True), labels=labels, **given)
        return self

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """(examples, classes) calibrated probabilities. Each row sums to 1 unless y was a matrix."""
        check_is_fitted(self, "model_")
        found = self.model_.probabilities(self._examples(X, False), **self._reading_settings())
        probabilities = np.zeros((len(found), len(self.classes_)))
        probabilities[:, list(map(int, self.model_.labels))] = found  # A label may have had no example.
        return probabilities if self._is_multi_label else probabilities / probabilities.sum(1, keepdims=True)

    def predict(self, X: Any) -> NDArray[Any]:
        """A class for each example, or a matrix of 0 and 1 if that is what y was."""
        probabilities = self.predict_proba(X)
        if self.model_.threshold is not None and self._is_multi_label:
            return (probabilities >= self.model_.threshold).astype(int)
        chosen: NDArray[Any] = self.classes_[probabilities.argmax(1)]
        return chosen

    def _examples(self, X: Any, is_training: bool) -> Any:
        """X as nncore reads it. The columns of an array are called 1, 2 and so on."""
        if sparse.issparse(X):
            raise TypeError("TextClassifier takes raw texts, and not sparse features; see MLPClassifier")
        refuse_bare(X)
        if is_training:
            for name in "n_features_in_", "feature_names_in_":
                self.__dict__.pop(name, None)
        if is_frame(X):
            if is_training:  # Later frames need only have the model's columns, in any order.
                validate_data(self, X, skip_check_array=True)
            return X
        items = np.asarray(X) if hasattr(X, "__array__") else list(X)
        if not len(items) or isinstance(items[0], Mapping):
            return list(items)
        if np.ndim(items[0]) == 0:
            return [{"text": _text(item)} for item in items]
        rows: Any = items if is_matrix(items) else np.array(items, object)
        if rows.ndim == 2 and not rows.shape[1]:
            raise InputError(f"X has 0 feature(s) (shape={rows.shape}) while a minimum of 1 is required.")
        validate_data(self, rows, reset=is_training, skip_check_array=True)
        names = getattr(self, "feature_names_in_", None)
        if names is None and is_matrix(rows):
            return rows
        names = list(map(str, range(1, rows.shape[1] + 1)) if names is None else names)
        return [dict(zip(names, row, strict=True)) for row in rows.tolist()]

    def _reading_settings(self) -> dict[str, Any]:
        return {name: value for name, value in (self.settings or {}).items() if name == "decimal"}

    def _class_weights(self) -> str | dict[int, float]:
        if self.class_weight == "balanced":
            return "balanced"
        weights = weights_of_classes(self.class_weight or {}, self.classes_.tolist()).tolist()
        return {index: weight for index, weight in enumerate(weights) if weight != 1}

    def _seed(self) -> int:
        if isinstance(self.random_state, int):
            return self.random_state
        return int(check_random_state(self.random_state).randint(2**31 - 1))


def _text(item: Any) -> str:
    if not isinstance(item, str) and not is_missing(item):
        raise InputError(
            f"X holds {item!r} among its texts. Reshape your data to give it a column of numbers"
        )
    return item if isinstance(item, str) else ""
