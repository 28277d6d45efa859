"""Reads Python's values as if they were a table: pairs, dicts, rows of numbers, arrays and data frames."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import islice
from typing import Any, TypeAlias

import numpy as np

from nncore.classify.data.columns import folded
from nncore.classify.data.examples import BLOCK_ROWS, Cells, block_rows
from nncore.classify.data.records import as_cells
from nncore.errors import InputError
from nncore.io.cells import shown

Data: TypeAlias = os.PathLike[str] | Iterable[Any]
"""A path, or one item for each example: a line, a dict, a row of numbers, or a pair (input, labels)."""

TEXT, LABEL = "text", "label"
"""The names of the columns that pairs are read as."""
ARRAY_BLOCKS = 8
"""The cells of an array are so much smaller than Python's that a block may hold this many times as many."""


@dataclass(frozen=True)
class Paired:
    """Inputs whose labels were given apart."""

    inputs: Any
    labels: list[Any]

    def __iter__(self) -> Iterator[tuple[Any, Any]]:
        return zip(self.inputs, self.labels, strict=True)


def paired(data: Data, labels: Iterable[Any] | None) -> Data:
    """The examples of `data` in pairs with their `labels`, if those are given apart."""
    if labels is None:
        return data
    if isinstance(data, os.PathLike):
        raise TypeError("a file holds its own labels; name their column with label_column")
    refuse_bare(data)
    refuse_bare(labels)
    pairs = Paired(data if is_frame(data) or is_matrix(data) else list(data), _label_cells(labels))
    if len(pairs.inputs) != len(pairs.labels):
        raise InputError(f"there are {len(pairs.inputs):,} examples, but labels for {len(pairs.labels):,}")
    return pairs


def refuse_bare(data: object) -> None:
    if isinstance(data, str | bytes | Mapping):
        raise TypeError(
            f"a bare {type(data).__name__} is ambiguous here: pass Path(name) for a file, "
            "or a list such as [text] for one example"
        )
    if type(data).__name__ == "LazyFrame":
        raise TypeError("a LazyFrame holds no rows yet; pass the result of its collect()")


def is_frame(data: object) -> bool:
    """Whether this is a data frame of pandas or Polars."""
    return hasattr(data, "columns")


def is_matrix(data: object) -> bool:
    return isinstance(data, np.ndarray) and data.ndim == 2 and data.dtype.kind in "biuf"


def frame_cells(frame: Any, labels: list[Any] | None) -> Iterator[Cells]:
    keys = {str(key): key for key in frame.columns}
    names = [str(key) for key in frame.columns if labels is None or folded(str(key)) != LABEL]
    return _array_cells(names, cache(lambda name: np.asarray(frame[keys[name]])), len(frame), labels)


def matrix_cells(matrix: Any, names: Sequence[str], labels: list[Any] | None) -> Iterator[Cells]:
    columns = dict(zip(names, np.asarray(matrix).T, strict=True))
    return _array_cells(names, columns.__getitem__, len(matrix), labels)


def dict_cells(items: Iterable[Any], in_pairs: bool) -> Iterator[Cells]:
    for lines, inputs, labels in _blocks(items, in_pairs, BLOCK_ROWS):
        records = list(map(partial(require, Mapping), inputs, lines))
        if labels is not None:
            records = [{**record, LABEL: label} for record, label in zip(records, labels, strict=True)]
        yield as_cells(records, lines)


def text_cells(pairs: Iterable[Any]) -> Iterator[Cells]:
    for lines, texts, labels in _blocks(pairs, True, BLOCK_ROWS):
        yield Cells((TEXT, LABEL), lines, {TEXT: texts, LABEL: labels}.__getitem__)


def row_cells(items: Iterable[Any], names: Sequence[str], in_pairs: bool) -> Iterator[Cells]:
    for lines, rows, labels in _blocks(items, in_pairs, block_rows(len(names))):
        for number, row in zip(lines, rows, strict=True):
            if len(require(Sequence | np.ndarray, row, number)) != len(names):
                raise InputError(
                    f"the data, row {number} has {len(row)} numbers, but the first has {len(names)}"
                )
        columns = dict(zip(names, zip(*rows, strict=True), strict=True))
        yield Cells((*names, LABEL), lines, {**columns, LABEL: labels}.__getitem__)


def require(kind: Any, item: Any, number: int) -> Any:
    if not isinstance(item, kind) or isinstance(item, str | bytes):
        raise TypeError(
            f"row {number} is {shown(item)}; examples must be all strings, all dicts or all rows of numbers"
        )
    return item


def require_pair(item: Any, number: int) -> Sequence[Any]:
    if not isinstance(item, (tuple, list)) or len(item) != 2:
        raise TypeError(f"row {number} must be a pair (input, labels), not {shown(item)}")
    return item


def _blocks(
    items: Iterable[Any], in_pairs: bool, rows: int
) -> Iterator[tuple[range, Sequence[Any], Sequence[Any] | None]]:
    """The row numbers, the inputs and the labels of each block."""
    rest, lines = iter(items), range(1)
    while block := list(islice(rest, rows)):
        lines = range(lines.stop, lines.stop + len(block))
        inputs, labels = zip(*map(require_pair, block, lines), strict=True) if in_pairs else (block, None)
        yield lines, inputs, labels


def _array_cells(
    names: Sequence[str], whole: Callable[[str], Any], count: int, labels: list[Any] | None
) -> Iterator[Cells]:
    def column(rows: slice, name: str) -> Any:
        return (labels if labels is not None and name == LABEL else whole(name))[rows]

    size = ARRAY_BLOCKS * block_rows(len(names))
    for start in range(0, count, size):
        rows = slice(start, start + size)
        yield Cells(
            names if labels is None else (*names, LABEL), range(1, count + 1)[rows], partial(column, rows)
        )


def _label_cells(labels: Any) -> list[Any]:
    """A matrix or a data frame of 0 and 1 has a column for each label, as in scikit-learn."""
    if len(getattr(labels, "shape", ())) != 2:
        return list(labels.to_list() if hasattr(labels, "to_list") else labels)
    matrix = np.asarray(labels.toarray() if hasattr(labels, "toarray") else labels)
    if matrix.shape[1] == 1 or not np.isin(matrix, (0, 1)).all():
        return list(matrix)
    names = np.asarray(getattr(labels, "columns", range(matrix.shape[1])))
    return [names[row == 1] for row in matrix]
