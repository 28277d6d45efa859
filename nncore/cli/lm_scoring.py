"""`nncore lm score`, `filter` and `select`, which stream text or JSON Lines."""

import math
import sys
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from nncore.cli.groups import Hardware, with_groups
from nncore.cli.lm_options import Records, load_model
from nncore.cli.options import ModelArgument, TextArgument
from nncore.cli.score_output import Annotator, as_table, write_records
from nncore.errors import SettingError
from nncore.lm import selection

UnnormalisedOption = Annotated[
    bool,
    typer.Option("--unnormalised", help="Skip the softmax's sum. Much faster; for self-normalised models."),
]
ScoresOption = Annotated[
    bool, typer.Option("--json", help="Print JSON Lines, with the scores in each record.")
]
PerTokenOption = Annotated[bool, typer.Option("--per-token", help="As --json, with each token's score too.")]
PrefixOption = Annotated[str, typer.Option(help="Put this before the name of each field that is added.")]


@with_groups
def score(
    model: ModelArgument,
    file: TextArgument,
    as_json: ScoresOption = False,
    per_token: PerTokenOption = False,
    unnormalised: UnnormalisedOption = False,
    prefix: PrefixOption = "",
    *,
    records: Records,
    hardware: Hardware,
) -> None:
    """For each line, print its log probability, tokens, unknown words and perplexity, separated by tabs.

    JSON Lines records are printed with those as new fields. Unnormalised scores have no perplexity.
    """
    lm = load_model(model, hardware)
    with records.reading() as reading:
        annotator = Annotator(reading.is_json_lines(file), prefix)
        for scored in lm.scored_blocks(file, reading, unnormalised=unnormalised):
            if annotator.is_json_lines or as_json or per_token:
                good = np.flatnonzero(scored.tokens).tolist()
                write_records(annotator.with_scores(scored, good, per_token, not unnormalised))
            else:
                sys.stdout.write(as_table(scored, not unnormalised))
            sys.stdout.flush()


@with_groups
def filter_records(
    model: ModelArgument,
    file: TextArgument,
    max_perplexity: Annotated[
        float | None, typer.Option(metavar="P", help="Drop records above this.")
    ] = None,
    min_perplexity: Annotated[
        float | None, typer.Option(metavar="P", help="Drop records below this.")
    ] = None,
    as_json: ScoresOption = False,
    per_token: PerTokenOption = False,
    prefix: PrefixOption = "",
    *,
    records: Records,
    hardware: Hardware,
) -> None:
    """Print the lines or JSON Lines records whose perplexity is within bounds, in UTF-8."""
    if max_perplexity is None and min_perplexity is None:
        raise SettingError("give --max-perplexity, --min-perplexity or both")
    low, high = min_perplexity or 0, math.inf if max_perplexity is None else max_perplexity
    if not (low <= high and high >= 1):
        raise SettingError(f"no perplexity lies between {low:g} and {high:g}")
    lm = load_model(model, hardware)
    with records.reading() as reading:
        annotator = Annotator(reading.is_json_lines(file), prefix)
        for scored in lm.scored_blocks(file, reading):
            kept = np.flatnonzero((scored.perplexities >= low) & (scored.perplexities <= high)).tolist()
            if as_json or per_token:
                write_records(annotator.with_scores(scored, kept, per_token))
            else:
                write_records(scored.block.lines[index] for index in kept)
            sys.stdout.flush()


@with_groups
def select(
    in_domain: Annotated[
        Path, typer.Argument(metavar="IN_DOMAIN", help="A model of the text that you want.")
    ],
    general: Annotated[Path, typer.Argument(metavar="GENERAL", help="A model of text like FILE.")],
    file: TextArgument,
    max_difference: Annotated[
        float | None,
        typer.Option(metavar="D", help="The highest difference to keep. Default: 0, unless --keep."),
    ] = None,
    keep: Annotated[
        int | None, typer.Option(metavar="N", help="Keep the N with the lowest difference.")
    ] = None,
    as_json: ScoresOption = False,
    unnormalised: UnnormalisedOption = False,
    prefix: PrefixOption = "",
    *,
    records: Records,
    hardware: Hardware,
) -> None:
    """Print the records with a low cross-entropy difference, in-domain less general (Moore-Lewis)."""
    own, other = (load_model(path, hardware) for path in (in_domain, general))
    with records.reading() as reading:
        annotator = Annotator(reading.is_json_lines(file), prefix)
        chosen = selection.select(
            own,
            other,
            file,
            max_difference=max_difference,
            keep=keep,
            unnormalised=unnormalised,
            **vars(reading),
        )
        write_records(annotator.with_differences(chosen) if as_json else (record.line for record in chosen))
