"""What the perceptron and logistic regression share: rows of features in, the caller's own labels out."""

from abc import abstractmethod
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nncore import nn
from nncore.autograd import Tensor, no_grad
from nncore.autograd.graph_node import are_whole
from nncore.errors import InputError, ModelFileError, SettingError
from nncore.io.model_file import Contents, section
from nncore.model import Model, restore
from nncore.registry import use_backend
from nncore_spec import Backend, DType


class LinearClassifier(Model):
    """Decides from the scores xW + b, where x is (examples, features).

    Labels are one for each example, of any sortable kind, or a (examples, labels) matrix of 0 and 1.
    Two classes share one unit, which stands for the larger. More classes, or labels, have a unit each.
    """

    def __init__(self, dtype: DType, backend: str | Backend | None) -> None:
        if dtype not in ("float32", "float64"):
            raise SettingError(f"the dtype must be float32 or float64, not {dtype!r}")
        self.dtype: DType = dtype
        self.classes: NDArray[Any] | None = None
        """The sorted classes. None before training, and for a matrix of labels."""
        self._backend = backend
        self._layer: nn.Output | None = None
        self._features = 0

    def __reduce__(self) -> tuple[Any, ...]:
        """Unlike a file, a pickle may hold any labels, or an untrained classifier."""
        if self._layer is None:
            return restore, (self.kind, {"untrained_dtype": self.dtype, **self._training_header()}, {})
        contents = self._contents(None if self.classes is None else list(range(len(self.classes))))
        return restore, (self.kind, contents.header, contents.arrays), {"classes": self.classes}

    @property
    def layer(self) -> nn.Output:
        """The trained layer, for use in a larger net."""
        if self._layer is None:
            raise InputError(f"this {type(self).__name__} has not been trained; call fit first")
        return self._layer

    @property
    def weight(self) -> NDArray[Any]:
        """A copy of W: (features, units), or (features,) for two classes."""
        return self._per_unit(self.layer.weight.numpy())

    @property
    def bias(self) -> NDArray[Any]:
        """A copy of b: (units,), or one number for two classes."""
        return self._per_unit(self.layer.bias.numpy())

    def scores(self, x: ArrayLike) -> NDArray[Any]:
        """xW + b: (examples, units), or (examples,) for two classes."""
        return self._logits(x).numpy()

    def predict(self, x: ArrayLike) -> NDArray[Any]:
        """A label for each row of x, or a matrix of 0 and 1 if it was trained on one."""
        targets = self.layer.predict(self._logits(x))
        return targets if self.classes is None else self.classes[targets]

    def describe(self) -> dict[str, Any]:
        return {
            "kind": self.kind,
            "features": self._features,
            "classes": None if self.classes is None else self.classes.tolist(),
            "parameters": self.layer.parameter_count(),
            "settings": self._training_header()["settings"],
        }

    def contents(self) -> Contents:
        classes = None if self.classes is None else self.classes.tolist()
        if not _are_plain(classes or []):
            raise ModelFileError(f"a model file holds classes that are text or numbers, not {classes!r:.80}")
        return self._contents(classes)

    def _contents(self, classes: list[Any] | None) -> Contents:
        header = {"feature_count": self._features, "classes": classes, **self._training_header()}
        return Contents(self.kind, header, section("weights", self.layer.weights()))

    @classmethod
    def from_contents(cls, contents: Contents) -> Self:
        header, weights = contents.header, contents.section("weights")
        if "untrained_dtype" in header:
            return cls._from_training_header(header, header["untrained_dtype"])
        dtype: DType = "float64" if weights["bias"].dtype == np.float64 else "float32"
        model, classes = cls._from_training_header(header, dtype), header["classes"]
        if any(array.dtype != dtype for array in weights.values()):
            raise ValueError("the weights are not all float32 or all float64")
        if classes is not None and not (_are_plain(classes) and _classes(classes).tolist() == classes):
            raise ValueError("the classes are not a sorted list of text or numbers")
        model._build(header["feature_count"], classes and np.array(classes), weights["bias"].size)
        model.layer.load_weights(weights)
        return model

    @abstractmethod
    def _training_header(self) -> dict[str, Any]:
        """The `settings` and the training history, as plain values for the header."""

    @classmethod
    @abstractmethod
    def _from_training_header(cls, training: dict[str, Any], dtype: DType) -> Self:
        """The reverse of `_training_header`: a classifier that lacks only its layer."""

    def _kernel_facts(self) -> object:
        return self.layer.weight.backend.name, self.layer.weight.shape, self.dtype

    def _exercise(self) -> None:
        for rows in 1, 2, 8:
            self.layer.probabilities(self._logits(np.zeros((rows, self._features))))

    def _logits(self, x: ArrayLike) -> Tensor:
        self.warm_up()
        ops, inputs = self.layer.weight.backend, self._inputs(self._matrix(x, self._features))
        with no_grad():
            logits = self.layer(Tensor.wrap(ops, ops.from_numpy(inputs, copy=False)))
        if not np.isfinite(logits.numpy()).all():  # Checking the logits is cheaper than checking x.
            self._finite_matrix(x)
        return logits

    def _inputs(self, rows: NDArray[Any]) -> NDArray[Any]:
        """The (examples, inputs) matrix that the layer reads, from (examples, features) rows."""
        return rows

    def _per_unit(self, array: NDArray[Any]) -> NDArray[Any]:
        return array[..., 0] if isinstance(self.layer, nn.BinaryOutput) else array

    def _begin(
        self, x: ArrayLike, y: ArrayLike, classes: ArrayLike | None = None
    ) -> tuple[NDArray[Any], NDArray[np.int64]]:
        """Make a layer of zeros that suits these examples, and return its inputs and targets."""
        rows = self._finite_matrix(x)
        labels = _labels(y, len(rows))
        known = None if labels.ndim == 2 else _classes(labels if classes is None else classes)
        inputs, targets = self._inputs(rows), _targets(labels, known)
        self._build(rows.shape[1], known, labels.shape[-1])
        zeros = {name: np.zeros(w.shape, self.dtype) for name, w in self.layer.named_weights().items()}
        self.layer.load_weights(zeros)
        return inputs, targets

    def _build(self, features: int, classes: NDArray[Any] | None, labels: int) -> None:
        """Make an unallocated layer for `classes` or, if that is None, for a matrix of `labels` columns."""
        inputs = self._inputs(np.zeros((0, features))).shape[1]
        with use_backend(self._backend), nn.shapes_only():
            if classes is None:
                self._layer = nn.MultiLabelOutput(inputs, labels, dtype=self.dtype)
            elif len(classes) == 2:
                self._layer = nn.BinaryOutput(inputs, dtype=self.dtype)
            else:
                self._layer = nn.MultiClassOutput(inputs, len(classes), dtype=self.dtype)
        self.classes, self._features = classes, features

    def _further_examples(self, x: ArrayLike, y: ArrayLike) -> tuple[NDArray[Any], NDArray[np.int64]]:
        """The inputs and targets of further examples."""
        rows = self._finite_matrix(x, self._features)
        labels = _labels(y, len(rows))
        expected = (len(rows), *(self.layer.bias.shape if self.classes is None else ()))
        if labels.shape != expected:
            raise InputError(f"the labels have shape {labels.shape}, but earlier training needs {expected}")
        return self._inputs(rows), _targets(labels, self.classes)

    def _finite_matrix(self, x: ArrayLike, features: int = 0) -> NDArray[Any]:
        rows = self._matrix(x, features)
        if not np.isfinite(rows).all():
            raise InputError(f"the inputs must be finite {self.dtype} numbers")
        return rows

    def _matrix(self, x: ArrayLike, features: int) -> NDArray[Any]:
        try:
            with np.errstate(over="ignore"):
                rows = np.asarray(x, self.dtype)
        except (TypeError, ValueError) as error:
            raise InputError(f"the inputs must be a dense matrix of numbers: {error}") from None
        if rows.ndim != 2 or rows.shape[1] == 0 or features not in (0, rows.shape[1]):
            raise InputError(
                f"the inputs have shape {rows.shape}, but must be (examples, {features or 'features'})"
            )
        return rows


def _are_plain(classes: list[Any]) -> bool:
    return all(type(label) in (str, int, float, bool) for label in classes)


def _labels(y: ArrayLike, examples: int) -> NDArray[Any]:
    labels = np.asarray(y)
    if examples == 0:
        raise InputError("there are no examples to train on")
    if labels.ndim not in (1, 2) or len(labels) != examples:
        raise InputError(f"there are {examples} examples, but the labels have shape {labels.shape}")
    return labels


def _classes(labels: ArrayLike) -> NDArray[Any]:
    try:
        classes = np.unique(labels)
    except TypeError as error:
        raise InputError(f"the labels cannot be sorted: {error}") from None
    if classes.dtype.kind == "f" and not are_whole(classes):
        raise InputError("labels that are floats must be whole numbers; this is no regression of quantities")
    if len(classes) < 2:
        raise InputError(f"training needs at least two classes, but knows only of {classes.tolist()}")
    return classes


def _targets(labels: NDArray[Any], classes: NDArray[Any] | None) -> NDArray[np.int64]:
    """Class numbers, or the matrix of labels as integers."""
    allowed = np.arange(2) if classes is None else classes
    if (unknown := labels[~np.isin(labels, allowed)]).size:
        kind = "0 or 1, as those in a matrix must be" if classes is None else "one of the known classes"
        raise InputError(f"the label {unknown[:1].tolist()[0]!r} is not {kind}")
    return np.searchsorted(allowed, labels).astype(np.int64)
