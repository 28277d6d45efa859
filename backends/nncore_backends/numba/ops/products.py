"""The matrix product. Each element has one owner and a fixed order of summation, however work is split."""

import functools

import numpy as np

from nncore_backends.numba.machine.language import (
    address,
    ceil_divide,
    fma,
    item_bytes,
    kernel,
    lane_sum,
    lanes,
    load,
    load_whole,
    numbers_per_item,
    prefetch,
    scratch,
    share,
    splat,
    store,
    store_whole,
)
from nncore_backends.numba.machine.pool import POOL
from nncore_backends.numba.machine.tape import launch
from nncore_backends.numba.machine.target import TILE_ROWS, VECTOR_BYTES
from nncore_backends.numba.ops.arrays import ArrayKernels, fill
from nncore_backends.numba.ops.base import empty, lanes_of, tasks_for
from nncore_backends.numba.ops.tiles import ROWS_AHEAD, depth_step, multiply_panels, pack_panels
from nncore_spec import Array, Precision

PACKED_BYTES = 240 * 1024
"""How much of the right operand a task packs at once, so that it stays in the L2 cache."""
FEW_ROWS = 3
"""Up to this many rows, packing the right operand costs more than it saves."""
COLUMNS_AT_ONCE, BYTES_AHEAD = 2048, 2048
SMALLEST_SHARED_PRODUCT, STORING_IN_STEPS = 500_000, 16
"""A thread needs so many multiplications to be worth its while. Storing a result counts as a few."""
PACKING_IN_ROWS, READING_IN_PANELS = 8, 0.3
"""What a task pays to pack its columns and to read its rows, in terms of the multiplying that it does."""
SHARING_IN_STEPS = 500
"""What it costs, in steps along the depth, when two cores write to neighbouring columns of the same rows."""


@kernel
def multiply(task: int, tasks: int, out: Array, a: Array, b: Array, row_parts: int, like: Array) -> None:
    """out ← a·b, with panels of the type of `like`. Either operand may be a transposed view."""
    column_parts = tasks // row_parts
    top, bottom = share(task // column_parts, row_parts, len(out), TILE_ROWS)
    left, right = share(task % column_parts, column_parts, out.shape[1], lanes(out))
    step = depth_step(len(b))
    items = step // numbers_per_item(like) + 1
    panels = scratch(like, (ceil_divide(right - left, lanes(out)), items, lanes(out)))
    for k in range(0, len(b), step):
        pack_panels(panels, b[k : k + step, left:right])
        coming = b[k + step : k + 2 * step, left:right]
        multiply_panels(out[top:bottom, left:right], a[top:bottom, k : k + step], panels, k > 0, coming)


@kernel
def combine_rows(task: int, tasks: int, out: Array, weights: Array, b: Array) -> None:
    """out ← Σ weights[k] · b[k], two rows at a time."""
    room = scratch(out, (COLUMNS_AT_ONCE,))
    start, stop = share(task, tasks, len(out), lanes(out))
    for left in range(start, stop, COLUMNS_AT_ONCE):
        rows = b[:, left : min(left + COLUMNS_AT_ONCE, stop)]
        for j in range(0, rows.shape[1], lanes(out)):
            store_whole(room, j, load(rows[-1], j) * weights[-1] if len(b) % 2 else splat(out, 0))
        for k in range(0, len(b) - 1, 2):
            upper, lower, first, second = rows[k], rows[k + 1], weights[k], weights[k + 1]
            for j in range(0, rows.shape[1], lanes(out)):
                prefetch(address(upper) + j * item_bytes(b) + ROWS_AHEAD * b.strides[0])
                prefetch(address(lower) + j * item_bytes(b) + ROWS_AHEAD * b.strides[0])
                total = fma(first, load(upper, j), load_whole(room, j))
                store_whole(room, j, fma(second, load(lower, j), total))
        for j in range(0, rows.shape[1], lanes(out)):
            store(out, left + j, load_whole(room, j))


@kernel
def dot_rows(task: int, tasks: int, out: Array, a: Array, b: Array) -> None:
    """out ← a·bᵀ, by dot products. Two far-apart rows of b at a time make two steady streams from memory."""
    start, stop = share(task, tasks, len(b), 1)
    half, whole = ceil_divide(stop - start, 2), a.shape[1] // lanes(a) * lanes(a)
    for upper in range(start, start + half):
        lower = min(upper + half, stop - 1)
        for i in range(len(a)):
            first, second = splat(a, 0), splat(a, 0)
            for k in range(0, whole, lanes(a)):
                prefetch(address(b[upper]) + k * item_bytes(b) + BYTES_AHEAD)
                prefetch(address(b[lower]) + k * item_bytes(b) + BYTES_AHEAD)
                first = fma(load_whole(a[i], k), load_whole(b[upper], k), first)
                second = fma(load_whole(a[i], k), load_whole(b[lower], k), second)
            out[i, upper] = lane_sum(fma(load(a[i], whole), load(b[upper], whole), first))
            out[i, lower] = lane_sum(fma(load(a[i], whole), load(b[lower], whole), second))


@functools.lru_cache(maxsize=1024)
def _split(rows: int, panels: int, depth: int, threads: int) -> tuple[int, int]:
    """Into how many parts to cut the rows and the panels, so that the last thread is done soonest."""
    tiles, panel_bytes = ceil_divide(rows, TILE_ROWS), (depth_step(depth) + 1) * VECTOR_BYTES
    fewest = ceil_divide(panels, PACKED_BYTES // panel_bytes)

    def duration(parts: tuple[int, int]) -> float:
        height, width = ceil_divide(tiles, parts[0]) * TILE_ROWS, ceil_divide(panels, parts[1])
        turns = ceil_divide(parts[0] * parts[1], threads)
        sharing = SHARING_IN_STEPS / depth_step(depth) if parts[0] < threads else 0
        return turns * (height + PACKING_IN_ROWS) * (width + READING_IN_PANELS + sharing)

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
            launch(dot_rows, tasks_for(b.size // 16, columns), out, a, b.T)
        elif rows == 1 and b.flags.c_contiguous:
            launch(combine_rows, min(tasks_for(b.size // 2, panels), POOL.threads), out[0], a[0], b)
        else:
            threads = min(POOL.threads, 1 + out.size * (depth + STORING_IN_STEPS) // SMALLEST_SHARED_PRODUCT)
            row_parts, column_parts = _split(rows, panels, depth, threads)
            like = self._operand_like(a, precision)
            launch(multiply, row_parts * column_parts, out, a, b, row_parts, like)
        return out
