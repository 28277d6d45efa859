"""scikit-learn's rule for when to stop."""

import math


class Plateau:
    """Counts the epochs in a row whose loss improves on the best by less than `tolerance`."""

    def __init__(self, tolerance: float | None) -> None:
        self._tolerance, self._best, self.length = tolerance, math.inf, 0

    def is_best(self, loss: float) -> bool:
        """Note an epoch's loss, and say whether it is the lowest so far."""
        is_level = self._tolerance is not None and loss > self._best - self._tolerance
        self.length = self.length + 1 if is_level else 0
        is_best, self._best = loss < self._best, min(self._best, loss)
        return is_best
