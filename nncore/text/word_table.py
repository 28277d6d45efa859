"""A hash table from UTF-8 words to their numbers, and the compiled loop that splits text through it."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from nncore.compiled import kernel
from nncore.text.sentences import Sentences
from nncore.text.vocabulary import END, SPECIAL_WORDS, UNKNOWN, from_utf8, utf8

IS_SPACE = np.array([byte < 0x80 and chr(byte).isspace() for byte in range(256)])
LINE_FEED, SPACE = ord("\n"), ord(" ")
EMPTY = -1

# A word's code is its bytes, plus 1, as digits in base 257. That is exact for short words, so only long ones
# have their bytes compared, and their codes are marked so as never to equal a short one's.
BASE, EXACT_BYTES, LONG = np.uint64(257), 7, np.uint64(1 << 63)
SPREAD = np.uint64(0x9E3779B97F4A7C15)
ONE = np.uint64(1)
"""Positions are unsigned, which spares each access numba's test for a negative index."""


class WordTable:
    """Numbers `<unk>`, `</s>` and then words as they are added. Text is as `Tokenizer.spaced` gives it.

    >>> table = WordTable(["cat"])
    >>> table.look_up(b"<s> the cat\\n").tokens.tolist(), table.add(b"the cat\\n").tolist()
    ([0, 2, 1], [3, 2, 1])
    """

    def __init__(self, words: Iterable[str] = ()) -> None:
        # Entry 0 is `<s>`, and entry n + 1 is word n. Each is spelt from its offset up to a space.
        self._spellings = np.zeros(0, np.uint8)
        self._offsets = np.zeros(1, np.int64)
        self._codes = np.zeros(0, np.uint64)
        self._slots = np.full(1, EMPTY, np.int32)
        self._entries = 0
        self._learn(utf8(" ".join(["<s>", *SPECIAL_WORDS, *words, ""])))

    def __len__(self) -> int:
        return self._entries - 1

    def look_up(self, text: bytes) -> Sentences:
        """Number the tokens of whole lines. Several threads may call this at once."""
        return self._scan(text, learn=False)

    def add(self, text: bytes) -> NDArray[np.int64]:
        """Number the tokens of whole lines, adding each word that is new."""
        found = self.look_up(text)
        if found.unseen_text:
            found.tokens[found.unseen_positions] = self._learn(found.unseen_text)
        return found.tokens

    def words(self, numbers: NDArray[np.integer]) -> list[str]:
        starts, stops = self._offsets[numbers + 1].tolist(), self._offsets[numbers + 2].tolist()
        spellings = self._spellings.data
        return from_utf8(b"".join([spellings[a:b] for a, b in zip(starts, stops, strict=True)])).split(" ")[
            :-1
        ]

    def _learn(self, words: bytes) -> NDArray[np.int64]:
        """`words` has a space after each word."""
        used, entries = int(self._offsets[self._entries]), self._entries + words.count(b" ")
        if used + len(words) > len(self._spellings):
            self._spellings = np.concatenate([self._spellings, np.empty(used + len(words), np.uint8)])
        if 2 * entries > len(self._slots):
            self._slots = np.full(2 << entries.bit_length(), EMPTY, np.int32)
            self._offsets, self._entries = np.zeros(len(self._slots) // 2 + 1, np.int64), 0
            self._codes = np.zeros(len(self._slots) // 2, np.uint64)
            self._scan(self._spellings[:used].tobytes(), learn=True)
        return self._scan(words, learn=True).tokens

    def _scan(self, text: bytes, learn: bool) -> Sentences:
        if text[-1:] not in b" \n":
            raise ValueError("the text must end in a line feed")
        tokens, positions = np.empty(len(text), np.int64), np.empty(len(text) // 2, np.int64)
        unseen = np.empty(len(text), np.uint8)
        table = self._slots, self._codes, self._offsets, self._spellings
        count, unseen_count, unseen_bytes, self._entries = _scan(
            np.frombuffer(text, np.uint8), *table, self._entries, learn, tokens, positions, unseen
        )
        return Sentences(tokens[:count], positions[:unseen_count], unseen[:unseen_bytes].tobytes())


@kernel
def _scan(
    text: NDArray[np.uint8],
    slots: NDArray[np.int32],
    codes: NDArray[np.uint64],
    offsets: NDArray[np.int64],
    spellings: NDArray[np.uint8],
    entries: int,
    learn: bool,
    tokens: NDArray[np.int64],
    unseen_positions: NDArray[np.int64],
    unseen_text: NDArray[np.uint8],
) -> tuple[int, int, int, int]:
    """Fill the last three arrays from text that ends in white space. Return their sizes, and the table's."""
    count = unseen_count = unseen_bytes = 0
    mask, stop = len(slots) - 1, np.uint64(0)
    while stop < np.uint64(len(text)):
        if IS_SPACE[text[stop]]:
            if text[stop] == LINE_FEED:
                tokens[count] = END
                count += 1
            stop += ONE
            continue

        start, code = np.int64(stop), np.uint64(0)
        while not IS_SPACE[text[stop]]:
            code = code * BASE + text[stop] + ONE
            stop += ONE
        length = np.int64(stop) - start
        code = code | LONG if length > EXACT_BYTES else code
        slot = np.int64(((code ^ code >> np.uint64(29)) * SPREAD) >> np.uint64(32)) & mask
        while slots[slot] != EMPTY:
            if codes[slots[slot]] == code:
                if length <= EXACT_BYTES:
                    break
                offset, matched = offsets[slots[slot]], 0
                while matched < length and spellings[offset + matched] == text[start + matched]:
                    matched += 1
                if matched == length and spellings[offset + length] == SPACE:
                    break
            slot = (slot + 1) & mask

        entry = int(slots[slot])
        if entry == EMPTY and not learn:
            for i in range(length):
                unseen_text[unseen_bytes + i] = text[start + i]
            unseen_text[unseen_bytes + length] = SPACE
            unseen_positions[unseen_count] = count
            unseen_count, entry = unseen_count + 1, UNKNOWN + 1
            unseen_bytes += int(length) + 1
        elif entry == EMPTY:
            for i in range(length + 1):
                spellings[offsets[entries] + i] = text[start + i]
            offsets[entries + 1] = offsets[entries] + length + 1
            codes[entries] = code
            slots[slot] = entry = entries
            entries += 1
        if entry != 0 and entry != END + 1:  # Literal sentence markers are dropped.
            tokens[count] = entry - 1
            count += 1
    return count, unseen_count, unseen_bytes, entries
