"""Reads examples in blocks, from a file of any supported format or from Python values."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import fields, replace
from functools import lru_cache
from itertools import chain, compress, islice
from pathlib import Path
from typing import Any

import numpy as np

from nncore.classify.data import values
from nncore.classify.data.columns import Header, expected_names
from nncore.classify.data.examples import UNLABELLED_ADVICE, CellReader, Cells, Examples
from nncore.classify.data.records import json_cells
from nncore.classify.data.settings import Columns, DataSettings
from nncore.classify.data.tables import read_table
from nncore.classify.data.values import LABEL, TEXT, Data, Paired
from nncore.errors import InputError
from nncore.io.cells import LABEL_PREFIX, labels_of
from nncore.io.json_lines import COMPRESSED_SUFFIXES, is_json_lines
from nncore.io.lines import Lines, read_numbered
from nncore.io.lines import name_of as name_of_text

LABELS = re.compile(rf"{LABEL_PREFIX}(?<!\S{LABEL_PREFIX})(\S*)")
TABLE_SUFFIXES = {".csv": "csv", ".tsv": "tsv", ".tab": "tsv"}
TABLE_OPTIONS = "label_column", "label_columns", "text_columns", "number_columns", "column_names", "delimiter"
FOREIGN_SUFFIXES = {".xlsx", ".xlsm", ".xls", ".ods", ".parquet", ".feather"}


def name_of(data: Data) -> str:
    """What messages call this data."""
    return name_of_text(data) if isinstance(data, os.PathLike) else "the data"


class ExampleReader:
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
        values.refuse_bare(data)
        kept = {name: getattr(trained, name) for name in ("label_separator", "impute") if trained is not None}
        self._settings = settings = DataSettings.from_mapping({**kept, **options})
        self._data, self._trained, self._name = data, trained, name_of(data)
        self._labelled, self._needs_label = labelled, not labels_optional
        self.columns = Columns(**{field.name: getattr(settings, field.name) for field in fields(Columns)})

    def __iter__(self) -> Iterator[Examples]:
        data: Any = self._data
        if isinstance(data, os.PathLike):
            return self._text(data)
        inputs, labels = (data.inputs, data.labels) if isinstance(data, Paired) else (data, None)
        if values.is_frame(inputs):
            self._choose(label_column=self.columns.label_column if labels is None else LABEL)
            return self._read(values.frame_cells(inputs, labels))
        if values.is_matrix(inputs) and self._labelled == (labels is not None):
            return self._read(values.matrix_cells(inputs, self._name_numbers(inputs.shape[1]), labels))
        items = iter(data)
        if not (first := list(islice(items, 1))):
            return iter(())
        if isinstance(first[0], str):
            return self._text(chain(first, items))
        return self._read(self._item_cells(first[0], chain(first, items)))

    def _text(self, data: Any) -> Iterator[Examples]:
        settings, form = self._settings, self._format()
        if form in TABLE_SUFFIXES.values():
            expected = expected_names(self.columns, self._trained)
            line, blocks = read_table(data, replace(settings, format=form), expected)
            return self._read(blocks, line)
        lines = read_numbered(data, settings.encoding, promptly=not self._labelled)
        if form == "jsonl":
            return self._read(json_cells(lines, self._name, keeps_blanks=not self._labelled))
        if self._trained is not None and self._trained.number_columns:
            raise InputError(f"the model reads numbers, so {self._name} must hold rows and not plain text")
        self._choose(label_column=None, label_columns=(), text_columns=(TEXT,), number_columns=())
        if self._labelled:
            return filter(None, map(self._labelled_lines, lines))
        return (Examples(block.texts, before_pause=block.before_pause) for block in lines)

    def _format(self) -> Any:
        settings, data = self._settings, self._data
        if settings.format != "auto":
            return settings.format
        if not isinstance(data, os.PathLike):
            return "lines"
        if is_json_lines(data):
            return "jsonl"
        *_, suffix = "", *(s for s in Path(Path(data).name.lower()).suffixes if s not in COMPRESSED_SUFFIXES)
        if suffix in FOREIGN_SUFFIXES:
            raise InputError(f"{self._name} is not a text file; save it as CSV in UTF-8 first")
        named = any(getattr(settings, name) for name in TABLE_OPTIONS)
        is_table = named or (self._trained is not None and self._trained.number_columns)
        return TABLE_SUFFIXES.get(suffix, "csv" if is_table else "lines")

    def _labelled_lines(self, lines: Lines) -> Examples:
        texts = [text.replace("\ufeff", "") for text in lines.texts]
        label_sets: list[tuple[str, ...]] = []
        try:
            label_sets.extend(map(_labels_of_words, map(tuple, map(LABELS.findall, texts))))
        except ValueError as error:
            raise InputError(f"{self._name}, line {lines.first_number + len(label_sets)}: {error}") from None
        if all(label_sets):
            return Examples(texts, None, label_sets)
        is_filled = [bool(text.strip()) for text in texts]
        for index in compress(range(len(texts)), is_filled):
            if self._needs_label and not label_sets[index]:
                is_first = lines.first_number == 1 and not any(is_filled[:index])
                advice = (
                    "for a table or JSON Lines, give --format csv or jsonl" if is_first else UNLABELLED_ADVICE
                )
                place = f"{self._name}, line {lines.first_number + index}"
                raise InputError(f"{place} has no label such as {LABEL_PREFIX}x; {advice}")
        return Examples(list(compress(texts, is_filled)), None, list(compress(label_sets, is_filled)))

    def _item_cells(self, first: Any, items: Iterable[Any]) -> Iterator[Cells]:
        if isinstance(first, Mapping):
            return values.dict_cells(items, in_pairs=False)
        inputs = values.require_pair(first, 1)[0] if self._labelled else first
        self._choose(label_column=LABEL)
        if isinstance(inputs, Mapping):
            return values.dict_cells(items, in_pairs=True)
        if isinstance(inputs, str):
            self._choose(text_columns=(TEXT,))
            return values.text_cells(items)
        names = self._name_numbers(len(values.require(Sequence | np.ndarray, inputs, 1)))
        return values.row_cells(items, names, self._labelled)

    def _name_numbers(self, width: int) -> Sequence[str]:
        """Rows of numbers have no names of their own. They get the model's, or else count from 1."""
        names = tuple(map(str, range(1, width + 1)))
        if self._trained is not None and len(self._trained.number_columns) == width:
            names = self._trained.number_columns
        self._choose(label_column=LABEL, number_columns=names)
        return names

    def _choose(self, **columns: Any) -> None:
        self.columns = replace(self.columns, **columns)

    def _read(self, blocks: Iterator[Cells], header_line: int | None = None) -> Iterator[Examples]:
        if (first := next(blocks, None)) is None:
            return
        place = f"{self._name}, {first.unit} {header_line or first.lines[0]}"
        may_be_data = header_line is not None and not self._settings.column_names
        header = Header(first.names, place, first.column, may_be_data)
        self.columns = header.choose(self.columns, self._trained, self._labelled)
        reader = CellReader(self.columns, self._name, self._settings.decimal, self._needs_label)
        yield from map(reader.read, chain([first], blocks))


_labels_of_words = lru_cache(1 << 14)(labels_of)
