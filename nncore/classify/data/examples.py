"""A block of examples, and how rows of cells become one."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from nncore.classify.data import cells
from nncore.classify.data.settings import Columns
from nncore.classify.data.tables import Row
from nncore.errors import InputError

Value = TypeVar("Value")

UNLABELLED_ADVICE = "if an example may have none, train with --task multi-label"


@dataclass(frozen=True)
class Examples:
    """Consecutive examples. A part is None where the data has no such thing, or it was not asked for."""

    texts: list[str] | None
    numbers: NDArray[np.float64] | None = None
    """(examples, columns), with NaN for a missing value."""
    labels: list[tuple[str, ...]] | None = None

    def __len__(self) -> int:
        return next(len(part) for part in (self.texts, self.numbers) if part is not None)

    def __getitem__(self, rows: slice) -> Self:
        parts: list[Any] = [self.texts, self.numbers, self.labels]
        return type(self)(*(None if part is None else part[rows] for part in parts))


class RowReader:
    """Reads the chosen columns. `keys` says where a row holds each, and `place` begins a message."""

    def __init__(
        self, columns: Columns, keys: Mapping[str, Any], place: str, decimal: str, needs_label: bool
    ) -> None:
        self._columns, self._keys, self._place, self._needs_label = columns, keys, place, needs_label
        self._decimal = decimal
        """Once a cell has shown which mark the file uses, it holds for the rest."""

    def read(self, rows: Sequence[Row]) -> Examples:
        columns, texts, labels = self._columns, None, None
        if columns.label_column is not None:
            labels = self._column(rows, columns.label_column, self._labels)
        if columns.text_columns:
            parts = [self._column(rows, name, self._text) for name in columns.text_columns]
            texts = list(map(" ".join, zip(*parts, strict=True)))
        return Examples(texts, self._numbers(rows) if columns.number_columns else None, labels)

    def _column(self, rows: Sequence[Row], name: str, read: Callable[[Any], Value]) -> list[Value]:
        key, values = self._keys[name], []
        for row in rows:
            try:
                values.append(read(row.cells[key]))
            except ValueError as error:
                raise InputError(f"{self._place} {row.number}, column {cells.shown(name)}: {error}") from None
        return values

    def _labels(self, cell: Any) -> tuple[str, ...]:
        labels = cells.labels_of(cell, self._columns.label_separator)
        if self._needs_label and not labels:
            raise ValueError(f"the label is missing; {UNLABELLED_ADVICE}")
        return labels

    def _text(self, cell: Any) -> str:
        return cells.text_of(cell, self._columns.impute)

    def _number(self, cell: Any) -> float:
        return cells.number_of(cell, self._decimal, self._columns.impute)

    def _numbers(self, rows: Sequence[Row]) -> NDArray[np.float64]:
        names = self._columns.number_columns
        block = [[row.cells[key] for row in rows] for key in map(self._keys.get, names)]
        if self._decimal == "auto":
            written = (cell for column in block for cell in column if isinstance(cell, str))
            marks = (cells.possible_marks(cell) for cell in written if "." in cell or "," in cell)
            self._decimal = next((found[0] for found in marks if len(found) == 1), "auto")
        numbers = np.empty((len(rows), len(names)))
        for index, (name, column) in enumerate(zip(names, block, strict=True)):
            plain = None if self._decimal == "comma" else _plain_numbers(column)
            numbers[:, index] = self._column(rows, name, self._number) if plain is None else plain
        return numbers


def _plain_numbers(column: list[Any]) -> NDArray[np.float64] | None:
    """The whole column at once, unless some cell needs a closer look."""
    with contextlib.suppress(ValueError, TypeError, OverflowError):
        if not (isinstance(column[0], str) and "_" in "".join(column)):  # Python would read 1_0 as 10.
            values = np.array(column, np.float64)
            if values.ndim == 1 and (np.abs(values) <= cells.LARGEST_NUMBER).all():
                return values
    return None
