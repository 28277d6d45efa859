"""From a classifier's scores to its predictions, for one text or for a stream of records."""

from abc import abstractmethod
from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from operator import attrgetter, neg
from re import Pattern
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from nncore.classify.annotation import Ranker
from nncore.classify.data.examples import Examples
from nncore.classify.data.reader import ExampleReader
from nncore.classify.data.settings import Columns
from nncore.classify.data.values import Data
from nncore.classify.scoring import Scored, top_on_host
from nncore.io.batches import Batch
from nncore.labels.label_sets import Label, name_of_label
from nncore.labels.ranking import FIRST_GUESS, Likeliest, Prediction, Ranking, check_choice, rank
from nncore.labels.tasks import Task
from nncore.model import Model
from nncore.text.features import word_pattern
from nncore_jit.threads import in_threads
from nncore_spec import Backend

Result = TypeVar("Result")

SCORING_FLOATS = 1 << 20
"""How many numbers the widest layer holds at once."""
FEW_TEXTS = 40
"""Up to this many are scored faster one by one than as a block."""


class PredictingModel(Model):
    """The part of a `Classifier` that ranks labels. A subclass scores a block of examples."""

    labels: tuple[Label, ...]
    columns: Columns
    task: Task
    backend: Backend

    @property
    def label_names(self) -> list[str]:
        """The `labels` as files spell them, which differs if they are numbers or truth values."""
        return list(map(name_of_label, self.labels))

    @property
    @abstractmethod
    def threshold(self) -> float | None:
        """The least probability of a label that a multi-label model predicts by default."""

    @abstractmethod
    def vectors(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """For each text, the weighted sum of its features' rows, which the first layer starts from."""

    @property
    @abstractmethod
    def _widest_layer(self) -> int:
        """The most numbers that the net holds for one example."""

    @property
    def _word(self) -> Pattern[str]:
        """Finds what the model takes for a word."""
        return word_pattern()

    @abstractmethod
    def _score(self, block: Examples) -> Scored:
        """Several threads may call it at once."""

    @abstractmethod
    def _top_of_text(self, text: str, k: int) -> Likeliest | None:
        """One text's likeliest labels by a quick path, or None if it must be scored as a block."""

    @abstractmethod
    def _warm_up_blocks(self) -> Iterator[Examples]:
        """Blocks of each size that has kernels of its own."""

    def predict(
        self, texts: Data, k: int | None = None, threshold: float | None = None, **options: Any
    ) -> list[list[Prediction]]:
        """For each example, its likeliest labels: at most k, each with at least the threshold's probability.

        With neither, that is the top label, or in a multi-label task all that reach the fitted threshold.
        """
        if (
            not options
            and isinstance(texts, list)
            and len(texts) <= FEW_TEXTS
            and set(map(type, texts)) == {str}
        ):
            rows = (self.likeliest(text, k, threshold) for text in texts)
            return [[Prediction(self.labels[n], p) for p, n in zip(*row, strict=True)] for row in rows]
        blocks = self.map_rankings(lambda found: found.predictions(self.labels), texts, k, threshold, options)
        return [row for block in blocks for row in block]

    def likeliest(self, text: str, k: int | None, threshold: float | None) -> Likeliest:
        """`predict` for one text, as the probabilities and the numbers of its labels."""
        self.warm_up()
        limit, least = self._choice(k, threshold)
        places = min(len(self.labels), limit or FIRST_GUESS)
        if (top := self._top_of_text(text, places)) is not None:
            probabilities, numbers = top
            if probabilities[-1] < least:
                count = bisect_right(probabilities, -least, key=neg)
                del probabilities[count:], numbers[count:]
            if limit or len(numbers) < places or places == len(self.labels):
                return top
        [found] = self.map_rankings(lambda found: found, [text], k, threshold, {})
        return found.probabilities.tolist(), found.labels.ids.tolist()

    def map_rankings(
        self,
        use: Callable[[Ranking], Result],
        texts: Data,
        k: int | None,
        threshold: float | None,
        options: Mapping[str, Any],
    ) -> Iterator[Result]:
        """`predict` as a stream: call `use` on each block's ranking, on several threads but in order."""
        check_choice(k, threshold)
        return self.map_batches(lambda _, ranker: use(ranker(k, threshold)), texts, options)

    def map_batches(
        self, use: Callable[[Batch, Ranker], Result], data: Data, options: Mapping[str, Any]
    ) -> Iterator[Result]:
        """Score each batch of records, and call `use` with a way to rank it. A bad one has no labels."""

        def scored(block: Examples) -> Result:
            batch, scores = cast(Batch, block.batch), self._score(block)
            return use(batch, lambda *choice: self._rank(scores, *self._choice(*choice)).without(batch.bad))

        return in_threads(scored, self._blocks(data, options, labelled=False), attrgetter("before_pause"))

    def probabilities(self, texts: Data, **options: Any) -> NDArray[np.float32]:
        """An (examples, labels) matrix, with its columns in the order of `labels`. A skipped row is NaN."""

        def of(block: Examples) -> NDArray[np.float32]:
            found = self._probabilities(block)
            if block.batch is not None and block.batch.bad:
                found = np.where(np.isin(range(len(found)), list(block.batch.bad))[:, None], np.nan, found)
            return found

        parts = in_threads(of, self._blocks(texts, options, labelled=False))
        return np.concatenate([np.zeros((0, len(self.labels)), np.float32), *parts])

    def _exercise(self) -> None:
        if not self.backend.implements("top_k"):  # It has no kernels to choose between, and may be slow.
            return
        for block in self._warm_up_blocks():
            scored = self._score(block)
            scored.probabilities_of(scored.scores)
            for k in 1, len(self.labels):
                self._rank(scored, k, 0)
        if not self.columns.table_columns:
            self.vectors(["a"])
            for k in 1, len(self.labels):
                self.likeliest("a", k, None)

    def _probabilities(self, block: Examples) -> NDArray[np.float32]:
        scores, probabilities_of = self._score(block)
        found: NDArray[np.float32] = self.backend.to_numpy(probabilities_of(scores))
        return found

    def _blocks(self, data: Data, options: Mapping[str, Any], labelled: bool) -> Iterator[Examples]:
        self.warm_up()
        reader = ExampleReader(
            data, options, self.columns, labelled, labels_optional=self.task == "multi-label"
        )
        return (part for block in reader for part in block.split(self._block_rows))

    @property
    def _block_rows(self) -> int:
        return max(1, SCORING_FLOATS // self._widest_layer)

    def _choice(self, k: int | None, threshold: float | None) -> tuple[int | None, float]:
        """The k and the threshold to rank with, after the model's defaults. A k of None is no limit."""
        check_choice(k, threshold)
        if k is None and threshold is None:
            return (1, 0) if self.threshold is None else (None, self.threshold)
        return k and int(k), threshold or 0

    def _rank(self, scored: Scored, k: int | None, threshold: float) -> Ranking:
        return rank(partial(top_on_host, self.backend, scored), len(self.labels), k, threshold)
