"""The McCulloch–Pitts unit (H9)."""

import math

from nncore.autograd import Tensor, TensorLike
from nncore.errors import SettingError
from nncore_spec import ShapeError


def mcculloch_pitts(x: TensorLike, threshold: float, weights: TensorLike | None = None) -> Tensor:
    """1 where the sum of the inputs is above `threshold`, else 0: (..., inputs) → (...).

    `weights` has one number for each input, 1 by default. A negative one inhibits. The unit does not
    learn, and no gradient passes through it.

    >>> mcculloch_pitts([[0, 0], [0, 1], [1, 0], [1, 1]], threshold=1.5)
    Tensor([0., 0., 0., 1.])
    """
    if not math.isfinite(threshold):
        raise SettingError(f"the threshold must be a finite number, not {threshold}")
    inputs = x if isinstance(x, Tensor) else Tensor(x)
    if not inputs.shape:
        raise ShapeError("a unit takes a list of inputs, not one number")
    if inputs.dtype == "int64":
        inputs = inputs.astype("float32")
    if weights is not None:
        weights = inputs.like(weights)
        if weights.shape != inputs.shape[-1:]:
            raise ShapeError(
                f"there are {inputs.shape[-1]} inputs, but the weights have shape {weights.shape}"
            )
        inputs = inputs * weights
    return inputs.sum(-1) > float(threshold)
