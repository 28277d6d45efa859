"""Chooses the examples that early stopping and calibration look at."""

import numpy as np
from numpy.typing import NDArray

from nncore.classify.ragged import Ragged

FEWEST, MOST = 20, 5_000
"""Fewer held-out examples would mislead, and more would tell nothing new."""


def held_out(
    labels: Ragged, fingerprints: NDArray[np.uint64], share: float, seed: int, fewest: int = FEWEST
) -> NDArray[np.bool_]:
    """Mark about `share` of each label's examples, but never all of them.

    Examples with equal fingerprints go together. The order of the examples makes no difference.
    """
    wanted = min(MOST, share * len(labels))
    if wanted < fewest or not len(labels.ids):
        return np.zeros(len(labels), bool)
    _, groups, sizes = np.unique(fingerprints, return_inverse=True, return_counts=True)
    counts, owners = np.bincount(labels.ids), labels.spread(groups)

    # A group's stratum is its rarest label. Going through them in order, take one at even distances.
    rarity = np.argsort(np.argsort(counts, kind="stable"))
    strata = np.full(len(sizes), len(counts))
    np.minimum.at(strata, owners, rarity[labels.ids])
    generator = np.random.default_rng(seed)
    order = np.lexsort((generator.random(len(sizes)), strata))
    order = order[sizes[order] <= max(1, wanted / 4)]
    marks = np.floor(generator.random() + np.arange(len(order) + 1) * wanted / len(labels))
    is_held = np.zeros(len(sizes), bool)
    is_held[order[np.diff(marks) > 0]] = True

    is_lost = np.bincount(labels.ids[~is_held[owners]], minlength=len(counts)) == 0
    is_held[owners[is_lost[labels.ids]]] = False
    return is_held[groups]
