"""Training a net of one's own on arrays."""

from collections.abc import Callable
from typing import Any

import numpy as np

from nncore import losses
from nncore.autograd import Tensor, TensorLike
from nncore.autograd.tensor import are_whole
from nncore.errors import InputError
from nncore.nn import Module
from nncore.nn.training_step import Step
from nncore.registry import use_backend
from nncore.training.jobs import with_resolved_precision
from nncore.training.loop import fit
from nncore.training.progress import History, ProgressCallback
from nncore.training.settings import TrainingSettings
from nncore_spec import Array

VALIDATION_ROWS = 4096


def fit_arrays(
    net: Module,
    loss: Callable[[Tensor, Tensor], Tensor],
    x: TensorLike,
    y: TensorLike,
    *,
    valid: tuple[TensorLike, TensorLike] | None = None,
    progress: ProgressCallback | bool = False,
    **settings: Any,
) -> History:
    """Minimise `loss(net(x), y)`, with one example in each row. `settings` are those of `TrainingSettings`.

    >>> from nncore import nn
    >>> net = nn.Sequential(nn.Dense(2, 8, "tanh", seed=1), nn.Dense(8, 2, seed=2))
    >>> x, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    >>> history = fit_arrays(net, losses.cross_entropy, x, y, epochs=100, learning_rate=0.1)
    >>> net(x).numpy().argmax(1).tolist()
    [0, 1, 1, 0]
    """
    chosen = TrainingSettings.from_mapping(settings)
    forward: Any = net
    weight = next(iter(net.parameters()), None)
    if weight is None:
        raise InputError("the net has no parameters to train")
    with use_backend(weight.backend):
        chosen = with_resolved_precision(chosen)
    inputs, targets = _examples(weight, x, y)
    if loss is losses.binary_cross_entropy:  # A recorded step cannot look at its targets.
        losses.require_probabilities(targets.numpy())
    held_out = None if valid is None else _examples(weight, *valid)

    def batch_loss(batch: Array, _: Step) -> Tensor:
        rows = Tensor.wrap(weight.backend, batch)
        return loss(forward(inputs.rows(rows)), targets.rows(rows))

    def validate() -> float:
        assert held_out is not None
        count, total = held_out[0].shape[0], 0.0
        for start in range(0, count, VALIDATION_ROWS):
            rows = np.arange(start, min(count, start + VALIDATION_ROWS))
            total += loss(forward(held_out[0].rows(rows)), held_out[1].rows(rows)).item() * len(rows)
        return total / count

    data = (tensor.numpy() for tensor in (inputs, targets, *(held_out or ())))
    return fit(net, batch_loss, inputs.shape[0], chosen, None if valid is None else validate, progress, data)


def _examples(weight: Tensor, x: TensorLike, y: TensorLike) -> tuple[Tensor, Tensor]:
    """Inputs and targets as tensors. Whole numbers stay int64, since they may be indices or classes."""
    tensors = []
    for name, data in (("inputs", x), ("targets", y)):
        if not isinstance(data, Tensor):
            values = np.asarray(data)
            if values.dtype.kind not in "biuf" or not np.isfinite(values).all():
                raise InputError(f"the {name} must be finite numbers")
            whole = values.dtype.kind != "f" or (name == "targets" and are_whole(values))
            data = weight.like(values, "int64" if whole else None)
        tensors.append(data)
    inputs, targets = tensors
    if not inputs.shape or inputs.shape[:1] != targets.shape[:1] or inputs.shape[0] == 0:
        raise InputError(
            f"inputs of shape {inputs.shape} and targets of {targets.shape} are not examples in rows"
        )
    return inputs, targets
