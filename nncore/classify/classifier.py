"""What every classifier does with its predictions: writing records, evaluating and explaining."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain
from typing import Any, cast, overload

import numpy as np

from nncore.classify.annotation import LabelFilter, PredictionFields, Ranker
from nncore.classify.data.examples import Examples
from nncore.classify.data.reader import name_of
from nncore.classify.data.settings import DataSettings
from nncore.classify.data.values import Data, paired
from nncore.classify.explaining import SUMMARY_EXAMPLES, Explainer, Explanation, TellingReason, most_telling
from nncore.classify.predicting import PredictingModel
from nncore.errors import InputError, warn
from nncore.io.atomic import PathLike
from nncore.io.batches import Batch
from nncore.io.fields import Answer
from nncore.io.jobs import Counts
from nncore.labels.label_sets import Label, number_of_label
from nncore.labels.metrics import Evaluation, Evaluator
from nncore.labels.ranking import Ranking, check_choice
from nncore_jit.threads import in_threads

EXPLAINED_AT_ONCE = 64


class Classifier(PredictingModel):
    """A `TextClassifier`, or one of fastText's models.

    Data is files, a data frame, or an item for each example: a string, a dict, or a row of numbers. Labels
    are `__label__x` in the string, a field of the dict, the second part of a pair, or given apart in
    `labels`. `options` are the settings of `DataSettings`.
    """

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

        work = partial(self.map_batches, answer, options=options)
        choices = DataSettings.from_mapping(options), k, threshold, prefix
        return self._write(work, data, output, added.fields, resume, part, choices)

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
        work = partial(self.map_batches, choose, options=options)
        choices = DataSettings.from_mapping(options), choose.rule, choose.fields
        return self._write(work, data, output, choose.fields, resume, part, choices)

    def prediction_fields(self, k: int | None, threshold: float | None, prefix: str) -> PredictionFields:
        """The fields that hold what `predict` gives."""
        check_choice(k, threshold)
        return PredictionFields(self.labels, self.task == "multi-label" if k is None else k > 1, prefix)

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
                yield batch, explainer.explain(part, [(row, wanted) for row in batch.good()])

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

        def chosen(block: Examples) -> Iterator[tuple[int, int]]:
            ranking = self._rank(self._score(block), *self._choice(None, None))
            given = ranking.without(cast(Batch, block.batch).skipped).labels
            rows = given.spread(np.arange(len(given)))
            for row, number in zip(rows.tolist(), given.ids.tolist(), strict=True):
                seen[number] += 1
                if seen[number] <= examples and wanted in (None, number):
                    yield row, number

        blocks = self._blocks(data, options, labelled=False)
        explained = (explainer.explain(block, list(chosen(block))) for block in blocks)
        telling = most_telling(chain.from_iterable(explained), count)
        return {label: telling[label] for label in self.labels if label in telling}

    def _explainer(self) -> Explainer:
        rows, is_multi_label = self._block_rows, self.task == "multi-label"
        return Explainer(self._probabilities, rows, self.labels, is_multi_label, self.columns, self._word)

    def _number_of(self, label: Label) -> int | None:
        return None if label is None else number_of_label(self.labels, label)
