"""When an epoch loop stops, and which weights it leaves, apart from how an epoch is trained."""

from collections.abc import Callable, Iterator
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

    def epochs(self, net: Module, has_epochs_left: Callable[[], bool]) -> Iterator[None]:
        """Yield once, and on until stopping is due or no epochs are left. Then restore the best weights."""
        yield
        while has_epochs_left() and not self.is_due:
            yield
        self.restore_best(net)

    def update(self, loss: float, net: Module | None = None) -> bool:
        """Count an epoch, and return whether its loss is the lowest yet. If so, copy the weights of `net`."""
        best = self.best_loss
        is_best = best is None or loss < best
        improves = is_best if best is None or self.tolerance is None else loss <= best - self.tolerance
        self.epochs_since_best = 0 if improves else self.epochs_since_best + 1
        if is_best:
            self.best_loss, self.best_weights = loss, {}  # Freed before the next copy is made.
            if net is not None:
                self.best_weights = net.weights()
        return is_best

    def restore_best(self, net: Module) -> None:
        if self.best_weights:
            net.load_weights(self.best_weights)
