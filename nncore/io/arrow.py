"""Reads Parquet files and Arrow's tables, a slice at a time."""

import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from typing import IO, Any

import numpy as np

from nncore.errors import InputError
from nncore.io.batches import Batch, Indices, Origin, rows_for

READ_OPTIONS = {
    # Without these two, pyarrow reads each column of a whole row group at once.
    "buffer_size": 1 << 20,
    "pre_buffer": False,
    "page_checksum_verification": True,
    # Spark's timestamps are microseconds. As nanoseconds, those outside 1677 to 2262 would wrap around.
    "coerce_int96_timestamp_unit": "us",
}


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
        return python_values(self.table.column(index), self.source.name, self.names[index])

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


def python_values(cells: Any, source: str, column: str) -> list[Any]:
    """The cells of an Arrow array. Times are strings, since Python's own lack nanoseconds and far years."""
    try:
        kind = _converted(cells.type, _time_as_string)
        return (cells if kind == cells.type else cells.cast(kind)).to_pylist()  # type: ignore[no-any-return]
    except (ValueError, OverflowError, NotImplementedError) as error:
        raise InputError(f"{source}: cannot read {column!r} ({error})") from None


def read_arrow(table: Any, origin: Origin) -> Iterator[Batch]:
    parts = [table] if hasattr(table, "columns") else table  # A `RecordBatchReader` yields its own.
    return _arrow_batches(table.schema, table.to_batches() if hasattr(table, "to_batches") else parts, origin)


def read_parquet(binary: IO[bytes], is_seekable: bool, origin: Origin) -> Iterator[Batch]:
    """Parquet's index is at its end, so a pipe or a compressed file is first copied to a temporary file."""
    pyarrow = import_pyarrow(origin.source.name)
    with ExitStack() as stack:
        if not is_seekable:
            shutil.copyfileobj(binary, binary := stack.enter_context(tempfile.TemporaryFile()))
        file = pyarrow.parquet.ParquetFile(binary, **READ_OPTIONS)
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        size = sum(group.total_byte_size for group in groups)
        rows = rows_for(size, file.metadata.num_rows, len(file.schema_arrow))
        yield from _arrow_batches(file.schema_arrow, file.iter_batches(rows, use_threads=False), origin)


def _arrow_batches(schema: Any, parts: Iterable[Any], origin: Origin) -> Iterator[ArrowBatch]:
    import pyarrow

    fields = [_converted_field(field, _without_view) for field in schema]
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
        count = max(1, len(part) // rows_for(_bytes_in(part), len(part), len(schema)))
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
        return pyarrow.struct([_converted_field(field, convert) for field in kind])
    if types.is_list(kind) or types.is_fixed_size_list(kind):
        return pyarrow.list_(_converted_field(kind.value_field, convert), getattr(kind, "list_size", -1))
    if types.is_large_list(kind):
        return pyarrow.large_list(_converted_field(kind.value_field, convert))
    if types.is_map(kind):
        keys, items = (_converted_field(field, convert) for field in (kind.key_field, kind.item_field))
        return pyarrow.map_(keys, items, kind.keys_sorted)
    if types.is_dictionary(kind):
        return pyarrow.dictionary(kind.index_type, convert(kind.value_type), kind.ordered)
    return convert(kind)


def _converted_field(field: Any, convert: Callable[[Any], Any]) -> Any:
    return field.with_type(_converted(field.type, convert))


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
