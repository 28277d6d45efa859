"""Reads examples from batches of records."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import fields, replace
from functools import lru_cache
from itertools import chain, islice
from typing import Any

import numpy as np

from nncore.classify.data import values
from nncore.classify.data.columns import Header, named_columns
from nncore.classify.data.examples import UNLABELLED_ADVICE, CellReader, Examples, read_each
from nncore.classify.data.settings import Columns, DataSettings
from nncore.classify.data.values import LABEL, Paired
from nncore.errors import InputError
from nncore.io.batches import Batch, Origin
from nncore.io.cells import LABEL_PREFIX, labels_of
from nncore.io.delimited import TableBatch
from nncore.io.frames import is_frame
from nncore.io.names import TEXT
from nncore.io.reading import in_python_terms, read_batches
from nncore.io.sources import Data, Source, sources_of
from nncore.io.sources import name_of as name_of

KEPT_FROM_TRAINING = "label_separator", "label_prefix", "impute"


class ExampleReader:
    """Iterates once over blocks of `Examples`. After the first, `columns` says what was read.

    `trained` is what a model was trained on, which the data must then match. Labels are read only if
    `labelled`, and an example may lack them only if `labels_optional`. Bad records that are skipped are left
    out of labelled examples, and keep their places among others.
    """

    def __init__(
        self,
        data: Data,
        options: Mapping[str, Any],
        trained: Columns | None = None,
        labelled: bool = True,
        labels_optional: bool = False,
    ) -> None:
        self._sources = sources_of(data)
        kept = {name: getattr(trained, name) for name in KEPT_FROM_TRAINING if trained is not None}
        self._settings = settings = DataSettings.from_mapping({**kept, **options})
        self._trained, self._labelled, self._needs_label = trained, labelled, not labels_optional
        self._given = Columns(**{field.name: getattr(settings, field.name) for field in fields(Columns)})
        self.columns = self._undecided = self._given
        self.label_types: set[type] = set()
        """The Python types of the labels so far."""
        prefix = re.escape(settings.label_prefix)
        self._marked = re.compile(rf"{prefix}(?<!\S{prefix})(\S*)")

    def __iter__(self) -> Iterator[Examples]:
        for source in self._sources:
            blocks = self._examples(self._batches(source))
            yield from in_python_terms(blocks) if source.path is None else blocks

    def _batches(self, source: Source) -> Iterator[Batch]:
        if source.path is not None:
            return self._records(source)
        data, origin = source.values, Origin(source, "values", self._settings.on_error)
        inputs, labels = (data.inputs, data.labels) if isinstance(data, Paired) else (data, None)
        if is_frame(inputs) or hasattr(inputs, "read") or hasattr(inputs, "to_pylist"):
            if labels is not None:
                self._choose(label_column=LABEL)
            return (values.with_labels(batch, labels) for batch in self._records(source, inputs))
        if values.is_matrix(inputs) and self._labelled == (labels is not None):
            batches = values.matrix_batches(inputs, self._name_numbers(inputs.shape[1]), origin)
            return origin.finishing(values.with_labels(batch, labels) for batch in batches)
        items = iter(data)
        first = list(islice(items, 1))
        if not first or isinstance(first[0], str | Mapping):
            return self._records(source, chain(first, items))
        return origin.finishing(self._pairs_or_rows(first[0], chain(first, items), origin))

    def _records(self, source: Source, given: Any = None) -> Iterator[Batch]:
        source.values = given
        named, trained = named_columns(self._given), self._trained or Columns()
        return read_batches(
            source,
            self._settings,
            expected=[*named, *named_columns(trained)],
            structured=source.path is not None and bool(named or trained.number_columns),
            keeps_blanks=not self._labelled,
        )

    def _pairs_or_rows(self, first: Any, items: Iterable[Any], origin: Origin) -> Iterator[Batch]:
        inputs = values.require_pair(first, 1)[0] if self._labelled else first
        self._choose(label_column=LABEL)
        if isinstance(inputs, Mapping):
            return values.dict_batches(items, origin)
        if isinstance(inputs, str):
            self._choose(text_columns=(TEXT,))
            return values.text_batches(items, origin)
        names = self._name_numbers(len(values.require(Sequence | np.ndarray, inputs, 1)))
        return values.row_batches(items, names, self._labelled, origin)

    def _name_numbers(self, width: int) -> Sequence[str]:
        """Rows of numbers have no names of their own. They get the model's, or else count from 1."""
        names = tuple(map(str, range(1, width + 1)))
        if self._trained is not None and len(self._trained.number_columns) == width:
            names = self._trained.number_columns
        self._choose(label_column=LABEL, number_columns=names)
        return names

    def _choose(self, **columns: Any) -> None:
        self._given = replace(self._given, **columns)

    def _examples(self, batches: Iterator[Batch]) -> Iterator[Examples]:
        """The examples of one source."""
        reader = None
        for batch in batches:
            if batch.is_plain:
                block = self._lines(batch)
            elif reader is None and len(batch.skipped) == len(batch):  # They say nothing of the columns.
                width = len(self._trained.number_columns) if self._trained else 0
                block = Examples([""] * len(batch), np.zeros((len(batch), width)), None, batch)
            else:
                reader = reader or self._cell_reader(batch)
                block = reader.read(batch)
                self.label_types |= reader.label_types
            if len(block := block.take(batch.good()) if self._labelled else block):
                yield block

    def _cell_reader(self, batch: Batch) -> CellReader:
        place, may_be_data = batch.place(0), False
        if isinstance(batch, TableBatch):
            place, may_be_data = (
                f"{batch.source.name}, line {batch.header.line}",
                batch.header.text is not None,
            )
        header = Header(batch.names, place, batch.take(batch.good()).column, may_be_data)
        columns = header.choose(self._given, self._trained, self._labelled)
        self._settle(columns)
        return CellReader(columns, self._settings.decimal, self._needs_label)

    def _settle(self, columns: Columns) -> None:
        """The first source decides the columns, and later ones must match it."""
        if self.columns is self._undecided:
            self.columns, self._trained = columns, self._trained or columns

    def _lines(self, batch: Batch) -> Examples:
        if self._trained is not None and self._trained.number_columns:
            raise InputError(
                f"the model reads numbers, so {batch.source.name} must hold rows and not plain text"
            )
        if self.columns is self._undecided:
            self._settle(
                replace(
                    self._given, label_column=None, label_columns=(), text_columns=(TEXT,), number_columns=()
                )
            )
        texts, labels = batch.column(TEXT), None
        if self._labelled:
            texts = [text.replace("\ufeff", "") for text in texts]
            labels = self._marked_labels(batch, texts)
        if (prefix := self._settings.label_prefix) != LABEL_PREFIX:  # Models pass over only the usual one.
            texts = [self._marked.sub("", text) if prefix in text else text for text in texts]
        return Examples(texts, None, labels, batch)

    def _marked_labels(self, batch: Batch, texts: list[str]) -> list[tuple[str, ...]]:
        self.label_types.add(str)
        words = map(tuple, map(self._marked.findall, texts))
        labels: list[tuple[str, ...]] = read_each(batch, "", words, _labels_of_words, ())
        if all(labels):
            return labels
        for index, text in enumerate(texts):
            if not text.strip():
                batch.skipped.add(index)
            elif self._needs_label and not labels[index]:
                is_first = batch.numbers[0] == 1 and not "".join(texts[:index]).strip()
                advice = UNLABELLED_ADVICE
                if is_first:
                    advice = (
                        "for a table, give --format csv"
                        if batch.source.path
                        else "pass the labels as labels="
                    )
                batch.reject(index, f"has no label such as {self._settings.label_prefix}x; {advice}")
        return labels


_labels_of_words = lru_cache(1 << 14)(labels_of)
