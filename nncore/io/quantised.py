"""Holds a matrix in 8 or 4 bits for each number, with a scale for each row."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from nncore.io.float16 import widened
from nncore_jit.host import kernel

SMALLEST_SCALE = np.finfo(np.float16).tiny
LOW_HALF, ZERO_IN_4_BITS = 0x0F, 8


class Quantised(NamedTuple):
    """matrix[r, c] = scales[r] · a whole number, which is ±127 at most, or ±7 in 4 bits.

    Quantising a restored matrix again changes nothing, so a model can be saved any number of times.

    >>> Quantised.of(np.array([[7, -2.2, 0.6]], "f4"), bits=4).restored(3)
    array([[ 7., -2.,  1.]], dtype=float32)
    """

    codes: NDArray[Any]
    """int8 (rows, width), or uint8 (rows, ⌈width / 2⌉) with two numbers in each byte."""
    scales: NDArray[np.float16]

    @classmethod
    def of(cls, matrix: NDArray[np.float32], bits: int) -> Self:
        largest, codes = np.empty(len(matrix), np.float32), np.empty(matrix.shape, np.int8)
        _largest_magnitudes(matrix := np.ascontiguousarray(matrix), largest)
        scales = np.maximum(largest / (2 ** (bits - 1) - 1), SMALLEST_SCALE).astype(np.float16)
        _round(matrix, widened(scales), codes)
        if bits == 8:
            return cls(codes, scales)
        halves = np.pad(codes + ZERO_IN_4_BITS, ((0, 0), (0, matrix.shape[1] % 2))).view(np.uint8)
        return cls(halves[:, ::2] << 4 | halves[:, 1::2], scales)

    def restored(self, width: int) -> NDArray[np.float32]:
        """The (rows, width) matrix. Raises ValueError if the arrays do not hold one."""
        codes, scales = self
        widths = {"int8": width, "uint8": (width + 1) // 2}
        if scales.dtype != np.float16 or codes.shape != (*scales.shape, widths.get(codes.dtype.name)):
            raise ValueError("a quantised weight has the wrong dtype or shape")
        if codes.dtype == np.uint8:
            halves = np.stack([codes >> 4, codes & LOW_HALF], axis=2).reshape(len(codes), -1)
            codes = halves[:, :width].view(np.int8) - ZERO_IN_4_BITS
        matrix: NDArray[np.float32] = codes * widened(scales)[:, None]
        return matrix


@kernel
def _largest_magnitudes(matrix: NDArray[np.float32], largest: NDArray[np.float32]) -> None:
    for row in range(len(matrix)):
        found = np.float32(0)
        for column in range(matrix.shape[1]):
            found = max(found, abs(matrix[row, column]))
        largest[row] = found


@kernel
def _round(matrix: NDArray[np.float32], scales: NDArray[np.float32], codes: NDArray[np.int8]) -> None:
    for row in range(len(matrix)):
        for column in range(matrix.shape[1]):
            codes[row, column] = np.int32(np.rint(matrix[row, column] / scales[row]))
