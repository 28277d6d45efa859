"""A hash table from UTF-8 words to their numbers, and the compiled loop that splits text through it."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nncore.text.sentences import Sentences
from nncore.text.splitting import IS_SPACE, LINE_FEED, SPACE
from nncore.text.vocabulary import END, SPECIAL_WORDS, UNKNOWN, from_utf8, utf8
from nncore_jit.host import kernel

EMPTY, OPENING = -2, -1
"""In place of a word's number: for one that the table lacks, and for `<s>`."""

CODED_BYTES = 15
"""A word's code is two numbers, which hold this many bytes and its length. Few words need more compared."""
LOW_BYTES = np.array([(1 << 8 * count) - 1 for count in range(9)], np.uint64)
SPREAD = np.uint64(0x9E3779B97F4A7C15)


class Words(NamedTuple):
    """A table as kernels take it. Word n has row n + 1, and is spelt from its offset up to a space."""

    slots: NDArray[np.int32]
    codes: NDArray[np.uint64]
    offsets: NDArray[np.int64]
    spellings: NDArray[np.uint8]
    rows: NDArray[np.int64]
    """One number: how many rows are in use."""


class WordTable:
    """Numbers `<unk>`, `</s>` and then words as they are added. Text is as `Tokenizer.spaced` gives it.

    >>> table = WordTable(["cat"])
    >>> table.look_up(b"<s> the cat\\n").tokens.tolist(), table.add(b"the cat\\n").tolist()
    ([0, 2, 1], [3, 2, 1])
    """

    def __init__(self, words: Iterable[str] = ()) -> None:
        none = np.zeros(0, np.int32), np.zeros((0, 2), np.uint64)
        self.arrays = Words(*none, np.zeros(1, np.int64), np.zeros(0, np.uint8), np.zeros(1, np.int64))
        self._learn(utf8(" ".join(["<s>", *SPECIAL_WORDS, *words, ""])))

    def __len__(self) -> int:
        return int(self.arrays.rows[0]) - 1

    def look_up(self, text: bytes) -> Sentences:
        """Number the tokens of whole lines. Several threads may call this at once."""
        if text[-1:] not in b" \n":
            raise ValueError("the text must end in a line feed")
        tokens, stops = np.empty(len(text), np.int64), np.empty(len(text) + 1, np.int64)
        unseen = np.empty(len(text), np.uint8)
        count, unseen_count, unseen_bytes = scan(self.arrays, text, tokens, stops, unseen)
        return Sentences(tokens[:count], stops[:unseen_count], unseen[:unseen_bytes].tobytes())

    def add(self, text: bytes) -> NDArray[np.int64]:
        """Number the tokens of whole lines, adding each word that is new."""
        found = self.look_up(text)
        if found.unseen_text:
            found.tokens[found.unseen_positions] = self._learn(found.unseen_text)
        return found.tokens

    def words(self, numbers: NDArray[np.integer]) -> list[str]:
        return from_utf8(self.spelt(numbers)).split(" ")[:-1]

    def spelt(self, numbers: NDArray[np.integer]) -> bytes:
        """Those words, with a space after each."""
        starts, stops = self.arrays.offsets[numbers + 1], self.arrays.offsets[numbers + 2]
        lengths = stops - starts
        places = np.arange(lengths.sum()) + np.repeat(stops - lengths.cumsum(), lengths)
        return bytes(self.arrays.spellings[places])

    def reserve(self, words: int, size: int) -> None:
        """Make room for kernels to add this many words, of `size` bytes with their spaces."""
        arrays, rows = self.arrays, int(self.arrays.rows[0])
        if (needed := int(arrays.offsets[rows]) + size) > len(arrays.spellings):
            arrays = arrays._replace(spellings=np.append(arrays.spellings, np.empty(needed, np.uint8)))
        if rows + words > len(arrays.codes):
            room = 1 << (rows + words).bit_length()
            arrays = arrays._replace(
                slots=np.full(2 * room, EMPTY, np.int32),
                codes=np.append(arrays.codes[:rows], np.empty((room - rows, 2), np.uint64), axis=0),
                offsets=np.append(arrays.offsets[: rows + 1], np.empty(room - rows, np.int64)),
            )
            _place_again(arrays, arrays.spellings[: arrays.offsets[rows]].tobytes())
        self.arrays = arrays

    def _learn(self, words: bytes) -> NDArray[np.int64]:
        """`words` has a space after each word."""
        numbers = np.empty(words.count(b" "), np.int64)
        self.reserve(len(numbers), len(words))
        _add_all(self.arrays, words, numbers)
        return numbers


@kernel
def scan(
    table: Words, text: bytes, tokens: NDArray[np.int64], stops: NDArray[np.int64], unseen: NDArray[np.uint8]
) -> tuple[int, int, int]:
    """Fill the last three arrays as the fields of `Sentences`, and return their sizes.

    The text ends in white space. `stops` first holds where that is, as a pass of its own needs no branches.
    """
    spaces = count = unseen_count = unseen_bytes = start = 0
    for i in range(len(text)):
        stops[np.uint64(spaces)] = i
        spaces += IS_SPACE[text[i]]
    for k in range(spaces):
        stop = stops[k]
        if stop > start:
            number = number_of(table, text, start, stop)
            if number == EMPTY:
                for i in range(start, stop):
                    unseen[unseen_bytes + i - start] = text[i]
                unseen_bytes += stop - start + 1
                unseen[unseen_bytes - 1], stops[unseen_count] = SPACE, count
                unseen_count, number = unseen_count + 1, UNKNOWN
            if number != OPENING and number != END:  # Literal sentence markers are dropped.
                tokens[np.uint64(count)] = number
                count += 1
        if text[np.uint64(stop)] == LINE_FEED:
            tokens[count] = END
            count += 1
        start = stop + 1
    return count, unseen_count, unseen_bytes


@kernel(inline=True)
def number_of(table: Words, text: bytes, start: int, stop: int) -> int:
    """The number of the word text[start:stop], or `OPENING` or `EMPTY`."""
    return np.int64(table.slots[_slot(table, text, start, stop)])  # type: ignore[return-value]


@kernel
def added(table: Words, text: bytes, start: int, stop: int) -> int:
    """`number_of`, but a new word gets the next number. Room for it has been reserved."""
    slot, row = _slot(table, text, start, stop), table.rows[0]
    if table.slots[slot] == EMPTY:
        offset = table.offsets[row]
        for i in range(start, stop):
            table.spellings[offset + i - start] = text[i]
        table.spellings[offset + stop - start] = SPACE
        table.offsets[row + 1] = offset + stop - start + 1
        table.codes[row, 0], table.codes[row, 1] = _code(text, start, stop)
        table.slots[slot], table.rows[0] = row - 1, row + 1
    return np.int64(table.slots[slot])  # type: ignore[return-value]


@kernel
def _add_all(table: Words, words: bytes, numbers: NDArray[np.int64]) -> None:
    count = start = 0
    for stop in range(len(words)):
        if words[stop] == SPACE:
            numbers[count] = added(table, words, start, stop)
            count, start = count + 1, stop + 1


@kernel
def _place_again(table: Words, spellings: bytes) -> None:
    for row in range(table.rows[0]):
        table.slots[_slot(table, spellings, table.offsets[row], table.offsets[row + 1] - 1)] = row - 1


@kernel(inline=True)
def _slot(table: Words, text: bytes, start: int, stop: int) -> np.uint64:
    """Where the word is, or else where it would go."""
    low, high = _code(text, start, stop)
    mixed = low ^ (high ^ high >> np.uint64(29)) * SPREAD
    for i in range(start + CODED_BYTES, stop):
        mixed = (mixed ^ mixed >> np.uint64(29) ^ text[i]) * SPREAD
    mask = np.uint64(len(table.slots) - 1)
    slot = (mixed ^ mixed >> np.uint64(29)) * SPREAD >> np.uint64(32) & mask
    while table.slots[slot] != EMPTY:
        row = np.uint64(table.slots[slot] + 1)
        if (table.codes[row, 0] == low) & (table.codes[row, 1] == high):
            if stop - start <= CODED_BYTES:
                break
            shift, at = table.offsets[row] - start, start + CODED_BYTES
            while at < stop and table.spellings[shift + at] == text[at]:
                at += 1
            if at == stop and table.spellings[shift + at] == SPACE:
                break
        slot = (slot + np.uint64(1)) & mask
    return slot


@kernel(inline=True)
def _code(text: bytes, start: int, stop: int) -> tuple[np.uint64, np.uint64]:
    length = np.uint64(min(stop - start, CODED_BYTES))
    first = min(length, np.uint64(8))
    low, high = _eight(text, start) & LOW_BYTES[first], _eight(text, start + 8) & LOW_BYTES[length - first]
    return low, high | np.uint64(min(stop - start, 255)) << np.uint64(56)


@kernel(inline=True)
def _eight(text: bytes, start: int) -> np.uint64:
    """Eight bytes as one number, with zeros for those past the end."""
    value = np.uint64(0)
    if start + 8 <= len(text):
        for i in range(8):  # This compiles to one load.
            value |= np.uint64(text[np.uint64(start + i)]) << np.uint64(8 * i)
    else:
        for i in range(len(text) - start):
            value |= np.uint64(text[start + i]) << np.uint64(8 * i)
    return value
