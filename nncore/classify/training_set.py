"""Reads all that a classifier is trained on, and sets the held-out part aside."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nncore.classify.data.examples import Examples
from nncore.classify.data.reader import Reader, name_of
from nncore.classify.data.settings import Columns
from nncore.classify.data.values import Data
from nncore.classify.features.corpus import CorpusBuilder
from nncore.classify.holdout import held_out, row_fingerprints
from nncore.classify.labels import LabelNumbers, is_multi_label, single_label_task
from nncore.classify.ragged import Ragged
from nncore.classify.settings import ClassifierSettings, Task
from nncore.classify.text_classifier import TextClassifier
from nncore.errors import InputError

Numbers = NDArray[np.int64]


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
    reader = Reader(data, options, trained, labels_optional=settings.task == "multi-label")
    found, inputs = LabelNumbers(source), _Inputs(texts)
    for block in reader:
        found.add(block.labels or [])
        inputs.add(block)
    if not (examples := inputs.count):
        raise InputError(f"{source} has no examples")
    task, names, labels, strays = _settled(*found.finish(), settings.task, source, start)

    parts, learnt = [labels], np.arange(examples)
    if valid is None:
        is_held = held_out(labels, np.concatenate(inputs.fingerprints), settings.holdout, settings.seed)
        learnt, withheld = learnt[~is_held], learnt[is_held]
        watched = withheld
    else:
        numbers = {name: number for number, name in enumerate(names)}
        for block in Reader(valid, options, reader.columns, labels_optional=task == "multi-label"):
            parts.append(_known(block.labels or [], numbers, task))
            inputs.add(block)
        sizes = Ragged.joined(parts).sizes[examples:]
        if not sizes.any():
            raise InputError(f"{name_of(valid)} has no example with a label that {source} has")
        withheld, watched = learnt[:0], examples + np.flatnonzero((sizes > 0) | (task == "multi-label"))

    if not inputs.numbers and settings.name_examples:
        # A label with few examples gains most: a text about "raw meat" is likely to be `raw-meat`.
        own = np.tile(np.arange(len(names)), settings.name_examples)
        learnt = np.concatenate([learnt, inputs.count + np.arange(len(own))])
        parts.append(Ragged.of_sizes(own, np.ones_like(own)))
        texts.add([name.replace("_", " ").replace("-", " ") for name in names] * settings.name_examples)
    table = np.concatenate(inputs.numbers) if inputs.numbers else None
    labels = Ragged.joined(parts)
    return TrainingSet(
        reader.columns, task, names, labels, table, learnt, watched, withheld, examples, strays
    )


class _Inputs:
    """Collects the inputs of examples, and a fingerprint of each that duplicates share."""

    def __init__(self, texts: CorpusBuilder) -> None:
        self._texts, self.count = texts, 0
        self.numbers: list[NDArray[np.float64]] = []
        self.fingerprints: list[NDArray[np.uint64]] = []

    def add(self, block: Examples) -> None:
        prints = np.zeros(len(block), np.uint64) if block.texts is None else self._texts.add(block.texts)
        if block.numbers is not None:
            self.numbers.append(block.numbers)
            prints += row_fingerprints(block.numbers)
        self.fingerprints.append(prints)
        self.count += len(block)


def _settled(
    names: list[str], labels: Ragged, wanted: Task, source: str, start: TextClassifier | None
) -> tuple[Task, list[str], Ragged, int]:
    """The task, the sorted names, the labels by those names' numbers, and the count of stray examples."""
    if not names:
        raise InputError(f"{source} has no labels, from line 1 to its end")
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
