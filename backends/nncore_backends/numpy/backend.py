"""The primitives, written against an array module so that CuPy can take NumPy's place."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nncore_spec import Array, Backend, DType, IndexRangeError, Operand, Precision, Shape, random

DTYPE_NAMES: dict[np.dtype[Any], DType] = {
    np.dtype("float32"): "float32",
    np.dtype("float64"): "float64",
    np.dtype("int64"): "int64",
}


class ArrayBackend(Backend):
    """Every array that this backend makes is C-contiguous, which the kernels of its subclasses rely on."""

    name = "numpy"
    xp: Any = np

    def from_numpy(self, array: NDArray[Any], copy: bool = True) -> Array:
        return (self.xp.array if copy else self.xp.asarray)(array, order="C")

    def to_numpy(self, x: Array) -> NDArray[Any]:
        return np.array(x)

    def dtype(self, x: Array) -> DType:
        return DTYPE_NAMES[x.dtype]

    def cast(self, x: Array, dtype: DType) -> Array:
        return self._apply(x.astype, dtype)

    def arange(self, count: int) -> Array:
        return self.xp.arange(count, dtype="int64")

    def full(self, shape: Shape, value: float, dtype: DType = "float32") -> Array:
        return self._apply(self.xp.full, shape, value, dtype)

    def reshape(self, x: Array, shape: Shape) -> Array:
        return x.reshape(shape)

    def concatenate(self, arrays: Sequence[Array], axis: int) -> Array:
        return self._apply(self.xp.concatenate, arrays, axis)

    def slice(self, x: Array, axis: int, start: int, stop: int) -> Array:
        return x[(slice(None),) * axis + (slice(start, stop),)].copy()

    def transpose(self, x: Array) -> Array:
        return x.T.copy(order="C")

    def assign(self, target: Array, source: Array) -> None:
        self.xp.copyto(target, source)

    def add(self, a: Operand, b: Operand) -> Array:
        return self._apply(self.xp.add, a, b)

    def subtract(self, a: Operand, b: Operand) -> Array:
        return self._apply(self.xp.subtract, a, b)

    def multiply(self, a: Operand, b: Operand) -> Array:
        return self._apply(self.xp.multiply, a, b)

    def divide(self, a: Operand, b: Operand) -> Array:
        return self._apply(self.xp.divide, a, b)

    def less(self, a: Operand, b: Operand) -> Array:
        return self._apply(self.xp.less, a, b).astype("int64")

    def equal(self, a: Operand, b: Operand) -> Array:
        return self._apply(self.xp.equal, a, b).astype("int64")

    def where(self, condition: Array, a: Operand, b: Operand) -> Array:
        return self._apply(self.xp.where, condition, a, b)

    def exp(self, x: Array) -> Array:
        return self._apply(self.xp.exp, x)

    def log(self, x: Array) -> Array:
        return self._apply(self.xp.log, x)

    def sqrt(self, x: Array) -> Array:
        return self._apply(self.xp.sqrt, x)

    def tanh(self, x: Array) -> Array:
        return self._apply(self.xp.tanh, x)

    def sum(self, x: Array, axis: int | None = None, keepdims: bool = False) -> Array:
        return self._apply(x.sum, axis=axis, keepdims=keepdims)

    def max(self, x: Array, axis: int | None = None, keepdims: bool = False) -> Array:
        return self._apply(x.max, axis=axis, keepdims=keepdims)

    def cumsum(self, x: Array) -> Array:
        return self._apply(x.cumsum, axis=-1)

    def argsort(self, x: Array) -> Array:
        return self._apply(self.xp.argsort, x, axis=-1, kind="stable")

    def matmul(
        self,
        a: Array,
        b: Array,
        transpose_a: bool = False,
        transpose_b: bool = False,
        precision: Precision = "float32",
    ) -> Array:
        return self._apply(self.xp.matmul, a.T if transpose_a else a, b.T if transpose_b else b)

    def gather(self, table: Array, indices: Array) -> Array:
        self._check_range(indices, len(table))
        if not table.flags.aligned:  # As in a mapped file. `take` would copy the whole table first.
            return np.asarray(table[indices])
        return self._apply(table.take, indices, axis=0)

    def scatter_add(self, target: Array, indices: Array, values: Array) -> None:
        self._check_range(indices, len(target))
        with np.errstate(all="ignore"):
            self.xp.add.at(target, indices, values)

    def uniform(self, shape: Shape, clock: Array, stream: int, offset: int = 0) -> Array:
        keys = random.keys(clock[:1], clock[1:], stream)
        integers = random.uniform_integer(*keys, self.arange(math.prod(shape)) + offset)
        return (integers.astype("float32") * 2.0**-random.UNIFORM_BITS).reshape(shape)

    def shuffled_batch(self, count: int, size: int, clock: Array, stream: int) -> Array:
        return random.shuffled(clock[:1], stream, clock[1:] * size + self.arange(size), count)

    @np.errstate(all="ignore")
    def _apply(self, function: Callable[..., Any], *arguments: Any, **options: Any) -> Array:
        """Call `function` without floating-point warnings, and make its result a C-contiguous array."""
        return self.xp.asarray(function(*arguments, **options), order="C")

    def _check_range(self, indices: Array, rows: int) -> None:
        outside = indices.view("uint64") >= rows  # Read without its sign, a negative index is huge.
        if np.count_nonzero(outside):
            raise IndexRangeError(f"index {indices[outside][0]} is out of range for {rows} rows")
