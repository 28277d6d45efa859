"""`nncore tag`: train and use taggers."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from nncore.cli.groups import Hardware, with_groups
from nncore.cli.options import JsonOption, OutputOption, with_settings
from nncore.cli.output import print_facts, print_figures, say
from nncore.cli.records import Destination, PrefixOption
from nncore.cli.training import Run
from nncore.io.kinds import FileKind
from nncore.io.names import listed
from nncore.io.sources import paths_in, sources_of
from nncore.tag.predictions import Predictions
from nncore.tag.settings import DataSettings, TaggerSettings
from nncore.tag.tagger import Tagger

app = typer.Typer(help="Train and use taggers of words and spans.", no_args_is_help=True)

ModelArgument = Annotated[Path, typer.Argument(metavar="MODEL", help="A tagger's model file.")]
DataArgument = Annotated[
    list[Path],
    typer.Argument(
        metavar="DATA...",
        help="Files or folders of CoNLL-U, CoNLL columns, JSON Lines or Parquet; - is stdin.",
    ),
]


@app.command()
@with_settings(DataSettings, "Reading")
@with_settings(TaggerSettings, "Settings", show_defaults=True)
@with_groups
def train(
    data: DataArgument,
    output: OutputOption,
    valid: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Sentences for early stopping and calibration.")
    ] = None,
    *,
    run: Run,
    **settings: Any,
) -> None:
    """Train a tagger of parts of speech, names, chunks or any other tags."""
    tagger = run.train_and_save(
        lambda: Tagger.train(data, valid, progress=not run.quiet, **settings),
        output,
        FileKind.TAGGER,
        paths_in(data, valid),
    )
    if not run.quiet:
        labels, facts = tagger.labels, tagger.describe()
        kind = "tags" if tagger.scheme == "plain" else f"types of span in {tagger.scheme.upper()}"
        say(
            f"wrote {output}: {len(labels):,} {kind} ({listed(labels)}), {facts['training_words']:,} words, "
            f"{facts['parameters']:,} parameters, trained on {tagger.backend.name}"
        )


@app.command("eval")
@with_settings(DataSettings, "Reading")
@with_groups
def evaluate(
    model: ModelArgument,
    data: DataArgument,
    as_json: JsonOption = False,
    *,
    hardware: Hardware,
    **options: Any,
) -> None:
    """Print the accuracy, that of unseen words, and precision, recall and F1 for each type."""
    found = Tagger.load(model, hardware.chosen()).without_warm_up().evaluate(data, **options)
    if as_json:
        print_facts(asdict(found), as_json)
        return
    print_facts({name: v for name, v in vars(found).items() if name != "types" and v is not None}, as_json)
    print_figures(found.types)


@app.command()
@with_settings(DataSettings, "Reading")
@with_groups
def predict(
    model: ModelArgument,
    data: DataArgument,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON Lines, whatever the input.")] = False,
    prefix: PrefixOption = "",
    *,
    destination: Destination,
    hardware: Hardware,
    **options: Any,
) -> None:
    """Write the input with its tags filled in. For raw text, write spans with offsets and confidences."""
    tagger, sources = Tagger.load(model, hardware.chosen()).without_warm_up(), sources_of(data)
    job = Predictions(tagger, sources, DataSettings(**options), prefix, as_json)
    destination.write(
        job.answers, sources, job.fields, models=[model], as_json=as_json, printed_as=job.printed_as
    )
