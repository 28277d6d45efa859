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

UNKNOWN_COST = 10.0
"""Times the share of a record's words that the in-domain model lacks, the least that each costs, in nats.

That model has usually seen less text, so it expects more unknown words, and would favour gibberish.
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
        differences = sums / np.maximum(own.tokens, 1)
        differences[own.block.skipped] = np.nan
        for index in np.flatnonzero(differences <= limit).tolist():
            yield Selected(own.block.lines[index], float(differences[index]))


def _by_token(own: ScoredBlock, other: ScoredBlock) -> NDArray[np.float64]:
    """Each record's summed difference, where the models split text alike."""
    tokens = own.sentences.tokens
    is_unknown = tokens == UNKNOWN
    # Spelling is left out where neither knows the word: it tells nothing, and a count model has none.
    differences = np.where(
        is_unknown & (other.sentences.tokens == UNKNOWN),
        other.class_log_probs - own.class_log_probs,
        other.token_log_probs - own.token_log_probs,
    )
    # Nor is it to a line's credit that it ends after an unknown word.
    cost = np.repeat(UNKNOWN_COST * _unknown_shares(own), np.diff(own.bounds))
    least = np.select([is_unknown, np.roll(is_unknown, 1) & (tokens == END)], [cost, 0], -np.inf)
    return np.add.reduceat(np.maximum(differences, least), own.bounds[:-1])


def _by_record(own: ScoredBlock, other: ScoredBlock, spellings: list[SpellingModel]) -> NDArray[np.float64]:
    """The same where they do not. Both models spell unseen words, and unknown tokens take an even share."""
    sums = _spelt(other, spellings[1]) - _spelt(own, spellings[0])
    shares = _unknown_shares(own)
    return sums + shares * np.maximum(UNKNOWN_COST * shares * own.tokens - sums, 0)


def _unknown_shares(scored: ScoredBlock) -> NDArray[np.float64]:
    words = scored.tokens - np.diff(scored.block.last_sentences, prepend=-1)
    return np.asarray(scored.oov / np.maximum(words, 1), np.float64)


def _spelling_of(model: LanguageModel) -> SpellingModel:
    return model.spelling or SpellingModel.estimate(model.vocabulary.words)


def _spelt(scored: ScoredBlock, spelling: SpellingModel) -> NDArray[np.float64]:
    log_probs = spelling.log_probs_of_text(scored.sentences.unseen_text)
    return replace(scored, spelling_log_probs=log_probs).log_probs
