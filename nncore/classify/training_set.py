"""Reads all that a classifier is trained on, and sets the held-out part aside."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nncore.classify.data.examples import Examples
from nncore.classify.data.reader import Reader, name_of
from nncore.classify.data.settings import Columns
from nncore.classify.data.values import Data
from nncore.classify.features.corpus import CorpusBuilder
from nncore.classify.settings import ClassifierSettings
from nncore.classify.text_classifier import TextClassifier
from nncore.errors import InputError
from nncore.io.cells import TWO_FLAGS_ADVICE, as_value
from nncore.labels.duplicates import families, row_fingerprints, sketches
from nncore.labels.holdout import FEWEST, folds, held_out
from nncore.labels.label_sets import LabelNumbers, is_multi_label, single_label_task
from nncore.labels.tasks import Task
from nncore.text.features import Terms
from nncore.text.ragged import Ragged
from nncore.training.memory import memory_limit
from nncore_jit.threads import in_threads

log = logging.getLogger(__name__)

Numbers = NDArray[np.int64]

FOLDED_BELOW = 200
BYTES_PER_NUMBER = 24
"""What training needs at its peak, for each cell of a table."""


@dataclass(frozen=True)
class TrainingSet:
    """Examples are numbered through the training data, the validation file and the labels' own names."""

    columns: Columns
    task: Task
    names: list[str]
    labels: Ragged
    numbers: NDArray[np.float64] | None
    learnt: Numbers
    """The examples to train on."""
    watched: Numbers
    """Those for early stopping and calibration."""
    withheld: Numbers
    """Those of them that come from the training data."""
    folds: list[Numbers]
    """Where there are too few to spare any, those that calibration holds out in turn."""
    examples: int
    """How many the training data has."""
    strays: int
    """How many of those had several labels in a single-label task, and kept only the first."""

    @property
    def everything(self) -> Numbers:
        """All the examples but those of the validation file."""
        return np.concatenate([self.learnt, self.withheld])


def read_training_set(
    data: Data,
    valid: Data | None,
    options: Mapping[str, Any],
    settings: ClassifierSettings,
    texts: CorpusBuilder,
    start: TextClassifier | None,
) -> TrainingSet:
    """The texts go to `texts`. With a model to `start` from, the data must have its columns and labels."""
    source, trained = name_of(data), None if start is None else start.columns
    # Where each label has a column, a row with none or with several is no slip.
    are_flags = settings.task == "auto" and bool(options.get("label_columns"))
    reader = Reader(data, options, trained, labels_optional=are_flags or settings.task == "multi-label")
    found, inputs = LabelNumbers(source), _Inputs(texts)
    for label_sets in inputs.read(reader):
        found.add(label_sets)
    if not (examples := inputs.count):
        raise InputError(f"{source} has no examples")
    names, labels = found.finish()
    wanted = "multi-label" if are_flags and (labels.sizes != 1).any() else settings.task
    task, names, labels, strays = _settled(names, labels, wanted, source, start)

    parts, learnt = [labels], np.arange(examples)
    turns: list[Numbers] = []
    if valid is None:
        fingerprints = inputs.fingerprints()
        is_held = held_out(labels, fingerprints, settings.holdout, settings.seed)
        learnt, withheld = learnt[~is_held], learnt[is_held]
        watched = withheld
        if settings.holdout and examples < FOLDED_BELOW and not len(watched) and start is None:
            turns = folds(labels, fingerprints, settings.seed)
    else:
        numbers = {name: number for number, name in enumerate(names)}
        blocks = inputs.read(Reader(valid, options, reader.columns, labels_optional=task == "multi-label"))
        parts += [_known(label_sets, numbers, task) for label_sets in blocks]
        sizes = Ragged.joined(parts).sizes[examples:]
        if not sizes.any():
            raise InputError(f"{name_of(valid)} has no example with a label that {source} has")
        withheld, watched = learnt[:0], examples + np.flatnonzero((sizes > 0) | (task == "multi-label"))

    if not inputs.numbers and settings.name_examples:
        # A label with few examples gains most: a text about "raw meat" is likely to be `raw-meat`.
        own = np.tile(np.arange(len(names)), settings.name_examples)
        learnt = np.concatenate([learnt, inputs.count + np.arange(len(own))])
        parts.append(Ragged.of_sizes(own, np.ones_like(own)))
        spelt = [name.replace("_", " ").replace("-", " ") for name in names]
        texts.add(texts.split(spelt * settings.name_examples))
    table = np.concatenate(inputs.numbers) if inputs.numbers else None
    labels = Ragged.joined(parts)
    return TrainingSet(
        reader.columns, task, names, labels, table, learnt, watched, withheld, turns, examples, strays
    )


class _Inputs:
    """Collects the inputs of examples, and what tells which of them are duplicates."""

    def __init__(self, texts: CorpusBuilder) -> None:
        self._texts, self.count = texts, 0
        self.numbers: list[NDArray[np.float64]] = []
        self._fingerprints: list[NDArray[np.uint64]] = []
        self._sketches: list[NDArray[np.uint16]] = []
        self._bytes, self._memory = 0, memory_limit()

    def read(self, reader: Reader) -> Iterator[Sequence[Sequence[str]]]:
        """Take in each block of examples, and give its labels."""
        for block, terms, sketch in in_threads(self._prepared, reader):
            prints = np.zeros(len(block), np.uint64)
            if terms is not None and sketch is not None:
                self._texts.add(terms)
                self._sketches.append(sketch)
                prints += Ragged(terms.spans[:, 0], terms.offsets).sums(terms.keys)
            if block.numbers is not None:
                self._add_numbers(block.numbers)
                prints += row_fingerprints(block.numbers)
            self._fingerprints.append(prints)
            self.count += len(block)
            yield block.labels or []

    def fingerprints(self) -> NDArray[np.uint64]:
        """A number for each example, which its duplicates share."""
        exact = np.concatenate(self._fingerprints)
        near = None if self.numbers else families(exact, np.concatenate(self._sketches))
        if near is not None and self.count >= FEWEST:
            log.warning("most texts have near-duplicates, as in augmented data; they are held out together")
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
                "use fewer rows, or name fewer with --number-columns"
            )


def _settled(
    names: list[str], labels: Ragged, wanted: Task, source: str, start: TextClassifier | None
) -> tuple[Task, list[str], Ragged, int]:
    """The task, the sorted names, the labels by those names' numbers, and the count of stray examples."""
    if not names:
        raise InputError(f"{source} has no labels, from line 1 to its end")
    if set(map(as_value, names)) in ({"0", "1"}, {"false", "true"}) and (labels.sizes == 2).all():
        raise InputError(f"in {source}, {TWO_FLAGS_ADVICE}")
    several = wanted == "multi-label" or (wanted == "auto" and is_multi_label(labels.sizes))
    strays = 0 if several else int((labels.sizes > 1).sum())
    if strays:
        labels = labels.keeping(labels.positions() == 0)
    used = sorted(names[number] for number in np.flatnonzero(np.bincount(labels.ids)))
    if start is not None:
        if new := set(used).difference(start.labels):
            raise InputError(f"{source} has the label {min(new)!r}, which the model to start from lacks")
        used = list(start.labels)
    numbers = {name: number for number, name in enumerate(used)}
    labels = labels.renumbered(np.array([numbers.get(name, -1) for name in names]))
    return "multi-label" if several else single_label_task(wanted, used, source), used, labels, strays


def _known(label_sets: Sequence[Sequence[str]], numbers: Mapping[str, int], task: Task) -> Ragged:
    most = None if task == "multi-label" else 1
    kept = [[numbers[label] for label in labels if label in numbers][:most] for labels in label_sets]
    return Ragged.of_sizes([number for found in kept for number in found], list(map(len, kept)))
