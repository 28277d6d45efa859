"""A block of examples, and how a batch of records becomes one."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import compress, islice
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from nncore.classify.data.categories import category_key, category_name
from nncore.classify.data.dates import days_of
from nncore.classify.data.settings import Columns
from nncore.io import cells
from nncore.io.batches import Batch, Indices, picked
from nncore.io.delimited import TableBatch

Value = TypeVar("Value")

UNLABELLED_ADVICE = "if an example may have none, train with --task multi-label"
LISTS = (list, tuple, set, frozenset, np.ndarray)
PLAIN_TYPES = {int, float, bool, type(None)}
USUAL_SPELLINGS = {
    spell(word): str(number)
    for word, number in (dict.fromkeys(cells.MISSING, np.nan) | cells.TRUTH_VALUES).items()
    for spell in (str.lower, str.upper, str.title)
}
"""Cells that are not numbers to Python, each with the number that it stands for."""
MANY_COMMAS = 20
"""If more cells have three digits after their comma, and none has another count, it marks thousands."""


@dataclass(frozen=True)
class Examples:
    """Consecutive examples. A part is None where the data has no such thing, or it was not asked for."""

    texts: list[str] | None
    numbers: NDArray[np.float64] | None = None
    """(examples, table columns): numbers, dates as days, and categories as keys. A missing value is NaN."""
    labels: list[tuple[str, ...]] | None = None
    batch: Batch | None = None
    """The records that these were read from, one for each example."""

    def __len__(self) -> int:
        return next(len(part) for part in (self.texts, self.numbers) if part is not None)

    @property
    def before_pause(self) -> bool:
        """Whether reading on may block, as on a pipe, so that these should be answered first."""
        return self.batch is not None and self.batch.before_pause

    def place(self, index: int) -> str:
        """Where an example stands, for a message."""
        return f"row {index + 1}" if self.batch is None else self.batch.place(index)

    def take(self, indices: Indices) -> Self:
        if len(indices) == len(self):
            return self
        whole = self.texts, self.numbers, self.labels
        texts, numbers, labels = (None if part is None else picked(part, indices) for part in whole)
        return type(self)(texts, numbers, labels, None if self.batch is None else self.batch.take(indices))

    def split(self, rows: int) -> Iterator[Self]:
        """Blocks of at most this many examples."""
        everything = range(len(self))
        return (self.take(everything[start : start + rows]) for start in everything[::rows])


class CellReader:
    """Reads the chosen columns of one source. A bad record is rejected, and becomes an empty example."""

    def __init__(self, columns: Columns, trained_decimal: str, needs_label: bool) -> None:
        self._columns, self._needs_label = columns, needs_label
        self._known_labels = lru_cache(1 << 16, typed=True)(self._labels)
        self._shown_decimal, self._trained_decimal = str(columns.decimal), trained_decimal
        self.decimal = "auto"
        """The mark of the last batch. Once a cell has shown which the file uses, it holds for the rest."""
        self.label_types: set[type] = set()
        """The types of the labels' cells, or of their items if they are lists."""

    def read(self, batch: Batch) -> Examples:
        columns, texts, labels = self._columns, None, None
        if columns.label_column is not None:
            labels = self._named_labels(batch, columns.label_column)
        elif columns.label_columns:
            labels = self._flagged_labels(batch)
        if columns.text_columns:
            parts = [self._texts(batch, name) for name in columns.text_columns]
            texts = parts[0] if len(parts) == 1 else list(map(" ".join, zip(*parts, strict=True)))
        numbers = self._table(batch) if columns.table_columns else None
        return Examples(texts, numbers, labels, batch)

    def _named_labels(self, batch: Batch, name: str) -> list[tuple[str, ...]]:
        types = set(map(type, column := batch.column(name)))
        is_plain = types <= {str, int, np.str_, np.int64}
        if not types.isdisjoint(LISTS):
            types = {type(item) for cell in column for item in (cell if isinstance(cell, LISTS) else [cell])}
        self.label_types |= types
        return read_each(batch, name, column, self._known_labels if is_plain else self._labels, ())

    def _labels(self, cell: Any) -> tuple[str, ...]:
        labels = cells.labels_of(cell, self._columns.label_separator)
        if self._needs_label and not labels:
            raise ValueError(f"the label is missing; {UNLABELLED_ADVICE}")
        return labels

    def _flagged_labels(self, batch: Batch) -> list[tuple[str, ...]]:
        """The labels keep their own spelling, whatever that of this file's columns is."""
        names = self._columns.label_columns
        flags = [
            read_each(batch, name, batch.column(batch.find(name) or name), cells.flag_of, False)
            for name in names
        ]
        known = list(map(cells.label_of, names))
        labels = [tuple(compress(known, row)) for row in zip(*flags, strict=True)]
        if self._needs_label and not all(labels):
            for index in (index for index, found in enumerate(labels) if not found):
                batch.reject(index, f"has 0 for every label; {UNLABELLED_ADVICE}")
        return labels

    def _texts(self, batch: Batch, name: str) -> list[str]:
        if set(map(type, column := batch.column(name))) == {str}:
            return list(column)
        may_be_missing = self._columns.impute or sum(map(len, self._columns.inputs.values())) > 1
        return read_each(batch, name, column, lambda cell: cells.text_of(cell, may_be_missing), "")

    def _table(self, batch: Batch) -> NDArray[np.float64]:
        columns = self._columns
        table = np.empty((len(columns.table_columns), len(batch)))
        days = partial(days_of, day_first=columns.day_first)
        self._read_numbers(batch, table)
        for index, name in islice(enumerate(columns.table_columns), len(columns.number_columns), None):
            read: Callable[[Any], float] = days if name in columns.date_columns else category_key
            table[index] = _read_distinct(batch, name, self._cells(batch, name), read)
        return np.ascontiguousarray(table.T)

    def _cells(self, batch: Batch, name: str) -> Any:
        """Every cell of a column that the batch lacks is missing."""
        column = batch.column(name) if batch.find(name) else np.full(len(batch), np.nan)
        return blanked(column, self._columns.missing_values)

    def _read_numbers(self, batch: Batch, table: NDArray[np.float64]) -> None:
        columns = {name: self._cells(batch, name) for name in self._columns.number_columns}
        self.decimal = decimal = self._decimal_of(batch, columns.values())
        read = partial(cells.number_of, decimal=decimal)
        for index, (name, column) in enumerate(columns.items()):
            plain = self._plain_numbers(column, decimal)
            table[index] = _read_distinct(batch, name, column, read) if plain is None else plain

    def _decimal_of(self, batch: Batch, columns: Iterable[Any]) -> str:
        """The mark that a cell has shown, or else the likely one."""
        if self._shown_decimal != "auto":
            return self._shown_decimal
        marked = [cell for column in columns for cell in _with_marks(column)]
        for cell in marked:
            if len(marks := cells.possible_marks(cells.without_unit(cell))) == 1:
                self._shown_decimal = marks[0]
                return marks[0]
        delimiter = batch.header.dialect["delimiter"] if isinstance(batch, TableBatch) else None
        if delimiter == ";":  # There, a point is as likely to mark thousands.
            return "unknown"
        commas = sum("," in cell for cell in marked)
        mark = self._trained_decimal
        if mark == "auto" and (delimiter == "," or commas > MANY_COMMAS):
            mark = "point"
        if commas:  # Later cells must agree with how these are read.
            self._shown_decimal = mark
        return mark

    @staticmethod
    def _plain_numbers(column: Any, decimal: str) -> NDArray[np.float64] | None:
        """The column converted in one call, or None if its cells must be read one by one."""
        with contextlib.suppress(ValueError, TypeError, OverflowError):
            if isinstance(column[0], str):
                values = _parsed(column, decimal)
            elif not isinstance(column, np.ndarray) and set(map(type, column)) <= PLAIN_TYPES:
                values = np.array(column, np.float64)
            elif (values := np.asarray(column)).dtype.kind not in "biuf" or values.ndim != 1:
                return None
            if np.fmax.reduce(np.abs(values, dtype=np.float64), initial=0) <= cells.LARGEST_NUMBER:
                return values
        return None


def read_each(
    batch: Batch, name: str, column: Any, read: Callable[[Any], Value], empty: Value
) -> list[Value]:
    """The value of each cell. One that cannot be read is `empty`, and its record is rejected."""
    values: list[Value] = []
    rest = iter(column)
    while True:
        try:
            values.extend(map(read, rest))
            return values
        except ValueError as error:
            problem = f", column {cells.shown(name)}: {error}" if name else f": {error}"
        batch.reject(len(values), problem)
        values.append(empty)


def _read_distinct(batch: Batch, name: str, column: Any, read: Callable[[Any], float]) -> Any:
    """`read_each`, but a cell that recurs is read once."""
    listed = column.tolist() if isinstance(column, np.ndarray) and column.dtype.kind in "biuf" else column
    try:
        values = {cell: read(cell) for cell in set(listed)}
    except (ValueError, TypeError):  # A cell is bad, or is a list.
        return read_each(batch, name, listed, read, np.nan)
    return np.fromiter(map(values.__getitem__, listed), np.float64, len(listed))


def blanked(column: Any, missing_values: Sequence[str]) -> Any:
    """The cells, with an empty one for each that the user has declared to mean missing."""
    if not missing_values:
        return column
    missing = set(map(category_name, missing_values))
    return ["" if category_name(cell) in missing else cell for cell in column]


def _with_marks(column: Any) -> list[str]:
    """The cells that are strings with a point or a comma."""
    if isinstance(column, np.ndarray) and column.dtype.kind in "biuf":
        return []
    with contextlib.suppress(TypeError):  # If all are strings, one search may spare a look at each.
        if "." not in (joined := "".join(column)) and "," not in joined:
            return []
    return [cell for cell in column if isinstance(cell, str) and ("." in cell or "," in cell)]


def _parsed(column: Sequence[str], decimal: str) -> NDArray[np.float64]:
    joined = "".join(column)
    if "_" in joined or (decimal in ("comma", "unknown") and "." in joined):
        raise ValueError("Python would read 1_0 as 10, and 1.000 as 1")
    if decimal == "comma":
        column = [cell.replace(",", ".") for cell in column]
    try:
        return np.fromiter(map(float, column), np.float64, len(column))
    except ValueError:
        return np.fromiter(map(float, map(USUAL_SPELLINGS.get, column, column)), np.float64, len(column))
