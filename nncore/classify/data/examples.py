"""A block of examples, and how a block of cells becomes one."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import compress
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from nncore.classify.data.columns import folded
from nncore.classify.data.settings import Columns
from nncore.errors import InputError
from nncore.io import cells

Value = TypeVar("Value")

UNLABELLED_ADVICE = "if an example may have none, train with --task multi-label"
BLOCK_CELLS, BLOCK_ROWS = 1 << 18, 2_048
USUAL_SPELLINGS = {
    spell(word): str(number)
    for word, number in (dict.fromkeys(cells.MISSING, np.nan) | cells.TRUTH_VALUES).items()
    for spell in (str.lower, str.upper, str.title)
}
"""Cells that are not numbers to Python, each with the number that it stands for."""


def block_rows(width: int) -> int:
    """How many rows of this many cells make a block."""
    return min(BLOCK_ROWS, max(BLOCK_CELLS // max(1, width), 32))


class Cells(NamedTuple):
    """Consecutive rows of a table, or of anything that is read like one."""

    names: Sequence[str]
    lines: Sequence[int]
    """Messages call a row by `unit` and its number here."""
    column: Callable[[str], Any]
    """From a name to a sequence or an array of that column's cells."""
    unit: str = "row"
    before_pause: bool = False


@dataclass(frozen=True)
class Examples:
    """Consecutive examples. A part is None where the data has no such thing, or it was not asked for."""

    texts: list[str] | None
    numbers: NDArray[np.float64] | None = None
    """(examples, columns), with NaN for a missing value."""
    labels: list[tuple[str, ...]] | None = None
    before_pause: bool = False
    """Whether reading on may block, as on a pipe, so that these should be answered first."""

    def __len__(self) -> int:
        return next(len(part) for part in (self.texts, self.numbers) if part is not None)

    def split(self, rows: int) -> Iterator[Self]:
        """Blocks of at most this many examples."""
        for start in range(0, len(self), rows):
            whole: list[Any] = [self.texts, self.numbers, self.labels]
            texts, numbers, labels = (None if part is None else part[start : start + rows] for part in whole)
            yield type(self)(texts, numbers, labels, self.before_pause and start + rows >= len(self))


class CellReader:
    """Reads the chosen columns. `source` is what messages call the data."""

    def __init__(self, columns: Columns, source: str, decimal: str, needs_label: bool) -> None:
        self._columns, self._source, self._needs_label = columns, source, needs_label
        self._known_labels = lru_cache(1 << 16, typed=True)(self._labels)
        self._decimal = decimal
        """Once a cell has shown which mark the file uses, it holds for the rest."""

    def read(self, block: Cells) -> Examples:
        columns, texts, labels = self._columns, None, None
        if columns.label_column is not None:
            is_plain = set(map(type, block.column(columns.label_column))) <= {str, int, np.str_, np.int64}
            labels = self._column(
                block, columns.label_column, self._known_labels if is_plain else self._labels
            )
        elif columns.label_columns:
            labels = self._flagged_labels(block)
        if columns.text_columns:
            parts = [self._texts(block, name) for name in columns.text_columns]
            texts = parts[0] if len(parts) == 1 else list(map(" ".join, zip(*parts, strict=True)))
        numbers = self._numbers(block) if columns.number_columns else None
        return Examples(texts, numbers, labels, block.before_pause)

    def _column(self, block: Cells, name: str, read: Callable[[Any], Value]) -> list[Value]:
        values: list[Value] = []
        try:
            values.extend(map(read, block.column(name)))
        except ValueError as error:
            place = f"{self._source}, {block.unit} {block.lines[len(values)]}"
            raise InputError(f"{place}, column {cells.shown(name)}: {error}") from None
        return values

    def _labels(self, cell: Any) -> tuple[str, ...]:
        labels = cells.labels_of(cell, self._columns.label_separator)
        if self._needs_label and not labels:
            raise ValueError(f"the label is missing; {UNLABELLED_ADVICE}")
        return labels

    def _flagged_labels(self, block: Cells) -> list[tuple[str, ...]]:
        """The labels keep their own spelling, whatever that of this file's columns is."""
        names, spellings = self._columns.label_columns, {folded(name): name for name in block.names}
        flags = [self._column(block, spellings.get(name, name), cells.flag_of) for name in map(folded, names)]
        known = list(map(cells.label_of, names))
        labels = [tuple(compress(known, row)) for row in zip(*flags, strict=True)]
        if self._needs_label and not all(labels):
            place = f"{self._source}, {block.unit} {block.lines[labels.index(())]}"
            raise InputError(f"{place} has 0 for every label; {UNLABELLED_ADVICE}")
        return labels

    def _texts(self, block: Cells, name: str) -> list[str]:
        if set(map(type, column := block.column(name))) == {str}:
            return list(column)
        return self._column(block, name, lambda cell: cells.text_of(cell, self._columns.impute))

    def _number(self, cell: Any) -> float:
        return cells.number_of(cell, self._decimal, self._columns.impute)

    def _numbers(self, block: Cells) -> NDArray[np.float64]:
        names = self._columns.number_columns
        if self._decimal == "auto":
            self._decimal = next((mark for name in names for mark in _sure_marks(block.column(name))), "auto")
        numbers = np.empty((len(names), len(block.lines)))
        for index, name in enumerate(names):
            plain = self._plain_numbers(block.column(name))
            numbers[index] = self._column(block, name, self._number) if plain is None else plain
        return np.ascontiguousarray(numbers.T)

    def _plain_numbers(self, column: Any) -> NDArray[np.float64] | None:
        """The column converted in one call, or None if its cells must be read one by one."""
        with contextlib.suppress(ValueError, TypeError, OverflowError):
            if isinstance(column[0], str):
                values = _parsed(column, self._decimal)
            elif (values := np.asarray(column)).dtype.kind not in "biuf" or values.ndim != 1:
                return None
            sizes = np.abs(values, dtype=np.float64)
            if (np.fmax if self._columns.impute else np.maximum).reduce(
                sizes, initial=0
            ) <= cells.LARGEST_NUMBER:
                return values
        return None


def _sure_marks(column: Any) -> Iterator[str]:
    """The decimal mark of each cell that can have only one."""
    if isinstance(column, np.ndarray) and column.dtype.kind in "biuf":
        return
    for cell in [cell for cell in column if isinstance(cell, str) and ("." in cell or "," in cell)]:
        if len(marks := cells.possible_marks(cell)) == 1:
            yield marks[0]


def _parsed(column: Sequence[str], decimal: str) -> NDArray[np.float64]:
    joined = "".join(column)
    if "_" in joined or (decimal == "comma" and "." in joined):
        raise ValueError("Python would read 1_0 as 10, and 1.000 as 1")
    if decimal == "comma":
        column = [cell.replace(",", ".") for cell in column]
    try:
        return np.fromiter(map(float, column), np.float64, len(column))
    except ValueError:
        return np.fromiter(map(float, map(USUAL_SPELLINGS.get, column, column)), np.float64, len(column))
