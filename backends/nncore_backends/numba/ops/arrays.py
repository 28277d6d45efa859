"""Copying, indexing, arithmetic and sums."""

import math
from collections.abc import Sequence

import numpy as np

from nncore_backends.numba.machine.language import (
    Vector,
    inline,
    kernel,
    lane_sum,
    lanes,
    load,
    share,
    splat,
    store,
)
from nncore_backends.numba.machine.tape import is_recording, launch, on_host
from nncore_backends.numba.ops.base import (
    ELEMENTS_PER_TASK,
    KernelOps,
    as_rows,
    empty,
    flat,
    lanes_of,
    tasks_for,
    writable,
)
from nncore_spec import Array, DType, Operand, Shape, TopK

COPY, ADD, SUBTRACT, MULTIPLY, DIVIDE = range(5)
SUMMED_AT_ONCE = 1024
"""Sums of more elements than this go on in float64."""
LARGEST_INSERTED_K = 128


@inline
def _load_or_repeat(row: Array, start: int) -> Vector:
    return load(row, start) if row.strides[0] else splat(row, row[0])


@kernel
def combine(task: int, tasks: int, out: Array, a: Array, b: Array, operation: int) -> None:
    """Elementwise arithmetic on matrices of one shape. Operands may be broadcast views."""
    (top, bottom), (left, right) = (0, len(out)), (0, out.shape[1])
    if len(out) >= 4 * tasks:
        top, bottom = share(task, tasks, bottom, 1)
    else:
        left, right = share(task, tasks, right, lanes(out))
    for i in range(top, bottom):
        for j in range(left, right, lanes(out)):
            x, y = _load_or_repeat(a[i], j), _load_or_repeat(b[i], j)
            if operation == ADD:
                x = x + y
            elif operation == SUBTRACT:
                x = x - y
            elif operation == MULTIPLY:
                x = x * y
            elif operation == DIVIDE:
                x = x / y
            store(out[i], j, x)


def copy(out: Array, source: Array) -> None:
    """out ← source, for matrices whose rows need not be adjacent."""
    launch(combine, tasks_for(out.size), out, source, source, COPY)


def apart_from(target: Array, x: Array) -> Array:
    """x, or a copy of it if writing to `target` could change it."""
    if not np.may_share_memory(target, x):
        return x
    out = empty(x.shape, x.dtype)
    copy(as_rows(out, 0), as_rows(x, 0))
    return out


def fill(out: Array, value: float) -> None:
    """Set every element of a matrix."""
    with np.errstate(over="ignore"):
        copy(out, _stretched(np.array(value, out.dtype), out.shape))


def _stretched(x: Array, shape: Shape) -> Array:
    """An array of one element as a matrix of the given shape."""
    return np.ndarray(shape, x.dtype, x, 0, (0, 0))


@kernel
def convert(task: int, tasks: int, out: Array, x: Array) -> None:
    start, stop = share(task, tasks, len(x), 1)
    for i in range(start, stop):
        out[i] = x[i]


@inline
def add_to(total: Array, row: Array) -> None:
    for j in range(0, len(total), lanes(total)):
        store(total, j, load(total, j) + load(row, j))


@inline
def set_to(row: Array, value: float) -> None:
    for j in range(0, len(row), lanes(row)):
        store(row, j, splat(row, value))


@inline
def row_sum(row: Array) -> float:
    total = 0.0
    for start in range(0, len(row), SUMMED_AT_ONCE):
        part = splat(row, 0)
        for j in range(start, min(start + SUMMED_AT_ONCE, len(row)), lanes(row)):
            part += load(row, j)
        total += lane_sum(part)
    return total


@kernel
def sum_each_row(task: int, tasks: int, out: Array, x: Array, factor: float) -> None:
    start, stop = share(task, tasks, len(x), 1)
    for i in range(start, stop):
        out[i] = row_sum(x[i]) * factor


@kernel
def sum_each_column(task: int, tasks: int, out: Array, x: Array) -> None:
    left, right = share(task, tasks, len(out), lanes(out))
    set_to(out[left:right], 0)
    for i in range(len(x)):
        add_to(out[left:right], x[i, left:right])


def column_sums(x: Array, out: Array | None = None) -> Array:
    if out is None:
        out = empty(x.shape[1:], x.dtype)
    launch(sum_each_column, tasks_for(x.size // 2, len(out) // (4 * lanes_of(x))), out, x)
    return out


@kernel
def gather_rows(task: int, tasks: int, out: Array, table: Array, indices: Array) -> None:
    start, stop = share(task, tasks, len(out), 1)
    for i in range(start, stop):
        if out.shape[1] == 1:
            out[i, 0] = table[indices[i], 0]
        else:
            for j in range(0, out.shape[1], lanes(out)):
                store(out[i], j, load(table[indices[i]], j))


@kernel
def scatter_rows(task: int, tasks: int, target: Array, indices: Array, values: Array) -> None:
    left, right = share(task, tasks, target.shape[1], lanes(target))
    for i in range(len(indices)):
        if right - left == 1:
            target[indices[i], left] += values[i, left]
        else:
            add_to(target[indices[i], left:right], values[i, left:right])


@kernel
def insert_largest(task: int, tasks: int, values: Array, indices: Array, x: Array) -> None:
    """Keep each row's largest elements in order, by insertion. There is room for at least one."""
    start, stop = share(task, tasks, len(x), 1)
    last = values.shape[1] - 1
    for i in range(start, stop):
        for j in range(x.shape[1]):
            value = x[i, j]
            if j > last and (value <= values[i, last] or math.isnan(value)):
                continue
            place = min(j, last)
            while place > 0 and not (value <= values[i, place - 1] or math.isnan(value)):
                values[i, place], indices[i, place] = values[i, place - 1], indices[i, place - 1]
                place -= 1
            values[i, place], indices[i, place] = value, j


class ArrayKernels(KernelOps):
    def full(self, shape: Shape, value: float, dtype: DType = "float32") -> Array:
        out = empty(shape, dtype)
        fill(as_rows(out, 0), value)
        return out

    def cast(self, x: Array, dtype: DType) -> Array:
        out = empty(x.shape, dtype)
        launch(convert, tasks_for(x.size), flat(out), flat(x))
        return out

    def assign(self, target: Array, source: Array) -> None:
        if source.size < ELEMENTS_PER_TASK and not is_recording():  # A launch would cost more than the copy.
            np.copyto(writable(target), source)
        else:
            copy(as_rows(writable(target), 0), as_rows(source, 0))

    def concatenate(self, arrays: Sequence[Array], axis: int) -> Array:
        shape, length = arrays[0].shape, sum(array.shape[axis] for array in arrays)
        out, start = empty((*shape[:axis], length, *shape[axis + 1 :]), arrays[0].dtype), 0
        for part in (as_rows(array, axis) for array in arrays):
            copy(as_rows(out, axis)[:, start : start + part.shape[1]], part)
            start += part.shape[1]
        return out

    def slice(self, x: Array, axis: int, start: int, stop: int) -> Array:
        out = empty((*x.shape[:axis], stop - start, *x.shape[axis + 1 :]), x.dtype)
        inner = math.prod(x.shape[axis + 1 :])
        copy(as_rows(out, axis), as_rows(x, axis)[:, start * inner : stop * inner])
        return out

    def add(self, a: Operand, b: Operand) -> Array:
        return self._combine(a, b, ADD)

    def subtract(self, a: Operand, b: Operand) -> Array:
        return self._combine(a, b, SUBTRACT)

    def multiply(self, a: Operand, b: Operand) -> Array:
        return self._combine(a, b, MULTIPLY)

    def divide(self, a: Operand, b: Operand) -> Array:
        return self._combine(a, b, DIVIDE)

    def accumulate(self, target: Array, amount: Operand) -> None:
        self._combine(target, amount, ADD, writable(target))

    def sum(self, x: Array, axis: int | None = None, keepdims: bool = False) -> Array:
        if x.dtype == np.int64 or axis not in (None, 0, x.ndim - 1):
            return on_host(super().sum, x, axis, keepdims)
        sizes = [1 if axis in (None, i) else size for i, size in enumerate(x.shape)]
        out = empty(tuple(size for i, size in enumerate(sizes) if keepdims or axis not in (None, i)), x.dtype)
        if axis == 0 and out.size != 1:
            column_sums(as_rows(x), flat(out))
        else:
            rows = as_rows(x, axis or 0)
            launch(sum_each_row, tasks_for(x.size, len(rows)), flat(out), rows, 1.0)
        return out

    def gather(self, table: Array, indices: Array) -> Array:
        self._require_range(indices, len(table))
        out = empty(indices.shape + table.shape[1:], table.dtype)
        launch(gather_rows, tasks_for(out.size), as_rows(out, indices.ndim), as_rows(table), flat(indices))
        return out

    def scatter_add(self, target: Array, indices: Array, values: Array) -> None:
        self._require_range(indices, len(target))
        indices, values = (apart_from(target, x) for x in (indices, values))
        rows = as_rows(writable(target))
        tasks = tasks_for(values.size, rows.shape[1] // (4 * lanes_of(rows)))
        launch(scatter_rows, tasks, rows, indices, as_rows(values))

    def top_k(self, x: Array, k: int) -> TopK:
        if not 0 < k <= LARGEST_INSERTED_K:
            return super().top_k(x, k)
        top = TopK(empty((len(x), k), x.dtype), empty((len(x), k), np.int64))
        launch(insert_largest, tasks_for(x.size, len(x)), *top, x)
        return top

    def _combine(self, a: Operand, b: Operand, operation: int, out: Array | None = None) -> Array:
        dtype = next(x.dtype for x in (a, b) if hasattr(x, "dtype"))
        with np.errstate(over="ignore"):
            operands = np.asarray(a, dtype), np.asarray(b, dtype)
        shape = np.broadcast(*operands).shape
        if out is None:
            out = empty(shape, dtype)
        if all(x.size in (1, out.size) for x in operands):
            views = [_stretched(x, (1, out.size)) if x.size == 1 else as_rows(x, 0) for x in operands]
            launch(combine, tasks_for(out.size), as_rows(out, 0), *views, operation)
        elif out.ndim == 2:
            launch(
                combine, tasks_for(out.size), out, *(np.broadcast_to(x, shape) for x in operands), operation
            )
        else:
            function = {ADD: np.add, SUBTRACT: np.subtract, MULTIPLY: np.multiply, DIVIDE: np.divide}[
                operation
            ]
            return on_host(self._apply, function, *operands)
        return out
