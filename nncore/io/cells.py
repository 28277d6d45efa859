"""Reads one cell as a label, a text or a number. A cell that is none of these raises ValueError."""

import ast
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from functools import lru_cache
from numbers import Real
from typing import Any

import numpy as np

from nncore.io.unicode import composed

LABEL_PREFIX = "__label__"
MAX_LABEL_CHARACTERS = 500
LARGEST_NUMBER = 1e150
"""The limit on a cell's magnitude, low enough for its square to be finite."""

MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-"}
NO_LABEL = {"", "nan", "NaN"}
TRUTH_VALUES = {"false": 0, "true": 1}
FLAGS = {
    "0": False,
    "0.": False,
    "0.0": False,
    "false": False,
    "1": True,
    "1.": True,
    "1.0": True,
    "true": True,
}
MARKS = {"point": ".", "comma": ","}
NUMBER_FORMS = {
    name: re.compile(
        rf"[-+]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{other}'’ \xa0\u202f]\d{{3}})+)(?:[{mark}]\d*)?|[{mark}]\d+)"
        r"(?:[eE][-+]?\d+)?"
    )
    for name, mark, other in (("point", ".", ","), ("comma", ",", "."))
}
"""A number with each decimal mark, whose thousands may be set apart."""
UNIT = re.compile(r"[$€£¥₹%]\s*|\s[$€£¥₹%]")
"""The sign of a currency or of a percentage, which is no part of the number."""
LIST_ITEM = re.compile(
    r"""(?:np\.\w++\()?('(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|-?\d++(?:\.\d*+)?|True|False)\)?"""
)
WRITTEN_LIST = re.compile(rf"\s*\[\s*+(?:(?:{LIST_ITEM.pattern})[,\s]*+)*+\]\s*")
"""A list or a NumPy array of labels, as pandas writes it into a cell."""
TWO_FLAGS_ADVICE = (
    "a list of two, each 0 or 1, may hold labels or say which of two labels apply; "
    "write the labels' names instead, or give each label a column and name those with --label-columns"
)


def shown(value: object) -> str:
    """A user's value, short enough for a message."""
    return text if len(text := repr(value)) <= 60 else f"{text[:57]}..."


@lru_cache(4096)
def label_of(text: str) -> str:
    label = composed(text.strip().removeprefix(LABEL_PREFIX))
    if len(label) > MAX_LABEL_CHARACTERS:
        raise ValueError(f"the label {shown(label)} is over {MAX_LABEL_CHARACTERS} characters long")
    return label


def labels_of(cell: Any, separator: str | None = None) -> tuple[str, ...]:
    """The distinct labels in a string, a number, or a list of those.

    >>> labels_of("hot | sour soup|hot", "|"), labels_of([1, 2.0, True]), labels_of(None)
    (('hot', 'sour soup'), ('1', '2', 'true'), ())
    >>> labels_of("['hot', 'sour, sweet']"), labels_of("[np.int64(3) 27]"), labels_of("[hot]")
    (('hot', 'sour, sweet'), ('3', '27'), ('[hot]',))

    A list of three or more, all 0 or 1, is multi-hot: the indices of its ones are the labels.

    >>> labels_of([0, 1, 1]), labels_of("[1. 0. 0.]"), labels_of([0, 1])
    (('1', '2'), ('0',), ('0', '1'))

    A dict says of each label whether it applies. `nan` is how pandas writes that there is none.

    >>> labels_of({"hot": 1.0, "cold": 0.0}), labels_of("NaN")
    (('hot',), ())
    """
    if isinstance(cell, str) and WRITTEN_LIST.fullmatch(cell):
        items = LIST_ITEM.findall(cell)
        parts: Iterable[str] = map(_unquoted, items) if (indices := _hot_indices(items)) is None else indices
    elif isinstance(cell, str):
        parts = cell.split(separator) if separator else (cell,)
    elif isinstance(cell, Mapping) and all(flag is None or is_flag(flag) for flag in cell.values()):
        parts = [str(name) for name, flag in cell.items() if flag is not None and flag_of(flag)]
    elif isinstance(cell, set | frozenset):
        parts = sorted(map(_as_text, cell))
    else:
        items = list(cell) if isinstance(cell, list | tuple | np.ndarray) else [cell]
        indices = _hot_indices(items) if len(items) > 1 and not isinstance(items[0], str) else None
        parts = map(_as_text, items) if indices is None else indices
    return tuple(dict.fromkeys(label for label in map(label_of, parts) if label not in NO_LABEL))


def _hot_indices(items: Sequence[Any]) -> list[str] | None:
    """The indices of the ones in a multi-hot list, or None if it is a list of labels."""
    if not all(map(is_flag, items)):
        return None
    flags = list(map(flag_of, items))
    if len(flags) == 2 and flags[0] == flags[1]:
        raise ValueError(TWO_FLAGS_ADVICE)
    return [str(index) for index, flag in enumerate(flags) if flag] if len(flags) > 2 else None


def is_flag(cell: Any) -> bool:
    return str(cell).strip().lower() in FLAGS


def flag_of(cell: Any) -> bool:
    try:
        return FLAGS[str(cell).strip().lower()]
    except KeyError:
        raise ValueError(f"{shown(cell)} is neither 0 nor 1") from None


def _unquoted(item: str) -> str:
    try:
        return str(ast.literal_eval(item)) if item[0] in "'\"" else item
    except SyntaxError:
        raise ValueError(f"{shown(item)} is not a whole string") from None


def as_value(label: str) -> str:
    """The canonical form of a label that is a truth value or a whole number. Others are unchanged.

    >>> as_value("TRUE"), as_value("1.0"), as_value("Web 2.0")
    ('true', '1', 'Web 2.0')
    """
    if label.lower() in TRUTH_VALUES:
        return label.lower()
    return label.removesuffix(".0") if is_number(label) else label


def text_of(cell: Any, impute: bool) -> str:
    if isinstance(cell, str):
        return cell
    if not (text := _as_text(cell)) and not impute:
        raise ValueError("the text is missing; --impute takes it to be empty")
    return text


def _as_text(cell: Any) -> str:
    if isinstance(cell, str):
        return str(cell)
    if isinstance(cell, bool | np.bool_):
        return str(cell).lower()
    if is_missing(cell):
        return ""
    if _is_real(cell):
        return str(cell).removesuffix(".0")
    advice = '; from pandas, save JSON with orient="records"' if isinstance(cell, dict) else ""
    raise ValueError(f"{shown(cell)} is neither a string nor a number{advice}")


def is_missing(cell: Any) -> bool:
    if isinstance(cell, str):
        return cell.strip().lower() in MISSING
    if _is_real(cell):
        return bool(cell != cell)
    return cell is None or type(cell).__name__ == "NAType"  # That is pandas.NA.


def _is_real(cell: Any) -> bool:
    """NumPy counts a duration as an integer, but its value would depend on the unit of each data frame."""
    return isinstance(cell, (Real, np.bool_, Decimal)) and not isinstance(cell, np.timedelta64)


def possible_marks(cell: str) -> list[str]:
    """The decimal marks under which this is a number.

    >>> possible_marks("1,5"), possible_marks("1,500"), possible_marks("one")
    (['comma'], ['point', 'comma'], [])
    """
    return [name for name, form in NUMBER_FORMS.items() if form.fullmatch(cell.strip().replace("−", "-"))]


def without_unit(cell: str) -> str:
    """
    >>> without_unit("-$1,200"), without_unit("4,5 %")
    ('-1,200', '4,5')
    """
    return UNIT.sub("", cell, count=1)


def is_number(cell: Any) -> bool:
    return bool(possible_marks(cell)) if isinstance(cell, str) else _is_real(cell)


def is_numeric(cell: Any) -> bool:
    """Whether `number_of` can read this. It takes truth values for 0 and 1, as pandas writes its dummies."""
    if isinstance(cell, str):
        return is_number(without_unit(cell)) or cell.strip().lower() in TRUTH_VALUES
    return is_number(cell)


def number_of(cell: Any, decimal: str) -> float:
    """The cell's value, or NaN for a missing one.

    With `decimal` still `auto`, 1,500 is refused, and with `unknown` 1.500 is too.
    """
    if is_missing(cell):
        return math.nan
    if not is_numeric(cell):
        raise ValueError(
            f"{shown(cell)} is not a number; correct it, list it in --missing-values, "
            "or train with the column in --category-columns"
        )
    if isinstance(cell, str):
        cell = TRUTH_VALUES.get(cell.strip().lower(), without_unit(cell))
    if isinstance(cell, str):
        if (decimal in ("auto", "unknown") and "," in cell) or (decimal == "unknown" and "." in cell):
            sign = "comma" if "," in cell else "point"
            raise ValueError(f"the {sign} in {shown(cell)} may mark thousands; give --decimal comma or point")
        mark = decimal if decimal in MARKS else "point"
        if mark not in possible_marks(cell):
            raise ValueError(f"{shown(cell)} is not a number with a decimal {mark}; see --decimal")
        digits = re.sub(rf"[^-+\deE{MARKS[mark]}]", "", cell.replace("−", "-"))
        cell = float(digits.replace(",", "."))
    if abs(cell.item() if isinstance(cell, np.generic) else cell) > LARGEST_NUMBER:
        raise ValueError(f"the value is infinite, or beyond ±{LARGEST_NUMBER:g}")
    return float(cell)
