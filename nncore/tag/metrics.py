"""Compares predicted tags with the true ones, as conlleval does."""

from collections import Counter
from collections.abc import Container, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from nncore.io.unicode import composed
from nncore.labels.metrics import LabelFigures, label_figures
from nncore.tag.corpus import Numbering
from nncore.tag.schemes import find_spans, types_of
from nncore.text.ragged import Ragged


@dataclass(frozen=True)
class TagEvaluation:
    """Figures from 0 to 1. Those of spans are None for plain tags."""

    sentences: int
    words: int
    accuracy: float
    unseen_words: int
    """How many words did not occur, with that spelling, in the training text."""
    unseen_accuracy: float | None
    precision: float | None
    recall: float | None
    f1: float | None
    types: dict[str, LabelFigures]
    """For each type of span, or for each plain tag."""


class TagEvaluator:
    """Counts block by block. A span is right if its type and both of its ends are."""

    def __init__(self, known_words: Container[str], has_spans: bool) -> None:
        self._known_words, self._has_spans = known_words, has_spans
        self.sentences = self.words = self._right = self._unseen = self._unseen_right = 0
        self._hits, self._predicted, self._true = (Counter[str]() for _ in range(3))

    def add(
        self, words: Sequence[Sequence[str]], true: Sequence[Sequence[str]], predicted: Sequence[str]
    ) -> None:
        """`words` and `true` have a list for each sentence, and `predicted` one tag for each word."""
        numbering = Numbering()
        tags, guesses, names = numbering.of(true), numbering.of([predicted]), list(numbering)
        is_right = tags.ids == guesses.ids
        is_unseen = np.array([composed(w) not in self._known_words for w in chain.from_iterable(words)], bool)
        self.sentences, self.words = self.sentences + len(words), self.words + len(is_right)
        self._right += int(is_right.sum())
        self._unseen += int(is_unseen.sum())
        self._unseen_right += int(is_right[is_unseen].sum())
        truths, found = (self._items(Ragged(ids, tags.offsets), names) for ids in (tags.ids, guesses.ids))
        for counts, items in (self._true, truths), (self._predicted, found), (self._hits, truths & found):
            counts.update(item[0] for item in items)

    def result(self) -> TagEvaluation:
        counts = self._hits, self._predicted, self._true
        types = {
            name: label_figures(*(c[name] for c in counts)) for name in sorted(self._true + self._predicted)
        }
        overall = label_figures(*(c.total() for c in counts))
        return TagEvaluation(
            self.sentences,
            self.words,
            self._right / self.words,
            self._unseen,
            self._unseen_right / self._unseen if self._unseen else None,
            overall.precision if self._has_spans else None,
            overall.recall if self._has_spans else None,
            overall.f1 if self._has_spans else None,
            types,
        )

    def _items(self, tags: Ragged, names: Sequence[str]) -> set[tuple[str, int, int]]:
        """The label, start and stop of each span, or of each word."""
        if not self._has_spans:
            return {(names[tag], place, place + 1) for place, tag in enumerate(tags.ids.tolist())}
        types = types_of(names)
        spans = zip(*(part.tolist() for part in find_spans(tags, names, types)), strict=True)
        return {(types[kind], start, stop) for start, stop, kind in spans}
