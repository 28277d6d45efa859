"""Minibatch training with validation, early stopping and checkpoints."""

import math
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from typing import Any, NamedTuple

from numpy.typing import NDArray

from nncore.autograd import no_grad
from nncore.errors import DivergenceError, InputError, ModelFileError, warn
from nncore.nn import Clock, Module
from nncore.training.checkpoint import RunState, load_checkpoint, run_identity, save_checkpoint
from nncore.training.jobs import current_job
from nncore.training.progress import Epoch, History, Progress, ProgressCallback
from nncore.training.settings import TrainingSettings
from nncore.training.stepping import BatchLossFunction, make_stepper

REPORT_SECONDS = 0.2
BLOW_UP_FACTOR = 1_000
"""A loss this many times the first step's counts as divergence, even while it is finite."""


class LastStage(NamedTuple):
    """The steps at the end of a run, in which another loss is minimised."""

    share: float
    prepare: Callable[[], None]
    """It runs before the first of them, and may change only the net's weights, which checkpoints hold."""
    make_loss: Callable[[], BatchLossFunction]
    """It runs after that, and again whenever a run resumes in this stage."""


def fit(
    net: Module,
    batch_loss: BatchLossFunction,
    examples: int,
    settings: TrainingSettings,
    validate: Callable[[], float] | None = None,
    progress: ProgressCallback | bool = False,
    data: Iterable[NDArray[Any]] = (),
    pretrained: bool = False,
    may_replay: Callable[[], bool] = lambda: True,
    sane_loss: float = 0.0,
    last_stage: LastStage | None = None,
) -> History:
    """Train `net`, and leave it with the weights that had the lowest validation loss.

    `batch_loss` gets the indices of a minibatch's examples, as a backend array, and the step. A backend
    may record it once and replay it, so it must work on backend arrays only and read nothing back.
    `validate` runs after each epoch. `progress` is True for a progress bar, or a callback. `data` is
    what those functions read; a `job` compares it with that of its checkpoint and of its other ranks.
    If the net is `pretrained`, the weights that it starts with are a candidate for the best too.
    `may_replay` is asked after each report, and while it says no, `batch_loss` runs for every step.
    `sane_loss` is a loss that some batch has before training, and that is therefore no sign of divergence.
    A `last_stage` replaces `batch_loss` for its share of the steps, unless the run stops before them.
    """
    if examples < 1:
        raise InputError("there are no examples to train on")
    job = current_job()
    with ExitStack() as stack:
        if progress is True and job.is_leader:
            from nncore.training.progress_bar import progress_bar

            progress = stack.enter_context(progress_bar())
        report = progress if callable(progress) else None
        run = _FitLoop(
            net, batch_loss, examples, settings, validate, data, report, may_replay, sane_loss, last_stage
        )
        if job.keeps_best_on_failure:
            stack.enter_context(job.stopping_at_signals())
        if pretrained and validate is not None and run.state.step == 0:
            run.close_epoch()
        try:
            for _ in run.state.epochs(net, run.has_epochs_left):
                run.train_epoch()
                run.close_epoch()
        except DivergenceError as error:
            if not (job.keeps_best_on_failure and run.state.best_weights):
                raise
            job.divergence = error
            run.state.restore_best(net)
    job.interrupted = run.is_interrupted and run.state.step < run.steps
    for tensor in net.parameters():  # No loss has yet been computed from the last update.
        run.require_sane(tensor.detach().sum().item() * 0)
    return History(tuple(run.state.history))


class _FitLoop:
    """Takes steps in bursts. Between them it checks the loss, reports progress and writes checkpoints."""

    def __init__(
        self,
        net: Module,
        batch_loss: BatchLossFunction,
        examples: int,
        settings: TrainingSettings,
        validate: Callable[[], float] | None,
        data: Iterable[NDArray[Any]],
        progress: ProgressCallback | None,
        may_replay: Callable[[], bool],
        sane_loss: float,
        last_stage: LastStage | None,
    ) -> None:
        self.net, self.examples, self.settings, self.progress = net, examples, settings, progress
        self.batch_size, self.steps = settings.plan(examples)
        self.job, self.state = current_job(), RunState(settings.patience)
        self.optimiser = settings.make_optimiser(net, self.steps)
        path, processes = self.job.checkpoint, self.job.process_group
        is_compared = path or processes.size > 1
        self.identity = run_identity(net, settings, data, self.job.revision) if is_compared else {}
        if path is not None and path.exists():
            self.state = load_checkpoint(path, self.identity, net, self.optimiser)
        processes.require_same((self.identity, self.state.step), "data, settings or checkpoint")
        processes.broadcast(net)
        self.validate, self.may_replay, self.sane_loss = validate, may_replay, sane_loss
        self.last_stage, self.take = last_stage, self.stepper(batch_loss)
        self.stage_end = self.steps - (round(last_stage.share * self.steps) if last_stage else 0)
        """The step at which `take` must give way to the last stage's, or else the end of the run."""
        if self.state.step > self.stage_end:
            self.enter_last_stage()
        self.burst, self.recent_loss, self.saved_at = 1, math.nan, time.monotonic()
        self.is_interrupted = self.save_failed = False

    def stepper(self, batch_loss: BatchLossFunction) -> Callable[[int], float]:
        ops, settings = self.optimiser.backend, self.settings
        examples, size = self.examples, self.batch_size
        return make_stepper(
            batch_loss,
            lambda step: ops.shuffled_batch(examples, size, step.clock, step.new_stream()),
            size,
            self.optimiser,
            Clock(settings.seed, settings.precision, ops, first_step=self.state.step),
            self.job.process_group,
            self.state.loss_sum,
            self.may_replay,
        )

    def enter_last_stage(self) -> None:
        assert self.last_stage is not None
        if self.state.step == self.stage_end:
            self.last_stage.prepare()
            self.job.process_group.broadcast(self.net)
        self.take, self.stage_end = self.stepper(self.last_stage.make_loss()), self.steps

    def has_epochs_left(self) -> bool:
        return self.state.step < self.steps and not self.is_interrupted

    def train_epoch(self) -> None:
        """Train to the end of the epoch. A batch that straddles two epochs counts for the first."""
        state = self.state
        number = 1 + state.step_at_last_epoch * self.batch_size // self.examples
        end = min(self.steps, -(-number * self.examples // self.batch_size))
        while state.step < end and not self.is_interrupted:
            if state.step == self.stage_end:
                self.enter_last_stage()
            count, started = min(self.burst, min(end, self.stage_end) - state.step), time.perf_counter()
            loss_sum = self.take(count)
            steps_per_second = count / max(time.perf_counter() - started, 1e-6)
            self.recent_loss = (loss_sum - state.loss_sum) / count
            if state.step == 0:
                if not math.isfinite(loss_sum):
                    raise DivergenceError(
                        f"the loss is {loss_sum} before any update; look for a logarithm, a root or a "
                        "quotient that meets 0, and for inputs that need scaling down"
                    )
                state.first_loss = loss_sum
            state.step, state.loss_sum = state.step + count, loss_sum
            self.require_sane(self.recent_loss)

            # All ranks must take equally long bursts, or one would wait for a step that others never take.
            speeds, stops = zip(
                *self.job.process_group.all_gather((steps_per_second, self.job.stop_requested)), strict=True
            )
            self.burst = max(1, int(min(speeds) * REPORT_SECONDS))
            self.is_interrupted = any(stops)
            self.save_if_due()
            if state.step < end:
                self.report(None)

    def close_epoch(self) -> None:
        """Validate, and then record and report the epoch."""
        state, loss = self.state, None
        if self.validate is not None:
            with no_grad():
                loss = self.job.process_group.all_gather(self.require_sane(self.validate()))[0]
            state.update(loss, self.net if self.has_epochs_left() else None)  # The last weights need no copy.
        steps = state.step - state.step_at_last_epoch
        training_loss = (state.loss_sum - state.loss_sum_at_last_epoch) / steps if steps else loss or 0.0
        epoch = Epoch(state.step, state.step * self.batch_size / self.examples, training_loss, loss)
        state.history.append(epoch)
        state.loss_sum_at_last_epoch = state.loss_sum
        self.report(epoch)

    def save_if_due(self) -> None:
        path = self.job.checkpoint
        if path is None or not self.job.is_leader:
            return
        # A run that is stopped before its first checkpoint is too short to be worth leaving one behind.
        if time.monotonic() - self.saved_at >= self.job.checkpoint_seconds or (
            self.is_interrupted and path.exists()
        ):
            try:
                save_checkpoint(path, self.identity, self.state, self.net, self.optimiser)
            except ModelFileError as error:  # The model is a quarter of the size, and may still fit.
                if not self.save_failed:
                    warn(f"{error}; training goes on without a new checkpoint")
                self.save_failed = True
            self.saved_at = time.monotonic()

    def report(self, finished: Epoch | None) -> None:
        if self.progress is not None:
            self.progress(Progress(self.state.step, self.steps, self.batch_size, self.recent_loss, finished))

    def require_sane(self, loss: float) -> float:
        limit = (
            BLOW_UP_FACTOR * max(1, self.sane_loss, self.state.first_loss) if self.state.step else math.inf
        )
        if not (math.isfinite(loss) and loss < limit):
            raise DivergenceError(
                f"training diverged by step {self.state.step:,}: the loss reached {loss:.3g}; "
                f"try a learning rate below {self.settings.learning_rate:g}"
            )
        return loss
