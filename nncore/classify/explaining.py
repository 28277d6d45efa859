"""Why a classifier gives a label: it scores the example again without each word or column in turn."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from re import Pattern
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from nncore.classify.data.examples import Examples
from nncore.classify.data.settings import Columns
from nncore.io.cells import LABEL_PREFIX
from nncore.labels.label_sets import Label

Span: TypeAlias = tuple[int, int]

MOST_WORDS = 512
"""A text with more distinct words has them screened in this many groups, so that time follows its length."""
SCREENED_SHARE = 0.25
SUMMARY_EXAMPLES = 1_000
CHARACTERS_AT_ONCE = 1 << 20
SMALLEST_PROBABILITY, SMALLEST_COMPLEMENT = 1e-37, 2.0**-24
"""What float32 can tell from 0, and from 1."""


class Reason(NamedTuple):
    """A word, in lower case, or a column."""

    name: str
    kind: Literal["word", "column"]
    weight: float
    """By how much the label's log-odds fall without it. A reason against the label has a negative weight."""
    probability_without: float
    spans: tuple[Span, ...] = ()
    """Where each occurrence of a word starts and stops in the text."""


@dataclass(frozen=True)
class Explanation:
    label: Label
    probability: float
    reasons: list[Reason]
    """From the strongest for the label to the strongest against it."""
    text: str | None

    def supporting(self, count: int | None = None) -> list[Reason]:
        """The reasons for the label, strongest first."""
        return [reason for reason in self.reasons if reason.weight > 0][:count]

    def opposing(self, count: int | None = None) -> list[Reason]:
        """The reasons against the label, strongest first."""
        return [reason for reason in reversed(self.reasons) if reason.weight < 0][:count]


class TellingReason(NamedTuple):
    """A word or a column that speaks for a label throughout some data."""

    name: str
    kind: Literal["word", "column"]
    weight: float
    """Its mean `Reason.weight`."""
    examples: int


class _Part(NamedTuple):
    """What can be left out of an example: words at some spans, or the column at an index of its numbers."""

    name: str
    spans: tuple[Span, ...] = ()
    column: int | None = None


@dataclass(frozen=True)
class Explainer:
    """Explains any classifier by its `probabilities`, which takes up to `rows` examples at once."""

    probabilities: Callable[[Examples], NDArray[np.float32]]
    rows: int
    labels: Sequence[Label]
    is_multi_label: bool
    columns: Columns
    word: Pattern[str]

    def explain(self, block: Examples, wanted: Sequence[tuple[int, int | None]]) -> list[Explanation]:
        """For each (row, label), why that example has the label with this number, or else its likeliest."""
        if not wanted:
            return []
        block = replace(block, labels=None, batch=None)
        found = self.probabilities(block)
        return [self._explain(block.take([row]), found[row : row + 1], label) for row, label in wanted]

    def _explain(self, example: Examples, found: NDArray[np.float32], label: int | None) -> Explanation:
        text = None if example.texts is None else example.texts[0]
        label = int(found.argmax()) if label is None else label
        [whole] = self._log_odds(found, label)
        parts = self._strongest(example, self._words(text or ""), label, whole)
        parts += [_Part(name, column=index) for index, name in enumerate(self.columns.table_columns)]
        reasons = [
            Reason(name, "word" if spans else "column", whole - without, _probability(without), spans)
            for (name, spans, _), without in zip(parts, self._without(example, parts, label), strict=True)
        ]
        reasons.sort(key=lambda reason: -reason.weight)
        return Explanation(self.labels[label], _probability(whole), reasons, text)

    def _words(self, text: str) -> list[_Part]:
        places: dict[str, list[Span]] = defaultdict(list)
        for word in self.word.finditer(text):
            places[word[0].lower()].append(word.span())
        return [
            _Part(word, tuple(spans)) for word, spans in places.items() if not word.startswith(LABEL_PREFIX)
        ]

    def _strongest(self, example: Examples, words: list[_Part], label: int, whole: float) -> list[_Part]:
        """At most `MOST_WORDS`. Round by round, only the groups whose deletion changes most stay."""
        while len(words) > MOST_WORDS:
            groups = [words[start::MOST_WORDS] for start in range(MOST_WORDS)]
            joined = [
                _Part("", tuple(sorted(span for word in group for span in word.spans))) for group in groups
            ]
            changes = np.abs(whole - np.array(self._without(example, joined, label)))
            kept = np.argsort(-changes, kind="stable")[: int(SCREENED_SHARE * MOST_WORDS)]
            words = [word for group in kept for word in groups[group]]
        return words

    def _without(self, example: Examples, parts: Sequence[_Part], label: int) -> list[float]:
        """The label's log-odds without each of the parts."""
        size = sum(map(len, example.texts or ())) + len(self.columns.table_columns)
        rows = min(self.rows, 1 + CHARACTERS_AT_ONCE // (1 + size))
        blocks = (_without_each(example, parts[start : start + rows]) for start in range(0, len(parts), rows))
        return [odds for block in blocks for odds in self._log_odds(self.probabilities(block), label)]

    def _log_odds(self, found: NDArray[np.float32], label: int) -> list[float]:
        """From (examples, labels) probabilities, which near 1 would hardly tell the parts apart."""
        own = found[:, label].astype(np.float64).clip(SMALLEST_PROBABILITY, 1)
        if self.is_multi_label:
            others = np.maximum(1 - own, SMALLEST_COMPLEMENT)
        else:
            others = np.maximum(np.delete(found, label, 1).sum(1, np.float64), SMALLEST_PROBABILITY)
        return np.log(own / others).tolist()  # type: ignore[no-any-return]


def _without_each(example: Examples, parts: Sequence[_Part]) -> Examples:
    """A copy of the example for each part, in which its words are deleted or its column is missing."""
    texts = example.texts and [_deleted(example.texts[0], part.spans) for part in parts]
    numbers = None if example.numbers is None else example.numbers.repeat(len(parts), 0)
    for row, part in enumerate(parts):
        if numbers is not None and part.column is not None:
            numbers[row, part.column] = np.nan
    return Examples(texts, numbers)


def _deleted(text: str, spans: Sequence[Span]) -> str:
    """
    >>> _deleted("so,so good", [(0, 2), (3, 5)])
    ' ,  good'
    """
    edges = iter([0, *(edge for span in spans for edge in span), len(text)])
    return " ".join([text[start:stop] for start, stop in zip(edges, edges, strict=True)])


def _probability(log_odds: float) -> float:
    return 1 / (1 + math.exp(-log_odds))


def most_telling(explanations: Iterable[Explanation], count: int) -> dict[Label, list[TellingReason]]:
    """For each label that is explained, the `count` reasons that speak for it most.

    They are ranked by their mean weight times the root of their number of examples. The mean alone would
    favour a word that occurs once, and the total a word that occurs everywhere.
    """
    totals: dict[Label, dict[tuple[str, Literal["word", "column"]], float]] = {}
    examples: Counter[tuple[Label, str, str]] = Counter()
    for explanation in explanations:
        own = totals.setdefault(explanation.label, defaultdict(float))
        for name, kind, weight, _, _ in explanation.reasons:
            own[name, kind] += weight
            examples[explanation.label, name, kind] += 1

    def ranked(label: Label) -> list[TellingReason]:
        reasons = (
            TellingReason(name, kind, total / examples[label, name, kind], examples[label, name, kind])
            for (name, kind), total in totals[label].items()
            if total > 0
        )
        return sorted(reasons, key=lambda reason: -reason.weight * math.sqrt(reason.examples))

    return {label: ranked(label)[:count] for label in totals}
