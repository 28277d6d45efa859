"""The training step in progress, which gives layers their random numbers, and the clock that counts steps."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal

import numpy as np

from nncore.autograd.modes import StepMode, step_mode
from nncore.registry import get_backend
from nncore_spec import Array, Backend, Mask, Precision


@dataclass
class Step(StepMode):
    """One training step."""

    clock: Array
    """int64 (2,): the seed and the step's number."""
    first_row: int = 0
    """Where this process's rows start in the whole minibatch, when several processes share it."""
    streams_taken: int = 0

    def new_stream(self) -> int:
        """A stream of random numbers that nothing else in this step uses."""
        self.streams_taken += 1
        return self.streams_taken - 1


class Clock:
    """Counts training steps on the backend. Dropout acts only inside `with clock.step():`.

    >>> from nncore import Tensor, nn
    >>> dropout, clock = nn.Dropout(0.5), nn.Clock(seed=0)
    >>> dropout(Tensor([1, 1, 1, 1]))
    Tensor([1., 1., 1., 1.])
    >>> with clock.step():
    ...     set(dropout(Tensor([1] * 100)).numpy().tolist())
    {0.0, 2.0}
    """

    def __init__(
        self,
        seed: int = 0,
        precision: Precision | Literal["auto"] = "float32",
        backend: str | Backend | None = None,
        first_step: int = 0,
    ) -> None:
        self.backend = get_backend(backend)
        self.precision = self.backend.resolve_precision(precision)
        self.array = self.backend.from_numpy(np.array([seed, first_step], "int64"))

    @contextmanager
    def step(self, first_row: int = 0, is_replayed: bool = False) -> Iterator[Step]:
        """Begin the next step. Inside it, layers draw new masks and multiply at the clock's precision."""
        step = Step(
            self.backend.tick(self.array), first_row, precision=self.precision, is_replayed=is_replayed
        )
        token = step_mode.set(step)
        try:
            yield step
        finally:
            step_mode.reset(token)


def new_mask(rate: float, rows_per_example: int = 1) -> Mask | None:
    """A dropout mask on a new random stream, or None outside a step or at rate 0."""
    step = step_mode.get()
    if not isinstance(step, Step) or rate == 0:
        return None
    return Mask(rate, step.clock, step.new_stream(), step.first_row * rows_per_example)
