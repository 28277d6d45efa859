"""Splits text into words, and gives each word, word n-gram and character n-gram a 64-bit key.

Model files hold these keys, so nothing here may change: not the hash, and not what counts as a word.
That is why the ranges of symbols are written out, and not taken from a version of Unicode.
"""

import re
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from nncore.text.array_types import Bytes, Integers, Keys
from nncore.text.hashing import FNV_PRIME, fnv1a, splitmix64
from nncore.text.key_table import ABSENT, find_slot
from nncore.text.splitting import LINE_FEED, decode_character
from nncore.text.tokenizers import Tokenizer
from nncore_jit.host import kernel

SPACE, LETTER, SYMBOL = 0, 1, 2
ASCII_KINDS = np.array(
    [SPACE if c.isspace() else LETTER if c.isalnum() or c == "_" else SYMBOL for c in map(chr, range(128))],
    np.uint8,
)
ASCII_LETTERS = np.append(ASCII_KINDS == LETTER, np.zeros(128, bool))
SYMBOL_EDGES = np.array(
    [
        *(0x80, 0xAA, 0xAB, 0xB5, 0xB6, 0xBA, 0xBB, 0xC0, 0xD7, 0xD8, 0xF7, 0xF8),  # Latin-1 signs
        *(0x589, 0x58B, 0x60C, 0x60D, 0x61B, 0x620, 0x6D4, 0x6D5),  # Armenian and Arabic stops
        *(0x964, 0x966, 0xF0B, 0xF13, 0x104A, 0x104C),  # Indic, Tibetan and Burmese stops
        *(0x1361, 0x1369, 0x17D4, 0x17D7),  # Ethiopic and Khmer stops
        *(0x200B, 0x200C, 0x200E, 0x2C00, 0x2E00, 0x30A1),  # Punctuation, signs, hiragana
        *(0x30FB, 0x30FC, 0x3400, 0xA000, 0xF900, 0xFB00),  # Chinese characters
        *(0xFE00, 0xFE70, 0xFF01, 0xFF10, 0xFF1A, 0xFF21, 0xFF3B, 0xFF41, 0xFF5B, 0xFF66),  # Wide punctuation
        *(0x1F000, 0x40000),  # Emoji, and rarer Chinese characters
    ]
)
"""Each pair is a half-open range of code points. Such a character is a word by itself."""

PLAIN_FORMS = {"‘": "'", "’": "'", "“": '"', "”": '"', "–": "-", "—": "-"}
"""What word processors and phones make of punctuation, and what was typed."""
PLAIN_BYTES = np.array([ord(PLAIN_FORMS.get(chr(0x2000 + low), "\0")) for low in range(64)], np.uint8)
"""The plain form, or 0, of each character whose UTF-8 starts with E2 80."""

LABEL_PREFIX = np.frombuffer(b"__label__", np.uint8)
BLANK = ord(" ")

# FNV-1a over the UTF-8 bytes, from a different start for each kind of feature, and then `splitmix64`.
WORD_START, CHARACTERS_START = np.uint64(0xCBF29CE484222325), np.uint64(0x84222325CBF29CE4)
LINE_START, LINE_END = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xD1B54A32D192ED03)
BEFORE_WORD, AFTER_WORD = 0xFE, 0xFF
"""Marks around a word, for its character n-grams. UTF-8 has no such bytes."""


class Terms(NamedTuple):
    """The words and word n-grams of some texts. Text t has those from `offsets[t]` up to `offsets[t + 1]`."""

    text: Bytes
    keys: Keys
    spans: Integers
    """(terms, 2): where each word starts and stops in `text`. The span of a word n-gram is empty."""
    offsets: Integers

    def character_keys(self, terms: Integers, shortest: int, longest: int) -> tuple[Keys, Integers]:
        """The keys of the character n-grams of these terms, and the offsets of each term's keys."""
        spans = self.spans.take(terms, axis=0)
        lengths = spans[:, 1] - spans[:, 0]
        capacity = int(lengths.sum() + 2 * np.count_nonzero(lengths)) * max(0, longest - shortest + 1)
        keys, offsets = np.empty(capacity, np.uint64), np.zeros(len(terms) + 1, np.int64)
        marked = np.empty(int(lengths.max(initial=0)) + 3, np.uint8)
        hash_characters(self.text, spans, shortest, longest, marked, keys, offsets)
        return keys[: offsets[-1]], offsets


@cache
def word_pattern() -> re.Pattern[str]:
    """Finds the words that `hash_words` does, and any `__label__x`, at their places in a Python string.

    >>> word_pattern().findall("__label__a-b Don't, naïve 你好")
    ['__label__a-b', 'Don', "'", 't', ',', 'naïve', '你', '好']
    """
    symbols = "".join(f"{chr(start)}-{chr(stop - 1)}" for start, stop in SYMBOL_EDGES.reshape(-1, 2))
    return re.compile(rf"(?<!\S)__label__\S*|(?:[A-Za-z0-9_]|[^\s\0-\x7f{symbols}])+|\S")


def as_lines(texts: Sequence[str], lowercase: bool) -> bytes:
    """The texts as UTF-8 lines, like `Tokenizer.spaced`, but faster when only a few are not ASCII."""
    tokenizer = Tokenizer(lowercase=lowercase)
    wide = [number for number, text in enumerate(texts) if not text.isascii()]
    if not 0 < len(wide) < len(texts) / 2:
        return tokenizer.spaced(texts)
    # Read as Latin-1, the bytes keep the joined text at one byte a character.
    narrow, spaced = list(texts), tokenizer.spaced([texts[number] for number in wide]).decode("latin-1")
    for number, line in zip(wide, spaced[:-1].split("\n"), strict=True):
        narrow[number] = line
    lines = "\n".join([*[text.replace("\n", " ") for text in narrow], ""]).encode("latin-1")
    return lines.lower() if lowercase else lines


def split_terms(texts: Sequence[str], lowercase: bool, longest: int) -> Terms:
    """Find the words of each text, and their n-grams up to `longest`. `__label__x` is not a word.

    >>> split_terms(["Well, no.", "", "__label__zh 你好"], lowercase=True, longest=1).offsets.tolist()
    [0, 4, 4, 6]
    """
    lines = as_lines(texts, lowercase)
    text = np.empty(len(lines), np.uint8)
    text = text[: copy_lines(lines, 0, len(texts), text)[1]]
    keys, spans = np.empty(len(text) * longest, np.uint64), np.empty((len(text) * longest, 2), np.int64)
    offsets = np.zeros(len(texts) + 1, np.int64)
    hash_words(text, np.empty(longest, np.uint64), keys, spans, offsets)
    return Terms(text, keys[: offsets[-1]], spans[: offsets[-1]], offsets)


def distinct_terms(texts: Sequence[str], lowercase: bool, longest: int, repeats: bool = False) -> Terms:
    """`split_terms` with each term once in a text, so that common words cannot drown a long one.

    With `repeats`, a word that occurs n times is there 1 + ⌊log₂ n⌋ times.

    >>> distinct_terms(["to be or not to be", "be"], lowercase=True, longest=1).offsets.tolist()
    [0, 4, 5]
    >>> [len(distinct_terms(["no " * n], True, 1, repeats=True).keys) for n in (1, 2, 3, 4, 100)]
    [1, 2, 2, 3, 7]
    """
    text, keys, spans, offsets = split_terms(texts, lowercase, longest)
    most = int(np.diff(offsets).max(initial=0))
    drop_repeats(keys, spans, offsets, np.full(4 << most.bit_length(), ABSENT), np.empty(most * repeats, int))
    return Terms(text, keys[: offsets[-1]], spans[: offsets[-1]], offsets)


@kernel
def copy_lines(source: bytes, read: int, lines: int, text: Bytes) -> tuple[int, int]:
    """Copy lines from `read` on, with plain punctuation. The result is where they end in each array."""
    size = 0
    while lines:
        byte = source[np.uint64(read)]
        if byte == 0xE2 and source[read + 1] == 0x80 and PLAIN_BYTES[source[read + 2] & 0x3F]:
            read += 2
            byte = PLAIN_BYTES[source[read] & 0x3F]
        text[np.uint64(size)] = byte
        read, size, lines = read + 1, size + 1, lines - (byte == LINE_FEED)
    return read, size


@kernel
def drop_repeats(keys: Keys, spans: Integers, offsets: Integers, slots: Integers, times: Integers) -> None:
    """Keep the first of equal terms in each text, and close the gaps in the first three arrays.

    `slots` is an empty hash table, whose size is a power of two and over twice the terms of any text.
    Unless the scratch array `times` is empty, it has room for a text's terms, and the 2nd, 4th, 8th…
    occurrences of a word are kept too.
    """
    count = start = 0
    for text in range(len(offsets) - 1):
        first = count
        for i in range(start, offsets[text + 1]):
            slot = find_slot(slots, keys, keys[i], keys[i], first)
            is_kept = slots[slot] < first
            if is_kept:
                slots[slot] = count
            if len(times) and spans[i, 1]:
                seen = times[slots[slot] - first] = 1 if is_kept else times[slots[slot] - first] + 1
                is_kept = seen & (seen - 1) == 0
            if is_kept:
                keys[count], spans[count, 0], spans[count, 1] = keys[i], spans[i, 0], spans[i, 1]
                count += 1
        start, offsets[text + 1] = offsets[text + 1], count


@kernel
def _wide_kind(point: int) -> int:
    """`SYMBOL` or `LETTER`, for a code point outside ASCII."""
    passed, limit = 0, len(SYMBOL_EDGES)
    while passed < limit:
        middle = (passed + limit) // 2
        passed, limit = (middle + 1, limit) if SYMBOL_EDGES[middle] <= point else (passed, middle)
    return SYMBOL if passed % 2 else LETTER


@kernel
def hash_words(text: Bytes, recent: Keys, keys: Keys, spans: Integers, offsets: Integers) -> None:
    """Fill the last three arrays from UTF-8 lines. `recent[k]` is the key of the last k + 1 words."""
    count = line = words = stop = 0
    follows_space = True
    recent[0] = LINE_START
    while stop < len(text):
        if text[stop] == BLANK:
            stop, follows_space = stop + 1, True
        start, code = stop, WORD_START
        if follows_space and text[start] == LABEL_PREFIX[0]:
            while stop - start < len(LABEL_PREFIX) and text[stop] == LABEL_PREFIX[stop - start]:
                stop += 1
            if stop - start == len(LABEL_PREFIX):
                while text[stop] >= 0x80 or ASCII_KINDS[text[stop]] != SPACE:
                    stop += 1
                start = stop
            stop = start

        # Take a run of letters, or else one character of another kind.
        while True:
            while ASCII_LETTERS[text[np.uint64(stop)]]:
                code, stop = fnv1a(code, text[np.uint64(stop)]), stop + 1
            point, after = decode_character(text, stop)
            kind = int(np.int64(ASCII_KINDS[point])) if point < 0x80 else _wide_kind(point)
            if kind != LETTER and stop > start:
                kind = LETTER
                break
            while stop < after:
                code, stop = fnv1a(code, text[np.uint64(stop)]), stop + 1
            if kind != LETTER:
                break

        follows_space, ends_line = kind == SPACE, text[start] == LINE_FEED
        if follows_space and not ends_line:
            continue
        key = LINE_END if ends_line else splitmix64(code)
        if not ends_line:
            keys[count], spans[count, 0], spans[count, 1] = key, start, stop
            count += 1
        if words or not ends_line:
            words += 1
            for k in range(min(words, len(recent) - 1), 0, -1):
                recent[k] = splitmix64(recent[k - 1] * FNV_PRIME + key)
                keys[count], spans[count, 0], spans[count, 1] = recent[k], 0, 0
                count += 1
        recent[0] = key
        if ends_line:
            line, words, recent[0] = line + 1, 0, LINE_START
            offsets[line] = count


@kernel
def hash_characters(
    text: Bytes, spans: Integers, shortest: int, longest: int, marked: Bytes, keys: Keys, offsets: Integers
) -> None:
    """Fill `keys` and `offsets` for the character n-grams of the words at these (words, 2) `spans`.

    `marked` is scratch for a word, its two marks and a final zero.
    """
    count = 0
    for word in range(len(spans)):
        length = spans[word, 1] - spans[word, 0]
        for i in range(length):
            marked[i + 1] = text[spans[word, 0] + i]
        marked[0], marked[length + 1], marked[length + 2] = BEFORE_WORD, AFTER_WORD, 0
        for start in range(length + 2 if length else 0):
            if marked[start] & 0xC0 == 0x80:  # This byte continues a character.
                continue
            code, characters, stop = CHARACTERS_START, 0, start
            while characters < longest and stop < length + 2:
                code = fnv1a(code, marked[stop])
                stop += 1
                if marked[stop] & 0xC0 != 0x80:
                    characters += 1
                    if characters >= shortest:
                        keys[count] = splitmix64(code)
                        count += 1
        offsets[word + 1] = count
