"""Matrix products.

The fast cuBLAS kernels need rows that are multiples of 16 bytes, so operands are copied into padded
matrices, and rounded on the way. The first padded column is spare: ones there make a product yield a
bias's gradient too.
"""

from typing import NamedTuple

from nncore_backends.cupy.arrays import ArrayKernels
from nncore_backends.cupy.device import Product, ceil_div
from nncore_backends.cupy.sources import BFLOAT16
from nncore_spec import Array, Precision

ALIGNMENT, SEGMENT_ALIGNMENT = 8, 32
"""A padded row, and each segment of a split one, is a multiple of this many elements."""
TILE = 128
"""The side of the square of a result that one processor is assumed to compute."""
SHORTEST_PART, SHORTEST_BFLOAT16_PART = 512, 2048
FEWEST_TILES = 32
"""Below this many, cuBLAS's own way of cutting the depth is better, except in bfloat16."""


class Packing(NamedTuple):
    """How a matrix becomes an operand."""

    dtype: str
    height: int
    spare: int = 0
    """What the first padded column holds."""
    segments: int = 1
    smallest_first: bool = False
    """These two say which pieces of a split float32 a row holds. See the `pack` kernel."""


def padded(size: int, alignment: int = ALIGNMENT) -> int:
    return (size // alignment + 1) * alignment


class ProductKernels(ArrayKernels):
    def matmul(
        self,
        a: Array,
        b: Array,
        transpose_a: bool = False,
        transpose_b: bool = False,
        precision: Precision = "float32",
    ) -> Array:
        out = self._like(a, a.shape[transpose_a], b.shape[not transpose_b])
        dtype = self._operand_dtype(a, precision)
        if dtype == BFLOAT16:
            a, b = (self._pack(x, Packing(dtype, padded(len(x)))) for x in (a, b))
            return self._unpack(self._product(a, b, transpose_a, transpose_b), out)
        self._multiply(a, b, out[None], transpose_a, transpose_b)
        return out

    def _operand_dtype(self, x: Array, precision: Precision) -> str:
        rounds = precision == "reduced" and self.gpu.has_bfloat16 and self.dtype(x) == "float32"
        return BFLOAT16 if rounds else self.dtype(x)

    def _pack(self, x: Array, packing: Packing, chosen: Array | None = None) -> Array:
        """x, or its chosen rows, as an operand. A recording packs an array again only once it has changed."""
        cached = self.gpu.cache_of(x) if chosen is None else {}
        if packing not in cached:
            size = (
                packing.height,
                padded(x.shape[1], SEGMENT_ALIGNMENT if packing.segments > 1 else ALIGNMENT),
            )
            out = self.gpu.empty((size[0], packing.segments * size[1]), packing.dtype)
            source = (x, *x.shape, chosen, len(x if chosen is None else chosen))
            self.gpu.cover("pack", size, *source, *packing[2:], out, *size)
            cached[packing] = out
        return cached[packing]

    def _parts(self, operand: Array, rows: int, columns: int, depth: int) -> int:
        """Into how many parts to cut the depth of a product, so that a small result keeps the GPU busy."""
        tiles, parts = ceil_div(rows, TILE) * ceil_div(columns, TILE), 1
        if operand.dtype != BFLOAT16 and tiles < FEWEST_TILES:
            return 1
        shortest = SHORTEST_BFLOAT16_PART if operand.dtype == BFLOAT16 else SHORTEST_PART
        while (
            parts * tiles <= self.gpu.processors
            and depth >= 2 * parts * shortest
            and depth % (2 * parts * ALIGNMENT) == 0
        ):
            parts *= 2
        return parts

    def _product(self, a: Array, b: Array, transpose_a: bool = False, transpose_b: bool = False) -> Array:
        """A product of operands as (parts, rows, columns). The kernel that reads it adds the parts up."""
        rows, columns, depth = a.shape[transpose_a], b.shape[not transpose_b], b.shape[transpose_b]
        out = self._sums(a, self._parts(a, rows, columns, depth), rows, columns)
        self._multiply(a, b, out, transpose_a, transpose_b)
        return out

    def _sums(self, operand: Array, *shape: int) -> Array:
        """An unset array for the result of multiplying such operands."""
        return self.gpu.empty(shape, "float32" if operand.dtype == BFLOAT16 else operand.dtype)

    def _multiply(
        self, a: Array, b: Array, out: Array, transpose_a: bool = False, transpose_b: bool = False
    ) -> None:
        if not a.size:
            self._fill(out, 0)
        elif out.size:
            self.gpu.multiply(Product(a, b, out, transpose_a, transpose_b))

    def _unpack(
        self, product: Array, out: Array, spare: Array | None = None, corrections: Array | None = None
    ) -> Array:
        """Add up a padded product into `out`, and its spare column into `spare`.

        `corrections` are further terms: parts whose rows hold several of the product's side by side.
        """
        parts, height, width = product.shape
        further = (
            (None, 0, 0)
            if corrections is None
            else (corrections, len(corrections), corrections.shape[2] // width)
        )
        self.gpu.cover(
            "unpack", (len(out), width), product, parts, *further, height, width, out, *out.shape, spare
        )
        return out
