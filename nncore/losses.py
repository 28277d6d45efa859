"""Losses. Each is the mean over the batch, as a tensor that holds one number."""

import operator

import numpy as np

from nncore.autograd import Tensor, TensorLike
from nncore.autograd.modes import step_mode
from nncore_spec import ArgumentError, DTypeError, IndexRangeError, ShapeError


def cross_entropy(
    logits: Tensor,
    targets: TensorLike,
    class_weights: TensorLike | None = None,
    *,
    ignore_index: int | None = None,
) -> Tensor:
    """−z[y] + log Σ exp z, for (batch, classes) logits z and (batch,) class numbers y.

    Further axes before the classes, as for the words of a sentence, count as more examples.
    With `class_weights`, each example's loss is multiplied by the weight of its class.
    Examples whose target is `ignore_index`, such as padding, are left out of the mean. The mean of none is 0.

    >>> round(cross_entropy(Tensor([[1, 2, 5, 6]]), [2]).item(), 4)
    1.3314
    >>> round(cross_entropy(Tensor([[1, 2, 5, 6], [9, 0, 0, 0]]), [2, -1], ignore_index=-1).item(), 4)
    1.3314
    """
    _refuse_output_of("softmax", logits, "cross_entropy takes logits, and applies the softmax itself")
    logits, targets = _by_example(logits, targets)
    if ignore_index is not None:
        is_ignored = targets.apply("equal", targets, operator.index(ignore_index))
        targets = targets.apply("where", is_ignored, 0, targets)
    try:
        losses = logits.apply("cross_entropy", logits, targets)
    except IndexRangeError as error:
        raise IndexRangeError(f"the targets must be class numbers from 0 to {logits.shape[1] - 1}") from error
    if class_weights is not None:
        weights = logits.like(class_weights)
        if weights.shape != logits.shape[1:]:
            raise ShapeError(f"there are {logits.shape[1]} classes, but weights of shape {weights.shape}")
        losses = losses * weights.rows(targets)
    if ignore_index is None:
        return losses.mean()
    counted = logits.like(1 - is_ignored).sum()
    return losses.apply("where", is_ignored, 0, losses).sum() / counted.clip(low=1)


def negative_log_likelihood(probabilities: Tensor, targets: TensorLike) -> Tensor:
    """−log p[y], for (batch, classes) probabilities p. On logits, `cross_entropy` is faster and safer."""
    _refuse_output_of(
        "log_softmax", probabilities, "negative_log_likelihood takes probabilities, not their logs"
    )
    return -probabilities.apply("pick", *_by_example(probabilities, targets)).log().mean()


def binary_cross_entropy(logits: Tensor, targets: TensorLike) -> Tensor:
    """−y log σ(z) − (1 − y) log(1 − σ(z)), summed over the labels of each example.

    Logits are (batch,) or (batch, labels), and targets are 0 or 1 in the same shape.

    >>> round(binary_cross_entropy(Tensor([0, 0]), [1, 0]).item(), 4)
    0.6931
    """
    _refuse_output_of("sigmoid", logits, "binary_cross_entropy takes logits, and applies the sigmoid itself")
    targets = _in_shape_of(logits, targets)
    if not step_mode.get().is_replayed:  # For a replay, `fit_arrays` has checked the extreme targets.
        _require_probabilities(targets)
    losses = logits.apply("binary_cross_entropy", logits, targets)
    return losses.sum() / (logits.shape or (1,))[0]


def squared_error(predictions: Tensor, targets: TensorLike) -> Tensor:
    """(ŷ − y)², averaged over all elements."""
    return ((predictions - _in_shape_of(predictions, targets)) ** 2).mean()


def absolute_error(predictions: Tensor, targets: TensorLike) -> Tensor:
    """|ŷ − y|, averaged over all elements."""
    return (predictions - _in_shape_of(predictions, targets)).abs().mean()


def projection_cross_entropy(
    hidden: Tensor, weight: Tensor, bias: Tensor, targets: TensorLike, penalty: float = 0.0
) -> Tensor:
    """`cross_entropy(hidden @ weight.T + bias, targets)` in one pass, plus penalty·(log Σ exp z)²."""
    operands = hidden, weight, bias, hidden.like(targets, "int64")
    return hidden.apply("projection_loss", *operands, penalty=penalty, precision=step_mode.get().precision)


def sampled_cross_entropy(
    hidden: Tensor,
    weight: Tensor,
    bias: Tensor,
    targets: TensorLike,
    samples: TensorLike,
    log_inclusion: TensorLike,
    penalty: float = 0.0,
) -> Tensor:
    """An estimate of `projection_cross_entropy` that looks only at the targets and at `samples`.

    `samples` holds distinct classes, and `log_inclusion` each class's log probability of being among them.
    """
    classes = hidden.like(targets, "int64"), hidden.like(samples, "int64"), hidden.like(log_inclusion)
    operands, precision = (hidden, weight, bias, *classes), step_mode.get().precision
    return hidden.apply("sampled_projection_loss", *operands, penalty=penalty, precision=precision)


def _require_tensor(outputs: object) -> None:
    if not isinstance(outputs, Tensor):
        raise DTypeError(
            f"a loss takes the net's outputs first, as a Tensor, and not {type(outputs).__name__}"
        )


def _refuse_output_of(function: str, outputs: Tensor, reason: str) -> None:
    """Raise if `outputs` came from `function`. A net that applies it twice trains badly, but silently."""
    _require_tensor(outputs)
    while outputs.call is not None and outputs.call.op == "reshape" and outputs.inputs[0] is not None:
        outputs = outputs.inputs[0]
    if outputs.call is not None and function in (outputs.call.op, outputs.call.options.get("activation")):
        raise ArgumentError(f"{reason}; leave out the net's last {function}")


def _require_probabilities(targets: Tensor) -> None:
    """Refuse labels such as −1 and 1, for which `binary_cross_entropy` would fall without limit."""
    values = targets.backend.to_numpy(targets.array)  # Not `numpy()`, which would prevent a replay.
    if (outside := values[np.logical_not((values >= 0) & (values <= 1))]).size:
        raise ArgumentError(f"binary targets must be 0 or 1, or lie between them, and one is {outside[0]:g}")


def _by_example(outputs: Tensor, targets: TensorLike) -> tuple[Tensor, Tensor]:
    """(examples, classes) outputs, and (examples,) class numbers."""
    targets = outputs.like(targets, "int64")
    if not outputs.ndim or outputs.shape[:-1] != targets.shape:
        raise ShapeError(
            f"outputs of shape {outputs.shape} need one class number for each row, "
            f"but the targets have shape {targets.shape}"
        )
    if outputs.shape[-1] == 1:
        raise ShapeError("one class is always right; with a single output, use binary_cross_entropy")
    return outputs.as_matrix(), targets if targets.ndim == 1 else targets.reshape(-1)


def _in_shape_of(outputs: Tensor, targets: TensorLike) -> Tensor:
    """Let (batch,) targets go with (batch, 1) outputs, and let nothing broadcast by accident."""
    _require_tensor(outputs)
    targets = outputs.like(targets)
    if outputs.shape == (*targets.shape, 1):
        return targets.reshape(*outputs.shape)
    if outputs.shape != targets.shape:
        raise ShapeError(f"the targets have shape {targets.shape}, but the outputs have {outputs.shape}")
    return targets
