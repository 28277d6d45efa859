"""Reads all that a classifier is trained on, and sets the held-out part aside."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nncore.classify.data.examples import Examples
from nncore.classify.data.reader import ExampleReader, name_of
from nncore.classify.data.screening import Screening, screened
from nncore.classify.data.settings import ALL_OTHERS, Columns
from nncore.classify.data.values import Data
from nncore.classify.features.corpus import CorpusBuilder
from nncore.classify.parts import ClassifierParts
from nncore.classify.presets import CROSS_VALIDATED_BELOW
from nncore.classify.settings import ClassifierSettings
from nncore.errors import InputError, warn
from nncore.io.cells import TWO_FLAGS_ADVICE, as_value
from nncore.labels.association import first_terms
from nncore.labels.duplicates import families, row_fingerprints, sketches
from nncore.labels.holdout import FEWEST, folds, held_out
from nncore.labels.label_sets import (
    Label,
    LabelNumbers,
    first_labels,
    is_multi_label,
    label_warnings,
    name_of_label,
    single_label_task,
    typed_labels,
)
from nncore.labels.tasks import Task
from nncore.text.features import Terms
from nncore.text.ragged import Ragged
from nncore.training.jobs import current_job
from nncore_jit.processors import memory_limit
from nncore_jit.threads import in_threads

Indices = NDArray[np.int64]

BYTES_PER_NUMBER = 24
"""What training needs at its peak, for each cell of a table."""


@dataclass(frozen=True)
class TrainingSet:
    """Examples are indexed in this order: the training data, the validation file, the labels' own names."""

    columns: Columns
    task: Task
    values: list[Label]
    names: list[str]
    """Each label as the model gives it, and as text."""
    labels: Ragged
    """For each example, indices into `names`."""
    numbers: NDArray[np.float64] | None
    """(examples, numeric columns), not yet scaled."""
    training: Indices
    validation: Indices
    """For early stopping and calibration: the held-out examples, or those of the validation file."""
    held_out: Indices
    """The examples of the training data that are not in `training`."""
    folds: list[Indices]
    """The folds for calibration by cross-validation, if there are too few examples to hold any out."""
    fingerprints: NDArray[np.uint64]
    """Duplicates in the training data share one. It is empty if there is a validation file."""
    examples: int
    """How many the training data has."""
    strays: int
    """How many of those had several labels in a single-label task, and kept only the first."""
    is_text_minor: bool

    @property
    def everything(self) -> Indices:
        """All the examples but those of the validation file."""
        return np.concatenate([self.training, self.held_out])


def read_training_set(
    data: Data,
    valid: Data | None,
    options: Mapping[str, Any],
    settings: ClassifierSettings,
    texts: CorpusBuilder,
    start: ClassifierParts | None,
    on_block: Callable[[Examples], None],
) -> TrainingSet:
    """The texts go to `texts`. With a model to `start` from, the data must have its columns and labels."""
    source, trained = name_of(data), None if start is None else start.columns
    # Where each label has a column, a row with none or with several makes the task multi-label.
    are_flags = settings.task == "auto" and bool(options.get("label_columns"))
    job, sole_kind = current_job(), None
    if job.revision == 1 and start is None:  # It read the named columns, or else one text or all numbers.
        options = {"ignore_columns": ALL_OTHERS, **options}
        sole_kind = "text" if job.resumed_settings.get("bag_learning_rate") else "number"
    is_optional = are_flags or settings.task == "multi-label"
    reader = ExampleReader(data, options, trained, labels_optional=is_optional, sole_kind=sole_kind)
    found, inputs = LabelNumbers(source), _InputCollector(texts)
    for block in inputs.read(reader):
        found.add(block.labels or [])
        on_block(block)
    if not (examples := inputs.count):
        raise InputError(f"{source} has no examples")
    value_of = as_value if job.revision > 1 else str  # In revision 1, `1` and `1.0` were two labels.
    names, labels = found.finish(value_of)
    wanted = "multi-label" if are_flags and (labels.sizes != 1).any() else settings.task
    # Revision 1 ordered all labels as text.
    types: set[type] = reader.label_types if job.revision > 1 else {str}
    task, values, labels, strays = _task_and_labels(names, types, labels, wanted, source, start, value_of)
    names = list(map(name_of_label, values))
    for message in label_warnings(names, examples):
        warn(message)
    columns, is_text_minor = reader.columns, False
    if inputs.numbers and start is None and job.revision > 1:
        columns, is_text_minor = inputs.screen(columns, reader.chosen_columns, labels)

    parts, training = [labels], np.arange(examples)
    fold_indices: list[Indices] = []
    fingerprints = np.zeros(0, np.uint64)
    if valid is None:
        fingerprints = inputs.fingerprints()
        is_held = held_out(labels, fingerprints, settings.holdout, settings.seed)
        training, held = training[~is_held], training[is_held]
        validation = held
        if settings.holdout and examples < CROSS_VALIDATED_BELOW and not len(validation) and start is None:
            fold_indices = folds(labels, fingerprints, settings.seed)
    else:
        numbers = {value_of(name): number for number, name in enumerate(names)}
        options = {name: value for name, value in options.items() if name != "text_columns"}
        blocks = inputs.read(ExampleReader(valid, options, columns, labels_optional=task == "multi-label"))
        parts += [_known_labels(block.labels or [], numbers, task, value_of) for block in blocks]
        sizes = Ragged.joined(parts).sizes[examples:]
        if not sizes.any():
            raise InputError(f"{name_of(valid)} has no example with a label that {source} has")
        held, validation = training[:0], examples + np.flatnonzero((sizes > 0) | (task == "multi-label"))

    if not inputs.numbers and settings.name_examples:
        # A label with few examples gains most: a text about "raw meat" is likely to be `raw-meat`.
        own = np.tile(np.arange(len(names)), settings.name_examples)
        training = np.concatenate([training, inputs.count + np.arange(len(own))])
        parts.append(Ragged.of_sizes(own, np.ones_like(own)))
        spelt = [name.replace("_", " ").replace("-", " ") for name in names]
        texts.add(texts.split(spelt * settings.name_examples))
    table = np.concatenate(inputs.numbers) if inputs.numbers else None
    labels = Ragged.joined(parts)
    return TrainingSet(
        columns,
        task,
        values,
        names,
        labels,
        table,
        training,
        validation,
        held,
        fold_indices,
        fingerprints,
        examples,
        strays,
        is_text_minor,
    )


class _InputCollector:
    """Collects the texts and numbers of examples, and the hashes that find duplicates among them."""

    def __init__(self, texts: CorpusBuilder) -> None:
        self._texts, self.count = texts, 0
        self.numbers: list[NDArray[np.float64]] = []
        self._text_hashes: list[NDArray[np.uint64]] = []
        self._first_terms: list[Ragged] = []
        self._sketches: list[NDArray[np.uint16]] = []
        self._bytes, self._memory = 0, memory_limit()

    def read(self, reader: ExampleReader) -> Iterator[Examples]:
        """Store the inputs of each block of examples, and yield it."""
        for block, terms, sketch in in_threads(self._prepared, reader):
            if terms is not None and sketch is not None:
                self._texts.add(terms)
                self._sketches.append(sketch)
                self._text_hashes.append(Ragged(terms.spans[:, 0], terms.offsets).sums(terms.keys))
            if block.numbers is not None:
                self._add_numbers(block.numbers)
                self._first_terms += [] if terms is None else [first_terms(terms)]
            self.count += len(block)
            yield block

    def screen(self, columns: Columns, chosen: Sequence[str], labels: Ragged) -> Screening:
        """The `columns` that are worth training on. The inputs of the others are forgotten."""
        table = np.concatenate(self.numbers)
        terms = Ragged.joined(self._first_terms) if self._first_terms else None
        kept = (screening := screened(columns, chosen, table, terms, labels)).columns
        if kept.table_columns != columns.table_columns:
            table = table.compress(np.isin(columns.table_columns, kept.table_columns), axis=1)
        self.numbers, self._first_terms = [table] if table.size else [], []
        if not kept.text_columns:
            self._text_hashes = []
        return screening

    def fingerprints(self) -> NDArray[np.uint64]:
        """(examples,) hashes, which duplicates share."""
        exact = np.zeros(self.count, np.uint64)
        for hashes in filter(None, (self._text_hashes, list(map(row_fingerprints, self.numbers)))):
            exact += np.concatenate(hashes)
        near = None if self.numbers else families(exact, np.concatenate(self._sketches))
        if near is not None and self.count >= FEWEST:
            warn("most texts have near-duplicates, as in augmented data; they are held out together")
        return exact if near is None else near

    def _prepared(self, block: Examples) -> tuple[Examples, Terms | None, NDArray[np.uint16] | None]:
        terms = None if block.texts is None else self._texts.split(block.texts)
        return block, terms, None if terms is None else sketches(terms)

    def _add_numbers(self, numbers: NDArray[np.float64]) -> None:
        self.numbers.append(numbers)
        self._bytes += BYTES_PER_NUMBER * numbers.size
        if self._bytes > self._memory:
            raise InputError(
                f"training on this table needs more than the {self._memory / 1e9:,.1f} GB of memory here; "
                "use fewer rows, or leave columns out with --ignore-columns"
            )


def _task_and_labels(
    names: list[str],
    types: set[type],
    labels: Ragged,
    wanted: Task,
    source: str,
    start: ClassifierParts | None,
    value_of: Callable[[str], str],
) -> tuple[Task, list[Label], Ragged, int]:
    """The task, the sorted labels, each example's indices into those, and how many examples lost some."""
    if not names:
        raise InputError(f"{source} has no labels, from line 1 to its end")
    if set(map(as_value, names)) in ({"0", "1"}, {"false", "true"}) and (labels.sizes == 2).all():
        raise InputError(f"in {source}, {TWO_FLAGS_ADVICE}")
    several = wanted == "multi-label" or (wanted == "auto" and is_multi_label(labels))
    strays = 0 if several else int((labels.sizes > 1).sum())
    labels = labels if several else first_labels(labels, names)
    used = [names[number] for number in np.flatnonzero(np.bincount(labels.ids))]
    values = typed_labels(used, types) if start is None else list(start.labels)
    numbers = {value_of(name_of_label(value)): number for number, value in enumerate(values)}
    if new := [name for name in used if value_of(name) not in numbers]:
        raise InputError(f"{source} has the label {min(new)!r}, which the model to start from lacks")
    labels = labels.renumbered(np.array([numbers.get(value_of(name), -1) for name in names]))
    return "multi-label" if several else single_label_task(wanted, values, source), values, labels, strays


def _known_labels(
    label_sets: Sequence[Sequence[str]],
    numbers: Mapping[str, int],
    task: Task,
    value_of: Callable[[str], str],
) -> Ragged:
    """The indices of each example's labels, without those that the training data lacks."""
    most = None if task == "multi-label" else 1
    values = (dict.fromkeys(map(value_of, labels)) for labels in label_sets)
    kept = [[numbers[value] for value in own if value in numbers][:most] for own in values]
    return Ragged.of_sizes([number for found in kept for number in found], list(map(len, kept)))
