"""Chooses the examples that early stopping and calibration look at."""

import numpy as np
from numpy.typing import NDArray

from nncore.text.ragged import Ragged

FEWEST, MOST = 20, 5_000
"""Fewer held-out examples would mislead, and more would tell nothing new."""
FOLDS = 4


def held_out(
    labels: Ragged, fingerprints: NDArray[np.uint64], share: float, seed: int, fewest: int = FEWEST
) -> NDArray[np.bool_]:
    """(examples,) flags for about `share` of each label's examples, but never all of them.

    Examples with equal fingerprints go together. The order of the examples makes no difference.
    """
    wanted = min(MOST, share * len(labels))
    if wanted < fewest or not len(labels.ids):
        return np.zeros(len(labels), bool)
    generator = np.random.default_rng(seed)
    groups = _DuplicateGroups(labels, fingerprints, generator)
    order = groups.order[groups.sizes[groups.order] <= max(1, wanted / 4)]
    marks = np.floor(generator.random() + np.arange(len(order) + 1) * wanted / len(labels))
    return groups.examples(order[np.diff(marks) > 0])


def folds(labels: Ragged, fingerprints: NDArray[np.uint64], seed: int) -> list[NDArray[np.int64]]:
    """The indices of each cross-validation fold, by the rules of `held_out`, or [] for too few examples."""
    groups = _DuplicateGroups(labels, fingerprints, np.random.default_rng(seed))
    parts = [np.flatnonzero(groups.examples(groups.order[fold::FOLDS])) for fold in range(FOLDS)]
    return [part for part in parts if len(part)] if sum(map(len, parts)) >= FEWEST else []


def every_fold(
    labels: Ragged, fingerprints: NDArray[np.uint64], seed: int, count: int
) -> list[NDArray[np.int64]]:
    """Up to `count` folds that between them hold every example, even the only one of a label."""
    groups = _DuplicateGroups(labels, fingerprints, np.random.default_rng(seed))
    numbers = np.argsort(groups.order)[groups.numbers] % count
    return [np.flatnonzero(numbers == fold) for fold in np.unique(numbers)]


class _DuplicateGroups:
    """Groups of duplicates. `order` sorts them by rarest label, so every nth of it is a stratified sample."""

    def __init__(
        self, labels: Ragged, fingerprints: NDArray[np.uint64], generator: np.random.Generator
    ) -> None:
        _, self.numbers, self.sizes = np.unique(fingerprints, return_inverse=True, return_counts=True)
        self._labels, self._owners = labels.ids, labels.spread(self.numbers)
        rarity = np.argsort(np.argsort(np.bincount(labels.ids), kind="stable"))
        rarest = np.full(len(self.sizes), len(rarity))
        np.minimum.at(rarest, self._owners, rarity[labels.ids])
        self.order = np.lexsort((generator.random(len(self.sizes)), rarest))

    def examples(self, chosen: NDArray[np.int64]) -> NDArray[np.bool_]:
        """(examples,) flags for these groups, except any with a label that would have no example left."""
        is_held = np.zeros(len(self.sizes), bool)
        is_held[chosen] = True
        is_lost = np.bincount(self._labels, ~is_held[self._owners]) == 0
        is_held[self._owners[is_lost[self._labels]]] = False
        return is_held[self.numbers]
