"""Reads and writes the numbers in the lines of a vector file, in compiled code."""

import numpy as np
from numpy.typing import NDArray

from nncore.io.numerals import (
    FLOAT32_BYTES,
    LINE_FEED,
    SPACE,
    read_number,
    skip_blanks,
    skip_field,
    write_float32,
)
from nncore_jit.host import kernel

LARGEST = float(np.finfo(np.float32).max)


def parse_rows(lines: list[str], width: int) -> tuple[list[str], NDArray[np.float32]]:
    """The words and the (lines, width) matrix. A word is empty unless `width` finite numbers follow it.

    >>> words, matrix = parse_rows(["cat 0.5 -1", "dog 2"], 2)
    >>> words, matrix[0].tolist()
    (['cat', ''], [0.5, -1.0])
    """
    text = "\n".join([*lines, ""]).encode(errors="replace")
    matrix, spans = np.empty((len(lines), width), np.float32), np.zeros((len(lines), 2), np.int64)
    _parse(text, matrix, spans)
    return [text[start:stop].decode() for start, stop in spans.tolist()], matrix


def format_rows(matrix: NDArray[np.float32]) -> list[bytes]:
    """Each row of a finite (rows, width) matrix as text, with spaces between its numbers."""
    text = np.empty(matrix.size * FLOAT32_BYTES, np.uint8)
    return text[: _write(matrix, text)].tobytes().splitlines()


@kernel
def _parse(text: bytes, matrix: NDArray[np.float32], spans: NDArray[np.int64]) -> None:
    start = 0
    for row in range(len(matrix)):
        at = stop = skip_field(text, start)
        is_regular = True
        for column in range(matrix.shape[1]):
            value, at = read_number(text, skip_blanks(text, at))
            matrix[row, column] = value
            if not abs(value) <= LARGEST:
                is_regular = False
                break
        if is_regular and text[at] == LINE_FEED:
            spans[row, 0], spans[row, 1] = start, stop
        while text[at] != LINE_FEED:
            at += 1
        start = at + 1


@kernel
def _write(matrix: NDArray[np.float32], text: NDArray[np.uint8]) -> int:
    at = 0
    for row in matrix:
        for value in row:
            at = write_float32(value, text, at) + 1
            text[np.uint64(at - 1)] = SPACE
        text[at - 1] = LINE_FEED
    return at
