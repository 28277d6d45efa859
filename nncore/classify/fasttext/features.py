"""Finds the rows of the input matrix that fastText averages for a text.

They are each known word's own row, and the hash buckets of all words' character n-grams and of the word
n-grams. A text ends with the word `</s>`, and labels within it are left out.
"""

from collections.abc import Callable, Sequence
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nncore.classify.fasttext.dictionary import key_of
from nncore.classify.fasttext.file_format import FastTextFile
from nncore.text.array_types import Bytes, Integers, Keys
from nncore.text.hashing import GOLDEN, fnv1a, splitmix64
from nncore.text.key_table import ABSENT, KeyArrays, KeyTable, number_keys
from nncore.text.ragged import Ragged
from nncore_jit.host import kernel

END = b"</s>"
TEXT_ENDING = b" </s>\n"
DEFAULT_PREFIX = b"__label__"
"""No file records its prefix, so fastText takes an unknown word for a label only if it has this one."""
SPACE_BYTES = b" \t\n\v\f\r\0"
SPACE_BITS = sum(1 << byte for byte in SPACE_BYTES)
WORD_START, WORD_END = b"<>"

FNV32_BASIS, FNV32_PRIME = np.uint32(2166136261), np.uint32(16777619)
NGRAM_FACTOR = np.uint64(116049371)
NOT_A_WORD = 1 << 32
"""Stands in place of the hash of a label."""


class TextRows(NamedTuple):
    """The rows of several texts. A word that occurs many times is taken apart only once."""

    word_rows: Ragged
    """For each distinct word, its rows."""
    words: Ragged
    """For each text, the numbers of its words in `word_rows`."""
    ngram_rows: Ragged
    """For each text, the rows of its word n-grams."""

    @property
    def counts(self) -> Integers:
        """How many rows each text has in all."""
        return self.words.sums_of(self.word_rows.sizes) + self.ngram_rows.sizes


class _Scheme(NamedTuple):
    """How a model maps words and n-grams to rows."""

    entries: KeyArrays
    words: int
    buckets: int
    kept: NDArray[np.int32]
    """If pruned, the row of each bucket plus 1, or 0 if it has none. The last serves all later buckets."""
    shortest: int
    longest: int
    """The lengths of character n-grams."""
    word_ngrams: int
    end: bytes
    prefix: bytes


class _Words(NamedTuple):
    """An item for each word of some texts."""

    keys: Keys
    starts: Integers
    entries: Integers
    """Numbers in the dictionary, or `ABSENT`."""
    hashes: Integers

    @classmethod
    def for_bytes(cls, size: int) -> "_Words":
        return cls(np.empty(size // 2, np.uint64), *np.empty((3, size // 2), np.int64))


class Features:
    """Threads may share it."""

    def __init__(self, file: FastTextFile) -> None:
        arguments, words, kept = file.arguments, len(file.dictionary.words), np.zeros(0, np.int32)
        if file.kept is not None:
            buckets, rows = file.kept.T
            kept = np.zeros(buckets.max(initial=0) + 2, np.int32)
            kept[buckets] = words + rows + 1
        lengths = max(arguments.minn, 1), arguments.maxn, max(arguments.wordNgrams, 1)
        entries = file.dictionary.table.arrays
        self._scheme = _Scheme(entries, words, arguments.bucket, kept, *lengths, END, DEFAULT_PREFIX)
        self.rows_per_byte = max(0, lengths[1] - lengths[0] + 1) + lengths[2]
        """No text has more: of each length, a word has at most an n-gram for each byte and its space."""

    def rows(self, texts: Sequence[str]) -> TextRows:
        scheme, encoded = self._scheme, list(map(str.encode, texts, repeat("utf-8"), repeat("surrogatepass")))
        text = TEXT_ENDING.join([*encoded, b""])
        ends = np.cumsum(np.fromiter(map(len, encoded), np.int64, len(encoded)) + len(TEXT_ENDING))
        found, offsets = _Words.for_bytes(len(text)), np.zeros(len(texts) + 1, np.int64)
        count = _split(scheme, text, ends, found, offsets)

        table = KeyTable()
        words = Ragged(table.add(found.keys[:count]), offsets)
        starts = np.empty(len(table), np.int64)
        starts[words.ids] = found.starts[:count]
        distinct = found._replace(keys=table.keys, starts=starts)
        rows, row_offsets = (
            np.empty(len(text) * self.rows_per_byte, np.int64),
            np.zeros(len(table) + 1, np.int64),
        )
        size = _list_word_rows(
            scheme, text, distinct, len(table), np.empty(len(text), np.uint8), rows, row_offsets
        )

        ngrams, ngram_offsets = np.empty(count * (scheme.word_ngrams - 1), np.int64), np.zeros_like(offsets)
        if len(ngrams):
            _list_ngram_rows(scheme, found.hashes[words.ids], offsets, ngrams, ngram_offsets)
        return TextRows(
            Ragged(rows[:size], row_offsets), words, Ragged(ngrams[: ngram_offsets[-1]], ngram_offsets)
        )

    def lister(self, longest: int) -> tuple[Callable[[bytes], None], Integers]:
        """A quick function for one text that has its `TEXT_ENDING`, and is at most `longest` bytes with it.

        It fills the array that comes with it: the two offsets of a bag, and then the text's rows. Those
        of earlier texts remain as padding. It serves one thread at a time.
        """
        work = _Workspace(
            scheme=self._scheme,
            words=_Words.for_bytes(longest),
            marked=np.empty(longest, np.uint8),
            offsets=np.zeros(longest + 2, np.int64),
            bag=np.zeros(2 + longest * self.rows_per_byte, np.int64),
        )
        return _list_text_rows.bind(work, b""), work.bag


class _Workspace(NamedTuple):
    scheme: _Scheme
    words: _Words
    marked: Bytes
    offsets: Integers
    bag: Integers


@kernel
def _list_text_rows(work: _Workspace, text: bytes) -> None:
    scheme, words, rows = work.scheme, work.words, work.bag[2:]
    count = _split_text(scheme, text, 0, words, 0)
    size = _list_word_rows(scheme, text, words, count, work.marked, rows, work.offsets)
    work.bag[1] = _add_word_ngrams(scheme, words.hashes[:count], rows, size)


@kernel
def _split(scheme: _Scheme, text: bytes, ends: Integers, words: _Words, offsets: Integers) -> int:
    for i in range(len(ends)):
        offsets[i + 1] = _split_text(scheme, text, ends[i - 1] if i else 0, words, offsets[i])
    return int(offsets[-1])


@kernel(inline=True)
def _split_text(scheme: _Scheme, text: bytes, at: int, words: _Words, count: int) -> int:
    """Append the key and the start of each word, up to and with the first `END`. Return the new count."""
    end = key_of(scheme.end)
    while True:
        while _is_space(text[np.uint64(at)]):
            at += 1
        words.starts[np.uint64(count)], state = at, GOLDEN
        while not _is_space(text[np.uint64(at)]):
            state = fnv1a(state, text[np.uint64(at)])
            at += 1
        key = words.keys[np.uint64(count)] = splitmix64(state)
        at, count = at + 1, count + 1
        if key == end:
            return count


@kernel
def _list_word_rows(
    scheme: _Scheme, text: bytes, words: _Words, count: int, marked: Bytes, rows: Integers, offsets: Integers
) -> int:
    """List the rows of the first `count` words, and fill in their hashes. Return the number of rows."""
    number_keys(scheme.entries, words.keys[:count], False, words.entries)
    end, size = key_of(scheme.end), 0
    for word in range(count):
        entry, at, length, state = words.entries[word], words.starts[word], 1, FNV32_BASIS
        while not _is_space(text[np.uint64(at)]):
            marked[np.uint64(length)] = text[np.uint64(at)]
            state = _fnv32(state, text[np.uint64(at)])
            at, length = at + 1, length + 1
        if entry >= scheme.words or (entry == ABSENT and _starts_with(marked[1:length], scheme.prefix)):
            words.hashes[word] = NOT_A_WORD
        else:
            words.hashes[word], rows[size] = np.int32(state), max(entry, 0)
            size += entry != ABSENT
            if scheme.longest >= scheme.shortest and words.keys[word] != end:
                marked[0], marked[length] = WORD_START, WORD_END
                size = _add_character_ngrams(scheme, marked[: length + 1], rows, size)
        offsets[word + 1] = size
    return size


@kernel(inline=True)
def _add_character_ngrams(scheme: _Scheme, marked: Bytes, rows: Integers, size: int) -> int:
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
                size = _add_bucket(scheme, np.uint64(state % buckets), rows, size)
            if length == scheme.longest:
                break
    return size


@kernel
def _list_ngram_rows(
    scheme: _Scheme, hashes: Integers, texts: Integers, rows: Integers, offsets: Integers
) -> None:
    for i in range(len(texts) - 1):
        offsets[i + 1] = _add_word_ngrams(scheme, hashes[texts[i] : texts[i + 1]], rows, offsets[i])


@kernel(inline=True)
def _add_word_ngrams(scheme: _Scheme, hashes: Integers, rows: Integers, size: int) -> int:
    """N-grams pass over labels. `hashes` is overwritten. A word's hash counts as signed here."""
    count = 0
    for value in hashes:
        hashes[count] = value
        count += value != NOT_A_WORD
    for first in range(count):
        state = np.uint64(hashes[first])
        for last in range(first + 1, min(first + scheme.word_ngrams, count)):
            state = state * NGRAM_FACTOR + np.uint64(hashes[last])
            size = _add_bucket(scheme, state % np.uint64(scheme.buckets), rows, size)
    return size


@kernel(inline=True)
def _add_bucket(scheme: _Scheme, bucket: np.uint64, rows: Integers, size: int) -> int:
    """Append a bucket's row, if it has one. No branch depends on that, since none could be predicted."""
    if not len(scheme.kept):
        rows[np.uint64(size)] = scheme.words + np.int64(bucket)
        return size + 1
    row = scheme.kept[min(bucket, np.uint64(len(scheme.kept) - 1))]
    rows[np.uint64(size)] = max(row - 1, 0)
    return size + int(row > 0)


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


@kernel(inline=True)
def _starts_with(word: Bytes, prefix: bytes) -> bool:
    same = 0
    while same < min(len(word), len(prefix)) and word[same] == prefix[same]:
        same += 1
    return same == len(prefix)
