"""Kernels that read and write decimal numbers, for files that hold millions of them."""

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
NUMBER_BYTES = 58
"""The most that a written number and a separator can take."""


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
    digits, exponent, at = _digits(text, start, 0)
    count = at - start
    if text[np.uint64(at)] == POINT or text[np.uint64(at)] == COMMA:
        digits, dropped, stop = _digits(text, at + 1, digits)
        count, exponent, at = count + stop - at - 1, exponent + dropped + at + 1 - stop, stop
    value = float(digits)
    if count and text[np.uint64(at)] | LOWER_CASE == EXPONENT:
        digits_at = at + 1 + (text[at + 1] == MINUS or text[at + 1] == PLUS)
        power, _, stop = _digits(text, digits_at, 0)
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


@kernel
def write_number(value: np.float32, text: NDArray[np.uint8], at: int) -> int:
    """Write just enough digits to read back the same finite float32, and return the position after them."""
    magnitude, digits, decimals, ten = abs(value), np.uint64(0), 0, np.uint64(10)
    if magnitude:
        decimals = 6 - int(np.floor(np.log10(magnitude)))  # Few need under 7 digits; those lose their zeros.
        while np.float32(np.rint(magnitude * _ten_to(decimals)) * _ten_to(-decimals)) != magnitude:
            decimals += 1
        digits = np.uint64(np.rint(magnitude * _ten_to(decimals)))
        while digits % ten == 0:
            digits, decimals = digits // ten, decimals - 1
    text[np.uint64(at)] = MINUS
    at += int(value < 0)
    point = at + 1
    while digits >= _ten_to(point - at + decimals):
        point += 1
    stop = point + (decimals + 1) * (decimals > 0)
    for place in range(stop - 1, at - 1, -1):
        if place == point:
            text[np.uint64(place)] = POINT
        elif place >= point + decimals and decimals < 0:
            text[np.uint64(place)] = ZERO
        else:
            text[np.uint64(place)] = np.uint64(ZERO) + digits % ten
            digits //= ten
    return stop


@kernel(inline=True)
def _ten_to(exponent: int) -> float:
    return POWERS_OF_TEN[np.uint64(exponent + MAX_EXPONENT)]  # type: ignore[no-any-return]


@kernel(inline=True)
def _digits(text: bytes, at: int, value: int) -> tuple[int, int, int]:
    """`value` with the digits at `at` appended, how many of those had no room, and the position after."""
    dropped = 0
    while ZERO <= text[np.uint64(at)] <= NINE:
        if value < MAX_DIGITS:
            value = value * 10 + (text[np.uint64(at)] - ZERO)
        else:
            dropped += 1
        at += 1
    return value, dropped, at
