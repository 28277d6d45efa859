"""Training a net of one's own on arrays."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nncore.autograd import Tensor, TensorLike
from nncore.autograd.graph_node import are_whole
from nncore.errors import InputError
from nncore.nn import Clock, Module
from nncore.registry import use_backend
from nncore.training.jobs import with_resolved_precision
from nncore.training.loop import fit
from nncore.training.progress import History, ProgressCallback
from nncore.training.rehearsal import Rehearsal
from nncore.training.settings import TrainingSettings
from nncore_spec import Array, DType

VALIDATION_ROWS = 4096


def fit_arrays(
    net: Module,
    loss: Callable[[Tensor, Tensor], Tensor],
    x: TensorLike,
    y: TensorLike,
    *,
    valid: tuple[TensorLike, TensorLike] | None = None,
    progress: ProgressCallback | bool = False,
    replay: bool = True,
    **settings: Any,
) -> History:
    """Minimise `loss(net(x), y)`, with one example in each row. `settings` are those of `TrainingSettings`.

    With `replay`, the step is recorded once and repeated without Python, if a rehearsal shows that the
    result would be the same.

    >>> from nncore import losses, nn
    >>> net = nn.Sequential(nn.Dense(2, 8, "tanh", seed=1), nn.Dense(8, 2, seed=2))
    >>> x, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    >>> history = fit_arrays(net, losses.cross_entropy, x, y, epochs=100, learning_rate=0.1)
    >>> net(x).numpy().argmax(1).tolist()
    [0, 1, 1, 0]
    """
    chosen = TrainingSettings.from_mapping(settings)
    if not isinstance(net, Module) or not callable(net):
        raise InputError(
            f"the net must be an nn.Module with a `forward` or `__call__`, not {type(net).__name__}"
        )
    forward: Callable[[Tensor], Tensor] = net
    weight = next(iter(net.parameters()), None)
    if weight is None:
        raise InputError("the net has no parameters to train")
    if valid is not None and not (isinstance(valid, tuple | list) and len(valid) == 2):
        raise InputError("`valid` must be a pair of inputs and targets")
    ops, training = weight.backend, _examples(weight, x, y)
    held_out = () if valid is None else _examples(weight, *valid)
    if any(own.shape[1:] != other.shape[1:] for own, other in zip(training, held_out, strict=False)):
        raise InputError("the rows of `valid` do not have the shapes of those of x and y")

    def loss_on(examples: tuple[NDArray[Any], ...]) -> Callable[..., Tensor]:
        inputs, targets = (Tensor.wrap(ops, ops.from_numpy(part, copy=False)) for part in examples)

        def batch_loss(batch: Array, _: object = None) -> Tensor:
            rows = Tensor.wrap(ops, batch)
            return loss(forward(inputs.rows(rows)), targets.rows(rows))

        return batch_loss

    def validate() -> float:
        count = len(held_out[0])
        batches = np.split(np.arange(count), range(VALIDATION_ROWS, count, VALIDATION_ROWS))
        return sum(held_out_loss(ops.from_numpy(rows)).item() * len(rows) for rows in batches) / count

    def may_replay() -> bool:
        if rehearsal.may_replay and callable(progress):  # It may have changed the net.
            rehearsal.run(extremes[:1])
        return rehearsal.may_replay

    with use_backend(ops):
        chosen, count = with_resolved_precision(chosen), len(training[0])
        training_loss, held_out_loss = loss_on(training), loss_on(held_out or training)
        rehearsal = Rehearsal(net, training_loss, Clock(chosen.seed, chosen.precision), replay)
        extremes = [ops.from_numpy(rows) for rows in _extreme_batches(training[1], chosen.plan(count)[0])]
        rehearsal.run(extremes)
        data, scorer = training + held_out, validate if held_out else None
        return fit(
            net,
            training_loss,
            count,
            chosen,
            scorer,
            progress,
            data,
            may_replay=may_replay,
            sane_loss=rehearsal.worst_loss,
        )


def _examples(weight: Tensor, x: TensorLike, y: TensorLike) -> tuple[NDArray[Any], ...]:
    """Inputs and targets in the net's dtype. Whole numbers become int64, since they may be indices."""
    inputs, targets = _numbers("inputs", x, weight.dtype), _numbers("targets", y, weight.dtype)
    if not inputs.shape or inputs.shape[:1] != targets.shape[:1] or len(inputs) == 0:
        raise InputError(
            f"inputs of shape {inputs.shape} and targets of {targets.shape} are not examples in rows"
        )
    return inputs, targets


def _numbers(name: str, data: TensorLike, dtype: DType) -> NDArray[Any]:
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


def _extreme_batches(targets: NDArray[Any], size: int) -> list[NDArray[np.int64]]:
    """Two batches, with the lowest and the highest targets of each column, which a loss may refuse."""
    columns = targets.reshape(len(targets), -1)
    lowest = columns.argmin(0)[np.argsort(columns.min(0))]
    highest = columns.argmax(0)[np.argsort(columns.max(0))[::-1]]
    return [np.concatenate([rows, np.arange(size)])[:size] for rows in (lowest, highest)]
