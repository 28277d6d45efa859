"""Moore-Lewis selection: keeps the text that an in-domain model likes more than a general one does."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from nncore.errors import SettingError
from nncore.io.blocks import Reading, read_records
from nncore.io.fields import Answer, Tally
from nncore.io.sources import Data
from nncore.io.writers import as_json_objects
from nncore.lm.difference import Difference, published_difference, size_allowance
from nncore.lm.model import LanguageModel
from nncore.lm.scoring import score_blocks
from nncore.text.spelling import SpellingModel


class Selected(NamedTuple):
    line: str
    """The record as it stands in the file, or as JSON if it has no text of its own."""
    difference: float
    """The in-domain model's cross-entropy less the general one's, per token. Lower is more in-domain."""


def select(
    in_domain: LanguageModel,
    general: LanguageModel,
    texts: Data,
    *,
    max_difference: float | None = None,
    keep: int | None = None,
    unnormalised: bool = False,
    plain: bool = False,
    **reading: Any,
) -> Iterator[Selected]:
    """The records whose difference is at most `max_difference`, or the `keep` lowest, in their own order.

    With neither, `max_difference` is 0, plus an allowance if the in-domain model had less text. Both models'
    scores are divided by the in-domain model's number of tokens, so their tokenizers may differ. Only `keep`
    needs memory, for the records that it keeps. `plain` leaves out that allowance, and the corrections
    that `lm/difference.py` describes.
    """
    how = Reading(**reading)
    answers = selected_records(in_domain, general, texts, how, max_difference, keep, unnormalised, plain)
    return (found for answer in answers for found in _listed(answer))


def selected_records(
    in_domain: LanguageModel,
    general: LanguageModel,
    texts: Data,
    how: Reading,
    max_difference: float | None,
    keep: int | None,
    unnormalised: bool,
    plain: bool,
) -> Iterator[Answer]:
    """`select`, a batch at a time, with the differences as the one column of values."""
    if keep is not None and keep < 1:
        raise SettingError(f"keep must be at least 1, not {keep}")
    if max_difference is None:
        max_difference = np.inf if keep else 0 if plain else size_allowance(in_domain, general)
    elif np.isnan(max_difference):
        raise SettingError("max_difference must be a number")
    limit = max_difference

    def within_limit() -> Iterator[Answer]:
        models = in_domain, general
        scorers = [model.block_scorer(document=how.document, unnormalised=unnormalised) for model in models]
        for scorer in scorers:  # A count model of format version 1 has no spelling model.
            scorer.spelling = scorer.spelling or SpellingModel.estimate(scorer.vocabulary.words)
        difference = published_difference if plain else Difference(*models)
        for own, other in score_blocks(scorers, read_records(texts, how)):
            differences = difference(own, other)
            kept = np.flatnonzero(differences <= limit)
            yield Answer(own.block.batch, kept, [differences[kept]])

    return within_limit() if keep is None else iter(_lowest(within_limit(), keep))


def _lowest(answers: Iterable[Answer], keep: int) -> list[Answer]:
    """The `keep` records of the lowest values. A few times as many are held, and pruned now and then."""
    held: list[Answer] = []
    count = 0
    for answer in answers:
        held.append(answer.narrowed(np.ones(len(answer.kept), bool)))
        if (count := count + len(answer.kept)) > 2 * keep:
            held, count = _pruned(held, keep), keep
    return _pruned(held, keep) if count > keep else held


def _pruned(held: list[Answer], keep: int) -> list[Answer]:
    """A source's answers that are left with no records are merged, so that only their counts remain."""
    values = np.concatenate([answer.values[0] for answer in held])
    is_kept = np.zeros(len(values), bool)
    is_kept[np.argsort(values, kind="stable")[:keep]] = True
    marks = np.split(is_kept, np.cumsum([len(answer.values[0]) for answer in held])[:-1])
    pruned: list[Answer] = []
    for answer in map(Answer.narrowed, held, marks):
        if pruned and not len(answer.batch) and pruned[-1].batch.source is answer.batch.source:
            read, skipped = map(sum, zip(pruned[-1].tally(), answer.tally(), strict=True))
            pruned[-1] = replace(pruned[-1], stands_for=Tally(read, skipped))
        else:
            pruned.append(answer)
    return pruned


def _listed(answer: Answer) -> Iterator[Selected]:
    records = answer.records()
    lines = as_json_objects(records) if records.lines is None else records.lines
    return map(Selected, lines, answer.values[0].tolist())
