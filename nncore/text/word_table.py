"""Numbers UTF-8 words for compiled code: a `KeyTable` of their hashes, beside their spellings."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nncore.text.array_types import Bytes, Integers, Keys
from nncore.text.hashing import hash_combine
from nncore.text.key_table import ABSENT, KeyTable, find_slot, insert
from nncore.text.splitting import SPACE
from nncore_jit.host import kernel

UNSEEN, OPENING = -2, -1
"""In place of a word's number: for a word that the table lacks, and for `<s>`."""

PACKED_BYTES = 15
"""A word of up to this many bytes is identified by its key and its tail, with no look at its spelling."""
LOW_BYTES = np.array([(1 << 8 * count) - 1 for count in range(9)], np.uint64)


class WordArrays(NamedTuple):
    """A `WordTable` as kernels take it. `<s>` has row 0, and word n has row n + 1."""

    slots: NDArray[np.int32]
    keys: Keys
    size: Integers
    """These three are `KeyArrays`, from a word's hash to its row. A nested tuple would slow each call."""
    tails: NDArray[np.uint64]
    """(capacity,) bytes 8 to 14 of each row's word, and its length."""
    offsets: Integers
    """(capacity + 1,) where each row's word starts in `spellings`."""
    spellings: Bytes


class WordTable:
    """Numbers words from 0 as they are added. Words go in and out as UTF-8, with a space after each.

    >>> table = WordTable(b"the cat ")
    >>> table.add(b"a cat <s> ").tolist(), table.spell(np.array([2, 0]))
    ([2, 1, -1], b'a the ')
    """

    def __init__(self, words: bytes = b"") -> None:
        self._hashes = KeyTable()
        empty = np.zeros(0, np.uint64), np.zeros(1, np.int64), np.zeros(0, np.uint8)
        self.arrays = WordArrays(*self._hashes.arrays, *empty)
        self.add(b"<s> " + words)

    def __len__(self) -> int:
        return len(self._hashes) - 1

    def add(self, words: bytes) -> Integers:
        """The number of each word. A new one gets the next number."""
        numbers = np.empty(words.count(b" "), np.int64)
        self.reserve(len(numbers), len(words))
        _add_words(self.arrays, words, numbers)
        return numbers

    def spell(self, numbers: NDArray[np.integer]) -> bytes:
        """The words that have these numbers."""
        starts, stops = self.arrays.offsets[numbers + 1], self.arrays.offsets[numbers + 2]
        lengths = stops - starts
        places = np.arange(lengths.sum()) + np.repeat(stops - lengths.cumsum(), lengths)
        return bytes(self.arrays.spellings[places])

    def reserve(self, words: int, size: int) -> None:
        """Grow, if need be, so that `add_word` can add this many words, of `size` bytes with their spaces."""
        (*_, tails, offsets, spellings), rows = self.arrays, len(self._hashes)
        self._hashes.reserve(words)
        if more := len(self._hashes.arrays.keys) - len(tails):
            tails = np.append(tails, np.empty(more, np.uint64))
            offsets = np.append(offsets, np.empty(more, np.int64))
        if (needed := int(offsets[rows]) + size) > len(spellings):
            spellings = np.append(spellings, np.empty(needed, np.uint8))
        self.arrays = WordArrays(*self._hashes.arrays, tails, offsets, spellings)


@kernel(inline=True)
def find_word(table: WordArrays, text: bytes, start: int, stop: int) -> int:
    """The number of the word text[start:stop], or `OPENING` or `UNSEEN`."""
    return np.int64(table.slots[_search(table, text, start, stop)[0]]) - 1  # type: ignore[return-value]


@kernel
def add_word(table: WordArrays, text: bytes, start: int, stop: int) -> int:
    """`find_word`, but a new word gets the next number. Call `WordTable.reserve` first."""
    slot, key, tail = _search(table, text, start, stop)
    if table.slots[slot] == ABSENT:
        row = table.size[0]
        shift = table.offsets[row] - start
        for i in range(start, stop):
            table.spellings[shift + i] = text[i]
        table.spellings[shift + stop] = SPACE
        table.offsets[row + 1], table.tails[row] = shift + stop + 1, tail
        insert(table, slot, key)
    return np.int64(table.slots[slot]) - 1  # type: ignore[return-value]


@kernel
def _add_words(table: WordArrays, words: bytes, numbers: Integers) -> None:
    count = start = 0
    for stop in range(len(words)):
        if words[stop] == SPACE:
            numbers[count] = add_word(table, words, start, stop)
            count, start = count + 1, stop + 1


@kernel(inline=True)
def _search(table: WordArrays, text: bytes, start: int, stop: int) -> tuple[np.uint64, np.uint64, np.uint64]:
    """The slot where the word is or would go, its key, and its tail.

    The hash is one-to-one in the first eight bytes. So if two words agree in the key and from their ninth
    byte on, they are the same word.
    """
    packed = np.uint64(min(stop - start, PACKED_BYTES))
    first = min(packed, np.uint64(8))
    head, tail = _load(text, start) & LOW_BYTES[first], _load(text, start + 8) & LOW_BYTES[packed - first]
    tail |= np.uint64(min(stop - start, 255)) << np.uint64(56)
    state = head ^ hash_combine(tail, 0)
    for i in range(start + PACKED_BYTES, stop):
        state = hash_combine(state, text[i])
    state = hash_combine(state, 0)
    slot = key = state ^ state >> np.uint64(32)  # Quicker than `splitmix64`, and mixed enough.
    while True:
        slot = find_slot(table.slots, table.keys, key, slot, 0)
        row, is_empty = np.uint64(table.slots[slot]), table.slots[slot] == ABSENT
        if is_empty or (table.tails[row] == tail and _same_end(table, row, text, start, stop)):
            return slot, key, tail
        slot += np.uint64(1)


@kernel(inline=True)
def _same_end(table: WordArrays, row: np.uint64, text: bytes, start: int, stop: int) -> bool:
    """Whether a row's word has the same bytes as text[start:stop] after the first `PACKED_BYTES`."""
    if stop - start <= PACKED_BYTES:
        return True
    shift, at = table.offsets[row] - start, start + PACKED_BYTES
    while at < stop and table.spellings[shift + at] == text[at]:
        at += 1
    return bool(at == stop and table.spellings[shift + at] == SPACE)


@kernel(inline=True)
def _load(text: bytes, start: int) -> np.uint64:
    """Eight bytes as one number, with zeros for those past the end."""
    value = np.uint64(0)
    if start + 8 <= len(text):
        for i in range(8):  # This compiles to one load.
            value |= np.uint64(text[np.uint64(start + i)]) << np.uint64(8 * i)
    else:
        for i in range(len(text) - start):
            value |= np.uint64(text[start + i]) << np.uint64(8 * i)
    return value
