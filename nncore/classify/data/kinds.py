"""Tells from its cells whether a column holds text, numbers, dates, categories or identifiers."""

import contextlib
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from nncore.classify.data.categories import category_name
from nncore.classify.data.dates import is_date
from nncore.classify.data.examples import LISTS, blanked
from nncore.classify.data.settings import INPUT_KINDS, Columns
from nncore.errors import warn
from nncore.io.cells import is_missing, is_numeric
from nncore.io.names import TEXT, TEXT_NAMES, folded, listed

IDENTIFIER, EMPTY, NESTED = "identifiers", "no values", "lists or objects"
LABEL_COPY, OTHER_TEXT = (
    "the label in another form",
    "more text; to join texts, name them all as text columns",
)
"""The kinds that are left out, as a warning names them."""

ROW_NUMBER_NAMES = ("", "id", "idx", "index", "unnamed: 0", "__index_level_0__")
IDENTIFIER_WORDS = {"id", "uuid", "guid", "key", "idx"}
CODE_WORDS = {"zip", "zipcode", "postcode", "postal", "code", "fips"}
SERIAL_WORD = re.compile(r"no|nr|num|number|ref|serial|\w{3,}id")
NAME_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
TEXT_WORD = re.compile(r"[\u0e00-\u0e7f\u3040-\u9fff]{1,2}|[^\s\u0e00-\u0e7f\u3040-\u9fff]+")
"""In Thai, Japanese and Chinese, which have no spaces, two characters count as a word."""
ZERO_PADDED = re.compile(r"0\d{3,}")

FEWEST_FOR_PATTERN = 20
"""With fewer cells, it may be chance that they all differ, or that they follow the label."""
UNIQUE_SHARE, TEXT_UNIQUE_SHARE = 0.9, 0.5
PHRASE_WORDS, SENTENCE_WORDS, LONG_WORDS = 1.5, 3, 8
MOST_PHRASE_CATEGORIES, MEASURED_CELLS = 100, 200
STRAY_SHARE, STRAY_SPELLINGS, FEW_VALUES = 0.02, 5, 10


def with_kinds(named: Columns, names: Sequence[str], sample: Callable[[str], Any], is_whole: bool) -> Columns:
    """The `named` columns, and each of `names` under the kind that its `sample` of cells suggests."""

    def cells_of(name: str) -> Any:
        return blanked(sample(name), named.missing_values)

    kinds = {name: kind_of(name, cells_of(name)) for name in names}
    candidates = [name for name in names if folded(name) not in ROW_NUMBER_NAMES and kinds[name] != EMPTY]
    if len(candidates) == 1 and not any(named.inputs.values()):  # There is nothing else to learn from.
        if kinds[lone := candidates[0]] not in ("number", "date"):
            kinds[lone] = "number" if _suits(_counted(cells_of(lone)), is_numeric) else "text"
    elif not is_whole:  # Whatever values come later can be categories.
        kinds |= {name: "category" for name in names if kinds[name] == EMPTY and folded(name)}
    texts = [name for name in names if kinds[name] == "text"]
    if named.text_columns or TEXT in map(folded, texts):  # New data may well have that text alone.
        kinds |= {name: OTHER_TEXT for name in texts if named.text_columns or folded(name) != TEXT}
    elif named.label_column is not None and len(texts) > 1:  # Once they are joined, it is too late.
        labels = sample(named.label_column)
        kinds |= {name: LABEL_COPY for name in texts if _is_renaming(sample(name), labels)}

    found: dict[str, list[str]] = {kind: list(own) for kind, own in named.inputs.items()}
    for name, kind in kinds.items():
        if folded(name) or kind != EMPTY:  # Spreadsheets leave columns with neither a name nor cells.
            found.setdefault(kind, []).append(name)
    columns = named.with_inputs({kind: found.pop(kind) for kind in INPUT_KINDS})
    for reason, left_out in found.items():
        warn(f"left out {listed(left_out)}, holding {reason}")
    dates = (cell for name in columns.date_columns for cell in _counted(cells_of(name)))
    return replace(
        columns,
        ignore_columns=(*named.ignore_columns, *(name for own in found.values() for name in own)),
        day_first=named.day_first or any(not is_date(cell, False) and is_date(cell, True) for cell in dates),
    )


def kind_of(name: str, cells: Any) -> str:
    """One of the `INPUT_KINDS`, or the reason to leave the column out.

    >>> kind_of("size", ["1.5", "NA", "$3"]), kind_of("zip", [10115, 10115]), kind_of("OrderID", [7, 3])
    ('number', 'category', 'identifiers')
    """
    if folded(name) == TEXT:
        return "text"
    if folded(name) in ROW_NUMBER_NAMES:
        return IDENTIFIER if _counted(cells) else EMPTY
    words = [word.lower() for word in NAME_WORD.findall(name)] or [""]
    is_reference, is_code = words[-1] in IDENTIFIER_WORDS or words[0] == "id", words[-1] in CODE_WORDS
    if not (is_reference or is_code) and _are_measurements(cells):
        return "number"
    if not (counts := _counted(cells)):
        return EMPTY
    if not {*LISTS, dict}.isdisjoint(map(type, cells)):
        return NESTED
    total = counts.total()
    is_unique = len(counts) > UNIQUE_SHARE * total
    if is_reference:
        return IDENTIFIER if is_unique else "category"
    if _suits(counts, is_numeric):
        if not is_code and not any(map(ZERO_PADDED.fullmatch, counts)):
            is_serial = len(counts) == len(cells) and _are_serial_numbers(counts, words[-1])
            return IDENTIFIER if is_serial else "number"
    elif _suits(counts, lambda cell: is_date(cell, False) or is_date(cell, True)):
        return "date"
    elif any(folded(name) in usual for usual in TEXT_NAMES) or _is_text(counts):
        return "text"
    return IDENTIFIER if is_unique and total >= FEWEST_FOR_PATTERN and not is_code else "category"


def _counted(cells: Any) -> Counter[str]:
    """How often each cell that is not missing occurs, as text."""
    if isinstance(cells, np.ndarray) and cells.dtype.kind in "biuf":
        cells = cells.tolist()
    counts = Counter(map(str, cells))
    return Counter({cell: count for cell, count in counts.items() if not is_missing(cell) and cell != "<NA>"})


def _are_measurements(cells: Any) -> bool:
    """A quick test, for wide tables: the first cells are all numbers, and some have fractions."""
    with contextlib.suppress(ValueError, TypeError, OverflowError):
        first = np.fromiter(map(float, cells[:MEASURED_CELLS]), np.float64)
        return bool((np.modf(first)[0] > 0).any())
    return False


def _suits(counts: Counter[str], accepts: Callable[[str], bool]) -> bool:
    """Whether the cells are of one kind, but for strays. Among 0, 1, 2 and 3+, the last is no stray."""
    strays, total = Counter[str](), counts.total()
    for cell, count in counts.items():
        if not accepts(cell):
            strays[cell] = count
            if len(strays) > max(STRAY_SPELLINGS, STRAY_SHARE * total):
                return False
    are_rare = strays.total() <= max(1, STRAY_SHARE * total)
    are_placeholders = len(strays) <= STRAY_SPELLINGS and len(counts) - len(strays) > FEW_VALUES
    return 2 * strays.total() < total and (are_rare or are_placeholders)


def _are_serial_numbers(distinct: Mapping[str, int], last_word: str) -> bool:
    """Whether these are whole numbers that fill most of their range, or whose name suggests it."""
    wholes = [name for name in map(category_name, distinct) if name.isdecimal()]
    if len(wholes) < max(len(distinct), FEWEST_FOR_PATTERN):
        return False
    return bool(SERIAL_WORD.fullmatch(last_word) or np.ptp(np.array(wholes, np.float64)) < 2 * len(wholes))


def _is_text(counts: Counter[str]) -> bool:
    """Phrases are text if few recur, and sentences if they are long or too many to be categories."""
    words = np.mean([len(TEXT_WORD.findall(cell)) for cell in islice(counts, MEASURED_CELLS)])
    if len(counts) > TEXT_UNIQUE_SHARE * counts.total():
        return bool(words >= PHRASE_WORDS)
    return bool(words >= (SENTENCE_WORDS if len(counts) > MOST_PHRASE_CATEGORIES else LONG_WORDS))


def _is_renaming(cells: Any, labels: Any) -> bool:
    """Whether each label has one value and each value one label, as with `label` and `label_text`."""
    values, names = list(map(str, cells)), list(map(str, labels))
    pairs = len(set(zip(values, names, strict=True)))
    is_telling = pairs > 1 and len(values) >= max(FEWEST_FOR_PATTERN, 2 * pairs)
    return is_telling and pairs == len(set(values)) == len(set(names))
