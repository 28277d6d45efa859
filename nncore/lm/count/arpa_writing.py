"""Writes a `Trie` as an ARPA file."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from nncore.io.atomic import PathLike
from nncore.io.kinds import FileKind
from nncore.io.numerals import FLOAT32_BYTES, LINE_FEED, TAB, write_float32
from nncore.io.writing import writing
from nncore.lm.count.arpa import ZERO_PROBABILITY
from nncore.lm.count.trie import Trie
from nncore.lm.count.trie_kernels import Floats
from nncore.text.array_types import Bytes
from nncore.text.vocabulary import END, START, Vocabulary
from nncore.text.word_table import OPENING, WordArrays
from nncore_jit.host import kernel
from nncore_jit.threads import in_threads

LINES_AT_ONCE = 1 << 14


def write_arpa(vocabulary: Vocabulary, trie: Trie, path: PathLike) -> None:
    """Write the file in one step, compressed if its name says so."""
    with writing(path, FileKind.ARPA) as file:
        file.writelines(_pieces(vocabulary, trie))


def _pieces(vocabulary: Vocabulary, trie: Trie) -> Iterator[bytes | memoryview]:
    table = vocabulary.table.arrays
    word_bytes = np.diff(table.offsets[: len(vocabulary) + 2])

    def lines(span: tuple[int, int, int]) -> memoryview:
        length, start, stop = span
        rows = trie.ngrams(length, start, stop).view(np.int32)
        probs, backoffs = trie.log10_probs[start:stop], trie.log10_backoffs[start:stop]
        if length > 1:
            rows[rows[:, 0] == START, 0] = OPENING
        elif start == 0:  # One node holds two unigrams.
            rows, probs = np.insert(rows, END, OPENING, 0), np.insert(probs, END, ZERO_PROBABILITY)
            backoffs = np.insert(backoffs, START + 1, 0) if trie.order > 1 else backoffs
        text = np.empty(word_bytes.take(rows + 1).sum() + 2 * FLOAT32_BYTES * len(rows), np.uint8)
        return text[: _format_lines(rows, probs, backoffs, table, text)].data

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
    rows: NDArray[np.int32], probs: Floats, backoffs: Floats, table: WordArrays, text: Bytes
) -> int:
    """Write a line for each row, and return their size. `backoffs` may be empty."""
    at = 0
    for i in range(len(rows)):
        at = write_float32(probs[i], text, at)
        text[at] = TAB
        for word in rows[i]:
            for k in range(table.offsets[word + 1], table.offsets[word + 2]):
                at += 1
                text[np.uint64(at)] = table.spellings[np.uint64(k)]
        if len(backoffs):
            text[at] = TAB
            at = write_float32(backoffs[i], text, at + 1)
        text[at] = LINE_FEED
        at += 1
    return at
