"""Batches of records, which is all that a model sees of a file."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from operator import itemgetter
from typing import Any, Literal, Self, TypeAlias

import numpy as np

from nncore.errors import InputError, warn
from nncore.io.lines import BLOCK_CHARACTERS
from nncore.io.names import TEXT, folded
from nncore.io.sources import Source

Indices: TypeAlias = Sequence[int]
"""Places in a batch, in rising order."""
OnError: TypeAlias = Literal["stop", "skip"] | Callable[[InputError], object]

BATCH_CELLS, BATCH_ROWS = 1 << 18, 2_048

ARRAY_BATCHES = 8
"""The cells of an array are so much smaller than Python's that a batch may hold this many times as many."""
FEWEST_ROWS = 64


def batch_rows(width: int) -> int:
    """How many rows of this many cells make a batch."""
    return min(BATCH_ROWS, max(BATCH_CELLS // max(1, width), 32))


def rows_for(size: int, rows: int, width: int) -> int:
    """How many rows of a table in memory make a batch, if this many `rows` have `size` bytes."""
    return min(
        max(2 * BLOCK_CHARACTERS * rows // max(size, 1), FEWEST_ROWS), ARRAY_BATCHES * batch_rows(width)
    )


def picked(items: Any, indices: Indices) -> Any:
    """The items of a list or an array that stand at `indices`."""
    if isinstance(indices, range):
        return items[indices.start : indices.stop]
    return items[list(indices)] if isinstance(items, np.ndarray) else [items[index] for index in indices]


class Origin:
    """One reading of a source: its format, and what has become of its bad records."""

    def __init__(self, source: Source, format: str, on_error: OnError = "stop") -> None:
        self.source, self.format, self._on_error = source, format, on_error
        self.bad, self._first_error, self._records = 0, "", 0
        self.is_read_ahead = False
        """Whether the caller may reject records after the last batch has come, and so calls `finish`."""

    def report(self, error: InputError) -> None:
        """Raise the error of a bad record, unless such records are to be skipped."""
        if self._on_error == "stop":
            raise error
        self.bad, self._first_error = self.bad + 1, self._first_error or str(error)
        if callable(self._on_error):
            self._on_error(error)

    def finishing(self, batches: Iterable["Batch"]) -> Iterator["Batch"]:
        """The source's batches, and then its `finish`."""
        for batch in batches:
            self._records += len(batch) - len(batch.blanks)
            yield batch
        if not self.is_read_ahead:
            self.finish()

    def finish(self) -> None:
        """Bad records may be skipped, but neither in silence nor all of them."""
        if 0 < self._records <= self.bad:
            raise InputError(f"no record of {self.source.name} could be read; {self._first_error}")
        if self.bad and self._on_error == "skip":
            warn(f"skipped {self.bad:,} bad record{'s' * (self.bad > 1)}; for example, {self._first_error}")


@dataclass(eq=False)
class Batch(ABC):
    """Consecutive records of one source, which are read a column at a time."""

    origin: Origin
    numbers: Sequence[int]
    """The line where each record starts, or its row, counted from 1."""
    lines: list[str] | None = field(default=None, kw_only=True)
    """Each record as it stands in its file, if that is text."""
    skipped: set[int] = field(default_factory=set, kw_only=True)
    """The indices of the bad records, which keep their places."""
    blanks: set[int] = field(default_factory=set, kw_only=True)
    """Those of `skipped` that are no records at all, but blank lines between records."""
    before_pause: bool = field(default=False, kw_only=True)
    """Whether the next records may be long in coming, so that these should be answered first."""

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    @abstractmethod
    def names(self) -> Sequence[str]:
        """The columns."""

    @abstractmethod
    def column(self, name: str) -> Any:
        """The cells of one of `names`: values, with None for a missing one, or an array of numbers."""

    @abstractmethod
    def _contents(self, indices: Indices) -> dict[str, Any]:
        """The subclass's own fields, for these records only."""

    @property
    def source(self) -> Source:
        return self.origin.source

    @property
    def format(self) -> str:
        return self.origin.format

    @property
    def is_plain(self) -> bool:
        return self.format == "lines"

    def find(self, name: str) -> str | None:
        """This batch's spelling of a column's name."""
        return self._spellings.get(name) or self._spellings.get(folded(name))

    def values(self, index: int) -> Sequence[Any]:
        """The column at this index of `names`, as the Python values that an output should hold."""
        cells = self.column(self.names[index])
        return cells.tolist() if isinstance(cells, np.ndarray) else cells  # type: ignore[no-any-return]

    def place(self, index: int) -> str:
        """Where a record stands, for a message."""
        has_lines = self.format in ("lines", "jsonl", "csv", "tsv")
        return f"{self.source.name}, {'line' if has_lines else 'row'} {self.numbers[index]}"

    def reject(self, index: int, problem: str) -> None:
        """Raise the error of a bad record, or skip it. `problem` goes on from the record's place."""
        if index not in self.skipped:
            self.origin.report(InputError(f"{self.place(index)}{' ' * problem[0].isalpha()}{problem}"))
            self.skipped.add(index)

    @property
    def bad(self) -> set[int]:
        """The indices of the records that could not be read."""
        return self.skipped - self.blanks

    def good(self) -> Indices:
        """The indices of the records that are not skipped."""
        everything = range(len(self))
        return [index for index in everything if index not in self.skipped] if self.skipped else everything

    def take(self, indices: Indices) -> Self:
        """A batch of these records."""
        if 0 < len(indices) == len(self):
            return self

        def among(marked: set[int]) -> set[int]:
            return {new for new, old in enumerate(indices) if old in marked} if marked else set()

        return replace(
            self,
            numbers=picked(self.numbers, indices),
            lines=None if self.lines is None else picked(self.lines, indices),
            skipped=among(self.skipped),
            blanks=among(self.blanks),
            before_pause=self.before_pause and len(self) - 1 in indices[-1:],
            **self._contents(indices),
        )

    @cached_property
    def _spellings(self) -> dict[str, str]:
        return {folded(name): name for name in reversed(self.names)} | {name: name for name in self.names}


@dataclass(eq=False)
class LineBatch(Batch):
    """Plain lines, as one column."""

    goes_on: bool = False
    """Whether the last line was cut at a space, and the next batch begins with more of it."""

    @property
    def names(self) -> Sequence[str]:
        return (TEXT,)

    def column(self, name: str) -> Any:
        return self.lines

    def _contents(self, indices: Indices) -> dict[str, Any]:
        return {"goes_on": self.goes_on and len(self) - 1 in indices[-1:]}


@dataclass(eq=False)
class ObjectBatch(Batch):
    """JSON objects or Python's dicts. They need not all have the same fields, or spell them alike."""

    objects: Sequence[Mapping[Any, Any]]

    @cached_property
    def names(self) -> Sequence[str]:
        """Two spellings of a name are one column, unless some record has both."""
        spellings: dict[str, list[Any]] = {}
        for key in dict.fromkeys(chain.from_iterable(self.objects)):
            spellings.setdefault(folded(str(key)), []).append(key)
        names = []
        for keys in spellings.values():
            are_apart = len(keys) > 1 and any(len(found.keys() & keys) > 1 for found in self.objects)
            names += keys if are_apart else keys[:1]
        return list(map(str, names))

    def column(self, name: str) -> Any:
        try:
            return list(map(itemgetter(name), self.objects))
        except KeyError:
            wanted, others = folded(name), set(self.names) - {name}
            return [found[name] if name in found else _field(found, wanted, others) for found in self.objects]

    def _contents(self, indices: Indices) -> dict[str, Any]:
        return {"objects": picked(self.objects, indices)}


@dataclass(eq=False)
class ColumnBatch(Batch):
    """Columns that are at hand already, as lists or arrays."""

    columns: Mapping[str, Any]

    @cached_property
    def names(self) -> Sequence[str]:
        return list(self.columns)

    def column(self, name: str) -> Any:
        return self.columns[name]

    def _contents(self, indices: Indices) -> dict[str, Any]:
        return {"columns": {name: picked(cells, indices) for name, cells in self.columns.items()}}


def _field(record: Mapping[Any, Any], folded_name: str, other_names: set[str]) -> Any:
    keys = (key for key in record if folded(str(key)) == folded_name and key not in other_names)
    return next((record[key] for key in keys), None)
