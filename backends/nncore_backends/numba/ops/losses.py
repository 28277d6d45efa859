"""Losses on logits that are held whole."""

import math

import numpy as np

from nncore_backends.numba.machine.language import (
    convert,
    fetch,
    fma,
    inline,
    kernel,
    lane_max,
    lanes,
    load,
    select,
    share_range,
    splat,
    store,
)
from nncore_backends.numba.machine.tape import launch
from nncore_backends.numba.ops.activations import exponentiate, largest, row_tasks, scale
from nncore_backends.numba.ops.base import aligned_rows, as_rows, empty, empty_like, flat, tasks_for
from nncore_backends.numba.ops.functions import (
    EXP_COST,
    exp_negative,
    log_one_plus,
    maximum,
    negative_abs,
    sigmoid,
)
from nncore_backends.numba.ops.layers import finish_layer
from nncore_backends.numba.ops.products import ProductKernels
from nncore_backends.numba.ops.reductions import column_sums, dot, sum_each_row
from nncore_spec import Array, Precision, ProjectionLoss, RowGradient


@inline
def penalised_loss(target_logit: float, top: float, total: float, penalty: float) -> tuple[float, float]:
    """−target_logit + log Z + penalty·(log Z)², and its derivative by log Z = top + log total."""
    log_total = math.log(total)
    loss, log_z = top - target_logit + log_total, top + log_total
    return (loss + penalty * log_z * log_z, 1 + 2 * penalty * log_z) if penalty else (loss, 1.0)


@kernel
def pick_log_probs(task: int, tasks: int, out: Array, logits: Array, targets: Array, sign: float) -> None:
    for i in share_range(task, tasks, len(out), 1):
        top = largest(logits[i])
        total = exponentiate(out[:0], logits[i], top)
        out[i] = sign * (logits[i, targets[i]] - top - math.log(total))


@kernel
def softmax_gradient(
    task: int, tasks: int, out: Array, gradient: Array, logits: Array, targets: Array
) -> None:
    for i in share_range(task, tasks, len(out), 1):
        total = exponentiate(out[i], logits[i], largest(logits[i]))
        probability = out[i, targets[i]] / total
        scale(out[i], gradient[i] / total)
        out[i, targets[i]] = (probability - 1) * gradient[i]


@inline
def _row_to_gradient(row: Array, top: float, target: int, penalty: float, batch: int) -> float:
    """Return one example's loss, and replace its logits with the gradient of the batch's mean loss."""
    target_logit = float(row[target])
    total = exponentiate(row, row, top)
    loss, of_log_z = penalised_loss(target_logit, top, total, penalty)
    of_target = (row[target] * of_log_z / total - 1) / batch
    scale(row, of_log_z / total / batch)
    row[target] = of_target
    return loss


@kernel
def logits_to_gradient(
    task: int, tasks: int, losses: Array, logits: Array, targets: Array, penalty: float
) -> None:
    for i in share_range(task, tasks, len(logits), 1):
        losses[i] = _row_to_gradient(logits[i], largest(logits[i]), targets[i], penalty, len(logits))


@kernel
def correct_biases(
    task: int, tasks: int, out: Array, bias: Array, log_inclusion: Array, samples: Array
) -> None:
    for j in range(len(samples)):
        out[j] = bias[samples[j]] - log_inclusion[samples[j]]


@kernel
def sampled_logits_to_gradient(
    task: int,
    tasks: int,
    losses: Array,
    logits: Array,
    layer: tuple[Array, Array, Array],
    sample_biases: Array,
    targets: Array,
    samples: Array,
    penalty: float,
) -> None:
    """Replace `logits` (batch, samples + 1) with the gradient of the mean loss.

    On entry it holds the samples' products without their biases. The last column is for the target.
    """
    hidden, weight, bias = layer
    count, no_samples = len(samples), convert(samples, splat(logits, 0))
    for i in share_range(task, tasks, len(logits), 1):
        row, target = logits[i], targets[i]
        fetch(weight[targets[min(i + 1, len(targets) - 1)]], 0, hidden.shape[1])
        row[count] = dot(hidden[i], weight[target]) + bias[target]
        products, tops = row[:count], splat(row, row[count])
        for j in range(0, count, lanes(row)):
            fetch(logits[i + 1], j, lanes(row))
            sampled = load(products, j, -math.inf) + load(sample_biases, j)
            sampled = select(load(samples, j, no_samples) == target, -math.inf, sampled)
            store(products, j, sampled)
            tops = maximum(tops, sampled)
        losses[i] = _row_to_gradient(row, float(lane_max(tops)), count, penalty, len(logits))


@kernel
def add_target_gradients(
    task: int,
    tasks: int,
    gradients: tuple[Array, Array, Array],
    of_logits: Array,
    hidden: Array,
    weight: Array,
    targets: Array,
) -> None:
    of_hidden, of_weight, of_bias = gradients
    for i in share_range(task, tasks, len(hidden), 1):
        of_bias[i] = of_logits[i]
        for j in range(0, hidden.shape[1], lanes(hidden)):
            store(of_hidden[i], j, fma(of_logits[i], load(weight[targets[i]], j), load(of_hidden[i], j)))
            store(of_weight[i], j, load(hidden[i], j) * of_logits[i])


@kernel
def binary_losses(task: int, tasks: int, out: Array, logits: Array, targets: Array) -> None:
    for j in share_range(task, tasks, len(out), lanes(out)):
        z = load(logits, j)
        store(out, j, maximum(z, 0.0) - z * load(targets, j) + log_one_plus(exp_negative(negative_abs(z))))


@kernel
def binary_gradient(
    task: int, tasks: int, out: Array, gradient: Array, logits: Array, targets: Array
) -> None:
    for j in share_range(task, tasks, len(out), lanes(out)):
        store(out, j, load(gradient, j) * (sigmoid(load(logits, j)) - load(targets, j)))


def mean_of(losses: Array) -> Array:
    mean = np.empty((), losses.dtype)
    launch(sum_each_row, 1, flat(mean), as_rows(losses, 0), 1 / len(losses))
    return mean


class LossKernels(ProductKernels):
    def cross_entropy(self, logits: Array, targets: Array) -> Array:
        self._require_range(targets, logits.shape[1])
        out = empty(targets.shape, logits.dtype)
        launch(pick_log_probs, row_tasks(logits), out, logits, targets, -1.0)
        return out

    def cross_entropy_backward(self, gradient: Array, logits: Array, targets: Array) -> Array:
        self._require_range(targets, logits.shape[1])
        out = empty_like(logits)
        launch(softmax_gradient, row_tasks(logits), out, gradient, logits, targets)
        return out

    def binary_cross_entropy(self, logits: Array, targets: Array) -> Array:
        out = empty_like(logits)
        launch(binary_losses, tasks_for(out.size * EXP_COST), *map(flat, (out, logits, targets)))
        return out

    def binary_cross_entropy_backward(self, gradient: Array, logits: Array, targets: Array) -> Array:
        out = empty_like(logits)
        launch(binary_gradient, tasks_for(out.size * EXP_COST), *map(flat, (out, gradient, logits, targets)))
        return out

    def project(self, hidden: Array, weight: Array, bias: Array, precision: Precision = "float32") -> Array:
        return finish_layer(self._product(hidden, weight.T, precision), bias)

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
        (batch, width), count, dtype = hidden.shape, len(samples), hidden.dtype
        rows = self.concatenate([targets, samples], 0)
        self._require_range(rows, len(weight))
        sample_rows, sample_biases = self.gather(weight, samples), empty((count,), dtype)
        launch(correct_biases, 1, sample_biases, bias, log_inclusion, samples)

        logits, losses = aligned_rows(batch, count + 1, dtype), empty((batch,), dtype)
        of_logits = self._product(hidden, sample_rows.T, precision, logits[:, :count])
        inputs = (hidden, weight, bias), sample_biases, targets, samples, float(penalty)
        launch(sampled_logits_to_gradient, row_tasks(logits), losses, logits, *inputs)

        of_hidden = self._product(of_logits, sample_rows, precision)
        of_weight, of_bias = empty((batch + count, width), dtype), empty((batch + count,), dtype)
        self._product(of_logits.T, hidden, precision, of_weight[batch:])
        column_sums(of_logits, of_bias[batch:])
        inputs = (of_hidden, of_weight, of_bias), logits[:, count], hidden, weight, targets
        launch(add_target_gradients, tasks_for(hidden.size * 2), *inputs)
        return ProjectionLoss(
            mean_of(losses),
            of_hidden,
            RowGradient(rows, of_weight, len(weight)),
            RowGradient(rows, of_bias, len(weight)),
        )
