"""Layers, each with its backward pass."""

import math
from typing import get_args

from nncore_backends.cupy.arithmetic import ArithmeticKernels
from nncore_backends.cupy.device import Struct, block_size, cells
from nncore_backends.cupy.products import ALIGNMENT, Packing, ProductKernels, padded
from nncore_backends.cupy.sources import BFLOAT16
from nncore_spec import Activation, Array, LayerGradients, Mask, Precision
from nncore_spec.composites.layers import LAYER_NORM_EPSILON

ACTIVATIONS = {name: number for number, name in enumerate(get_args(Activation))}
BAG_THREADS = 16 * 16
LARGE_BATCH = 2048
"""From here on, a result's ragged last columns are worth a product apart, which lets the rest run fast."""


def mask_struct(mask: Mask | None, x: Array) -> Struct:
    """The kernels' `Mask` for dropout on x."""
    if mask is None:
        return Struct([None, 0, 0, 0.0, 1.0])
    offset = mask.first_row * math.prod(x.shape[1:])
    return Struct([mask.clock, mask.stream, offset, float(mask.rate), 1 / (1 - float(mask.rate))])


class LayerKernels(ProductKernels, ArithmeticKernels):
    def activate(self, x: Array, activation: Activation) -> Array:
        return self._finish(
            x.reshape(1, 1, x.size), None, activation, None, self._like(x, 1, x.size)
        ).reshape(x.shape)

    def dropout(self, x: Array, mask: Mask) -> Array:
        return self._masked_copy(x, mask)

    def activate_backward(self, gradient: Array, y: Array, activation: Activation) -> Array:
        out, how = self._like(y), (ACTIVATIONS[activation], mask_struct(None, y))
        self.gpu.cover("layer_delta", (1, y.size), gradient, y, 1, y.size, *how, out, y.size)
        return out

    def dense(
        self,
        x: Array,
        weight: Array,
        bias: Array,
        activation: Activation = "linear",
        mask: Mask | None = None,
        precision: Precision = "float32",
    ) -> Array:
        out = self._like(x, len(x), len(bias))
        dtype, packed = self._operand_dtype(x, precision), None
        if self.gpu.is_recording or dtype == BFLOAT16:
            x, weight = self._dense_operands(x, weight, dtype)
        if self.gpu.is_recording:
            # The next layer, or its backward pass, will want the result as an operand.
            packed = self.gpu.empty((len(x), padded(len(bias))), dtype)
        self._finish(self._product(x, weight), bias, activation, mask, out, packed)
        if packed is not None:
            self.gpu.cache_of(out)[Packing(dtype, len(x), spare=1)] = packed
        return out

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
        (inputs, outputs), dtype = weight.shape, self._operand_dtype(x, precision)
        packed_x, packed_weight = self._dense_operands(x, weight, dtype)
        delta = self.gpu.empty((len(x), padded(outputs)), dtype)
        how = (ACTIVATIONS[activation], mask_struct(mask, y))
        self.gpu.cover("layer_delta", delta.shape, gradient, y, *y.shape, *how, delta, delta.shape[1])

        of_x = self._like(x) if need_x else None
        if of_x is not None:
            ragged = inputs % ALIGNMENT if len(x) >= LARGE_BATCH else 0
            for columns in (slice(inputs - ragged, inputs), slice(inputs - ragged)):
                self._multiply(delta, packed_weight[columns], of_x[None, :, columns], transpose_b=True)
        both = self._unpack(
            self._product(packed_x, delta, transpose_a=True), self._like(x, inputs + 1, outputs)
        )
        return LayerGradients(of_x, both[:inputs], both[inputs])

    def project(self, hidden: Array, weight: Array, bias: Array, precision: Precision = "float32") -> Array:
        out = self.matmul(hidden, weight, transpose_b=True, precision=precision)
        return self._finish(out[None], bias, "linear", None, out)

    def embed(self, table: Array, ids: Array, mixing: Array | None = None, mask: Mask | None = None) -> Array:
        (batch, words), width = ids.shape, table.shape[1]
        slots = words if mixing is None else len(mixing)
        out = self._like(table, batch, slots * width)
        lookup, result = (table, *table.shape, ids), (mask_struct(mask, out), out)
        if mixing is None:
            self.gpu.cover("embed", (ids.size, width), *lookup, ids.size, *result)
        else:
            self._check_range(ids, len(table))
            self.gpu.cover(
                "embed_mixed", (batch * slots, width), *lookup, batch, words, mixing, slots, *result
            )
        return out

    def embed_backward(
        self, gradient: Array, width: int, mixing: Array | None = None, mask: Mask | None = None
    ) -> Array:
        kept = self._masked_copy(gradient, mask)
        if mixing is None:
            return kept.reshape(kept.size // width, width)
        out = self._like(kept, len(kept) * mixing.shape[1], width)
        self.gpu.cover("unmix", out.shape, kept, len(kept), width, mixing, *mixing.shape, out)
        return out

    def embedding_bag(self, table: Array, ids: Array, weights: Array, offsets: Array) -> Array:
        self._check_range(ids, len(table))
        self._check_range(offsets, len(ids) + 1)
        out = self._like(table, len(offsets) - 1, table.shape[1])
        bags = (ids, weights, len(ids), offsets)
        self.gpu.run_blocks("embedding_bag", len(out), BAG_THREADS, table, *table.shape, *bags, out)
        return out

    def embedding_bag_backward(self, gradient: Array, weights: Array, offsets: Array) -> Array:
        self._check_range(offsets, len(weights) + 1)
        out = self._like(gradient, len(weights), gradient.shape[1])
        bags = (weights, len(weights), offsets)
        self.gpu.cover("embedding_bag_backward", out.shape, gradient, *gradient.shape, *bags, out)
        return out

    def layer_norm(self, x: Array, weight: Array, bias: Array) -> Array:
        out, (batch, width) = self._like(x), x.shape
        threads = block_size(cells(1, width))
        self.gpu.run_blocks("layer_norm", batch, threads, x, width, weight, bias, LAYER_NORM_EPSILON, out)
        return out

    def layer_norm_backward(self, gradient: Array, x: Array, weight: Array) -> LayerGradients:
        out, terms, (batch, width) = self._like(x), self._like(x), x.shape
        inputs = (gradient, x, width, weight, LAYER_NORM_EPSILON)
        self.gpu.run_blocks("layer_norm_backward", batch, block_size(cells(1, width)), *inputs, out, terms)
        return LayerGradients(out, self._sum_rows(terms), self._sum_rows(gradient))

    def _dense_operands(self, x: Array, weight: Array, dtype: str) -> tuple[Array, Array]:
        """The ones in the spare column of x meet a row of zeros in the weight."""
        packed_weight = self._pack(weight, Packing(dtype, padded(len(weight))))
        return self._pack(x, Packing(dtype, len(x), spare=1)), packed_weight

    def _masked_copy(self, x: Array, mask: Mask | None) -> Array:
        out = self._like(x)
        self.gpu.cover("dropout", (1, x.size), x, x.size, mask_struct(mask, x), out)
        return out

    def _finish(
        self,
        product: Array,
        bias: Array | None,
        activation: Activation,
        mask: Mask | None,
        out: Array,
        packed: Array | None = None,
    ) -> Array:
        parts, rows, columns = product.shape
        how = (bias, ACTIVATIONS[activation], mask_struct(mask, out))
        self.gpu.cover(
            "finish_layer", (rows, columns), product, parts, columns, *how, out, *out.shape, packed
        )
        return out
