"""`nncore lm score`, `filter` and `select`, which stream records."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import Annotated, Any

import typer

from nncore.cli.groups import Hardware, with_groups
from nncore.cli.lm_options import CleanTextOption, load_model
from nncore.cli.options import ModelArgument, with_settings
from nncore.cli.records import DataArgument, Destination, PrefixOption
from nncore.io.blocks import Reading
from nncore.io.fields import Answer, Field
from nncore.io.sources import Source, paths_in, sources_of
from nncore.lm.annotation import DECIMALS, ScoreFields
from nncore.lm.filtering.choosing import filter_rule
from nncore.lm.filtering.rules import FilterSettings
from nncore.lm.filtering.tuning import KEEP_FRACTION
from nncore.lm.selection import selected_records

UnnormalisedOption = Annotated[
    bool,
    typer.Option("--unnormalised", help="Skip the softmax's sum. Much faster; for self-normalised models."),
]
ScoresOption = Annotated[
    bool, typer.Option("--json", help="Add the scores to each record, and print JSON Lines.")
]
PerTokenOption = Annotated[bool, typer.Option("--per-token", help="As --json, with each token's score too.")]


@with_settings(Reading, "Reading")
@with_groups
def score(
    model: ModelArgument,
    data: DataArgument,
    as_json: ScoresOption = False,
    per_token: PerTokenOption = False,
    unnormalised: UnnormalisedOption = False,
    prefix: PrefixOption = "",
    *,
    destination: Destination,
    hardware: Hardware,
    **reading: Any,
) -> None:
    """For each line, print its log probability, tokens, unknown words and perplexity, separated by tabs.

    Other records are written with those as new fields. Unnormalised scores have no perplexity.
    """
    lm, how = load_model(model, hardware), Reading(**reading)
    added, as_json = ScoreFields(prefix, per_token, not unnormalised), as_json or per_token

    def answers(source: Source) -> Iterator[Answer]:
        blocks = lm.scored_blocks(source, how, unnormalised=unnormalised)
        return (added.answer(scored, as_table=not as_json) for scored in blocks)

    destination.write(answers, data, added.fields, as_json=as_json, models=[model])


@with_settings(Reading, "Reading")
@with_groups
def filter_records(
    model: ModelArgument,
    data: DataArgument,
    keep_fraction: Annotated[
        float | None,
        typer.Option(
            metavar="F",
            help=f"The share to keep of text like the held-out records. Default: up to {KEEP_FRACTION}.",
        ),
    ] = None,
    valid: CleanTextOption = None,
    max_perplexity: Annotated[
        float | None, typer.Option(metavar="P", help="Drop records above this, and test nothing else.")
    ] = None,
    min_perplexity: Annotated[
        float | None, typer.Option(metavar="P", help="Drop records below this, and test nothing else.")
    ] = None,
    as_json: ScoresOption = False,
    per_token: PerTokenOption = False,
    prefix: PrefixOption = "",
    *,
    destination: Destination,
    hardware: Hardware,
    **reading: Any,
) -> None:
    """Keep the records that resemble the model's training text, and count the others by reason."""
    settings, how = FilterSettings(keep_fraction, max_perplexity, min_perplexity), Reading(**reading)
    lm, added = load_model(model, hardware), ScoreFields(prefix, per_token) if as_json or per_token else None
    rule = filter_rule(lm, settings, valid, how)

    def answers(source: Source) -> Iterator[Answer]:
        return (rule.answer(scored, added) for scored in lm.scored_blocks(source, how))

    stored = [path for path in paths_in(model, valid) if path.is_file()]
    destination.write(answers, data, added.fields if added else (), as_json=bool(added), models=stored)


@with_settings(Reading, "Reading")
@with_groups
def select(
    in_domain: Annotated[
        Path, typer.Argument(metavar="IN_DOMAIN", help="A model of the text that you want.")
    ],
    general: Annotated[Path, typer.Argument(metavar="GENERAL", help="A model of text like DATA.")],
    data: DataArgument,
    max_difference: Annotated[
        float | None,
        typer.Option(
            metavar="D", help="The highest difference to keep. Default: 0, or more for a small IN_DOMAIN."
        ),
    ] = None,
    keep: Annotated[
        int | None, typer.Option(metavar="N", help="Keep the N with the lowest difference.")
    ] = None,
    plain: Annotated[
        bool, typer.Option("--plain", help="Use the published difference, which favours gibberish.")
    ] = False,
    as_json: ScoresOption = False,
    unnormalised: UnnormalisedOption = False,
    prefix: PrefixOption = "",
    *,
    destination: Destination,
    hardware: Hardware,
    **reading: Any,
) -> None:
    """Print the records with a low cross-entropy difference, in-domain less general (Moore-Lewis)."""
    own, other = (load_model(path, hardware) for path in (in_domain, general))
    how, sources = Reading(**reading), sources_of(data)

    def chosen(texts: Source | list[Source]) -> Iterator[Answer]:
        return selected_records(own, other, texts, how, max_difference, keep, unnormalised, plain)

    @cache
    def best() -> dict[Source, list[Answer]]:
        """`--keep` counts over all the shards, so each rank and each resumed run scores them all."""
        by_source = groupby(chosen(sources), lambda answer: answer.batch.source)
        return {source: list(answers) for source, answers in by_source}

    def answers(source: Source) -> Iterable[Answer]:
        found = chosen(source) if keep is None else best().get(source, [])
        return found if as_json else (replace(answer, values=()) for answer in found)

    fields = [Field(f"{prefix}difference", float, DECIMALS)] if as_json else []
    destination.write(
        answers, sources, fields, as_json=as_json, models=[in_domain, general], jointly=keep is not None
    )
