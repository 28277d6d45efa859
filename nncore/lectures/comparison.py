"""Compares a computed value with an example's exact value, and with the digits on its slide."""

import json
from decimal import Decimal
from typing import Any

import numpy as np

from nncore_spec import DType
from nncore_spec.lecture_examples import Example
from nncore_spec.tolerances import ELEMENTARY, MARGIN, UNIT_ROUNDOFF


def matches_exact(computed: float, exact: Decimal, dtype: DType) -> bool:
    """Whether a float is within the dtype's tolerance of the exact value, or an int is equal to it.

    The tolerance is that of an elementary function. It is absolute below 1, because the small results,
    such as the loss 6.03 − 6, come from larger numbers.
    """
    if isinstance(computed, int):
        return computed == exact
    roundoffs = Decimal(MARGIN * (ELEMENTARY.roundoffs or 0) * UNIT_ROUNDOFF[dtype])
    return _within(computed, exact, roundoffs * abs(exact).max(1))


def matches_printed(computed: float, printed: Decimal, dtype: DType) -> bool:
    """Whether a number is within one unit of the printed one's last decimal, inclusive.

    The slides cut digits off instead of rounding. They print whole numbers only where nothing was cut,
    so those get the tolerance of exact values.

    >>> matches_printed(1.0, Decimal("0.99"), "float32"), matches_printed(-3.0, Decimal("-4"), "float32")
    (True, False)
    """
    last_place = int(printed.as_tuple().exponent)
    if last_place >= 0:
        return matches_exact(computed, printed, dtype)
    return _within(computed, printed, Decimal(1).scaleb(last_place))


def disagreement(example: Example, computed: Any, dtype: DType) -> str | None:
    """What is wrong with the computed value, or None. A known misprint must fail to match."""
    values, exact = np.array(computed, object), _decimals(example.exact)
    if values.shape != exact.shape:
        return f"the result has shape {values.shape}, but must have {exact.shape}"
    for place, (value, wanted) in enumerate(zip(values.flat, exact.flat, strict=True)):
        if not matches_exact(value, wanted, dtype):
            return f"element {place} is {value}, but the exact value is {wanted}"
    if example.printed is not None:
        for place, (value, shown) in enumerate(
            zip(values.flat, _decimals(example.printed).flat, strict=True)
        ):
            matches = matches_printed(value, shown, dtype)
            if matches and place in example.misprints:
                return f"element {place} is {value}, which agrees with the supposed misprint {shown}"
            if not matches and place not in example.misprints:
                return f"element {place} is {value}, but the slide prints {shown}"
    return None


def _within(computed: float, wanted: Decimal, tolerance: Decimal) -> bool:
    """Compared in decimal, where 1.0 − 0.99 is 0.01 and no more. NaN never matches."""
    value = Decimal(computed)
    return value.is_finite() and abs(value - wanted) <= tolerance


def _decimals(text: str) -> np.ndarray[Any, Any]:
    return np.array(json.loads(text, parse_float=Decimal, parse_int=Decimal), object)
