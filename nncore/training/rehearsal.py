"""Finds out whether a user's step may be recorded, by running it in Python and comparing the runs."""

import logging
from collections.abc import Callable, Sequence

from nncore.autograd import Tensor
from nncore.autograd.modes import Transcript, transcribing
from nncore.errors import InputError
from nncore.nn import Clock, Module
from nncore_spec import Array

log = logging.getLogger(__name__)


class Rehearsal:
    """A replay repeats the ops of one step. That is right only if the Python would have repeated them."""

    def __init__(self, net: Module, batch_loss: Callable[[Array], Tensor], clock: Clock) -> None:
        self._net, self._batch_loss, self._clock = net, batch_loss, clock
        self._first: Transcript | None = None
        self.is_repeatable = True

    def run(self, batches: Sequence[Array]) -> None:
        """Work out the loss of each batch, and warn once if a replay would differ from any of these runs."""
        for batch in batches:
            with self._clock.step(), transcribing() as transcript:
                loss = self._batch_loss(batch)
            if self._first is None:
                self._first = transcript
                self._check(loss, transcript)
            if transcript.touches_host:
                self._give_up("uses lists or NumPy arrays, or reads a tensor's values")
            elif transcript.calls != self._first.calls:
                self._give_up("changes from one step to the next")

    def _check(self, loss: Tensor, transcript: Transcript) -> None:
        if not isinstance(loss, Tensor):
            raise InputError(f"the loss must be a Tensor, not {type(loss).__name__}")
        if strays := transcript.trainable - set(self._net.parameters()):
            shapes = ", ".join(sorted(str(tensor.shape) for tensor in strays))
            log.warning("weights of shape %s will not be trained, because the net does not hold them", shapes)

    def _give_up(self, cause: str) -> None:
        if self.is_repeatable:
            log.warning(
                "the net or its loss %s, so each step runs in Python, which is slower; "
                "replay=False asks for that without this warning",
                cause,
            )
        self.is_repeatable = False
