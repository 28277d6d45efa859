"""The elementwise ops and sums of training steps.

CuPy has them all, and still does the rare cases with three or more axes. But a recording cannot see
which arrays CuPy's kernels touch, so it could run nothing beside them.
"""

import math
from collections.abc import Callable
from enum import IntEnum
from functools import lru_cache, partial
from typing import get_args

import numpy as np

from nncore_backends.cupy.arrays import ArrayKernels
from nncore_backends.cupy.device import Struct, block_size, ceil_div
from nncore_spec import Array, DType, Operand, Shape


class Operation(IntEnum):
    ADD = 0
    SUBTRACT = 1
    MULTIPLY = 2
    DIVIDE = 3
    LESS = 4
    EQUAL = 5
    WHERE = 6


class Function(IntEnum):
    EXP = 0
    LOG = 1
    SQRT = 2
    TANH = 3


COMPARISONS = (Operation.LESS, Operation.EQUAL)
SLAB_ROWS, STRETCH = 24, 8192
"""How many rows one thread adds up, and how many neighbouring elements one block does."""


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

    def exp(self, x: Array) -> Array:
        return self._elementary(Function.EXP, x)

    def log(self, x: Array) -> Array:
        return self._elementary(Function.LOG, x)

    def sqrt(self, x: Array) -> Array:
        return self._elementary(Function.SQRT, x)

    def tanh(self, x: Array) -> Array:
        return self._elementary(Function.TANH, x)

    def accumulate(self, target: Array, amount: Operand) -> None:
        self._combine_into(target, Operation.ADD, target, amount)

    def sum(self, x: Array, axis: int | None = None, keepdims: bool = False) -> Array:
        sizes = [1 if axis in (None, i) else size for i, size in enumerate(x.shape)]
        shape = sizes if keepdims else [size for i, size in enumerate(sizes) if axis not in (None, i)]
        if math.prod(shape) == 1:
            return self._sum_all(x).reshape(shape)
        if axis == 0:
            return self._sum_rows(x.reshape(len(x), math.prod(shape))).reshape(shape)
        if axis == x.ndim - 1:
            return self._sum_stretches(x, math.prod(shape), x.shape[-1]).reshape(shape)
        return super().sum(x, axis, keepdims)

    def _elementary(self, function: Function, x: Array) -> Array:
        out = self._like(x)
        self.gpu.run("elementary", x.size, x, x.size, function, out)
        return out

    def _sum_all(self, x: Array) -> Array:
        sums = self._sum_stretches(x, max(ceil_div(x.size, STRETCH), 1), STRETCH)
        return sums if len(sums) == 1 else self._sum_all(sums)

    def _sum_stretches(self, x: Array, count: int, stretch: int, divisor: int = 1) -> Array:
        out, threads = self._like(x, count), block_size(min(stretch, x.size) // 4)
        self.gpu.run_blocks("sum_stretches", count, threads, x, x.size, stretch, divisor, out)
        return out

    def _sum_rows(self, x: Array) -> Array:
        out = self._like(x, max(ceil_div(len(x), SLAB_ROWS), 1), x.shape[1])
        self.gpu.cover("sum_slabs", out.shape, x, *x.shape, SLAB_ROWS, out, len(out))
        return out[0] if len(out) == 1 else self._sum_rows(out)

    def _combine(
        self,
        operation: Operation,
        a: Operand,
        b: Operand,
        otherwise: Callable[[Operand, Operand], Array],
        condition: Array | None = None,
    ) -> Array:
        arrays = [x for x in map(_array, (a, b, condition)) if x is not None]
        shape, *others = {x.shape for x in arrays}
        if others and len(shape := np.broadcast_shapes(shape, *others)) > 2:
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


@lru_cache(maxsize=512)
def _steps(shape: Shape) -> Struct:
    """The kernel's `Steps`. An array of three or more axes has the result's shape, and counts as one row."""
    rows, columns = (1, 1, *shape)[-2:]
    return Struct([0, 1] if len(shape) > 2 else [columns if rows > 1 else 0, int(columns > 1)])
