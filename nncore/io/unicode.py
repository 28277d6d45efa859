"""Brings text to Unicode's composed form in time that grows with its length, and not with its square."""

import re
import unicodedata
from itertools import groupby

LONG_RUN = 256
POSSIBLE_MARKS = re.compile(rf"(?<![^\w\s])[^\w\s]{{{LONG_RUN},}}")
"""A long run of characters that may be combining marks, which are neither letters, digits nor spaces."""


def composed(text: str) -> str:
    """The text in NFC. Python orders the marks on a letter by insertion sort, so long runs are sorted first.

    >>> composed("cafe\\u0301")
    'café'
    """
    if len(text) > LONG_RUN:
        if unicodedata.is_normalized("NFC", text):
            return text
        text = POSSIBLE_MARKS.sub(_in_canonical_order, text)
    return unicodedata.normalize("NFC", text)


def _in_canonical_order(run: re.Match[str]) -> str:
    decomposed = "".join([unicodedata.normalize("NFD", character) for character in run[0]])
    groups = groupby(decomposed, lambda character: unicodedata.combining(character) > 0)
    return "".join(["".join(sorted(group, key=unicodedata.combining)) for _, group in groups])
