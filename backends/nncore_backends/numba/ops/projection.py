"""The output layer fused with its softmax.

The classes are cut into blocks and the batch into chunks. Logits are held transposed, (classes, batch), so
the weights are read in place and only the hidden layer, which is small, is packed. A block is exponentiated
against its own maxima while it is in the cache, and the blocks are merged afterwards. Scoring keeps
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
from nncore_backends.numba.ops.functions import EXP_COST, exp_negative, maximum
from nncore_backends.numba.ops.layers import finish_layer
from nncore_backends.numba.ops.losses import (
    LossKernels,
    logits_to_gradient,
    mean_of,
    penalised_loss,
    pick_log_probs,
)
from nncore_backends.numba.ops.reductions import column_sums, row_sum
from nncore_backends.numba.ops.tiles import multiply_panels, pack_panels
from nncore_spec import Array, Precision, ProjectionLoss

BLOCK = 96
CHUNK_BYTES = 1024
"""The most that a block holds for one class."""
PACKED_ROW_BYTES = 1536
"""How much of each of a block's weight rows is packed at once."""
MIN_CLASSES, MIN_ROWS = 1024, 4
"""Fewer classes give too few blocks for the threads, and fewer rows leave most of a vector unused."""
PLAIN_LOGITS = 1 << 19
"""How many logits scoring holds at once when it does not work in blocks."""
BLOCKS_PER_GROUP, MIN_GROUPS, MAX_GROUPS = 6, 8, 64
"""Each group adds up a part of the hidden layer's gradient. Their number must not depend on the threads."""


class SoftmaxStatistics(NamedTuple):
    """Each block's largest logit and Σ exp(logit − largest), (blocks, rows), and the target's, (rows,)."""

    maxima: Array
    totals: Array
    target_logit: Array


@kernel
def pack(task: int, tasks: int, panels: Array, b: Array) -> None:
    start, stop = share(task, tasks, ceil_divide(b.shape[1], lanes(b)), 1)
    pack_panels(panels[start:stop], b[:, start * lanes(b) : stop * lanes(b)])


@inline
def _exponentiate(powers: Array, maxima: Array, totals: Array, buffer: Array, bias: Array) -> None:
    """Add the bias to a block's products in `buffer` (classes + 1, rows), and fill the first three arrays.

    The spare row lets classes be taken in twos.
    """
    count, width = len(bias), lanes(buffer)
    for j in range(0, buffer.shape[1], width):
        top = splat(buffer, -math.inf)
        store_whole(buffer[count], j, top)
        for c in range(count):
            logits = load_whole(buffer[c], j) + bias[c]
            store_whole(buffer[c], j, logits)
            top = maximum(logits, top)
        store_whole(maxima, j, top)
        top, total = select(top == -math.inf, 0, top), splat(buffer, 0)  # Impossible classes add nothing.
        for c in range(0, count, 2):
            both = join(load_whole(buffer[c], j) - top, load_whole(buffer[c + 1], j) - top)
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
    statistics: SoftmaxStatistics,
    weight: Array,
    bias: Array,
    hidden_panels: Array,
    targets: Array,
) -> None:
    """Find each block's maxima, its sums of exp(logit − maximum), and the logits of the targets in it.

    The terms of those sums go to `powers` (blocks, panels, BLOCK, lanes), unless it has no panels.
    """
    maxima, totals, target_logit = statistics
    batch, width = len(targets), lanes(weight)
    panels = ceil_divide(batch, width)
    buffer = scratch(weight, (BLOCK + 1, (panels | 1) * width))[:, : panels * width]
    start, stop = share(task, tasks, len(weight), BLOCK)
    for first in range(start, stop, BLOCK):
        last, block = min(first + BLOCK, stop), first // BLOCK
        logits = buffer[: last - first]
        multiply_panels(logits, weight[first:last], hidden_panels, False, weight[last:stop][:BLOCK], False)
        _exponentiate(powers[block], maxima[block], totals[block], buffer, bias[first:last])
        for i in range(batch):
            if first <= targets[i] < last:
                target_logit[i] = logits[targets[i] - first, i]


@kernel
def merge_blocks(
    task: int, tasks: int, out: Array, statistics: SoftmaxStatistics, penalty: float, factor: float
) -> None:
    """out ← the sign of `factor` times each row's loss.

    Each block's maxima become the numbers that turn its powers into the logits' gradient times `factor`.
    """
    maxima, totals, target_logit = statistics
    start, stop = share(task, tasks, len(out), lanes(out))
    row = scratch(out, (2, lanes(out)))
    for j in range(start, stop, lanes(out)):
        top, total, lost = splat(out, -math.inf), splat(out, 0), splat(out, 0)
        for block in range(len(maxima)):
            top = maximum(top, load(maxima[block], j))
        for block in range(len(maxima)):
            relative = exp_negative(load(maxima[block], j) - top)
            store(maxima[block], j, relative)
            term = relative * load(totals[block], j) - lost  # Kahan's compensated sum.
            total, lost = total + term, (total + term) - total - term
        store(row[0], 0, top)
        store(row[1], 0, total)
        for i in range(min(lanes(out), stop - j)):
            loss, of_log_z = penalised_loss(
                float(target_logit[j + i]), float(row[0, i]), float(row[1, i]), penalty
            )
            out[j + i], row[1, i] = loss if factor > 0 else -loss, factor * of_log_z / row[1, i]
        for block in range(len(maxima)):
            store(maxima[block], j, load(maxima[block], j) * load(row[1], 0))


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
    buffer, columns = scratch(weight, (BLOCK, (count | 1) * width)), PACKED_ROW_BYTES // item_bytes(weight)
    panels = scratch(hidden_panels, (columns // width, items + 1, width))
    start, stop = share(group, groups, len(weight), BLOCK)
    for first in range(start, stop, BLOCK):
        last = min(first + BLOCK, stop)
        of_logits, block = buffer[: last - first, :batch], first // BLOCK
        for p in range(count):
            factor = load_whole(factors[block], p * width)
            for c in range(len(of_logits)):
                store_whole(of_logits[c], p * width, load_whole(powers[block, p, c], 0) * factor)
        for i in range(batch):
            if first <= targets[i] < last:
                of_logits[targets[i] - first, i] -= share_of_loss
        for c in range(len(of_logits)):
            of_bias[first + c] = row_sum(of_logits[c]) + (of_bias[first + c] if add else 0)
        for left in range(0, weight.shape[1], columns):
            part = slice(left, left + columns)
            rows, of_rows = weight[first:last, part], of_weight[first:last, part]
            multiply_panels(of_rows, of_logits, hidden_panels[left // width :], add, rows, False)
            pack_panels(panels, rows)
            is_last = left + columns >= weight.shape[1]
            upcoming = (of_weight[last:stop] if is_last else of_weight[first:, part.stop :])[:BLOCK, :columns]
            multiply_panels(of_hidden[group, :, part], of_logits.T, panels, first > start, upcoming, False)


class BlockedSoftmax:
    """One call's layer, and the buffers that its chunks use in turn. Panels have the type of `like`."""

    def __init__(self, hidden: Array, weight: Array, bias: Array, targets: Array, like: Array) -> None:
        self._hidden, self._targets, self._like = hidden, targets, like
        self._weight, self._bias = weight, bias
        batch, self._lanes = len(hidden), lanes_of(hidden)
        chunks = ceil_divide(batch, CHUNK_BYTES // hidden.itemsize)
        self._rows = ceil_divide(batch, chunks * self._lanes) * self._lanes
        self._chunks = [slice(start, start + self._rows) for start in range(0, batch, self._rows)]
        self._count = ceil_divide(len(weight), BLOCK)
        maxima, totals = empty((2, self._count, self._rows), hidden.dtype)
        self._statistics = SoftmaxStatistics(maxima, totals, empty((self._rows,), hidden.dtype))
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
        groups = power_of_two_below(min(max(self._count // BLOCKS_PER_GROUP, MIN_GROUPS), MAX_GROUPS))
        parts, by_width = empty((groups, self._rows, width), dtype), self._panels(self._rows, width)
        for chunk in self._chunks:
            hidden, targets = self._hidden[chunk], self._targets[chunk]
            self._forward(chunk, powers, penalty, 1 / batch)
            launch(pack, tasks_for(hidden.size, len(by_width)), by_width, hidden)
            gradients = parts[:, : len(hidden)], of_weight, of_bias
            inputs = (
                powers,
                self._statistics.maxima,
                self._weight,
                by_width,
                targets,
                1 / batch,
                chunk.start > 0,
            )
            launch(backpropagate_group, groups, gradients, *inputs)
            column_sums(as_rows(parts)[:, : hidden.size], flat(of_hidden[chunk]))
        return ProjectionLoss(mean_of(self._out), of_hidden, of_weight, of_bias)

    def _panels(self, depth: int, columns: int) -> Array:
        items = ceil_divide(depth, 2) if self._like.dtype == np.uint32 else depth
        return empty((ceil_divide(columns, self._lanes), items, self._lanes), self._like.dtype)

    def _forward(self, chunk: slice, powers: Array, penalty: float, factor: float) -> None:
        hidden, panels, statistics = self._hidden[chunk], self._by_batch, self._statistics
        launch(pack, tasks_for(hidden.size, len(panels)), panels, hidden.T)
        inputs = self._weight, self._bias, panels, self._targets[chunk]
        launch(exponentiate_blocks, min(self._count, 16 * POOL.threads), powers, statistics, *inputs)
        tasks = tasks_for(statistics.maxima.size * EXP_COST, len(panels))
        launch(merge_blocks, tasks, self._out[chunk], statistics, penalty, factor)


def _suits_blocks(hidden: Array, weight: Array) -> bool:
    return len(weight) >= MIN_CLASSES and len(hidden) >= MIN_ROWS and hidden.shape[1] > 0


class ProjectionKernels(LossKernels):
    def projection_log_probs(
        self, hidden: Array, weight: Array, bias: Array, targets: Array, precision: Precision = "float32"
    ) -> Array:
        self._require_range(targets, len(weight))
        if _suits_blocks(hidden, weight):
            return BlockedSoftmax(
                hidden, weight, bias, targets, self._operand_like(hidden, precision)
            ).log_probs()

        out, rows = empty(targets.shape, hidden.dtype), max(PLAIN_LOGITS // len(weight), MIN_ROWS)
        buffer = aligned_rows(min(rows, len(hidden)), len(weight), hidden.dtype)
        for chunk in (slice(start, start + rows) for start in range(0, len(hidden), rows)):
            logits = self._product(hidden[chunk], weight.T, precision, buffer[: len(out[chunk])])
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
            blocks = BlockedSoftmax(hidden, weight, bias, targets, self._operand_like(hidden, precision))
            return blocks.loss(float(penalty))

        losses, of_logits = empty(targets.shape, hidden.dtype), self.project(hidden, weight, bias, precision)
        launch(logits_to_gradient, row_tasks(of_logits), losses, of_logits, targets, float(penalty))
        return ProjectionLoss(
            mean_of(losses),
            self._product(of_logits, weight, precision),
            self._product(of_logits.T, hidden, precision),
            column_sums(of_logits),
        )
