"""Finding words under the two-level softmax: all of them, or the likeliest.

Rows are taken one at a time, since each opens other classes.
"""

import math
from typing import NamedTuple

import numpy as np

from nncore_backends.numba.machine.language import (
    any_lane,
    inline,
    kernel,
    lane_bits,
    lane_max,
    lane_numbers,
    lanes,
    load_whole,
    lowest_bit,
    routine,
    scratch,
    select,
    share,
    share_range,
    splat,
    store_whole,
)
from nncore_backends.numba.machine.pool import POOL
from nncore_backends.numba.machine.tape import launch
from nncore_backends.numba.ops.base import aligned_rows, empty, tasks_for
from nncore_backends.numba.ops.byte_tiles import (
    ROW_ITEMS,
    ByteRows,
    multiply_bytes,
    round_rows,
)
from nncore_backends.numba.ops.class_softmax import (
    CLASS,
    COLUMN,
    COLUMNS_AT_ONCE,
    ROW_COST,
    ClassSoftmaxKernels,
    PackedClasses,
    largest,
    sum_of_powers,
)
from nncore_spec import Array, TopK
from nncore_spec.scoring_layers import Boosts, ClassSoftmax

LARGEST_INSERTED_K = 1024


class Work(NamedTuple):
    """For each task, two rows each for numbers about the classes, a class's words and the boosts."""

    of_classes: Array
    of_words: Array
    of_boosts: Array


@routine
def _log_softmax(out: Array, row: ByteRows, panels: Array, base: float) -> None:
    """out[0] ← base + the log softmax over `panels`, for one row."""
    logits, count = out[0], len(panels) * lanes(out)
    multiply_bytes(out, row, 0, 1, panels)
    top, total = largest(logits, count), 0.0
    for first in range(0, count, COLUMNS_AT_ONCE):
        total += sum_of_powers(logits[first:], min(COLUMNS_AT_ONCE, count - first), top)
    log_total = math.log(total)
    for j in range(0, count, lanes(out)):
        store_whole(logits, j, load_whole(logits, j) - top - log_total + base)


@inline
def begin_row(of_classes: Array, row: ByteRows, layer: PackedClasses, hidden: Array, i: int) -> None:
    """Round row i of `hidden` into `row`, and find its log P(class)."""
    round_rows(row, 0, hidden[i : i + 1])
    _log_softmax(of_classes, row, layer.class_panels, 0.0)


@inline
def open_class(of_words: Array, row: ByteRows, layer: PackedClasses, c: int, base: float) -> None:
    """of_words[0] ← base + log P(word | class c)."""
    if layer.sizes[c] == 1:
        store_whole(of_words[0], 0, select(lane_numbers(of_words) == 0, splat(of_words, base), -math.inf))
    else:
        _log_softmax(
            of_words, row, layer.word_panels[layer.first_panels[c] : layer.first_panels[c + 1]], base
        )


@routine
def apply_boosts(
    out: Array,
    of_classes: Array,
    of_words: Array,
    row: ByteRows,
    layer: PackedClasses,
    words: Array,
    amounts: Array,
) -> int:
    """out[0] and out[1] ← the words' log probabilities before and after, or −∞ for an amount of 0.

    Returns the place after the last amount above 0.
    """
    count = len(amounts)
    while count and not amounts[count - 1] > 0:
        count -= 1
    for j in range(count):
        out[0, j] = out[1, j] = -math.inf
        if amounts[j] > 0:
            c, column = layer.places[words[j], CLASS], layer.places[words[j], COLUMN]
            open_class(of_words, row, layer, c, float(of_classes[0, c]))
            own = float(of_words[0, column])
            out[0, j], out[1, j] = own, max(own, math.log(math.exp(own) + amounts[j]))
    return count


@kernel
def spread_over_words(
    task: int, tasks: int, out: Array, layer: PackedClasses, hidden: Array, work: Work
) -> None:
    """Each task takes the classes that start in its share of the panels."""
    row = ByteRows(scratch(layer.class_panels, (1, ROW_ITEMS)), scratch(out, (1,)))
    of_classes, of_words = work.of_classes[2 * task :], work.of_words[2 * task :]
    start, stop = share(task, tasks, layer.first_panels[-1], 1)
    for i in range(len(out)):
        begin_row(of_classes, row, layer, hidden, i)
        for c in range(len(layer.sizes)):
            if start <= layer.first_panels[c] < stop:
                open_class(of_words, row, layer, c, float(of_classes[0, c]))
                words = layer.word_in[layer.first_panels[c] * lanes(out) :]
                for j in range(layer.sizes[c]):
                    out[i, np.uint64(words[j])] = of_words[0, j]


@inline
def _insert(values: Array, words: Array, value: float, word: int) -> None:
    """Keep the largest values in order, and equal ones by their words. A word keeps its first value."""
    if value < values[-1]:
        return
    for place in range(len(values)):
        if words[place] == word and values[place] >= value:
            return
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
def find_likeliest(
    task: int, tasks: int, top: TopK, layer: PackedClasses, hidden: Array, boosts: Boosts, work: Work
) -> None:
    """Take the boosted words, and open classes from the likeliest down, until the k-th word is likelier."""
    row, width = ByteRows(scratch(layer.class_panels, (1, ROW_ITEMS)), scratch(hidden, (1,))), lanes(hidden)
    of_classes, of_words = work.of_classes[2 * task :], work.of_words[2 * task :]
    for i in share_range(task, tasks, len(hidden), 1):
        values, words, unopened = top.values[i], top.indices[i], of_classes[0]
        values[:], words[:] = -math.inf, 0
        begin_row(of_classes, row, layer, hidden, i)
        of_boosts, boosted = work.of_boosts[2 * task :], boosts.words[i]
        for j in range(apply_boosts(of_boosts, of_classes, of_words, row, layer, boosted, boosts.amounts[i])):
            if boosts.amounts[i, j] > 0:
                _insert(values, words, of_boosts[1, j], boosted[j])
        for _ in range(len(layer.sizes)):
            c, bound = 0, largest(unopened, len(layer.class_panels) * width)
            if not (bound >= values[-1] and bound > -math.inf):
                break
            while not any_lane(load_whole(unopened, c) == bound):
                c += width
            c += lowest_bit(lane_bits(load_whole(unopened, c) == bound))
            unopened[c] = -math.inf
            open_class(of_words, row, layer, c, float(bound))
            members = layer.word_in[layer.first_panels[c] * width :]
            for first in range(0, layer.sizes[c], width):
                if lane_max(load_whole(of_words[0], first)) >= values[-1]:
                    for j in range(first, min(first + width, layer.sizes[c])):
                        _insert(values, words, of_words[0, j], members[j])


def work_for(layer: PackedClasses, tasks: int, boosts: int = 0) -> Work:
    panels, _, width = layer.class_panels.shape
    counts = panels * width + boosts, len(layer.places) + width, boosts + 1
    return Work(*(aligned_rows(2 * tasks, count, np.float32) for count in counts))


def tasks_for_rows(rows: int) -> int:
    """For rows that are taken one at a time, which is slower."""
    return tasks_for(rows * 8 * ROW_COST, POOL.threads)


class ClassSearchKernels(ClassSoftmaxKernels):
    def class_log_softmax(self, output: ClassSoftmax, hidden: Array) -> Array:
        layer, out = self._packed_classes(output), empty((len(hidden), len(output.class_of)), hidden.dtype)
        tasks = tasks_for(layer.word_panels.size // 4, 2 * POOL.threads)
        launch(spread_over_words, tasks, out, layer, hidden, work_for(layer, tasks))
        return out

    def class_top_k(self, output: ClassSoftmax, hidden: Array, k: int, boosts: Boosts | None = None) -> TopK:
        if k > LARGEST_INSERTED_K:
            return super().class_top_k(output, hidden, k, boosts)
        boosts = self._checked_boosts(boosts, output, len(hidden))
        layer, tasks = self._packed_classes(output), tasks_for_rows(len(hidden))
        top = TopK(empty((len(hidden), k), hidden.dtype), empty((len(hidden), k), np.int64))
        launch(
            find_likeliest, tasks, top, layer, hidden, boosts, work_for(layer, tasks, boosts.words.shape[1])
        )
        return top

    def _checked_boosts(self, boosts: Boosts | None, output: ClassSoftmax, rows: int) -> Boosts:
        if boosts is None:
            return Boosts(empty((rows, 0), np.int64), empty((rows, 0), np.float32))
        self._require_range(boosts.words, len(output.class_of))
        return boosts
