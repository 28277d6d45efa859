"""The cross-entropy difference that selection ranks by, corrected for small models and for gibberish.

The constants were fitted on validation text, over pairs of models of every kind.
"""

import math
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from nncore.lm.characters import entropies, splits_words, token_lengths, unseen_lengths
from nncore.lm.count.model import CountModel
from nncore.lm.mixture import MixedModel
from nncore.lm.model import LanguageModel
from nncore.lm.neural.model import NeuralModel
from nncore.lm.scoring import ScoredBlock
from nncore.text.spelling import SpellingModel
from nncore.text.vocabulary import END, UNKNOWN

Values: TypeAlias = NDArray[np.float64]
Counts: TypeAlias = NDArray[np.intp]

JUNK_COST = 5.0
"""Times the squared share of a record that the in-domain model lacks, the least that an unknown token costs.

A model comes to expect one unknown word after another, and would favour gibberish.
"""
NOISE_MARGIN = 1.1
"""Noise costs at least this many times what the in-domain model expects of its own text."""
MAX_LETTER_ENTROPY = 4.5
"""Characters that hold more nats than this, as Chinese ones do, are more like words than letters."""

FAIR_RATIO = 7
"""A general model spreads itself over many domains, so it has no edge until it is this many times larger."""
LARGEST_SIZE = 1_000_000
"""The allowance was fitted up to here. Growing on, it would end by keeping any real text."""
CHARACTERS_IN_WORD = 5
ALLOWANCE_SHARE = 4.0
"""Times `_handicap`, the share of its lead over noise that the general model gives up to one of letters."""
ALLOWANCE_NATS, ALIGNED_ALLOWANCE_NATS = 20.0, 5.5
"""Times `_handicap`, what a model of words is forgiven for each word that it knows.

Compared token by token it needs less, since its unknown words take most of the handicap away with them.
"""


class Difference:
    """The in-domain model's cross-entropy less the general one's, for each token of the in-domain model."""

    def __init__(self, in_domain: LanguageModel, general: LanguageModel) -> None:
        self._model, self._is_aligned = in_domain, in_domain.tokenizer == general.tokenizer
        self._handicap = _handicap(in_domain, general)
        self._splits_words, self._reads_letters = splits_words(in_domain.tokenizer), False
        is_spelt = self._splits_words or not self._is_aligned
        self._spellings = [_missing_spelling(model) for model in (in_domain, general) if is_spelt]
        if self._splits_words:
            alone, in_context = entropies(in_domain)
            self._reads_letters = alone <= MAX_LETTER_ENTROPY
            self._noise_cost = max(alone, NOISE_MARGIN * in_context)
            self._lengths = token_lengths(in_domain.tokenizer, in_domain.vocabulary)

    def __call__(self, own: ScoredBlock, other: ScoredBlock) -> Values:
        """The difference of each record of a block, as the two models scored it.

        It is NaN for a skipped record, and infinite for one with no words.
        """
        own, other = _without_blank_lines(own), _without_blank_lines(other)
        known, unknown = self._amounts(own)
        unknown_shares = unknown / np.maximum(known + unknown, 1)
        spelt = [_spelt(*pair) for pair in zip((own, other), self._spellings, strict=False)]
        if self._is_aligned:
            sums = _by_token(own, other)
        else:  # What the known tokens add cannot be told apart, so they take an even share.
            sums = (spelt[1].log_probs - spelt[0].log_probs) * (1 - unknown_shares)
        sums += self._unknown_costs(own, unknown_shares)
        if not self._reads_letters:
            sums -= (ALIGNED_ALLOWANCE_NATS if self._is_aligned else ALLOWANCE_NATS) * self._handicap * known
        if self._splits_words:
            own_lead, other_lead = self._leads_over_noise(known, unknown, *spelt)
            if self._reads_letters:
                sums -= min(1, ALLOWANCE_SHARE * self._handicap) * np.maximum(other_lead, 0)
            # The less a model knows, the less noise surprises it, so the difference alone would favour noise.
            # A nat for each character puts it behind most text of other domains too.
            np.maximum(sums, known + unknown + 1, out=sums, where=np.maximum(own_lead, other_lead) < 0)
        sums[own.tokens == own.block.sentence_counts] = np.inf
        sums[own.block.skipped] = np.nan
        return np.asarray(sums / np.maximum(own.tokens, 1))

    def _amounts(self, own: ScoredBlock) -> tuple[Counts, Counts]:
        """How many words of each record the model knows and lacks, or characters if it splits words."""
        sentences = own.block.sentence_counts
        if not self._splits_words:
            return own.tokens - sentences - own.oov, own.oov
        tokens = own.sentences.tokens
        unknown = (tokens == UNKNOWN).astype(np.intp)
        unknown[own.sentences.unseen_positions] = unseen_lengths(own.sentences)
        return _record_sums(own, self._lengths[tokens]) - sentences, _record_sums(own, unknown)

    def _unknown_costs(self, own: ScoredBlock, unknown_shares: Values) -> Values:
        """For each record, what its unknown tokens add: the in-domain model's surprise at meeting one.

        That is small for a model of little text, which lacks many words of its own domain.
        """
        costs = -own.class_log_probs.astype(np.float64)
        if self._model.spelling is None:  # A count model's `<unk>` is only one word's share of the rest.
            costs -= np.log(len(self._model.vocabulary))
        least = np.repeat(JUNK_COST * unknown_shares**2, np.diff(own.bounds))
        return _record_sums(own, np.where(own.sentences.tokens == UNKNOWN, np.maximum(costs, least), 0))

    def _leads_over_noise(
        self, known: Counts, unknown: Counts, own: ScoredBlock, other: ScoredBlock
    ) -> list[Values]:
        """By how many nats each model predicts each record better than a fixed cost for each character.

        That cost is double for an unknown character. Real text in a large alphabet has many, so there the
        in-domain model does not answer for them.
        """
        filled_lines = own.block.sentence_counts - _record_sums(own, _is_blank(own) * 1)
        of_known = self._noise_cost * (known + filled_lines)
        of_all = of_known + 2 * self._noise_cost * unknown
        if self._reads_letters:
            return [own.log_probs + of_all, other.log_probs + of_all]
        own_log_probs = _record_sums(own, np.where(own.sentences.tokens == UNKNOWN, 0, own.token_log_probs))
        return [own_log_probs + of_known, other.log_probs + of_all]


def _handicap(in_domain: LanguageModel, general: LanguageModel) -> float:
    """How far the in-domain model lags for want of text. Cross-entropy falls as a small power of size."""
    own, other = _size(in_domain), _size(general)
    if not (own and other):
        return 0
    return max(0, math.pow(own, -0.1) - math.pow(min(other, LARGEST_SIZE) / FAIR_RATIO, -0.1))


def _size(model: LanguageModel) -> float | None:
    """About how many words of text a model has learnt from, if that is known.

    For a count model it is the number of n-grams, which also stops growing when more text would not help.
    """
    if isinstance(model, CountModel):
        return max(model.trie.sizes)
    if isinstance(model, NeuralModel) and model.training_characters is not None:
        if model.tokenizer.kind == "chars":  # Such a net needs little text, and gains less from more.
            return math.pow(model.training_characters, 0.8)
        return model.training_characters / CHARACTERS_IN_WORD
    if isinstance(model, MixedModel):
        sizes = [_size(part.model) for part in model.parts]
        return None if None in sizes else max(filter(None, sizes))
    return None


def _by_token(own: ScoredBlock, other: ScoredBlock) -> Values:
    """Each record's summed difference over the tokens that `own` knows, where the models split text alike."""
    tokens = own.sentences.tokens
    is_unknown = tokens == UNKNOWN
    differences = np.where(is_unknown, 0, other.token_log_probs - own.token_log_probs)
    # It is not to a line's credit that it ends after an unknown word.
    np.maximum(differences, 0, out=differences, where=np.roll(is_unknown, 1) & (tokens == END))
    return _record_sums(own, differences)


def _is_blank(scored: ScoredBlock) -> NDArray[np.bool_]:
    """For each token, whether it is the `</s>` of a blank line."""
    is_end = scored.sentences.tokens == END
    return np.asarray(is_end & np.roll(is_end, 1))


def _without_blank_lines(scored: ScoredBlock) -> ScoredBlock:
    """The scores with blank lines free. They have no domain, yet surprise a small model the less."""
    is_blank = _is_blank(scored)
    if not is_blank.any():
        return scored
    return replace(scored, class_log_probs=np.where(is_blank, 0, scored.class_log_probs))


def _record_sums(scored: ScoredBlock, of_tokens: NDArray[Any]) -> NDArray[Any]:
    return np.add.reduceat(of_tokens, scored.bounds[:-1])


def _missing_spelling(model: LanguageModel) -> SpellingModel | None:
    """None if the model has its own, since its scores then include spelling already."""
    return SpellingModel.estimate(model.vocabulary.words) if model.spelling is None else None


def _spelt(scored: ScoredBlock, spelling: SpellingModel | None) -> ScoredBlock:
    """The scores with the spelling of unseen words, which a count model leaves out."""
    if spelling is None:
        return scored
    return replace(scored, spelling_log_probs=spelling.log_probs_of_text(scored.sentences.unseen_text))
