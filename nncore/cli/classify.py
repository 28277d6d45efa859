"""`nncore classify`: train and use classifiers."""

import re
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from nncore import plots
from nncore.classify.annotation import LabelFilter, Ranker
from nncore.classify.classifier import Classifier
from nncore.classify.data.settings import DataSettings
from nncore.classify.prediction_lines import PredictionLines
from nncore.classify.settings import ClassifierSettings
from nncore.classify.text_classifier import TextClassifier
from nncore.cli import classify_reasons
from nncore.cli.classify_options import ModelArgument, load_classifier
from nncore.cli.groups import Hardware, with_groups
from nncore.cli.options import JsonOption, OutputOption, with_settings
from nncore.cli.output import print_facts, print_figures, printable, say
from nncore.cli.records import DataArgument, Destination, PrefixOption
from nncore.cli.training import Run
from nncore.io.batches import Batch
from nncore.io.cells import is_number
from nncore.io.fields import Answer
from nncore.io.kinds import FileKind
from nncore.io.sources import paths_in
from nncore.labels.metrics import Evaluation

app = typer.Typer(help="Train and use classifiers of texts and tables.", no_args_is_help=True)

FORMULA = re.compile("[-+=@].")
COLUMNS_SHOWN = 40

ThresholdOption = Annotated[
    float | None,
    typer.Option(
        metavar="P", help="The least probability of a label. Multi-label default: fitted in training."
    ),
]
AnnotateOption = Annotated[bool, typer.Option("--annotate", help="Add label and probability to each record.")]


@app.command()
@with_settings(DataSettings, "Reading")
@with_settings(ClassifierSettings, "Settings", show_defaults=True)
@with_groups
def train(
    data: DataArgument,
    output: OutputOption,
    valid: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Validation examples. Default: some held out of DATA.")
    ] = None,
    vectors: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Pretrained word vectors: word2vec, GloVe or .vec.")
    ] = None,
    start_from: Annotated[
        Path | None, typer.Option(metavar="MODEL", help="Go on training this classifier, on new examples.")
    ] = None,
    *,
    run: Run,
    **settings: Any,
) -> None:
    """Train a binary, multi-class or multi-label classifier."""
    files = {"vectors": vectors, "start_from": start_from}
    options = {**files, **settings, "progress": not run.quiet}
    model = run.train_and_save(
        lambda: TextClassifier.train(data, valid, **options),
        output,
        FileKind.CLASSIFIER,
        paths_in(data, valid, *files.values()),
    )
    if not run.quiet:
        _summarise(model, output)


def _summarise(model: TextClassifier, output: Path) -> None:
    columns, origin = model.columns, model.origin
    labels = columns.label_columns if columns.label_column is None else (columns.label_column,)
    for kind, names in {"label": labels, **columns.inputs, "ignored": columns.ignore_columns}.items():
        if labels and names:
            say(f"{kind} column{'s' * (len(names) > 1)}: {_listed(*names)}")
    threshold = "" if model.threshold is None else f", threshold {model.threshold:.3f}"
    say(
        f"wrote {output}: {model.task} {model.settings.model}, {len(model.labels):,} labels{threshold}, "
        f"{origin.examples:,} examples, {model.net.parameter_count():,} parameters, "
        f"trained on {model.backend.name}"
    )


def _listed(*names: str) -> str:
    more = len(names) - COLUMNS_SHOWN
    return ", ".join(printable(name) or '""' for name in names[:COLUMNS_SHOWN]) + f" and {more:,} more" * (
        more > 0
    )


@app.command("eval")
@with_settings(DataSettings, "Reading")
@with_groups
def evaluate(
    model: ModelArgument,
    data: DataArgument,
    k: Annotated[
        int, typer.Option("-k", min=1, help="How many labels precision and recall at k look at.")
    ] = 1,
    threshold: ThresholdOption = None,
    confusions: Annotated[
        int, typer.Option(min=0, help="How many of the commonest confusions to list.")
    ] = 10,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw the confusion matrix: .png, .svg or .pdf.")
    ] = None,
    as_json: JsonOption = False,
    *,
    hardware: Hardware,
    **options: Any,
) -> None:
    """Print precision, recall and F1, overall and for each label, and the commonest confusions."""
    with plots.reserved_plot(plot, paths_in(model, data)):
        found = load_classifier(model, hardware).evaluate(data, k, threshold, **options)
        if plot is not None:
            plots.confusion_matrix(found, plot)
    overall = {name: value for name, value in vars(found).items() if name not in ("labels", "matrix")}
    if as_json:
        labels = {label: asdict(figures) for label, figures in found.labels.items()}
        mistakes = [pair._asdict() for pair in found.confusions(confusions)]
        print_facts({**overall, "labels": labels, "confusions": mistakes}, as_json)
    else:
        print_facts(overall, as_json)
        _print_details(found, confusions)


def _print_details(found: Evaluation, confusions: int) -> None:
    print_figures(found.labels)
    if mistakes := found.confusions(confusions):
        print("\nexamples  true label -> predicted")
        for true, predicted, examples in mistakes:
            print(printable(f"{examples:8}  {true} -> {predicted}"))


@app.command()
@with_settings(DataSettings, "Reading")
@with_groups
def predict(
    model: ModelArgument,
    data: DataArgument,
    k: Annotated[
        int | None, typer.Option("-k", min=1, help="The most labels to print for an example.")
    ] = None,
    threshold: ThresholdOption = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON Lines.")] = False,
    annotate: AnnotateOption = False,
    prefix: PrefixOption = "",
    *,
    destination: Destination,
    hardware: Hardware,
    **options: Any,
) -> None:
    """For each example, print its likeliest labels and their probabilities, separated by tabs."""
    classifier = load_classifier(model, hardware)
    added = classifier.prediction_fields(k, threshold, prefix)
    lines = PredictionLines(
        classifier.labels if as_json else list(map(_as_cell, classifier.label_names)), as_json
    )

    def answer(batch: Batch, ranker: Ranker) -> Answer:
        ranking = ranker(k, threshold)
        values = added.values(ranking, batch.good()) if annotate or destination.output else ()
        return Answer(batch, None, values, None if annotate else lines(ranking))

    destination.write(
        lambda source: classifier.map_batches(answer, source, options),
        data,
        added.fields,
        as_json=as_json,
        printed_as=None if annotate else "jsonl" if as_json else "tsv",
        models=[model],
    )


@app.command("filter")
@with_settings(DataSettings, "Reading")
@with_groups
def filter_records(
    model: ModelArgument,
    data: DataArgument,
    keep: Annotated[
        list[str] | None, typer.Option(metavar="LABELS", help="Keep records with one of these, as in en,de.")
    ] = None,
    drop: Annotated[
        list[str] | None, typer.Option(metavar="LABELS", help="Drop records with one of these.")
    ] = None,
    threshold: Annotated[
        float | None,
        typer.Option(
            metavar="P", help="A record has each label that is so likely. Default: as predict says."
        ),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="As --annotate, and print JSON Lines.")] = False,
    annotate: AnnotateOption = False,
    prefix: PrefixOption = "",
    *,
    destination: Destination,
    hardware: Hardware,
    **options: Any,
) -> None:
    """Print the records that have a label to keep, and none to drop."""
    classifier = load_classifier(model, hardware)
    added = classifier.prediction_fields(None, threshold, prefix) if annotate or as_json else None
    keep, drop = _split(keep or [], classifier), _split(drop or [], classifier)
    choose = LabelFilter(classifier.labels, keep, drop, threshold, added)
    destination.write(
        lambda source: classifier.map_batches(choose, source, options),
        data,
        choose.fields,
        as_json=as_json,
        models=[model],
    )


app.command()(classify_reasons.explain)
app.command()(classify_reasons.audit)


def _split(given: list[str], classifier: Classifier) -> list[str]:
    """Commas separate labels, except in a label of the model's."""
    return [label for text in given for label in ([text] if text in classifier.labels else text.split(","))]


def _as_cell(label: str) -> str:
    """A label that breaks neither its line nor its cell, and is no formula to a spreadsheet."""
    cell = printable(f"'{label}" if FORMULA.match(label) and not is_number(label) else label)
    cell = cell.replace("\u2028", "\\u2028").replace("\u2029", "\\u2029")
    # Readers of TSV would strip an opening quote, and read on to the next one.
    return '"' + cell.replace('"', '""') + '"' if cell.startswith('"') else cell
