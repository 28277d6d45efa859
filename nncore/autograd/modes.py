"""Two ways to change what tensors do inside a block: building no graph, and taking notes."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import count
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from nncore_spec import Mask, Shape

if TYPE_CHECKING:
    from nncore.autograd.graph_node import GraphNode

moments = count(1)
"""Numbers the events in the lives of all tensors, so that it is known which of two came first."""

builds_graph: ContextVar[bool] = ContextVar("builds_graph", default=True)
open_transcript: ContextVar["Transcript | None"] = ContextVar("transcript", default=None)


@contextmanager
def no_grad() -> Iterator[None]:
    """Compute without a graph, in this thread. It saves memory, and lets `w -= …` change a weight.

    >>> from nncore import Tensor
    >>> w = Tensor([1.0], requires_grad=True)
    >>> with no_grad():
    ...     w -= 0.25
    >>> w.item(), w.requires_grad
    (0.75, True)
    """
    token = builds_graph.set(False)
    try:
        yield
    finally:
        builds_graph.reset(token)


class Transcript:
    """What some Python did with tensors. Runs that differ only in the tensors' values have equal `calls`."""

    def __init__(self) -> None:
        self.calls: list[Any] = []
        self.touches_host = False
        """Whether values came from the host or went to it."""
        self.trainable: set[GraphNode] = set()
        """The tensors from before that were used, and that require a gradient."""
        self.pairs: set[tuple[Shape, ...]] = set()
        """The shapes of each two tensors that met in arithmetic, in ascending order."""
        self.overwritten: list[tuple[GraphNode, NDArray[Any]]] = []
        """Each tensor that was assigned to, with the values that it had before."""
        self._begun = next(moments)
        self._numbers: dict[int, int] = {}

    def note(self, op: str, operands: Sequence["GraphNode | None"], values: Mapping[Any, Any]) -> None:
        """Add a call with these tensors. Of its other `values`, arrays are left out."""
        plain = {
            name: value.rate if isinstance(value, Mask) else value
            for name, value in values.items()
            if isinstance(value, int | float | np.number | str | Mask)
        }
        tensors = [tensor for tensor in operands if tensor is not None]
        self.calls.append((op, list(map(self._identity, tensors)), plain))
        if op in ("add", "subtract", "multiply", "divide"):
            self.pairs.add(tuple(sorted(tensor.shape for tensor in tensors)))

    def _identity(self, tensor: "GraphNode") -> Any:
        if tensor.made > self._begun:
            return self._numbers.setdefault(tensor.made, len(self._numbers))
        if tensor.requires_grad:
            self.trainable.add(tensor)
        return tensor.made, tensor.requires_grad


@contextmanager
def transcribing() -> Iterator[Transcript]:
    """Take notes of all that tensors do inside the block, in this thread, and then undo every `assign`."""
    transcript = Transcript()
    token = open_transcript.set(transcript)
    try:
        yield transcript
    finally:
        open_transcript.reset(token)
        for tensor, values in reversed(transcript.overwritten):
            tensor.backend.assign(tensor.array, tensor.backend.from_numpy(values))


def note_transfer() -> None:
    if (transcript := open_transcript.get()) is not None:
        transcript.touches_host = True
