"""The output layer fused with its softmax.

The classes are cut into blocks and the batch into chunks. Logits are held transposed, (classes, batch), so
the weights are read in place and only the hidden layer, which is small, is packed. A block is exponentiated
against its own maxima while it is in the cache, and the blocks are reconciled afterwards. Scoring keeps
no block, and training keeps those of one chunk.
"""

import math
from typing import NamedTuple

import numpy as np

from nncore_backends.numba.machine.language import (
    ceil_divide,
    halves,
    inline,
    item_bytes,
    join,
    kernel,
    lanes,
    load,
    load_whole,
    numbers_per_item,
    scratch,
    select,
    share,
    splat,
    store,
    store_whole,
)
from nncore_backends.numba.machine.pool import POOL
from nncore_backends.numba.machine.tape import launch
from nncore_backends.numba.ops.activations import row_tasks
from nncore_backends.numba.ops.base import (
    aligned_rows,
    as_rows,
    empty,
    empty_like,
    flat,
    lanes_of,
    power_of_two_below,
    tasks_for,
)
from nncore_backends.numba.ops.functions import EXP_COST, at_least, exp_negative
from nncore_backends.numba.ops.layers import finish_layer
from nncore_backends.numba.ops.losses import LossKernels, logits_to_errors, mean_of, penalised, pick_log_probs
from nncore_backends.numba.ops.reductions import column_sums, row_sum
from nncore_backends.numba.ops.tiles import multiply_panels, pack_panels
from nncore_spec import Array, Precision, ProjectionLoss

BLOCK = 96
CHUNK_BYTES = 1024
"""The most that a block holds for one class."""
PACKED_ROW_BYTES = 1536
"""How much of each of a block's weight rows is packed at once."""
FEWEST_CLASSES, FEWEST_ROWS = 1024, 4
"""With fewer classes the blocks are too few to share out, and with fewer rows the lanes are too empty."""
PLAIN_LOGITS = 1 << 19
"""How many logits scoring holds at once when it does not work in blocks."""
BLOCKS_PER_GROUP, FEWEST_GROUPS, MAX_GROUPS = 6, 8, 64
"""Each group adds up a part of the hidden layer's gradient. Their number must not depend on the threads."""


class Summary(NamedTuple):
    """For each row of a chunk: each block's largest logit and its sum of powers, and the target's logit."""

    tops: Array
    totals: Array
    own: Array


@kernel
def pack(task: int, tasks: int, panels: Array, b: Array) -> None:
    start, stop = share(task, tasks, ceil_divide(b.shape[1], lanes(b)), 1)
    pack_panels(panels[start:stop], b[:, start * lanes(b) : stop * lanes(b)])


@inline
def _exponentiate(powers: Array, tops: Array, totals: Array, room: Array, bias: Array) -> None:
    """`room` holds a block's products, and has a row to spare so that classes can be taken in twos."""
    count, width = len(bias), lanes(room)
    for j in range(0, room.shape[1], width):
        top = splat(room, -math.inf)
        store_whole(room[count], j, top)
        for c in range(count):
            logits = load_whole(room[c], j) + bias[c]
            store_whole(room[c], j, logits)
            top = at_least(logits, top)
        store_whole(tops, j, top)
        top, total = select(top == -math.inf, 0, top), splat(room, 0)  # Impossible classes add nothing.
        for c in range(0, count, 2):
            both = join(load_whole(room[c], j) - top, load_whole(room[c + 1], j) - top)
            upper, lower = halves(exp_negative(both))
            total += upper + lower
            if len(powers):
                store_whole(powers[j // width, c], 0, upper)
                store_whole(powers[j // width, c + 1], 0, lower)
        store_whole(totals, j, total)


@kernel
def exponentiate_blocks(
    task: int,
    tasks: int,
    powers: Array,
    summary: Summary,
    weight: Array,
    bias: Array,
    hidden_panels: Array,
    targets: Array,
) -> None:
    """Find each block's maxima, its sums of exp(logit − maximum), and the logits of the targets in it.

    The terms of those sums go to `powers` (blocks, panels, BLOCK, lanes), unless it has no panels.
    """
    tops, totals, own = summary
    batch, width = len(targets), lanes(weight)
    panels = ceil_divide(batch, width)
    room = scratch(weight, (BLOCK + 1, (panels | 1) * width))[:, : panels * width]
    start, stop = share(task, tasks, len(weight), BLOCK)
    for first in range(start, stop, BLOCK):
        last, block = min(first + BLOCK, stop), first // BLOCK
        logits = room[: last - first]
        multiply_panels(logits, weight[first:last], hidden_panels, False, weight[last:stop][:BLOCK], False)
        _exponentiate(powers[block], tops[block], totals[block], room, bias[first:last])
        for i in range(batch):
            if first <= targets[i] < last:
                own[i] = logits[targets[i] - first, i]


@kernel
def reconcile(task: int, tasks: int, out: Array, summary: Summary, penalty: float, factor: float) -> None:
    """out ← the sign of `factor` times each row's loss.

    Each block's maxima are replaced by the numbers that turn its powers into errors times `factor`.
    """
    tops, totals, own = summary
    start, stop = share(task, tasks, len(out), lanes(out))
    row = scratch(out, (2, lanes(out)))
    for j in range(start, stop, lanes(out)):
        top, total, lost = splat(out, -math.inf), splat(out, 0), splat(out, 0)
        for block in range(len(tops)):
            top = at_least(top, load(tops[block], j))
        for block in range(len(tops)):
            relative = exp_negative(load(tops[block], j) - top)
            store(tops[block], j, relative)
            term = relative * load(totals[block], j) - lost  # Kahan's compensated sum.
            total, lost = total + term, (total + term) - total - term
        store(row[0], 0, top)
        store(row[1], 0, total)
        for i in range(min(lanes(out), stop - j)):
            loss, slope = penalised(float(own[j + i]), float(row[0, i]), float(row[1, i]), penalty)
            out[j + i], row[1, i] = loss if factor > 0 else -loss, factor * slope / row[1, i]
        for block in range(len(tops)):
            store(tops[block], j, load(tops[block], j) * load(row[1], 0))


@kernel
def backpropagate_group(
    group: int,
    groups: int,
    gradients: tuple[Array, Array, Array],
    powers: Array,
    factors: Array,
    weight: Array,
    hidden_panels: Array,
    targets: Array,
    share_of_loss: float,
    add: bool,
) -> None:
    """A group of blocks' rows of the layer's gradients, and its part of the hidden layer's."""
    of_hidden, of_weight, of_bias = gradients
    batch, width = len(targets), lanes(weight)
    count, items = ceil_divide(batch, width), BLOCK // numbers_per_item(hidden_panels)
    room, columns = scratch(weight, (BLOCK, (count | 1) * width)), PACKED_ROW_BYTES // item_bytes(weight)
    panels = scratch(hidden_panels, (columns // width, items + 1, width))
    start, stop = share(group, groups, len(weight), BLOCK)
    for first in range(start, stop, BLOCK):
        last = min(first + BLOCK, stop)
        errors, block = room[: last - first, :batch], first // BLOCK
        for p in range(count):
            factor = load_whole(factors[block], p * width)
            for c in range(len(errors)):
                store_whole(errors[c], p * width, load_whole(powers[block, p, c], 0) * factor)
        for i in range(batch):
            if first <= targets[i] < last:
                errors[targets[i] - first, i] -= share_of_loss
        for c in range(len(errors)):
            of_bias[first + c] = row_sum(errors[c]) + (of_bias[first + c] if add else 0)
        for left in range(0, weight.shape[1], columns):
            part = slice(left, left + columns)
            rows, of_rows = weight[first:last, part], of_weight[first:last, part]
            multiply_panels(of_rows, errors, hidden_panels[left // width :], add, rows, False)
            pack_panels(panels, rows)
            is_last = left + columns >= weight.shape[1]
            coming = (of_weight[last:stop] if is_last else of_weight[first:, part.stop :])[:BLOCK, :columns]
            multiply_panels(of_hidden[group, :, part], errors.T, panels, first > start, coming, False)


class Blocks:
    """One call's layer, and the buffers that its chunks use in turn. Panels have the type of `like`."""

    def __init__(self, hidden: Array, weight: Array, bias: Array, targets: Array, like: Array) -> None:
        self._hidden, self._targets, self._like = hidden, targets, like
        self._weight, self._bias = weight, bias
        batch, self._lanes = len(hidden), lanes_of(hidden)
        chunks = ceil_divide(batch, CHUNK_BYTES // hidden.itemsize)
        self._rows = ceil_divide(batch, chunks * self._lanes) * self._lanes
        self._chunks = [slice(start, start + self._rows) for start in range(0, batch, self._rows)]
        self._count = ceil_divide(len(weight), BLOCK)
        tops, totals = empty((2, self._count, self._rows), hidden.dtype)
        self._summary = Summary(tops, totals, empty((self._rows,), hidden.dtype))
        self._by_batch = self._panels(hidden.shape[1], self._rows)
        self._out = empty((batch,), hidden.dtype)

    def log_probs(self) -> Array:
        no_powers = empty((self._count, 0, BLOCK, self._lanes), self._out.dtype)
        for chunk in self._chunks:
            self._forward(chunk, no_powers, 0.0, -1.0)
        return self._out

    def loss(self, penalty: float) -> ProjectionLoss:
        (batch, width), dtype = self._hidden.shape, self._out.dtype
        of_hidden, of_weight, of_bias = map(empty_like, (self._hidden, self._weight, self._bias))
        powers = empty((self._count, self._rows // self._lanes, BLOCK, self._lanes), dtype)
        groups = power_of_two_below(min(max(self._count // BLOCKS_PER_GROUP, FEWEST_GROUPS), MAX_GROUPS))
        parts, by_width = empty((groups, self._rows, width), dtype), self._panels(self._rows, width)
        for chunk in self._chunks:
            hidden, targets = self._hidden[chunk], self._targets[chunk]
            self._forward(chunk, powers, penalty, 1 / batch)
            launch(pack, tasks_for(hidden.size, len(by_width)), by_width, hidden)
            gradients = parts[:, : len(hidden)], of_weight, of_bias
            inputs = powers, self._summary.tops, self._weight, by_width, targets, 1 / batch, chunk.start > 0
            launch(backpropagate_group, groups, gradients, *inputs)
            column_sums(as_rows(parts)[:, : hidden.size], flat(of_hidden[chunk]))
        return ProjectionLoss(mean_of(self._out), of_hidden, of_weight, of_bias)

    def _panels(self, depth: int, columns: int) -> Array:
        items = ceil_divide(depth, 2) if self._like.dtype == np.uint32 else depth
        return empty((ceil_divide(columns, self._lanes), items, self._lanes), self._like.dtype)

    def _forward(self, chunk: slice, powers: Array, penalty: float, factor: float) -> None:
        hidden, panels, summary = self._hidden[chunk], self._by_batch, self._summary
        launch(pack, tasks_for(hidden.size, len(panels)), panels, hidden.T)
        inputs = self._weight, self._bias, panels, self._targets[chunk]
        launch(exponentiate_blocks, min(self._count, 16 * POOL.threads), powers, summary, *inputs)
        tasks = tasks_for(summary.tops.size * EXP_COST, len(panels))
        launch(reconcile, tasks, self._out[chunk], summary, penalty, factor)


def _suits_blocks(hidden: Array, weight: Array) -> bool:
    return len(weight) >= FEWEST_CLASSES and len(hidden) >= FEWEST_ROWS and hidden.shape[1] > 0


class ProjectionKernels(LossKernels):
    def projection_log_probs(
        self, hidden: Array, weight: Array, bias: Array, targets: Array, precision: Precision = "float32"
    ) -> Array:
        self._require_range(targets, len(weight))
        if _suits_blocks(hidden, weight):
            return Blocks(hidden, weight, bias, targets, self._operand_like(hidden, precision)).log_probs()

        out, rows = empty(targets.shape, hidden.dtype), max(PLAIN_LOGITS // len(weight), FEWEST_ROWS)
        room = aligned_rows(min(rows, len(hidden)), len(weight), hidden.dtype)
        for chunk in (slice(start, start + rows) for start in range(0, len(hidden), rows)):
            logits = self._product(hidden[chunk], weight.T, precision, room[: len(out[chunk])])
            finish_layer(logits, bias)
            launch(pick_log_probs, row_tasks(logits), out[chunk], logits, targets[chunk], 1.0)
        return out

    def projection_loss(
        self,
        hidden: Array,
        weight: Array,
        bias: Array,
        targets: Array,
        penalty: float = 0.0,
        precision: Precision = "float32",
    ) -> ProjectionLoss:
        self._require_range(targets, len(weight))
        if _suits_blocks(hidden, weight):
            blocks = Blocks(hidden, weight, bias, targets, self._operand_like(hidden, precision))
            return blocks.loss(float(penalty))

        losses, errors = empty(targets.shape, hidden.dtype), self.project(hidden, weight, bias, precision)
        launch(logits_to_errors, row_tasks(errors), losses, errors, targets, float(penalty))
        return ProjectionLoss(
            mean_of(losses),
            self._product(errors, weight, precision),
            self._product(errors.T, hidden, precision),
            column_sums(errors),
        )
