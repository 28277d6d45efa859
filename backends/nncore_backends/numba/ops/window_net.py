"""An n-gram net's hidden layers in one kernel. A few rows go through all of them, and stay in the cache."""

from typing import NamedTuple

import numpy as np

from nncore_backends.numba.machine.language import (
    Vector,
    ceil_divide,
    fetch,
    inline,
    item,
    kernel,
    lanes,
    load,
    load_whole,
    routine,
    scratch,
    share,
    splat,
    store,
    store_whole,
)
from nncore_backends.numba.machine.tape import launch
from nncore_backends.numba.ops.base import empty, tasks_for
from nncore_backends.numba.ops.byte_tiles import (
    ROW_ITEMS,
    ByteRows,
    byte_rows,
    in_order,
    multiply_bytes,
    packed,
    round_row,
    round_rows,
    step_of,
)
from nncore_backends.numba.ops.functions import maximum, minimum
from nncore_backends.numba.ops.tables import FirstLayer, TableKernels, fetch_first_layer, first_layer
from nncore_jit.target import BYTE_OFFSET, BYTE_TILE_ROWS
from nncore_spec import Array
from nncore_spec.composites.layers import LAYER_NORM_EPSILON
from nncore_spec.composites.quantised import GATE_LIMIT
from nncore_spec.scoring_layers import ByteLayer, WindowNet

TILE = BYTE_TILE_ROWS
ITEMS_PER_ELEMENT = 16
"""Multiplying so many items of a panel takes about as long as light work on one element."""


class PackedNet(NamedTuple):
    """The layers after the table. A net without decayed sums has a `mixing` of no rows."""

    mixing: Array
    sums_panels: Array
    direct: Array
    skip_panels: Array
    """(layers, panels, items, lanes)"""
    projection_panels: Array


@routine
def _decayed_sums(out: Array, embeddings: Array, mixing: Array, words: Array) -> None:
    """out (sums·width,) ← the sums for one window."""
    width, step = embeddings.shape[1], lanes(out)
    paired = width // (2 * step) * 2 * step
    for s in range(len(mixing)):
        part = out[s * width : (s + 1) * width]
        for j in range(0, paired, 2 * step):
            low = high = splat(out, 0)
            for i in range(len(words)):
                row, weight = embeddings[np.uint64(item(words, i))], item(mixing[s], i)
                low, high = low + load_whole(row, j) * weight, high + load_whole(row, j + step) * weight
            store_whole(part, j, low)
            store_whole(part, j + step, high)
        for j in range(paired, width, step):
            total = splat(out, 0)
            for i in range(len(words)):
                total += load(embeddings[item(words, i)], j) * item(mixing[s], i)
            store(part, j, total)


@inline
def _gate(z: Vector) -> Vector:
    z = maximum(minimum(z, GATE_LIMIT), -GATE_LIMIT)
    square = z * z
    return ((square + 420) * square + 15120) * z / ((square * 60 + 6720) * square + 60480) + 0.5


@routine
def _add_gated(hidden: Array, rows: ByteRows, products: Array, panels: Array) -> None:
    count, units = hidden.shape
    for i in range(count):
        rows.steps[i] = step_of(hidden[i])
    for i in range(count):
        step = rows.steps[i]
        total, squares = round_row(rows.items[i], hidden[i], step, BYTE_OFFSET)
        spread = np.float32(np.float64(squares) * units - np.float64(total) * np.float64(total))
        variance = spread * np.float32(1 / (units * units)) * (step * step)
        rows.steps[i] = step / np.sqrt(variance + np.float32(LAYER_NORM_EPSILON))
    multiply_bytes(products, rows, 0, count, panels)
    for i in range(count):
        for j in range(0, units, lanes(hidden)):
            gated = load_whole(products[i], j) * _gate(load_whole(products[i], units + j))
            store_whole(hidden[i], j, load_whole(hidden[i], j) + gated)


@kernel
def run_net(
    task: int,
    tasks: int,
    out: Array,
    rounded: ByteRows,
    tables: FirstLayer,
    net: PackedNet,
    units: int,
    windows: Array,
) -> None:
    """The results go to `out`, or if that has no rows, in 8 bits to `rounded`."""
    width, step = out.shape[1], lanes(out)
    embeddings, padded, summed = tables.context.embeddings, len(tables.context.steps), len(net.mixing) * width
    hidden, sums = scratch(out, (TILE, padded)), scratch(out, (TILE, summed))
    products = scratch(out, (TILE, max(2 * padded, width) + step))
    rows = ByteRows(scratch(net.projection_panels, (TILE, ROW_ITEMS)), scratch(out, (TILE,)))
    start, stop = share(task, tasks, len(windows), TILE)
    for first in range(start, stop, TILE):
        count = min(TILE, stop - first)
        if summed:
            for i in range(count):
                fetch(embeddings[windows[min(first + i + TILE, stop - 1), -1]], 0, width)
                _decayed_sums(sums[i], embeddings, net.mixing, windows[first + i])
            round_rows(rows, 0, sums[:count])
            multiply_bytes(products, rows, 0, count, net.sums_panels)
        for i in range(count):
            fetch_first_layer(tables, min(first + i + TILE, stop - 1))
            for j in range(0, units, 2 * step):
                low, high = first_layer(tables, first + i, j)
                if summed:
                    low, high = low + load_whole(products[i], j), high + load_whole(products[i], j + step)
                store_whole(hidden[i], j, maximum(low, 0.0))
                store_whole(hidden[i], j + step, maximum(high, 0.0))
        for layer in range(len(net.skip_panels)):
            _add_gated(hidden[:count, :units], rows, products, net.skip_panels[layer])
        round_rows(rows, 0, hidden[:count, :units])
        multiply_bytes(products, rows, 0, count, net.projection_panels)
        for i in range(count if summed else 0):
            for j in range(0, width, step):
                direct = load(sums[i], summed - width + j) * load(net.direct, j)
                store_whole(products[i], j, load_whole(products[i], j) + direct)
        if len(out):
            for i in range(count):
                for j in range(0, width, step):
                    store(out[first + i], j, load_whole(products[i], j))
        else:
            round_rows(rounded, first, products[:count, :width])


class WindowNetKernels(TableKernels):
    def window_hidden(self, net: WindowNet, windows: Array) -> Array:
        out = empty((len(windows), len(net.projection.bias)), np.float32)
        self._run_net(out, byte_rows(0, 0), net, windows)
        return out

    def _rounded_hidden(self, net: WindowNet, windows: Array) -> ByteRows:
        width = len(net.projection.bias)
        rounded = byte_rows(len(windows), width)
        self._run_net(empty((0, width), np.float32), rounded, net, windows)
        return rounded

    def _run_net(self, out: Array, rounded: ByteRows, net: WindowNet, windows: Array) -> None:
        self._require_range(windows, len(net.context.embeddings))
        tables, units = self._first_layer(net.context, net.pairs, windows), len(net.context.bias)
        layers = self._kept(net.memo, "panels", lambda: self._pack_net(net))
        work = len(windows) * (layers.skip_panels.size + layers.projection_panels.size) // ITEMS_PER_ELEMENT
        tasks = tasks_for(work, ceil_divide(len(windows), TILE))
        launch(run_net, tasks, out, rounded, tables, layers, units, windows)

    def _pack_net(self, net: WindowNet) -> PackedNet:
        projection, sums = packed(net.projection), net.sums
        skips = projection[None][:0]
        if net.skips:
            joined = ByteLayer(*(self.concatenate(parts, 0) for parts in zip(*net.skips, strict=True)))
            panels = packed(joined, in_order(joined, len(net.skips)))
            skips = panels.reshape(len(net.skips), -1, *panels.shape[1:])
        if sums is None:
            return PackedNet(net.context.weight[:0], projection, net.context.bias, skips, projection)
        return PackedNet(sums.mixing, packed(sums.layer), sums.direct, skips, projection)
