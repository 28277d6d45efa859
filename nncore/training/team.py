"""The processes that train one model together. Each works on its own part of every minibatch."""

from collections.abc import Sequence
from typing import TypeVar

from nncore.autograd import Tensor
from nncore.nn import Module

T = TypeVar("T")


class Team:
    """A process that works alone. `MpiTeam` is the one with company."""

    rank, size = 0, 1
    neighbours = 1
    """How many of the processes, this one included, run on this machine."""
    bytes_sent = 0
    """The size of the gradients that this process has handed to the others."""

    def share(self, batch_size: int) -> range:
        """This process's rows of a minibatch."""
        return range(batch_size * self.rank // self.size, batch_size * (self.rank + 1) // self.size)

    def gather(self, value: T) -> list[T]:
        """Every process's value, in order of rank."""
        return [value]

    def broadcast(self, net: Module) -> None:
        """Give every process the first one's weights."""

    def combine(self, parameters: Sequence[Tensor], loss: Tensor, weight: float) -> Tensor:
        """Replace each gradient by the team's sum of weight·gradient, and return the like sum of the loss."""
        return loss

    def abort(self, error: BaseException) -> None:
        """End the other processes, which would wait for this one for ever."""
