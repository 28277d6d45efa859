"""Training a net of one's own on arrays."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from nncore.autograd import Tensor, TensorLike
from nncore.autograd.graph_node import are_whole
from nncore.autograd.modes import tracing
from nncore.errors import InputError
from nncore.nn import Clock, Module
from nncore.registry import use_backend
from nncore.training.jobs import with_resolved_precision
from nncore.training.loop import fit
from nncore.training.progress import History, ProgressCallback
from nncore.training.settings import TrainingSettings
from nncore.training.trace_check import TraceCheck
from nncore_spec import Array, DType, Shape

VALIDATION_ROWS = 4096

LossFunction: TypeAlias = Callable[[Tensor, Tensor], Tensor]
Inputs: TypeAlias = TensorLike | tuple[TensorLike, ...]


def fit_arrays(
    net: Module,
    loss: LossFunction,
    x: Inputs,
    y: TensorLike,
    *,
    valid: tuple[Inputs, TensorLike] | None = None,
    progress: ProgressCallback | bool = False,
    replay: bool = True,
    **settings: Any,
) -> History:
    """Minimise `loss(net(x), y)`, with one example in each row. `settings` are those of `TrainingSettings`.

    If x is a tuple of arrays, the net is called with a batch of each, as `net(*x)`.
    With `replay`, the step is recorded once and repeated without Python, if a trace check shows that the
    result would be the same. That check runs the net on two batches, and on one after each call of a
    `progress` function. What it and validation `assign` is put back, but Python's own state sees those runs.

    >>> from nncore import losses, nn
    >>> net = nn.Sequential(nn.Dense(2, 8, "tanh", seed=1), nn.Dense(8, 2, seed=2))
    >>> x, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    >>> history = fit_arrays(net, losses.cross_entropy, x, y, epochs=100, learning_rate=0.1)
    >>> net(x).numpy().argmax(1).tolist()
    [0, 1, 1, 0]
    """
    chosen = TrainingSettings.from_mapping(settings)
    if not isinstance(net, Module):
        raise InputError(f"the net must be an nn.Module, not {type(net).__name__}")
    if not net.parameters():
        raise InputError("the net has no parameters to train")
    if valid is not None and not (isinstance(valid, tuple | list) and len(valid) == 2):
        raise InputError("`valid` must be a pair of inputs and targets")
    examples = _Dataset(net, loss, x, y)
    held_out = None if valid is None else _Dataset(net, loss, *valid)
    if held_out is not None and held_out.row_shapes != examples.row_shapes:
        raise InputError("the rows of `valid` do not have the shapes of those of x and y")

    def may_replay() -> bool:
        if check.may_replay and callable(progress):  # It may have changed the net.
            check.run(extremes[:1])
        return check.may_replay

    with use_backend(examples.backend):
        chosen = with_resolved_precision(chosen)
        extremes = examples.extreme_batches(chosen.plan(examples.count)[0])
        check = TraceCheck(net, examples.batch_loss, Clock(chosen.seed, chosen.precision), replay)
        check.run(extremes)
        return fit(
            net,
            lambda batch, _: examples.batch_loss(batch),
            examples.count,
            chosen,
            validate=None if held_out is None else held_out.mean_loss,
            progress=progress,
            data=examples.arrays + (() if held_out is None else held_out.arrays),
            may_replay=may_replay,
            sane_loss=check.worst_loss,
        )


class _Dataset:
    """Inputs and targets on the net's backend, and the net's loss on them."""

    def __init__(self, net: Module, loss: LossFunction, x: Inputs, y: TensorLike) -> None:
        weight = net.parameters()[0]
        targets = _numbers("targets", y, weight.dtype)
        inputs = [_numbers("inputs", part, weight.dtype) for part in _separate_inputs(x, targets.shape[:1])]
        for part in inputs:
            if not part.shape or part.shape[:1] != targets.shape[:1] or len(part) == 0:
                raise InputError(
                    f"inputs of shape {part.shape} and targets of {targets.shape} are not examples in rows"
                )
        self.arrays = (*inputs, targets)
        self.count, self.row_shapes = len(targets), [part.shape[1:] for part in self.arrays]
        self.backend = ops = weight.backend
        self._net, self._loss = net, loss
        *self._inputs, self._targets = (
            Tensor.wrap(ops, ops.from_numpy(part, copy=False)) for part in self.arrays
        )

    def batch_loss(self, batch: Array) -> Tensor:
        rows = Tensor.wrap(self.backend, batch)
        return self._loss(self._net(*(part.rows(rows) for part in self._inputs)), self._targets.rows(rows))

    def mean_loss(self) -> float:
        batches = np.split(np.arange(self.count), range(VALIDATION_ROWS, self.count, VALIDATION_ROWS))
        totals = (self.batch_loss(self.backend.from_numpy(rows)).item() * len(rows) for rows in batches)
        with tracing():  # Held-out examples must leave no trace in a net's running statistics.
            return sum(totals) / self.count

    def extreme_batches(self, size: int) -> list[Array]:
        """Two batches, with the lowest and the highest targets of each column, which a loss may refuse."""
        columns = self.arrays[-1].reshape(self.count, -1)
        lowest = columns.argmin(0)[np.argsort(columns.min(0))]
        highest = columns.argmax(0)[np.argsort(columns.max(0))[::-1]]
        return [
            self.backend.from_numpy(np.append(rows, np.arange(size))[:size]) for rows in (lowest, highest)
        ]


def _separate_inputs(x: Inputs, examples: Shape) -> tuple[Any, ...]:
    """The arrays in x. A tuple of one row for each example, as `zip(*pairs)` gives, is a single array."""
    if not isinstance(x, tuple) or not x:
        return (x,)
    is_rows = (len(x),) == examples and np.shape(x[0])[:1] != examples
    return (x,) if is_rows else x


def _numbers(name: str, data: TensorLike, dtype: DType) -> NDArray[Any]:
    """The data in the net's dtype, or as int64 if it may be indices or class numbers."""
    values = np.asarray(data)
    if values.dtype.kind not in "biuf":
        raise InputError(f"the {name} must be a dense array of numbers, not of type {values.dtype}")
    if values.dtype.kind != "f" or (name == "targets" and are_whole(values)):
        return values.astype(np.int64, copy=False)
    with np.errstate(over="ignore"):
        values = values.astype(dtype, copy=False)
    if not np.isfinite(values).all():
        row = np.argwhere(~np.isfinite(np.atleast_1d(values)))[0, 0]
        raise InputError(f"the {name} must be finite {dtype} numbers, and those in row {row} are not")
    return values
