"""Gives columns to the examples that only Python has: pairs, rows of numbers, and labels given apart."""

from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from nncore.errors import InputError
from nncore.io.batches import (
    ARRAY_BATCHES,
    BATCH_ROWS,
    Batch,
    ColumnBatch,
    Indices,
    ObjectBatch,
    Origin,
    batch_rows,
    picked,
)
from nncore.io.cells import shown
from nncore.io.frames import is_frame
from nncore.io.names import TEXT as TEXT
from nncore.io.names import folded
from nncore.io.sources import Data as Data
from nncore.io.sources import names_files
from nncore.io.sources import refuse_bare as refuse_bare

LABEL = "label"
"""The column that labels are read as, if they come in pairs or apart."""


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
    if names_files(data):
        raise TypeError("a file holds its own labels; name their column with label_column")
    refuse_bare(data)
    refuse_bare(labels)
    if is_frame(data) and not hasattr(data, "__len__"):
        raise TypeError("a stream of records holds its own labels; name their column with label_column")
    inputs: Any = data
    pairs = Paired(data if is_frame(data) or is_matrix(data) else list(inputs), _label_cells(labels))
    if len(pairs.inputs) != len(pairs.labels):
        raise InputError(f"there are {len(pairs.inputs):,} examples, but labels for {len(pairs.labels):,}")
    return pairs


def refuse_labels_as_valid(data: Data, valid: Data | None, label_prefix: str) -> None:
    """`train(X, y)` is a habit from scikit-learn, but the second argument is the validation data."""
    if not (isinstance(data, Sized) and isinstance(valid, Sized) and len(data) == len(valid) > 0):
        return
    cells: Any = valid
    if not (names_files(valid) or is_frame(valid)) and all(
        np.isscalar(cell) and label_prefix not in str(cell) for cell in cells
    ):
        raise TypeError("the second argument is for validation data; pass the labels as labels=")


def is_matrix(data: object) -> bool:
    return isinstance(data, np.ndarray) and data.ndim == 2 and data.dtype.kind in "biuf"


@dataclass(eq=False)
class LabelledBatch(Batch):
    """Records whose labels were given apart. Those hide any column of the same name."""

    records: Batch
    labels: list[Any]

    @property
    def names(self) -> Sequence[str]:
        return [*(name for name in self.records.names if folded(name) != LABEL), LABEL]

    def column(self, name: str) -> Any:
        return self.labels if name == LABEL else self.records.column(name)

    def _contents(self, indices: Indices) -> dict[str, Any]:
        return {"records": self.records.take(indices), "labels": picked(self.labels, indices)}


def with_labels(batch: Batch, labels: Sequence[Any] | None) -> Batch:
    """`labels` are those of the whole source."""
    if labels is None:
        return batch
    return LabelledBatch(
        batch.origin, batch.numbers, batch, list(labels[batch.numbers[0] - 1 : batch.numbers[-1]])
    )


def matrix_batches(matrix: Any, names: Sequence[str], origin: Origin) -> Iterator[Batch]:
    size = ARRAY_BATCHES * batch_rows(len(names))
    for start in range(0, len(matrix), size):
        rows = np.asarray(matrix[start : start + size])
        yield ColumnBatch(
            origin, range(start + 1, start + len(rows) + 1), dict(zip(names, rows.T, strict=True))
        )


def dict_batches(pairs: Iterable[Any], origin: Origin) -> Iterator[Batch]:
    for numbers, inputs, labels in _parts(pairs, True, BATCH_ROWS):
        records = [require(Mapping, record, number) for record, number in zip(inputs, numbers, strict=True)]
        yield LabelledBatch(origin, numbers, ObjectBatch(origin, numbers, records), list(labels))


def text_batches(pairs: Iterable[Any], origin: Origin) -> Iterator[Batch]:
    for numbers, texts, labels in _parts(pairs, True, BATCH_ROWS):
        yield ColumnBatch(origin, numbers, {TEXT: texts, LABEL: labels})


def row_batches(
    items: Iterable[Any], names: Sequence[str], in_pairs: bool, origin: Origin
) -> Iterator[Batch]:
    for numbers, rows, labels in _parts(items, in_pairs, batch_rows(len(names))):
        for number, row in zip(numbers, rows, strict=True):
            if len(require(Sequence | np.ndarray, row, number)) != len(names):
                raise InputError(
                    f"the data, row {number} has {len(row)} numbers, but the first has {len(names)}"
                )
        columns = dict(zip(names, zip(*rows, strict=True), strict=True))
        yield ColumnBatch(origin, numbers, {**columns, LABEL: labels} if in_pairs else columns)


def require(kind: Any, item: Any, number: int) -> Any:
    if not isinstance(item, kind) or isinstance(item, str | bytes):
        raise TypeError(
            f"row {number} is {shown(item)}; examples must be all strings, all dicts or all rows of numbers"
        )
    return item


def require_pair(item: Any, number: int) -> Sequence[Any]:
    if not isinstance(item, (tuple, list)) or len(item) != 2:
        raise TypeError(f"row {number} must be a pair (input, labels), not {shown(item)}; or pass labels=")
    return item


def _parts(items: Iterable[Any], in_pairs: bool, rows: int) -> Iterator[tuple[range, Any, Any]]:
    """The row numbers, the inputs and the labels of each batch."""
    rest, numbers = iter(items), range(1)
    while part := list(islice(rest, rows)):
        numbers = range(numbers.stop, numbers.stop + len(part))
        inputs, labels = zip(*map(require_pair, part, numbers), strict=True) if in_pairs else (part, None)
        yield numbers, inputs, labels


def _label_cells(labels: Any) -> list[Any]:
    """A matrix or a data frame of 0 and 1 has a column for each label, as in scikit-learn."""
    if hasattr(labels, "to_pylist") and not is_frame(labels):
        return list(labels.to_pylist())
    if len(getattr(labels, "shape", ())) != 2:
        return list(labels.to_list() if hasattr(labels, "to_list") else labels)
    matrix = np.asarray(labels.toarray() if hasattr(labels, "toarray") else labels)
    if matrix.shape[1] == 1 or not np.isin(matrix, (0, 1)).all():
        return list(matrix)
    names = np.asarray(getattr(labels, "columns", range(matrix.shape[1])))
    return [names[row == 1] for row in matrix]
