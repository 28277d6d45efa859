"""Softmax, the losses, and the output layer fused with its loss.

Where tensor cores are far faster than float32 arithmetic, a large float32 output layer uses them all the
same. A float32 is exactly the sum of three bfloat16 pieces, x₀ + x₁ + x₂, each 2⁻⁸ the size of the one
before. Of the nine products of two such sums, the six with i + j ≤ 2 give x·y to float32's own precision.
"""

from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

from nncore_backends.cupy.device import ceil_div, cells, team_size
from nncore_backends.cupy.products import TILE, Packing, ProductKernels
from nncore_backends.cupy.sources import BFLOAT16
from nncore_spec import Array, Precision, ProjectionLoss, RowGradient

HELD_PER_THREAD = 5 * 4
"""How many logits a thread of the softmax kernels keeps in registers."""
LOGIT_BYTES = 192 << 20
"""A batch whose logits would need more than this is taken a few rows at a time."""
SPLIT_FROM = 1 << 28
"""The number of multiplications from which splitting float32 pays."""
HIDDEN_PIECES = (2, 1, 0, 1, 0, 0)
WEIGHT_PIECES = (0, 1, 2, 0, 1, 0)
"""Side by side, these pair up as the six products, smallest first."""
PARTNERS = ((0, 3), (3, 5), (5, 6))
"""The segments of either that pieces 0, 1 and 2 of a third matrix multiply."""


class Answer(IntEnum):
    LOG_SUM_EXP = 0
    LOG_PROBABILITIES = 1
    PROBABILITIES = 2
    TARGET_LOSS = 3
    TARGET_LOG_PROBABILITY = 4
    LOSS_GRADIENT = 5


class OutputLayer(NamedTuple):
    """The operands of hWᵀ. `planes` is 3 if they are split, and 1 otherwise."""

    hidden: Array
    weight: Array
    planes: int


class LossKernels(ProductKernels):
    def logsumexp(self, x: Array) -> Array:
        return self._softmax(Answer.LOG_SUM_EXP, x, self._like(x, len(x)))

    def log_softmax(self, x: Array) -> Array:
        return self._softmax(Answer.LOG_PROBABILITIES, x, self._like(x))

    def softmax(self, x: Array) -> Array:
        return self._softmax(Answer.PROBABILITIES, x, self._like(x))

    def cross_entropy(self, logits: Array, targets: Array) -> Array:
        return self._softmax(Answer.TARGET_LOSS, logits, self._like(logits, len(logits)), targets)

    def cross_entropy_backward(self, gradient: Array, logits: Array, targets: Array) -> Array:
        return self._softmax(Answer.LOSS_GRADIENT, logits, self._like(logits), targets, gradient)

    def binary_cross_entropy(self, logits: Array, targets: Array) -> Array:
        return self._binary_loss(logits, targets, None)

    def binary_cross_entropy_backward(self, gradient: Array, logits: Array, targets: Array) -> Array:
        return self._binary_loss(logits, targets, gradient)

    def projection_log_probs(
        self, hidden: Array, weight: Array, bias: Array, targets: Array, precision: Precision = "float32"
    ) -> Array:
        out = self._like(hidden, len(hidden))
        for rows, logits in self._logits(self._output_layer(hidden, weight, precision)):
            self._softmax(Answer.TARGET_LOG_PROBABILITY, logits, out[rows], targets[rows], bias=bias)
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
        layer = self._output_layer(hidden, weight, precision)
        loss, delta = self._loss_and_delta(layer, self._pad_bias(layer, bias), targets, penalty, len(bias))
        of_hidden, of_weight, of_bias = self._like(hidden), self._like(weight), self._like(bias)
        self._unpack(self._delta_product(delta, layer.weight, transpose=False), of_hidden)
        self._unpack(self._delta_product(delta, layer.hidden, transpose=True), of_weight, of_bias)
        return ProjectionLoss(loss, of_hidden, of_weight, of_bias)

    def sampled_projection_loss(
        self,
        hidden: Array,
        weight: Array,
        bias: Array,
        targets: Array,
        samples: Array,
        log_inclusion: Array,
        penalty: float = 0.0,
        precision: Precision = "float32",
    ) -> ProjectionLoss:
        (batch, width), classes = hidden.shape, len(weight)
        rows = self.concatenate([targets, samples], 0)
        of_hidden, of_weight, of_bias = (
            self._like(hidden),
            self._like(weight, len(rows), width),
            self._like(bias, len(rows)),
        )
        own = self._like(bias, batch)
        self.gpu.run_blocks(
            "target_logits",
            batch,
            team_size(cells(1, width)),
            hidden,
            width,
            weight,
            bias,
            classes,
            targets,
            own,
        )
        layer = self._output_layer(hidden, weight, precision, samples)
        corrected = self._pad_bias(layer, bias, samples, log_inclusion)
        loss, delta = self._loss_and_delta(layer, corrected, targets, penalty, classes, samples, own)

        self._unpack(self._delta_product(delta, layer.weight, transpose=False), of_hidden)
        threads = cells(batch, width)
        self.gpu.run(
            "add_scaled_rows", threads, of_hidden, own, weight, classes, targets, batch, width, of_hidden
        )
        self.gpu.run("add_scaled_rows", threads, None, own, hidden, batch, None, batch, width, of_weight)
        self.assign(of_bias[:batch], own)
        self._unpack(
            self._delta_product(delta, layer.hidden, transpose=True), of_weight[batch:], of_bias[batch:]
        )
        return ProjectionLoss(
            loss, of_hidden, RowGradient(rows, of_weight, classes), RowGradient(rows, of_bias, classes)
        )

    def _softmax(
        self,
        answer: Answer,
        logits: Array,
        out: Array,
        targets: Array | None = None,
        gradient: Array | None = None,
        bias: Array | None = None,
    ) -> Array:
        """With a bias, the columns of `logits` beyond its length are padding."""
        rows, stride = logits.shape
        width = stride if bias is None else len(bias)
        inputs = (logits, stride, width, bias, targets, gradient)
        self.gpu.run_blocks("softmax_rows", rows, _row_team(width), *inputs, answer, out)
        return out

    def _binary_loss(self, logits: Array, targets: Array, gradient: Array | None) -> Array:
        out = self._like(logits)
        self.gpu.run("binary_loss", out.size, logits, targets, gradient, out.size, out)
        return out

    def _output_layer(
        self, hidden: Array, weight: Array, precision: Precision, samples: Array | None = None
    ) -> OutputLayer:
        count, dtype = len(weight if samples is None else samples), self._operand_dtype(hidden, precision)
        splits = dtype == "float32" and self.gpu.splits_float32 and hidden.size * count >= SPLIT_FROM
        if splits:
            packings = Packing(BFLOAT16, 1, HIDDEN_PIECES), Packing(BFLOAT16, 0, WEIGHT_PIECES)
        else:
            packings = Packing(dtype, 1), Packing(dtype, 0)
        packed_weight = self._pack(weight, packings[1], ceil_div(count, TILE) * TILE, samples)
        return OutputLayer(self._pack(hidden, packings[0], len(hidden)), packed_weight, 3 if splits else 1)

    def _pad_bias(
        self,
        layer: OutputLayer,
        bias: Array,
        samples: Array | None = None,
        log_inclusion: Array | None = None,
    ) -> Array:
        out, count = self._like(bias, len(layer.weight)), len(bias if samples is None else samples)
        self.gpu.run("pad_bias", len(out), bias, len(bias), samples, log_inclusion, count, out, len(out))
        return out

    def _logits(self, layer: OutputLayer) -> Iterator[tuple[slice, Array]]:
        """Stretches of the batch with their logits, without the bias. Each overwrites the one before."""
        batch, width = len(layer.hidden), len(layer.weight)
        if not batch:
            return
        stretch = ceil_div(batch, ceil_div(4 * batch * width, LOGIT_BYTES))
        buffer = self._sums(layer.hidden, stretch, width)
        for start in range(0, batch, stretch):
            hidden = layer.hidden[start : start + stretch]
            logits = buffer[: len(hidden)]
            self._multiply(hidden, layer.weight, logits[None], transpose_b=True)
            yield slice(start, start + stretch), logits

    def _loss_and_delta(
        self,
        layer: OutputLayer,
        bias: Array,
        targets: Array,
        penalty: float,
        classes: int,
        samples: Array | None = None,
        own: Array = None,
    ) -> tuple[Array, Array]:
        """The mean loss, and the pieces of its gradient by the logits, as (planes, batch, padded classes).

        With samples, `own` holds the targets' logits, and is left holding their gradients.
        """
        batch, width = len(targets), len(bias)
        losses, loss = self._like(bias, batch), self.gpu.empty((), bias.dtype)
        delta = self._like(layer.hidden, layer.planes, batch, width)
        for rows, logits in self._logits(layer):
            inputs = (logits, bias, width, targets[rows], penalty, 1 / batch)
            outputs = (losses[rows], delta[0, rows], layer.planes, batch * width)
            kernel, *rest = (
                ("softmax_loss", classes)
                if samples is None
                else ("sampled_loss", samples, len(samples), own[rows])
            )
            self.gpu.run_blocks(str(kernel), len(logits), _row_team(width), *inputs, *outputs, *rest)
        self.gpu.run_blocks("mean", 1, team_size(batch), losses, batch, loss)
        return loss, delta

    def _delta_product(self, delta: Array, operand: Array, transpose: bool) -> Array:
        """δ, or δᵀ, times one of the layer's operands."""
        if len(delta) == 1:
            return self._product(delta[0], operand, transpose)
        rows, (depth, columns) = delta.shape[2 if transpose else 1], operand.shape
        width = columns // len(WEIGHT_PIECES)
        out = self._sums(operand, self._parts(rows, width, depth), rows, columns)
        for plane, (first, last) in enumerate(PARTNERS):
            segments = slice(first * width, last * width)
            self._multiply(delta[plane], operand[:, segments], out[:, :, segments], transpose)
        return out


def _row_team(width: int) -> int:
    """Enough threads to hold a row of logits. A short row is spread more thinly, to finish sooner."""
    return max(team_size(ceil_div(width, HELD_PER_THREAD)), team_size(cells(1, width), 128))
