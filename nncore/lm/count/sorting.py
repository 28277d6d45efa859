"""Counting sorts of 32-bit numbers, which take linear time and little memory."""

import numpy as np

from nncore.lm.count.trie_kernels import Numbers
from nncore_jit.host import kernel


def sorted_by(keys: Numbers, size: int, items: Numbers) -> tuple[Numbers, Numbers]:
    """The items, in a stable order of their keys, and how often each key below `size` occurs."""
    counts, result = tally(keys, size), np.empty_like(items)
    _distribute(keys, items, counts.cumsum(dtype=np.uint32) - counts, result)
    return result, counts


def tally(numbers: Numbers, size: int) -> Numbers:
    """`np.bincount`, without its 64-bit copy and result."""
    counts = np.zeros(size, np.uint32)
    _tally(numbers, counts)
    return counts


@kernel
def _tally(numbers: Numbers, counts: Numbers) -> None:
    for i in range(len(numbers)):
        counts[numbers[i]] += 1


@kernel
def _distribute(keys: Numbers, items: Numbers, heads: Numbers, result: Numbers) -> None:
    for i in range(len(items)):
        result[heads[keys[i]]] = items[i]
        heads[keys[i]] += 1
