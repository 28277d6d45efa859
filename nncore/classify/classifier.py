"""What every classifier of examples does with its scores: predicting, evaluating and explaining."""

from abc import abstractmethod
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from operator import attrgetter, neg
from re import Pattern
from typing import Any, TypeVar, cast, overload

import numpy as np
from numpy.typing import NDArray

from nncore.classify.annotation import LabelFilter, PredictionFields, Ranker
from nncore.classify.data.examples import Examples
from nncore.classify.data.reader import ExampleReader, name_of
from nncore.classify.data.settings import Columns, DataSettings
from nncore.classify.data.values import Data, paired
from nncore.classify.explaining import SUMMARY_EXAMPLES, Explainer, Explanation, TellingReason, most_telling
from nncore.classify.scoring import Scored, top_on_host
from nncore.errors import InputError, warn
from nncore.io.atomic import PathLike
from nncore.io.batches import Batch
from nncore.io.fields import Answer
from nncore.io.jobs import Counts, identity_of, write_answers
from nncore.labels.label_sets import Label, name_of_label, number_of_label
from nncore.labels.metrics import Evaluation, Evaluator
from nncore.labels.ranking import FIRST_GUESS, Likeliest, Prediction, Ranking, check_choice, rank
from nncore.labels.tasks import Task
from nncore.model import Model
from nncore.text.features import word_pattern
from nncore_jit.threads import in_threads
from nncore_spec import Backend

Result = TypeVar("Result")

SCORING_FLOATS = 1 << 20
"""How many numbers the widest layer holds at once."""
EXPLAINED_AT_ONCE = 64
FEW_TEXTS = 40
"""Up to this many are scored faster one by one than as a block."""


class Classifier(Model):
    """A `TextClassifier`, or one of fastText's models. A subclass scores a block of examples.

    Data is files, a data frame, or an item for each example: a string, a dict, or a row of numbers. Labels
    are `__label__x` in the string, a field of the dict, the second part of a pair, or given apart in
    `labels`. `options` are the settings of `DataSettings`.
    """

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
            return [list(map(Prediction, *row)) for row in rows]
        blocks = self.map_rankings(lambda found: found.predictions(self.labels), texts, k, threshold, options)
        return [row for block in blocks for row in block]

    def likeliest(self, text: str, k: int | None, threshold: float | None) -> tuple[list[Label], list[float]]:
        """`predict` for one text, with its labels and their probabilities apart."""
        self.warm_up()
        limit, least = self._choice(k, threshold)
        places = min(len(self.labels), limit or FIRST_GUESS)
        if (top := self._top_of_text(text, places)) is not None:
            probabilities, numbers = top
            if probabilities[-1] < least:
                count = bisect_right(probabilities, -least, key=neg)
                del probabilities[count:], numbers[count:]
            if limit or len(numbers) < places or places == len(self.labels):
                return [self.labels[number] for number in numbers], probabilities
        [found] = self.map_rankings(lambda found: found, [text], k, threshold, {})
        return found.names(self.labels), found.probabilities.tolist()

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

    def annotate(
        self,
        data: Data,
        output: PathLike,
        k: int | None = None,
        threshold: float | None = None,
        *,
        prefix: str = "",
        resume: bool = False,
        part: tuple[int, int] = (0, 1),
        **options: Any,
    ) -> Counts:
        """Write the records with their predictions added, to a file or to a folder with one for each shard.

        In a folder, `resume` skips finished shards, and a `part` of (i, n) does every nth from the ith.
        """
        added = self.prediction_fields(k, threshold, prefix)

        def answer(batch: Batch, ranker: Ranker) -> Answer:
            return Answer(batch, None, added.values(ranker(k, threshold), batch.good()))

        return write_answers(
            lambda source: self.map_batches(answer, source, options),
            data,
            output,
            added.fields,
            resume=resume,
            part=part,
            identity=self._identity(options, "annotate", k, threshold, prefix),
        )

    def filter(
        self,
        data: Data,
        output: PathLike,
        *,
        keep: Any = None,
        drop: Any = None,
        threshold: float | None = None,
        annotate: bool = False,
        prefix: str = "",
        resume: bool = False,
        part: tuple[int, int] = (0, 1),
        **options: Any,
    ) -> Counts:
        """Write the records that have a label to `keep` and none to `drop`, each one label or a list.

        With a `threshold`, a record has every label that is so likely. The rest is as in `annotate`.
        """
        added = self.prediction_fields(None, threshold, prefix) if annotate else None
        choose = LabelFilter(self.labels, keep, drop, threshold, added)
        return write_answers(
            lambda source: self.map_batches(choose, source, options),
            data,
            output,
            choose.fields,
            resume=resume,
            part=part,
            identity=self._identity(options, choose.rule, choose.fields),
        )

    def prediction_fields(self, k: int | None, threshold: float | None, prefix: str) -> PredictionFields:
        """The fields that hold what `predict` gives."""
        check_choice(k, threshold)
        return PredictionFields(self.labels, self.task == "multi-label" if k is None else k > 1, prefix)

    def _identity(self, options: Mapping[str, Any], *choices: object) -> str:
        return identity_of(self.contents(), DataSettings.from_mapping(options), *choices)

    def probabilities(self, texts: Data, **options: Any) -> NDArray[np.float32]:
        """An (examples, labels) matrix, with its columns in the order of `labels`. A skipped row is NaN."""

        def of(block: Examples) -> NDArray[np.float32]:
            found = self._probabilities(block)
            if block.batch is not None and block.batch.bad:
                found = np.where(np.isin(range(len(found)), list(block.batch.bad))[:, None], np.nan, found)
            return found

        parts = in_threads(of, self._blocks(texts, options, labelled=False))
        return np.concatenate([np.zeros((0, len(self.labels)), np.float32), *parts])

    def evaluate(
        self,
        data: Data,
        k: int = 1,
        threshold: float | None = None,
        *,
        labels: Iterable[Any] | None = None,
        at_most: int | None = None,
        **options: Any,
    ) -> Evaluation:
        """Precision and recall at k, and the figures of what `predict(data, at_most, threshold)` gives."""
        at_k, chosen = self._choice(k, None), self._choice(at_most, threshold)

        def ranked(block: Examples) -> tuple[Sequence[Sequence[str]], Ranking, Ranking]:
            scored = self._score(block)
            top = self._rank(scored, *at_k)
            return block.labels or (), top, top if chosen == at_k else self._rank(scored, *chosen)

        is_default = threshold is None and at_most is None
        evaluator = Evaluator(self.label_names, k, self.threshold if is_default else threshold)
        for found in in_threads(ranked, self._blocks(paired(data, labels), options, labelled=True)):
            evaluator.add(*found)
        if not evaluator.examples:
            raise InputError(f"{name_of(data)} has no examples")
        result = evaluator.result()
        if not result.matrix:
            raise InputError(f"{name_of(data)} has no labels, from line 1 to its end")
        if unseen := sorted(result.labels.keys() - self.label_names):
            count = sum(result.labels[label].examples for label in unseen)
            which = f"{count:,} of the true labels, such as {unseen[0]!r},"
            warn(f"{which} are not the model's, and count as errors")
        return result

    @overload
    def explain(self, data: str | Mapping[str, Any], label: Label = None, **options: Any) -> Explanation: ...
    @overload
    def explain(self, data: Data, label: Label = None, **options: Any) -> list[Explanation]: ...
    def explain(self, data: Any, label: Label = None, **options: Any) -> Explanation | list[Explanation]:
        """What each word or column adds to the likeliest label, or to this `label`.

        One text, or one row as a dict, gives one explanation. Other data gives a list.
        """
        is_one = isinstance(data, str | Mapping)
        batches = self.explain_batches([data] if is_one else data, label, options)
        found = [explanation for _, explanations in batches for explanation in explanations]
        return found[0] if is_one else found

    def explain_batches(
        self, data: Data, label: Label, options: Mapping[str, Any]
    ) -> Iterator[tuple[Batch, list[Explanation]]]:
        """`explain` as a stream: a few records at a time, with an explanation for each good one."""
        explainer, wanted = self._explainer(), self._number_of(label)
        for block in self._blocks(data, options, labelled=False):
            for part in block.split(EXPLAINED_AT_ONCE):
                batch = cast(Batch, part.batch)
                yield batch, [explainer.explain(part, row, wanted) for row in batch.good()]

    def summarise(
        self,
        data: Data,
        count: int = 10,
        *,
        label: Label = None,
        examples: int = SUMMARY_EXAMPLES,
        **options: Any,
    ) -> dict[Label, list[TellingReason]]:
        """The `count` most telling words or columns of each label, or of this one.

        They come from the first `examples` that the model gives the label. The data needs no labels.
        """
        explainer, wanted, seen = self._explainer(), self._number_of(label), Counter[int]()

        def explanations(block: Examples) -> Iterator[Explanation]:
            ranking = self._rank(self._score(block), *self._choice(None, None))
            given = ranking.without(cast(Batch, block.batch).skipped).labels
            for row, number in zip(
                given.spread(np.arange(len(given))).tolist(), given.ids.tolist(), strict=True
            ):
                seen[number] += 1
                if seen[number] <= examples and wanted in (None, number):
                    yield explainer.explain(block, row, number)

        blocks = self._blocks(data, options, labelled=False)
        telling = most_telling((one for block in blocks for one in explanations(block)), count)
        return {label: telling[label] for label in self.labels if label in telling}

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

    def _explainer(self) -> Explainer:
        rows, is_multi_label = max(1, SCORING_FLOATS // self._widest_layer), self.task == "multi-label"
        return Explainer(self._probabilities, rows, self.labels, is_multi_label, self.columns, self._word)

    def _number_of(self, label: Label) -> int | None:
        return None if label is None else number_of_label(self.labels, label)

    def _probabilities(self, block: Examples) -> NDArray[np.float32]:
        scores, probabilities_of = self._score(block)
        found: NDArray[np.float32] = self.backend.to_numpy(probabilities_of(scores))
        return found

    def _blocks(self, data: Data, options: Mapping[str, Any], labelled: bool) -> Iterator[Examples]:
        self.warm_up()
        reader = ExampleReader(
            data, options, self.columns, labelled, labels_optional=self.task == "multi-label"
        )
        rows = max(1, SCORING_FLOATS // self._widest_layer)
        return (part for block in reader for part in block.split(rows))

    def _choice(self, k: int | None, threshold: float | None) -> tuple[int | None, float]:
        """The k and the threshold to rank with, after the model's defaults. A k of None is no limit."""
        check_choice(k, threshold)
        if k is None and threshold is None:
            return (1, 0) if self.threshold is None else (None, self.threshold)
        return k and int(k), threshold or 0

    def _rank(self, scored: Scored, k: int | None, threshold: float) -> Ranking:
        return rank(partial(top_on_host, self.backend, scored), len(self.labels), k, threshold)
