"""The loops that split texts and hash their n-grams as fastText does. `Features` sizes their arrays."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from nncore.classify.fasttext.dictionary import key_of
from nncore.text.array_types import Bytes, Integers, Keys
from nncore.text.hashing import GOLDEN, fnv1a, splitmix64
from nncore.text.key_table import ABSENT, KeyArrays, find_slot, number_keys
from nncore_jit.host import kernel

SPACE_BYTES = b" \t\n\v\f\r\0"
SPACE_BITS = sum(1 << byte for byte in SPACE_BYTES)
WORD_START, WORD_END = b"<>"

FNV32_BASIS, FNV32_PRIME = np.uint32(2166136261), np.uint32(16777619)
NGRAM_FACTOR = np.uint64(116049371)


class Words(NamedTuple):
    """An item for each word."""

    keys: Keys
    starts: Integers
    sizes: NDArray[np.int32]
    """In bytes."""
    hashes: NDArray[np.int32]
    """fastText's own."""

    @classmethod
    def empty(cls, count: int) -> Self:
        sizes, hashes = np.empty((2, count), np.int32)
        return cls(np.empty(count, np.uint64), np.empty(count, np.int64), sizes, hashes)

    def take(self, chosen: Integers | slice) -> Self:
        return type(self)(self.keys[chosen], self.starts[chosen], self.sizes[chosen], self.hashes[chosen])


class OneBag(NamedTuple):
    rows: Integers
    """Those of one text. Those of earlier texts remain after them, as padding."""
    offsets: Integers
    """(2,)"""
    divisor: NDArray[np.float32]
    """(1,) the number of rows, or 1 if there is none."""


class Scheme(NamedTuple):
    """How a model maps words and n-grams to rows."""

    entries: KeyArrays
    words: int
    buckets: int
    kept: Bytes
    """If pruned, a bit for each row that there was before: whether it is still there."""
    renumbered: NDArray[np.int32]
    """What the number of each such row became. The last item stands for all later rows."""
    shortest: int
    longest: int
    """The lengths of character n-grams."""
    word_ngrams: int
    starts_label: NDArray[np.bool_]
    """For each byte, whether a label may begin with it."""
    end: np.uint64
    prefix: bytes


class Workspace(NamedTuple):
    """A scheme, and scratch arrays for one text."""

    scheme: Scheme
    words: Words
    entries: Integers
    marked: Bytes
    offsets: Integers


@kernel
def fill_bag(arrays: tuple[Workspace, Integers, OneBag], text: bytes) -> None:
    work, unpruned, bag = arrays
    is_pruned = len(work.scheme.kept) > 0
    bag.offsets[1] = _add_text_rows(work, text, 0, unpruned if is_pruned else bag.rows)
    if is_pruned:
        prune(work.scheme, unpruned[: bag.offsets[1]], bag.offsets, bag.rows)
    bag.divisor[0] = max(bag.offsets[1], 1)


@kernel
def list_text_rows(work: Workspace, text: bytes, sizes: Integers, rows: Integers, offsets: Integers) -> None:
    start = 0
    for i in range(len(sizes)):
        offsets[i + 1] = offsets[i] + _add_text_rows(work, text, start, rows[offsets[i] :])
        start += sizes[i]


@kernel(inline=True)
def _add_text_rows(work: Workspace, text: bytes, start: int, rows: Integers) -> int:
    count = _split_text(work.scheme, text, start, work.words, 0)
    list_word_rows(work.scheme, text, work.words, count, work.entries, work.marked, rows, work.offsets)
    return _add_word_ngrams(work.scheme, work.words.hashes[:count], rows, work.offsets[count])


@kernel
def split_texts(scheme: Scheme, text: bytes, sizes: Integers, words: Words, offsets: Integers) -> None:
    start = 0
    for i in range(len(sizes)):
        offsets[i + 1] = _split_text(scheme, text, start, words, offsets[i])
        start += sizes[i]


@kernel(inline=True)
def _split_text(scheme: Scheme, text: bytes, at: int, words: Words, count: int) -> int:
    """Append the words from `at` on, up to and with the first `END`. Return their new number."""
    while True:
        while _is_space(text[np.uint64(at)]):
            at += 1
        start, state, own = at, GOLDEN, FNV32_BASIS
        while not _is_space(text[np.uint64(at)]):
            state, own = fnv1a(state, text[np.uint64(at)]), _fnv32(own, text[np.uint64(at)])
            at += 1
        key, word = splitmix64(state), np.uint64(count)
        words.keys[word], words.hashes[word] = key, np.int32(own)
        words.starts[word], words.sizes[word] = start, at - start
        if key == scheme.end:
            return count + 1
        if not (scheme.starts_label[text[np.uint64(start)]] and _is_label(scheme, text[start:at], key)):
            count += 1
        at += 1


@kernel
def hash_words(text: bytes, words: Words) -> None:
    """Fill in the keys and hashes of words whose places are given."""
    for word in range(len(words.keys)):
        spelling, own = text[words.starts[word] : words.starts[word] + words.sizes[word]], FNV32_BASIS
        for i in range(len(spelling)):
            own = _fnv32(own, spelling[i])
        words.keys[word], words.hashes[word] = key_of(spelling), np.int32(own)


@kernel
def _is_label(scheme: Scheme, word: bytes, key: np.uint64) -> bool:
    entry = scheme.entries.slots[find_slot(scheme.entries.slots, scheme.entries.keys, key, key, 0)]
    if entry != ABSENT:
        return bool(entry >= scheme.words)
    return bool(key_of(word[: len(scheme.prefix)]) == key_of(scheme.prefix))


@kernel
def list_word_rows(
    scheme: Scheme,
    text: bytes,
    words: Words,
    count: int,
    entries: Integers,
    marked: Bytes,
    rows: Integers,
    offsets: Integers,
) -> None:
    number_keys(scheme.entries, words.keys[:count], False, entries)
    size = 0
    for word in range(count):
        is_known = (entries[word] != ABSENT) & (entries[word] < scheme.words)
        rows[np.uint64(size)] = entries[word] * is_known
        size += is_known
        if scheme.longest >= scheme.shortest and words.keys[word] != scheme.end:
            length = words.sizes[word] + 1
            for i in range(1, length):
                marked[np.uint64(i)] = text[np.uint64(words.starts[word] + i - 1)]
            marked[0], marked[length] = WORD_START, WORD_END
            size = _add_character_ngrams(scheme, marked[: length + 1], rows, size)
        offsets[word + 1] = size


@kernel(inline=True)
def _add_character_ngrams(scheme: Scheme, marked: Bytes, rows: Integers, size: int) -> int:
    """`marked` is a word between its two marks, neither of which is an n-gram by itself."""
    buckets = np.uint32(scheme.buckets)
    for start in range(len(marked) - 1):
        if _continues_character(marked[start]):
            continue
        state, length = FNV32_BASIS, 0
        for at in range(start, len(marked)):
            state = _fnv32(state, marked[np.uint64(at)])
            if at + 1 < len(marked) and _continues_character(marked[np.uint64(at + 1)]):
                continue
            length += 1
            if length >= scheme.shortest and at > 0:
                rows[np.uint64(size)] = scheme.words + np.int64(state % buckets)
                size += 1
            if length == scheme.longest:
                break
    return size


@kernel
def list_ngram_rows(
    scheme: Scheme, hashes: NDArray[np.int32], texts: Integers, rows: Integers, offsets: Integers
) -> None:
    for i in range(len(texts) - 1):
        offsets[i + 1] = _add_word_ngrams(scheme, hashes[texts[i] : texts[i + 1]], rows, offsets[i])


@kernel(inline=True)
def _add_word_ngrams(scheme: Scheme, hashes: NDArray[np.int32], rows: Integers, size: int) -> int:
    """Each word's hash is widened with its sign."""
    for first in range(len(hashes)):
        state = np.uint64(np.int64(hashes[first]))
        for last in range(first + 1, min(first + scheme.word_ngrams, len(hashes))):
            state = state * NGRAM_FACTOR + np.uint64(np.int64(hashes[np.uint64(last)]))
            rows[np.uint64(size)] = scheme.words + np.int64(state % np.uint64(scheme.buckets))
            size += 1
    return size


@kernel
def prune(scheme: Scheme, rows: Integers, offsets: Integers, out: Integers) -> None:
    """Drop the rows of some bags that pruning dropped, and renumber the others. `out` may be `rows`."""
    beyond = len(scheme.renumbered) - 1
    for i in range(len(rows)):  # No branch depends on what is kept, since none could be predicted.
        row = min(rows[i], beyond)
        rows[i] = row << 1 | scheme.kept[np.uint64(row >> 3)] >> (row & 7) & 1
    size = start = 0
    for bag in range(1, len(offsets)):
        for flagged in rows[start : offsets[bag]]:
            out[np.uint64(size)] = flagged >> 1
            size += flagged & 1
        start, offsets[bag] = offsets[bag], size
    for i in range(min(size + 1, len(rows))):  # The last is padding, which must be in range too.
        out[i] = scheme.renumbered[np.uint64(min(out[i], beyond))]


@kernel(inline=True)
def _fnv32(state: np.uint32, byte: Any) -> np.uint32:
    """FNV-1a as fastText has it, with each byte taken as signed."""
    return np.uint32((state ^ np.uint32(np.int8(byte))) * FNV32_PRIME)


@kernel(inline=True)
def _is_space(byte: int) -> bool:
    return byte <= 32 and SPACE_BITS >> byte & 1 == 1


@kernel(inline=True)
def _continues_character(byte: int) -> bool:
    return byte & 0xC0 == 0x80
