"""Restores the suffixes of n-grams that pruning removed, as KenLM does when it loads a model.

No probability changes, but the length of the n-gram that KenLM reports for a word does.
"""

import numpy as np

from nncore.lm.count.building import Ngrams, TrieBuilder, backed_off, joined
from nncore.lm.count.trie import Trie
from nncore.lm.count.trie_kernels import ABSENT
from nncore.text.vocabulary import Vocabulary


def with_suffixes(trie: Trie, vocabulary: Vocabulary) -> Trie:
    """A trie that has each n-gram without its first word too. That is `trie` itself for most models."""
    if trie.has_all_suffixes:
        return trie
    levels = [_listed(trie, trie.order)]
    for length in range(trie.order - 1, 1, -1):
        suffixes = np.ascontiguousarray(levels[0].rows[:, 1:])
        missing = np.unique(suffixes[trie.find(suffixes, length) == ABSENT], axis=0)
        levels.insert(0, joined([_listed(trie, length), backed_off(trie, missing)]))
    unigrams = _listed(trie, 1)
    builder = TrieBuilder(vocabulary, unigrams.log10_probs, unigrams.log10_backoffs)
    for level in levels:
        builder.add(level)
    return builder.finish()


def _listed(trie: Trie, length: int) -> Ngrams:
    start, stop = trie.starts[length - 1 : length + 1]
    probs = trie.log10_probs[start:stop].copy()
    backoffs = trie.log10_backoffs[start:stop].copy() if length < trie.order else np.zeros_like(probs)
    return Ngrams(trie.ngrams(length, start, stop), probs, backoffs)
