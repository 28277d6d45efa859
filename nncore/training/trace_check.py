"""Finds out whether a user's step may be recorded, by running it in Python and comparing the runs."""

import logging
import math
from collections.abc import Callable, Sequence

from nncore.autograd import Tensor
from nncore.autograd.modes import Trace, tracing
from nncore.errors import InputError
from nncore.nn import Clock, Module
from nncore_spec import Array

log = logging.getLogger(__name__)


class TraceCheck:
    """Compares traces of the loss. A replay is right only if every batch gives the same trace."""

    def __init__(
        self, net: Module, batch_loss: Callable[[Array], Tensor], clock: Clock, replay: bool
    ) -> None:
        self._net, self._batch_loss, self._clock = net, batch_loss, clock
        self._first: Trace | None = None
        self.may_replay = replay
        self.worst_loss = 0.0

    def run(self, batches: Sequence[Array]) -> None:
        """Work out the loss of each batch, and warn once if a replay would differ from any of these runs."""
        for batch in batches:
            with self._clock.step(), tracing() as trace:
                loss = self._batch_loss(batch)
            if self._first is None:
                self._first = trace
                self._check(loss, trace, batch.shape[0])
            self.worst_loss = max(self.worst_loss, loss.item())
            if trace.touches_host:
                self._disable_replay("uses lists or NumPy arrays, or reads a tensor's values")
            elif trace.calls != self._first.calls:
                self._disable_replay("changes from one step to the next")

    def _check(self, loss: Tensor, trace: Trace, rows: int) -> None:
        if not isinstance(loss, Tensor):
            raise InputError(f"the loss must be a Tensor, not {type(loss).__name__}")
        if math.prod(loss.shape) != 1:
            raise InputError(f"the loss must be one number, not of shape {loss.shape}; take its mean")
        if rows > 1 and ((rows,), (rows, 1)) in trace.pairs:
            log.warning(
                "the net or its loss broadcasts shapes (batch,) and (batch, 1) to (batch, batch); "
                "unless it should pair all examples, reshape one of them"
            )
        if outside := trace.trainable - set(self._net.parameters()):
            shapes = ", ".join(sorted(str(tensor.shape) for tensor in outside))
            log.warning("weights of shape %s will not be trained, because the net does not hold them", shapes)

    def _disable_replay(self, cause: str) -> None:
        if self.may_replay:
            log.warning(
                "the net or its loss %s, so each step runs in Python, which is slower; "
                "replay=False asks for that without this warning",
                cause,
            )
        self.may_replay = False
