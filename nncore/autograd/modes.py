"""Modes that change what tensors do inside a block, in one thread: no graph, a training step, a trace."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from itertools import count
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from nncore_spec import Array, Backend, Mask, Precision, Shape

timestamps = count(1)
"""A logical clock for all tensors. It tells whether one was overwritten after another was computed."""


@dataclass(kw_only=True)
class StepMode:
    """How layers and losses compute. `Clock.step` sets a `Step`, and the defaults hold outside training."""

    precision: Precision = "float32"
    """Of matrix products."""
    is_replayed: bool = False
    """Whether the ops may be recorded, so that no value can be read on the host."""


builds_graph: ContextVar[bool] = ContextVar("builds_graph", default=True)
step_mode: ContextVar[StepMode] = ContextVar("step_mode", default=StepMode())  # noqa: B039
active_trace: ContextVar["Trace | None"] = ContextVar("trace", default=None)


@contextmanager
def no_grad() -> Iterator[None]:
    """Compute without a graph, in this thread. It saves memory, and lets `w -= …` change a weight.

    >>> from nncore import Tensor
    >>> w = Tensor([1.0], requires_grad=True)
    >>> with no_grad():
    ...     w -= 0.25
    >>> w.item(), w.requires_grad
    (0.75, True)
    """
    token = builds_graph.set(False)
    try:
        yield
    finally:
        builds_graph.reset(token)


class Traceable(Protocol):
    """What a trace reads of a tensor."""

    requires_grad: bool
    created_at: int

    @property
    def shape(self) -> Shape: ...


class Trace:
    """A trace of the ops that some Python code called. It shows whether that code may be replayed.

    Two runs that differ only in their tensors' values have equal `calls`.
    """

    def __init__(self) -> None:
        self.calls: list[Any] = []
        self.touches_host = False
        """Whether values came from the host or went to it."""
        self.trainable: set[Traceable] = set()
        """The operands that require a gradient and are older than the trace."""
        self.pairs: set[tuple[Shape, ...]] = set()
        """The operands' shapes in each elementwise arithmetic op, in ascending order."""
        self.overwritten: list[tuple[Backend, Array, NDArray[Any]]] = []
        """Each array that was assigned to, with the values that it had before."""
        self._started_at = next(timestamps)
        self._new_tensors: dict[int, int] = {}

    def add(self, op: str, operands: Sequence[Traceable | None], values: Mapping[Any, Any]) -> None:
        """Add one call: its tensor operands, and those of its other `values` that are not arrays."""
        plain = {
            name: value.rate if isinstance(value, Mask) else value
            for name, value in values.items()
            if isinstance(value, int | float | np.number | str | Mask)
        }
        tensors = [tensor for tensor in operands if tensor is not None]
        self.calls.append((op, list(map(self._identity, tensors)), plain))
        if op in ("add", "subtract", "multiply", "divide"):
            self.pairs.add(tuple(sorted(tensor.shape for tensor in tensors)))

    def _identity(self, tensor: Traceable) -> Any:
        """A key that is the same in every run: tensors made during the trace are numbered from 0."""
        if tensor.created_at > self._started_at:
            return self._new_tensors.setdefault(tensor.created_at, len(self._new_tensors))
        if tensor.requires_grad:
            self.trainable.add(tensor)
        return tensor.created_at, tensor.requires_grad and builds_graph.get()


@contextmanager
def tracing() -> Iterator[Trace]:
    """Trace the ops that this thread calls inside the block. On exit, every `assign` is undone."""
    trace = Trace()
    token = active_trace.set(trace)
    try:
        yield trace
    finally:
        active_trace.reset(token)
        for backend, array, values in reversed(trace.overwritten):
            backend.assign(array, backend.from_numpy(values))


def note_transfer() -> None:
    """Tell the active trace, if there is one, that values are copied to or from the host."""
    if (trace := active_trace.get()) is not None:
        trace.touches_host = True
