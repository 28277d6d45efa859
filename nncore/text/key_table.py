"""The host's hash table: it numbers 64-bit keys in the order of their arrival, by linear probing."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nncore.errors import InputError
from nncore.text.array_types import Integers, Keys
from nncore_jit.host import kernel

ABSENT = -1
"""An empty slot, and the number of a key that the table lacks."""
MAX_KEYS = 1 << 30


class KeyArrays(NamedTuple):
    """A `KeyTable` as kernels take it."""

    slots: NDArray[np.int32]
    """(2 · capacity,) a key's number, or `ABSENT`. The capacity is a power of two."""
    keys: Keys
    """(capacity,) the key of each number."""
    size: Integers
    """(1,) how many keys there are."""


class KeyTable:
    """The low bits of a key choose its slot, so keys must be hashes, such as `splitmix64` gives.

    >>> table, keys = KeyTable(), np.array([70, 50, 70, 60], np.uint64)
    >>> table.add(keys[:3]).tolist(), table.find(keys).tolist()
    ([0, 1, 0], [0, 1, 0, -1])
    """

    def __init__(self) -> None:
        self.arrays = KeyArrays(np.full(1, ABSENT, np.int32), np.empty(0, np.uint64), np.zeros(1, np.int64))

    def __len__(self) -> int:
        return int(self.arrays.size[0])

    @property
    def keys(self) -> Keys:
        """The key of each number."""
        return self.arrays.keys[: len(self)]

    def find(self, keys: Keys) -> Integers:
        """The number of each key, or `ABSENT`. Several threads may call this at once."""
        numbers = np.empty(len(keys), np.int64)
        number_keys(self.arrays, keys, False, numbers)
        return numbers

    def add(self, keys: Keys) -> Integers:
        """The number of each key. A new one gets the next number."""
        self.reserve(len(keys))
        numbers = np.empty(len(keys), np.int64)
        number_keys(self.arrays, keys, True, numbers)
        return numbers

    def reserve(self, more: int) -> None:
        """Grow, if need be, so that kernels can insert so many `more` keys. That replaces `arrays`."""
        if len(self) + more > len(self.arrays.keys):
            known, capacity = self.keys, 1 << (len(self) + more).bit_length()
            if capacity > MAX_KEYS:
                raise InputError(
                    f"there are over {MAX_KEYS:,} distinct words or n-grams; "
                    "use less text, or for a classifier lower --word-ngrams"
                )
            slots, keys = np.full(2 * capacity, ABSENT, np.int32), np.empty(capacity, np.uint64)
            self.arrays = KeyArrays(slots, keys, np.zeros(1, np.int64))
            if len(known):
                _rehash(self.arrays, known)


@kernel(inline=True)
def find_slot(slots: NDArray[Any], keys: Keys, key: np.uint64, start: np.uint64, least: int) -> np.uint64:
    """The first slot from `start` on that is empty or holds `key`. A new search starts at `key` itself.

    A slot counts as empty if its number is below `least`, so raising that from 0 empties a table for free.
    """
    mask = np.uint64(len(slots) - 1)
    slot = start & mask
    while slots[slot] >= least and keys[np.uint64(slots[slot])] != key:
        slot = (slot + np.uint64(1)) & mask
    return slot


@kernel(inline=True)
def insert(table: Any, slot: np.uint64, key: np.uint64) -> None:
    """Give `key` the next number, in the empty slot that its search found. `table` is like `KeyArrays`."""
    table.slots[slot], table.keys[table.size[0]] = table.size[0], key
    table.size[0] += 1


@kernel
def number_keys(table: KeyArrays, keys: Keys, add: bool, numbers: Integers) -> None:
    """Put the number of each key in `numbers`. A new key is inserted with `add`, and is `ABSENT` without."""
    for i in range(len(keys)):  # With no branches in this pass, the processor waits for many slots at once.
        numbers[i] = table.slots[keys[i] & np.uint64(len(table.slots) - 1)]
    for i in range(len(keys)):
        if numbers[i] == ABSENT or table.keys[np.uint64(numbers[i])] != keys[i]:
            slot = find_slot(table.slots, table.keys, keys[i], keys[i], 0)
            if add and table.slots[slot] == ABSENT:
                insert(table, slot, keys[i])
            numbers[i] = table.slots[slot]


@kernel
def _rehash(table: KeyArrays, keys: Keys) -> None:
    """Insert every key, even one that is repeated, as it is when two words have the same hash."""
    for key in keys:
        slot = find_slot(table.slots, table.keys, key, key, 0)
        while table.slots[slot] != ABSENT:
            slot = find_slot(table.slots, table.keys, key, slot + np.uint64(1), 0)
        insert(table, slot, key)
