"""Writes a `Trie` as an ARPA file."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from nncore.compiled import kernel
from nncore.lm.count.arpa import ZERO_PROBABILITY
from nncore.lm.count.trie import Trie
from nncore.model_file import PathLike
from nncore.text.vocabulary import END, START, Vocabulary, utf8
from nncore.text.writing import writing
from nncore.threads import in_threads

Bytes = NDArray[np.uint8]

LINES_AT_ONCE = 1 << 15
MAX_DECIMALS = 18
NUMBER_BYTES = MAX_DECIMALS + 4
"""The most that a number and the separator after it can take."""
POWERS_OF_TEN = 10.0 ** np.arange(MAX_DECIMALS + 1)
TAB, LINE_FEED, MINUS, POINT, ZERO = b"\t\n-.0"


def write_arpa(vocabulary: Vocabulary, trie: Trie, path: PathLike) -> None:
    """Write the file in one step, compressed if its name says so."""
    with writing(path) as file:
        file.writelines(_pieces(vocabulary, trie))


def _pieces(vocabulary: Vocabulary, trie: Trie) -> Iterator[bytes | memoryview]:
    # The file tells `<s>` from `</s>`, so here `<s>` takes the number after the last word's.
    spellings = [utf8(f"{word} ") for word in (*vocabulary.words, "<s>")]
    letters = np.frombuffer(b"".join(spellings), np.uint8)
    offsets, sentence_start = np.cumsum([0, *map(len, spellings)]), len(vocabulary)

    def lines(span: tuple[int, int, int]) -> memoryview:
        length, start, stop = span
        rows = trie.ngrams(length, start, stop)
        probs, backoffs = trie.log10_probs[start:stop], trie.log10_backoffs[start:stop]
        if length > 1:
            rows[rows[:, 0] == START, 0] = sentence_start
        elif start == 0:  # One node holds two unigrams.
            rows, probs = np.insert(rows, END, sentence_start, 0), np.insert(probs, END, ZERO_PROBABILITY)
            backoffs = np.insert(backoffs, START + 1, 0) if trie.order > 1 else backoffs
        return _format_lines(rows, probs.copy(), backoffs.copy(), letters, offsets).data

    yield b"\\data\\\n"
    for length, size in enumerate(trie.sizes, 1):
        yield b"ngram %d=%d\n" % (length, size + (length == 1))
    for length in range(1, trie.order + 1):
        yield b"\n\\%d-grams:\n" % length
        start, stop = trie.starts[length - 1 : length + 1]
        spans = ((length, i, min(stop, i + LINES_AT_ONCE)) for i in range(start, stop, LINES_AT_ONCE))
        yield from in_threads(lines, spans)
    yield b"\n\\end\\\n"


@kernel
def _format_lines(
    rows: NDArray[np.uint32],
    probs: NDArray[np.float32],
    backoffs: NDArray[np.float32],
    letters: Bytes,
    offsets: NDArray[np.int64],
) -> Bytes:
    """A line for each row. Word i and a space begin at letters[offsets[i]]. `backoffs` may be empty."""
    count, length = rows.shape
    size = 2 * NUMBER_BYTES * count
    for i in range(count):
        for j in range(length):
            size += offsets[rows[i, j] + 1] - offsets[rows[i, j]]
    text, at = np.empty(size, np.uint8), 0
    for i in range(count):
        at = _format_number(probs[i], text, at)
        text[at] = TAB
        for j in range(length):
            for k in range(offsets[rows[i, j]], offsets[rows[i, j] + 1]):
                at += 1
                text[np.uint64(at)] = letters[np.uint64(k)]
        if len(backoffs):
            text[at] = TAB
            at = _format_number(backoffs[i], text, at + 1)
        text[at] = LINE_FEED
        at += 1
    return text[:at]


@kernel
def _format_number(value: np.float32, text: Bytes, at: int) -> int:
    """Write just enough decimals to read back the same float32, and return the position after them."""
    magnitude, decimals = abs(value), 0
    while True:
        scaled = np.rint(np.float64(magnitude) * POWERS_OF_TEN[decimals])
        if decimals == MAX_DECIMALS or np.float32(scaled / POWERS_OF_TEN[decimals]) == magnitude:
            break
        decimals = max(decimals + 1, 6)  # Few values need fewer, and those lose their zeros below.
    digits, ten = np.uint64(scaled), np.uint64(10)
    while decimals and digits % ten == 0:
        digits, decimals = digits // ten, decimals - 1
    if value < 0:
        text[at] = MINUS
        at += 1
    point = at + 1 + (magnitude >= 10) + (magnitude >= 100) + (magnitude >= 1000)
    stop = point + decimals + (decimals > 0)
    for place in range(stop - 1, at - 1, -1):
        if place == point:
            text[place] = POINT
        else:
            text[place] = np.uint64(ZERO) + digits % ten
            digits //= ten
    return stop  # type: ignore[return-value]
