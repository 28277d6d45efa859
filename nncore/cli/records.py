"""What the commands that read and write records share: their arguments, progress and final counts."""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer
import xxhash

from nncore.cli.options import MpiOption, QuietOption
from nncore.cli.output import printable, say
from nncore.io.fields import Field
from nncore.io.jobs import Counts, Work, write_answers
from nncore.io.messages import message_stream
from nncore.io.outputs import print_text
from nncore.io.ranks import joined_ranks
from nncore.io.shards import state_of
from nncore.io.sources import Data, Source, sources_of

LONG_SECONDS = 2.0
"""A shorter run shows no progress."""
HASHED_BYTES = 1 << 20
NO_EFFECT_ON_OUTPUTS = {"data", "output", "resume", "quiet", "mpi", "threads", "backend", "on_error"}

DataArgument = Annotated[
    list[Path],
    typer.Argument(
        metavar="DATA...", help="Files or folders of lines, JSON, CSV, TSV or Parquet; - is standard input."
    ),
]
PrefixOption = Annotated[str, typer.Option(help="Put this before the name of each field that is added.")]


@dataclass(frozen=True)
class Destination:
    """Where records go."""

    context: typer.Context
    output: Annotated[
        str | None,
        typer.Option(
            "--output",
            "-o",
            metavar="OUT",
            help="A file, whose name gives its format, or a folder/ with an output for each input.",
        ),
    ] = None
    resume: Annotated[bool, typer.Option("--resume", help="Skip the shards that OUT has finished.")] = False
    mpi: MpiOption = None
    quiet: QuietOption = False

    def write(
        self,
        work: Work,
        data: Data,
        fields: Sequence[Field] = (),
        *,
        models: Sequence[Path],
        as_json: bool = False,
        printed_as: str | None = None,
        jointly: bool = False,
    ) -> Counts:
        """`write_answers`, on all the ranks of an MPI job. It returns their counts together.

        `jointly` says that each output depends on all the data, so that none outlasts a change in any.
        """
        started, sources = time.monotonic(), sources_of(data)
        with (
            joined_ranks(self.mpi) as ranks,
            _progress(not self.quiet and ranks.rank == 0, self.output) as progress,
        ):
            ranks.require_same([self.output, *(source.name for source in sources)], "inputs or output")
            counts = write_answers(
                work,
                sources,
                self.output,
                fields,
                as_json=as_json,
                printed_as=printed_as,
                resume=self.resume,
                part=(ranks.rank, ranks.size),
                inputs=models,
                identity=lambda: self._identity(models, sources if jointly else []),
                progress=progress,
                emit=_print_safely if sys.stdout.isatty() else print_text,
            )
            counts = sum(ranks.all_gather(counts), Counts())
        is_long = time.monotonic() - started > LONG_SECONDS
        if not self.quiet and ranks.rank == 0 and (self.output or is_long or counts.kept < counts.read):
            say(_summary(counts))
        return counts

    def _identity(self, models: Sequence[Path], sources: Sequence[Source]) -> str:
        """The command, its options, its models' contents, and the state of these sources."""
        paths = {str(model) for model in models}
        options = {
            name: value
            for name, value in self.context.params.items()
            if name not in NO_EFFECT_ON_OUTPUTS and str(value) not in paths
        }
        states = [state_of(source.path) for source in sources if source.path is not None]
        return repr((self.context.info_name, sorted(options.items()), *map(_fingerprint, models), states))


def _fingerprint(model: Path) -> tuple[int, str]:
    """A model may have gigabytes, and its two ends tell it from another."""
    size = model.stat().st_size
    with model.open("rb") as file:
        start = file.read(HASHED_BYTES)
        file.seek(max(0, size - HASHED_BYTES))
        return size, xxhash.xxh3_64_hexdigest(start + file.read())


def _print_safely(text: str) -> None:
    """Control characters in a record could steer the terminal."""
    print_text("\n".join("\t".join(map(printable, line.split("\t"))) for line in text.split("\n")))


def _summary(counts: Counts) -> str:
    """
    >>> _summary(Counts(read=2000, kept=1500, skipped=1, shards=3, resumed=17))
    'read 2,000, kept 1,500, dropped 499, skipped 1; 17 of 20 shards were finished before'
    """
    summary = f"read {counts.read:,}, kept {counts.kept:,}"
    if dropped := counts.read - counts.kept - counts.skipped:
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in counts.dropped.most_common() if count)
        summary += f", dropped {dropped:,}" + f" ({reasons})" * bool(reasons)
    summary += f", skipped {counts.skipped:,}"
    if counts.resumed:
        summary += f"; {counts.resumed:,} of {counts.resumed + counts.shards:,} shards were finished before"
    return summary


@contextmanager
def _progress(is_wanted: bool, output: str | None) -> Iterator[Callable[[Counts, int], None] | None]:
    """A line on the terminal that comes once a run is long, unless the records go there too."""
    if not (is_wanted and sys.stderr.isatty()) or (output is None and sys.stdout.isatty()):
        yield None
        return
    started = time.monotonic()
    status: Any = None

    def show(counts: Counts, sources: int) -> None:
        nonlocal status
        if (seconds := time.monotonic() - started) < LONG_SECONDS:
            return
        if status is None:
            from rich.console import Console  # A short run starts faster without it.
            from rich.live import Live

            console = Console(file=message_stream(), highlight=False)
            status = stack.enter_context(Live(console=console, transient=True, redirect_stdout=False))
        shard = f"shard {counts.shards + 1:,} of {sources:,}: " * (sources > 1)
        status.update(
            f"{shard}read {counts.read:,}, kept {counts.kept:,}, {counts.read / seconds:,.0f} a second"
        )

    with ExitStack() as stack:
        yield show
