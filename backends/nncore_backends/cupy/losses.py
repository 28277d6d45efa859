"""Softmax, the losses, and the output layer fused with its loss."""

from collections.abc import Callable
from enum import IntEnum
from typing import Any

from nncore_backends.cupy.arithmetic import ArithmeticKernels
from nncore_backends.cupy.device import block_size, ceil_div, cells
from nncore_backends.cupy.output_layer import OutputLayer, OutputLayerKernels
from nncore_spec import Array, Precision, ProjectionLoss, RowGradient

HELD_PER_THREAD = 8 * 4
"""How many logits a thread of the softmax kernels keeps in registers."""


class Answer(IntEnum):
    LOG_SUM_EXP = 0
    LOG_PROBABILITIES = 1
    PROBABILITIES = 2
    TARGET_LOSS = 3
    TARGET_LOG_PROBABILITY = 4
    LOSS_GRADIENT = 5


class LossKernels(OutputLayerKernels, ArithmeticKernels):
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
        if self.gpu.is_recording and len(hidden) <= hidden.shape[1]:
            # A recording keeps its temporary arrays, and a packed copy of the weights would be the largest.
            logits = self.matmul(hidden, weight, transpose_b=True, precision=precision)
            return self._softmax(Answer.TARGET_LOG_PROBABILITY, logits, out, targets, bias=bias)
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
        loss, delta = self._loss_and_delta(
            "softmax_loss", layer, self._pad_bias(layer, bias), targets, penalty, lambda _: (len(bias),)
        )
        gradients = self._like(hidden), self._like(weight), self._like(bias)
        self._layer_gradients(layer, delta, *gradients)
        return ProjectionLoss(loss, *gradients)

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
        own, of_targets = self._like(bias, batch), self._like(bias, batch)
        lookup = (hidden, width, weight, bias, classes, targets)
        self.gpu.run_blocks("target_logits", batch, block_size(cells(1, width)), *lookup, own)
        layer = self._output_layer(hidden, weight, precision, samples)
        loss, delta = self._loss_and_delta(
            "sampled_loss",
            layer,
            self._pad_bias(layer, bias, samples, log_inclusion),
            targets,
            penalty,
            lambda rows: (samples, len(samples), own[rows], of_targets[rows]),
        )

        rows = self.concatenate([targets, samples], 0)
        of_hidden, of_weight, of_bias = (
            self._like(hidden),
            self._like(weight, len(rows), width),
            self._like(bias, len(rows)),
        )
        self.assign(of_bias[:batch], of_targets)
        self._add_scaled_rows(None, of_targets, hidden, None, of_weight[:batch])
        self._layer_gradients(layer, delta, of_hidden, of_weight[batch:], of_bias[batch:])
        self._add_scaled_rows(of_hidden, of_targets, weight, targets, of_hidden)
        return ProjectionLoss(
            loss, of_hidden, *(RowGradient(rows, values, classes) for values in (of_weight, of_bias))
        )

    def _add_scaled_rows(
        self, base: Array | None, scales: Array, table: Array, rows: Array | None, out: Array
    ) -> None:
        self.gpu.cover("add_scaled_rows", out.shape, base, scales, table, len(table), rows, *out.shape, out)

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
        self.gpu.run_blocks("softmax_rows", rows, _row_block_size(width), *inputs, answer, out)
        return out

    def _binary_loss(self, logits: Array, targets: Array, gradient: Array | None) -> Array:
        out = self._like(logits)
        self.gpu.run("binary_loss", out.size, logits, targets, gradient, out.size, out)
        return out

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

    def _loss_and_delta(
        self,
        kernel: str,
        layer: OutputLayer,
        bias: Array,
        targets: Array,
        penalty: float,
        last_arguments: Callable[[slice], tuple[Any, ...]],
    ) -> tuple[Array, Array]:
        """The mean loss, and its gradient by the logits as (batch, pieces, padded classes)."""
        batch, width = len(targets), len(bias)
        losses = self._like(bias, batch)
        delta = self._like(layer.hidden, batch, layer.pieces, width)
        for rows, logits in self._logits(layer):
            inputs = (logits, bias, width, targets[rows], penalty, 1 / batch)
            outputs = (losses[rows], delta[rows], layer.pieces)
            self.gpu.run_blocks(
                kernel, len(logits), _row_block_size(width), *inputs, *outputs, *last_arguments(rows)
            )
        return self._sum_stretches(losses, 1, batch, divisor=batch).reshape(()), delta


def _row_block_size(width: int) -> int:
    """Enough threads to hold a row of logits. A short row is spread more thinly, to finish sooner."""
    return max(block_size(ceil_div(width, HELD_PER_THREAD)), block_size(cells(1, width), 128))
