"""Interpolated modified Kneser-Ney smoothing, with the same numbers as KenLM's `lmplz`.

    P(w | c) = (a(cw) − D(a(cw))) / Σᵥ a(cv) + γ(c) · P(w | c without its first word)

The adjusted count a is how many different words precede an n-gram. For the longest n-grams, and for those
that begin with `<s>`, it is the plain count. γ(c) is the share that the discounts D, and pruning, took away.
Below the unigrams lies the uniform distribution.
"""

from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from nncore.errors import InputError
from nncore.lm.count.counting import NgramCounter, NgramCounts
from nncore.lm.count.leaving_out import LeftOut
from nncore.lm.count.sorting import bincount
from nncore.lm.count.trie import MAX_NGRAMS, Level, Trie, log10_of
from nncore.lm.count.trie_kernels import Floats, UInt32s
from nncore.text.vocabulary import SPECIAL_WORDS
from nncore_jit.host import kernel
from nncore_jit.processors import memory_limit

Item = TypeVar("Item", bound=np.generic)
Discounts = tuple[float, float, float]
"""What is taken from adjusted counts of 1, of 2, and of 3 or more."""

FALLBACK_DISCOUNTS = (0.5, 1.0, 1.5)
TOKEN_BYTES, COUNTED_BYTES, NGRAM_BYTES = 20, 28, 16
"""About what is held for each token, each n-gram of the length in hand, and each n-gram of the model."""


class KneserNeyModel(NamedTuple):
    trie: Trie
    discounts: list[Discounts]


def estimate(
    tokens: NDArray[np.integer],
    vocabulary_size: int,
    order: int,
    prune: Sequence[int] = (),
    left_out: LeftOut | None = None,
) -> KneserNeyModel:
    """Estimate from (tokens,) word numbers, in which `END` ends each sentence.

    An n-gram is left out if it occurs at most prune[n − 1] times. The last threshold serves longer n-grams.
    `left_out` is shown the counts of each length, and changes nothing.
    """
    check_memory(len(tokens))
    counter = NgramCounter(tokens, vocabulary_size)
    smoother = _Smoother(counter.first_seen, prune, left_out)
    for n in range(1, order):
        ngrams, occurrences = counter.level, counter.occurrences
        adjusted = bincount(counter.next_level().suffixes, len(ngrams.words))
        if n > 1:
            adjusted[ngrams.openers] = ngrams.counts[ngrams.openers]
        smoother.add(ngrams, adjusted)
        del ngrams, adjusted
        # Longer n-grams are at least as varied, but fewer of them fit in a sentence.
        size, survival = len(counter.level.words), counter.occurrences / max(1, occurrences)
        coming = 0 if any(prune) else size * sum(survival**k for k in range(order - n))
        check_memory(len(tokens), size, sum(len(level.words) for level in smoother.levels) + coming)
    longest = counter.level
    del counter
    smoother.add(longest, longest.counts)
    del longest
    return KneserNeyModel(Trie.from_levels(smoother.levels), smoother.discounts)


def check_memory(tokens: int, counted: float = 0, ngrams: float = 0) -> None:
    """Raise unless memory holds these `tokens`, `counted` n-grams of one length, and `ngrams` in all."""
    needed, limit = TOKEN_BYTES * tokens + COUNTED_BYTES * counted + NGRAM_BYTES * ngrams, memory_limit()
    remedy = "use less text, a lower order or --prune, or else lmplz and its ARPA file"
    if max(tokens, ngrams) > MAX_NGRAMS:
        raise InputError(f"a count model takes at most {MAX_NGRAMS:,} tokens or n-grams; {remedy}")
    if needed > limit:
        raise InputError(
            f"counting the n-grams of {tokens:,} tokens needs over {needed / 1e9:,.1f} GB of memory, and "
            f"there are {limit / 1e9:,.1f} GB; {remedy}"
        )


def discounts(n: Sequence[int]) -> Discounts:
    """Chen and Goodman's estimates, from the numbers `n` of n-grams with adjusted counts of 1, 2, 3 and 4.

    Small and character-level corpora give no estimates, or absurd ones, and get KenLM's fallback values.

    >>> discounts([60, 20, 10, 5]), discounts([3, 0, 0, 1])
    ((0.6, 1.1, 1.8), (0.5, 1.0, 1.5))
    """
    if not all(n[:3]):
        return FALLBACK_DISCOUNTS
    y = n[0] / (n[0] + 2 * n[1])
    one, two, more = (round(k - (k + 1) * y * n[k] / n[k - 1], 9) for k in (1, 2, 3))
    return (one, two, more) if min(one, two, more) > 0 else FALLBACK_DISCOUNTS


class _Smoother:
    """Turns the counts of each length in turn into a level of the model."""

    def __init__(self, first_seen: UInt32s, prune: Sequence[int], left_out: LeftOut | None) -> None:
        self._left_out = left_out
        self.levels: list[Level] = []
        self.discounts: list[Discounts] = []
        self._first_seen, self._prune, self._last_in_kenlm = first_seen, prune or (0,), 0
        first_seen[: len(SPECIAL_WORDS)] = 0
        # One entry for each n-gram of the previous length, pruned or not.
        self._probs, self._kept = np.array([1 / len(first_seen)], np.float32), np.array([True])

    def add(self, ngrams: NgramCounts, adjusted: UInt32s) -> None:
        self.discounts.append(discounts(self._counts_of_counts(ngrams, adjusted)))
        threshold = self._prune[: len(self.levels) + 1][-1] if self.levels else -1
        kept, probs = ngrams.counts > threshold, np.empty(len(adjusted), np.float32)
        weights, fanouts = np.ones_like(self._probs), np.zeros(len(self._probs), np.uint32)
        discount = np.array([0, *self.discounts[-1]])
        _interpolate(ngrams, adjusted, kept, discount, self._probs, probs, weights, fanouts)
        if self._left_out is not None:
            self._left_out.add(ngrams, adjusted, weights, discount, threshold)
        if self.levels:
            contexts = _select(fanouts, self._kept), log10_of(_select(weights, self._kept))
            self.levels.append(Level(_select(ngrams.words, kept), log10_of(_select(probs, kept)), *contexts))
        else:
            self.levels.append(Level.of_unigrams(log10_of(probs)))
        self._probs, self._kept = probs, kept

    def _counts_of_counts(self, ngrams: NgramCounts, adjusted: UInt32s) -> list[int]:
        """How many n-grams have an adjusted count of 1, 2, 3 and 4.

        KenLM takes the plain count of its last n-gram, and so does this. Its order numbers words by first
        occurrence and sorts n-grams from their last word backwards. That one n-gram can move the discounts
        of a small vocabulary by a per cent.
        """
        counts = np.arange(1, 5, dtype=np.uint32)
        counts_of_counts = np.array([np.count_nonzero(adjusted == count) for count in counts])
        candidates, self._last_in_kenlm = np.flatnonzero(ngrams.suffixes == self._last_in_kenlm), -1
        if len(candidates):
            first_words = ngrams.firsts.searchsorted(candidates, "right") - 1
            last = self._last_in_kenlm = int(candidates[self._first_seen[first_words].argmax()])
            counts_of_counts += counts == ngrams.counts[last]
            counts_of_counts -= counts == adjusted[last]
        return list(map(int, counts_of_counts))


@kernel
def _interpolate(
    ngrams: NgramCounts,
    adjusted: UInt32s,
    kept: NDArray[np.bool_],
    discount: NDArray[np.float64],
    lower_probs: Floats,
    probs: Floats,
    weights: Floats,
    fanouts: UInt32s,
) -> None:
    """Fill `probs` with P of each n-gram, and `weights` and `fanouts` with each context's γ and children."""
    for i in range(len(probs)):  # In a loop of their own, these scattered reads overlap.
        probs[i] = lower_probs[ngrams.suffixes[i]]
    start, total, freed = 0, 0.0, 0.0
    for last in range(len(probs)):
        context = ngrams.parents[last]
        total += adjusted[last]
        freed += discount[min(adjusted[last], 3)] if kept[last] else adjusted[last]
        fanouts[context] += kept[last]
        if last + 1 == len(probs) or ngrams.parents[last + 1] != context:
            weights[context] = freed / total if total else 1
            for i in range(start, last + 1):
                probs[i] = (adjusted[i] - discount[min(adjusted[i], 3)]) / total + weights[context] * probs[i]
            start, total, freed = last + 1, 0.0, 0.0


def _select(values: NDArray[Item], kept: NDArray[np.bool_]) -> NDArray[Item]:
    return values if kept.all() else values[kept]
