"""Muon: momentum whose matrix is orthogonalised before each step."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from nncore.errors import SettingError
from nncore.optim.rules import StepInputs, UpdateRule, require_fraction
from nncore_spec import Array, Backend, Precision, Shape, Update

NEWTON_SCHULZ = (7.2182, -19.547, 13.7314), (3.2791, -2.5466, 0.5478), (2.1798, -1.5065, 0.3725)
"""Each iteration's a, b and c in σ ← aσ + bσ³ + cσ⁵, which is the minimax fit to 1 on the range that the one
before leaves, widened by 2% for rounding. Together they take [0.02, 1.02] into [0.87, 1.1]."""
EPSILON = 1e-14
"""It is added to the square of the largest singular value, so that a zero matrix stays zero."""
ADAM_STEP_SIZE = 0.2
"""The usual root mean square of Adam's step at a rate of 1."""


@dataclass(frozen=True)
class Muon(UpdateRule):
    """v ← momentum·v + gradient, and w ← w − rate·(0.2·√n·O + weight_decay·w), for matrices only.

    O is momentum·v + gradient with its singular values brought near 1, and n is its longer side. That makes
    steps as large as Adam's, so the two can share a learning rate. `precision` is that of O's products.
    They cost as much as training the matrix on a batch of two to three times its shorter side.
    """

    momentum: float = 0.9
    precision: Precision | Literal["auto"] = "float32"

    def __post_init__(self) -> None:
        require_fraction("momentum", self.momentum)
        if self.precision not in ("auto", "float32", "reduced"):
            raise SettingError(f"precision must be auto, float32 or reduced, not {self.precision!r}")

    def state_shapes(self, shape: Shape) -> tuple[Shape, ...]:
        if len(shape) != 2:
            raise SettingError(
                f"Muon trains matrices, and a parameter has shape {shape}; put it in a group with Adam"
            )
        return (shape,)  # momentum·v

    def apply(self, updates: Sequence[Update], step: StepInputs) -> None:
        ops, directions = step.ops, []
        for update in updates:
            gradient, (carried,) = step.gradient(update), update.state
            ops.assign(carried, ops.multiply(ops.add(carried, gradient), self.momentum))
            size = ADAM_STEP_SIZE * math.sqrt(max(gradient.shape))
            ahead = ops.add(carried, gradient)
            direction = orthogonalised(ops, ahead, size, ops.resolve_precision(self.precision))
            directions.append(update._replace(gradient=direction, state=(ahead,)))
        # Without momentum, SGD decays and descends in one pass, and only overwrites its state.
        ops.sgd_step(directions, step.steps, step.rates)


def orthogonalised(ops: Backend, x: Array, size: float, precision: Precision) -> Array:
    """The matrix with x's singular vectors, and singular values near `size`. Very small ones stay smaller.

    Each iteration is X ← (aI + bG + cG²)X with G = XXᵀ, or its transpose if that makes G smaller.
    """
    is_tall, side, dtype = x.shape[0] > x.shape[1], min(x.shape), ops.dtype(x)
    diagonal = ops.multiply(ops.arange(side), side + 1)

    def plus_identity(fresh: Array, times: float) -> Array:
        flat = ops.reshape(fresh, (side * side,))
        ops.scatter_add(flat, diagonal, ops.full((side,), times, dtype))
        return ops.reshape(flat, (side, side))

    for i, coefficients in enumerate(NEWTON_SCHULZ, 1):
        a, b, c = (term * size for term in coefficients) if i == len(NEWTON_SCHULZ) else coefficients
        gram = ops.matmul(x, x, is_tall, not is_tall, precision)
        if i == 1:  # ‖G‖ bounds the largest σ² more tightly than ‖X‖² does, which saves part of an iteration.
            bound = ops.add(ops.sqrt(ops.sum_of_squares(gram)), EPSILON)
            x, gram = ops.divide(x, ops.sqrt(bound)), ops.divide(gram, bound)
        inner = plus_identity(ops.multiply(gram, c), b)
        factor = plus_identity(ops.matmul(gram, inner, precision=precision), a)
        x = ops.matmul(*((x, factor) if is_tall else (factor, x)), precision=precision)
    return x
