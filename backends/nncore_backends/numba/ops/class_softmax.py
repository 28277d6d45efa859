"""The two-level softmax.

Each class's words are packed into panels of their own. Scoring takes the rows in the order of their targets'
classes, so that a class's panels are read once for all the rows that need them.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from nncore_backends.numba.machine.language import (
    any_lane,
    ceil_divide,
    fetch,
    inline,
    kernel,
    lane_bits,
    lane_max,
    lane_sum,
    lanes,
    load,
    load_whole,
    lowest_bit,
    routine,
    scratch,
    share,
    share_range,
    splat,
    store_whole,
)
from nncore_backends.numba.machine.pool import POOL
from nncore_backends.numba.machine.tape import launch
from nncore_backends.numba.ops.base import aligned_rows, empty, empty_like, lanes_of, tasks_for
from nncore_backends.numba.ops.byte_tiles import (
    NO_ROW,
    ROW_ITEMS,
    ByteRows,
    multiply_bytes,
    packed,
    round_row,
    round_rows,
)
from nncore_backends.numba.ops.functions import add_exp, exp_negative, log, maximum
from nncore_backends.numba.ops.window_net import WindowNetKernels
from nncore_jit.target import BYTE_OFFSET, BYTE_TILE_ROWS
from nncore_spec import Array, TopK
from nncore_spec.scoring_layers import ClassSoftmax

TILE = BYTE_TILE_ROWS
COLUMNS_AT_ONCE = 512
"""A tile's logits for this many columns stay in the L1 cache."""
ROW_COST = 512
"""A row takes about as long as light work on this many elements."""
LARGEST_INSERTED_K = 1024


class PackedClasses(NamedTuple):
    """A `ClassSoftmax` for the kernels. A word's column is its place among its class's words."""

    class_panels: Array
    word_panels: Array
    first_panels: Array
    """(classes + 1,)"""
    sizes: Array
    class_of: Array
    column_of: Array
    word_in: Array
    """For each lane of `word_panels`, its word or `NO_ROW`."""


class Sums(NamedTuple):
    """For each row of a tile: its largest logit, Σ exp(logit − largest), and its target's logit."""

    tops: Array
    totals: Array
    picked: Array


class Order(NamedTuple):
    """The rows in the order of their targets' classes, and the class and the column of each one's target."""

    rows: Array
    classes: Array
    columns: Array


class Work(NamedTuple):
    """For each task, a row of log probabilities of the classes, and one of a class's words."""

    of_classes: Array
    of_words: Array


@kernel
def lay_out(
    task: int, tasks: int, layout: tuple[Array, Array, Array, Array], class_of: Array, width: int
) -> None:
    """Give the words of each class neighbouring columns, from the start of a panel of that `width`."""
    first_panels, sizes, column_of, word_in = layout
    sizes[:], word_in[:], first_panels[0] = 0, NO_ROW, 0
    for word in range(len(class_of)):
        column_of[word] = sizes[class_of[word]]
        sizes[class_of[word]] += 1
    for c in range(len(sizes)):
        first_panels[c + 1] = first_panels[c] + ceil_divide(sizes[c], width)
    for word in range(len(class_of)):
        word_in[first_panels[class_of[word]] * width + column_of[word]] = word


@inline
def _largest(logits: Array, count: int) -> Any:
    top = splat(logits, -math.inf)
    for j in range(0, count, lanes(logits)):
        top = maximum(load_whole(logits, j), top)
    return lane_max(top)


@inline
def _sum_of_powers(logits: Array, count: int, top: float) -> Any:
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
            top = _largest(logits[i], len(part) * width)
            if first == 0:
                sums.totals[i] = 0
            elif top > sums.tops[i]:
                sums.totals[i] *= lane_max(exp_negative(splat(logits, sums.tops[i] - top)))
            else:
                top = sums.tops[i]
            sums.tops[i] = top
        for i in range(start, stop):
            sums.totals[i] += _sum_of_powers(logits[i], len(part) * width, sums.tops[i])
            if first <= columns[i] < first + COLUMNS_AT_ONCE:
                sums.picked[i] = logits[i, columns[i] - first]


@inline
def _log_probs(sums: Sums) -> Any:
    return load_whole(sums.picked, 0) - load_whole(sums.tops, 0) - log(load_whole(sums.totals, 0))


@kernel
def sort_by_class(
    task: int, tasks: int, order: Order, ends: Array, layer: PackedClasses, targets: Array
) -> None:
    """A counting sort. `ends` is room for a count of each class."""
    ends[:] = 0
    for i in range(len(targets)):
        ends[np.uint64(layer.class_of[np.uint64(targets[i])])] += 1
    for c in range(1, len(ends)):
        ends[c] += ends[c - 1]
    for i in range(len(targets) - 1, -1, -1):
        word = np.uint64(targets[i])
        c = np.uint64(layer.class_of[word])
        ends[c] -= 1
        place = np.uint64(ends[c])
        order.rows[place], order.classes[place], order.columns[place] = i, c, layer.column_of[word]


@kernel
def score_targets(
    task: int, tasks: int, out: Array, layer: PackedClasses, hidden: Array, order: Order
) -> None:
    width = lanes(out)
    logits, floats = scratch(out, (TILE, COLUMNS_AT_ONCE + width)), scratch(out, (8, width))
    rows = ByteRows(scratch(layer.class_panels, (TILE, ROW_ITEMS)), floats[0])
    of_classes, of_words = Sums(floats[1], floats[2], floats[3]), Sums(floats[4], floats[5], floats[6])
    floats[:] = 1
    start, stop = share(task, tasks, len(out), TILE)
    for first in range(start, stop, TILE):
        count, classes = min(TILE, stop - first), order.classes[first:]
        for i in range(count):
            fetch(hidden[order.rows[min(first + i + 2 * TILE, stop - 1)]], 0, hidden.shape[1])
            rows.steps[i] = round_row(rows.items[i], hidden[order.rows[first + i]], BYTE_OFFSET)[0]
            of_words.tops[i], of_words.totals[i], of_words.picked[i] = 0, 1, 0  # A lone word is certain.
        _add_up(of_classes, logits, rows, 0, count, layer.class_panels, classes)
        run = 0
        for end in range(1, count + 1):
            c = classes[run]
            if end == count or classes[end] != c:
                if layer.sizes[c] > 1:
                    panels = layer.word_panels[layer.first_panels[c] : layer.first_panels[c + 1]]
                    _add_up(of_words, logits, rows, run, end, panels, order.columns[first:])
                run = end
        store_whole(floats[7], 0, _log_probs(of_classes) + _log_probs(of_words))
        for i in range(count):
            out[order.rows[first + i]] = floats[7, i]


@routine
def _log_softmax(out: Array, row: ByteRows, panels: Array, base: float) -> None:
    """out[0] ← base + the log softmax over `panels`, for one row."""
    logits, count = out[0], len(panels) * lanes(out)
    multiply_bytes(out, row, 0, 1, panels)
    top, total = _largest(logits, count), 0.0
    for first in range(0, count, COLUMNS_AT_ONCE):
        total += _sum_of_powers(logits[first:], min(COLUMNS_AT_ONCE, count - first), top)
    log_total = math.log(total)
    for j in range(0, count, lanes(out)):
        store_whole(logits, j, load_whole(logits, j) - top - log_total + base)


@inline
def _begin(of_classes: Array, row: ByteRows, layer: PackedClasses, hidden: Array, i: int) -> None:
    """Round row i of `hidden` into `row`, and find its log P(class)."""
    round_rows(row, hidden[i : i + 1])
    _log_softmax(of_classes, row, layer.class_panels, 0.0)


@inline
def _open_class(of_words: Array, row: ByteRows, layer: PackedClasses, c: int, base: float) -> None:
    _log_softmax(of_words, row, layer.word_panels[layer.first_panels[c] : layer.first_panels[c + 1]], base)


@kernel
def spread_over_words(
    task: int, tasks: int, out: Array, layer: PackedClasses, hidden: Array, work: Work
) -> None:
    """Each task takes the classes that start in its share of the panels."""
    row = ByteRows(scratch(layer.class_panels, (1, ROW_ITEMS)), scratch(out, (1,)))
    of_classes, of_words = work.of_classes[task:], work.of_words[task:]
    start, stop = share(task, tasks, layer.first_panels[-1], 1)
    for i in range(len(out)):
        _begin(of_classes, row, layer, hidden, i)
        for c in range(len(layer.sizes)):
            if start <= layer.first_panels[c] < stop:
                _open_class(of_words, row, layer, c, float(of_classes[0, c]))
                words = layer.word_in[layer.first_panels[c] * lanes(out) :]
                for j in range(layer.sizes[c]):
                    out[i, np.uint64(words[j])] = of_words[0, j]


@inline
def _insert(values: Array, words: Array, value: float, word: int) -> None:
    """Keep the largest values in order, and equal ones by their words."""
    place = len(values)
    while place > 0 and (
        value > values[place - 1] or (value == values[place - 1] and word < words[place - 1])
    ):
        place -= 1
        if place + 1 < len(values):
            values[place + 1], words[place + 1] = values[place], words[place]
    if place < len(values):
        values[place], words[place] = value, word


@kernel
def find_likeliest(task: int, tasks: int, top: TopK, layer: PackedClasses, hidden: Array, work: Work) -> None:
    """Open the classes from the likeliest down, until one is less likely than the k-th word."""
    row, width = ByteRows(scratch(layer.class_panels, (1, ROW_ITEMS)), scratch(hidden, (1,))), lanes(hidden)
    of_classes, of_words = work.of_classes[task:], work.of_words[task:]
    for i in share_range(task, tasks, len(hidden), 1):
        values, words, unopened = top.values[i], top.indices[i], of_classes[0]
        values[:], words[:] = -math.inf, 0
        _begin(of_classes, row, layer, hidden, i)
        for _ in range(len(layer.sizes)):
            c, bound = 0, _largest(unopened, len(layer.class_panels) * width)
            if not (bound >= values[-1] and bound > -math.inf):
                break
            while not any_lane(load_whole(unopened, c) == bound):
                c += width
            c += lowest_bit(lane_bits(load_whole(unopened, c) == bound))
            unopened[c] = -math.inf
            _open_class(of_words, row, layer, c, float(bound))
            members = layer.word_in[layer.first_panels[c] * width :]
            for first in range(0, layer.sizes[c], width):
                if lane_max(load_whole(of_words[0], first)) >= values[-1]:
                    for j in range(first, min(first + width, layer.sizes[c])):
                        _insert(values, words, of_words[0, j], members[j])


@routine
def _quantile(log_probs: Array, fraction: float) -> int:
    """The first place at which the running sum passes `fraction`. The array gets the probabilities."""
    total = 0.0
    for j in range(0, len(log_probs), lanes(log_probs)):
        store_whole(log_probs, j, exp_negative(load_whole(log_probs, j)))
        total += lane_sum(load(log_probs, j))
    rest, place = fraction * total, 0
    for j in range(len(log_probs)):
        if log_probs[j] > 0:
            rest, place = rest - log_probs[j], j
            if rest < 0:
                break
    return place


@kernel
def draw_words(
    task: int, tasks: int, out: Array, layer: PackedClasses, hidden: Array, fractions: Array, work: Work
) -> None:
    row = ByteRows(scratch(layer.class_panels, (1, ROW_ITEMS)), scratch(hidden, (1,)))
    of_classes, of_words = work.of_classes[task:], work.of_words[task:]
    for i in share_range(task, tasks, len(out), 1):
        _begin(of_classes, row, layer, hidden, i)
        c = _quantile(of_classes[0, : len(layer.sizes)], float(fractions[i, 0]))
        _open_class(of_words, row, layer, c, 0.0)
        place = _quantile(of_words[0, : layer.sizes[c]], float(fractions[i, 1]))
        out[i] = layer.word_in[layer.first_panels[c] * lanes(hidden) + place]


def _work_for(layer: PackedClasses, tasks: int) -> Work:
    panels, _, width = layer.class_panels.shape
    return Work(
        *(aligned_rows(tasks, count, np.float32) for count in (panels * width, len(layer.class_of) + width))
    )


def _tasks_for_rows(rows: int) -> int:
    """For rows that are taken one at a time, which is slower."""
    return tasks_for(rows * 8 * ROW_COST, POOL.threads)


class ClassSoftmaxKernels(WindowNetKernels):
    def class_log_probs(self, output: ClassSoftmax, hidden: Array, targets: Array) -> Array:
        self._require_range(targets, len(output.class_of))
        layer, out = self._packed_classes(output), empty(targets.shape, hidden.dtype)
        order = Order(*empty((3, len(out)), np.int64))
        launch(sort_by_class, 1, order, empty_like(layer.sizes), layer, targets)
        launch(score_targets, tasks_for(len(out) * ROW_COST), out, layer, hidden, order)
        return out

    def class_log_softmax(self, output: ClassSoftmax, hidden: Array) -> Array:
        layer, out = self._packed_classes(output), empty((len(hidden), len(output.class_of)), hidden.dtype)
        tasks = tasks_for(layer.word_panels.size // 4, 2 * POOL.threads)
        launch(spread_over_words, tasks, out, layer, hidden, _work_for(layer, tasks))
        return out

    def class_top_k(self, output: ClassSoftmax, hidden: Array, k: int) -> TopK:
        if k > LARGEST_INSERTED_K:
            return super().class_top_k(output, hidden, k)
        layer, tasks = self._packed_classes(output), _tasks_for_rows(len(hidden))
        top = TopK(empty((len(hidden), k), hidden.dtype), empty((len(hidden), k), np.int64))
        launch(find_likeliest, tasks, top, layer, hidden, _work_for(layer, tasks))
        return top

    def class_sample(self, output: ClassSoftmax, hidden: Array, fractions: Array) -> Array:
        layer, tasks = self._packed_classes(output), _tasks_for_rows(len(hidden))
        out = empty((len(hidden),), np.int64)
        launch(draw_words, tasks, out, layer, hidden, fractions, _work_for(layer, tasks))
        return out

    def _packed_classes(self, output: ClassSoftmax) -> PackedClasses:
        return self._kept(output.memo, "panels", lambda: self._pack_classes(output))

    def _pack_classes(self, output: ClassSoftmax) -> PackedClasses:
        classes, words, width = len(output.classes.bias), len(output.class_of), lanes_of(output.words.weight)
        self._require_range(output.class_of, classes)
        counts = classes + 1, classes, words, (words // width + classes) * width
        first_panels, sizes, column_of, word_in = layout = tuple(
            empty((count,), np.int64) for count in counts
        )
        launch(lay_out, 1, layout, output.class_of, width)
        panels = packed(output.classes), packed(output.words, word_in)
        return PackedClasses(*panels, first_panels, sizes, output.class_of, column_of, word_in)
