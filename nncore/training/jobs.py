"""The `job` block, which gives any model's training checkpoints, MPI ranks and a clean stop at Ctrl-C."""

import logging
import signal
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

from nncore.errors import DivergenceError, SettingError
from nncore.io.atomic import PathLike, reserved
from nncore.io.kinds import FileKind
from nncore.registry import get_backend
from nncore.training.checkpoint import REVISION, require_same_settings, stored_run
from nncore.training.mpi import MpiProcessGroup
from nncore.training.process_group import ProcessGroup
from nncore.training.settings import TrainingSettings

log = logging.getLogger(__name__)

CHECKPOINT_SECONDS = 60.0

AnySettings = TypeVar("AnySettings", bound=TrainingSettings)


@dataclass
class Job:
    """What the training loop needs to know about the `job` block that it runs in."""

    checkpoint: Path | None = None
    checkpoint_seconds: float = CHECKPOINT_SECONDS
    process_group: ProcessGroup = field(default_factory=ProcessGroup)
    keeps_best_on_failure: bool = False
    """Whether training returns its best weights after Ctrl-C, SIGTERM or divergence, and does not raise."""
    stop_requested: bool = False
    """Set this, and training soon ends as it normally would, with the best weights so far."""
    interrupted: bool = False
    """Whether `stop_requested` ended training before its last step."""
    divergence: DivergenceError | None = None
    """The divergence that ended training, if `keeps_best_on_failure` kept it from being raised."""
    revision: int = REVISION
    """A resumed run keeps the `REVISION` that began it, in its later checkpoints too."""
    resumed_settings: dict[str, Any] = field(default_factory=dict)
    """The settings in the checkpoint that the run goes on from, if any."""

    @property
    def is_leader(self) -> bool:
        """Whether this is the one process that reports and writes."""
        return self.process_group.rank == 0

    @contextmanager
    def stopping_at_signals(self) -> Iterator[None]:
        """Let the first Ctrl-C or SIGTERM request a stop, between two steps. The next acts as usual."""

        def restore() -> None:
            for number, handler in usual.items():
                signal.signal(number, handler)

        def ask_to_stop(*_: object) -> None:
            self.stop_requested = True
            restore()
            if self.is_leader:
                log.warning("stopping to keep the best model so far; interrupt again to quit without it")

        usual = {number: signal.signal(number, ask_to_stop) for number in (signal.SIGINT, signal.SIGTERM)}
        try:
            yield
        finally:
            restore()


_current: ContextVar[Job | None] = ContextVar("job", default=None)


def current_job() -> Job:
    return _current.get() or Job()


@contextmanager
def job(
    checkpoint: PathLike | None = None,
    *,
    resume: bool = False,
    checkpoint_seconds: float = CHECKPOINT_SECONDS,
    mpi: bool = False,
) -> Iterator[Job]:
    """Train one model inside this block, with checkpoints or on all MPI ranks, and save it there too.

    With `resume`, training goes on from the checkpoint if there is one. The checkpoint is deleted when the
    block ends well. With `mpi`, an error on one rank ends them all.
    """
    group = MpiProcessGroup() if mpi else ProcessGroup()
    running = Job(None if checkpoint is None else Path(checkpoint), checkpoint_seconds, group)
    path = running.checkpoint if running.is_leader else None
    with group.ending_together(), ExitStack() as stack:
        stack.callback(_current.reset, _current.set(running))
        if path is not None:
            stack.enter_context(reserved(path, FileKind.MODEL))
            if path.exists() and not resume:
                raise SettingError(
                    f"{path} holds an unfinished run; go on with --resume, or delete that file"
                )
            if resume and not path.exists():
                log.warning("there is no %s, so training starts from the beginning", path)
        if running.checkpoint is not None and running.checkpoint.exists():
            stored = stored_run(running.checkpoint)
            running.revision, running.resumed_settings = stored["revision"], stored["settings"]
        try:
            yield running
        except DivergenceError:
            if path is not None:
                path.unlink(missing_ok=True)  # Resuming would only diverge again.
            raise
        if path is not None and not running.interrupted:
            path.unlink(missing_ok=True)


def with_resolved_precision(settings: AnySettings) -> AnySettings:
    """Replace a precision of `auto` by that of the run being resumed, or else by the backend's choice."""
    if settings.precision == "auto" and (stored := current_job().resumed_settings):
        return replace(settings, precision=stored["precision"])
    return replace(settings, precision=get_backend().resolve_precision(settings.precision))


def outdated_recipe(defaults: TrainingSettings, changes: Mapping[str, Any], since: int) -> dict[str, Any]:
    """All settings of the run being resumed, if this model's presets have changed: in revision `since`.

    Such a checkpoint may lack some of today's settings. `defaults` has the values that mean what it did, and
    the user's `changes` must agree with them.
    """
    running, values = current_job(), asdict(defaults)
    stored = running.resumed_settings
    if running.checkpoint is None or running.revision >= since or not stored.keys() <= values.keys():
        return {}
    added = {name: value for name, value in values.items() if name not in stored}
    require_same_settings(running.checkpoint, added, {**added, **changes})
    return added | stored
