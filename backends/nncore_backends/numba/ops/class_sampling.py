"""Drawing a word from the two-level softmax, by opening as few classes as will do."""

import math
from typing import NamedTuple

import numpy as np

from nncore_backends.numba.machine.language import (
    inline,
    item,
    kernel,
    lane_sum,
    lanes,
    load_whole,
    routine,
    scratch,
    select,
    share_range,
    splat,
    store_whole,
)
from nncore_backends.numba.machine.tape import launch
from nncore_backends.numba.ops.base import empty
from nncore_backends.numba.ops.byte_tiles import ROW_ITEMS, ByteRows
from nncore_backends.numba.ops.class_search import (
    ClassSearchKernels,
    Work,
    apply_boosts,
    begin_row,
    open_class,
    tasks_for_rows,
    work_for,
)
from nncore_backends.numba.ops.class_softmax import CLASS, COLUMN, PackedClasses, largest
from nncore_backends.numba.ops.functions import exp_negative
from nncore_spec import Array
from nncore_spec.scoring_layers import Boosts, ClassSoftmax


class Choice(NamedTuple):
    """The options of `class_sample`."""

    excluded: int
    power: float
    top_p: float


@routine
def _raise_to(weights: Array, log_probs: Array, count: int, shift: float, power: float) -> float:
    """weights ← (P / exp(shift))^power, in whole vectors. Return their sum."""
    total = 0.0
    for j in range(0, count, lanes(weights)):
        some = exp_negative((load_whole(log_probs, j) - shift) * power)
        store_whole(weights, j, some)
        total += lane_sum(some)
    return total


@inline
def _first_past(weights: Array, count: int, point: float) -> int:
    """The first place at which the running sum exceeds `point`, or else `count`."""
    for j in range(count):
        point -= item(weights, j)
        if point < 0:
            return j
    return count


@routine
def _is_in_nucleus(
    own: float,
    top: float,
    above: float,
    below: float,
    of_classes: Array,
    of_words: Array,
    row: ByteRows,
    layer: PackedClasses,
    choice: Choice,
) -> bool:
    """For a word of log probability `own`. Classes are opened until the bounds on the rest decide it.

    `of_classes` holds log P(class), and then its weight, which bounds the sum of its words' weights. Weights
    are relative to the log probability `top`. `above` and `below` are what boosts add on each side of `own`.
    """
    log_probs, bounds, words = of_classes[0], of_classes[1], of_words[0]
    odds = (1 - choice.top_p) / choice.top_p
    excluded_class, excluded_column = (
        layer.places[choice.excluded, CLASS],
        layer.places[choice.excluded, COLUMN],
    )
    perhaps_above = perhaps_below = 0.0
    for c in range(len(layer.sizes)):
        if log_probs[c] > own or c == excluded_class:
            perhaps_above += bounds[c]
        elif choice.power == 1:
            below += bounds[c]
        else:
            perhaps_below += bounds[c]
    for turn in range(len(layer.sizes) * (1 if choice.power == 1 else 2)):
        if (above + perhaps_above) * odds < below or above * odds >= below + perhaps_above + perhaps_below:
            break
        c, is_second_pass = turn % len(layer.sizes), turn >= len(layer.sizes)
        if (log_probs[c] > own or c == excluded_class) != is_second_pass:
            open_class(of_words, row, layer, c, float(log_probs[c]))
            if c == excluded_class:
                words[excluded_column] = -math.inf
            higher = lower = splat(words, 0)
            for j in range(0, layer.sizes[c], lanes(words)):
                some = load_whole(words, j)
                weights = exp_negative((some - top) * choice.power)
                higher, lower = (
                    higher + select(some > own, weights, 0),
                    lower + select(some > own, 0, weights),
                )
            above, below = above + lane_sum(higher), below + lane_sum(lower)
            perhaps_above -= 0 if is_second_pass else bounds[c]
            perhaps_below -= bounds[c] if is_second_pass else 0
    return bool(above * odds < below)


@inline
def _weight(log_prob: float, top: float, power: float) -> float:
    return math.exp((log_prob - top) * power)


@routine
def _weigh_choices(
    of_classes: Array, classes: int, of_boosts: Array, boosts: int, power: float
) -> tuple[float, float]:
    """of_classes[1] ← the classes' weights, and then the boosts'.

    Returns the log probability that they are relative to, and their sum.
    """
    top = float(largest(of_classes[0], classes))
    for j in range(boosts):
        top = max(top, of_boosts[1, j])
    total = _raise_to(of_classes[1], of_classes[0], classes, top, power)
    for j in range(boosts):
        added = _weight(of_boosts[1, j], top, power) - _weight(of_boosts[0, j], top, power)
        of_classes[1, classes + j], total = added, total + added
    return top, total


@routine
def _boosts_beside(
    own: float, top: float, of_boosts: Array, words: Array, choice: Choice
) -> tuple[float, float]:
    """The weight that boosts add above the log probability `own`, and the rest of what they add."""
    above = below = 0.0
    for j in range(len(words)):
        for stage in range(2 * (words[j] != choice.excluded)):
            change = _weight(of_boosts[stage, j], top, choice.power) * (1 if stage else -1)
            above += change if of_boosts[stage, j] > own else 0
            below += 0 if of_boosts[stage, j] > own else change
    return above, below


@kernel
def draw_words(
    task: int,
    tasks: int,
    out: Array,
    layer: PackedClasses,
    hidden: Array,
    fractions: Array,
    boosts: Boosts,
    choice: Choice,
    work: Work,
) -> None:
    row = ByteRows(scratch(layer.class_panels, (1, ROW_ITEMS)), scratch(hidden, (1,)))
    of_classes, of_words, classes = work.of_classes[2 * task :], work.of_words[2 * task :], len(layer.sizes)
    for i in share_range(task, tasks, len(out), 1):
        begin_row(of_classes, row, layer, hidden, i)
        of_boosts, boosted = work.of_boosts[2 * task :], boosts.words[i]
        count = apply_boosts(of_boosts, of_classes, of_words, row, layer, boosted, boosts.amounts[i])
        top, total = _weigh_choices(of_classes, classes, of_boosts, count, choice.power)
        c = _first_past(of_classes[1], classes + count, fractions[i, 0] * total)
        word, own = choice.excluded, 0.0
        if classes <= c < classes + count:
            word = boosted[c - classes]
        else:
            c = min(c, classes - 1)
            open_class(of_words, row, layer, c, 0.0)
            _raise_to(of_words[1], of_words[0], layer.sizes[c], 0.0, choice.power)
            column = _first_past(of_words[1], layer.sizes[c], float(fractions[i, 1]))
            if column < layer.sizes[c]:
                word = layer.word_in[layer.first_panels[c] * lanes(hidden) + column]
                own = float(of_words[0, column] + of_classes[0, c])
        if word != choice.excluded and choice.top_p < 1:
            for j in range(count):
                own = of_boosts[1, j] if boosted[j] == word and boosts.amounts[i, j] > 0 else own
            above, below = _boosts_beside(own, top, of_boosts, boosted[:count], choice)
            if not _is_in_nucleus(own, top, above, below, of_classes, of_words, row, layer, choice):
                word = choice.excluded
        out[i] = word


class ClassSamplingKernels(ClassSearchKernels):
    def class_sample(
        self,
        output: ClassSoftmax,
        hidden: Array,
        fractions: Array,
        excluded: int,
        power: float = 1.0,
        top_p: float = 1.0,
        boosts: Boosts | None = None,
    ) -> Array:
        boosts = self._checked_boosts(boosts, output, len(hidden))
        layer, tasks = self._packed_classes(output), tasks_for_rows(len(hidden))
        out = empty((len(hidden),), np.int64)
        choice = Choice(excluded, float(power), float(top_p))
        work = work_for(layer, tasks, boosts.words.shape[1])
        launch(draw_words, tasks, out, layer, hidden, fractions, boosts, choice, work)
        return out
