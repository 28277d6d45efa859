"""The output layer fused with its softmax.

The classes are cut into blocks and the batch into chunks. Logits are held transposed, (classes, batch), so
the weights are read in place and only the hidden layer, which is small, is packed. A block is exponentiated
against its own maxima while it is in the cache, and the blocks are reconciled afterwards. Scoring keeps
no block, and training keeps those of one chunk.
"""

import math

import numpy as np

from nncore_backends.numba.machine.language import (
    ceil_divide,
    halves,
    inline,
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
from nncore_backends.numba.ops.arrays import add_to, column_sums, row_sum
from nncore_backends.numba.ops.base import aligned_rows, empty, empty_like, lanes_of, tasks_for
from nncore_backends.numba.ops.functions import at_least, exp_negative
from nncore_backends.numba.ops.layers import finish_layer
from nncore_backends.numba.ops.losses import LossKernels, logits_to_errors, mean_of, penalised, pick_log_probs
from nncore_backends.numba.ops.tiles import multiply_panels, pack_panels
from nncore_spec import Array, Precision, ProjectionLoss

BLOCK = 96
CHUNK_BYTES = 1024
"""The most that a block holds for one class."""
FEWEST_CLASSES, FEWEST_ROWS = 1024, 4
"""With fewer classes the blocks are too few to share out, and with fewer rows the lanes are too empty."""
PLAIN_LOGITS = 1 << 19
"""How many logits scoring holds at once when it does not work in blocks."""
BLOCKS_PER_GROUP, MAX_GROUPS = 6, 64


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
            upper, lower = halves(
                exp_negative(join(load_whole(room[c], j) - top, load_whole(room[c + 1], j) - top))
            )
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
    summary: tuple[Array, Array, Array],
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
        multiply_panels(logits, weight[first:last], hidden_panels, False, weight[last:stop][:BLOCK])
        _exponentiate(powers[block], tops[block], totals[block], room, bias[first:last])
        for i in range(batch):
            if first <= targets[i] < last:
                own[i] = logits[targets[i] - first, i]


@kernel
def reconcile(
    task: int, tasks: int, out: Array, summary: tuple[Array, Array, Array], penalty: float, weight: float
) -> None:
    """out ← the sign of `weight` times each row's loss.

    Each block's maxima are replaced by the factors that turn its powers into errors times `weight`.
    """
    tops, totals, own = summary
    start, stop = share(task, tasks, len(out), lanes(out))
    row = scratch(out, (2, lanes(out)))
    for j in range(start, stop, lanes(out)):
        top, total, lost = splat(out, -math.inf), splat(out, 0), splat(out, 0)
        for block in range(len(tops)):
            top = at_least(top, load(tops[block], j))
        for block in range(len(tops)):
            factor = exp_negative(load(tops[block], j) - top)
            store(tops[block], j, factor)
            term = factor * load(totals[block], j) - lost  # Kahan's compensated sum.
            total, lost = total + term, (total + term) - total - term
        store(row[0], 0, top)
        store(row[1], 0, total)
        for i in range(min(lanes(out), stop - j)):
            loss, slope = penalised(float(own[j + i]), float(row[0, i]), float(row[1, i]), penalty)
            out[j + i], row[1, i] = loss if weight > 0 else -loss, weight * slope / row[1, i]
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
    """A group of blocks' rows of the layer's gradients, and its part of the hidden layer's, transposed."""
    of_hidden, of_weight, of_bias = gradients
    batch, width = len(targets), lanes(weight)
    room = scratch(weight, (BLOCK, (ceil_divide(batch, width) | 1) * width))
    panels = scratch(
        hidden_panels, (ceil_divide(batch, width), BLOCK // numbers_per_item(hidden_panels) + 1, width)
    )
    start, stop = share(group, groups, len(weight), BLOCK)
    for first in range(start, stop, BLOCK):
        last = min(first + BLOCK, stop)
        errors, block = room[: last - first, :batch], first // BLOCK
        for p in range(len(panels)):
            factor = load_whole(factors[block], p * width)
            for c in range(len(errors)):
                store_whole(errors[c], p * width, load_whole(powers[block, p, c], 0) * factor)
        for i in range(batch):
            if first <= targets[i] < last:
                errors[targets[i] - first, i] -= share_of_loss
        for c in range(len(errors)):
            of_bias[first + c] = row_sum(errors[c]) + (of_bias[first + c] if add else 0)
        multiply_panels(of_weight[first:last], errors, hidden_panels, add, weight[first:last])
        pack_panels(panels, errors)
        multiply_panels(
            of_hidden[group], weight[first:last].T, panels, first > start, of_weight[last:stop][:BLOCK]
        )


@kernel
def sum_and_transpose(task: int, tasks: int, out: Array, parts: Array) -> None:
    """out (batch, width) ← the sum of parts (groups, width, batch)."""
    start, stop = share(task, tasks, out.shape[1], lanes(out))
    for k in range(start, stop):
        for group in range(1, len(parts)):
            add_to(parts[0, k], parts[group, k])
    for left in range(start, stop, lanes(out)):
        for i in range(len(out)):
            for k in range(left, min(left + lanes(out), stop)):
                out[i, k] = parts[0, k, i]


class Blocks:
    """The buffers that the chunks of one call use in turn."""

    def __init__(self, hidden: Array, weight: Array, bias: Array, like: Array, keeps_powers: bool) -> None:
        self.weight, self.bias, self.like = weight, bias, like
        (batch, width), lanes = hidden.shape, lanes_of(hidden)
        chunks = ceil_divide(batch, CHUNK_BYTES // hidden.itemsize)
        self.rows = ceil_divide(batch, chunks * lanes) * lanes
        self.chunks = [slice(start, start + self.rows) for start in range(0, batch, self.rows)]
        self.count = ceil_divide(len(weight), BLOCK)
        self.powers = empty(
            (self.count, self.rows // lanes if keeps_powers else 0, BLOCK, lanes), hidden.dtype
        )
        self.tops, self.totals = empty((2, self.count, self.rows), hidden.dtype)
        self._own = empty((self.rows,), hidden.dtype)
        self._panels = self.panels_for(width, self.rows)

    def panels_for(self, depth: int, columns: int) -> Array:
        lanes, items = lanes_of(self.like), depth
        if self.like.dtype == np.uint32:
            items = ceil_divide(depth, 2)
        return empty((ceil_divide(columns, lanes), items, lanes), self.like.dtype)

    def forward(self, out: Array, hidden: Array, targets: Array, penalty: float, weight: float) -> None:
        """One chunk's losses, as `reconcile` gives them."""
        summary = self.tops, self.totals, self._own
        launch(pack, tasks_for(hidden.size, len(self._panels)), self._panels, hidden.T)
        launch(
            exponentiate_blocks,
            min(self.count, 16 * POOL.threads),
            self.powers,
            summary,
            self.weight,
            self.bias,
            self._panels,
            targets,
        )
        launch(reconcile, tasks_for(4 * self.tops.size, len(self._panels)), out, summary, penalty, weight)


def _suits_blocks(hidden: Array, weight: Array) -> bool:
    return len(weight) >= FEWEST_CLASSES and len(hidden) >= FEWEST_ROWS and hidden.shape[1] > 0


class ProjectionKernels(LossKernels):
    def projection_log_probs(
        self, hidden: Array, weight: Array, bias: Array, targets: Array, precision: Precision = "float32"
    ) -> Array:
        self._require_range(targets, len(weight))
        out = empty(targets.shape, hidden.dtype)
        if _suits_blocks(hidden, weight):
            blocks = Blocks(hidden, weight, bias, self._operand_like(hidden, precision), keeps_powers=False)
            for chunk in blocks.chunks:
                blocks.forward(out[chunk], hidden[chunk], targets[chunk], 0.0, -1.0)
            return out

        rows = max(PLAIN_LOGITS // len(weight), FEWEST_ROWS)
        room = aligned_rows(min(rows, len(hidden)), len(weight), hidden.dtype)
        for chunk in (slice(start, start + rows) for start in range(0, len(hidden), rows)):
            logits = self._product(hidden[chunk], weight.T, precision, room[: len(out[chunk])])
            launch(
                pick_log_probs, row_tasks(logits), out[chunk], finish_layer(logits, bias), targets[chunk], 1.0
            )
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
        losses = empty(targets.shape, hidden.dtype)
        gradients = self._train_in_blocks if _suits_blocks(hidden, weight) else self._train_plainly
        of_hidden, of_weight, of_bias = gradients(
            losses, hidden, weight, bias, targets, float(penalty), precision
        )
        return ProjectionLoss(mean_of(losses), of_hidden, of_weight, of_bias)

    def _train_plainly(
        self,
        losses: Array,
        hidden: Array,
        weight: Array,
        bias: Array,
        targets: Array,
        penalty: float,
        precision: Precision,
    ) -> tuple[Array, Array, Array]:
        errors = self.project(hidden, weight, bias, precision)
        launch(logits_to_errors, row_tasks(errors), losses, errors, targets, penalty)
        return (
            self._product(errors, weight, precision),
            self._product(errors.T, hidden, precision),
            column_sums(errors),
        )

    def _train_in_blocks(
        self,
        losses: Array,
        hidden: Array,
        weight: Array,
        bias: Array,
        targets: Array,
        penalty: float,
        precision: Precision,
    ) -> tuple[Array, Array, Array]:
        batch, width = hidden.shape
        of_hidden, of_weight, of_bias = map(empty_like, (hidden, weight, bias))
        blocks = Blocks(hidden, weight, bias, self._operand_like(hidden, precision), keeps_powers=True)
        groups = min(
            1 << (max(min(blocks.count // 2, 8), blocks.count // BLOCKS_PER_GROUP).bit_length() - 1),
            MAX_GROUPS,
        )
        parts, panels = (
            empty((groups, width, blocks.rows), hidden.dtype),
            blocks.panels_for(blocks.rows, width),
        )
        for chunk in blocks.chunks:
            blocks.forward(losses[chunk], hidden[chunk], targets[chunk], penalty, 1 / batch)
            launch(pack, tasks_for(hidden[chunk].size, len(panels)), panels, hidden[chunk])
            gradients = parts[:, :, : len(hidden[chunk])], of_weight, of_bias
            inputs = blocks.powers, blocks.tops, weight, panels, targets[chunk], 1 / batch, chunk.start > 0
            launch(backpropagate_group, groups, gradients, *inputs)
            launch(sum_and_transpose, tasks_for(parts.size, len(panels)), of_hidden[chunk], gradients[0])
        return of_hidden, of_weight, of_bias
