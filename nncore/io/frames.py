"""Reads the data frames of pandas and Polars, a slice at a time. Neither needs pyarrow."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np

from nncore.io.arrow import is_arrow, python_values, read_arrow
from nncore.io.batches import FEWEST_ROWS, Batch, Indices, Origin, picked, rows_for


def is_frame(data: object) -> bool:
    """Whether this is a table of Arrow, pandas or Polars."""
    return is_arrow(data) or hasattr(data, "columns")


def named_index(data: Any) -> list[str]:
    """The names in a pandas frame's index that are not its columns too."""
    names = data.index.names if hasattr(data, "iloc") and is_frame(data) else ()
    return [str(name) for name in names if name is not None and name not in data.columns]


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
        if hasattr(part.dtype, "pyarrow_dtype"):  # pandas keeps this column in Arrow's form.
            return python_values(part.array.__arrow_array__(), self.source.name, self.header[index])
        if hasattr(part.dtype, "is_nested") and (part.dtype.is_nested() or part.dtype.is_temporal()):
            import polars

            part = polars.select(_exact_times(polars.lit(part), part.dtype)).to_series()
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
        yield from read_arrow(frame, origin)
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
    size = rows_for(characters, len(sample), len(names))
    yield from (batch_of(everything[start : start + size]) for start in everything[::size])


def _exact_times(cells: Any, kind: Any) -> Any:
    """A Polars expression, with strings for the times that Python's own would cut to microseconds."""
    import polars

    if isinstance(kind, polars.Struct):
        return cells.struct.with_fields(
            _exact_times(polars.field(field.name), field.dtype) for field in kind.fields
        )
    if isinstance(kind, polars.List | polars.Array):
        return cells.cast(polars.List(kind.inner)).list.eval(_exact_times(polars.element(), kind.inner))
    return cells.dt.to_string() if kind == polars.Time or getattr(kind, "time_unit", "") == "ns" else cells
