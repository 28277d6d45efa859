"""What every `train` command does around the training itself."""

import warnings
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Protocol, TypeVar

import typer

from nncore import plots, training
from nncore.cli.options import BackendOption, MpiOption, QuietOption, ThreadsOption, chosen_backend
from nncore.cli.output import INTERRUPTED, say
from nncore.errors import DivergenceError, InputError, NncoreWarning
from nncore.io.atomic import PathLike, reserved
from nncore.io.kinds import FileKind
from nncore.io.ranks import joined_ranks
from nncore.registry import use_backend
from nncore.training.jobs import CHECKPOINT_SECONDS


class Trained(Protocol):
    @property
    def history(self) -> training.History: ...

    def save(self, path: PathLike) -> None: ...


AnyModel = TypeVar("AnyModel", bound=Trained)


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
    mpi: MpiOption = None
    backend: BackendOption = None
    threads: ThreadsOption = None
    quiet: QuietOption = False

    def train_and_save(
        self, train: Callable[[], AnyModel], output: Path, kind: FileKind, inputs: Sequence[Path | None]
    ) -> AnyModel:
        """Call `train` with checkpoints, on all ranks of an MPI job, and save the model once.

        Only the process that saved a finished model returns. The others exit.
        """
        checkpoint, partial = (Path(f"{output}.{ending}") for ending in ("checkpoint", "partial"))
        with joined_ranks(self.mpi) as ranks, ExitStack() as stack:
            ranks.require_same(output, "output path")
            if ranks.size > 1 and Path("-") in inputs:
                raise InputError("only one MPI rank gets standard input; give a file that all can read")
            if ranks.rank == 0:
                for path, held in (output, kind), (partial, kind), (checkpoint, FileKind.MODEL):
                    stack.enter_context(reserved(path, held, inputs))
                stack.enter_context(plots.reserved_plot(self.plot, [*inputs, output]))
            else:  # The first rank gives the same warnings.
                warnings.simplefilter("ignore", NncoreWarning)
            with training.job(
                checkpoint, resume=self.resume, checkpoint_seconds=self.checkpoint_seconds, mpi=ranks.size > 1
            ) as job:
                job.keeps_best_on_failure = True
                with use_backend(chosen_backend(self.backend, self.threads)):
                    model = train()
                if job.is_leader:
                    model.save(partial if job.interrupted or job.divergence else output)
                    if job.divergence:
                        raise DivergenceError(f"{job.divergence}; the best model before that is in {partial}")
            if job.is_leader and job.interrupted:
                advice = "; --resume goes on from here" if checkpoint.exists() else ""
                say(f"interrupted: the best model so far is in {partial}, and {output} is untouched{advice}")
            elif job.is_leader and self.plot is not None:
                plots.learning_curve(model.history, self.plot)
        if job.interrupted or not job.is_leader:
            raise typer.Exit(INTERRUPTED if job.interrupted else 0)
        return model
