"""Prints a table of numbers in compiled code. Python takes longer to print a score than to make it."""

import numpy as np
from numpy.typing import NDArray

from nncore_jit.host import kernel

LIMIT = 1e11
"""Below this, a float64 holds four decimals exactly enough."""
MAX_CELL_BYTES = 20
ZERO, POINT, MINUS, TAB, LINE_FEED = b"0.-\t\n"


def fits(table: NDArray[np.float64]) -> bool:
    return bool((np.abs(table) < LIMIT).all())


def tabulate(table: NDArray[np.float64], decimals: tuple[int, ...]) -> str:
    """Tab-separated lines, for a table that `fits`. Each column has up to four decimals.

    >>> tabulate(np.array([[-0.25, 12], [3, 0]]), (4, 0))
    '-0.2500\\t12\\n3.0000\\t0\\n'
    """
    places, text = np.array(decimals), np.empty(table.size * MAX_CELL_BYTES, np.uint8)
    start = _write_backwards(np.rint(table * 10.0**places).astype(np.int64), places, text)
    return text[start:].tobytes().decode()


@kernel
def _write_backwards(scaled: NDArray[np.int64], decimals: NDArray[np.int64], text: NDArray[np.uint8]) -> int:
    """Digits come lowest first, so the text is filled from its end. Returns where it starts."""
    start, (rows, columns) = len(text), scaled.shape
    for row in range(rows - 1, -1, -1):
        for column in range(columns - 1, -1, -1):
            start -= 1
            text[start] = LINE_FEED if column == columns - 1 else TAB
            rest, written = abs(scaled[row, column]), 0
            while rest or written <= decimals[column]:
                if written and written == decimals[column]:
                    start -= 1
                    text[start] = POINT
                start -= 1
                text[start] = ZERO + rest % 10
                rest, written = rest // 10, written + 1
            if scaled[row, column] < 0:
                start -= 1
                text[start] = MINUS
    return start
