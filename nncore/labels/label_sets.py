"""What the labels decide: the task, and the weight of each class."""

import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nncore.errors import InputError, SettingError
from nncore.io.cells import label_of
from nncore.labels.tasks import Task
from nncore.text.ragged import GrowingRagged, Ragged

MAX_LABELS, MAX_LABELS_PER_EXAMPLE = 100_000, 1_000
STRAY_SHARE, STRAY_COUNT, PLAINLY_MULTI_LABEL_SHARE = 0.03, 5, 0.25


class LabelNumbers:
    """Numbers the labels of examples as they are read."""

    def __init__(self, source: str) -> None:
        self._source = source
        self._numbers: dict[str, int] = defaultdict(count().__next__)
        self._lists = GrowingRagged()

    def add(self, label_sets: Sequence[Sequence[str]]) -> None:
        numbers = self._numbers
        ids = list(map(numbers.__getitem__, chain.from_iterable(label_sets)))
        if len(numbers) > MAX_LABELS:
            raise InputError(f"{self._source} has over {MAX_LABELS:,} different labels, which is the limit")
        sizes = list(map(len, label_sets))
        if max(sizes) > MAX_LABELS_PER_EXAMPLE:
            raise InputError(
                f"{self._source} has an example with {max(sizes):,} labels; "
                f"the limit is {MAX_LABELS_PER_EXAMPLE:,}"
            )
        self._lists.add(Ragged.of_sizes(ids, sizes))

    def finish(self) -> tuple[list[str], Ragged]:
        """The names, and the numbers of each example's labels."""
        return list(self._numbers), self._lists.finish()


def is_multi_label(sizes: NDArray[np.int64]) -> bool:
    """Whether so many examples have several labels that they cannot be mistakes.

    >>> is_multi_label(np.array([1, 2, 1])), is_multi_label(np.array([2] * 4 + [1] * 50))
    (True, False)
    """
    several = int((sizes > 1).sum())
    share = several / len(sizes)
    return share >= PLAINLY_MULTI_LABEL_SHARE or (share > STRAY_SHARE and several > STRAY_COUNT)


def single_label_task(wanted: Task, names: Sequence[str], source: str) -> Task:
    if len(names) < 2:
        raise InputError(f"{source} has only the label {names[0]!r}; a classifier needs at least two")
    if wanted == "binary" and len(names) > 2:
        raise SettingError(f"a binary task has two labels, but {source} has {len(names):,}")
    return "binary" if len(names) == 2 and wanted != "multi-class" else "multi-class"


def label_warnings(names: Sequence[str], examples: int) -> Iterator[str]:
    """A message for each sign that the labels are not what the user meant.

    >>> print(*label_warnings(["C", "C++", "news", "News.", "NA", "C|news"], 100), sep="\\n")
    the labels 'news' and 'News.' look alike, but count as two
    'C|news' counts as one label; --label-separator splits a cell into several
    'NA' counts as a label, and not as a missing one
    """
    seen: dict[str, str] = {}
    for name in names:
        if (
            other := seen.setdefault(unicodedata.normalize("NFKC", name).casefold().rstrip("."), name)
        ) != name:
            yield f"the labels {other!r} and {name!r} look alike, but count as two"
            break
    for name in names:
        parts = [part.strip().casefold() for part in re.split("[|;,]", name)]
        if len(parts) > 1 and any(part in seen for part in parts):
            yield f"{name!r} counts as one label; --label-separator splits a cell into several"
            break
    for name in {"NA", "NaN", "N/A", "NULL"}.intersection(names):
        yield f"{name!r} counts as a label, and not as a missing one"
    if len(names) > max(10, 0.9 * examples):
        yield "nearly every example has a label of its own; is the label column the right one?"


def balanced_weights(counts: NDArray[Any]) -> NDArray[np.float64]:
    """From (classes,) counts, weights that give each class the same total, and an example 1 on average."""
    weights: NDArray[np.float64] = counts.sum() / (np.count_nonzero(counts) * np.where(counts, counts, 1))
    return weights


def class_weights(specifications: Sequence[str], names: Sequence[str], labels: Ragged) -> NDArray[np.float64]:
    """The weight of each label, from specifications such as `balanced` and `spam=3`, which multiply.

    >>> class_weights(["balanced", "b=2"], ["a", "b"], Ragged.of_sizes([0, 0, 0, 0, 1], [1] * 5)).tolist()
    [0.625, 5.0]
    """
    weights = np.ones(len(names))
    for text in specifications:
        if text == "balanced":
            weights *= balanced_weights(np.bincount(labels.ids, minlength=len(names)))
            continue
        written, _, number = text.rpartition("=")
        try:
            name, weight = label_of(written), float(number)
        except ValueError:
            name, weight = "", math.nan
        if not (name and 0 < weight < math.inf):
            raise SettingError(f"a class weight is balanced, or LABEL=WEIGHT above 0, not {text!r}")
        if name not in names:
            raise SettingError(f"there is a class weight for {name!r}, but no example has that label")
        weights[names.index(name)] *= weight
    return weights
