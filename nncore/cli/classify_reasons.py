"""`nncore classify explain` and `audit`: why a model gives a label, and which labels look wrong."""

import sys
from collections.abc import Iterator
from typing import Annotated, Any

import typer

from nncore.classify.data.settings import DataSettings
from nncore.classify.explaining import SUMMARY_EXAMPLES, Explanation, Reason
from nncore.classify.settings import ClassifierSettings
from nncore.classify.text_classifier import TextClassifier
from nncore.cli.classify_options import ModelArgument, load_classifier
from nncore.cli.groups import Hardware, with_groups
from nncore.cli.options import with_settings
from nncore.cli.output import print_facts, say
from nncore.cli.records import DataArgument, Destination, PrefixOption
from nncore.errors import SettingError
from nncore.io.fields import Answer, Field, to_json
from nncore.io.sources import Source

REASONS_SHOWN, SUMMARY_SHOWN, SUSPECTS_ON_A_TERMINAL = 5, 10, 20
DECIMALS = 4

JsonLinesOption = Annotated[bool, typer.Option("--json", help="Print JSON Lines.")]


@with_settings(DataSettings, "Reading")
@with_groups
def explain(
    model: ModelArgument,
    data: DataArgument,
    top: Annotated[
        int | None,
        typer.Option(
            min=1, help=f"Reasons on each side. Default: {REASONS_SHOWN}, or {SUMMARY_SHOWN} in a summary."
        ),
    ] = None,
    label: Annotated[str | None, typer.Option(help="Explain this label, and not the likeliest.")] = None,
    summary: Annotated[
        bool, typer.Option("--summary", help="Print each label's most telling words.")
    ] = False,
    examples: Annotated[
        int, typer.Option(min=1, help="How many examples of each label a summary looks at.")
    ] = SUMMARY_EXAMPLES,
    as_json: JsonLinesOption = False,
    prefix: PrefixOption = "",
    *,
    destination: Destination,
    hardware: Hardware,
    **options: Any,
) -> None:
    """Show the words and columns that count most for and against each prediction."""
    from rich.console import Console  # The other commands start faster without these.

    from nncore.cli.reason_output import highlighted, summary_line

    classifier, count = load_classifier(model, hardware), top or REASONS_SHOWN
    if summary:
        if destination.output:
            raise SettingError("a summary is printed; leave out -o, and redirect the output")
        telling = classifier.summarise(data, top or SUMMARY_SHOWN, label=label, examples=examples, **options)
        for own, reasons in telling.items():
            if as_json:
                print_facts({"label": own, "for": [reason._asdict() for reason in reasons]}, as_json)
            else:
                print(summary_line(own, reasons))
    elif as_json or destination.output:

        def answers(source: Source) -> Iterator[Answer]:
            for batch, found in classifier.explain_batches(source, label, options):
                rows = [_cells(explanation, count) for explanation in found]
                yield Answer(batch, None, [[row[place] for row in rows] for place in range(len(fields))])

        kinds = {"label": type(classifier.labels[0]), "probability": float, "for": "json", "against": "json"}
        fields = [Field(prefix + name, kind, DECIMALS) for name, kind in kinds.items()]
        destination.write(answers, data, fields, as_json=as_json, models=[model])
    else:
        console = Console(soft_wrap=True)
        for _, found in classifier.explain_batches(data, label, options):
            for explanation in found:
                console.print(highlighted(explanation, count), end="\n\n")


def _cells(explanation: Explanation, count: int) -> tuple[Any, ...]:
    def rounded(reason: Reason) -> dict[str, Any]:
        weight, without = round(reason.weight, DECIMALS), round(reason.probability_without, DECIMALS)
        return reason._replace(weight=weight, probability_without=without)._asdict()

    sides = explanation.supporting(count), explanation.opposing(count)
    return explanation.label, explanation.probability, *(to_json(list(map(rounded, side))) for side in sides)


@with_settings(DataSettings, "Reading")
@with_settings(ClassifierSettings, "Settings", show_defaults=True)
@with_groups
def audit(
    data: DataArgument,
    top: Annotated[
        int | None,
        typer.Option(
            min=1, help=f"How many rows to list. Default: all, or {SUSPECTS_ON_A_TERMINAL} on a terminal."
        ),
    ] = None,
    folds: Annotated[int, typer.Option(min=2, help="How many models to train, each without one part.")] = 5,
    as_json: JsonLinesOption = False,
    *,
    hardware: Hardware,
    **settings: Any,
) -> None:
    """Cross-validate, and list the rows whose labels are likeliest to be wrong, with better ones."""
    from nncore.cli.reason_output import suspect_lines

    found = TextClassifier.audit(data, folds=folds, backend=hardware.chosen(), **settings)
    shown = found.suspects[: top or (SUSPECTS_ON_A_TERMINAL if sys.stdout.isatty() and not as_json else None)]
    if as_json:
        for suspect in shown:
            print_facts(suspect._asdict(), as_json)
    else:
        print(*suspect_lines(shown, with_source=len(data) > 1 or data[0].is_dir()), sep="\n")
    more = "; --top lists more" * (len(shown) < len(found.suspects))
    say(
        f"{found.examples:,} examples in {found.folds} folds: precision at 1 is {found.precision_at_1:.4f}, "
        f"and {len(found.suspects):,} would be labelled otherwise{more}"
    )
