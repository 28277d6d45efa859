"""Elementary functions of vectors, accurate to a few units in the last place. NaN stays NaN."""

import math

from nncore_backends.numba.machine.language import (
    Vector,
    fma,
    inline,
    item_bytes,
    select,
    shift_to_exponent,
    splat,
    split_float,
)

LN2 = math.log(2)
LN2_HIGH, LN2_LOW = 0.693359375, -2.1219444005469057e-4
"""ln 2 in two parts. The first has so few bits that its multiples are exact."""
INVERSE_FACTORIALS = tuple(1 / math.factorial(n) for n in range(14))
POWER_OF_TWO = 0.00132647273, 0.00967151299, 0.0555073358, 0.240222424, 0.693147004, 1.0
"""The polynomial of degree 5, highest term first, that is nearest to 2ᶠ for |f| ≤ ½ and exact at 0."""
EXP_COST = 4
"""An exponential takes about as long as light work on this many elements."""


@inline
def maximum(x: Vector, low: Vector) -> Vector:
    return select(x < low, low, x)


@inline
def minimum(x: Vector, high: Vector) -> Vector:
    return select(x > high, high, x)


@inline
def _exp_parts(x: Vector) -> tuple[Vector, Vector]:
    """2ⁿ and eʳ − 1, where x = n·ln 2 + r and |r| ≤ ln 2 / 2. 2ⁿ is 0 or ∞ outside the normal range."""
    bias, fraction_bits, degree = (127, 23, 7) if item_bytes(x) == 4 else (1023, 52, 13)
    x = maximum(x, -bias * LN2)
    # Adding this rounds to an integer, and leaves n plus the exponent's bias in the lowest bits.
    rounder = float((3 << (fraction_bits - 1)) + bias)
    shifted = fma(x, 1 / LN2, rounder)
    n = shifted - rounder
    r = fma(n, -LN2_LOW, fma(n, -LN2_HIGH, x))
    series = splat(x, INVERSE_FACTORIALS[degree])
    for term in range(1, degree):
        series = fma(series, r, INVERSE_FACTORIALS[degree - term])
    return shift_to_exponent(shifted), series * r


@inline
def exp_negative(x: Vector) -> Vector:
    """eˣ for x ≤ 0."""
    power, rest = _exp_parts(x)
    return fma(power, rest, power)


@inline
def add_exp(total: Vector, x: Vector) -> Vector:
    """total + eˣ, for x ≤ 0 in float32. It is quicker than `exp_negative`, and off by |x| units more."""
    x, rounder = maximum(x, -127 * LN2), float((3 << 22) + 127)
    shifted = fma(x, 1 / LN2, rounder)
    fraction, series = fma(x, 1 / LN2, rounder - shifted), splat(x, POWER_OF_TWO[0])
    for term in range(1, len(POWER_OF_TWO)):
        series = fma(series, fraction, POWER_OF_TWO[term])
    return fma(series, shift_to_exponent(shifted), total)


@inline
def exp(x: Vector) -> Vector:
    """eˣ for any x, as the square of a number that is well within range."""
    power, rest = _exp_parts(minimum(x * 0.5, 64.0 if item_bytes(x) == 4 else 512.0))
    root = fma(power, rest, power)
    return root * root


@inline
def negative_abs(x: Vector) -> Vector:
    """−|x|."""
    return minimum(x, 0 - x)


@inline
def sigmoid(x: Vector) -> Vector:
    small = exp_negative(negative_abs(x))
    return select(x < 0, small, 1) / (1 + small)


@inline
def tanh(x: Vector) -> Vector:
    """With m = exp(−2|x|) − 1, which is computed without cancellation, |tanh x| = −m / (m + 2)."""
    power, rest = _exp_parts(2 * negative_abs(x))
    m = fma(power, rest, power - 1)
    return select(x < 0, m, 0 - m) / (m + 2)


@inline
def log_one_plus(x: Vector) -> Vector:
    """log(1 + x) for −½ ≤ x ≤ 1, by the series of 2·atanh(x / (2 + x))."""
    terms = 8 if item_bytes(x) == 4 else 17
    s = x / (2 + x)
    series = splat(x, 0)
    for term in range(terms):
        series = fma(series, s * s, 2 / (2 * (terms - term) - 1))
    return series * s


@inline
def log(x: Vector) -> Vector:
    """The natural logarithm. The fraction is brought near 1, so that its logarithm cancels nothing."""
    fraction, exponent = split_float(x)
    is_high = fraction > math.sqrt(2)
    fraction, exponent = select(is_high, fraction * 0.5, fraction), select(is_high, exponent + 1, exponent)
    result = fma(exponent, LN2_HIGH, fma(exponent, LN2_LOW, log_one_plus(fraction - 1)))
    smallest_normal = 2.0**-126 if item_bytes(x) == 4 else 2.0**-1022
    result = select(x < smallest_normal, -math.inf, select(x < math.inf, result, x))
    return select(x < 0, math.nan, result)
