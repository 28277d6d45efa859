"""Reads Parquet files, and the tables of Arrow, pandas and Polars, a slice at a time."""

import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache, cached_property
from typing import IO, Any

import numpy as np

from nncore.errors import InputError
from nncore.io.batches import Batch, Indices, Origin, batch_rows, picked
from nncore.io.lines import BLOCK_CHARACTERS

ARRAY_BATCHES = 8
"""The cells of an array are so much smaller than Python's that a batch may hold this many times as many."""
FEWEST_ROWS = 64
READ_BUFFER_BYTES = 1 << 20
"""Without a buffer, pyarrow reads each column of a whole row group at once."""


def import_pyarrow(name: str) -> Any:
    """pyarrow, with its `parquet` module, for the sake of the file of this name."""
    try:
        import pyarrow.parquet
    except ImportError:
        raise InputError(f'{name} is Parquet, which needs pyarrow: pip install ".[parquet]"') from None
    return pyarrow


def is_arrow(data: object) -> bool:
    """Whether this is Arrow's `Table`, `RecordBatch`, `RecordBatchReader` or `Dataset`."""
    return type(data).__module__.startswith("pyarrow") and hasattr(data, "schema")


def is_frame(data: object) -> bool:
    """Whether this is a table of Arrow, pandas or Polars."""
    return is_arrow(data) or hasattr(data, "columns")


@dataclass(eq=False)
class ArrowBatch(Batch):
    table: Any
    """A `pyarrow.RecordBatch`."""

    @cached_property
    def names(self) -> Sequence[str]:
        return list(self.table.schema.names)

    def column(self, name: str) -> Any:
        from pyarrow import types

        cells = self.table.column(self.names.index(name))
        is_numeric = types.is_integer(cells.type) or types.is_floating(cells.type)
        return cells.to_numpy() if is_numeric and not cells.null_count else cells.to_pylist()

    def values(self, index: int) -> Sequence[Any]:
        return self.table.column(index).to_pylist()  # type: ignore[no-any-return]

    def _contents(self, indices: Indices) -> dict[str, Any]:
        if isinstance(indices, range):
            return {"table": self.table.slice(indices.start, len(indices))}
        import pyarrow

        # Given anything but its own array, `take` would import pandas to see whether that made it.
        places = pyarrow.py_buffer(np.array(indices, np.int64))
        return {
            "table": self.table.take(
                pyarrow.Array.from_buffers(pyarrow.int64(), len(indices), [None, places])
            )
        }


@dataclass(eq=False)
class FrameBatch(Batch):
    """Some rows of a data frame. A column is converted only if it is asked for."""

    header: list[str]
    series: Callable[[int], Any]
    """The whole column at an index: an array if it holds numbers, and otherwise a series."""
    rows: Indices

    @property
    def names(self) -> Sequence[str]:
        return self.header

    def column(self, name: str) -> Any:
        whole = self.series(self._indices[name])
        return picked(whole, self.rows) if isinstance(whole, np.ndarray) else self.values(self._indices[name])

    def values(self, index: int) -> Sequence[Any]:
        whole = self.series(index)
        if isinstance(whole, np.ndarray):
            return picked(whole, self.rows).tolist()  # type: ignore[no-any-return]
        rows = slice(self.rows.start, self.rows.stop) if isinstance(self.rows, range) else list(self.rows)
        if not hasattr(whole, "iloc"):
            return whole[rows].to_list()  # type: ignore[no-any-return]
        part = whole.iloc[rows]  # pandas has several values for "missing".
        return (part.astype(object).where(part.notna(), None) if part.hasnans else part).to_list()  # type: ignore[no-any-return]

    def _contents(self, indices: Indices) -> dict[str, Any]:
        return {"rows": picked(self.rows, indices)}

    @cached_property
    def _indices(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.header)}


def read_frame(frame: Any, origin: Origin) -> Iterator[Batch]:
    if is_arrow(frame):
        parts = (
            frame.to_batches()
            if hasattr(frame, "to_batches")
            else [frame]
            if hasattr(frame, "nbytes")
            else frame
        )
        yield from _arrow_batches(frame.schema, parts, origin)
        return

    @cache
    def series(index: int) -> Any:
        whole = frame.iloc[:, index] if hasattr(frame, "iloc") else frame.to_series(index)
        kind = whole.dtype
        if isinstance(kind, np.dtype):
            return whole.to_numpy() if kind.kind in "biuf" else whole
        is_numeric = hasattr(kind, "is_float") and (kind.is_float() or kind.is_integer())
        return whole.to_numpy() if is_numeric and not whole.null_count() else whole

    def batch_of(rows: range) -> FrameBatch:
        return FrameBatch(origin, range(rows.start + 1, rows.stop + 1), names, series, rows)

    names, everything = list(map(str, frame.columns)), range(len(frame))
    yield batch_of(everything[:0])
    sample = batch_of(everything[:FEWEST_ROWS])
    columns = (
        sample.values(index) for index in range(len(names)) if not isinstance(series(index), np.ndarray)
    )
    characters = sum(len(cell) for column in columns for cell in column if isinstance(cell, str))
    size = _rows_for(characters, len(sample), len(names))
    yield from (batch_of(everything[start : start + size]) for start in everything[::size])


def read_parquet(binary: IO[bytes], is_seekable: bool, origin: Origin) -> Iterator[Batch]:
    """Parquet's index is at its end, so a pipe or a compressed file is first copied to a temporary file."""
    pyarrow = import_pyarrow(origin.source.name)
    with ExitStack() as stack:
        if not is_seekable:
            shutil.copyfileobj(binary, binary := stack.enter_context(tempfile.TemporaryFile()))
        file = pyarrow.parquet.ParquetFile(binary, buffer_size=READ_BUFFER_BYTES, pre_buffer=False)
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        size = sum(group.total_byte_size for group in groups)
        rows = _rows_for(size, file.metadata.num_rows, len(file.schema_arrow))
        yield from _arrow_batches(file.schema_arrow, file.iter_batches(rows, use_threads=False), origin)


def _arrow_batches(schema: Any, parts: Iterable[Any], origin: Origin) -> Iterator[ArrowBatch]:
    import pyarrow

    plain = pyarrow.schema([field.with_type(_without_views(field.type)) for field in schema], schema.metadata)
    if plain != schema:
        schema, parts = plain, (part.cast(plain) for part in parts)
    nothing = [pyarrow.nulls(0, field.type) for field in schema]
    yield ArrowBatch(origin, (), pyarrow.RecordBatch.from_arrays(nothing, schema=schema))
    first = 1
    for part in parts:
        count = max(1, len(part) // _rows_for(part.nbytes, len(part), len(schema)))
        size = max(1, -(-len(part) // count))
        for start in range(0, len(part), size):
            rows = part.slice(start, size)
            yield ArrowBatch(origin, range(first, first + len(rows)), rows)
            first += len(rows)


def _without_views(kind: Any) -> Any:
    """Polars gives strings as views, of which pyarrow cannot take rows."""
    import pyarrow
    from pyarrow import types

    if types.is_struct(kind):
        return pyarrow.struct([field.with_type(_without_views(field.type)) for field in kind])
    if types.is_list(kind) or types.is_large_list(kind):
        items = kind.value_field.with_type(_without_views(kind.value_type))
        return pyarrow.list_(items) if types.is_list(kind) else pyarrow.large_list(items)
    if types.is_string_view(kind):
        return pyarrow.large_string()
    return pyarrow.large_binary() if types.is_binary_view(kind) else kind


def _rows_for(size: int, rows: int, width: int) -> int:
    """How many rows make a batch, if this many `rows` have `size` bytes."""
    return min(
        max(2 * BLOCK_CHARACTERS * rows // max(size, 1), FEWEST_ROWS), ARRAY_BATCHES * batch_rows(width)
    )
