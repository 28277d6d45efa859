"""The fields that a command adds to records, and its answer for a batch."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple, Self, get_origin

import numpy as np
from numpy.typing import NDArray

from nncore.io.batches import Batch
from nncore.io.numerals import format_table

to_json = json.JSONEncoder(ensure_ascii=False, default=str).encode
_quoted = lru_cache(1 << 16, typed=True)(to_json)


class Field(NamedTuple):
    """A new column."""

    name: str
    kind: Any
    """`float`, `int`, `str`, `bool`, a `list` of one of those, or "json" for values that are JSON already."""
    decimals: int = 4

    def as_json(self, values: Any) -> list[str]:
        """A column at a time, which is several times faster than a record at a time."""
        if self.kind == "json":
            return list(values)
        if self.kind is float:
            return json_numbers(values, self.decimals)
        if self.kind == list[float]:
            numbers = iter(json_numbers([number for row in values for number in row], self.decimals))
            return [f"[{', '.join([next(numbers) for _ in row])}]" for row in values]
        values = values.tolist() if isinstance(values, np.ndarray) else values
        return list(map(to_json, values)) if get_origin(self.kind) is list else json_strings(values)

    def as_cells(self, values: Any) -> list[str]:
        """For a table of text. Strings stand as they are, and a missing value is empty."""
        if self.kind is str:
            return ["" if value is None else str(value) for value in values]
        return ["" if text == "null" else text for text in self.as_json(values)]


class Tally(NamedTuple):
    read: int
    skipped: int


@dataclass(frozen=True)
class Answer:
    """What a command makes of a batch."""

    batch: Batch
    kept: Any = None
    """The rising indices of the records to write, none of which is skipped. None is all the good ones."""
    values: Sequence[Any] = ()
    """A list or an array for each `Field`, with a value for each record that is written."""
    printed: str | None = None
    """Text that takes the place of the records on standard output, and in a file of plain lines."""
    dropped: Mapping[str, int] = field(default_factory=dict)
    """How many records were left out for each reason."""
    stands_for: Tally | None = None
    """The records that were read, if the batch no longer holds them all."""

    def tally(self) -> Tally:
        blanks = len(self.batch.blanks)
        return self.stands_for or Tally(len(self.batch) - blanks, len(self.batch.skipped) - blanks)

    def narrowed(self, is_kept: NDArray[np.bool_]) -> Self:
        """An answer that holds only these of the records to write, so that the others' memory is freed."""
        records = self.records().take(np.flatnonzero(is_kept).tolist())
        values = [column[is_kept] for column in self.values]
        return type(self)(records, None, values, None, self.dropped, self.tally())

    def records(self) -> Batch:
        """Those to write."""
        kept = self.batch.good() if self.kept is None else self.kept
        return self.batch.take(kept.tolist() if isinstance(kept, np.ndarray) else kept)


def json_strings(values: Iterable[Any]) -> list[str]:
    """Each of these strings or whole numbers, which often recur, as JSON."""
    return list(map(_quoted, values))


def json_numbers(values: Any, decimals: int) -> list[str]:
    """Each value as JSON, which has no NaN or infinity.

    >>> json_numbers([0.5, float("inf")], 2)
    ['0.50', 'null']
    """
    numbers = np.asarray(values, np.float64)
    texts = format_table(numbers[:, None], (decimals,)).split()
    for index in np.flatnonzero(~np.isfinite(numbers)).tolist():
        texts[index] = "null"
    return texts
