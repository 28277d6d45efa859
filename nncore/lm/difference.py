"""The cross-entropy difference that selection ranks by, with corrections. `lm/tuning.py` has their constants.

A record's difference is the sum of these terms, divided by its number of in-domain tokens:

- Each token that the in-domain model knows adds log P_general − log P_in-domain.
- Each unknown token adds −log P_in-domain(`<unk>`), and at least `UNKNOWN_COST` · (unknown share)².
  Without that floor, gibberish would rank well, since a model expects one unknown word after another.
- A much larger general model is better at any text, so an allowance is subtracted. With the `_size_gap` g,
  it is `WORD_ALLOWANCE` · g for each known word. For a model of letters it is a share `LETTER_ALLOWANCE` · g
  of the general model's gain over noise, where noise has a fixed cost for each character.

If tokens are parts of words, a record on which neither model gains over noise costs at least a nat for each
character. Blank lines add nothing.
"""

import math
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from nncore.lm import tuning
from nncore.lm.characters import entropies, splits_words, token_lengths, unseen_lengths
from nncore.lm.model import LanguageModel
from nncore.lm.scoring import ScoredBlock
from nncore.text.spelling import SpellingModel
from nncore.text.vocabulary import END, UNKNOWN

Floats: TypeAlias = NDArray[np.float64]
Counts: TypeAlias = NDArray[np.intp]


class Difference:
    """The in-domain model's cross-entropy less the general one's, for each token of the in-domain model."""

    def __init__(self, in_domain: LanguageModel, general: LanguageModel) -> None:
        self._model, self._same_tokenizer = in_domain, in_domain.tokenizer == general.tokenizer
        self._size_gap = _size_gap(in_domain, general)
        self._splits_words, self._reads_letters = splits_words(in_domain.tokenizer), False
        needs_spelling = self._splits_words or not self._same_tokenizer
        self._spellings = [_fallback_spelling(model) for model in (in_domain, general) if needs_spelling]
        if self._splits_words:
            unigram, conditional = entropies(in_domain)
            self._reads_letters = unigram <= tuning.MAX_LETTER_ENTROPY
            self._noise_cost = max(unigram, tuning.NOISE_MARGIN * conditional)
            self._lengths = token_lengths(in_domain.tokenizer, in_domain.vocabulary)

    def __call__(self, own: ScoredBlock, other: ScoredBlock) -> Floats:
        """(records,) differences, from one block's scores under the in-domain and the general model.

        It is NaN for a skipped record, and infinite for one with no words.
        """
        own, other = _without_blank_lines(own), _without_blank_lines(other)
        known, unknown = self._known_and_unknown(own)
        unknown_shares = unknown / np.maximum(known + unknown, 1)
        with_spelling = [_with_spelling(*pair) for pair in zip((own, other), self._spellings, strict=False)]
        if self._same_tokenizer:
            sums = _known_token_differences(own, other)
        else:  # Tokens cannot be paired, so scale the whole difference by the known share.
            sums = (with_spelling[1].log_probs - with_spelling[0].log_probs) * (1 - unknown_shares)
        sums += self._unknown_costs(own, unknown_shares)
        if not self._reads_letters:
            allowance = tuning.SAME_TOKENIZER_ALLOWANCE if self._same_tokenizer else tuning.WORD_ALLOWANCE
            sums -= allowance * self._size_gap * known
        if self._splits_words:
            own_gain, other_gain = self._gains_over_noise(known, unknown, *with_spelling)
            if self._reads_letters:
                sums -= min(1, tuning.LETTER_ALLOWANCE * self._size_gap) * np.maximum(other_gain, 0)
            # Noise surprises a small model less than a large one, so the plain difference would favour it.
            np.maximum(sums, known + unknown + 1, out=sums, where=np.maximum(own_gain, other_gain) < 0)
        sums[own.tokens == own.block.sentence_counts] = np.inf
        sums[own.block.skipped] = np.nan
        return np.asarray(sums / np.maximum(own.tokens, 1))

    def _known_and_unknown(self, own: ScoredBlock) -> tuple[Counts, Counts]:
        """(records,) counts of known and of unknown words, or of characters if tokens are parts of words."""
        sentences = own.block.sentence_counts
        if not self._splits_words:
            return own.tokens - sentences - own.oov, own.oov
        tokens = own.sentences.tokens
        unknown = (tokens == UNKNOWN).astype(np.intp)
        unknown[own.sentences.unseen_positions] = unseen_lengths(own.sentences)
        return _record_sums(own, self._lengths[tokens]) - sentences, _record_sums(own, unknown)

    def _unknown_costs(self, own: ScoredBlock, unknown_shares: Floats) -> Floats:
        """(records,) sums of −log P(`<unk>`), each with its floor, over the unknown tokens."""
        costs = -own.class_log_probs.astype(np.float64)
        if self._model.spelling is None:  # A count model's P(`<unk>`) is for one word, and not for the class.
            costs -= np.log(len(self._model.vocabulary))
        floor = np.repeat(tuning.UNKNOWN_COST * unknown_shares**2, np.diff(own.bounds))
        return _record_sums(own, np.where(own.sentences.tokens == UNKNOWN, np.maximum(costs, floor), 0))

    def _gains_over_noise(
        self, known: Counts, unknown: Counts, own: ScoredBlock, other: ScoredBlock
    ) -> list[Floats]:
        """For each model, (records,) log P(record) − log P(record as noise).

        Real text in a large alphabet has many unknown characters, so there the in-domain gain omits them.
        """
        filled_lines = own.block.sentence_counts - _record_sums(own, _is_blank(own) * 1)
        known_noise = self._noise_cost * (known + filled_lines)
        all_noise = known_noise + tuning.UNKNOWN_NOISE_FACTOR * self._noise_cost * unknown
        if self._reads_letters:
            return [own.log_probs + all_noise, other.log_probs + all_noise]
        own_log_probs = _record_sums(own, np.where(own.sentences.tokens == UNKNOWN, 0, own.token_log_probs))
        return [own_log_probs + known_noise, other.log_probs + all_noise]


def _size_gap(in_domain: LanguageModel, general: LanguageModel) -> float:
    """How much higher the in-domain cross-entropy is for lack of training text, by a power law."""
    own, other = in_domain.training_words(), general.training_words()
    if not (own and other):
        return 0
    fair_size = min(other, tuning.MAX_GENERAL_SIZE) / tuning.FAIR_SIZE_RATIO
    return max(0, math.pow(own, tuning.SIZE_POWER) - math.pow(fair_size, tuning.SIZE_POWER))


def _known_token_differences(own: ScoredBlock, other: ScoredBlock) -> Floats:
    """(records,) sums of the difference over the tokens that `own` knows. The tokenizers are the same."""
    tokens = own.sentences.tokens
    is_unknown = tokens == UNKNOWN
    differences = np.where(is_unknown, 0, other.token_log_probs - own.token_log_probs)
    # A `</s>` after an unknown word may not lower the difference.
    np.maximum(differences, 0, out=differences, where=np.roll(is_unknown, 1) & (tokens == END))
    return _record_sums(own, differences)


def _is_blank(scored: ScoredBlock) -> NDArray[np.bool_]:
    """For each token, whether it is the `</s>` of a blank line."""
    is_end = scored.sentences.tokens == END
    return np.asarray(is_end & np.roll(is_end, 1))


def _without_blank_lines(scored: ScoredBlock) -> ScoredBlock:
    """The scores with 0 for blank lines, which have no domain but would favour the smaller model."""
    is_blank = _is_blank(scored)
    if not is_blank.any():
        return scored
    return replace(scored, class_log_probs=np.where(is_blank, 0, scored.class_log_probs))


def _record_sums(scored: ScoredBlock, of_tokens: NDArray[Any]) -> NDArray[Any]:
    return np.add.reduceat(of_tokens, scored.bounds[:-1])


def _fallback_spelling(model: LanguageModel) -> SpellingModel | None:
    """A spelling model for a language model that has none, or None if its scores include spelling."""
    return SpellingModel.estimate(model.vocabulary.words) if model.spelling is None else None


def _with_spelling(scored: ScoredBlock, spelling: SpellingModel | None) -> ScoredBlock:
    """The scores with the spelling of unseen words, which a count model leaves out."""
    if spelling is None:
        return scored
    return replace(scored, spelling_log_probs=spelling.log_probs_of_text(scored.sentences.unseen_text))
