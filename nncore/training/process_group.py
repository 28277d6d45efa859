"""The processes that train one model together. Each works on its own part of every minibatch."""

from collections.abc import Sequence
from typing import TypeVar

from nncore.autograd import Tensor
from nncore.nn import Module

T = TypeVar("T")


class ProcessGroup:
    """A group of one process, which has nothing to exchange. `MpiProcessGroup` has several."""

    rank, size = 0, 1
    local_size = 1
    """How many of the processes, this one included, run on this machine."""
    bytes_sent = 0
    """The size of the gradients that this process has handed to the others."""

    def shard(self, batch_size: int) -> range:
        """This process's rows of a minibatch."""
        return range(batch_size * self.rank // self.size, batch_size * (self.rank + 1) // self.size)

    def all_gather(self, value: T) -> list[T]:
        """Every process's value, in order of rank."""
        return [value]

    def broadcast(self, net: Module) -> None:
        """Give every process the first one's weights."""

    def all_reduce(self, parameters: Sequence[Tensor], loss: Tensor, weight: float) -> Tensor:
        """Replace each gradient by Σ weight·gradient over the processes, and return Σ weight·loss."""
        return loss

    def abort(self, error: BaseException) -> None:
        """End the other processes, which would wait for this one for ever."""
