"""Picks each example's likeliest labels."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from nncore.errors import SettingError
from nncore.labels.label_sets import Label
from nncore.text.ragged import Ragged

Top: TypeAlias = Sequence[NDArray[Any]]
"""The (examples, places) probabilities and numbers of the likeliest labels, best first."""
Likeliest: TypeAlias = tuple[list[float], list[int]]
"""The same for one example, as lists."""

FIRST_GUESS = 8
"""How many labels are ranked at first, when only a threshold says how many are wanted."""


class Prediction(NamedTuple):
    label: Label
    probability: float


@dataclass(frozen=True)
class Ranking:
    """The label numbers of each example, best first, and a probability for each of those entries."""

    labels: Ragged
    probabilities: NDArray[np.float32]

    def predictions(self, names: Sequence[Label]) -> list[list[Prediction]]:
        labels = map(names.__getitem__, self.labels.ids.tolist())
        pairs = zip(labels, self.probabilities.tolist(), strict=True)
        return self.labels.split(list(map(Prediction._make, pairs)))

    def without(self, examples: Collection[int]) -> "Ranking":
        """The ranking with no labels for these examples."""
        if not examples:
            return self
        is_kept = self.labels.spread(~np.isin(range(len(self.labels)), list(examples)))
        return Ranking(self.labels.keeping(is_kept), self.probabilities[is_kept])


def check_choice(k: int | None, threshold: float | None) -> None:
    """Raise `SettingError` for a k or a threshold that is out of range."""
    if k is not None and not (isinstance(k, (int, Integral)) and k >= 1):
        raise SettingError(f"k must be a whole number from 1 up, not {k!r}")
    if threshold is not None and not (isinstance(threshold, (float, Real)) and 0 <= float(threshold) <= 1):
        raise SettingError(f"the threshold must be a probability from 0 to 1, not {threshold!r}")


def rank(top: Callable[[int], Top], width: int, k: int | None, threshold: float) -> Ranking:
    """At most k of the `width` labels for each example, each with a probability of at least `threshold`."""
    places = min(width, int(k or FIRST_GUESS))
    while True:
        probabilities, labels = top(places)
        is_kept = probabilities >= np.float64(threshold)
        if k is not None or places == width or not is_kept[:, -1].any():
            return Ranking(Ragged.of_sizes(labels[is_kept], is_kept.sum(1)), probabilities[is_kept])
        places = min(width, 4 * places)
