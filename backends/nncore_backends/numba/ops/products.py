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
    numbers_per_item,
    registers,
    scratch,
    share,
    splat,
    store,
)
from nncore_backends.numba.machine.pool import POOL
from nncore_backends.numba.machine.tape import launch
from nncore_backends.numba.machine.target import TILE_ROWS, VECTOR_BYTES
from nncore_backends.numba.ops.arrays import ArrayKernels, fill
from nncore_backends.numba.ops.base import empty, lanes_of, tasks_for
from nncore_backends.numba.ops.tiles import MAX_DEPTH, depth_step, multiply_panels, pack_panels
from nncore_spec import Array, Precision

MAX_PANELS = 240 * 1024 // (MAX_DEPTH * VECTOR_BYTES)
"""How many panels a task packs at once, so that they stay in the L2 cache."""
FEW_ROWS = 3
"""Up to this many rows, packing the right operand costs more than it saves."""
SMALLEST_SHARED_PRODUCT = 500_000
PACKING_IN_ROWS, READING_IN_PANELS = 8, 0.3
"""What a task pays to pack its columns and to read its rows, in terms of the multiplying that it does."""


@kernel
def multiply(task: int, tasks: int, out: Array, a: Array, b: Array, row_parts: int, like: Array) -> None:
    """out ← a·b, with panels of the type of `like`. Either operand may be a transposed view."""
    column_parts = tasks // row_parts
    top, bottom = share(task // column_parts, row_parts, len(out), TILE_ROWS)
    left, right = share(task % column_parts, column_parts, out.shape[1], lanes(out))
    step = depth_step(len(b))
    panels = scratch(
        like, (ceil_divide(right - left, lanes(out)), step // numbers_per_item(like) + 1, lanes(out))
    )
    for k in range(0, len(b), step):
        pack_panels(panels, b[k : k + step, left:right])
        multiply_panels(out[top:bottom, left:right], a[top:bottom, k : k + step], panels, k > 0)


@kernel
def combine_rows(task: int, tasks: int, out: Array, a: Array, b: Array) -> None:
    """out ← out + a·b, by adding up the rows of b, four at a time."""
    left, right = share(task, tasks, out.shape[1], lanes(out))
    whole = len(b) // 4 * 4
    for k in range(0, whole, 4):
        for i in range(len(a)):
            for j in range(left, right, lanes(out)):
                total = load(out[i], j)
                for row in range(4):
                    total = fma(a[i, k + row], load(b[k + row], j), total)
                store(out[i], j, total)
    for k in range(whole, len(b)):
        for i in range(len(a)):
            for j in range(left, right, lanes(out)):
                store(out[i], j, fma(a[i, k], load(b[k], j), load(out[i], j)))


@kernel
def dot_rows(task: int, tasks: int, out: Array, a: Array, b: Array) -> None:
    """out ← a·bᵀ, by dot products with four rows of b at a time."""
    start, stop = share(task, tasks, len(b), 4)
    sums = registers(out)
    for j in range(start, stop, 4):
        for i in range(len(a)):
            for row in range(4):
                sums[row] = splat(out, 0)
            for k in range(0, a.shape[1], lanes(a)):
                x = load(a[i], k)
                for row in range(4):
                    sums[row] = fma(x, load(b[min(j + row, stop - 1)], k), sums[row])
            for row in range(4):
                out[i, min(j + row, stop - 1)] = lane_sum(sums[row])


@functools.lru_cache(maxsize=1024)
def _split(rows: int, panels: int, threads: int) -> tuple[int, int]:
    """Into how many parts to cut the rows and the panels, so that the last thread is done soonest."""
    tiles, fewest = ceil_divide(rows, TILE_ROWS), ceil_divide(panels, MAX_PANELS)

    def duration(parts: tuple[int, int]) -> float:
        height, width = ceil_divide(tiles, parts[0]) * TILE_ROWS, ceil_divide(panels, parts[1])
        turns = ceil_divide(parts[0] * parts[1], threads)
        return turns * (height + PACKING_IN_ROWS) * (width + READING_IN_PANELS)

    row_choices = range(1, min(tiles, threads) + 1)
    column_choices = range(fewest, min(panels, fewest + threads) + 1)
    return min(((r, c) for r in row_choices for c in column_choices), key=duration)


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
        elif rows <= FEW_ROWS and b.flags.f_contiguous and a.flags.c_contiguous:
            launch(dot_rows, tasks_for(b.size // 2, columns), out, a, b.T)
        elif rows <= FEW_ROWS and b.flags.c_contiguous:
            fill(out, 0)
            launch(combine_rows, min(tasks_for(b.size // 2, panels), POOL.threads), out, a, b)
        else:
            threads = min(POOL.threads, 1 + out.size * depth // SMALLEST_SHARED_PRODUCT)
            row_parts, column_parts = _split(rows, panels, threads)
            like = self._operand_like(a, precision)
            launch(multiply, row_parts * column_parts, out, a, b, row_parts, like)
        return out
