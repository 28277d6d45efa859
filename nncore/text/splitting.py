"""The `words` and `chars` tokenizers as a compiled loop, for blocks of text."""

import sys
from functools import cache

import numpy as np
from numpy.typing import NDArray

from nncore.text.array_types import Bytes
from nncore_jit.host import kernel

IS_SPACE = np.array([byte < 0x80 and chr(byte).isspace() for byte in range(256)])
LINE_FEED, SPACE = b"\n "
GAP = "▁"
"""The token that stands for the white space between words, in a model of characters."""
GAP_TOKEN, UNKNOWN_WORD, OPENING, CLOSING = (
    np.frombuffer(text.encode(), np.uint8) for text in (f"{GAP} ", "<unk>", "<s>", "</s>")
)
LESS, APOSTROPHE, CURLY_APOSTROPHE = map(ord, "<'’")
GROWTH = 3
"""The most bytes of output for a byte of input: with `chars`, a letter and a space become six."""


def split_finer(text: bytes, into_characters: bool) -> bytes:
    """Split UTF-8 lines into words and punctuation, or into characters, with a space after each token.

    >>> split_finer(b"it's <s> 4pm!\\n", False), split_finer(b"a <unk>\\n", True).decode()
    (b"it's 4pm ! \\n", 'a ▁ <unk> \\n')
    """
    letters = _letters(128 if into_characters or text.isascii() else sys.maxunicode + 1)
    tokens = np.empty(GROWTH * len(text), np.uint8)
    return tokens[: _split(text, letters, into_characters, tokens)].tobytes()


@cache
def _letters(count: int) -> NDArray[np.bool_]:
    r"""Whether each of the first code points is a `\w`."""
    import regex

    letters = np.zeros(count, np.bool_)
    characters = np.arange(count, dtype="<u4").tobytes().decode("utf-32-le", "surrogatepass")
    for run in regex.finditer(r"\w+", characters):
        letters[slice(*run.span())] = True
    return letters


@kernel
def _split(text: bytes, letters: NDArray[np.bool_], into_characters: bool, tokens: Bytes) -> int:
    """Copy each token and a space to `tokens`, and return their size. `text` ends in a line feed."""
    at = size = 0
    follows_space, follows_token = True, False
    while at < len(text):
        if IS_SPACE[text[np.uint64(at)]]:
            if text[np.uint64(at)] == LINE_FEED:
                tokens[size], follows_token = LINE_FEED, False
                size += 1
            at, follows_space = at + 1, True
            continue
        point, stop = decode_character(text, at)
        if point == LESS:
            marker = max(_after(text, at, OPENING), _after(text, at, CLOSING))
            if follows_space and marker and IS_SPACE[text[marker]]:
                at = marker
                continue
            stop = max(stop, _after(text, at, UNKNOWN_WORD))
        elif not into_characters and letters[np.uint64(point)]:
            stop = _word_end(text, stop, letters)
        if into_characters and follows_space and follows_token:
            for byte in GAP_TOKEN:
                tokens[np.uint64(size)] = byte
                size += 1
        while at < stop:
            tokens[np.uint64(size)] = text[np.uint64(at)]
            at, size = at + 1, size + 1
        tokens[np.uint64(size)] = SPACE
        size, follows_space, follows_token = size + 1, False, True
    return size


@kernel(inline=True)
def _word_end(text: bytes, stop: int, letters: NDArray[np.bool_]) -> int:
    """Go on over letters, and over each apostrophe that a letter follows."""
    while True:
        point, after = decode_character(text, stop)
        if not letters[np.uint64(point)]:
            if point != APOSTROPHE and point != CURLY_APOSTROPHE:
                return stop
            point, after = decode_character(text, after)
            if not letters[np.uint64(point)]:
                return stop
        stop = after


@kernel(inline=True)
def decode_character(text: bytes | Bytes, at: int) -> tuple[int, int]:
    """The code point at `at`, and the position after it."""
    point, size = int(np.int64(text[np.uint64(at)])), 1
    if point >= 0x80:
        size = 2 + (point >= 0xE0) + (point >= 0xF0)
        point &= 0x7F >> size
        for i in range(1, size):
            point = point << 6 | text[np.uint64(at + i)] & 0x3F
    return point, at + size


@kernel
def _after(text: bytes, at: int, word: Bytes) -> int:
    """The position after `word` if it stands at `at`, or else 0."""
    matched = 0
    while matched < len(word) and text[at + matched] == word[matched]:
        matched += 1
    return at + matched if matched == len(word) else 0
