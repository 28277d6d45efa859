"""The elementwise ops of training steps.

CuPy has them all, and still does the rare broadcasts over three or more axes. But a recording cannot see
which arrays CuPy's kernels touch, so it could run nothing beside them.
"""

from collections.abc import Callable
from enum import IntEnum
from functools import partial
from typing import get_args

import numpy as np

from nncore_backends.cupy.arrays import ArrayKernels
from nncore_backends.cupy.device import Struct
from nncore_spec import Array, DType, Operand, Shape


class Operation(IntEnum):
    ADD = 0
    SUBTRACT = 1
    MULTIPLY = 2
    DIVIDE = 3
    LESS = 4
    EQUAL = 5
    WHERE = 6


COMPARISONS = (Operation.LESS, Operation.EQUAL)


class ArithmeticKernels(ArrayKernels):
    def cast(self, x: Array, dtype: DType) -> Array:
        out = self.gpu.empty(x.shape, dtype)
        self.gpu.run("cast", x.size, x, x.size, *(out if name == dtype else None for name in get_args(DType)))
        return out

    def add(self, a: Operand, b: Operand) -> Array:
        return self._combine(Operation.ADD, a, b, super().add)

    def subtract(self, a: Operand, b: Operand) -> Array:
        return self._combine(Operation.SUBTRACT, a, b, super().subtract)

    def multiply(self, a: Operand, b: Operand) -> Array:
        return self._combine(Operation.MULTIPLY, a, b, super().multiply)

    def divide(self, a: Operand, b: Operand) -> Array:
        return self._combine(Operation.DIVIDE, a, b, super().divide)

    def less(self, a: Operand, b: Operand) -> Array:
        return self._combine(Operation.LESS, a, b, super().less)

    def equal(self, a: Operand, b: Operand) -> Array:
        return self._combine(Operation.EQUAL, a, b, super().equal)

    def where(self, condition: Array, a: Operand, b: Operand) -> Array:
        return self._combine(Operation.WHERE, a, b, partial(super().where, condition), condition)

    def accumulate(self, target: Array, amount: Operand) -> None:
        self._combine_into(target, Operation.ADD, target, amount)

    def _combine(
        self,
        operation: Operation,
        a: Operand,
        b: Operand,
        otherwise: Callable[[Operand, Operand], Array],
        condition: Array | None = None,
    ) -> Array:
        arrays = [x for x in map(_array, (a, b, condition)) if x is not None]
        shape = np.broadcast_shapes(*(x.shape for x in arrays))
        if len(shape) > 2 and any(x.shape != shape for x in arrays):
            return otherwise(a, b)
        out = self.gpu.empty(shape, "int64" if operation in COMPARISONS else arrays[0].dtype)
        return self._combine_into(out, operation, a, b, condition)

    def _combine_into(
        self, out: Array, operation: Operation, a: Operand, b: Operand, condition: Array | None = None
    ) -> Array:
        arrays = [_array(operand) for operand in (a, b, condition)]
        number = a if arrays[0] is None else b if arrays[1] is None else 0
        operands = [each for x in arrays for each in (x, _steps(() if x is None else x.shape))]
        matrix = out.shape if out.ndim == 2 else (1, out.size)
        results = (None, out) if operation in COMPARISONS else (out, None)
        self.gpu.run("combine", out.size, operation, *operands, number, *matrix, *results)
        return out


def _array(operand: Operand | None) -> Array | None:
    return None if isinstance(operand, int | float) else operand


def _steps(shape: Shape) -> Struct:
    """The kernel's `Steps`. An array of three or more axes has the result's shape, and counts as one row."""
    rows, columns = (1, 1, *shape)[-2:]
    return Struct([0, 1] if len(shape) > 2 else [columns if rows > 1 else 0, int(columns > 1)])
