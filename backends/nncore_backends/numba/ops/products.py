"""The matrix product. Each element has one owner and a fixed order of summation, however work is split."""

import functools

import numpy as np

from nncore_backends.numba.machine.language import (
    ceil_divide,
    fma,
    kernel,
    lane_sum,
    lanes,
    load,
    load_whole,
    numbers_per_item,
    registers,
    scratch,
    share,
    splat,
)
from nncore_backends.numba.machine.pool import POOL
from nncore_backends.numba.machine.tape import launch
from nncore_backends.numba.ops.arrays import ArrayKernels, fill
from nncore_backends.numba.ops.base import empty, lanes_of, tasks_for
from nncore_backends.numba.ops.reductions import column_sums
from nncore_backends.numba.ops.sparse_tiles import PANELS_AT_ONCE
from nncore_backends.numba.ops.tiles import MAX_DEPTH, depth_step, multiply_panels, pack_panels
from nncore_jit.target import TILE_ROWS, VECTOR_BYTES
from nncore_spec import Array, Precision

PACKED_BYTES = 240 * 1024
"""How much of the right operand a task packs at once, so that it stays in the L2 cache."""
FEW_ROWS = 3
"""Up to this many rows, packing the right operand costs more than it saves."""
SMALLEST_SHARED_PRODUCT, STORING_IN_STEPS = 500_000, 16
"""The fewest multiplications for each thread, and how many of them storing one result counts as."""
PACKING_IN_ROWS, READING_IN_PANELS = 8, 0.3
"""Packing a task's columns costs as much as this many more rows; reading its rows, as this many panels."""
SHARING_IN_STEPS = 500
"""What it costs, in steps along the depth, when two cores write to neighbouring columns of the same rows."""


@kernel
def multiply(
    task: int, tasks: int, out: Array, a: Array, b: Array, row_parts: int, step: int, like: Array
) -> None:
    """out ← a·b, with panels of the type of `like`. Either operand may be a transposed view.

    `step` is how much of the depth is packed at once.
    """
    column_parts = tasks // row_parts
    top, bottom = share(task // column_parts, row_parts, len(out), TILE_ROWS)
    left, right = share(task % column_parts, column_parts, out.shape[1], lanes(out))
    items = step // numbers_per_item(like) + 1
    panels = scratch(like, (ceil_divide(right - left, lanes(out)), items, lanes(out)))
    may_skip = numbers_per_item(like) == 1 and out.shape[1] >= PANELS_AT_ONCE * lanes(out)
    for k in range(0, len(b), step):
        pack_panels(panels, b[k : k + step, left:right])
        rows, upcoming = a[top:bottom, k : k + step], b[k + step : k + 2 * step, left:right]
        multiply_panels(out[top:bottom, left:right], rows, panels, k > 0, upcoming, may_skip)


@kernel
def dot_rows(task: int, tasks: int, out: Array, a: Array, b: Array) -> None:
    """out ← a·bᵀ, by dot products. Four far-apart rows of b at a time make steady streams from memory."""
    start, stop = share(task, tasks, len(b), 1)
    quarter, whole = ceil_divide(stop - start, 4), a.shape[1] // lanes(a) * lanes(a)
    sums, last = registers(a), stop - 1
    for j in range(start, start + quarter):
        rows = j, min(j + quarter, last), min(j + 2 * quarter, last), min(j + 3 * quarter, last)
        for i in range(len(a)):
            for r in range(4):
                sums[r] = load(a[i], whole) * load(b[rows[r]], whole) if whole < a.shape[1] else splat(a, 0)
            for k in range(0, whole, lanes(a)):
                for r in range(4):
                    sums[r] = fma(load_whole(a[i], k), load_whole(b[rows[r]], k), sums[r])
            for r in range(4):
                out[i, rows[r]] = lane_sum(sums[r])


def _panels_at_once(items: int) -> int:
    return PACKED_BYTES // ((items + 1) * VECTOR_BYTES)


@functools.lru_cache(maxsize=1024)
def _plan(
    rows: int, panels: int, depth: int, is_transposed: bool, per_item: int, threads: int
) -> tuple[int, int, int]:
    """A step along the depth, and into how many parts to cut the rows and the panels to be done soonest.

    The step decides the order of summation, so it does not depend on the threads.
    """
    tiles, step = ceil_divide(rows, TILE_ROWS), depth_step(depth, MAX_DEPTH)
    # Each part of the panels transposes the rows anew.
    if is_transposed and panels > _panels_at_once(step // per_item):
        step = depth_step(depth, MAX_DEPTH // 2)
    fewest = ceil_divide(panels, _panels_at_once(step // per_item))

    def duration(parts: tuple[int, int]) -> float:
        height, width = ceil_divide(tiles, parts[0]) * TILE_ROWS, ceil_divide(panels, parts[1])
        turns = ceil_divide(parts[0] * parts[1], threads)
        sharing = SHARING_IN_STEPS / step if parts[0] < threads else 0
        return turns * (height + PACKING_IN_ROWS) * (width + READING_IN_PANELS + sharing)

    row_choices = range(1, min(tiles, threads) + 1)
    column_choices = range(fewest, min(panels, fewest + threads) + 1)
    return step, *min(((r, c) for r in row_choices for c in column_choices), key=duration)


class ProductKernels(ArrayKernels):
    def matmul(
        self,
        a: Array,
        b: Array,
        transpose_a: bool = False,
        transpose_b: bool = False,
        precision: Precision = "float32",
    ) -> Array:
        return self._product(a.T if transpose_a else a, b.T if transpose_b else b, precision)

    def _operand_like(self, x: Array, precision: Precision) -> Array:
        """An empty array of the type in which panels hold the numbers of x."""
        in_pairs = precision == "reduced" and self.has_reduced_precision and x.dtype == np.float32
        return np.empty(0, np.uint32 if in_pairs else x.dtype)

    def _product(self, a: Array, b: Array, precision: Precision, out: Array | None = None) -> Array:
        (rows, depth), columns = a.shape, b.shape[1]
        if out is None:
            out = empty((rows, columns), a.dtype)
        panels = ceil_divide(columns, lanes_of(out))
        if out.size == 0 or depth == 0:
            fill(out, 0)
        elif columns == 1 and rows > 1 and out.flags.c_contiguous:
            self._product(b.T, a.T, precision, out.T)
        elif rows <= FEW_ROWS and b.flags.f_contiguous and a.flags.c_contiguous:
            launch(dot_rows, tasks_for(b.size // 16, columns), out, a, b.T)
        elif rows == 1 and b.flags.c_contiguous:
            column_sums(b, out[0], a[0])
        else:
            threads = min(POOL.threads, 1 + out.size * (depth + STORING_IN_STEPS) // SMALLEST_SHARED_PRODUCT)
            like, is_transposed = self._operand_like(a, precision), a.strides[1] != a.itemsize
            per_item = 1 if like.dtype == a.dtype else 2
            step, row_parts, column_parts = _plan(rows, panels, depth, is_transposed, per_item, threads)
            launch(multiply, row_parts * column_parts, out, a, b, row_parts, step, like)
        return out
