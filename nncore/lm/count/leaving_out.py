"""Scores a sample of the text as if it had not been counted, without a second pass over the rest.

The sample's n-grams are found among the whole text's while those are smoothed. Subtracting the sample's
counts then gives the terms of the formula in `kneser_ney.py` for the rest, but with the same discounts.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from nncore.io.blocks import Block
from nncore.lm.count.counting import NgramCounter, NgramCounts
from nncore.lm.count.trie import MAX_NGRAMS, Level, Trie, log10_of
from nncore.lm.count.trie_kernels import Floats, UInt32s
from nncore.lm.filtering.calibration import Calibration, unigram_of
from nncore.lm.model import LanguageModel
from nncore.lm.scoring import BlockScorer, TokenScorer
from nncore.text.array_types import Integers
from nncore.text.spelling import SpellingModel
from nncore.text.vocabulary import END, SPECIAL_WORDS, Vocabulary
from nncore_jit.host import kernel

Item = TypeVar("Item", bound=np.generic)

NOT_FOUND = MAX_NGRAMS + 1
"""An n-gram that spans a join in the sample may not be in the text."""


class SampleLevel(NamedTuple):
    """The sample's n-grams of one length, and what the whole text gives for them and their contexts."""

    ngrams: NgramCounts
    counts: Integers
    adjusted: Integers
    totals: Integers
    """For each context, the sum of the adjusted counts of all that follows it."""
    weights: Floats
    """For each context, γ."""
    discount: NDArray[np.float64]
    threshold: int

    def freed(self, counts: Integers, adjusted: Integers) -> NDArray[np.float64]:
        """What discounting or pruning takes from n-grams with these counts."""
        return np.where(counts > self.threshold, self.discount[np.minimum(adjusted, 3)], adjusted)


class LeftOut:
    """Is shown each length of the whole text's n-grams in turn, and then gives a `calibration`."""

    def __init__(self, sample: Integers, counts: Integers) -> None:
        """`counts` are those of each word in the whole text."""
        if sample[-1] != END:  # It ends in a span of a long line, and the counter needs whole sentences.
            sample = np.append(sample, END)
        self._counter, self._counts = NgramCounter(sample, len(counts)), counts
        self._levels: list[SampleLevel] = []
        self._places = np.zeros(1, np.uint32)
        """Where the sample's latest n-grams stand among the text's. At first it is the empty context."""

    def add(
        self,
        whole: NgramCounts,
        adjusted: UInt32s,
        weights: Floats,
        discount: NDArray[np.float64],
        threshold: int,
    ) -> None:
        ngrams, contexts = self._counter.next_level() if self._levels else self._counter.level, self._places
        bounds = whole.parents.searchsorted(contexts), whole.parents.searchsorted(contexts, "right")
        places, totals = np.full(len(ngrams.words), NOT_FOUND, np.uint32), np.zeros(len(contexts), np.int64)
        _match(ngrams, whole, adjusted, *bounds, places, totals)
        found = _at(whole.counts, places).astype(np.int64), _at(adjusted, places).astype(np.int64)
        self._levels.append(SampleLevel(ngrams, *found, totals, _at(weights, contexts), discount, threshold))
        self._places = places

    def calibration(self, model: LanguageModel, records: list[Block], min_count: int) -> Calibration | None:
        """How the sample's `records` score. A word that the rest has under `min_count` times is unknown."""

        def words_of(numbers: Integers) -> list[str]:
            return [model.vocabulary.words[i] for i in numbers[len(SPECIAL_WORDS) :].tolist()]

        in_sample = self._levels[0].ngrams.counts
        rest, is_special = self._counts - in_sample, np.arange(len(in_sample)) < len(SPECIAL_WORDS)
        known = np.flatnonzero(is_special | (rest >= min_count))
        is_needed = (is_special | (in_sample > 0))[known]  # The other words would only take time.
        numbers, unigram = known[is_needed], unigram_of(rest[known])[is_needed]
        vocabulary = Vocabulary(words_of(numbers))
        spelling = SpellingModel.estimate(words_of(known))
        tokens = SampleScorer(self._trie(len(known)), numbers)
        scorer = BlockScorer(model.tokenizer, vocabulary, spelling, tokens, True, True, False)
        found = Calibration.of(list(map(scorer.score, records)), model.tokenizer, unigram)
        return found and replace(found, unigram=unigram_of(self._counts))

    def _trie(self, known_words: int) -> Trie:
        """The sample's n-grams, with the probabilities that the rest of the text gives them."""
        levels: list[Level] = []
        probs = np.array([1 / known_words])
        for level, longer in zip(self._levels, [*self._levels[1:], None], strict=True):
            ngrams, contexts = level.ngrams, len(level.totals)
            lost = ngrams.counts.astype(np.int64)
            if longer is not None:  # An adjusted count falls by each longer n-gram that only the sample has.
                is_gone = (longer.counts > 0) & (longer.counts <= longer.ngrams.counts)
                lost = np.bincount(longer.ngrams.suffixes[is_gone], minlength=len(lost))
                if levels:
                    lost[ngrams.openers] = ngrams.counts[ngrams.openers]
            adjusted = np.maximum(level.adjusted - lost, 0)
            freed = level.freed(level.counts - ngrams.counts, adjusted)
            change = np.bincount(ngrams.parents, freed - level.freed(level.counts, level.adjusted), contexts)
            totals = level.totals - np.bincount(ngrams.parents, level.adjusted - adjusted, contexts)
            divisors = np.maximum(totals, 1)
            weights = np.where(totals > 0, (level.weights * level.totals + change) / divisors, 1)
            own_part = (adjusted - freed) / divisors[ngrams.parents]
            probs = own_part + weights[ngrams.parents] * probs[ngrams.suffixes]
            if levels:
                fanouts = np.bincount(ngrams.parents, minlength=contexts).astype(np.uint32)
                levels.append(Level(ngrams.words, log10_of(probs), fanouts, log10_of(weights)))
            else:
                levels.append(Level.of_unigrams(log10_of(probs)))
        return Trie.from_levels(levels)


@dataclass
class SampleScorer(TokenScorer):
    """Scores with a `LeftOut` trie, for a vocabulary of only some of its words."""

    trie: Trie
    numbers: Integers
    """The trie's number for each of those words."""

    def token_log_probs(self, tokens: Integers, bos: bool = True) -> NDArray[np.floating]:
        return self.trie.log_probs(self.numbers[tokens], bos)


def _at(values: NDArray[Item], places: UInt32s) -> NDArray[Item]:
    found, is_found = np.zeros(len(places), values.dtype), places != NOT_FOUND
    found[is_found] = values[places[is_found]]
    return found


@kernel
def _match(
    sample: NgramCounts,
    whole: NgramCounts,
    adjusted: UInt32s,
    starts: NDArray[np.intp],
    stops: NDArray[np.intp],
    places: UInt32s,
    totals: Integers,
) -> None:
    """Fill `places` and `totals`. The text's n-grams after context c are from starts[c] up to stops[c]."""
    own = 0
    for context in range(len(starts)):
        at = starts[context]
        for i in range(at, stops[context]):
            totals[context] += adjusted[i]
        while own < len(places) and sample.parents[own] == context:
            while at < stops[context] and whole.words[at] < sample.words[own]:
                at += 1
            if at < stops[context] and whole.words[at] == sample.words[own]:
                places[own] = at
            own += 1
