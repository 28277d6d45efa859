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


def named_index(data: Any) -> list[str]:
    """The names in a pandas frame's index that are not its columns too."""
    names = data.index.names if hasattr(data, "iloc") and is_frame(data) else ()
    return [str(name) for name in names if name is not None and name not in data.columns]


@dataclass(eq=False)
class ArrowBatch(Batch):
    table: Any
    """A `pyarrow.RecordBatch`."""
    from_path: Sequence[str] = ()
    """The columns that come from the source's `partitions`."""

    @cached_property
    def names(self) -> Sequence[str]:
        return list(self.table.schema.names)

    def column(self, name: str) -> Any:
        from pyarrow import types

        cells = self.table.column(self.names.index(name))
        is_numeric = types.is_integer(cells.type) or types.is_floating(cells.type)
        if is_numeric and not cells.null_count:
            return cells.to_numpy()
        try:
            return cells.to_pylist()
        except (ValueError, OverflowError):
            return self.values(self.names.index(name))

    def values(self, index: int) -> Sequence[Any]:
        """Times are strings, since Python's own lack nanoseconds and far years."""
        cells = self.table.column(index)
        try:
            kind = _converted(cells.type, _time_as_string)
            return (cells if kind == cells.type else cells.cast(kind)).to_pylist()  # type: ignore[no-any-return]
        except (ValueError, OverflowError, NotImplementedError) as error:
            raise InputError(f"{self.source.name}: cannot read {self.names[index]!r} ({error})") from None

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
        part = self._part(index)
        if getattr(part, "hasnans", False):  # pandas has several values for "missing".
            part = part.astype(object).where(part.notna(), None)
        return part.tolist() if isinstance(part, np.ndarray) else part.to_list()  # type: ignore[no-any-return]

    def arrow(self) -> Any:
        """The rows as a `pyarrow.RecordBatch`, with the frame's own types."""
        import pyarrow

        parts = map(self._part, range(len(self.header)))
        arrays = (
            part.rechunk().to_arrow() if hasattr(part, "to_arrow") else pyarrow.array(part, from_pandas=True)
            for part in parts
        )
        whole = [one.combine_chunks() if hasattr(one, "chunks") else one for one in arrays]
        return pyarrow.RecordBatch.from_arrays(whole, self.header)

    def _part(self, index: int) -> Any:
        whole = self.series(index)
        rows = slice(self.rows.start, self.rows.stop) if isinstance(self.rows, range) else list(self.rows)
        return getattr(whole, "iloc", whole)[rows]

    def _contents(self, indices: Indices) -> dict[str, Any]:
        return {"rows": picked(self.rows, indices)}

    @cached_property
    def _indices(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.header)}


def read_frame(frame: Any, origin: Origin) -> Iterator[Batch]:
    if is_arrow(frame):
        parts = [frame] if hasattr(frame, "nbytes") else frame  # A `RecordBatchReader` yields its own.
        parts = frame.to_batches() if hasattr(frame, "to_batches") else parts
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

    fields = [field.with_type(_converted(field.type, _without_view)) for field in schema]
    if (plain := pyarrow.schema(fields, schema.metadata)) != schema:
        parts = (part.cast(plain) for part in parts)
    partitions = {key: value for key, value in origin.source.partitions.items() if key not in schema.names}

    def batch_of(rows: Any, first: int) -> ArrowBatch:
        for key, value in partitions.items():
            rows = rows.append_column(key, pyarrow.repeat(pyarrow.scalar(value, pyarrow.string()), len(rows)))
        return ArrowBatch(origin, range(first, first + len(rows)), rows, list(partitions))

    nothing, first = [pyarrow.nulls(0, field.type) for field in plain], 1
    yield batch_of(pyarrow.RecordBatch.from_arrays(nothing, schema=plain), first)
    for part in parts:
        count = max(1, len(part) // _rows_for(_bytes_in(part), len(part), len(schema)))
        size = max(1, -(-len(part) // count))
        yield from (batch_of(part.slice(start, size), first + start) for start in range(0, len(part), size))
        first += len(part)


def _bytes_in(part: Any) -> int:
    """Its size if it were written out. Every slice of a dictionary's column holds the whole dictionary."""
    return sum(
        cells.dictionary.nbytes * len(cells) // max(1, len(cells.dictionary))
        if hasattr(cells, "dictionary")
        else cells.nbytes
        for cells in part.columns
    )


def _converted(kind: Any, convert: Callable[[Any], Any]) -> Any:
    """An Arrow type, with each of the simple types in it converted."""
    import pyarrow
    from pyarrow import types

    if types.is_struct(kind):
        return pyarrow.struct([field.with_type(_converted(field.type, convert)) for field in kind])
    if types.is_list(kind) or types.is_large_list(kind):
        items = kind.value_field.with_type(_converted(kind.value_type, convert))
        return pyarrow.list_(items) if types.is_list(kind) else pyarrow.large_list(items)
    if types.is_dictionary(kind):
        return pyarrow.dictionary(kind.index_type, convert(kind.value_type), kind.ordered)
    return convert(kind)


def _without_view(kind: Any) -> Any:
    """Polars gives strings as views, of which pyarrow cannot take rows."""
    import pyarrow

    plain = {pyarrow.string_view(): pyarrow.large_string(), pyarrow.binary_view(): pyarrow.large_binary()}
    return next((other for view, other in plain.items() if kind == view), kind)


def _time_as_string(kind: Any) -> Any:
    import pyarrow
    from pyarrow import types

    return (
        pyarrow.string() if types.is_timestamp(kind) or types.is_time(kind) or types.is_date(kind) else kind
    )


def _rows_for(size: int, rows: int, width: int) -> int:
    """How many rows make a batch, if this many `rows` have `size` bytes."""
    return min(
        max(2 * BLOCK_CHARACTERS * rows // max(size, 1), FEWEST_ROWS), ARRAY_BATCHES * batch_rows(width)
    )
