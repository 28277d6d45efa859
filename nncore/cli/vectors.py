"""`nncore vectors`: a model's word vectors."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from nncore.cli.options import ModelArgument
from nncore.cli.output import printable
from nncore.errors import ModelFileError, SettingError
from nncore.io.atomic import reserved
from nncore.io.kinds import FileKind
from nncore.io.writing import writing
from nncore.model import load
from nncore.text.tokenizers import Tokenizer
from nncore.text.vectors import Vectors, write_vectors

app = typer.Typer(help="Export and explore a model's word vectors.", no_args_is_help=True)


@app.command()
def export(
    model: ModelArgument,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Default: standard output.")
    ] = None,
    binary: Annotated[bool, typer.Option("--binary", help="Write word2vec's binary form.")] = False,
) -> None:
    """Write the word vectors in word2vec's text format, which is also fastText's .vec."""
    vectors, _ = _load(model)
    if output is not None and str(output) != "-":
        with reserved(output, FileKind.VECTORS, [model]), writing(output, FileKind.VECTORS) as file:
            write_vectors(vectors, file, binary)
    elif not sys.stdout.isatty():
        write_vectors(vectors, sys.stdout.buffer, binary)
    elif binary:
        raise SettingError("binary vectors are not for a terminal; name a file with --output")
    else:
        write_vectors(Vectors(list(map(printable, vectors.words)), vectors.matrix), sys.stdout.buffer)


@app.command()
def nearest(
    model: ModelArgument,
    word: Annotated[str, typer.Argument(metavar="WORD", help="A word of the model's vocabulary.")],
    k: Annotated[int, typer.Option("-k", min=1, help="How many words to print.")] = 10,
) -> None:
    """Print the words whose vectors are nearest, each with its cosine similarity."""
    vectors, tokenizer = _load(model)
    for neighbour, similarity in vectors.nearest(tokenizer.normalise(word).strip(), k):
        print(f"{printable(neighbour)}\t{similarity:.4f}")


def _load(path: Path) -> tuple[Vectors, Tokenizer]:
    model = load(path, "numpy")  # Nothing is computed, so the backend that starts fastest will do.
    if not hasattr(model, "word_vectors"):
        raise ModelFileError(f"{path} holds a {model.kind}, which has no word vectors")
    return model.word_vectors(), getattr(model, "tokenizer", Tokenizer())
