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

from nncore.compiled import kernel
from nncore.errors import InputError
from nncore.lm.count.grouping import MAX_PAIRS, Numbers, distinct_pairs
from nncore.lm.count.trie import Level, Trie
from nncore.text.vocabulary import END, SPECIAL_WORDS, START
from nncore.training.memory import memory_limit

Discounts = tuple[float, float, float]
"""What is taken from adjusted counts of 1, of 2, and of 3 or more."""

FALLBACK_DISCOUNTS = (0.5, 1.0, 1.5)
TOKEN_BYTES, NGRAM_BYTES = 32, 38
"""About what counting holds for each token, and for each distinct n-gram."""


class Estimate(NamedTuple):
    trie: Trie
    discounts: list[Discounts]


@dataclass(frozen=True)
class _Counted:
    """The distinct n-grams of one length, in the order of a `Level`."""

    parents: Numbers
    words: Numbers
    suffixes: Numbers
    """Where each one's last n − 1 words stand in the level before."""
    counts: Numbers
    starts_sentence: NDArray[np.bool_]


def estimate(
    tokens: NDArray[np.integer], vocabulary_size: int, order: int, prune: Sequence[int] = ()
) -> Estimate:
    """The model of some sentences that each end in `END`.

    An n-gram is left out if it occurs at most prune[n − 1] times. The last threshold serves longer n-grams.
    """
    if len(tokens) > MAX_PAIRS:
        raise InputError(f"a count model can be estimated from at most {MAX_PAIRS:,} tokens")
    _require_memory(len(tokens), 0)
    counted = list(_count(tokens, vocabulary_size, order))
    last_in_kenlm = list(_last_in_kenlm(counted[:-1], tokens, vocabulary_size))
    levels: list[Level] = []
    all_discounts = []
    probs, lower_kept = np.array([1 / vocabulary_size], np.float32), np.array([True])
    for n in range(1, order + 1):
        ngrams = counted.pop(0)  # So that its memory is freed when the next takes its place.
        adjusted = ngrams.counts
        if counted:
            preceded = _tally(counted[0].suffixes, len(adjusted))
            adjusted = preceded if n == 1 else np.where(ngrams.starts_sentence, adjusted, preceded)
        tallied = adjusted.copy()
        tallied[last_in_kenlm[n - 1 : n]] = ngrams.counts[last_in_kenlm[n - 1 : n]]
        all_discounts.append(discounts([int(np.count_nonzero(tallied == count)) for count in (1, 2, 3, 4)]))

        threshold = prune[min(n, len(prune)) - 1] if prune else 0
        kept = ngrams.counts > threshold if n > 1 else np.ones(vocabulary_size, bool)
        taken = np.array([0, *all_discounts[-1]])
        probs, weights = _interpolate(ngrams.parents, ngrams.suffixes, adjusted, kept, taken, probs)

        if levels:
            levels[-1] = levels[-1]._replace(log10_backoffs=_log10(weights[lower_kept]))
        parents = ngrams.parents[kept]
        if not lower_kept.all():
            parents = lower_kept.cumsum(dtype=np.uint32)[parents] - np.uint32(1)
        levels.append(Level(parents, ngrams.words[kept], _log10(probs[kept]), np.zeros(0)))
        lower_kept = kept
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


@kernel
def _interpolate(
    parents: Numbers,
    suffixes: Numbers,
    adjusted: Numbers,
    kept: NDArray[np.bool_],
    taken: NDArray[np.float64],
    lower_probs: NDArray[np.float32],
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """The formula for one level: P of each n-gram, and γ of each one in the level before. `taken` is D."""
    probs, weights = np.empty(len(parents), np.float32), np.empty(len(lower_probs), np.float32)
    stop = 0
    for context in range(len(weights)):
        start, total, freed = stop, 0.0, 0.0
        while stop < len(parents) and parents[stop] == context:
            total += adjusted[stop]
            freed += taken[min(adjusted[stop], 3)] if kept[stop] else adjusted[stop]
            stop += 1
        weights[context] = freed / total if total else 1
        for i in range(start, stop):
            own = (adjusted[i] - taken[min(adjusted[i], 3)]) / total
            probs[i] = own + weights[context] * lower_probs[suffixes[i]]
    return probs, weights


def _log10(probabilities: NDArray[np.float32]) -> NDArray[np.float32]:
    """Overwrites its argument. Rounding may have pushed a value just over 1."""
    np.minimum(probabilities, 1, out=probabilities)
    return np.log10(probabilities, out=probabilities)


def _tally(numbers: NDArray[np.integer], size: int) -> Numbers:
    return np.bincount(numbers, minlength=size).astype(np.uint32)


def _count(tokens: NDArray[np.integer], vocabulary_size: int, order: int) -> Iterator[_Counted]:
    """Each level in turn. Every `END` of the text is also the `START` of the next sentence."""
    text = np.concatenate([[START], tokens], dtype=np.uint32, casting="unsafe")
    words, root = np.arange(vocabulary_size, dtype=np.uint32), np.zeros(vocabulary_size, np.uint32)
    level = _Counted(root, words, root, _tally(tokens, vocabulary_size), words == START)
    yield level
    ending_at = text.copy()  # The node of the level's n-gram that ends at each position.
    positions = np.arange(len(tokens))  # Where an n-gram ends that has a word after it.
    ngrams = vocabulary_size
    for n in range(2, order + 1):
        following = text[1:][positions]
        parents, words, nodes = distinct_pairs(
            ending_at[positions], following, len(level.words), vocabulary_size
        )
        positions += 1
        suffixes = np.empty(len(words), np.uint32)
        suffixes[nodes] = ending_at[positions]
        ending_at[positions] = nodes
        positions = positions[following != END]
        # Longer n-grams are at least as varied, but fewer of them fit in a sentence.
        ngrams, going_on = ngrams + len(words), len(positions) / max(1, len(following))
        _require_memory(len(tokens), ngrams + len(words) * sum(going_on**k for k in range(1, order - n + 1)))
        level = _Counted(parents, words, suffixes, _tally(nodes, len(words)), level.starts_sentence[parents])
        yield level


def _require_memory(tokens: int, ngrams: float) -> None:
    needed, limit = TOKEN_BYTES * tokens + NGRAM_BYTES * ngrams, memory_limit()
    if needed > limit:
        raise InputError(
            f"counting the n-grams of {tokens:,} tokens needs about {needed / 1e9:,.1f} GB of memory, and "
            f"there are {limit / 1e9:,.1f} GB; use less text or a lower order, or lmplz and its ARPA file"
        )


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
        candidates = np.flatnonzero(level.suffixes == last)
        if not len(candidates):
            return
        ancestors: NDArray[np.integer] = candidates
        for shorter in reversed(counted[1 : n + 1]):
            ancestors = shorter.parents[ancestors]
        last = int(candidates[first_seen[ancestors].argmax()])
        yield last
