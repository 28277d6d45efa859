"""Options that several `nncore lm` commands share."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from nncore.cli.groups import Hardware
from nncore.cli.output import say
from nncore.lm.model import LanguageModel
from nncore.text.tokenizer_choice import REASONS

VocabularyOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="A fixed vocabulary, with one word on each line.")
]
SentencePieceOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Split text with this SentencePiece model.")
]
CleanTextOption = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Clean text, new to the model, in place of its held-out records."),
]
DocumentOption = Annotated[
    bool, typer.Option("--document", help="Read the file as one document, for a model trained that way.")
]


def load_model(path: Path, hardware: Hardware) -> LanguageModel:
    """A command does one job, so it does not wait for the kernels of others to compile."""
    return LanguageModel.load(path, hardware.chosen()).without_warm_up()


def say_tokenizer(model: LanguageModel, settings: Mapping[str, Any], *implying: Path | None) -> None:
    """Say what `auto` chose, unless the `settings` or one of the files `implying` a tokenizer decided."""
    if settings.get("tokenizer", "auto") == "auto" and not any(implying):
        say(f"tokenizer: {model.tokenizer.kind}, as {REASONS[model.tokenizer.kind]}")


def say_held_out(model: LanguageModel) -> None:
    """Show the scale of the perplexities that `score` and `filter` give."""
    if model.calibration is not None:
        facts = model.calibration.describe()
        percentiles = ", ".join(f"{name} {value:,.1f}" for name, value in facts["perplexity"].items())
        say(f"perplexity of {facts['records']:,} held-out records, as filter sees it: {percentiles}")
