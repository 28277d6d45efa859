"""What the training loop reports."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from numbers import Real
from typing import Any, Self, TypeAlias


@dataclass(frozen=True)
class Epoch:
    """The losses at the end of an epoch, or of the run."""

    step: int
    epoch: float
    training_loss: float
    """The mean over the steps since the previous record, with dropout on."""
    validation_loss: float | None

    def __post_init__(self) -> None:
        """Records also come from model files, which may hold anything."""
        validation_loss = 0 if self.validation_loss is None else self.validation_loss
        numbers = self.step, self.epoch, self.training_loss, validation_loss
        if not all(isinstance(number, Real) for number in numbers):
            raise ValueError("the training history holds something that is not a number")


@dataclass(frozen=True)
class History:
    """The course of a training run."""

    epochs: tuple[Epoch, ...]

    def to_records(self) -> list[dict[str, Any]]:
        """The form that a file's header holds."""
        return [asdict(epoch) for epoch in self.epochs]

    @classmethod
    def from_records(cls, records: list[dict[str, Any]]) -> Self:
        return cls(tuple(Epoch(**record) for record in records))

    @property
    def best(self) -> Epoch:
        """The epoch whose weights were kept: the first with the lowest validation loss, or else the last."""
        validated = {
            epoch: epoch.validation_loss for epoch in self.epochs if epoch.validation_loss is not None
        }
        return min(validated, key=validated.__getitem__, default=self.epochs[-1])


@dataclass(frozen=True)
class Progress:
    """Where a run stands. It is reported a few times a second."""

    step: int
    steps: int
    batch_size: int
    loss: float
    """The mean training loss since the previous report."""
    finished: Epoch | None = None
    """The epoch that has just ended, if one has."""


ProgressCallback: TypeAlias = Callable[[Progress], None]
