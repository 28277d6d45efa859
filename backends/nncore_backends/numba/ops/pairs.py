"""Finds pairs of words in a hash table with linear probing."""

import numpy as np

from nncore_backends.numba.machine.language import fetch, inline, kernel, share
from nncore_backends.numba.machine.tape import launch
from nncore_backends.numba.ops.base import KernelOps, empty, tasks_for
from nncore_spec import Array
from nncore_spec.composites.quantised import PAIR_BASE
from nncore_spec.scoring_layers import KnownPairs

KEY, ROW = range(2)
"""A slot's two numbers. An empty one has row 0."""
GOLDEN = np.uint64(0x9E3779B97F4A7C15)
KEYS_AHEAD, SEARCH_COST = 16, 16
"""A search takes about as long as light work on this many elements."""


@inline
def _key(words: Array) -> int:
    return int(words[-2]) * PAIR_BASE + int(words[-1])


@inline
def _home(slots: Array, key: int) -> int:
    return int(np.int64(np.uint64(key) * GOLDEN >> np.uint64(32)) & len(slots) - 1)


@inline
def _slot(slots: Array, words: Array, i: int, stop: int) -> int:
    """Where the pair that ends row i of `words` is, or would go."""
    fetch(slots[_home(slots, _key(words[min(i + KEYS_AHEAD, stop - 1)]))], 0, 2)
    key = _key(words[i])
    slot = _home(slots, key)
    while slots[slot, ROW] != 0 and slots[slot, KEY] != key:
        slot = slot + 1 & len(slots) - 1
    return slot


@kernel
def insert_pairs(task: int, tasks: int, slots: Array, words: Array) -> None:
    slots[:] = 0
    for i in range(len(words)):
        slot = _slot(slots, words, i, len(words))
        slots[slot, KEY], slots[slot, ROW] = _key(words[i]), i + 1


@kernel
def search_pairs(task: int, tasks: int, out: Array, slots: Array, windows: Array) -> None:
    start, stop = share(task, tasks, len(out), 1)
    for i in range(start, stop):
        out[i] = slots[_slot(slots, windows, i, stop), ROW]


def _hashed(words: Array) -> Array:
    slots = empty((2 << len(words).bit_length(), 2), np.int64)
    launch(insert_pairs, 1, slots, words)
    return slots


class PairKernels(KernelOps):
    def find_pairs(self, known: KnownPairs, windows: Array) -> Array:
        slots, out = (
            self._kept(known.memo, "slots", lambda: _hashed(known.words)),
            empty((len(windows),), np.int64),
        )
        launch(search_pairs, tasks_for(len(out) * SEARCH_COST), out, slots, windows)
        return out
