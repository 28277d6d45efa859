"""Reads examples in blocks, from a file of any supported format or from Python values."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, fields, replace
from itertools import chain, islice
from pathlib import Path
from types import NoneType
from typing import Any, TypeAlias

import numpy as np

from nncore.classify.data.cells import LABEL_PREFIX, labels_of, shown
from nncore.classify.data.columns import Header, expected_names, folded
from nncore.classify.data.examples import UNLABELLED_ADVICE, Examples, RowReader
from nncore.classify.data.settings import Columns, DataSettings
from nncore.classify.data.tables import Row, read_table
from nncore.errors import InputError
from nncore.text.reading import Lines, read_numbered
from nncore.text.reading import name_of as name_of_text
from nncore.text.records import COMPRESSED_SUFFIXES, is_json_lines, parse_record

Data: TypeAlias = os.PathLike[str] | Iterable[Any]
"""A path, or one item for each example: a line, a dict, a row of numbers, or a pair (input, labels)."""

BLOCK_ROWS, SAMPLE_ROWS = 2_048, 200
LABELS = re.compile(rf"{LABEL_PREFIX}(?<!\S{LABEL_PREFIX})(\S*)")
TABLE_SUFFIXES = {".csv": "csv", ".tsv": "tsv", ".tab": "tsv"}
PLAIN_TEXT: tuple[str, ...] = ("text",)


def name_of(data: Data) -> str:
    """What messages call this data."""
    return name_of_text(data) if isinstance(data, os.PathLike) else "the data"


def paired(data: Data, labels: Iterable[Any] | None) -> Data:
    """The examples of `data` in pairs with their `labels`, if those are given apart."""
    if labels is None:
        return data
    if isinstance(data, os.PathLike):
        raise TypeError("a file holds its own labels; name their column with label_column")
    _refuse_bare(data)
    _refuse_bare(labels)
    inputs, targets = list(_items(data)), _label_cells(labels)
    if len(inputs) != len(targets):
        raise InputError(f"there are {len(inputs):,} examples, but labels for {len(targets):,}")
    return zip(inputs, targets, strict=True)


class Reader:
    """Iterates once over blocks of `Examples`. After the first, `columns` says what was read.

    `trained` is what a model was trained on, which the data must then match. Labels are read only if
    `labelled`, and an example may lack them only if `labels_optional`.
    """

    def __init__(
        self,
        data: Data,
        options: Mapping[str, Any],
        trained: Columns | None = None,
        labelled: bool = True,
        labels_optional: bool = False,
    ) -> None:
        _refuse_bare(data)
        kept = (
            {} if trained is None else {"label_separator": trained.label_separator, "impute": trained.impute}
        )
        self._settings = settings = DataSettings.from_mapping({**kept, **options})
        self._data, self._trained, self._name = data, trained, name_of(data)
        self._labelled, self._needs_label = labelled, not labels_optional
        self.columns = Columns(**{field.name: asdict(settings)[field.name] for field in fields(Columns)})

    def __iter__(self) -> Iterator[Examples]:
        data: Any = self._data
        if not isinstance(data, os.PathLike):
            items = _items(data)
            if not (first := list(islice(items, 1))):
                return iter(())
            data = chain(first, items)
            if not isinstance(first[0], str):
                return self._values(first[0], data)
        match self._format():
            case "lines":
                return self._lines(data)
            case "jsonl":
                return self._records(self._json_rows(data), f"{self._name}, line")
            case table:
                settings = replace(self._settings, format=table)
                names, line, rows = read_table(data, settings, expected_names(self.columns, self._trained))
                keys = {name: index for index, name in enumerate(names)}
                return self._rows(rows, names, keys, f"{self._name}, line", line)

    def _format(self) -> Any:
        settings, data = self._settings, self._data
        if settings.format != "auto":
            return settings.format
        if not isinstance(data, os.PathLike):
            return "lines"
        if is_json_lines(data):
            return "jsonl"
        suffixes = [
            suffix for suffix in Path(Path(data).name.lower()).suffixes if suffix not in COMPRESSED_SUFFIXES
        ]
        named = (
            settings.label_column or settings.text_columns or settings.number_columns or settings.delimiter
        )
        is_table = named or (self._trained is not None and self._trained.number_columns)
        return TABLE_SUFFIXES.get("".join(suffixes[-1:]), "csv" if is_table else "lines")

    def _lines(self, data: Any) -> Iterator[Examples]:
        if self._trained is not None and self._trained.number_columns:
            raise InputError(f"the model reads numbers, so {self._name} must hold rows and not plain text")
        self.columns = replace(self.columns, label_column=None, text_columns=PLAIN_TEXT, number_columns=())
        for lines in read_numbered(data, self._settings.encoding):
            if block := self._labelled_lines(lines) if self._labelled else Examples(lines.texts):
                yield block

    def _labelled_lines(self, lines: Lines) -> Examples:
        texts: list[str] = []
        label_sets = []
        for number, written in enumerate(lines.texts, lines.first_number):
            line = written.replace("\ufeff", "")
            if not line or line.isspace():
                continue
            try:
                labels = labels_of(LABELS.findall(line))
            except ValueError as error:
                raise InputError(f"{self._name}, line {number}: {error}") from None
            if self._needs_label and not labels:
                advice = (
                    UNLABELLED_ADVICE if texts else "for a table or JSON Lines, give --format csv or jsonl"
                )
                raise InputError(
                    f"{self._name}, line {number} has no label such as {LABEL_PREFIX}x; {advice}"
                )
            texts.append(line)
            label_sets.append(labels)
        return Examples(texts, None, label_sets)

    def _json_rows(self, data: Any) -> Iterator[Row]:
        for lines in read_numbered(data, self._settings.encoding):
            for number, line in enumerate(lines.texts, lines.first_number):
                if line.strip():
                    yield Row(number, _by_folded_name(parse_record(line, f"{self._name}, line {number}")))
                elif not self._labelled:  # Each line of input has its line of output.
                    yield Row(number, defaultdict(str))

    def _values(self, first: Any, items: Iterable[Any]) -> Iterator[Examples]:
        place = f"{self._name}, row"
        if isinstance(first, Mapping):
            rows = (Row(n, _by_folded_name(_like(item, Mapping, n))) for n, item in enumerate(items, 1))
            return self._records(rows, place)
        inputs = _paired(first, 1)[0] if self._labelled else first
        pairs = (
            (n, *(_paired(item, n) if self._labelled else (item, None))) for n, item in enumerate(items, 1)
        )
        if isinstance(inputs, Mapping):
            rows = (Row(n, _by_folded_name({**_like(x, Mapping, n), "label": y})) for n, x, y in pairs)
            self.columns = replace(self.columns, label_column="label")
            return self._records(rows, place)

        if isinstance(inputs, str):
            names = PLAIN_TEXT
            self.columns = replace(self.columns, text_columns=names)
            rows = (Row(n, (x, y)) for n, x, y in pairs)
        else:
            width = len(_like(inputs, Sequence | np.ndarray, 1))
            names = tuple(map(str, range(1, width + 1)))
            if self._trained is not None and len(self._trained.number_columns) == width:
                names = self._trained.number_columns
            self.columns = replace(self.columns, number_columns=names)
            rows = (Row(n, (*_of_width(x, width, n), y)) for n, x, y in pairs)
        self.columns = replace(self.columns, label_column="label")
        keys = {name: index for index, name in enumerate((*names, "label"))}
        return self._rows(rows, list(keys), keys, place, 1)

    def _records(self, rows: Iterator[Row], place: str) -> Iterator[Examples]:
        if top := list(islice(rows, SAMPLE_ROWS)):
            names = list(dict.fromkeys(name for row in top for name in row.cells)) or list(PLAIN_TEXT)
            yield from self._rows(
                chain(top, rows), names, {name: name for name in names}, place, top[0].number
            )

    def _rows(
        self, rows: Iterator[Row], names: Sequence[str], keys: Mapping[str, Any], place: str, line: int
    ) -> Iterator[Examples]:
        block = list(islice(rows, BLOCK_ROWS))
        if not block:
            return
        top = block[:SAMPLE_ROWS]
        header = Header(names, f"{place} {line}", lambda name: [row.cells[keys[name]] for row in top])
        self.columns = header.choose(self.columns, self._trained, self._labelled)
        reader = RowReader(self.columns, keys, place, self._settings.decimal, self._needs_label)
        while block:
            yield reader.read(block)
            block = list(islice(rows, BLOCK_ROWS))


def _label_cells(labels: Any) -> list[Any]:
    """An array or a data frame of 0 and 1 has a column for each label, as in scikit-learn."""
    if getattr(labels, "ndim", 1) != 2:
        return list(labels)
    matrix = np.asarray(labels)
    if matrix.shape[1] == 1 or not np.isin(matrix, (0, 1)).all():
        return list(matrix)
    names = np.asarray(getattr(labels, "columns", range(matrix.shape[1])))
    return [names[row == 1] for row in matrix]


def _refuse_bare(data: object) -> None:
    if isinstance(data, str | bytes | Mapping):
        raise TypeError(
            f"a bare {type(data).__name__} is ambiguous here: pass Path(name) for a file, "
            "or a list such as [text] for one example"
        )


def _items(data: Any) -> Iterator[Any]:
    """Iterating over a pandas data frame itself would give the names of its columns."""
    items: Iterable[Any] = data.to_dict("records") if hasattr(data, "columns") else data
    return iter(items)


def _by_folded_name(record: Mapping[Any, Any]) -> Mapping[str, Any]:
    """The record's fields, and None for any that it lacks."""
    return defaultdict(NoneType, {folded(str(name)): value for name, value in record.items()})


def _like(item: Any, kind: Any, number: int) -> Any:
    if not isinstance(item, kind) or isinstance(item, str | bytes):
        raise TypeError(
            f"row {number} is {shown(item)}; examples must be all strings, all dicts or all rows of numbers"
        )
    return item


def _paired(item: Any, number: int) -> Sequence[Any]:
    if not isinstance(item, tuple | list) or len(item) != 2:
        raise TypeError(f"row {number} must be a pair (input, labels), not {shown(item)}")
    return item


def _of_width(row: Any, width: int, number: int) -> Sequence[Any]:
    if len(_like(row, Sequence | np.ndarray, number)) != width:
        raise InputError(f"the data, row {number} has {len(row)} numbers, but the first has {width}")
    return row.tolist() if isinstance(row, np.ndarray) else list(row)
