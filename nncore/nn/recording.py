"""Inference without Python between the layers, for serving many small requests."""

import threading
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nncore.autograd import Tensor, no_grad
from nncore.autograd.modes import transcribing
from nncore.nn.module import Module
from nncore_spec import ArgumentError, Array, DTypeError, ShapeError


def record(net: Module, example: ArrayLike) -> Callable[[ArrayLike], NDArray[Any]]:
    """`net(x).numpy()` as a faster function, for x of the example's shape. It follows changes of the weights.

    The inputs are indices if the example holds integers, and are otherwise converted to the net's floats.

    >>> from nncore import nn
    >>> serve = nn.record(nn.Dense(3, 2, seed=0), np.zeros((1, 3)))
    >>> serve([[1, 2, 3]]).shape
    (1, 2)
    """
    weight = next(iter(net.named_weights().values()), None)
    if weight is None:
        raise ArgumentError("only a net with weights can be recorded")
    ops, values = weight.backend, np.asarray(example)
    values = values.astype(weight.dtype if values.dtype.kind == "f" else "int64")

    def outputs(x: Array) -> list[Array]:
        with no_grad():
            return [net(Tensor.wrap(ops, x)).array]

    array = ops.from_numpy(values)
    with transcribing() as first:
        outputs(array)
    with transcribing() as second:
        outputs(array)
    if first.touches_host or first.overwritten or first.calls != second.calls:
        raise ArgumentError(
            "a net that uses lists or NumPy arrays, reads or overwrites a tensor's values, "
            "or changes from one call to the next cannot be recorded"
        )
    replay, lock = ops.record_function(outputs, values), threading.Lock()
    kinds = "biuf" if values.dtype.kind == "f" else "biu"

    def call(x: ArrayLike) -> NDArray[Any]:
        x = np.asarray(x)
        if x.shape != values.shape:
            raise ShapeError(f"the net was recorded for inputs of shape {values.shape}, not {x.shape}")
        if x.dtype.kind not in kinds:
            raise DTypeError(f"the net was recorded for inputs of {values.dtype}, not {x.dtype}")
        with lock:
            return replay(x)[0]

    return call
