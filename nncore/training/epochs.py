"""The epoch loop and early stopping, apart from how an epoch is trained."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

from nncore.nn import Module


@dataclass
class EarlyStopping:
    """Tracks the lowest loss, and is due after `patience` epochs in a row without an improvement."""

    patience: float | None
    tolerance: float | None = None
    """How far below the best loss an improvement must be. With None, any lower loss is one."""
    best_loss: float | None = None
    epochs_since_best: int = 0
    best_weights: dict[str, NDArray[Any]] = field(default_factory=dict)
    """The weights of the best epoch. It is empty while the net holds them itself, or no epoch is best."""

    @property
    def is_due(self) -> bool:
        return self.patience is not None and self.epochs_since_best >= self.patience

    def update(self, loss: float) -> bool:
        """Count an epoch with this loss, and return whether it is the lowest so far."""
        best = self.best_loss
        is_best = best is None or loss < best
        improves = is_best if best is None or self.tolerance is None else loss <= best - self.tolerance
        self.epochs_since_best = 0 if improves else self.epochs_since_best + 1
        if is_best:
            self.best_loss = loss
        return is_best


class EpochLoop(ABC):
    """Trains and validates in turn, and leaves the net with the weights of the lowest validation loss."""

    net: Module
    stopping: EarlyStopping

    @abstractmethod
    def train_epoch(self) -> None: ...

    @abstractmethod
    def validation_loss(self) -> float | None:
        """The net's present loss on held-out examples, or None if there are none."""

    @abstractmethod
    def record_epoch(self, validation_loss: float | None, is_best: bool) -> None:
        """Log and report the epoch that has just ended."""

    @abstractmethod
    def has_epochs_left(self) -> bool: ...

    def run(self) -> None:
        """Train at least one epoch, and on until there are none left or early stopping is due."""
        while True:
            self.train_epoch()
            self.close_epoch()
            if self.stopping.is_due or not self.has_epochs_left():
                return self.restore_best()

    def close_epoch(self) -> None:
        loss = self.validation_loss()
        if is_best := loss is not None and self.stopping.update(loss):
            self.stopping.best_weights = {}  # Freed before the next copy is made.
            if self.has_epochs_left():
                self.stopping.best_weights = self.net.weights()
        self.record_epoch(loss, is_best)

    def restore_best(self) -> None:
        if self.stopping.best_weights:
            self.net.load_weights(self.stopping.best_weights)
