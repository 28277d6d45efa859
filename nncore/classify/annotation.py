"""A classifier's predictions, as new fields of records and as the choice of which records to keep."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from nncore.classify.prediction_lines import DECIMALS
from nncore.errors import SettingError
from nncore.io.batches import Batch
from nncore.io.fields import Answer, Field
from nncore.labels.label_sets import number_of_label
from nncore.labels.ranking import Ranking, check_choice

Ranker: TypeAlias = Callable[[int | None, float | None], Ranking]
"""Ranks the labels of a scored batch, given a k and a threshold as `predict` takes them."""


class PredictionFields:
    """`label` and `probability`, or if there may be `several`, the lists `labels` and `probabilities`."""

    def __init__(self, labels: Sequence[Any], several: bool, prefix: str) -> None:
        self._labels, self._several = np.array([*labels, None], object), several
        kind: Any = type(labels[0])
        kinds = (
            {"labels": list[kind], "probabilities": list[float]}
            if several
            else {"label": kind, "probability": float}
        )
        self.fields = [Field(prefix + name, kind, DECIMALS) for name, kind in kinds.items()]

    def values(self, ranking: Ranking, kept: Any) -> list[Any]:
        """A column for each of `fields`, of the records at the indices `kept`."""
        found = ranking.labels
        if self._several:
            columns = (
                found.split(self._labels[found.ids].tolist()),
                found.split(ranking.probabilities.tolist()),
            )
            return [[column[index] for index in kept] for column in columns]
        first = np.where(found.sizes > 0, found.offsets[:-1], -1)[kept]  # What is appended means "none".
        return [
            self._labels[np.append(found.ids, -1)[first]].tolist(),
            np.append(ranking.probabilities, np.nan)[first],
        ]


class LabelFilter:
    """Keeps the records that have one of the labels to `keep`, if any are given, and none to `drop`.

    A record has the labels that `predict` gives it: with a `threshold`, all that are at least so likely.
    """

    def __init__(
        self,
        labels: Sequence[Any],
        keep: Any,
        drop: Any,
        threshold: float | None,
        added: PredictionFields | None,
    ) -> None:
        check_choice(None, threshold)
        self._keep, self._drop = _marked(labels, keep), _marked(labels, drop)
        self._threshold, self._added = threshold, added
        self.rule = self._keep.tolist(), self._drop.tolist(), threshold
        self.fields = [] if added is None else added.fields
        if not self._keep.any() and not self._drop.any():
            raise SettingError("name the labels to keep with --keep, or those to drop with --drop")
        if (both := self._keep & self._drop).any():
            raise SettingError(f"the label {labels[int(both.argmax())]!r} cannot be both kept and dropped")

    def __call__(self, batch: Batch, ranker: Ranker) -> Answer:
        ranking = ranker(None, self._threshold)
        found = ranking.labels
        is_kept = ~found.sums(self._drop[found.ids])
        if self._keep.any():
            is_kept &= found.sums(self._keep[found.ids])
        is_kept[list(batch.skipped)] = False
        kept = np.flatnonzero(is_kept)
        if self._added is None:
            return Answer(batch, kept)
        return Answer(
            batch, kept, self._added.values(ranking if self._threshold is None else ranker(None, None), kept)
        )


def _marked(labels: Sequence[Any], wanted: Any) -> NDArray[np.bool_]:
    """(labels,) whether each is `wanted`, which is one label, several, or None."""
    if not isinstance(wanted, Iterable) or isinstance(wanted, str):
        wanted = () if wanted is None else (wanted,)
    return np.isin(range(len(labels)), [number_of_label(labels, label) for label in wanted])
