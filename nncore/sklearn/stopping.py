"""scikit-learn's rule for when to stop."""

import math

from nncore.training import Progress


class Converged(Exception):
    """Ends a training run from its progress callback, with the weights as they are."""


class Plateau:
    """Watches a loss, for `patience` epochs in a row that improve on the best by less than `tolerance`."""

    def __init__(self, tolerance: float | None, patience: int) -> None:
        self._tolerance, self._patience = tolerance, patience
        self._best, self._waited = math.inf, 0
        self.losses: list[float] = []

    def counted(self, loss: float) -> float:
        """Note an epoch's loss. The result is the latest one that improved by enough."""
        self.losses.append(loss)
        self._waited = (
            0 if self._tolerance is None or loss < self._best - self._tolerance else self._waited + 1
        )
        self._best = min(self._best, loss)
        return self.losses[-1 - self._waited]

    def watch(self, progress: Progress) -> None:
        """A progress callback that raises `Converged` once the training loss has levelled off."""
        if progress.finished is not None:
            self.counted(progress.finished.training_loss)
            if self._waited >= self._patience:
                raise Converged
