"""The dictionary in a fastText file: its words, then its labels, each with a count."""

from typing import Any

import numpy as np

from nncore.text.array_types import Bytes, Integers, Keys
from nncore.text.hashing import GOLDEN, fnv1a, splitmix64
from nncore.text.key_table import KeyTable
from nncore_jit.host import kernel

TRAILER_BYTES = 10
"""After an entry's spelling come a zero byte, an int64 count, and a byte that is 1 for a label."""
COUNT_BYTES = np.arange(-9, -1)
"""Where the count lies, from the entry's end."""


class Dictionary:
    """Reads the entries at the start of `data`. Raises ValueError if they are not as the sizes say."""

    def __init__(self, data: Bytes, words: int, labels: int) -> None:
        if (words + labels) * TRAILER_BYTES > len(data):
            raise ValueError("it ends inside its dictionary")
        self._data, self._starts = data, np.zeros(words + labels + 1, np.int64)
        keys = np.empty(words + labels, np.uint64)
        if not _find_entries(data, self._starts, keys):
            raise ValueError("it ends inside its dictionary")
        if (np.diff(self._starts[words:]) == TRAILER_BYTES).any():
            raise ValueError("its dictionary has an empty label")
        is_label = data[self._starts[1:] - 1]
        if is_label[:words].any() or (is_label[words:] != 1).any():
            raise ValueError(f"its dictionary does not hold {words:,} words and then {labels:,} labels")
        self.table = KeyTable()
        """Gives an entry's number for its `key_of`."""
        self.table.add(keys)
        if len(self.table) != len(keys):
            raise ValueError("its dictionary has an entry twice")
        self.words, self.labels = range(words), range(words, words + labels)
        self.size_in_bytes = int(self._starts[-1])

    def spellings(self, entries: range) -> list[bytes]:
        ends = self._starts[entries.start : entries.stop + 1].tolist()
        data = self._data.data
        return [bytes(data[ends[i] : ends[i + 1] - TRAILER_BYTES]) for i in range(len(entries))]

    def counts(self, entries: range) -> Integers:
        """How often each entry occurred in training."""
        ends = self._starts[entries.start + 1 : entries.stop + 1]
        counts: Integers = self._data[ends[:, None] + COUNT_BYTES].view("<i8")[:, 0]
        return counts

    def find(self, spelling: bytes) -> int:
        """The number of an entry, or −1."""
        return int(self.table.find(np.array([key_of(spelling)], np.uint64))[0])


@kernel(inline=True)
def key_of(spelling: Any) -> np.uint64:
    """A word's identity. fastText's own hash has 32 bits, which are too few for that."""
    state = GOLDEN
    for i in range(len(spelling)):
        state = fnv1a(state, spelling[i])
    return splitmix64(state)


@kernel
def _find_entries(data: Bytes, starts: Integers, keys: Keys) -> bool:
    """Fill in where each entry starts, and its key. Return whether all lie within `data`."""
    for entry in range(len(keys)):
        stop = starts[entry]
        while stop < len(data) and data[stop]:
            stop += 1
        if stop + TRAILER_BYTES > len(data):
            return False
        keys[entry], starts[entry + 1] = key_of(data[starts[entry] : stop]), stop + TRAILER_BYTES
    return True
