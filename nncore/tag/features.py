"""The features of a word's spelling, as 64-bit keys. Model files hold these keys, so they must not change."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nncore.io.unicode import composed
from nncore.text.array_types import Integers, Keys
from nncore.text.hashing import GOLDEN, fnv1a, hash_combine, splitmix64
from nncore.text.splitting import LINE_FEED, decode_character
from nncore.text.vocabulary import utf8
from nncore_jit.host import kernel

WORD, SHAPE, PREFIX, SUFFIX, GRAM, LENGTH, SHAPE_START, SHAPED_SUFFIX, EXACT = range(1, 10)
"""The kinds of key. `EXACT` is the word as it is written; all others but the shapes are lower-cased."""
MAX_PREFIX, MAX_SUFFIX, GRAM_LETTERS, MAX_GRAMS, MAX_LENGTH = 3, 5, 4, 12, 12
MAX_KEYS = 5 + MAX_PREFIX + MAX_SUFFIX + MAX_GRAMS
MAX_LETTERS = 64
"""The rest of a longer word has no features."""

CODE_POINTS = 0x20000
SHAPES = {
    "x": r"[\p{L}\p{M}]",
    "X": r"[\p{Lu}\p{Lt}]",
    "d": r"\p{N}",
    "s": r"\p{So}",
    "c": r"\p{Han}",
    "h": r"\p{Hiragana}",
    "k": r"\p{Katakana}",
}
"""The characters that each letter of a shape stands for; later entries win. Others stand for themselves."""


class Alphabet(NamedTuple):
    """For each code point, that of its lower case and that of its shape."""

    lower: NDArray[np.uint32]
    shapes: NDArray[np.uint32]


@cache
def alphabet() -> Alphabet:
    import regex

    shapes = np.arange(CODE_POINTS, dtype="<u4")
    everything = shapes.tobytes().decode("utf-32-le", "surrogatepass")
    for letter, pattern in SHAPES.items():
        for run in regex.finditer(f"{pattern}+", everything):
            shapes[run.start() : run.end()] = ord(letter)
    # İ alone would become two characters, and the lower case of Σ depends on its place.
    lower = everything.replace("İ", "i").lower().replace("ς", "σ").encode("utf-32-le", "surrogatepass")
    return Alphabet(np.frombuffer(lower, "<u4").copy(), shapes)


def as_text(words: Sequence[str]) -> bytes:
    """The words as kernels take them: composed, in UTF-8, and with a line feed after each."""
    text = "\n".join(words) + "\n"
    if text.count("\n") != len(words):
        text = "".join(word.replace("\n", " ") + "\n" for word in words)
    return text.encode() if text.isascii() else utf8(composed(text))


def keys_of(text: bytes) -> tuple[Keys, Keys, Integers]:
    """Each word's exact key; the keys of all their features; and where each word's start, with `WORD`."""
    words = text.count(b"\n")
    exact, keys = np.empty(words, np.uint64), np.empty(words * MAX_KEYS, np.uint64)
    offsets = np.zeros(words + 1, np.int64)
    _list_keys(alphabet(), text, np.empty(MAX_LETTERS, np.uint32), exact, keys, offsets)
    return exact, keys[: offsets[-1]], offsets


@kernel
def _list_keys(
    alphabet: Alphabet, text: bytes, letters: NDArray[np.uint32], exact: Keys, keys: Keys, offsets: Integers
) -> None:
    start = 0
    for word in range(len(exact)):
        exact[word], stop = exact_key(text, start)
        count, _ = spelling_keys(alphabet, text, start, letters, keys[offsets[word] :])
        offsets[word + 1], start = offsets[word] + count, stop + 1


@kernel
def exact_key(text: bytes, at: int) -> tuple[np.uint64, int]:
    """The key of the word that starts `at`, and the place of its line feed."""
    state = np.uint64(EXACT) * GOLDEN
    while text[np.uint64(at)] != LINE_FEED:
        state, at = fnv1a(state, text[np.uint64(at)]), at + 1
    return splitmix64(state), at


@kernel
def key_of(kind: int, letters: NDArray[np.uint32], start: int, stop: int) -> np.uint64:
    state = np.uint64(kind) * GOLDEN
    for i in range(start, stop):
        state = hash_combine(state, letters[np.uint64(i)])
    return splitmix64(state)


@kernel
def spelling_keys(
    alphabet: Alphabet, text: bytes, at: int, letters: NDArray[np.uint32], keys: Keys
) -> tuple[int, int]:
    """Fill `keys` and the lower-case `letters` for the word that starts `at`, and count each.

    A shape names each run of like characters once: that of McDonald's is XxXx'x.
    """
    shape = shape_start = np.uint64(SHAPE) * GOLDEN
    length = runs = 0
    previous = -1
    while text[at] != LINE_FEED and length < MAX_LETTERS:
        point, at = decode_character(text, at)
        letters[length] = alphabet.lower[point] if point < CODE_POINTS else point
        look = int(np.int64(alphabet.shapes[min(point, CODE_POINTS - 1)]))
        if look != previous:
            shape, previous, runs = hash_combine(shape, look), look, runs + 1
            shape_start = shape if runs <= 2 else shape_start
        length += 1

    keys[0], keys[1] = key_of(WORD, letters, 0, length), splitmix64(shape)
    keys[2] = splitmix64(hash_combine(np.uint64(LENGTH) * GOLDEN, min(length, MAX_LENGTH)))
    keys[3] = splitmix64(shape_start + np.uint64(SHAPE_START))
    keys[4] = splitmix64(shape_start + key_of(SHAPED_SUFFIX, letters, max(0, length - 2), length))
    count = 5
    for size in range(1, min(length, MAX_PREFIX) + 1):
        keys[count], count = key_of(PREFIX, letters, 0, size), count + 1
    for size in range(1, min(length, MAX_SUFFIX) + 1):
        keys[count], count = key_of(SUFFIX, letters, length - size, length), count + 1
    for start in range(min(length - GRAM_LETTERS + 1, MAX_GRAMS)):
        keys[count], count = key_of(GRAM, letters, start, start + GRAM_LETTERS), count + 1
    return count, length
