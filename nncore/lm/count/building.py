"""Builds a `Trie` from n-grams in any order, such as an ARPA file lists."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nncore.lm.count.grouping import MAX_PAIRS, distinct_pairs
from nncore.lm.count.trie import MAX_LOG10, Level, Trie
from nncore.text.vocabulary import END, START, Vocabulary


class Ngrams(NamedTuple):
    """Some n-grams of one length."""

    rows: NDArray[np.int32]
    """The word numbers of each."""
    log10_probs: NDArray[np.float32]
    log10_backoffs: NDArray[np.float32]


def build(listed: list[Ngrams], vocabulary: Vocabulary) -> Trie:
    """`listed` has the n-grams of each length, beginning with the whole vocabulary in order.

    A context that pruning has removed comes back, with the probability that backing off gives it.
    Raises ValueError for an n-gram that is listed twice.
    """
    size = len(vocabulary)
    levels = [Level(np.zeros(size, np.uint32), np.arange(size, dtype=np.uint32), *listed[0][1:])]
    # For all the n-grams that are not yet placed, the node of as many first words as there are levels.
    prefixes = np.concatenate([ngrams.rows[:, 0] for ngrams in listed]).view(np.uint32)[size:]
    if len(prefixes) > MAX_PAIRS:
        raise ValueError(f"there are over {MAX_PAIRS:,} n-grams; prune the model")
    for column, ngrams in enumerate(listed[1:], 1):
        following = np.concatenate([longer.rows[:, column] for longer in listed[column:]]).view(np.uint32)
        parents, words, nodes = distinct_pairs(prefixes, following, len(levels[-1].words), size)
        own, prefixes = np.split(nodes, [len(ngrams.rows)])
        level = Level(
            parents, words, np.full(len(words), np.nan, np.float32), np.zeros(len(words), np.float32)
        )
        level.log10_probs[own], level.log10_backoffs[own] = ngrams.log10_probs, ngrams.log10_backoffs
        missing = np.flatnonzero(np.isnan(level.log10_probs))
        if len(words) - len(missing) < len(own):
            row = ngrams.rows[np.bincount(own)[own].argmax()].tolist()
            text = [
                "<s>" if row[0] == START else vocabulary.words[row[0]],
                *(vocabulary.words[i] for i in row[1:]),
            ]
            raise ValueError(f"'{' '.join(text)}' is listed twice")
        if len(missing):
            level.log10_probs[missing] = _backed_off(levels, parents[missing], words[missing])
        levels.append(level)
    return Trie.from_levels(levels)


def _backed_off(
    levels: list[Level], contexts: NDArray[np.uint32], words: NDArray[np.uint32]
) -> NDArray[np.floating]:
    """log₁₀ P(word | context), for contexts of the last level that have no n-gram with that word."""
    columns, nodes = [words, np.full(len(words), END, np.uint32)], contexts
    for level in reversed(levels[1:]):
        columns, nodes = [level.words[nodes], *columns], level.parents[nodes]
    sentences = np.stack(columns, axis=1, dtype=np.int64)  # Each n-gram without its first word.
    shorter = Trie.from_levels(levels).score(sentences.ravel(), bos=False).reshape(sentences.shape)[:, -2]
    return np.clip(levels[-1].log10_backoffs[contexts] + shorter, -MAX_LOG10, 0)
