"""Bags: the rows of a sparse matrix, held as ids, weights and offsets."""

import numpy as np

from nncore_backends.numba.machine.language import (
    fetch,
    fma,
    inline,
    item,
    item_bytes,
    kernel,
    lanes,
    load,
    load_whole,
    registers,
    share,
    share_range,
    splat,
    store,
    store_whole,
)
from nncore_backends.numba.machine.tape import launch
from nncore_backends.numba.ops.arrays import ENTRIES_AHEAD, NARROW_AHEAD, ArrayKernels, set_to, unaliased
from nncore_backends.numba.ops.base import empty, tasks_for, writable
from nncore_backends.numba.ops.embeddings import fetch_row, weighted_sum
from nncore_jit.target import CACHE_LINE
from nncore_spec import Array, Bags

MANY_BAGS = 512
"""From this many on, tasks share the bags. Fewer are a training batch, whose rows one core will update."""
CACHED_TABLE_BYTES, ROWS_AHEAD = 64 << 20, 24
"""The rows of a larger table mostly come from main memory, and must be asked for this far ahead."""


@inline
def streamed_sum(out: Array, table: Array, ids: Array, weights: Array) -> None:
    """`weighted_sum` to the same bits. Its first pass fetches whole rows, to have more under way at once."""
    sums, width = registers(out), lanes(out)
    straddling = CACHE_LINE // item_bytes(out) - 1  # A row may start anywhere in a cache line.
    for left in range(0, len(out), 4 * width):
        for v in range(4):
            sums[v] = splat(out, 0)
        for i in range(len(weights)):
            if left == 0:
                fetch(table[item(ids, min(i + ROWS_AHEAD, len(ids) - 1))], 0, len(out) + straddling)
            row, weight = table[item(ids, i)], item(weights, i)
            for v in range(4):
                sums[v] = fma(weight, load(row, left + v * width), sums[v])
        for v in range(4):
            store(out, min(left + v * width, len(out)), sums[v])


@kernel
def sum_bags(task: int, tasks: int, out: Array, table: Array, bags: Bags) -> None:
    is_large = len(table) * table.strides[0] > CACHED_TABLE_BYTES
    if is_large and len(out) == 1:  # No earlier bag has fetched its first rows.
        for row in bags.ids[bags.offsets[0] : bags.offsets[1]][:ROWS_AHEAD]:
            fetch(table[row], 0, table.shape[1])
    for bag in share_range(task, tasks, len(out), 1):
        first, last = bags.offsets[bag], bags.offsets[bag + 1]
        if is_large:
            streamed_sum(out[bag], table, bags.ids[first:], bags.weights[first:last])
        else:
            weighted_sum(out[bag], table, bags.ids[first:], bags.weights[first:last], True)


@kernel
def spread_bags(task: int, tasks: int, out: Array, gradient: Array, weights: Array, offsets: Array) -> None:
    reached = 0
    for i in share_range(task, tasks, len(out), 1):
        while reached < len(offsets) and offsets[reached] <= i:
            reached += 1
        for j in range(0, out.shape[1], lanes(out)):
            of_bag = load(gradient[reached - 1], j) if 0 < reached < len(offsets) else splat(out, 0)
            store(out[i], j, of_bag * weights[i])


@kernel
def add_through_bags(task: int, tasks: int, table: Array, bags: Bags, values: Array) -> None:
    """table[id] += weight · values[bag]. One task does it: moving rows between cores would cost more."""
    width = lanes(table)
    paired = table.shape[1] // (2 * width) * 2 * width
    for bag in range(len(values)):
        first, last = bags.offsets[bag], bags.offsets[bag + 1]
        ids, weights = bags.ids[first:], bags.weights[first:last]
        for j in range(0, paired, 2 * width):
            low, high = load_whole(values[bag], j), load_whole(values[bag], j + width)
            for i in range(len(weights)):
                fetch_row(table, ids, i + ENTRIES_AHEAD, j, 2)
                row, weight = table[item(ids, i)], item(weights, i)
                store_whole(row, j, fma(weight, low, load_whole(row, j)))
                store_whole(row, j + width, fma(weight, high, load_whole(row, j + width)))
        for j in range(paired, table.shape[1], width):
            value = load(values[bag], j)
            for i in range(len(weights)):
                fetch_row(table, ids, i + NARROW_AHEAD, j, 1)
                row = table[item(ids, i)]
                store(row, j, fma(item(weights, i), value, load(row, j)))


@kernel
def fill_offsets(task: int, tasks: int, out: Bags, starts: Array, stops: Array) -> None:
    end = out.offsets[0] = 0
    for j in range(len(starts)):
        end = out.offsets[j + 1] = min(end + max(stops[j] - starts[j], 0), len(out.ids))


@kernel
def copy_bags(task: int, tasks: int, out: Bags, source: Bags, starts: Array, scales: Array) -> None:
    start, stop = share(task, tasks, len(starts), 1)
    ids, weights = out.ids[: out.offsets[stop]], out.weights[: out.offsets[stop]]
    for bag in range(start, stop):
        upcoming = item(starts, min(bag + NARROW_AHEAD, stop - 1))
        fetch(source.ids, upcoming, lanes(source.ids) + 1)
        fetch(source.weights, upcoming, lanes(source.weights) + 1)
        first, last = item(out.offsets, bag), item(out.offsets, bag + 1)
        # Whole vectors are quicker to store. The next bags overwrite the rest.
        shift = item(starts, bag) - first
        for j in range(first, last, lanes(ids)):
            store(ids, j, load(source.ids, shift + j))
        for j in range(first, last, lanes(weights)):
            store(weights, j, load(source.weights, shift + j) * item(scales, bag))
    if task == 0:
        set_to(out.ids[out.offsets[-1] :], 0)
        set_to(out.weights[out.offsets[-1] :], 0)


class BagKernels(ArrayKernels):
    def embedding_bag(self, table: Array, ids: Array, weights: Array, offsets: Array) -> Array:
        bags = self._checked_bags(table, Bags(ids, weights, offsets))
        out = empty((len(offsets) - 1, table.shape[1]), table.dtype)
        tasks = tasks_for(len(ids) * table.shape[1]) if len(out) >= MANY_BAGS else 1
        launch(sum_bags, tasks, out, table, bags)
        return out

    def embedding_bag_backward(self, gradient: Array, weights: Array, offsets: Array) -> Array:
        self._require_range(offsets, len(weights) + 1)
        out = empty((len(weights), gradient.shape[1]), gradient.dtype)
        launch(spread_bags, tasks_for(out.size), out, gradient, weights, offsets)
        return out

    def scatter_bags(self, table: Array, ids: Array, weights: Array, offsets: Array, values: Array) -> None:
        bags = self._checked_bags(writable(table), Bags(ids, unaliased(table, weights), offsets))
        launch(add_through_bags, 1, table, bags, unaliased(table, values))

    def gather_bags(
        self, ids: Array, weights: Array, offsets: Array, chosen: Array, scales: Array, capacity: int
    ) -> Bags:
        starts, stops = self.gather(offsets[:-1], chosen), self.gather(offsets[1:], chosen)
        for ends in (starts, stops):
            self._require_range(ends, len(ids) + 1)
        entries = empty((capacity,), np.int64), empty((capacity,), weights.dtype)
        out = Bags(*entries, empty((len(chosen) + 1,), np.int64))
        launch(fill_offsets, 1, out, starts, stops)
        launch(
            copy_bags, tasks_for(4 * capacity, len(chosen)), out, Bags(ids, weights, offsets), starts, scales
        )
        return out

    def _checked_bags(self, table: Array, bags: Bags) -> Bags:
        self._require_range(bags.ids, len(table))
        self._require_range(bags.offsets, len(bags.ids) + 1)
        return bags
