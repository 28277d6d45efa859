"""The primitives as plain loops. Python computes in float64, and each result is rounded to its dtype."""

import math
import operator
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nncore_backends.reference import scalars
from nncore_backends.reference.formulas import dot
from nncore_backends.reference.list_array import ListArray, broadcast_shape
from nncore_spec import Backend, DType, IndexRangeError, Precision, Shape, random

Operand = ListArray | float


class ListPrimitives(Backend):
    """Everything that a backend must implement, and nothing else."""

    def from_numpy(self, array: NDArray[Any], copy: bool = True) -> ListArray:
        return ListArray(array.ravel().tolist(), array.shape, array.dtype.name)  # type: ignore[arg-type]

    def to_numpy(self, x: ListArray) -> NDArray[Any]:
        return np.array(x.elements, x.dtype).reshape(x.shape)

    def dtype(self, x: ListArray) -> DType:
        if not isinstance(x, ListArray):
            raise AttributeError("not an array of the reference backend")
        return x.dtype

    def cast(self, x: ListArray, dtype: DType) -> ListArray:
        return ListArray(map(int if dtype == "int64" else float, x.elements), x.shape, dtype)

    def arange(self, count: int) -> ListArray:
        return ListArray(range(count), (count,), "int64")

    def reshape(self, x: ListArray, shape: Shape) -> ListArray:
        return ListArray(x.elements, shape, x.dtype)

    def concatenate(self, arrays: Sequence[ListArray], axis: int) -> ListArray:
        side_by_side = zip(*(array.blocks(axis) for array in arrays), strict=True)
        elements = [element for blocks in side_by_side for block in blocks for element in block]
        length = sum(array.shape[axis] for array in arrays)
        return ListArray(elements, _resized(arrays[0].shape, axis, length), arrays[0].dtype)

    def slice(self, x: ListArray, axis: int, start: int, stop: int) -> ListArray:
        stride = math.prod(x.shape[axis + 1 :])
        elements = [element for block in x.blocks(axis) for element in block[start * stride : stop * stride]]
        return ListArray(elements, _resized(x.shape, axis, stop - start), x.dtype)

    def assign(self, target: ListArray, source: ListArray) -> None:
        target.elements[:] = source.elements

    def add(self, a: Operand, b: Operand) -> ListArray:
        return _elementwise(operator.add, _arrays(a, b))

    def subtract(self, a: Operand, b: Operand) -> ListArray:
        return _elementwise(operator.sub, _arrays(a, b))

    def multiply(self, a: Operand, b: Operand) -> ListArray:
        return _elementwise(operator.mul, _arrays(a, b))

    def divide(self, a: Operand, b: Operand) -> ListArray:
        return _elementwise(scalars.divide, _arrays(a, b))

    def less(self, a: Operand, b: Operand) -> ListArray:
        return _elementwise(operator.lt, _arrays(a, b), "int64")

    def equal(self, a: Operand, b: Operand) -> ListArray:
        return _elementwise(operator.eq, _arrays(a, b), "int64")

    def where(self, condition: ListArray, a: Operand, b: Operand) -> ListArray:
        return _elementwise(lambda x, y, holds: x if holds else y, [*_arrays(a, b), condition])

    def exp(self, x: ListArray) -> ListArray:
        return x.like(map(scalars.exp, x.elements))

    def log(self, x: ListArray) -> ListArray:
        return x.like(map(scalars.log, x.elements))

    def sqrt(self, x: ListArray) -> ListArray:
        return x.like(map(scalars.sqrt, x.elements))

    def tanh(self, x: ListArray) -> ListArray:
        return x.like(map(math.tanh, x.elements))

    def sum(self, x: ListArray, axis: int | None = None, keepdims: bool = False) -> ListArray:
        return _reduce(sum, x, axis, keepdims)

    def max(self, x: ListArray, axis: int | None = None, keepdims: bool = False) -> ListArray:
        return _reduce(scalars.largest, x, axis, keepdims)

    def cumsum(self, x: ListArray) -> ListArray:
        return x.like(total for line in x.lines(len(x.shape) - 1) for total in accumulate(line))

    def argsort(self, x: ListArray) -> ListArray:
        return ListArray((i for line in x.lines(len(x.shape) - 1) for i in _order(line)), x.shape, "int64")

    def matmul(
        self,
        a: ListArray,
        b: ListArray,
        transpose_a: bool = False,
        transpose_b: bool = False,
        precision: Precision = "float32",
    ) -> ListArray:
        rows = a.columns() if transpose_a else a.rows()
        columns = b.rows() if transpose_b else b.columns()
        products = [dot(row, column) for row in rows for column in columns]
        return ListArray(products, (len(rows), len(columns)), a.dtype)

    def gather(self, table: ListArray, indices: ListArray) -> ListArray:
        rows = table.rows()
        elements = [element for i in in_range(indices, len(rows)) for element in rows[i]]
        return ListArray(elements, indices.shape + table.shape[1:], table.dtype)

    def scatter_add(self, target: ListArray, indices: ListArray, values: ListArray) -> None:
        rows = target.rows()
        for i, amounts in zip(in_range(indices, len(rows)), values.rows(), strict=True):
            rows[i] = [old + amount for old, amount in zip(rows[i], amounts, strict=True)]
        self.assign(target, target.like(element for row in rows for element in row))

    def uniform(self, shape: Shape, clock: ListArray, stream: int, offset: int = 0) -> ListArray:
        seed, step = clock.elements
        keys = random.keys(seed, step, stream)
        integers = [random.uniform_integer(*keys, offset + i) for i in range(math.prod(shape))]
        return ListArray((integer / 2**random.UNIFORM_BITS for integer in integers), shape, "float32")

    def shuffled_batch(self, count: int, size: int, clock: ListArray, stream: int) -> ListArray:
        seed, step = clock.elements
        side = math.isqrt(count - 1) + 1
        examples = []
        for i in range(size):
            epoch, place = divmod(step * size + i, count)
            keys = random.keys(seed, epoch, stream)
            place = random.scramble(*keys, place, side)
            while place >= count:
                place = random.scramble(*keys, place, side)
            examples.append(place)
        return ListArray(examples, (size,), "int64")


def in_range(indices: ListArray, count: int) -> list[int]:
    """The indices, once each is known to lie in [0, count)."""
    for index in indices.elements:
        if not 0 <= index < count:
            raise IndexRangeError(f"index {index} is out of range for {count} rows")
    return indices.elements


def _arrays(a: Operand, b: Operand) -> list[ListArray]:
    """Both operands as arrays. A number takes the dtype of the array beside it."""
    dtype = next(x.dtype for x in (a, b) if isinstance(x, ListArray))
    return [x if isinstance(x, ListArray) else ListArray([x], (), dtype) for x in (a, b)]


def _elementwise(
    function: Callable[..., Any], arrays: list[ListArray], dtype: DType | None = None
) -> ListArray:
    shape = broadcast_shape([array.shape for array in arrays])
    elements = map(function, *(array.stretched(shape) for array in arrays))
    return ListArray(elements, shape, dtype or arrays[0].dtype)


def _reduce(
    function: Callable[[list[Any]], Any], x: ListArray, axis: int | None, keepdims: bool
) -> ListArray:
    if axis is None:
        return ListArray([function(x.elements)], (1,) * len(x.shape) if keepdims else (), x.dtype)
    shape = _resized(x.shape, axis, 1) if keepdims else x.shape[:axis] + x.shape[axis + 1 :]
    return ListArray(map(function, x.lines(axis)), shape, x.dtype)


def _order(line: list[Any]) -> list[int]:
    numbers = [i for i, x in enumerate(line) if not math.isnan(x)]
    return sorted(numbers, key=lambda i: line[i]) + [i for i, x in enumerate(line) if math.isnan(x)]


def _resized(shape: Shape, axis: int, size: int) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])
