"""What every `train` command does around the training itself."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Protocol, TypeVar

import typer

from nncore import plots, training
from nncore.cli import INTERRUPTED
from nncore.cli.options import BackendOption, QuietOption, ThreadsOption, chosen_backend
from nncore.cli.output import say
from nncore.errors import DivergenceError, InputError
from nncore.model_file import PathLike, check_output
from nncore.registry import use_backend
from nncore.threads import thread_count
from nncore.training.jobs import CHECKPOINT_SECONDS


class Trained(Protocol):
    @property
    def history(self) -> training.History: ...

    def save(self, path: PathLike) -> None: ...


AnyModel = TypeVar("AnyModel", bound=Trained)

RANK_COUNT_VARIABLES = ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE")
"""Where the `mpiexec` of MPICH and of Open MPI say how many ranks they started."""

ResumeOption = Annotated[bool, typer.Option("--resume", help="Go on from MODEL.checkpoint, if there is one.")]
CheckpointOption = Annotated[
    float, typer.Option(min=0, help="Seconds between two writes of MODEL.checkpoint.")
]


def train_and_save(
    train: Callable[[], AnyModel],
    output: Path,
    inputs: Iterable[Path | None],
    *,
    backend: str | None,
    threads: int | None,
    resume: bool,
    checkpoint_seconds: float,
) -> AnyModel:
    """Call `train` with checkpoints, on all ranks if `mpiexec` started this, and save the model once.

    Only the process that saved a finished model returns. The others exit.
    """
    checkpoint, partial = (Path(f"{output}.{ending}") for ending in ("checkpoint", "partial"))
    mpi = any(os.environ.get(name, "1") != "1" for name in RANK_COUNT_VARIABLES)
    with training.job(checkpoint, resume=resume, checkpoint_seconds=checkpoint_seconds, mpi=mpi) as job:
        job.salvages = True
        if job.is_leader:
            sources = list(inputs)
            if mpi and Path("-") in sources:
                raise InputError("only one MPI rank gets standard input; give a file that all can read")
            for path in (output, checkpoint, partial):
                check_output(path, sources)
        if threads is None and job.team.neighbours > 1:
            threads = max(1, min(thread_count(), (os.cpu_count() or 1) // job.team.neighbours))
        with use_backend(chosen_backend(backend, threads)):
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
    return model


@dataclass(frozen=True)
class Run:
    """The options of every `train` command that have no effect on the model."""

    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw the learning curve: .png, .svg or .pdf.")
    ] = None
    resume: ResumeOption = False
    checkpoint_seconds: CheckpointOption = CHECKPOINT_SECONDS
    backend: BackendOption = None
    threads: ThreadsOption = None
    quiet: QuietOption = False

    def train_and_save(
        self, train: Callable[[], AnyModel], output: Path, inputs: Iterable[Path | None]
    ) -> AnyModel:
        sources = list(inputs)
        plots.check_plot(self.plot, [*sources, output])
        model = train_and_save(
            train,
            output,
            sources,
            backend=self.backend,
            threads=self.threads,
            resume=self.resume,
            checkpoint_seconds=self.checkpoint_seconds,
        )
        if self.plot is not None:
            plots.learning_curve(model.history, self.plot)
        return model
