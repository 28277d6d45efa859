"""Compares predictions with the true labels."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nncore.io.cells import as_value
from nncore.labels.ranking import Ranking
from nncore.text.ragged import Ragged

CALIBRATION_BINS = 15


@dataclass(frozen=True)
class LabelFigures:
    precision: float
    recall: float
    f1: float
    examples: int
    """How many examples truly have the label."""


class Confusion(NamedTuple):
    true: str
    predicted: str
    examples: int


@dataclass(frozen=True)
class Evaluation:
    """A true label that the model never saw counts as missed. A ratio with nothing to divide by is 0."""

    examples: int
    precision_at_1: float
    k: int
    precision_at_k: float
    """The share of each example's k likeliest labels that are true, whatever the threshold."""
    recall_at_k: float
    threshold: float | None
    """The least probability of the predictions behind the figures below. With None, each example has one."""
    micro_precision: float
    micro_recall: float
    micro_f1: float
    macro_f1: float
    """The mean over the labels that are true or predicted at least once."""
    calibration_error: float
    """How far the top label's probability is from its accuracy, on average over 15 bins of equal width."""
    labels: dict[str, LabelFigures]
    matrix: tuple[Confusion, ...]
    """Each pair of a true label and a top label, commonest first. A wrong one pairs with each true label."""

    def confusions(self, count: int = 10) -> list[Confusion]:
        """The commonest mistakes."""
        return [pair for pair in self.matrix if pair.true != pair.predicted][:count]


class Evaluator:
    """Counts block by block, in memory that does not grow with the number of examples."""

    def __init__(self, names: Sequence[str], k: int, threshold: float | None) -> None:
        self._names, self._k, self._threshold = list(names), k, threshold
        self._most = min(k, len(names))
        # A file says True or 1.0 where Python's values give true or 1. An exact match comes first.
        self._by_value = {as_value(name): number for number, name in enumerate(names)}
        self._numbers = {name: number for number, name in enumerate(names)}
        self.examples = self._first_hits = self._hits_at_k = 0
        self._true: Counter[int] = Counter()
        self._predicted: Counter[int] = Counter()
        self._hits: Counter[int] = Counter()
        self._pairs: Counter[tuple[int, int]] = Counter()
        self._overconfidence = np.zeros(CALIBRATION_BINS)

    def add(self, truths: Sequence[Sequence[str]], top: Ranking, chosen: Ranking) -> None:
        """`truths` has each example's true labels, `top` its k likeliest, and `chosen` those predicted."""
        true = self._numbered(truths)
        is_hit, firsts = self._among(top.labels, true), top.labels.offsets[:-1]
        is_right, best = is_hit[firsts], true.spread(top.labels.ids[firsts])
        paired = (true.ids == best) | ~true.spread(is_right)
        self._pairs.update(zip(true.ids[paired].tolist(), best[paired].tolist(), strict=True))
        self._true.update(true.ids.tolist())
        self._predicted.update(chosen.labels.ids.tolist())
        self._hits.update(chosen.labels.ids[self._among(chosen.labels, true)].tolist())
        confidence = top.probabilities[firsts].astype(np.float64)
        bins = np.minimum(confidence * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(np.int64)
        self._overconfidence += np.bincount(bins, confidence - is_right, CALIBRATION_BINS)
        self.examples += len(true)
        self._first_hits += int(is_right.sum())
        self._hits_at_k += int(is_hit.sum())

    def result(self) -> Evaluation:
        names = self._names
        labels = {
            names[label]: label_figures(self._hits[label], self._predicted[label], self._true[label])
            for label in sorted(self._true + self._predicted, key=names.__getitem__)
        }
        micro = label_figures(self._hits.total(), self._predicted.total(), self._true.total())
        pairs = (Confusion(names[true], names[best], count) for (true, best), count in self._pairs.items())
        return Evaluation(
            examples=self.examples,
            precision_at_1=self._first_hits / self.examples,
            k=self._k,
            precision_at_k=self._hits_at_k / (self.examples * self._most),
            recall_at_k=self._hits_at_k / max(1, self._true.total()),
            threshold=self._threshold,
            micro_precision=micro.precision,
            micro_recall=micro.recall,
            micro_f1=micro.f1,
            macro_f1=sum(figures.f1 for figures in labels.values()) / max(1, len(labels)),
            calibration_error=float(np.abs(self._overconfidence).sum()) / self.examples,
            labels=labels,
            matrix=tuple(sorted(pairs, key=lambda pair: (-pair.examples, pair))),
        )

    def _numbered(self, truths: Sequence[Sequence[str]]) -> Ragged:
        """A label that the model lacks gets a number after those that it has."""
        flat = list(chain.from_iterable(truths))
        for name in {name for name in flat if name not in self._numbers}:
            self._numbers[name] = self._by_value.get(as_value(name), len(self._names))
            if self._numbers[name] == len(self._names):
                self._names.append(name)
        return Ragged.of_sizes([self._numbers[name] for name in flat], list(map(len, truths)))

    def _among(self, predicted: Ragged, true: Ragged) -> NDArray[np.bool_]:
        """For each predicted label, whether it is one of its example's true ones."""
        starts = np.arange(len(true)) * len(self._names)
        return np.isin(predicted.spread(starts) + predicted.ids, true.spread(starts) + true.ids, kind="sort")


def label_figures(hits: int, predicted: int, true: int) -> LabelFigures:
    return LabelFigures(
        hits / max(1, predicted), hits / max(1, true), 2 * hits / max(1, predicted + true), true
    )
