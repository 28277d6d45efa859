"""The layers. Vectors are rows, so a batch has shape (batch, features)."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, get_args

import numpy as np

from nncore.autograd import Tensor, TensorLike
from nncore.autograd.modes import step_mode
from nncore.nn.module import Module, Seed, parameter, uniform
from nncore.nn.training_step import new_mask
from nncore_spec import Activation, ArgumentError, Array, DType, Mask, ShapeError

DROPOUT_WAS_OFF = "dropout was off; it acts only inside `with clock.step():`, where clock = nn.Clock()"


def _valid_rate(rate: float) -> float:
    if not 0 <= rate < 1:
        raise ArgumentError(f"a dropout rate must be at least 0 and below 1, not {rate}")
    return rate


def _warning_if_undropped(y: Tensor, rate: float, mask: Mask | None) -> Tensor:
    """Make `backward` warn if dropout was skipped: that is right for inference, but a mistake in training."""
    if rate and mask is None:
        y.warning = DROPOUT_WAS_OFF
    return y


def _rows_for(layer: Module, weight: Tensor, x: Tensor) -> Tensor:
    if x.shape[-1:] != weight.shape[:1]:
        raise ShapeError(
            f"this {type(layer).__name__} takes rows of {weight.shape[0]}, but its input has shape {x.shape}"
        )
    return x.as_matrix()


class Dense(Module):
    """g(xW + b), then dropout: (..., inputs) → (..., outputs).

    >>> Dense(3, 4, "relu", seed=0)([[1, 2, 3]]).shape
    (1, 4)
    """

    def __init__(
        self,
        inputs: int,
        outputs: int,
        activation: Activation = "linear",
        *,
        dropout: float = 0.0,
        seed: Seed = None,
        dtype: DType = "float32",
    ) -> None:
        if activation not in get_args(Activation):
            raise ArgumentError(f"the activation must be one of {get_args(Activation)}, not {activation!r}")
        self.weight = parameter((inputs, outputs), uniform(max(inputs, 1) ** -0.5, seed), dtype)
        self.bias = parameter((outputs,), np.zeros, dtype)
        self.activation, self.dropout = activation, _valid_rate(dropout)

    def forward(self, x: TensorLike) -> Tensor:
        x = self.weight.like(x)
        rows, weight, activation = _rows_for(self, self.weight, x), self.weight, self.activation
        mask = new_mask(self.dropout, math.prod(x.shape[1:-1])) if self.dropout else None
        precision = step_mode.get().precision
        y = x.apply("dense", rows, weight, self.bias, activation=activation, mask=mask, precision=precision)
        y = _warning_if_undropped(y, self.dropout, mask)
        return y if rows is x else y.reshape(*x.shape[:-1], weight.shape[1])


class Embedding(Module):
    """Looks up words and puts their vectors side by side: (batch, words) → (batch, words·width).

    >>> Embedding(100, 8, seed=0)([[5, 7, 5]]).shape
    (1, 24)
    """

    def __init__(
        self,
        rows: int,
        width: int,
        *,
        dropout: float = 0.0,
        deviation: float = 0.1,
        seed: Seed = None,
        dtype: DType = "float32",
    ) -> None:
        self.table = parameter((rows, width), uniform(deviation, seed), dtype)
        self.dropout = _valid_rate(dropout)

    def forward(self, ids: TensorLike, mixing: Array | None = None) -> Tensor:
        """With `mixing`, a backend array of (slots, words) weights, each slot is a weighted sum of words."""
        ids = self.table.like(ids, "int64")
        if ids.ndim == 1:
            ids = ids.reshape(-1, 1)
        mask = new_mask(self.dropout)
        return _warning_if_undropped(
            ids.apply("embed", self.table, ids, mixing=mixing, mask=mask), self.dropout, mask
        )


class EmbeddingBag(Module):
    """A weighted sum of rows for each example: a sparse input times a matrix.

    Example b holds the entries from `offsets[b]` up to `offsets[b + 1]`.

    >>> EmbeddingBag(100, 8, seed=0)([5, 7, 9], weights=[0.5, 0.5, 1], offsets=[0, 2, 3]).shape
    (2, 8)
    """

    def __init__(
        self, rows: int, width: int, *, deviation: float = 0.1, seed: Seed = None, dtype: DType = "float32"
    ) -> None:
        values = uniform(deviation, seed) if deviation else partial(np.zeros, dtype=dtype)
        self.table = parameter((rows, width), values, dtype)

    def forward(self, ids: TensorLike, weights: TensorLike, offsets: TensorLike) -> Tensor:
        table, weights = self.table, self.table.like(weights)
        if weights.requires_grad:
            raise ArgumentError("the weights of an embedding bag cannot be trained")
        if not isinstance(offsets, Tensor) and (np.diff(offsets) < 0).any():
            raise ArgumentError("the offsets of an embedding bag must never fall")
        bags = {"weights": weights.array, "offsets": table.like(offsets, "int64").array}
        return table.apply("embedding_bag", table, table.like(ids, "int64"), **bags)


class Dropout(Module):
    """In a training step, zeroes each element with probability `rate` and scales up the rest."""

    def __init__(self, rate: float) -> None:
        self.rate = _valid_rate(rate)

    def forward(self, x: TensorLike) -> Tensor:
        x, mask = x if isinstance(x, Tensor) else Tensor(x), new_mask(self.rate)
        if mask is not None:
            return x.apply("dropout", x.astype("float32") if x.dtype == "int64" else x, mask=mask)
        # The warning must not stay on an input or a weight, which the caller may use again.
        return _warning_if_undropped(x if x.call is not None else x.reshape(x.shape), self.rate, mask)


class LayerNorm(Module):
    """Brings each row to mean 0 and variance 1, then applies a learned scale and shift."""

    def __init__(self, width: int, *, dtype: DType = "float32") -> None:
        self.weight = parameter((width,), np.ones, dtype)
        self.bias = parameter((width,), np.zeros, dtype)

    def forward(self, x: TensorLike) -> Tensor:
        x = self.weight.like(x)
        y = x.apply("layer_norm", _rows_for(self, self.weight, x), self.weight, self.bias)
        return y if x.ndim == 2 else y.reshape(x.shape)


class GatedSkip(Module):
    """h + (tW + b)·sigmoid(tG + c), with t = layer_norm(h): (batch, width) → (batch, width)."""

    def __init__(
        self, width: int, *, dropout: float = 0.0, seed: Seed = None, dtype: DType = "float32"
    ) -> None:
        generator = np.random.default_rng(seed)
        self.norm = LayerNorm(width, dtype=dtype)
        self.value = Dense(width, width, dropout=dropout, seed=generator, dtype=dtype)
        self.gate = Dense(width, width, "sigmoid", seed=generator, dtype=dtype)

    def forward(self, hidden: TensorLike) -> Tensor:
        normal = self.norm(hidden)
        return self.value(normal) * self.gate(normal) + hidden


class Sequential(Module):
    """Layers applied one after another."""

    def __init__(self, *layers: Callable[[Any], Tensor]) -> None:
        for layer in layers:
            if not callable(layer) or isinstance(layer, type):
                raise ArgumentError(f"each argument must be a layer or a function, and one is {layer!r}")
        self.layers = layers

    def __getitem__(self, index: int) -> Any:
        return self.layers[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.layers)

    def forward(self, x: TensorLike) -> Tensor:
        for layer in self.layers:
            x = layer(x)
        return x if isinstance(x, Tensor) else Tensor(x)
