"""Reads a cell as a category, the same whichever format or library has stored it."""

import math
import re
from hashlib import blake2b
from typing import Any

from nncore.io.cells import is_missing
from nncore.io.names import folded

WHOLE_NUMBER = re.compile(r"(-?)(\d++)(?:\.0*+)?")
TRUTH_NAMES = {"false": "0", "true": "1"}
KEY_BYTES = 6
"""A float64 holds a key of this size exactly."""


def category_name(cell: Any) -> str:
    """The cell without regard to case or spacing, or to what pandas does to a whole number.

    >>> category_name(" New  York"), category_name("02134"), category_name(2134.0), category_name(True)
    ('new york', '2134', '2134', '1')
    """
    name = folded(str(cell))
    whole = WHOLE_NUMBER.fullmatch(name)
    return whole[1] + (whole[2].lstrip("0") or "0") if whole else TRUTH_NAMES.get(name, name)


def category_key(cell: Any) -> float:
    """A hash of the category's name, or NaN if the cell is missing."""
    if is_missing(cell):
        return math.nan
    name = category_name(cell).encode(errors="surrogatepass")
    return int.from_bytes(blake2b(name, digest_size=KEY_BYTES).digest())
