"""Reads a cell as a date, and splits dates into the parts that recur."""

import contextlib
import math
import re
from datetime import date, datetime, timedelta
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nncore.io.cells import is_missing, shown

EPOCH, DAY = datetime(1970, 1, 1), timedelta(days=1)
DATE = re.compile(
    r"(\d{4}|\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d?)"
    r"(?:[T ](\d\d?):(\d\d)(?::(\d\d)(?:[.,]\d++)?)? ?([AP]M)?(?:Z|UTC|[-+]\d\d:?(?:\d\d)?)?)?",
    re.IGNORECASE | re.ASCII,
)
CALENDAR_PARTS = 3
MONTHS, WEEKDAYS, HOURS = 12, 7, 24


def days_of(cell: Any, day_first: bool) -> float:
    """The days since 1970 by the clock that the cell shows, whatever its time zone. NaN if it is missing.

    >>> days_of("1970-01-02T12:00:00+02:00", False), days_of("2/1/1970", True), days_of("2/1/1970", False)
    (1.5, 1.0, 31.0)
    """
    if is_missing(cell) or (text := str(cell).strip()) == "NaT":
        return math.nan
    if isinstance(cell, str | date | np.datetime64) and (parts := DATE.fullmatch(text)):
        first, mark, second, third, *clock, half = parts.groups()
        hour, minute, seconds = (int(part or 0) for part in clock)
        hour = hour % 12 + 12 * (half.upper() == "PM") if half else hour
        if len(first) == 4:
            year, month, day = first, second, third
        else:
            year, month, day = (third, second, first) if day_first or mark == "." else (third, first, second)
        with contextlib.suppress(ValueError):
            if len(year) == 4 or (len(year) == 2 and mark != "."):  # 1.2.10 is a version.
                century = 0 if len(year) == 4 else 1900 if int(year) >= 69 else 2000  # As in POSIX.
                moment = datetime(century + int(year), int(month), int(day), hour, minute, seconds)
                return (moment - EPOCH) / DAY
    example = "31/12/2020" if day_first else "12/31/2020"
    raise ValueError(f"{shown(cell)} is not a date such as 2020-12-31 or {example}; see --day-first")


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
