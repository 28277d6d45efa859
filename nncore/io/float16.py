"""Converts between float32 and float16, in which a model stores its table. NumPy takes ten times as long."""

import numpy as np
from numpy.typing import NDArray

from nncore_jit.host import kernel

DROPPED_BITS, REBIAS = 23 - 10, (127 - 15) << 23
"""How many more bits of fraction float32 has, and the difference between the biases of the exponents."""
LEAST_NORMAL, INFINITY, SIGN = 0x0400, 0x7C00, 0x8000
LEAST = np.float32(2.0**-24)
"""Below the least normal float16, all are multiples of this."""


def narrowed(values: NDArray[np.float32]) -> NDArray[np.float16]:
    """Round to the nearest, and a tie to even. What is too large or NaN becomes infinite."""
    halves = np.empty(values.shape, np.float16)
    _narrow(values.ravel(), halves.reshape(-1).view(np.uint16))
    return halves


def widened(halves: NDArray[np.float16]) -> NDArray[np.float32]:
    """The same finite values."""
    values = np.empty(halves.shape, np.float32)
    _widen(halves.ravel().view(np.uint16), values.reshape(-1))
    return values


@kernel
def _narrow(values: NDArray[np.float32], halves: NDArray[np.uint16]) -> None:
    for i in range(len(values)):
        size = np.float32(abs(values[i]))
        bits = np.int32(size.view(np.int32) - REBIAS)
        normal = np.int32(bits + (1 << DROPPED_BITS - 1) - 1 + (bits >> DROPPED_BITS & 1)) >> DROPPED_BITS
        half = np.int32(np.rint(size / LEAST)) if size < LEAST * LEAST_NORMAL else np.int32(normal)
        halves[i] = min(half, np.int32(INFINITY)) | np.float32(values[i]).view(np.int32) >> 16 & SIGN


@kernel
def _widen(halves: NDArray[np.uint16], values: NDArray[np.float32]) -> None:
    for i in range(len(halves)):
        bits = np.int32(halves[i] & SIGN - 1)
        normal = np.int32((bits << DROPPED_BITS) + REBIAS).view(np.float32)
        size = np.float32(bits) * LEAST if bits < LEAST_NORMAL else normal
        values[i] = -size if halves[i] & SIGN else size
