"""Minibatch training with validation and early stopping."""

import math
import time
from collections.abc import Callable, Iterator
from typing import Any

from nncore import optim
from nncore.autograd import Tensor
from nncore.errors import DivergenceError, InputError
from nncore.nn import Clock, Module
from nncore.nn.training_step import Step
from nncore.training.progress import Epoch, History, Progress, ProgressCallback
from nncore.training.settings import TrainingSettings
from nncore_spec import Array

REPORT_SECONDS = 0.2
BLOW_UP_FACTOR = 1_000
"""A loss this many times the first step's counts as divergence, even while it is finite."""

BatchLoss = Callable[[Array, Step], Tensor]


def fit(
    net: Module,
    batch_loss: BatchLoss,
    examples: int,
    settings: TrainingSettings,
    validate: Callable[[], float] | None = None,
    progress: ProgressCallback | bool = False,
) -> History:
    """Train `net`, and leave it with the weights that had the lowest validation loss.

    `batch_loss` gets the numbers of a minibatch's examples, as a backend array, and the step. A backend
    may record it once and replay it, so it must work on backend arrays only and read nothing back.
    `validate` runs after each epoch. `progress` is True for a progress bar, or a callback.
    """
    if progress is True:
        from nncore.training.progress_bar import progress_bar

        with progress_bar() as show:
            return fit(net, batch_loss, examples, settings, validate, show)
    if examples < 1:
        raise InputError("there are no examples to train on")

    run = _Run(net, batch_loss, examples, settings, progress or (lambda _: None))
    epochs: list[Epoch] = []
    best_loss, best_weights, waited = math.inf, None, 0
    for end in _epoch_ends(examples, run.batch_size, run.steps):
        training_loss = run.advance_to(end)
        loss = None if validate is None else run.require_sane(validate())
        epochs.append(Epoch(end, end * run.batch_size / examples, training_loss, loss))
        run.report(epochs[-1])
        if loss is None:
            continue
        if loss < best_loss:
            best_loss, best_weights, waited = loss, None, 0
            if end < run.steps:
                best_weights = net.weights()
        elif (waited := waited + 1) == settings.patience:
            break
    if best_weights is not None:
        net.load_weights(best_weights)
    for tensor in net.parameters():  # No loss has yet been computed from the last update.
        run.require_sane(tensor.detach().sum().item() * 0)
    return History(tuple(epochs))


def _epoch_ends(examples: int, batch_size: int, steps: int) -> Iterator[int]:
    """The step at which each epoch ends. A batch that straddles two epochs counts for the first."""
    epoch, end = 0, 0
    while end < steps:
        epoch += 1
        end = min(steps, -(-epoch * examples // batch_size))
        yield end


def _optimiser(net: Module, settings: TrainingSettings, steps: int) -> optim.Optimiser:
    warmup = min(settings.warmup_steps, steps // 10)
    rates = optim.schedule(settings.learning_rate, steps, settings.schedule, warmup)
    shared: dict[str, Any] = {"weight_decay": settings.weight_decay, "clip": settings.clip}
    if settings.optimiser == "sgd":
        return optim.SGD(net.parameters(), rates, momentum=settings.momentum, **shared)
    betas, sparse = (settings.momentum, settings.beta2), settings.optimiser == "sparse-adamw"
    return optim.AdamW(net.parameters(), rates, betas=betas, sparse=sparse, **shared)


class _Run:
    """The recorded training step, run in bursts between which the host looks at the loss."""

    def __init__(
        self,
        net: Module,
        batch_loss: BatchLoss,
        examples: int,
        settings: TrainingSettings,
        progress: ProgressCallback,
    ) -> None:
        batch_size, steps = settings.plan(examples)
        optimiser = _optimiser(net, settings, steps)
        ops = optimiser.backend
        clock = Clock(settings.seed, settings.precision, ops)
        loss_sum = ops.full((), 0, "float64")

        def train_step() -> None:
            with clock.step() as step:
                batch = ops.shuffled_batch(examples, batch_size, step.clock, step.new_stream())
                loss = batch_loss(batch, step)
            loss.backward()
            optimiser.step()
            ops.accumulate(loss_sum, ops.cast(loss.array, "float64"))

        self.batch_size, self.steps, self.step = batch_size, steps, 0
        self._replay, self._loss_sum = ops.record(train_step), Tensor.wrap(ops, loss_sum)
        self._progress, self._learning_rate = progress, settings.learning_rate
        self._burst, self._total, self._recent_loss, self._loss_limit = 1, 0.0, 0.0, math.inf

    def advance_to(self, end: int) -> float:
        """Train up to step `end`, and return the mean loss on the way."""
        first_step, first_total = self.step, self._total
        while self.step < end:
            count, started = min(self._burst, end - self.step), time.perf_counter()
            self._replay(count)
            total = self._loss_sum.item()
            steps_per_second = count / max(time.perf_counter() - started, 1e-6)
            self._burst = max(1, int(steps_per_second * REPORT_SECONDS))
            self._recent_loss, self._total = (total - self._total) / count, total
            if self.step == 0:
                self._loss_limit = BLOW_UP_FACTOR * max(1, total)
            self.step += count
            self.require_sane(self._recent_loss)
            if self.step < end:
                self.report()
        return (self._total - first_total) / (end - first_step)

    def report(self, finished: Epoch | None = None) -> None:
        self._progress(Progress(self.step, self.steps, self.batch_size, self._recent_loss, finished))

    def require_sane(self, loss: float) -> float:
        if not (math.isfinite(loss) and loss < self._loss_limit):
            raise DivergenceError(
                f"training diverged by step {self.step:,}: the loss reached {loss:.3g}; "
                f"try a learning rate below {self._learning_rate:g}"
            )
        return loss
