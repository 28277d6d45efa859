"""Options that several `nncore lm` commands share."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from nncore.cli.groups import Hardware
from nncore.cli.output import say
from nncore.errors import InputError
from nncore.io.blocks import Format, Reading
from nncore.lm.model import LanguageModel

CorpusArgument = Annotated[
    Path, typer.Argument(metavar="CORPUS", help="Text with one sentence on each line; - is stdin.")
]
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


@dataclass(frozen=True)
class TextFormat:
    """The options that say what a file holds."""

    field: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Read JSON Lines, with the text in this field. Default: text."),
    ] = None
    format: Annotated[
        Format, typer.Option(help="auto is jsonl with --field, or for a .jsonl, .ndjson or .json file.")
    ] = "auto"
    encoding: Annotated[str, typer.Option(help="The encoding of the input text.")] = "utf-8"


@dataclass(frozen=True)
class Records(TextFormat):
    """The options for reading a file that is to be scored."""

    document: DocumentOption = False
    on_error: Annotated[
        Literal["stop", "skip"], typer.Option(help="What to do at a record that cannot be read.")
    ] = "stop"

    @contextmanager
    def reading(self) -> Iterator[Reading]:
        """Skipped records are counted, and reported at the end."""
        count, first = 0, ""

        def skip(error: InputError) -> None:
            nonlocal count, first
            count, first = count + 1, first or str(error)

        options: dict[str, Any] = vars(self) | {"on_error": skip if self.on_error == "skip" else None}
        try:
            yield Reading(**options)
        finally:
            if count:
                say(f"skipped {count:,} bad record{'s' * (count > 1)}; for example, {first}")
