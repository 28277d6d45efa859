"""Inference without Python between the layers, for serving many small requests."""

import math
import threading
from collections import deque
from collections.abc import Callable
from contextvars import copy_context
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nncore.autograd import Tensor, no_grad
from nncore.autograd.modes import Trace, tracing
from nncore.nn.module import Module
from nncore_spec import ArgumentError, Array, DTypeError, ShapeError

MAX_KEYS, MAX_IDLE_ROWS = 128, 256

Returned = TypeVar("Returned")


class RecordingPool(Generic[Returned]):
    """Lends each call a recording that no other call is using, since a recording owns its scratch arrays.

    `record(key, inputs)` makes one. It must not refer to the pool's owner, or a dropped model would stay
    in memory. A key is a tuple that starts with the number of rows in a call. The pool keeps `MAX_KEYS` keys,
    and for each of them recordings for `MAX_IDLE_ROWS` rows. It takes no lock, so a fork cannot block it.
    """

    def __init__(self, record: Callable[[Any, Any], Callable[[Any], Returned]]) -> None:
        self._record = record
        self._idle: dict[tuple[Any, ...], deque[Callable[[Any], Returned]]] = {}

    def run(self, key: tuple[Any, ...], inputs: Any) -> Returned:
        """Call a recording of `key` on `inputs`."""
        if (idle := self._idle.get(key)) is None:
            if len(self._idle) >= MAX_KEYS:
                self._idle.clear()
            idle = self._idle.setdefault(key, deque(maxlen=math.ceil(MAX_IDLE_ROWS / key[0])))
        try:
            recording = idle.pop()
        except IndexError:
            recording = self._record(key, inputs)
        try:
            return recording(inputs)
        finally:
            idle.append(recording)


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

    lock, context = threading.Lock(), copy_context()

    def outputs(x: Array) -> list[Array]:
        with lock, no_grad():  # A net's `forward` may keep its results in attributes.
            return [net(Tensor.wrap(ops, x)).array]

    def traced() -> Trace:
        with tracing() as trace:
            outputs(array)
        return trace

    def checked_recording() -> Callable[..., list[NDArray[Any]]]:
        if first.touches_host or first.overwritten or first.calls != traced().calls:
            raise ArgumentError(
                "a net that uses lists or NumPy arrays, reads or overwrites a tensor's values, "
                "or changes from one call to the next cannot be recorded"
            )
        return ops.record_function(outputs, values)

    array = ops.from_numpy(values)
    first = traced()
    run = RecordingPool(lambda *_: context.copy().run(checked_recording)).run
    run((1,), values)
    shape, kinds = values.shape, "biuf" if values.dtype.kind == "f" else "biu"

    def call(x: ArrayLike) -> NDArray[Any]:
        x = np.asarray(x)
        if x.shape != shape:
            raise ShapeError(f"the net was recorded for inputs of shape {shape}, not {x.shape}")
        if x.dtype.kind not in kinds:
            raise DTypeError(f"the net was recorded for inputs of {values.dtype}, not {x.dtype}")
        return run((1,), x)[0]

    return call
