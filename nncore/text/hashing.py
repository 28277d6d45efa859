"""The hash functions of host kernels. Their values decide stored feature keys and hold-outs, so they stay."""

from typing import Any

import numpy as np

from nncore.text.array_types import Keys
from nncore_jit.host import kernel

GOLDEN = np.uint64(0x9E3779B97F4A7C15)
"""2⁶⁴ over the golden ratio. The high bits of its multiples are spread evenly."""
FNV_PRIME = np.uint64(0x100000001B3)


@kernel(inline=True)
def fnv1a(state: np.uint64, byte: Any) -> np.uint64:
    """Add a byte to an FNV-1a hash."""
    return (state ^ np.uint64(byte)) * FNV_PRIME


@kernel(inline=True)
def hash_combine(state: np.uint64, value: Any) -> np.uint64:
    """Add an integer of up to 64 bits to a hash. For a given `value`, no two states give the same result."""
    return (state ^ state >> np.uint64(29) ^ np.uint64(value)) * GOLDEN


@kernel
def splitmix64(state: np.uint64) -> np.uint64:
    """Finish a hash, so that each bit depends on every bit of the state. No two states give the same key."""
    state = (state ^ state >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ state >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return state ^ state >> np.uint64(31)


def hash_factors(count: int) -> Keys:
    """(count,) random odd multipliers, the same at each call. Each gives an independent hash function."""
    return np.random.default_rng(0).integers(2**64, size=count, dtype=np.uint64) | np.uint64(1)
