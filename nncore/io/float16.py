"""Converts between float32 and float16, in which a model stores its table. NumPy takes ten times as long."""

import numpy as np
from numpy.typing import NDArray

from nncore_jit.host import kernel

DROPPED_BITS, REBIAS = 23 - 10, (127 - 15) << 23
"""How many more bits of fraction float32 has, and the difference between the biases of the exponents."""
MIN_NORMAL, INFINITY, SIGN = 0x0400, 0x7C00, 0x8000
SUBNORMAL_STEP = np.float32(2.0**-24)
"""Every subnormal float16 is a multiple of this."""


def narrowed(float32: NDArray[np.float32]) -> NDArray[np.float16]:
    """The array in float16, rounded to the nearest, ties to even. NaN and overflow give infinity."""
    float16 = np.empty(float32.shape, np.float16)
    _narrow(float32.ravel(), float16.reshape(-1).view(np.uint16))
    return float16


def widened(float16: NDArray[np.float16]) -> NDArray[np.float32]:
    """The array in float32. Its values must be finite."""
    float32 = np.empty(float16.shape, np.float32)
    _widen(float16.ravel().view(np.uint16), float32.reshape(-1))
    return float32


@kernel
def _narrow(float32: NDArray[np.float32], float16: NDArray[np.uint16]) -> None:
    for i in range(len(float32)):
        magnitude = np.float32(abs(float32[i]))
        bits = np.int32(magnitude.view(np.int32) - REBIAS)
        normal = np.int32(bits + (1 << DROPPED_BITS - 1) - 1 + (bits >> DROPPED_BITS & 1)) >> DROPPED_BITS
        is_subnormal = magnitude < SUBNORMAL_STEP * MIN_NORMAL
        rounded = np.int32(np.rint(magnitude / SUBNORMAL_STEP)) if is_subnormal else np.int32(normal)
        float16[i] = min(rounded, np.int32(INFINITY)) | np.float32(float32[i]).view(np.int32) >> 16 & SIGN


@kernel
def _widen(float16: NDArray[np.uint16], float32: NDArray[np.float32]) -> None:
    for i in range(len(float16)):
        bits = np.int32(float16[i] & SIGN - 1)
        normal = np.int32((bits << DROPPED_BITS) + REBIAS).view(np.float32)
        magnitude = np.float32(bits) * SUBNORMAL_STEP if bits < MIN_NORMAL else normal
        float32[i] = -magnitude if float16[i] & SIGN else magnitude
