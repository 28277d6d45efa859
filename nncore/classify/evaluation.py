"""Compares predictions with the true labels."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nncore.classify.ranking import Ranking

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
    """The least probability of the predictions behind the F1 figures. With None, each example has one."""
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


class Tally:
    """Counts block by block, in memory that does not grow with the number of examples."""

    def __init__(self, names: Sequence[str], k: int, threshold: float | None) -> None:
        self._names, self._k, self._threshold = names, k, threshold
        self.examples = self._first_hits = self._hits_at_k = 0
        self._true: Counter[str] = Counter()
        self._predicted: Counter[str] = Counter()
        self._hits: Counter[str] = Counter()
        self._pairs: Counter[tuple[str, str]] = Counter()
        self._excess = np.zeros(CALIBRATION_BINS)

    def add(self, truths: Sequence[Sequence[str]], top: Ranking, chosen: Ranking) -> None:
        """`top` has the k likeliest labels, and `chosen` those that the model would predict."""
        right = []
        for true, best, predicted in zip(truths, self._named(top), self._named(chosen), strict=True):
            right.append(best[0] in true)
            self._hits_at_k += sum(label in true for label in best)
            for label in best[:1] if right[-1] else true:
                self._pairs[label, best[0]] += 1
            for label in true:
                self._true[label] += 1
            for label in predicted:
                self._predicted[label] += 1
                self._hits[label] += label in true
        confidence = top.probabilities[:, 0].astype(np.float64)
        bins = np.minimum(confidence * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(np.int64)
        self._excess += np.bincount(bins, confidence - right, CALIBRATION_BINS)
        self.examples, self._first_hits = self.examples + len(right), self._first_hits + sum(right)

    def result(self) -> Evaluation:
        labels = {
            label: _figures(self._hits[label], self._predicted[label], self._true[label])
            for label in sorted(self._true + self._predicted)
        }
        pairs = sorted(self._pairs.items(), key=lambda item: (-item[1], item[0]))
        return Evaluation(
            examples=self.examples,
            precision_at_1=self._first_hits / self.examples,
            k=self._k,
            precision_at_k=self._hits_at_k / (self.examples * min(self._k, len(self._names))),
            recall_at_k=self._hits_at_k / max(1, self._true.total()),
            threshold=self._threshold,
            micro_f1=_figures(self._hits.total(), self._predicted.total(), self._true.total()).f1,
            macro_f1=sum(figures.f1 for figures in labels.values()) / max(1, len(labels)),
            calibration_error=float(np.abs(self._excess).sum()) / self.examples,
            labels=labels,
            matrix=tuple(Confusion(*pair, count) for pair, count in pairs),
        )

    def _named(self, ranking: Ranking) -> list[list[str]]:
        return [[label for label, _ in row] for row in ranking.predictions(self._names)]


def _figures(hits: int, predicted: int, true: int) -> LabelFigures:
    return LabelFigures(
        hits / max(1, predicted), hits / max(1, true), 2 * hits / max(1, predicted + true), true
    )
