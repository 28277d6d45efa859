"""Options that several `nncore lm` commands share."""

from pathlib import Path
from typing import Annotated

import typer

from nncore.cli.groups import Hardware
from nncore.lm.model import LanguageModel

VocabularyOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="A fixed vocabulary, with one word on each line.")
]
SentencePieceOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Split text with this SentencePiece model.")
]
DocumentOption = Annotated[
    bool, typer.Option("--document", help="Read the file as one document, for a model trained that way.")
]


def load_model(path: Path, hardware: Hardware) -> LanguageModel:
    """A command does one job, so it does not wait for the kernels of others to compile."""
    return LanguageModel.load(path, hardware.chosen()).without_warm_up()
