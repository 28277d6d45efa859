"""Picks each example's likeliest labels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nncore.errors import SettingError
from nncore_spec import Array, Backend

FIRST_GUESS = 8
"""How many labels are ranked at first, when only a threshold says how many are wanted."""


class Prediction(NamedTuple):
    label: str
    probability: float


@dataclass(frozen=True)
class Ranking:
    """(examples, places) label numbers and probabilities, best first. Example e has `counts[e]` of them."""

    labels: NDArray[np.int64]
    probabilities: NDArray[np.float32]
    counts: NDArray[np.int64]

    def predictions(self, names: Sequence[str]) -> list[list[Prediction]]:
        rows = zip(self.labels.tolist(), self.probabilities.tolist(), self.counts.tolist(), strict=True)
        return [
            [Prediction(names[labels[place]], probabilities[place]) for place in range(count)]
            for labels, probabilities, count in rows
        ]


def check_choice(k: int | None, threshold: float | None) -> None:
    if k is not None and not (isinstance(k, Integral) and k >= 1):
        raise SettingError(f"k must be a whole number from 1 up, not {k!r}")
    if threshold is not None and not (isinstance(threshold, Real) and 0 <= float(threshold) <= 1):
        raise SettingError(f"the threshold must be a probability from 0 to 1, not {threshold!r}")


def rank(
    ops: Backend, scores: Array, probabilities_of: Callable[[Array], Array], k: int | None, threshold: float
) -> Ranking:
    """At most k labels for each row of scores, each with a probability of at least `threshold`.

    Scores are ranked, since probabilities near 1 would tie. Only the best are given to `probabilities_of`.
    """
    width = scores.shape[1]
    places = min(width, int(k or FIRST_GUESS))
    while True:
        top = ops.top_k(scores, places)
        probabilities = np.minimum(ops.to_numpy(probabilities_of(top.values)), 1)
        counts = (probabilities >= np.float64(threshold)).sum(1)
        if k is not None or places == width or counts.max() < places:
            return Ranking(ops.to_numpy(top.indices), probabilities, counts)
        places = min(width, 4 * places)
