"""Rounding to 8 bits, and the register tile that multiplies the results.

A layer is packed into panels of int32, each for one vector of its outputs. A panel's first three vectors are
the start of the sums, which cancels `BYTE_OFFSET`, and the outputs' steps and biases as floats. Each of the
rest holds four inputs' weights for every output.

Nothing here may be fused or regrouped: the specification fixes every bit.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from nncore_backends.numba.machine.language import (
    Vector,
    byte_dot_add,
    ceil_divide,
    convert,
    fetch,
    inline,
    item,
    kernel,
    lane_max,
    lane_sum,
    lanes,
    load,
    load_whole,
    registers,
    retyped,
    routine,
    scratch,
    share_range,
    splat,
    store_low_bytes,
    store_whole,
)
from nncore_backends.numba.machine.tape import launch
from nncore_backends.numba.ops.base import empty, lanes_of, tasks_for
from nncore_backends.numba.ops.functions import maximum
from nncore_jit.target import BYTE_OFFSET, BYTE_TILE_ROWS, VECTOR_BYTES
from nncore_spec import Array
from nncore_spec.composites.quantised import BYTE_LIMIT, MAX_INPUTS, ROUNDERS, SMALLEST_STEP
from nncore_spec.scoring_layers import ByteLayer

START, STEP, BIAS, HEADER = range(4)
ROUNDER = ROUNDERS["float32"]
ROW_ITEMS = (MAX_INPUTS + VECTOR_BYTES) // 4
"""Enough int32 for the bytes of any row. A vector more keeps the rows of a tile in different cache sets."""
NO_ROW = -1


class ByteRows(NamedTuple):
    """Rows of bytes, and the (rows,) steps that they count. A tile's rows are `ROW_ITEMS` long."""

    items: Array
    steps: Array


def byte_rows(count: int, inputs: int) -> ByteRows:
    """Room for rows that are stored, and not multiplied."""
    steps = empty((count,), np.float32)
    return ByteRows(
        empty((count, ceil_divide(inputs, lanes_of(steps)) * lanes_of(steps) // 4), np.int32), steps
    )


@inline
def step_of(x: Array) -> Any:
    top = splat(x, 0)
    for j in range(0, len(x), lanes(x)):
        some = load(x, j)
        top = maximum(maximum(some, 0 - some), top)
    return max(lane_max(top) * np.float32(1 / BYTE_LIMIT), np.float32(SMALLEST_STEP))


@inline
def round_row(items: Array, x: Array, step: Any, offset: int) -> tuple[Any, Any]:
    """Write the row's bytes plus `offset`. Return the sums of the bytes and of their squares."""
    inverse, total, squares = np.float32(1) / step, splat(x, 0), splat(x, 0)
    for j in range(0, len(x), lanes(x)):
        shifted = load(x, j) * inverse + (ROUNDER + offset)
        store_low_bytes(items, j, shifted)
        whole = shifted - (ROUNDER + offset)
        total, squares = total + whole, squares + whole * whole
    return lane_sum(total), lane_sum(squares)


@routine
def round_rows(out: ByteRows, first: int, x: Array) -> None:
    """Round x into the rows of `out` from `first` on. All steps come first, as each is a long chain."""
    for i in range(len(x)):
        out.steps[first + i] = step_of(x[i])
    for i in range(len(x)):
        round_row(out.items[first + i], x[i], out.steps[first + i], BYTE_OFFSET)


@kernel
def round_all(task: int, tasks: int, out: ByteRows, x: Array) -> None:
    for first in share_range(task, tasks, len(x), BYTE_TILE_ROWS):
        round_rows(out, first, x[first : first + BYTE_TILE_ROWS])


@kernel
def pack_bytes(task: int, tasks: int, panels: Array, weight: Array, bias: Array, rows: Array) -> None:
    """Give each column of the panels its row of the layer. One with `NO_ROW` always outputs −∞."""
    items, width = scratch(panels, (ROW_ITEMS,)), lanes(panels)
    for p in share_range(task, tasks, len(panels), 1):
        panel, floats = panels[p], retyped(panels[p], weight)
        for k in range(len(panel)):
            store_whole(panel[k], 0, splat(panel, 0))
        for lane in range(width):
            row, floats[BIAS, lane] = rows[p * width + lane], -math.inf
            fetch(weight[rows[min(p * width + lane + 4, len(rows) - 1)]], 0, weight.shape[1])
            if row != NO_ROW:
                floats[STEP, lane] = step_of(weight[row])
                total, _ = round_row(items, weight[row], floats[STEP, lane], 0)
                panel[START, lane], floats[BIAS, lane] = -BYTE_OFFSET * int(total), bias[row]
                for k in range(len(panel) - HEADER):
                    panel[HEADER + k, lane] = items[k]


def in_order(layer: ByteLayer, parts: int = 1) -> Array:
    """The layer's rows, in equal parts that are each padded with `NO_ROW` to whole vectors."""
    rows = np.arange(len(layer.bias)).reshape(parts, -1)
    return np.pad(rows, ((0, 0), (0, -rows.shape[1] % lanes_of(layer.bias))), constant_values=NO_ROW).ravel()


def packed(layer: ByteLayer, rows: Array | None = None) -> Array:
    """Panels of these `rows` of the layer, which fill whole vectors, or else of all its rows in order."""
    rows, inputs, width = (
        in_order(layer) if rows is None else rows,
        layer.weight.shape[1],
        lanes_of(layer.bias),
    )
    panels = empty((len(rows) // width, HEADER + ceil_divide(inputs, 4), width), np.int32)
    launch(pack_bytes, tasks_for(panels.size, len(panels)), panels, layer.weight, layer.bias, rows)
    return panels


@inline
def _add_product(sums: Vector, items: Array, right: Vector, k: int, i: int, count: int) -> None:
    if i < count:
        sums[i] = byte_dot_add(item(items, i * ROW_ITEMS + k), right, sums[i])


@inline
def _add_products(sums: Vector, items: Array, panel: Array, k: int, count: int) -> None:
    """LLVM does not unroll a loop of NEON's products, so its four rows are written out."""
    right = load_whole(panel, (HEADER + k) * lanes(panel))
    _add_product(sums, items, right, k, 0, count)
    _add_product(sums, items, right, k, 1, count)
    _add_product(sums, items, right, k, 2, count)
    _add_product(sums, items, right, k, 3, count)
    for i in range(4, count):
        _add_product(sums, items, right, k, i, count)


@inline
def _multiply_tile(out: Array, rows: ByteRows, first: int, panels: Array, count: int) -> None:
    """`count` is a constant wherever this is inlined, so the loops over it unroll."""
    sums, items, width = registers(panels), rows.items[first], lanes(panels)
    for p in range(len(panels)):
        panel, floats = panels[p, 0], retyped(panels[p, 0], out)
        for i in range(count):
            sums[i] = load_whole(panel, START * width)
        for k in range(panels.shape[1] - HEADER):
            _add_products(sums, items, panel, k, count)
        steps, biases = load_whole(floats, STEP * width), load_whole(floats, BIAS * width)
        for i in range(count):
            products = convert(out, sums[i]) * item(rows.steps, first + i)
            store_whole(out[first + i], p * width, products * steps + biases)


@routine
def multiply_bytes(out: Array, rows: ByteRows, start: int, stop: int, panels: Array) -> None:
    """out[start:stop] ← the layer's outputs for those rows, in whole vectors."""
    while stop - start >= BYTE_TILE_ROWS:
        _multiply_tile(out, rows, start, panels, BYTE_TILE_ROWS)
        start += BYTE_TILE_ROWS
    while stop - start >= 3:
        _multiply_tile(out, rows, start, panels, 3)
        start += 3
    for first in range(start, stop):
        _multiply_tile(out, rows, first, panels, 1)
