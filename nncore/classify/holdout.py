"""Chooses the examples that early stopping and calibration look at."""

import numpy as np
from numpy.typing import NDArray

from nncore.classify.ragged import Ragged

FEWEST, MOST = 20, 5_000
"""Fewer held-out examples would mislead, and more would tell nothing new."""
HASHED_AT_ONCE = 1 << 16


def row_fingerprints(rows: NDArray[np.floating]) -> NDArray[np.uint64]:
    """A number for each row of a matrix. Only rows that are equal in float32 are likely to share one."""
    factors, parts = hash_factors(rows.shape[1]), np.array_split(rows, 1 + rows.size // HASHED_AT_ONCE)
    with np.errstate(over="ignore"):  # Adding 0 turns −0 into 0.
        words = (np.add(part, 0, dtype=np.float32).view(np.uint32) for part in parts)
        return np.concatenate([part @ factors for part in words])


def hash_factors(count: int) -> NDArray[np.uint64]:
    """Random odd numbers, the same at each call."""
    return np.random.default_rng(0).integers(2**64, size=count, dtype=np.uint64) | np.uint64(1)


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
