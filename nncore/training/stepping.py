"""One training step: draw a minibatch, go forward, backpropagate, and update."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, TypeAlias

from nncore import optim
from nncore.autograd import Tensor
from nncore.errors import SettingError
from nncore.nn import Clock, Module
from nncore.nn.training_step import Step
from nncore.training.checkpoint import State
from nncore.training.settings import TrainingSettings
from nncore.training.team import Team
from nncore_spec import Array

BatchLoss: TypeAlias = Callable[[Array, Step], Tensor]


def make_optimiser(net: Module, settings: TrainingSettings, steps: int) -> optim.Optimiser:
    warmup = min(settings.warmup_steps, steps // 10)
    rates = optim.schedule(settings.learning_rate, steps, settings.schedule, warmup)
    shared: dict[str, Any] = {"weight_decay": settings.weight_decay, "clip": settings.clip}
    plain = {net.named_weights()[name]: rate for name, rate in settings.plain_rates().items()}
    parameters = [tensor for tensor in net.parameters() if tensor not in plain]
    optimiser: optim.Optimiser
    if settings.optimiser == "sgd":
        optimiser = optim.SGD(parameters, rates, momentum=settings.momentum, **shared)
    else:
        betas, sparse = (settings.momentum, settings.beta2), settings.optimiser == "sparse-adamw"
        optimiser = optim.AdamW(parameters, rates, betas=betas, sparse=sparse, **shared)
    for table, rate in plain.items():
        optimiser.add_plain(table, rate)
    return optimiser


def make_stepper(
    batch_loss: BatchLoss,
    examples: int,
    settings: TrainingSettings,
    optimiser: optim.Optimiser,
    team: Team,
    start: State,
    may_replay: Callable[[], bool] = lambda: True,
) -> Callable[[int], float]:
    """A function that takes some steps, and returns the sum of the losses of all steps so far."""
    ops, (batch_size, _) = optimiser.backend, settings.plan(examples)
    if batch_size < team.size:
        raise SettingError(f"a batch of {batch_size} cannot be shared among {team.size} processes")
    own, trained = team.share(batch_size), [*optimiser.parameters, *optimiser.plain]
    optimiser.zero_grad()  # A gradient from an earlier `backward` would be recorded, and added at each step.
    clock = Clock(settings.seed, settings.precision, ops, first_step=start.step)
    loss_sum = ops.full((), start.loss_sum, "float64")

    def train_step(is_replayed: bool) -> None:
        with clock.step(own.start, is_replayed) as step:
            batch = ops.shuffled_batch(examples, batch_size, step.clock, step.new_stream())
            loss = batch_loss(batch if team.size == 1 else ops.slice(batch, 0, own.start, own.stop), step)
        loss.backward(copy_indices=False)
        loss = team.combine(trained, loss, len(own) / batch_size)
        optimiser.step()
        ops.accumulate(loss_sum, ops.cast(ops.reshape(loss.array, ()), "float64"))

    recorded = cache(lambda: ops.record(partial(train_step, is_replayed=True)))

    def take(steps: int) -> float:
        if team.size == 1 and may_replay():  # A replay could not talk to other processes.
            recorded()(steps)
        else:
            for _ in range(steps):
                train_step(is_replayed=False)
        return float(ops.to_numpy(loss_sum))

    return take
