"""Counting sorts of 32-bit numbers, which take linear time and little memory."""

import numpy as np

from nncore.lm.count.trie_kernels import UInt32s
from nncore_jit.host import kernel


def counting_sort(keys: UInt32s, size: int, items: UInt32s) -> tuple[UInt32s, UInt32s]:
    """The items, in a stable order of their keys, and how often each key below `size` occurs."""
    counts, result = bincount(keys, size), np.empty_like(items)
    _distribute(keys, items, counts.cumsum(dtype=np.uint32) - counts, result)
    return result, counts


def bincount(numbers: UInt32s, size: int) -> UInt32s:
    """`np.bincount`, without its 64-bit copy and result."""
    counts = np.zeros(size, np.uint32)
    _bincount(numbers, counts)
    return counts


@kernel
def _bincount(numbers: UInt32s, counts: UInt32s) -> None:
    for i in range(len(numbers)):
        counts[numbers[i]] += 1


@kernel
def _distribute(keys: UInt32s, items: UInt32s, heads: UInt32s, result: UInt32s) -> None:
    for i in range(len(items)):
        result[heads[keys[i]]] = items[i]
        heads[keys[i]] += 1
