"""Reads examples from batches of records."""

import re
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import fields, replace
from functools import lru_cache
from itertools import chain, islice
from typing import Any

import numpy as np

from nncore.classify.data import values
from nncore.classify.data.columns import named_columns
from nncore.classify.data.examples import UNLABELLED_ADVICE, CellReader, Examples, read_each
from nncore.classify.data.settings import ALL_OTHERS, INPUT_KINDS, Columns, DataSettings
from nncore.classify.data.survey import header_of, in_order, read_ahead
from nncore.classify.data.values import LABEL, Paired
from nncore.errors import InputError, warn
from nncore.io.batches import Batch, Origin
from nncore.io.cells import LABEL_PREFIX, MARKS, labels_of
from nncore.io.frames import is_frame
from nncore.io.names import TEXT, folded, listed
from nncore.io.reading import in_python_terms, read_batches
from nncore.io.sources import Data, Source, sources_of
from nncore.io.sources import name_of as name_of

KEPT_FROM_TRAINING = "label_separator", "label_prefix", "impute", "missing_values", "day_first"


class ExampleReader:
    """Iterates once over blocks of `Examples`. After the first, `columns` says what was read.

    `trained` is what a model was trained on, which the data must then match. Labels are read only if
    `labelled`, and an example may lack them only if `labels_optional`. Bad records that are skipped are left
    out of labelled examples, and keep their places among others. `sole_kind` is for `Header.choose`.
    """

    def __init__(
        self,
        data: Data,
        options: Mapping[str, Any],
        trained: Columns | None = None,
        labelled: bool = True,
        labels_optional: bool = False,
        sole_kind: str | None = None,
    ) -> None:
        self._sources = sources_of(data)
        kept = {name: getattr(trained, name) for name in KEPT_FROM_TRAINING if trained is not None}
        self._settings = settings = DataSettings.from_mapping({**kept, **options})
        self._trained, self._labelled, self._needs_label = trained, labelled, not labels_optional
        self._sole_kind = sole_kind
        self._given = Columns(**{field.name: getattr(settings, field.name) for field in fields(Columns)})
        self.columns = self._undecided = self._given
        self.label_types: set[type] = set()
        """The Python types of the labels so far."""
        self._known_names: set[str] = set()
        """The columns whose kinds training has decided."""
        prefix = re.escape(settings.label_prefix)
        self._marked = re.compile(rf"{prefix}(?<!\S{prefix})(\S*)")

    def __iter__(self) -> Iterator[Examples]:
        for source in self._sources:
            blocks = self._examples(self._batches(source))
            yield from in_python_terms(blocks) if source.path is None else blocks

    @property
    def chosen_columns(self) -> list[str]:
        """Those of the `columns` that the user has named, or that are the numbers of a matrix."""
        chosen = set(map(folded, named_columns(self._given)))
        return [name for name in named_columns(self.columns) if folded(name) in chosen]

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
        needs_table = trained.table_columns and not trained.text_columns
        return read_batches(
            source,
            self._settings,
            expected=[*named, *named_columns(trained)],
            structured=source.path is not None and bool(named or needs_table),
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
        names, trained = tuple(map(str, range(1, width + 1))), self._trained
        self._choose(label_column=LABEL)
        if trained is None and ALL_OTHERS not in self._given.ignore_columns:
            named = {*named_columns(self._given), *self._given.ignore_columns} - {*self._given.number_columns}
            self._choose(number_columns=[name for name in names if name not in named])
        elif trained is not None and {*trained.table_columns, *trained.ignore_columns} != set(names):
            names = trained.number_columns if len(trained.number_columns) == width else names
            self._choose(number_columns=names)
        return names

    def _choose(self, **columns: Any) -> None:
        self._given = replace(self._given, **columns)

    def _examples(self, batches: Iterator[Batch]) -> Iterator[Examples]:
        """The examples of one source."""
        reader, ahead = None, deque[Batch]()
        for batch in in_order(batches, ahead):
            if batch.is_plain:
                block = self._lines(batch)
            elif reader is None and len(batch.skipped) == len(batch):  # They say nothing of the columns.
                width = len(self._trained.table_columns) if self._trained else 0
                block = Examples([""] * len(batch), np.zeros((len(batch), width)), None, batch)
            else:
                reader = reader or self._cell_reader(batch, ahead, batches)
                self._check_new_fields(batch)
                block = reader.read(batch)
                self.label_types |= reader.label_types
            if len(block := block.take(batch.good()) if self._labelled else block):
                yield block
        if reader is not None and reader.decimal in MARKS and self.columns.decimal == "auto":
            self.columns = replace(self.columns, decimal=reader.decimal)  # type: ignore[arg-type]
        if reader is not None and batch.origin.is_read_ahead:
            batch.origin.finish()

    def _cell_reader(self, batch: Batch, ahead: deque[Batch], rest: Iterator[Batch]) -> CellReader:
        """To see what the columns hold, it may move some of the `rest` of the batches `ahead`."""
        is_whole = self._trained is None and read_ahead(batch, rest, ahead) and len(self._sources) == 1
        header = header_of([batch, *ahead], is_whole)
        if self._trained is None and isinstance(batch, values.LabelledBatch) and batch.records.find(LABEL):
            warn(f"left out {batch.records.find(LABEL)!r}, since the labels are given apart")
        columns = header.choose(self._given, self._trained, self._labelled, self._sole_kind)
        if self._trained is None and ALL_OTHERS not in self._given.ignore_columns:
            self._known_names = set(map(folded, header.names))
        self._settle(columns)
        return CellReader(columns, (self._trained or columns).decimal, self._needs_label)

    def _check_new_fields(self, batch: Batch) -> None:
        if self._known_names and (new := [n for n in batch.names if folded(n) not in self._known_names]):
            self._known_names.update(map(folded, new))
            warn(f"left out {listed(new)}, which no record has before {batch.place(0)}")

    def _settle(self, columns: Columns) -> None:
        """The first source decides the columns, and later ones must match it."""
        if self.columns is self._undecided:
            self.columns, self._trained = columns, self._trained or columns

    def _lines(self, batch: Batch) -> Examples:
        table = () if self._trained is None else self._trained.table_columns
        if self._trained is not None and not self._trained.text_columns:
            raise InputError(
                f"the model reads a table, so {batch.source.name} must hold rows and not plain text"
            )
        if self.columns is self._undecided:
            if table:
                warn(f"{batch.source.name} is plain text, so the model's {listed(table)} count as missing")
            inputs = dict.fromkeys(INPUT_KINDS, ()) | {"text": (TEXT,)}
            self._settle(replace(self._given, label_column=None, label_columns=()).with_inputs(inputs))
        texts, labels = batch.column(TEXT), None
        if self._labelled:
            texts = [text.replace("\ufeff", "") for text in texts]
            labels = self._marked_labels(batch, texts)
        if (prefix := self._settings.label_prefix) != LABEL_PREFIX:  # Models pass over only the usual one.
            texts = [self._marked.sub("", text) if prefix in text else text for text in texts]
        return Examples(texts, np.full((len(texts), len(table)), np.nan) if table else None, labels, batch)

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
