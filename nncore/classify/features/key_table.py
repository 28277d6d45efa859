"""A hash table that numbers 64-bit keys in the order of their arrival."""

import numpy as np
from numpy.typing import NDArray

from nncore.errors import InputError
from nncore.text.features import Integers, Keys
from nncore_jit.host import kernel

ABSENT = -1
MAX_KEYS = 1 << 30


class KeyTable:
    """The keys must be well mixed already, as those of features are.

    >>> table, keys = KeyTable(), np.array([70, 50, 70, 60], np.uint64)
    >>> table.add(keys[:3]).tolist(), table.find(keys).tolist()
    ([0, 1, 0], [0, 1, 0, -1])
    """

    def __init__(self) -> None:
        self._keys, self._slots, self._count = np.empty(0, np.uint64), np.full(1, ABSENT, np.int32), 0

    def __len__(self) -> int:
        return self._count

    @property
    def keys(self) -> Keys:
        """The key of each number."""
        return self._keys[: self._count]

    @property
    def arrays(self) -> tuple[NDArray[np.int32], Keys]:
        """The first arguments of `probe`, until more keys are added."""
        return self._slots, self._keys

    def find(self, keys: Keys) -> Integers:
        """The number of each key, or `ABSENT`. Several threads may call this at once."""
        return self._probe(keys, learn=False)

    def add(self, keys: Keys) -> Integers:
        """The number of each key. A new one gets the next number."""
        if self._count + len(keys) > len(self._keys):
            known, room = self.keys, 1 << (self._count + len(keys)).bit_length()
            if room > MAX_KEYS:
                raise InputError(f"there are over {MAX_KEYS:,} distinct features; lower --word-ngrams")
            self._keys, self._count = np.empty(room, np.uint64), 0
            self._slots = np.full(2 * room, ABSENT, np.int32)
            self._probe(known, learn=True)
        return self._probe(keys, learn=True)

    def _probe(self, keys: Keys, learn: bool) -> Integers:
        numbers = np.empty(len(keys), np.int64)
        self._count = probe(self._slots, self._keys, self._count, keys, learn, numbers)
        return numbers


@kernel
def probe(
    slots: NDArray[np.int32], known: Keys, count: int, keys: Keys, learn: bool, numbers: Integers
) -> int:
    """Put the number of each key in `numbers`, and return how many keys the table now holds."""
    mask = len(slots) - 1
    # With no branches in this first pass, the processor waits for many slots at once.
    for i in range(len(keys)):
        numbers[i] = slots[np.int64(keys[i]) & mask]
    for i in range(len(keys)):
        if numbers[i] != ABSENT and known[numbers[i]] == keys[i]:
            continue
        slot = np.int64(keys[i]) & mask
        while slots[slot] != ABSENT and known[slots[slot]] != keys[i]:
            slot = (slot + 1) & mask
        if learn and slots[slot] == ABSENT:
            slots[slot], known[count] = count, keys[i]
            count += 1
        numbers[i] = slots[slot]
    return count
