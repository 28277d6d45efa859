"""Scoring with the two-level softmax.

Each class's words are packed into panels of their own. Scoring takes the rows in the order of their targets'
classes, so that a class's panels are read once for all the rows that need them.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from nncore_backends.numba.machine.language import (
    ceil_divide,
    fetch,
    inline,
    item,
    kernel,
    lane_max,
    lane_sum,
    lanes,
    load,
    load_whole,
    routine,
    scratch,
    share,
    splat,
    store_whole,
)
from nncore_backends.numba.machine.tape import launch
from nncore_backends.numba.ops.base import empty, empty_like, lanes_of, tasks_for
from nncore_backends.numba.ops.byte_tiles import (
    NO_ROW,
    ROW_ITEMS,
    ByteRows,
    byte_rows,
    multiply_bytes,
    packed,
    round_all,
)
from nncore_backends.numba.ops.functions import add_exp, exp_negative, log, maximum
from nncore_backends.numba.ops.window_net import WindowNetKernels
from nncore_jit.target import BYTE_TILE_ROWS
from nncore_spec import Array
from nncore_spec.scoring_layers import ClassSoftmax, WindowNet

TILE = BYTE_TILE_ROWS
CLASS, COLUMN, ROW = range(3)
COLUMNS_AT_ONCE = 512
"""A tile's logits for this many columns stay in the L1 cache."""
ROW_COST = 512
"""A row takes about as long as light work on this many elements."""


class PackedClasses(NamedTuple):
    """A `ClassSoftmax` for the kernels. A word's column is its place among its class's words."""

    class_panels: Array
    word_panels: Array
    first_panels: Array
    """(classes + 1,)"""
    sizes: Array
    places: Array
    """int32 (words, 2): each word's class and column."""
    word_in: Array
    """For each lane of `word_panels`, its word or `NO_ROW`."""


class Sums(NamedTuple):
    """For each row of a tile: its largest logit, Σ exp(logit − largest), and its target's logit."""

    tops: Array
    totals: Array
    picked: Array


@kernel
def lay_out(
    task: int, tasks: int, layout: tuple[Array, Array, Array, Array], class_of: Array, width: int
) -> None:
    """Give the words of each class neighbouring columns, from the start of a panel of that `width`."""
    first_panels, sizes, places, word_in = layout
    sizes[:], word_in[:], first_panels[0] = 0, NO_ROW, 0
    for word in range(len(class_of)):
        places[word, CLASS], places[word, COLUMN] = class_of[word], sizes[class_of[word]]
        sizes[class_of[word]] += 1
    for c in range(len(sizes)):
        first_panels[c + 1] = first_panels[c] + ceil_divide(sizes[c], width)
    for word in range(len(class_of)):
        word_in[first_panels[class_of[word]] * width + places[word, COLUMN]] = word


@inline
def largest(logits: Array, count: int) -> Any:
    top = splat(logits, -math.inf)
    for j in range(0, count, lanes(logits)):
        top = maximum(load_whole(logits, j), top)
    return lane_max(top)


@inline
def sum_of_powers(logits: Array, count: int, top: float) -> Any:
    total = splat(logits, 0)
    for j in range(0, count, lanes(logits)):
        total = add_exp(total, load_whole(logits, j) - top)
    return lane_sum(total)


@routine
def _add_up(
    sums: Sums, logits: Array, rows: ByteRows, start: int, stop: int, panels: Array, columns: Array
) -> None:
    """Fill in `sums` for some rows of a tile, with the softmax over `panels` and targets in `columns`."""
    width = lanes(logits)
    for first in range(0, len(panels) * width, COLUMNS_AT_ONCE):
        part = panels[first // width : (first + COLUMNS_AT_ONCE) // width]
        multiply_bytes(logits, rows, start, stop, part)
        for i in range(start, stop):
            top = largest(logits[i], len(part) * width)
            if first == 0:
                sums.totals[i] = 0
            elif top > sums.tops[i]:
                sums.totals[i] *= lane_max(exp_negative(splat(logits, sums.tops[i] - top)))
            else:
                top = sums.tops[i]
            sums.tops[i] = top
        for i in range(start, stop):
            sums.totals[i] += sum_of_powers(logits[i], len(part) * width, sums.tops[i])
            if first <= columns[i] < first + COLUMNS_AT_ONCE:
                sums.picked[i] = logits[i, columns[i] - first]


@inline
def _log_probs(sums: Sums) -> Any:
    return load_whole(sums.picked, 0) - load_whole(sums.tops, 0) - log(load_whole(sums.totals, 0))


@kernel
def sort_by_class(task: int, tasks: int, order: Array, starts: Array, places: Array, targets: Array) -> None:
    """A counting sort. Each row of `order` gets the number of a row, and its target's class and column."""
    starts[:] = 0
    for i in range(len(targets)):
        starts[np.uint32(places[np.uint64(item(targets, i)), CLASS])] += 1
    total = 0
    for c in range(len(starts)):
        starts[c], total = total, total + starts[c]
    for i in range(len(targets)):
        place = places[np.uint64(item(targets, i))]
        own = np.uint32(place[CLASS])
        entry = order[np.uint64(starts[own])]
        entry[CLASS], entry[COLUMN], entry[ROW] = own, place[COLUMN], i
        starts[own] += 1


@kernel
def score_targets(
    task: int, tasks: int, out: Array, layer: PackedClasses, hidden: ByteRows, order: Array
) -> None:
    width = lanes(out)
    logits, floats = scratch(out, (TILE, COLUMNS_AT_ONCE + width)), scratch(out, (8, width))
    rows = ByteRows(scratch(layer.class_panels, (TILE, ROW_ITEMS)), floats[0])
    of_classes, of_words = Sums(floats[1], floats[2], floats[3]), Sums(floats[4], floats[5], floats[6])
    floats[:] = 1
    start, stop = share(task, tasks, len(out), TILE)
    for first in range(start, stop, TILE):
        count, classes, columns = min(TILE, stop - first), order[first:, CLASS], order[first:, COLUMN]
        for i in range(count):
            row, coming = np.uint64(order[first + i, ROW]), order[min(first + i + 2 * TILE, stop - 1), ROW]
            fetch(hidden.items[coming], 0, hidden.items.shape[1])
            fetch(hidden.steps, coming, 1)
            fetch(out, coming, 1)
            for j in range(0, hidden.items.shape[1], width):
                store_whole(rows.items[i], j, load(hidden.items[row], j))
            rows.steps[i] = hidden.steps[row]
            of_words.tops[i], of_words.totals[i], of_words.picked[i] = 0, 1, 0  # A lone word is certain.
        _add_up(of_classes, logits, rows, 0, count, layer.class_panels, classes)
        run = 0
        for end in range(1, count + 1):
            c = classes[run]
            if end == count or classes[end] != c:
                if layer.sizes[c] > 1:
                    panels = layer.word_panels[layer.first_panels[c] : layer.first_panels[c + 1]]
                    _add_up(of_words, logits, rows, run, end, panels, columns)
                run = end
        store_whole(floats[7], 0, _log_probs(of_classes) + _log_probs(of_words))
        for i in range(count):
            out[order[first + i, ROW]] = floats[7, i]


class ClassSoftmaxKernels(WindowNetKernels):
    def class_log_probs(self, output: ClassSoftmax, hidden: Array, targets: Array) -> Array:
        rounded = byte_rows(*hidden.shape)
        launch(round_all, tasks_for(hidden.size), rounded, hidden)
        return self._score(output, rounded, targets)

    def window_log_probs(self, net: WindowNet, output: ClassSoftmax, windows: Array, targets: Array) -> Array:
        return self._score(output, self._rounded_hidden(net, windows), targets)

    def _score(self, output: ClassSoftmax, hidden: ByteRows, targets: Array) -> Array:
        self._require_range(targets, len(output.class_of))
        layer, out = self._packed_classes(output), empty(targets.shape, np.float32)
        order = empty((len(out), 3), np.int32)
        launch(sort_by_class, 1, order, empty_like(layer.sizes), layer.places, targets)
        launch(score_targets, tasks_for(len(out) * ROW_COST), out, layer, hidden, order)
        return out

    def _packed_classes(self, output: ClassSoftmax) -> PackedClasses:
        return self._kept(output.memo, "panels", lambda: self._pack_classes(output))

    def _pack_classes(self, output: ClassSoftmax) -> PackedClasses:
        classes, words, width = len(output.classes.bias), len(output.class_of), lanes_of(output.words.weight)
        self._require_range(output.class_of, classes)
        counts = classes + 1, classes, (words // width + classes) * width
        first_panels, sizes, word_in = (empty((count,), np.int64) for count in counts)
        layout = first_panels, sizes, empty((words, 2), np.int32), word_in
        launch(lay_out, 1, layout, output.class_of, width)
        return PackedClasses(packed(output.classes), packed(output.words, word_in), *layout)
