"""Copying and indexing."""

import math
from collections.abc import Sequence

import numpy as np

from nncore_backends.numba.machine.language import (
    fetch,
    inline,
    item,
    kernel,
    lanes,
    load,
    share,
    splat,
    store,
)
from nncore_backends.numba.machine.tape import is_recording, launch
from nncore_backends.numba.ops.base import (
    KernelOps,
    as_rows,
    empty,
    flat,
    lanes_of,
    suits_numpy,
    tasks_for,
    writable,
)
from nncore_backends.numba.ops.tiles import transpose
from nncore_spec import Array, DType, Shape

NARROW = 4
"""Rows with fewer elements are copied one element at a time."""
ENTRIES_AHEAD, NARROW_AHEAD = 12, 36
"""How far ahead of its use a table's row is fetched from memory, and one of at most a vector."""
GATHERED_AHEAD_BYTES = 4096
TRANSPOSED_ROWS = 64
JOINED_AT_ONCE = 8
"""Every launch is given this many parts, so that one compiled kernel serves any number."""


@inline
def add_to(total: Array, row: Array) -> None:
    for j in range(0, len(total), lanes(total)):
        store(total, j, load(total, j) + load(row, j))


@inline
def set_to(row: Array, value: float) -> None:
    for j in range(0, len(row), lanes(row)):
        store(row, j, splat(row, value))


@inline
def share_matrix(task: int, tasks: int, matrix: Array) -> tuple[int, int, int, int]:
    """The top, bottom, left and right of one task's part: some rows, or if they are few, some columns."""
    rows, columns = matrix.shape
    if rows >= 4 * tasks:
        top, bottom = share(task, tasks, rows, 1)
        return top, bottom, 0, columns
    left, right = share(task, tasks, columns, 2 * lanes(matrix))
    return 0, rows, left, right


@kernel
def copy_rows(task: int, tasks: int, out: Array, source: Array) -> None:
    top, bottom, left, right = share_matrix(task, tasks, out)
    if out.shape[1] < NARROW:
        for j in range(left, right):
            for i in range(top, bottom):
                out[i, j] = source[i, j]
        return
    for i in range(top, bottom):
        for j in range(left, right, lanes(out)):
            store(out[i], j, load(source[i], j))


def copy(out: Array, source: Array) -> None:
    """out ← source, for matrices whose rows need not be adjacent."""
    launch(copy_rows, tasks_for(out.size), out, source)


@kernel
def join_columns(task: int, tasks: int, out: Array, parts: tuple[Array, ...]) -> None:
    left = 0
    for part in parts:
        copy_rows(task, tasks, out[:, left : left + part.shape[1]], part)
        left += part.shape[1]


def unaliased(target: Array, x: Array) -> Array:
    """x, or a copy of it if writing to `target` could change it."""
    if not np.may_share_memory(target, x):
        return x
    out = empty(x.shape, x.dtype)
    copy(as_rows(out, 0), as_rows(x, 0))
    return out


@kernel
def fill_rows(task: int, tasks: int, out: Array, value: Array) -> None:
    top, bottom, left, right = share_matrix(task, tasks, out)
    for i in range(top, bottom):
        set_to(out[i, left:right], value[0])


def fill(out: Array, value: float) -> None:
    """Set every element of a matrix."""
    with np.errstate(over="ignore"):
        launch(fill_rows, tasks_for(out.size), out, np.array([value], out.dtype))


@kernel
def transpose_rows(task: int, tasks: int, out: Array, x: Array) -> None:
    top, bottom, left, right = share_matrix(task, tasks, out)
    for first in range(top, bottom, TRANSPOSED_ROWS):
        rows = slice(first, min(first + TRANSPOSED_ROWS, bottom))
        transpose(out[rows, left:right], x[left:right, rows])


@kernel
def gather_rows(task: int, tasks: int, out: Array, table: Array, indices: Array) -> None:
    start, stop = share(task, tasks, len(out), 1)
    width = out.shape[1]
    if width == 1:
        for i in range(start, stop):
            fetch(table[item(indices, min(i + NARROW_AHEAD, stop - 1))], 0, 1)
            out[i, 0] = table[item(indices, i), 0]
        return
    ahead = min(1 + GATHERED_AHEAD_BYTES // max(table.strides[0], 1), ENTRIES_AHEAD)
    for i in range(start, stop):
        row, upcoming = table[indices[i]], table[indices[min(i + ahead, stop - 1)]]
        for j in range(0, width, lanes(out)):
            fetch(upcoming, j, lanes(out))
            store(out[i], j, load(row, j))


@kernel
def pick_columns(task: int, tasks: int, out: Array, x: Array, columns: Array) -> None:
    for i in range(len(out)):
        out[i] = x[i, columns[i]]


@kernel
def scatter_rows(task: int, tasks: int, target: Array, indices: Array, values: Array) -> None:
    left, right = share(task, tasks, target.shape[1], lanes(target))
    for i in range(len(indices)):
        if right - left == 1:
            target[indices[i], left] += values[i, left]
        else:
            add_to(target[indices[i], left:right], values[i, left:right])


class ArrayKernels(KernelOps):
    def full(self, shape: Shape, value: float, dtype: DType = "float32") -> Array:
        if suits_numpy(math.prod(shape)):
            return self._apply(np.full, shape, value, dtype)
        out = empty(shape, dtype)
        fill(as_rows(out, 0), value)
        return out

    def arange(self, count: int) -> Array:
        numbers = np.arange(count, dtype=np.int64)
        # A later op of the step may change the result, so each replay makes a new copy.
        return self.slice(numbers, 0, 0, count) if is_recording() else numbers

    def assign(self, target: Array, source: Array) -> None:
        if suits_numpy(source.size):
            np.copyto(writable(target), source)
        else:
            copy(as_rows(writable(target), 0), as_rows(source, 0))

    def concatenate(self, arrays: Sequence[Array], axis: int) -> Array:
        if suits_numpy(sum(array.size for array in arrays) // 4):  # NumPy only has to copy.
            return np.ascontiguousarray(np.concatenate(arrays, axis))
        shape, length = arrays[0].shape, sum(array.shape[axis] for array in arrays)
        out = empty((*shape[:axis], length, *shape[axis + 1 :]), arrays[0].dtype)
        rest = as_rows(out, axis)
        for first in range(0, len(arrays), JOINED_AT_ONCE):
            parts = [as_rows(array, axis) for array in arrays[first : first + JOINED_AT_ONCE]]
            width, padding = sum(part.shape[1] for part in parts), JOINED_AT_ONCE - len(parts)
            launch(join_columns, tasks_for(len(rest) * width), rest, (*parts, *[rest[:, :0]] * padding))
            rest = rest[:, width:]
        return out

    def slice(self, x: Array, axis: int, start: int, stop: int) -> Array:
        part = x[(slice(None),) * axis + (slice(start, stop),)]
        if suits_numpy(part.size):
            return part.copy()
        out, inner = empty(part.shape, x.dtype), math.prod(x.shape[axis + 1 :])
        copy(as_rows(out, axis), as_rows(x, axis)[:, start * inner : stop * inner])
        return out

    def transpose(self, x: Array) -> Array:
        if suits_numpy(2 * x.size):
            return x.T.copy()
        out = empty(x.shape[::-1], x.dtype)
        launch(transpose_rows, tasks_for(x.size // 4), out, x)
        return out

    def gather(self, table: Array, indices: Array) -> Array:
        self._require_range(indices, len(table))
        shape = indices.shape + table.shape[1:]
        if suits_numpy(math.prod(shape)):
            return np.asarray(table.take(indices, 0))
        out = empty(shape, table.dtype)
        launch(gather_rows, tasks_for(out.size), as_rows(out, indices.ndim), as_rows(table), flat(indices))
        return out

    def pick(self, x: Array, columns: Array) -> Array:
        self._require_range(columns, x.shape[1])
        out = empty(columns.shape, x.dtype)
        launch(pick_columns, 1, out, x, columns)
        return out

    def scatter_add(self, target: Array, indices: Array, values: Array) -> None:
        self._require_range(indices, len(target))
        indices, values = unaliased(target, indices), unaliased(target, values)
        rows = as_rows(writable(target))
        tasks = tasks_for(values.size, rows.shape[1] // (4 * lanes_of(rows)))
        launch(scatter_rows, tasks, rows, indices, as_rows(values))
