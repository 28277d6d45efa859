"""`nncore lm`: train and use language models."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from nncore import plots
from nncore.cli import count as counting
from nncore.cli import lm_scoring
from nncore.cli.groups import Hardware, with_groups
from nncore.cli.lm_options import (
    SentencePieceOption,
    VocabularyOption,
    load_model,
    say_held_out,
    say_tokenizer,
)
from nncore.cli.options import JsonOption, ModelArgument, OutputOption, with_settings
from nncore.cli.output import print_facts, printable, say
from nncore.cli.records import DataArgument
from nncore.cli.training import Run
from nncore.io.blocks import Reading, TextColumn
from nncore.io.kinds import FileKind
from nncore.io.sources import name_of, paths_in
from nncore.lm.count.arpa import refuse_arpa_name
from nncore.lm.evaluation import perplexity_report
from nncore.lm.filtering.histogram import PerplexityHistogram
from nncore.lm.generation import GenerationSettings
from nncore.lm.model import LanguageModel
from nncore.lm.neural.presets import Preset
from nncore.lm.neural.settings import LanguageModelSettings

app = typer.Typer(help="Train and use language models.", no_args_is_help=True)


@app.command()
@with_settings(TextColumn, "Reading")
@with_settings(LanguageModelSettings, "Settings (each overrides the preset)", show_defaults=True)
@with_groups
def train(
    data: DataArgument,
    output: OutputOption,
    valid: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Validation text. Default: a part of the corpus."),
    ] = None,
    preset: Annotated[Preset, typer.Option(help="The net and the recipe to start from.")] = "default",
    vocabulary: VocabularyOption = None,
    sentencepiece: SentencePieceOption = None,
    vectors: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Start the embeddings from a word2vec, GloVe or .vec file."),
    ] = None,
    start_from: Annotated[
        Path | None,
        typer.Option(metavar="MODEL", help="Train this model further, keeping its shape and words."),
    ] = None,
    *,
    run: Run,
    **settings: Any,
) -> None:
    """Train a neural n-gram model."""
    refuse_arpa_name(output, "a neural model")
    files = {
        "vocabulary": vocabulary,
        "sentencepiece": sentencepiece,
        "vectors": vectors,
        "start_from": start_from,
    }
    options = {"preset": preset, **files, **settings}
    model = run.train_and_save(
        lambda: LanguageModel.train(data, valid, progress=not run.quiet, **options),
        output,
        FileKind.LANGUAGE_MODEL,
        paths_in(data, valid, *files.values()),
    )
    if not run.quiet:
        say_tokenizer(model, settings, start_from, sentencepiece)
        say_held_out(model)
        facts = model.describe()
        summary = f"wrote {output}: {facts['vocabulary']:,} words, {facts['parameters']:,} parameters"
        if vectors is not None:
            summary += f", {facts['pretrained_words']:,} words started from {vectors}"
        if facts["validation_perplexity"] is not None:
            summary += f", validation perplexity {facts['validation_perplexity']:.1f}"
        elif model.settings.holdout:
            summary += ", too little distinct text to hold any out for validation"
        say(f"{summary}, trained on {model.backend.name}")


@app.command("eval")
@with_settings(Reading, "Reading")
@with_groups
def evaluate(
    model: ModelArgument,
    data: DataArgument,
    as_json: JsonOption = False,
    plot: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Draw the records' perplexities and filter's bound: .png, .svg or .pdf."
        ),
    ] = None,
    *,
    hardware: Hardware,
    **reading: Any,
) -> None:
    """Print the perplexity of a text."""
    with plots.reserved_plot(plot, paths_in(model, data)):
        lm = load_model(model, hardware)
        blocks = lm.scored_blocks(data, Reading(**reading))
        if plot is None:
            report = perplexity_report(blocks, name_of(data))
        else:
            histogram = PerplexityHistogram(lm.tokenizer, lm.vocabulary, lm.calibration)
            report = perplexity_report(map(histogram.add, blocks), name_of(data))
            plots.perplexities(histogram, plot)
    print_facts(asdict(report), as_json)


app.command()(lm_scoring.score)
app.command("filter")(lm_scoring.filter_records)
app.command()(lm_scoring.select)


@app.command("next")
@with_groups
def next_words(
    model: ModelArgument,
    text: Annotated[str, typer.Argument(metavar="TEXT", help="The start of a sentence.")] = "",
    k: Annotated[int, typer.Option("-k", min=1, help="How many words to print.")] = 5,
    *,
    hardware: Hardware,
) -> None:
    """Print the likeliest next words, each with its probability."""
    for word, probability in load_model(model, hardware).next_words(text, k):
        print(f"{printable(word)}\t{probability:.6g}")


@app.command()
@with_settings(GenerationSettings, "Sampling", show_defaults=True)
@with_groups
def generate(
    model: ModelArgument,
    prompt: Annotated[str, typer.Option(help="How each sentence begins.")] = "",
    count: Annotated[int, typer.Option("--count", "-n", min=1, help="How many sentences to print.")] = 1,
    *,
    hardware: Hardware,
    **settings: Any,
) -> None:
    """Print sentences drawn from the model."""
    lm = load_model(model, hardware)
    for sentence in lm.sentences(prompt, count, **settings):
        print(printable(sentence))


for command in (counting.count, counting.mix, counting.convert):
    app.command()(command)
