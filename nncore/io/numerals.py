"""Reads and writes decimal numbers in compiled code. Python takes longer to print a score than to make it.

The kernels take a text and a position `at` in it, and return the position after what they read or wrote.
"""

import numpy as np
from numpy.typing import NDArray

from nncore_jit.host import kernel

TAB, LINE_FEED, RETURN, SPACE, PLUS, COMMA, MINUS, POINT, ZERO, NINE, EXPONENT = b"\t\n\r +,-.09e"
INFINITY = np.frombuffer(b"infinity", np.uint8)
LOWER_CASE = 0x20
IS_BLANK = np.array([byte in (TAB, RETURN, SPACE) for byte in range(256)])
ENDS_FIELD = IS_BLANK | (np.arange(256) == LINE_FEED)
MAX_EXPONENT, MAX_DIGITS = 300, 10**17
POWERS_OF_TEN = 10.0 ** np.arange(-MAX_EXPONENT, MAX_EXPONENT + 1)
WHOLE_POWERS_OF_TEN, TEN = np.array([10**power for power in range(20)], np.uint64), np.uint64(10)
FLOAT32_BYTES, FIXED_BYTES = 58, 23
"""The most that a number and a separator take, from `write_float32` and from `write_fixed`."""
FIXED_LIMIT = 1e11
"""Below this, a float64 holds four decimals exactly enough."""
EXPONENT_LIMIT = 1e16
"""From here on, `repr` writes an exponent."""


def format_table(table: NDArray[np.float64], decimals: tuple[int, ...]) -> str:
    """A tab-separated line for each row of a (rows, columns) table. Each column has up to four `decimals`.

    A huge number gets an exponent, since JSON readers such as pandas' refuse a long run of digits.

    >>> format_table(np.array([[-0.25, 12], [3, 0]]), (4, 0)), format_table(np.array([[np.inf]]), (4,))
    ('-0.2500\\t12\\n3.0000\\t0\\n', 'inf\\n')
    """
    is_usual = np.abs(table) < FIXED_LIMIT
    if is_usual.all():
        return _format_usual(table, decimals)
    lines = _format_usual(np.where(is_usual, table, 0), decimals).splitlines(keepends=True)
    for row in np.flatnonzero(~is_usual.all(axis=1)).tolist():
        lines[row] = "\t".join(map(_format_number, table[row].tolist(), decimals)) + "\n"
    return "".join(lines)


def _format_usual(table: NDArray[np.float64], decimals: tuple[int, ...]) -> str:
    text = np.empty(table.size * FIXED_BYTES, np.uint8)
    return str(text[: _write_table(table, np.array(decimals), text)].data, "ascii")


def _format_number(value: float, decimals: int) -> str:
    return f"{value:.{decimals}f}" if abs(value) < EXPONENT_LIMIT else repr(value)


@kernel(inline=True)
def skip_blanks(text: bytes, at: int) -> int:
    while IS_BLANK[text[np.uint64(at)]]:
        at += 1
    return at


@kernel(inline=True)
def skip_field(text: bytes, at: int) -> int:
    while not ENDS_FIELD[text[np.uint64(at)]]:
        at += 1
    return at


@kernel
def read_number(text: bytes, at: int) -> tuple[float, int]:
    """The field at `at` as a number, or else NaN, and the position after it. A line feed ends the text.

    A decimal comma serves as a point.
    """
    first = text[np.uint64(at)]
    start = at + ((first == MINUS) | (first == PLUS))
    digits, exponent, at = _read_digits(text, start, 0)
    count = at - start
    if text[np.uint64(at)] == POINT or text[np.uint64(at)] == COMMA:
        digits, dropped, stop = _read_digits(text, at + 1, digits)
        count, exponent, at = count + stop - at - 1, exponent + dropped + at + 1 - stop, stop
    value = float(digits)
    if count and text[np.uint64(at)] | LOWER_CASE == EXPONENT:
        digits_at = at + 1 + (text[at + 1] == MINUS or text[at + 1] == PLUS)
        power, _, stop = _read_digits(text, digits_at, 0)
        exponent += -power if text[at + 1] == MINUS else power
        count, at = stop - digits_at, stop
    elif at == start:
        while at - start < len(INFINITY) and text[at] | LOWER_CASE == INFINITY[at - start]:
            at += 1
        value, count = np.inf, int(at - start == 3 or at - start == len(INFINITY))
    if count == 0 or not ENDS_FIELD[text[np.uint64(at)]]:
        return np.nan, at
    value *= _ten_to(min(max(exponent, -MAX_EXPONENT), MAX_EXPONENT))
    return (-value if first == MINUS else value), at


@kernel(inline=True)
def write_fixed(value: float, decimals: int, text: NDArray[np.uint8], at: int) -> int:
    """Write `value` rounded to so many `decimals`. What rounds to zero has no sign."""
    scaled = np.rint(np.float64(value) * np.float64(WHOLE_POWERS_OF_TEN[np.uint64(decimals)]))
    return _write_digits(scaled < 0, np.uint64(abs(scaled)), decimals, text, at)


@kernel
def write_float32(value: np.float32, text: NDArray[np.uint8], at: int) -> int:
    """Write just enough digits to read back the same finite float32, with no exponent."""
    magnitude, digits, decimals = abs(value), np.uint64(0), 0
    if magnitude:
        decimals = 6 - int(np.floor(np.log10(magnitude)))  # Few need under 7 digits; those lose their zeros.
        while np.float32(np.rint(magnitude * _ten_to(decimals)) * _ten_to(-decimals)) != magnitude:
            decimals += 1
        digits = np.uint64(np.rint(magnitude * _ten_to(decimals)))
        while digits % TEN == 0:
            digits, decimals = digits // TEN, decimals - 1
    at = _write_digits(bool(value < 0), digits, max(decimals, 0), text, at)
    for _ in range(-decimals):
        text[at] = ZERO
        at += 1
    return at


@kernel(inline=True)
def _write_digits(negative: bool, digits: np.uint64, decimals: int, text: NDArray[np.uint8], at: int) -> int:
    """Write ±digits / 10^decimals, with exactly `decimals` digits after the point and one or more before."""
    text[np.uint64(at)] = MINUS
    at += negative
    point = at + 1
    while point - at + decimals < 20 and digits >= WHOLE_POWERS_OF_TEN[np.uint64(point - at + decimals)]:
        point += 1
    text[np.uint64(point)] = POINT
    for place in range(point + decimals, point, -1):
        text[np.uint64(place)], digits = np.uint64(ZERO) + digits % TEN, digits // TEN
    for place in range(point - 1, at - 1, -1):
        text[np.uint64(place)], digits = np.uint64(ZERO) + digits % TEN, digits // TEN
    return point + decimals + (decimals > 0)


@kernel
def _write_table(table: NDArray[np.float64], decimals: NDArray[np.int64], text: NDArray[np.uint8]) -> int:
    at = 0
    for row in range(len(table)):
        for column in range(len(decimals)):
            at = write_fixed(table[row, column], decimals[column], text, at) + 1
            text[np.uint64(at - 1)] = TAB
        text[np.uint64(at - 1)] = LINE_FEED
    return at


@kernel(inline=True)
def _ten_to(exponent: int) -> float:
    return POWERS_OF_TEN[np.uint64(exponent + MAX_EXPONENT)]  # type: ignore[no-any-return]


@kernel(inline=True)
def _read_digits(text: bytes, at: int, value: int) -> tuple[int, int, int]:
    """Append the digits at `at` to `value`. Returns it, how many digits did not fit, and the position."""
    dropped = 0
    while ZERO <= text[np.uint64(at)] <= NINE:
        if value < MAX_DIGITS:
            value = value * 10 + (text[np.uint64(at)] - ZERO)
        else:
            dropped += 1
        at += 1
    return value, dropped, at
