"""`nncore lm count`, `lm convert` and `lm mix`."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from nncore.cli.groups import Hardware, with_groups
from nncore.cli.lm_options import (
    DocumentOption,
    SentencePieceOption,
    VocabularyOption,
    say_held_out,
    say_tokenizer,
)
from nncore.cli.options import OutputOption, QuietOption, ThreadsOption, number_list, with_settings
from nncore.cli.output import say
from nncore.cli.records import DataArgument
from nncore.errors import SettingError
from nncore.io.atomic import reserved
from nncore.io.blocks import TextColumn
from nncore.io.kinds import FileKind
from nncore.io.sources import paths_in
from nncore.lm.count.arpa import has_arpa_name, is_ngram_file, refuse_arpa_name
from nncore.lm.count.model import CountModel
from nncore.lm.count.settings import CountSettings
from nncore.lm.mixture import MixedModel
from nncore.lm.model import LanguageModel
from nncore_jit.threads import set_threads

NO_COMPUTING = "numpy"
"""The backend for a model that is opened only to be looked at, since it starts fastest."""

CountOutputOption = Annotated[
    Path,
    typer.Option(
        "--output", "-o", metavar="MODEL", help="Where to write. A name in .arpa or .arpa.gz gives ARPA."
    ),
]


@with_settings(TextColumn, "Reading")
@with_settings(CountSettings, "Settings", show_defaults=True)
@with_groups
def count(
    data: DataArgument,
    output: CountOutputOption,
    like: Annotated[
        Path | None, typer.Option(metavar="MODEL", help="Use this model's tokenizer and vocabulary.")
    ] = None,
    vocabulary: VocabularyOption = None,
    sentencepiece: SentencePieceOption = None,
    *,
    threads: ThreadsOption = None,
    quiet: QuietOption = False,
    **settings: Any,
) -> None:
    """Estimate a Kneser-Ney n-gram model, as KenLM's lmplz does."""
    with reserved(output, _kind_of(output), paths_in(data, like, vocabulary, sentencepiece)):
        set_threads(threads)
        model = CountModel.estimate(
            data,
            like=None if like is None else LanguageModel.load(like, NO_COMPUTING),
            vocabulary=vocabulary,
            sentencepiece=sentencepiece,
            for_arpa=has_arpa_name(output),
            **settings,
        )
        if not (quiet or has_arpa_name(output)):
            say_tokenizer(model, settings, like, sentencepiece)
            say_held_out(model)
        _write(model, output, quiet)


def convert(
    model: Annotated[
        Path, typer.Argument(metavar="MODEL", help="A count model, or an ARPA file; - is stdin.")
    ],
    output: CountOutputOption,
    tokenizer: Annotated[
        Literal["whitespace", "words", "chars"] | None,
        typer.Option(help="How the text behind an ARPA file was split. Default: whitespace."),
    ] = None,
    lowercase: Annotated[
        bool, typer.Option("--lowercase", help="The text behind an ARPA file was lower-cased.")
    ] = False,
    sentencepiece: SentencePieceOption = None,
    threads: ThreadsOption = None,
    quiet: QuietOption = False,
) -> None:
    """Write a count model as ARPA, or an ARPA file as a model file, which loads much faster."""
    with reserved(output, _kind_of(output), [model, sentencepiece]):
        set_threads(threads)
        options = {"tokenizer": tokenizer, "lowercase": lowercase, "sentencepiece": sentencepiece}
        given: dict[str, Any] = {name: value for name, value in options.items() if value}
        if is_ngram_file(model) or not model.is_file():  # Only ARPA can come through a pipe.
            _write(CountModel.from_arpa(model, **given), output, quiet)
            return
        loaded = CountModel.load(model, NO_COMPUTING)
        if given:
            raise SettingError(f"{model} has a tokenizer of its own; --{next(iter(given))} is for ARPA files")
        _write(loaded, output, quiet)


@with_settings(TextColumn, "Reading")
@with_groups
def mix(
    models: Annotated[
        list[Path], typer.Argument(metavar="MODEL...", help="Two or more language models or ARPA files.")
    ],
    output: OutputOption,
    valid: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Fit the weights on this text, which no model has seen."),
    ] = None,
    weights: Annotated[
        str | None, typer.Option(metavar="W,W...", help="A weight for each model, instead of --valid.")
    ] = None,
    document: DocumentOption = False,
    *,
    hardware: Hardware,
    quiet: QuietOption = False,
    **reading: Any,
) -> None:
    """Mix language models, such as a neural and a count model, into one."""
    if (valid is None) == (weights is None):
        raise SettingError("give either --valid, to fit the weights on, or --weights")
    refuse_arpa_name(output, "a mixture")
    with reserved(output, FileKind.LANGUAGE_MODEL, paths_in(models, valid)):
        parts = [LanguageModel.load(path, hardware.chosen()) for path in models]
        if valid is None:
            mixture = MixedModel(parts, number_list("weights", weights or "", float))
        else:
            mixture = MixedModel.fit(parts, valid, document=document, **reading)
        mixture.save(output)
    if not quiet:
        summary = " + ".join(
            f"{weight:.3f} {path}" for weight, path in zip(mixture.weights, models, strict=True)
        )
        if mixture.validation_perplexity is not None:
            summary += f", validation perplexity {mixture.validation_perplexity:.1f}"
        say_held_out(mixture)
        say(f"wrote {output}: {summary}")


def _kind_of(output: Path) -> FileKind:
    return FileKind.ARPA if has_arpa_name(output) else FileKind.LANGUAGE_MODEL


def _write(model: CountModel, output: Path, quiet: bool) -> None:
    model.save(output)
    if not quiet:
        sizes = model.trie.sizes
        say(f"wrote {output}: order {len(sizes)}, {sizes[0]:,} words, {sum(sizes):,} n-grams")
