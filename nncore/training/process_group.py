"""The processes that train one model together. Each works on its own part of every minibatch."""

from collections.abc import Sequence

from nncore.autograd import Tensor
from nncore.io.ranks import Ranks
from nncore.nn import Module


class ProcessGroup(Ranks):
    """A group of one process, which has nothing to exchange. `MpiProcessGroup` has several."""

    bytes_sent = 0
    """The size of the gradients that this process has handed to the others."""

    def shard(self, batch_size: int) -> range:
        """This process's rows of a minibatch."""
        return range(batch_size * self.rank // self.size, batch_size * (self.rank + 1) // self.size)

    def broadcast(self, net: Module) -> None:
        """Give every process the first one's weights."""

    def all_reduce(self, parameters: Sequence[Tensor], loss: Tensor, weight: float) -> Tensor:
        """Replace each gradient by Σ weight·gradient over the processes, and return Σ weight·loss."""
        return loss
