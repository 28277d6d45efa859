"""The three products of an output layer: the logits hWᵀ, and the gradients δW and δᵀh.

Where tensor cores are far faster than float32 arithmetic, a large float32 layer uses them all the same.
A float32 is exactly the sum of three bfloat16 pieces, x₀ + x₁ + x₂, each at most 2⁻⁸ of the one before.
Of the nine exact products xᵢ·yⱼ, the six with i + j ≤ 2 give x·y to float32's own precision.
"""

from collections.abc import Iterator
from typing import NamedTuple

from nncore_backends.cupy.device import ceil_div
from nncore_backends.cupy.products import ALIGNMENT, TILE, Packing, ProductKernels
from nncore_backends.cupy.sources import BFLOAT16
from nncore_spec import Array, Precision

LOGIT_BYTES = 192 << 20
"""A batch whose logits would need more than this is taken a few rows at a time."""
SPLIT_FROM_ROWS, SPLIT_FROM_WEIGHTS = 512, 1 << 21
"""Splitting pays for a batch and a layer that are at least this large."""
LONGEST_SUM = 1280
"""Tensor cores round their sums towards zero, so the error grows with the depth. A split product is cut
into parts of at most this depth, which keeps its error near that of float32 arithmetic."""
PIECES, SEGMENTS = 3, 6


class OutputLayer(NamedTuple):
    """The operands h and W. If split, a row of h holds the pieces 2 1 0 1 0 0, and a row of W 0 1 2 0 1 0."""

    hidden: Array
    weight: Array
    is_split: bool

    @property
    def pieces(self) -> int:
        """How many pieces a row of δ holds side by side."""
        return PIECES if self.is_split else 1


class OutputLayerKernels(ProductKernels):
    def _output_layer(
        self, hidden: Array, weight: Array, precision: Precision, samples: Array | None = None
    ) -> OutputLayer:
        (batch, width), count = hidden.shape, len(weight if samples is None else samples)
        dtype, height = self._operand_dtype(hidden, precision), ceil_div(count, TILE) * TILE
        is_large = batch >= SPLIT_FROM_ROWS and count * width >= SPLIT_FROM_WEIGHTS
        is_split = dtype == "float32" and self.gpu.splits_float32 and is_large and width <= LONGEST_SUM
        dtype, segments = (BFLOAT16, SEGMENTS) if is_split else (dtype, 1)
        packed_weight = self._pack(weight, Packing(dtype, height, 0, segments), samples)
        return OutputLayer(
            self._pack(hidden, Packing(dtype, batch, 1, segments, is_split)), packed_weight, is_split
        )

    def _logits(self, layer: OutputLayer) -> Iterator[tuple[slice, Array]]:
        """Stretches of the batch with their padded logits, without the bias. Each overwrites the last."""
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

    def _layer_gradients(
        self, layer: OutputLayer, delta: Array, of_hidden: Array, of_weight: Array, of_bias: Array
    ) -> None:
        """Fill in the gradients, from δ as (batch, pieces, padded classes)."""
        for operand, transpose, *outs in (
            (layer.weight, False, of_hidden, None),
            (layer.hidden, True, of_weight, of_bias),
        ):
            if layer.is_split:
                product, corrections = self._split_product(delta, operand, transpose)
                self._unpack(product, outs[0], outs[1], corrections)
            else:
                self._unpack(self._product(delta[:, 0], operand, transpose), outs[0], outs[1])

    def _split_product(self, delta: Array, operand: Array, transpose: bool) -> tuple[Array, Array]:
        """δW, or δᵀh: the product of the leading pieces, and the five smaller ones."""
        rows, depth, width = delta.shape[2 if transpose else 0], len(operand), operand.shape[1] // SEGMENTS

        def segments(matrix: Array, first: int, count: int) -> Array:
            return matrix[..., first * width : (first + count) * width]

        leading, lesser = (2, 0) if transpose else (0, 1)
        length = ceil_div(ceil_div(depth, ceil_div(depth, LONGEST_SUM)), ALIGNMENT) * ALIGNMENT
        product, whole = self._sums(operand, ceil_div(depth, length), rows, width), depth // length
        for parts, span in (
            (product[:whole], slice(whole * length)),
            (product[whole:], slice(whole * length, None)),
        ):
            if len(parts):
                left = delta[span, 0] if transpose else delta[:, 0, span]
                self._multiply(left, segments(operand, leading, 1)[span], parts, transpose)

        corrections = self._sums(
            operand, self._parts(operand, rows, width, depth), rows, (SEGMENTS - 1) * width
        )
        for piece, (first, count) in enumerate(((lesser, 2), (3, 2), (5, 1))):
            out = segments(corrections, 2 * piece, count)
            self._multiply(delta[:, piece], segments(operand, first, count), out, transpose)
        return product, corrections
