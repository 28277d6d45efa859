"""Moore-Lewis selection: keeps the text that an in-domain model likes more than a general one does."""

import heapq
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nncore.errors import SettingError
from nncore.lm.model import LanguageModel
from nncore.lm.scoring import ScoredBlock, Scorer, score_blocks
from nncore.text.blocks import Reading, read_records
from nncore.text.reading import Text
from nncore.text.spelling import SpellingModel
from nncore.text.vocabulary import END, UNKNOWN

JUNK_COST = 5.0
"""Times the squared share of a record's words that the in-domain model lacks, the least that each costs.

A model comes to expect one unknown word after another, and would favour gibberish.
"""


class Selected(NamedTuple):
    line: str
    """The record as it stands in the file."""
    difference: float
    """The in-domain model's cross-entropy less the general one's, per token. Lower is more in-domain."""


def select(
    in_domain: LanguageModel,
    general: LanguageModel,
    texts: Text,
    *,
    max_difference: float | None = None,
    keep: int | None = None,
    unnormalised: bool = False,
    **reading: Any,
) -> Iterator[Selected]:
    """The records whose difference is at most `max_difference`, or the `keep` lowest, in their own order.

    With neither, `max_difference` is 0. Both models' scores are divided by the in-domain model's number of
    tokens, so their tokenizers may differ. Only `keep` needs memory, for the records that it keeps.
    A token that the in-domain model does not know always counts against its record.
    """
    if keep is not None and keep < 1:
        raise SettingError(f"keep must be at least 1, not {keep}")
    if max_difference is None:
        max_difference = 0 if keep is None else np.inf
    elif np.isnan(max_difference):
        raise SettingError("max_difference must be a number")
    found = _within(in_domain, general, texts, Reading(**reading), max_difference, unnormalised)
    if keep is None:
        return found
    best = heapq.nsmallest(keep, enumerate(found), key=lambda numbered: numbered[1].difference)
    return (record for _, record in sorted(best))


def _within(
    in_domain: LanguageModel,
    general: LanguageModel,
    texts: Text,
    reading: Reading,
    limit: float,
    unnormalised: bool,
) -> Iterator[Selected]:
    scorers = [
        Scorer(model, document=reading.document, unnormalised=unnormalised) for model in (in_domain, general)
    ]
    is_aligned = in_domain.tokenizer == general.tokenizer
    spellings = [] if is_aligned else [_spelling_of(model) for model in (in_domain, general)]
    for own, other in score_blocks(scorers, read_records(texts, reading)):
        sums = _by_token(own, other) if is_aligned else _by_record(own, other, spellings)
        differences = (sums + _unknown_costs(in_domain, own)) / np.maximum(own.tokens, 1)
        differences[own.block.skipped] = np.nan
        for index in np.flatnonzero(differences <= limit).tolist():
            yield Selected(own.block.lines[index], float(differences[index]))


def _unknown_costs(model: LanguageModel, scored: ScoredBlock) -> NDArray[np.float64]:
    """For each record, what its unknown words add to the difference: the model's surprise at meeting one.

    That is small for a model of little text, which lacks many words of its own domain.
    """
    costs = -scored.class_log_probs.astype(np.float64)
    if model.spelling is None:  # A count model's `<unk>` is one word among all that share the leftover mass.
        costs -= np.log(len(model.vocabulary))
    least = np.repeat(JUNK_COST * _unknown_shares(scored) ** 2, np.diff(scored.bounds))
    costs = np.where(scored.sentences.tokens == UNKNOWN, np.maximum(costs, least), 0)
    return np.add.reduceat(costs, scored.bounds[:-1])


def _by_token(own: ScoredBlock, other: ScoredBlock) -> NDArray[np.float64]:
    """Each record's summed difference over the tokens that `own` knows, where the models split text alike."""
    tokens = own.sentences.tokens
    is_unknown = tokens == UNKNOWN
    differences = np.where(is_unknown, 0, other.token_log_probs - own.token_log_probs)
    # It is not to a line's credit that it ends after an unknown word.
    np.maximum(differences, 0, out=differences, where=np.roll(is_unknown, 1) & (tokens == END))
    return np.add.reduceat(differences, own.bounds[:-1])


def _by_record(own: ScoredBlock, other: ScoredBlock, spellings: list[SpellingModel]) -> NDArray[np.float64]:
    """The same where they do not. Both models spell unseen words, and known words take an even share."""
    return (_spelt(other, spellings[1]) - _spelt(own, spellings[0])) * (1 - _unknown_shares(own))


def _unknown_shares(scored: ScoredBlock) -> NDArray[np.float64]:
    words = scored.tokens - np.diff(scored.block.last_sentences, prepend=-1)
    return np.asarray(scored.oov / np.maximum(words, 1), np.float64)


def _spelling_of(model: LanguageModel) -> SpellingModel:
    return model.spelling or SpellingModel.estimate(model.vocabulary.words)


def _spelt(scored: ScoredBlock, spelling: SpellingModel) -> NDArray[np.float64]:
    log_probs = spelling.log_probs_of_text(scored.sentences.unseen_text)
    return replace(scored, spelling_log_probs=log_probs).log_probs
