"""Reads a cell as a date, and splits dates into the parts that recur."""

import contextlib
import math
import re
from datetime import date, datetime, timedelta
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nncore.io.cells import is_missing, shown

EPOCH, DAY = datetime(1970, 1, 1), timedelta(days=1)
CALENDAR_PARTS = 3
MONTHS, WEEKDAYS, HOURS = 12, 7, 24

MONTH_NAMES = "january february march april may june july august september october november december"
MONTH_NUMBERS = {
    name[:length]: number for number, name in enumerate(MONTH_NAMES.split(), 1) for length in (3, 4, None)
}
PARTS = {
    "YYYY": r"(?P<year>\d{4})",
    "YY": r"(?P<year>\d{4}|\d\d)",
    "MM": r"(?P<month>\d\d?)",
    "DD": r"(?P<day>\d\d?)",
    "Dth": r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?",
    "Month": rf"(?P<month>{'|'.join(MONTH_NUMBERS)})\.?",
    "Weekday": r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?",
    "Time": (
        r"(?:(?:T|,? (?:at )?)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,]\d++)?)?"
        r"(?: ?(?P<half>[AP]M))?(?: ?(?:Z|UTC|[A-Z]{2,3}T|[-+]\d\d:?(?:\d\d)?))?)?"
    ),
}
EITHER_ORDER = (
    r"{YYYY}(?P<mark>[-/.]){MM}(?P=mark){DD}{Time}",
    r"{DD}\.{MM}\.{YYYY}{Time}",  # 1.2.10 is a version.
    r"{Weekday}{Dth}[-/ ]?{Month},?[-/ ]?{YY}{Time}",
    r"{Weekday}{Month}[-/ ]{Dth},?[-/ ]{YY}{Time}",
    r"{Weekday}{Month} +{DD}{Time} {YYYY}",
    r"{Month},?[-/ ]{YYYY}",
)
MONTH_FIRST = r"{MM}(?P<mark>[-/]){DD}(?P=mark){YY}{Time}"
DAY_FIRST = r"{DD}(?P<mark>[-/]){MM}(?P=mark){YY}{Time}"


def days_of(cell: Any, day_first: bool) -> float:
    """The days since 1970 by the clock that the cell shows, whatever its time zone. NaN if it is missing.

    >>> days_of("1970-01-02T12:00:00+02:00", False), days_of("2/1/1970", True), days_of("Feb 1, 1970", False)
    (1.5, 1.0, 31.0)
    """
    if is_missing(cell) or (text := str(cell).strip()) == "NaT":
        return math.nan
    for form in _forms(day_first) if isinstance(cell, str | date | np.datetime64) else ():
        if found := form.fullmatch(text):
            with contextlib.suppress(ValueError):
                return (_moment(**found.groupdict("")) - EPOCH) / DAY
    example = "31/12/2020" if day_first else "12/31/2020"
    raise ValueError(f"{shown(cell)} is not a date such as 2020-12-31 or {example}; see --day-first")


@cache
def _forms(day_first: bool) -> list[re.Pattern[str]]:
    """Compiled on first use, so that a command without dates starts sooner."""
    forms = DAY_FIRST if day_first else MONTH_FIRST, *EITHER_ORDER
    return [re.compile(form.format_map(PARTS), re.IGNORECASE | re.ASCII) for form in forms]


def _moment(year: str, month: str, day: str = "1", half: str = "", **clock: str) -> datetime:
    century = 0 if len(year) == 4 else 1900 if int(year) >= 69 else 2000  # As in POSIX.
    hour, minute, second = (int(clock.get(unit) or 0) for unit in ("hour", "minute", "second"))
    hour = hour % 12 + 12 * (half.upper() == "PM") if half else hour
    number = MONTH_NUMBERS.get(month.lower()) or int(month)
    return datetime(century + int(year), number, int(day), hour, minute, second)


def is_date(cell: Any, day_first: bool) -> bool:
    try:
        days_of(cell, day_first)
    except ValueError:
        return False
    return True


def calendar_parts(days: NDArray[np.float64]) -> NDArray[np.float64]:
    """From (examples, dates) to (examples, `CALENDAR_PARTS` · dates): months, weekdays and hours.

    >>> calendar_parts(np.array([[days_of("2024-03-05 13:00", False)], [np.nan]])).tolist()
    [[2.0, 5.0, 13.0], [nan, nan, nan]]
    """
    moments = np.rint(np.nan_to_num(days) * DAY.total_seconds()).astype(np.int64).astype("M8[s]")
    cycles = {"M": MONTHS, "D": WEEKDAYS, "h": HOURS}
    parts = [moments.astype(f"M8[{unit}]").astype(np.int64) % length for unit, length in cycles.items()]
    return np.hstack([np.where(np.isnan(days), np.nan, part) for part in parts])
