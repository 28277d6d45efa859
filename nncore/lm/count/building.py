"""Builds a `Trie` from n-grams in any order, such as an ARPA file lists."""

from functools import partial
from typing import NamedTuple

import numpy as np

from nncore.lm.count.sorting import counting_sort
from nncore.lm.count.trie import MAX_LOG10, Level, Trie
from nncore.lm.count.trie_kernels import ABSENT, Floats, UInt32s
from nncore.text.vocabulary import END, START, Vocabulary
from nncore_jit.threads import in_threads

ROWS_AT_ONCE = 1 << 14


class Ngrams(NamedTuple):
    """Some n-grams of one length."""

    rows: UInt32s
    """(n-grams, n) word numbers."""
    log10_probs: Floats
    log10_backoffs: Floats


def joined(parts: list[Ngrams]) -> Ngrams:
    return Ngrams(*map(np.concatenate, zip(*parts, strict=True)))


def backed_off(trie: Trie, missing: UInt32s) -> Ngrams:
    """N-grams that the trie lacks, with the probabilities that it gives them by backing off."""
    contexts = trie.find(missing, missing.shape[1] - 1)
    weights = np.where(contexts == ABSENT, 0, trie.log10_backoffs[contexts])
    suffixes = np.pad(missing[:, 1:].astype(np.int64), [(0, 0), (0, 1)], constant_values=END)
    shorter = trie.score(suffixes.ravel(), bos=False).reshape(suffixes.shape)[:, -2]
    return Ngrams(missing, np.clip(weights + shorter, -MAX_LOG10, 0), np.zeros_like(shorter))


class TrieBuilder:
    """Takes the n-grams of each length in turn, beginning with the whole vocabulary in order."""

    def __init__(self, vocabulary: Vocabulary, log10_probs: Floats, log10_backoffs: Floats) -> None:
        self._vocabulary, self._levels = vocabulary, [Level.of_unigrams(log10_probs)]
        self._backoffs = log10_backoffs
        """Those of the last level."""

    def add(self, ngrams: Ngrams) -> None:
        """Add the next level. A context that pruning removed is restored, with its backed-off probability.

        Raises ValueError for an n-gram that is listed twice.
        """
        trie, rows = Trie.from_levels(self._levels.copy()), ngrams.rows
        parts = np.array_split(rows, len(rows) // ROWS_AT_ONCE + 1)
        parents = np.concatenate(list(in_threads(partial(trie.find, length=trie.order), parts)))
        if len(orphans := rows[parents == ABSENT]):
            self._restore(trie, np.unique(orphans[:, :-1], axis=0))
            self.add(ngrams)
            return
        parents, words = (parents - trie.starts[-2]).astype(np.uint32), rows[:, -1].copy()
        del trie
        order, _ = counting_sort(words, len(self._vocabulary), np.arange(len(rows), dtype=np.uint32))
        order, fanouts = counting_sort(parents.take(order), len(self._backoffs), order)
        parents, words = parents.take(order), words.take(order)
        if len(repeats := np.flatnonzero((words[1:] == words[:-1]) & (parents[1:] == parents[:-1]))):
            first, *rest = rows[order[repeats[0]]].tolist()
            spelt = self._vocabulary.words
            text = ["<s>" if first == START else spelt[first], *(spelt[word] for word in rest)]
            raise ValueError(f"'{' '.join(text)}' is listed twice")
        self._levels.append(Level(words, ngrams.log10_probs.take(order), fanouts, self._backoffs))
        self._backoffs = ngrams.log10_backoffs.take(order)

    def finish(self) -> Trie:
        return Trie.from_levels(self._levels)

    def _restore(self, trie: Trie, missing: UInt32s) -> None:
        """Make the last level again, with the `missing` n-grams too."""
        last = self._levels.pop()
        listed = Ngrams(trie.ngrams(trie.order, *trie.starts[-2:]), last.log10_probs, self._backoffs)
        self._backoffs = last.log10_backoffs
        self.add(joined([listed, backed_off(trie, missing)]))
