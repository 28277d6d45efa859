"""Sums, and the largest elements of rows."""

import math
from typing import Any

import numpy as np

from nncore_backends.numba.machine.language import (
    any_lane,
    ceil_divide,
    fma,
    inline,
    kernel,
    lane_sum,
    lanes,
    load,
    load_whole,
    scratch,
    share,
    share_range,
    splat,
    store,
    store_whole,
)
from nncore_backends.numba.machine.tape import launch, on_host
from nncore_backends.numba.ops.arrays import set_to
from nncore_backends.numba.ops.base import KernelOps, as_rows, empty, flat, tasks_for
from nncore_spec import Array, TopK

SUMMED_AT_ONCE = 1024
"""Longer sums are made in parts, so that rounding errors stay small."""
ROWS_PER_PART = COLUMNS_PER_PART = 64
"""The least that a task sums. Rows are shared out first, as each is likely to lie in one core's cache."""
COLUMNS_AT_ONCE = 2048
"""So many sums stay in the L1 cache."""
ONE = {x.dtype: x for x in (np.ones(1, np.float32), np.ones(1, np.float64))}
LARGEST_INSERTED_K = 128


@inline
def row_sum(row: Array) -> float:
    total = 0.0
    for start in range(0, len(row), SUMMED_AT_ONCE):
        part = splat(row, 0)
        for j in range(start, min(start + SUMMED_AT_ONCE, len(row)), lanes(row)):
            part += load(row, j)
        total += lane_sum(part)
    return total


@inline
def dot(a: Array, b: Array) -> Any:
    """Σ a[j] · b[j], in the rows' own type."""
    products = splat(a, 0)
    for j in range(0, len(a), lanes(a)):
        products = fma(load(a, j), load(b, j), products)
    return lane_sum(products)


@kernel
def sum_each_row(task: int, tasks: int, out: Array, x: Array, factor: float) -> None:
    for i in share_range(task, tasks, len(x), 1):
        out[i] = row_sum(x[i]) * factor


@inline
def squared_length(row: Array) -> float:
    return float(dot(row, row))


@kernel
def square_dense(task: int, tasks: int, out: Array, x: Array) -> None:
    """out[task] ← the sum of the squares of the task's share."""
    total = 0.0
    for left in share_range(task, tasks, len(x), SUMMED_AT_ONCE):
        total += squared_length(x[left : left + SUMMED_AT_ONCE])
    out[task] = total


@kernel
def sum_each_column(task: int, tasks: int, out: Array, x: Array, weights: Array) -> None:
    """Each row of `out` takes the weighted sums of an even part of the rows of x, four rows at a time."""
    part, column_parts = task * len(out) // tasks, tasks // len(out)
    top, bottom = share(part, len(out), len(x), 4)
    left, right = share(task % column_parts, column_parts, x.shape[1], lanes(x))
    rows, rest = x[:, left:right], top + (bottom - top) // 4 * 4
    total = scratch(x, (ceil_divide(right - left, lanes(x)) * lanes(x),))  # Rows of `out` share cache lines.
    set_to(total, 0)
    for first in range(top, rest, 4):
        factors = weights[first], weights[first + 1], weights[first + 2], weights[first + 3]
        for j in range(0, len(total), lanes(x)):
            sums = load_whole(total, j)
            for i in range(4):
                sums = fma(factors[i], load(rows[first + i], j), sums)
            store_whole(total, j, sums)
    for i in range(rest, bottom):
        for j in range(0, len(total), lanes(x)):
            store_whole(total, j, fma(weights[i], load(rows[i], j), load_whole(total, j)))
    for j in range(0, len(total), lanes(x)):
        store(out[part, left:right], j, load_whole(total, j))


def column_sums(x: Array, out: Array | None = None, weights: Array | None = None) -> Array:
    """Σ x[i], or Σ weights[i] · x[i]."""
    rows, columns = x.shape
    if out is None:
        out = empty((columns,), x.dtype)
    if weights is None:
        weights = np.ndarray((rows,), x.dtype, ONE[x.dtype], 0, (0,))
    parts = max(tasks_for(x.size // 4, rows // ROWS_PER_PART), ceil_divide(rows, SUMMED_AT_ONCE))
    fewest = ceil_divide(columns, COLUMNS_AT_ONCE) or 1
    column_parts = max(tasks_for(x.size // 4, columns // COLUMNS_PER_PART) // parts, fewest)
    sums = out[None] if parts == 1 else empty((parts, columns), x.dtype)
    launch(sum_each_column, parts * column_parts, sums, x, weights)
    return out if parts == 1 else column_sums(sums, out)


@kernel
def insert_largest(task: int, tasks: int, values: Array, indices: Array, x: Array) -> None:
    """Keep each row's largest elements in order, by insertion. `values` is (rows, k), with k ≥ 1."""
    last = values.shape[1] - 1
    for i in share_range(task, tasks, len(x), 1):
        row, best, places = x[i], values[i], indices[i]
        for first in range(0, len(row), lanes(row)):
            may_enter = any_lane(load(row, first, -math.inf) > best[last]) or math.isnan(best[last])
            if first > last and not may_enter:
                continue
            for j in range(first, min(first + lanes(row), len(row))):
                value = row[j]
                if j > last and (value <= best[last] or math.isnan(value)):
                    continue
                place = min(j, last)
                while place > 0 and not (value <= best[place - 1] or math.isnan(value)):
                    best[place], places[place] = best[place - 1], places[place - 1]
                    place -= 1
                best[place], places[place] = value, j


class ReductionKernels(KernelOps):
    def sum(self, x: Array, axis: int | None = None, keepdims: bool = False) -> Array:
        if x.dtype.kind == "i" or axis not in (None, 0, x.ndim - 1):
            return on_host(self._apply, x.sum, axis, keepdims=keepdims)
        before, after = ((), ()) if axis is None else (x.shape[:axis], x.shape[axis + 1 :])
        kept = (1,) * (x.ndim - len(before + after)) if keepdims else ()
        out = empty(before + kept + after, x.dtype)
        if axis == 0 and out.size != 1:
            column_sums(as_rows(x), flat(out))
        else:
            rows = as_rows(x, axis or 0)
            launch(sum_each_row, tasks_for(x.size, len(rows)), flat(out), rows, 1.0)
        return out

    def sum_of_squares(self, x: Array) -> Array:
        parts = empty((tasks_for(x.size),), x.dtype)
        launch(square_dense, len(parts), parts, flat(x))
        return self.sum(parts)

    def top_k(self, x: Array, k: int) -> TopK:
        if not 0 < k <= LARGEST_INSERTED_K:
            return super().top_k(x, k)
        top = TopK(empty((len(x), k), x.dtype), empty((len(x), k), np.int64))
        launch(insert_largest, tasks_for(x.size, len(x)), *top, x)
        return top
