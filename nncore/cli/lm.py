"""`nncore lm`: train and use language models."""

import sys
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import Annotated, Any

import typer

from nncore.cli.options import (
    BackendOption,
    EncodingOption,
    JsonOption,
    ModelArgument,
    OutputOption,
    QuietOption,
    TextArgument,
    ThreadsOption,
    chosen_backend,
    with_settings,
)
from nncore.cli.output import print_facts, printable, say
from nncore.errors import ModelFileError
from nncore.lm.generation import GenerationSettings
from nncore.lm.model import LanguageModel
from nncore.lm.presets import Preset
from nncore.lm.settings import LanguageModelSettings
from nncore.model import load
from nncore.model_file import check_output

app = typer.Typer(help="Train and use language models.", no_args_is_help=True)


def load_language_model(path: Path, backend: str | None, threads: int | None) -> LanguageModel:
    model = load(path, chosen_backend(backend, threads))
    if not isinstance(model, LanguageModel):
        raise ModelFileError(f"{path} holds a {model.kind}, not a language model")
    return model


@app.command()
@with_settings(LanguageModelSettings, "Settings (each overrides the preset)")
def train(
    corpus: Annotated[
        Path, typer.Argument(metavar="CORPUS", help="Text with one sentence on each line; - is stdin.")
    ],
    output: OutputOption,
    valid: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Validation text. Default: lines held out of the corpus."),
    ] = None,
    preset: Annotated[Preset, typer.Option(help="The net and the recipe to start from.")] = "default",
    encoding: EncodingOption = "utf-8",
    backend: BackendOption = None,
    threads: ThreadsOption = None,
    quiet: QuietOption = False,
    **settings: Any,
) -> None:
    """Train a neural n-gram model."""
    check_output(output, [corpus, valid])
    chosen = chosen_backend(backend, threads)
    model = LanguageModel.train(
        corpus, valid, preset=preset, encoding=encoding, backend=chosen, progress=not quiet, **settings
    )
    model.save(output)
    if not quiet:
        facts = model.describe()
        summary = f"wrote {output}: {facts['vocabulary']:,} words, {facts['parameters']:,} parameters"
        if facts["validation_perplexity"] is not None:
            summary += f", validation perplexity {facts['validation_perplexity']:.1f}"
        say(f"{summary}, trained on {chosen.name}")


@app.command("eval")
def evaluate(
    model: ModelArgument,
    file: TextArgument,
    as_json: JsonOption = False,
    encoding: EncodingOption = "utf-8",
    backend: BackendOption = None,
    threads: ThreadsOption = None,
) -> None:
    """Print the perplexity of a text."""
    print_facts(
        asdict(load_language_model(model, backend, threads).evaluate(file, encoding=encoding)), as_json
    )


@app.command()
def score(
    model: ModelArgument,
    file: TextArgument,
    encoding: EncodingOption = "utf-8",
    backend: BackendOption = None,
    threads: ThreadsOption = None,
) -> None:
    """For each line, print its log probability, tokens, unknown words and perplexity, separated by tabs."""
    scores = load_language_model(model, backend, threads).scores(file, encoding=encoding)
    sys.stdout.writelines(f"{s.log_prob:.4f}\t{s.tokens}\t{s.oov}\t{s.perplexity:.4f}\n" for s in scores)


@app.command("next")
def next_words(
    model: ModelArgument,
    text: Annotated[str, typer.Argument(metavar="[TEXT]", help="The start of a sentence.")] = "",
    k: Annotated[int, typer.Option("-k", min=1, help="How many words to print.")] = 5,
    backend: BackendOption = None,
    threads: ThreadsOption = None,
) -> None:
    """Print the likeliest next words, each with its probability."""
    for word, probability in load_language_model(model, backend, threads).next_words(text, k):
        print(f"{printable(word)}\t{probability:.6g}")


@app.command()
@with_settings(GenerationSettings, "Sampling", show_defaults=True)
def generate(
    model: ModelArgument,
    prompt: Annotated[str, typer.Option(help="How each sentence begins.")] = "",
    count: Annotated[int, typer.Option("--count", "-n", min=1, help="How many sentences to print.")] = 1,
    backend: BackendOption = None,
    threads: ThreadsOption = None,
    **settings: Any,
) -> None:
    """Print sentences drawn from the model."""
    for sentence in islice(load_language_model(model, backend, threads).sentences(prompt, **settings), count):
        print(printable(sentence))
