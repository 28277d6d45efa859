"""What every `train` command does around the training itself."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Protocol, TypeVar

import typer

from nncore import plots, training
from nncore.cli.options import BackendOption, QuietOption, ThreadsOption, chosen_backend
from nncore.cli.output import INTERRUPTED, say
from nncore.errors import DivergenceError, InputError
from nncore.io.atomic import PathLike, check_output
from nncore.registry import use_backend
from nncore.training.jobs import CHECKPOINT_SECONDS
from nncore_jit.threads import thread_count


class Trained(Protocol):
    @property
    def history(self) -> training.History: ...

    def save(self, path: PathLike) -> None: ...


AnyModel = TypeVar("AnyModel", bound=Trained)

RANK_COUNT_VARIABLES = ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE")
"""Where the `mpiexec` of MPICH and of Open MPI say how many ranks they started."""


@dataclass(frozen=True)
class Run:
    """The options of every `train` command that have no effect on the model."""

    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw the learning curve: .png, .svg or .pdf.")
    ] = None
    resume: Annotated[
        bool, typer.Option("--resume", help="Go on from MODEL.checkpoint, if there is one.")
    ] = False
    checkpoint_seconds: Annotated[
        float, typer.Option(min=0, help="Seconds between two writes of MODEL.checkpoint.")
    ] = CHECKPOINT_SECONDS
    backend: BackendOption = None
    threads: ThreadsOption = None
    quiet: QuietOption = False

    def train_and_save(
        self, train: Callable[[], AnyModel], output: Path, inputs: Sequence[Path | None]
    ) -> AnyModel:
        """Call `train` with checkpoints, on all ranks if `mpiexec` started this, and save the model once.

        Only the process that saved a finished model returns. The others exit.
        """
        checkpoint, partial = (Path(f"{output}.{ending}") for ending in ("checkpoint", "partial"))
        mpi = any(os.environ.get(name, "1") != "1" for name in RANK_COUNT_VARIABLES)
        with training.job(
            checkpoint, resume=self.resume, checkpoint_seconds=self.checkpoint_seconds, mpi=mpi
        ) as job:
            job.keeps_best_on_failure = True
            if mpi and Path("-") in inputs:
                raise InputError("only one MPI rank gets standard input; give a file that all can read")
            if job.is_leader:
                plots.check_plot(self.plot, [*inputs, output])
                for path in (output, checkpoint, partial):
                    check_output(path, inputs)
            with use_backend(chosen_backend(self.backend, self._threads(job.process_group.local_size))):
                model = train()
            if job.is_leader:
                model.save(partial if job.interrupted or job.divergence else output)
                if job.divergence:
                    raise DivergenceError(f"{job.divergence}; the best model before that is in {partial}")
        if job.is_leader and job.interrupted:
            advice = "; --resume goes on from here" if checkpoint.exists() else ""
            say(f"interrupted: the best model so far is in {partial}, and {output} is untouched{advice}")
        if job.interrupted or not job.is_leader:
            raise typer.Exit(INTERRUPTED if job.interrupted else 0)
        if self.plot is not None:
            plots.learning_curve(model.history, self.plot)
        return model

    def _threads(self, local_size: int) -> int | None:
        """Ranks on one machine share its cores."""
        if self.threads is None and local_size > 1:
            return max(1, min(thread_count(), (os.cpu_count() or 1) // local_size))
        return self.threads
