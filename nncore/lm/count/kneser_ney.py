"""Interpolated modified Kneser-Ney smoothing, with the same numbers as KenLM's `lmplz`.

    P(w | c) = (a(cw) − D(a(cw))) / Σᵥ a(cv) + γ(c) · P(w | c without its first word)

The adjusted count a is how many different words precede an n-gram. For the longest n-grams, and for those
that begin with `<s>`, it is the plain count. γ(c) is the share that the discounts D, and pruning, took away.
Below the unigrams lies the uniform distribution.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nncore.lm.count.trie import Level, Trie
from nncore.lm.count.trie_kernels import distinct_pairs
from nncore.text.vocabulary import END, SPECIAL_WORDS, START

Discounts = tuple[float, float, float]
"""What is taken from adjusted counts of 1, of 2, and of 3 or more."""

FALLBACK_DISCOUNTS = (0.5, 1.0, 1.5)


class Estimate(NamedTuple):
    trie: Trie
    discounts: list[Discounts]


@dataclass(frozen=True)
class _Counted:
    """The distinct n-grams of one length, in the order of a `Level`."""

    parents: NDArray[np.int64]
    words: NDArray[np.uint32]
    suffixes: NDArray[np.int64]
    """Where each one's last n − 1 words stand in the level before."""
    counts: NDArray[np.int64]
    starts_sentence: NDArray[np.bool_]


def estimate(
    tokens: NDArray[np.integer], vocabulary_size: int, order: int, prune: Sequence[int] = ()
) -> Estimate:
    """The model of some sentences that each end in `END`.

    An n-gram is left out if it occurs at most prune[n − 1] times. The last threshold serves longer n-grams.
    """
    counted = list(_count(tokens, vocabulary_size, order))
    last_in_kenlm = _last_in_kenlm(counted[:-1], tokens, vocabulary_size)
    levels: list[Level] = []
    all_discounts = []
    lower_probs, lower_kept = np.array([1 / vocabulary_size]), np.array([True])
    for n, ngrams in enumerate(counted, 1):
        adjusted = ngrams.counts
        if n < order:
            preceded = np.bincount(counted[n].suffixes, minlength=len(adjusted))
            adjusted = preceded if n == 1 else np.where(ngrams.starts_sentence, adjusted, preceded)
        tallied = np.minimum(adjusted, 5)
        if (last := next(last_in_kenlm, None)) is not None:
            tallied[last] = min(ngrams.counts[last], 5)
        all_discounts.append(discounts(np.bincount(tallied, minlength=5)[1:5].tolist()))

        kept = ngrams.counts > (prune[min(n, len(prune)) - 1] if prune else 0) if n > 1 else adjusted >= 0
        remaining = (adjusted - np.array([0, *all_discounts[-1]])[np.minimum(adjusted, 3)]) * kept
        # The floor of 1 gives a weight of 1 to an n-gram that is no context.
        totals = np.maximum(np.bincount(ngrams.parents, adjusted, len(lower_probs)), 1)
        weights = 1 - np.bincount(ngrams.parents, remaining, len(lower_probs)) / totals
        probs = remaining / totals[ngrams.parents] + weights[ngrams.parents] * lower_probs[ngrams.suffixes]

        if levels:
            levels[-1] = levels[-1]._replace(log10_backoffs=_log10(weights[lower_kept]))
        parents = ngrams.parents[kept] if lower_kept.all() else lower_kept.cumsum()[ngrams.parents[kept]] - 1
        levels.append(Level(parents, ngrams.words[kept], _log10(probs[kept]), np.zeros(0)))
        lower_probs, lower_kept = probs, kept
    return Estimate(Trie.from_levels(levels), all_discounts)


def discounts(tallies: Sequence[int]) -> Discounts:
    """Chen and Goodman's estimates, from how many n-grams have an adjusted count of 1, 2, 3 and 4.

    Small and character-level corpora give no estimates, or absurd ones, and get KenLM's fallback values.

    >>> discounts([60, 20, 10, 5]), discounts([3, 0, 0, 1])
    ((0.6, 1.1, 1.8), (0.5, 1.0, 1.5))
    """
    if not all(tallies[:3]):
        return FALLBACK_DISCOUNTS
    y = tallies[0] / (tallies[0] + 2 * tallies[1])
    one, two, more = (round(k - (k + 1) * y * tallies[k] / tallies[k - 1], 9) for k in (1, 2, 3))
    return (one, two, more) if min(one, two, more) > 0 else FALLBACK_DISCOUNTS


def _log10(probabilities: NDArray[np.float64]) -> NDArray[np.float32]:
    return np.minimum(np.log10(probabilities), 0, dtype=np.float32)


def _count(tokens: NDArray[np.integer], vocabulary_size: int, order: int) -> Iterator[_Counted]:
    """Each level in turn. Every `END` of the text is also the `START` of the next sentence."""
    text = np.concatenate([[START], tokens], dtype=np.uint32, casting="unsafe")
    words, root = np.arange(vocabulary_size, dtype=np.uint32), np.zeros(vocabulary_size, np.int64)
    level = _Counted(root, words, root, np.bincount(tokens, minlength=vocabulary_size), words == START)
    yield level
    ending_at = text.astype(np.int64)  # The node of the level's n-gram that ends at each position.
    positions = np.arange(len(tokens))  # Where an n-gram ends that has a word after it.
    for _ in range(1, order):
        following = text[positions + 1]
        parents, words, nodes = distinct_pairs(
            ending_at[positions], following, len(level.words), vocabulary_size
        )
        positions += 1
        suffixes = np.empty(len(words), np.int64)
        suffixes[nodes] = ending_at[positions]
        ending_at[positions] = nodes
        positions = positions[following != END]
        level = _Counted(parents, words, suffixes, np.bincount(nodes), level.starts_sentence[parents])
        yield level


def _last_in_kenlm(
    counted: Sequence[_Counted], tokens: NDArray[np.integer], vocabulary_size: int
) -> Iterator[int]:
    """The n-gram of each level that KenLM tallies under its plain count rather than its adjusted one.

    It is the last when words are numbered by first occurrence and n-grams are sorted from their last word
    backwards. One tally is enough to move the discounts of a small vocabulary by a per cent.
    """
    first_seen = np.full(vocabulary_size, len(tokens))
    np.minimum.at(first_seen, tokens, np.arange(len(tokens)))
    first_seen[: len(SPECIAL_WORDS)] = first_seen[first_seen == len(tokens)] = -1
    last = 0
    for n, level in enumerate(counted):
        candidates = ancestors = np.flatnonzero(level.suffixes == last)
        if not len(candidates):
            return
        for shorter in reversed(counted[1 : n + 1]):
            ancestors = shorter.parents[ancestors]
        last = int(candidates[first_seen[ancestors].argmax()])
        yield last
