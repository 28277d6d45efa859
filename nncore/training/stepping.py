"""One training step: draw a minibatch, go forward, backpropagate, and update."""

from collections.abc import Callable
from functools import cache, partial
from typing import TypeAlias

from nncore.autograd import Tensor
from nncore.errors import SettingError
from nncore.nn import Clock
from nncore.nn.training_step import Step
from nncore.optim import Optimiser
from nncore.training.process_group import ProcessGroup
from nncore_spec import Array

BatchLossFunction: TypeAlias = Callable[[Array, Step], Tensor]
"""From the int64 (batch,) indices of some examples, and the step, to their mean loss."""

ALONE = ProcessGroup()


def make_stepper(
    batch_loss: BatchLossFunction,
    next_batch: Callable[[Step], Array],
    batch_size: int,
    optimiser: Optimiser,
    clock: Clock,
    processes: ProcessGroup = ALONE,
    loss_so_far: float = 0.0,
    may_replay: Callable[[], bool] = lambda: True,
) -> Callable[[int], float]:
    """A function that takes some steps, and returns the sum of the losses of all steps so far.

    `next_batch` gives the (batch_size,) indices of a step's examples, which the `processes` divide up.
    """
    if batch_size < processes.size:
        raise SettingError(f"a batch of {batch_size} cannot be shared among {processes.size} processes")
    ops, own, is_alone = optimiser.backend, processes.shard(batch_size), processes.size == 1
    optimiser.zero_grad()  # A gradient from an earlier `backward` would be recorded, and added at each step.
    loss_sum = ops.full((), loss_so_far, "float64")

    def train_step(is_replayed: bool) -> None:
        with clock.step(own.start, is_replayed) as step:
            batch = next_batch(step)
            loss = batch_loss(batch if is_alone else ops.slice(batch, 0, own.start, own.stop), step)
        loss.backward(copy_indices=False)
        loss = processes.all_reduce(optimiser.parameters, loss, len(own) / batch_size)
        optimiser.step()
        ops.accumulate(loss_sum, ops.cast(ops.reshape(loss.array, ()), "float64"))

    recorded = cache(lambda: ops.record(partial(train_step, is_replayed=True)))

    def take(steps: int) -> float:
        if is_alone and may_replay():  # A replay could not talk to other processes.
            recorded()(steps)
        else:
            for _ in range(steps):
                train_step(is_replayed=False)
        return float(ops.to_numpy(loss_sum))

    return take
