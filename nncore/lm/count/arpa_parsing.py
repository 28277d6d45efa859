"""The compiled loop that takes the n-gram lines of an ARPA file apart."""

import numpy as np
from numpy.typing import NDArray

from nncore.compiled import kernel
from nncore.lm.count.trie import MAX_LOG10
from nncore.text.word_table import IS_SPACE

Bytes = NDArray[np.uint8]

ORDINARY, OPENING, CLOSING, UNUSABLE = 0, -1, -2, -3
"""Kinds of word: `<s>` opens, `</s>` closes, and one that holds white space can never be a token."""

TAB, LINE_FEED, RETURN, SPACE, PLUS, MINUS, POINT, ZERO, NINE, EXPONENT = b"\t\n\r +-.09e"
LESS, SLASH, LETTER_S, GREATER = b"</s>"
INFINITY = np.frombuffer(b"infinity", np.uint8)
LOWER_CASE = 0x20
IS_BLANK = np.array([byte in (TAB, RETURN, SPACE) for byte in range(256)])
ENDS_FIELD = IS_BLANK | (np.arange(256) == LINE_FEED)
MAX_EXPONENT = 300
POWERS_OF_TEN = 10.0 ** np.arange(-MAX_EXPONENT, MAX_EXPONENT + 1)


@kernel
def parse_lines(
    text: Bytes,
    kinds: NDArray[np.int32],
    probs: NDArray[np.float32],
    backoffs: NDArray[np.float32],
    spelt: Bytes,
) -> tuple[int, int, int, bool]:
    """Fill a row of `kinds` and the two values for each line, and put the ordinary words in `spelt`.

    `text` ends in a line feed, at which every inner loop stops. The outputs have room for one row more than
    it can hold. Returns the rows, the bytes spelt, the lines read, and whether a bad line came next.
    """
    rows = size = lines = at = 0
    while at < len(text):
        at = _skip_blanks(text, at)
        if text[at] != LINE_FEED:
            prob, at = _number(text, at)
            for column in range(kinds.shape[1]):
                start = at = _skip_blanks(text, at)
                while not IS_SPACE[text[np.uint64(at)]]:
                    spelt[np.uint64(size + at - start)] = text[np.uint64(at)]
                    at += 1
                kind = _marker(text, start, at) if text[start] == LESS else ORDINARY
                while not ENDS_FIELD[text[at]]:
                    kind, at = UNUSABLE, at + 1
                if at == start:
                    return rows, size, lines, True
                kinds[rows, column] = kind
                if kind == ORDINARY:
                    size += at - start + 1
                    spelt[size - 1] = SPACE
            backoff, at = 0.0, _skip_blanks(text, at)
            if text[at] != LINE_FEED:
                backoff, at = _number(text, at)
                at = _skip_blanks(text, at)
            if not (text[at] == LINE_FEED and prob <= 0 and backoff <= MAX_LOG10):
                return rows, size, lines, True
            probs[rows], backoffs[rows] = max(prob, -MAX_LOG10), max(backoff, -MAX_LOG10)
            rows += 1
        lines, at = lines + 1, at + 1
    return rows, size, lines, False


@kernel
def _skip_blanks(text: Bytes, at: int) -> int:
    while IS_BLANK[text[np.uint64(at)]]:
        at += 1
    return at


@kernel
def _marker(text: Bytes, start: int, stop: int) -> int:
    """The kind of a word that begins with `<`."""
    if stop - start < 3 or text[stop - 2] != LETTER_S or text[stop - 1] != GREATER:
        return ORDINARY
    if stop - start == 3:
        return OPENING
    return CLOSING if stop - start == 4 and text[start + 1] == SLASH else ORDINARY


@kernel
def _digits(text: Bytes, at: int, value: float) -> tuple[float, int]:
    """`value` with the digits at `at` appended to it, and the position after them."""
    while ZERO <= text[np.uint64(at)] <= NINE:
        value = value * 10 + (text[np.uint64(at)] - ZERO)
        at += 1
    return value, at


@kernel
def _number(text: Bytes, at: int) -> tuple[float, int]:
    """The field at `at` as a number, or else NaN, and the position after it."""
    sign = -1.0 if text[at] == MINUS else 1.0
    start = at + (text[at] == MINUS or text[at] == PLUS)
    value, at = _digits(text, start, 0.0)
    count, exponent = at - start, 0.0
    if text[at] == POINT:
        value, stop = _digits(text, at + 1, value)
        count, exponent, at = count + stop - at - 1, at + 1.0 - stop, stop
    if count and text[at] | LOWER_CASE == EXPONENT:
        digits_at = at + 1 + (text[at + 1] == MINUS or text[at + 1] == PLUS)
        power, stop = _digits(text, digits_at, 0.0)
        exponent += -power if text[at + 1] == MINUS else power
        count, at = stop - digits_at, stop
    elif at == start:
        while at - start < len(INFINITY) and text[at] | LOWER_CASE == INFINITY[at - start]:
            at += 1
        value, count = np.inf, int(at - start == 3 or at - start == len(INFINITY))
    if count == 0 or not ENDS_FIELD[text[at]]:
        return np.nan, at
    return sign * value * POWERS_OF_TEN[
        int(min(max(exponent, -MAX_EXPONENT), MAX_EXPONENT)) + MAX_EXPONENT
    ], at
