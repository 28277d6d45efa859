"""The compiled loops that take the n-gram lines of an ARPA file apart."""

import numpy as np
from numpy.typing import NDArray

from nncore.io.numerals import LINE_FEED, read_number, skip_blanks, skip_field
from nncore.lm.count.trie import MAX_LOG10
from nncore.lm.count.trie_kernels import Floats
from nncore.text.vocabulary import END, START
from nncore.text.word_table import OPENING, UNSEEN, WordArrays, add_word, find_word
from nncore_jit.host import kernel

UNUSABLE = -1
"""In place of the number of a word that can never be a token, as one that holds white space."""


@kernel
def parse_lines(
    text: bytes, table: WordArrays, learn: bool, rows: NDArray[np.int32], probs: Floats, backoffs: Floats
) -> tuple[int, int, bool, int]:
    """Parse n-gram lines into (n-grams, n) word numbers and their two values. `learn` adds new words.

    `text` ends in a line feed, at which every inner loop stops. The outputs need one row more than it has
    n-grams. Returns the number of rows filled, the number of lines read, whether a bad line came next, and
    the position in `text` of a word that the table lacks, or else 0.
    """
    count = lines = at = 0
    while at < len(text):
        at = skip_blanks(text, at)
        if text[at] != LINE_FEED:
            prob, at = read_number(text, at)
            if not prob <= 0:
                return count, lines, True, 0
            for column in range(rows.shape[1]):
                start = skip_blanks(text, at)
                at = skip_field(text, start)
                if at == start:
                    return count, lines, True, 0
                number = add_word(table, text, start, at) if learn else find_word(table, text, start, at)
                if number == UNSEEN:
                    return count, lines, True, start
                rows[count, column] = number
            backoff, at = 0.0, skip_blanks(text, at)
            if text[at] != LINE_FEED:
                backoff, at = read_number(text, at)
                at = skip_blanks(text, at)
            if not (text[at] == LINE_FEED and backoff <= MAX_LOG10):
                return count, lines, True, 0
            probs[count], backoffs[count] = max(prob, -MAX_LOG10), max(backoff, -MAX_LOG10)
            count += 1
        lines, at = lines + 1, at + 1
    return count, lines, False, 0


@kernel
def keep_reachable(
    numbers: NDArray[np.int32], rows: NDArray[np.int32], probs: Floats, backoffs: Floats
) -> int:
    """Renumber the words, move the n-grams that a text can hold to the front, and count them."""
    kept, last = 0, rows.shape[1] - 1
    for i in range(len(rows)):
        probs[kept], backoffs[kept] = probs[i], 0 if rows[i, last] == END else backoffs[i]
        reachable = True
        for column in range(last + 1):
            word = rows[i, column]
            rows[kept, column] = number = START if word == OPENING else numbers[word]
            misplaced = ((word == OPENING) & (column > 0)) | ((word == END) & (column < last))
            reachable &= (number != UNUSABLE) & (not misplaced)
        kept += reachable
    return kept
