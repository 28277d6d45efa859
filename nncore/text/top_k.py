"""Finds the highest of some scores that are already on the host."""

import numpy as np
from numpy.typing import NDArray


def highest(scores: NDArray[np.floating], k: int) -> NDArray[np.intp]:
    """The indices of the k highest scores, highest first. Of equal scores, the earlier comes first."""
    cut = max(0, len(scores) - k)
    candidates = np.flatnonzero(scores >= np.partition(scores, cut)[cut])
    return candidates[np.argsort(-scores[candidates], kind="stable")[:k]]
