"""Dense layers and layer normalisation."""

import math

from nncore_backends.numba.machine.language import (
    fma,
    inline,
    kernel,
    lane_sum,
    lanes,
    load,
    share_range,
    splat,
    store,
)
from nncore_backends.numba.machine.tape import launch
from nncore_backends.numba.ops.activations import CODES, activated, activation_gradient, apply_mask, gain_of
from nncore_backends.numba.ops.arrays import set_to
from nncore_backends.numba.ops.base import empty, empty_like, flat, lanes_of, tasks_for
from nncore_backends.numba.ops.products import ProductKernels
from nncore_backends.numba.ops.reductions import column_sums, row_sum
from nncore_backends.numba.ops.sparse_tiles import PANELS_AT_ONCE
from nncore_spec import Activation, Array, LayerGradients, Mask, Precision
from nncore_spec.composites.layers import LAYER_NORM_EPSILON

MIN_TRANSPOSED_BATCH = 256
"""With a smaller batch, transposing the weight's gradient costs too much beside its product."""


@kernel
def add_bias_and_activate(task: int, tasks: int, y: Array, bias: Array, activation: int) -> None:
    for i in share_range(task, tasks, len(y), 1):
        for j in range(0, len(bias), lanes(y)):
            store(y[i], j, activated(load(y[i], j) + load(bias, j), activation))


def finish_layer(y: Array, bias: Array, activation: Activation = "linear") -> Array:
    """y ← g(y + bias)."""
    launch(add_bias_and_activate, tasks_for(y.size * 2, len(y)), y, bias, CODES[activation])
    return y


@inline
def _moments(row: Array) -> tuple[float, float]:
    """The mean, and 1 / √(variance + ε)."""
    mean, squares = row_sum(row) / len(row), splat(row, 0)
    for j in range(0, len(row), lanes(row)):
        centred = load(row, j, mean) - mean
        squares = fma(centred, centred, squares)
    return mean, 1 / math.sqrt(lane_sum(squares) / len(row) + LAYER_NORM_EPSILON)


@kernel
def layer_norm_rows(task: int, tasks: int, out: Array, x: Array, weight: Array, bias: Array) -> None:
    for i in share_range(task, tasks, len(x), 1):
        mean, factor = _moments(x[i])
        for j in range(0, len(weight), lanes(x)):
            store(out[i], j, fma((load(x[i], j) - mean) * factor, load(weight, j), load(bias, j)))


@kernel
def layer_norm_rows_backward(
    task: int,
    tasks: int,
    out: Array,
    of_weight: Array,
    of_bias: Array,
    gradient: Array,
    x: Array,
    weight: Array,
) -> None:
    """Each task adds up its rows' parts of the weight's and the bias's gradients in a row of its own."""
    set_to(of_weight[task], 0)
    set_to(of_bias[task], 0)
    for i in share_range(task, tasks, len(x), 1):
        mean, factor = _moments(x[i])
        total, along = splat(x, 0), splat(x, 0)
        for j in range(0, len(weight), lanes(x)):
            normal, delta = (load(x[i], j, mean) - mean) * factor, load(gradient[i], j)
            store(of_weight[task], j, fma(delta, normal, load(of_weight[task], j)))
            store(of_bias[task], j, delta + load(of_bias[task], j))
            scaled = delta * load(weight, j)
            total, along = total + scaled, fma(scaled, normal, along)
        shift, projection = lane_sum(total) / len(weight), lane_sum(along) / len(weight)
        for j in range(0, len(weight), lanes(x)):
            normal, scaled = (load(x[i], j) - mean) * factor, load(gradient[i], j) * load(weight, j)
            store(out[i], j, (scaled - shift - normal * projection) * factor)


class LayerKernels(ProductKernels):
    def dense(
        self,
        x: Array,
        weight: Array,
        bias: Array,
        activation: Activation = "linear",
        mask: Mask | None = None,
        precision: Precision = "float32",
    ) -> Array:
        y = finish_layer(self._product(x, weight, precision), bias, activation)
        return apply_mask(y, y, mask)

    def dense_backward(
        self,
        gradient: Array,
        x: Array,
        weight: Array,
        y: Array,
        activation: Activation = "linear",
        mask: Mask | None = None,
        precision: Precision = "float32",
        need_x: bool = True,
    ) -> LayerGradients:
        buffer = empty_like(y)
        delta = apply_mask(buffer, gradient, mask)
        if activation != "linear":
            arrays = map(flat, (buffer, delta, y))
            launch(activation_gradient, tasks_for(y.size), *arrays, CODES[activation], gain_of(mask))
            delta = buffer
        of_x = self._product(delta, weight.T, precision) if need_x else None
        if activation == "relu" and self._may_skip_zeros(x, precision):
            of_weight = self.transpose(self._product(delta.T, x, precision))
        else:
            of_weight = self._product(x.T, delta, precision)
        return LayerGradients(of_x, of_weight, column_sums(delta))

    def layer_norm(self, x: Array, weight: Array, bias: Array) -> Array:
        out = empty_like(x)
        launch(layer_norm_rows, tasks_for(x.size * 2, len(x)), out, x, weight, bias)
        return out

    def layer_norm_backward(self, gradient: Array, x: Array, weight: Array) -> LayerGradients:
        out, tasks = empty_like(x), tasks_for(x.size * 2, len(x) // 16)
        parts = [empty((tasks, len(weight)), x.dtype) for _ in range(2)]
        launch(layer_norm_rows_backward, tasks, out, *parts, gradient, x, weight)
        return LayerGradients(out, *map(column_sums, parts))

    def _may_skip_zeros(self, x: Array, precision: Precision) -> bool:
        """Whether to compute xᵀδ as (δᵀx)ᵀ, since a product skips only the zeros of its left operand."""
        is_large = len(x) >= MIN_TRANSPOSED_BATCH and x.shape[1] >= PANELS_AT_ONCE * lanes_of(x)
        return is_large and self._operand_like(x, precision).dtype == x.dtype
