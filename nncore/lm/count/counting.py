"""Counts the n-grams of a text, one length after another.

The occurrences of the n-grams are kept in sorted order. A stable bucket sort by the word that comes before
each leaves the (n + 1)-grams sorted, so a length takes a few passes and no comparisons.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nncore.lm.count.sorting import counting_sort
from nncore.lm.count.trie_kernels import UInt32s
from nncore.text.vocabulary import START
from nncore_jit.host import kernel

POSITION, NGRAM = 0, 1
"""The columns of a list of occurrences: where each begins in the text, and its place in its level."""
BATCH = 1024


class NgramCounts(NamedTuple):
    """The distinct n-grams of one length, in the order of a `Level`."""

    words: UInt32s
    parents: UInt32s
    """Where each one's first n − 1 words stand in the level before."""
    suffixes: UInt32s
    """The same for its last n − 1 words."""
    counts: UInt32s
    firsts: UInt32s
    """Those that begin with word w are the ones from firsts[w] up to firsts[w + 1]."""

    @property
    def openers(self) -> slice:
        """Those that begin with `<s>`."""
        return slice(self.firsts[START], self.firsts[START + 1])


class NgramCounter:
    """`level` holds the unigrams at first. Every `END` of the text is also the next sentence's `START`."""

    def __init__(self, tokens: NDArray[np.integer], vocabulary_size: int) -> None:
        self._text = np.concatenate([[START], tokens], dtype=np.uint32, casting="unsafe")
        positions = np.arange(1, len(self._text), dtype=np.uint32)
        order, counts = counting_sort(self._text[1:], vocabulary_size, positions)
        self._bucket_starts = counts.cumsum(dtype=np.uint32) - counts
        self.first_seen = np.where(counts, order.take(self._bucket_starts, mode="clip"), 0)
        """Where each word first occurs, counting from 1, or else 0."""
        words, root = np.arange(vocabulary_size + 1, dtype=np.uint32), np.zeros(vocabulary_size, np.uint32)
        self._occurrences = np.stack([order, words[:-1].repeat(counts)], axis=1)
        self._openers = 0, 0
        self.level = NgramCounts(words[:-1], root, root, counts, words)

    @property
    def occurrences(self) -> int:
        return len(self._occurrences)

    def next_level(self) -> NgramCounts:
        """Count the next level."""
        shorter, heads = self.level, self._bucket_starts.copy()
        buckets = np.empty((len(self._text), 2), np.uint32)
        earlier = np.empty(BATCH, np.uint32)
        _fill_buckets(self._text, self._occurrences, *self._openers, heads, earlier, buckets)
        self._occurrences = buckets  # This frees the old list before more is allocated.
        # Only the part of an array that is written takes memory.
        suffixes, counts = np.empty(len(buckets), np.uint32), np.zeros(len(buckets), np.uint32)
        firsts = np.zeros_like(shorter.firsts)
        self._occurrences = buckets[: _group(buckets, self._bucket_starts, heads, suffixes, counts, firsts)]
        size = firsts[-1]
        words, parents = np.empty(size, np.uint32), np.empty(size, np.uint32)
        self.level = NgramCounts(words, parents, suffixes[:size], counts[:size], firsts)
        _link_parents(shorter, self.level)
        self._openers = int(firsts[START]), int(firsts[START + 1])
        return self.level


@kernel
def _fill_buckets(
    text: UInt32s,
    occurrences: UInt32s,
    first_opener: int,
    after_openers: int,
    heads: UInt32s,
    earlier: UInt32s,
    buckets: UInt32s,
) -> None:
    """Add each occurrence to the bucket of the word before it, unless it begins with `<s>`."""
    for start in range(0, len(occurrences), BATCH):
        batch = occurrences[start : start + BATCH]
        for i in range(len(batch)):  # In a loop of their own, these scattered reads overlap.
            earlier[i] = text[batch[i, POSITION] - 1]
        for i in range(len(batch)):
            if not first_opener <= batch[i, NGRAM] < after_openers:
                place = heads[earlier[i]]
                buckets[place, POSITION], buckets[place, NGRAM] = batch[i, POSITION] - 1, batch[i, NGRAM]
                heads[earlier[i]] = place + 1


@kernel
def _group(
    buckets: UInt32s, starts: UInt32s, stops: UInt32s, suffixes: UInt32s, counts: UInt32s, firsts: UInt32s
) -> int:
    """Number the distinct n-grams of the buckets, and fill the last three arrays for `NgramCounts`.

    The buckets are packed, in place, into the next list of occurrences. Returns its length.
    """
    size, found = 0, np.uint32(0)
    for word in range(len(starts)):
        previous = np.int64(-1)
        for i in range(starts[word], stops[word]):
            suffix = np.int64(buckets[i, NGRAM])
            found = np.uint32(found + (suffix != previous))
            ngram, previous = np.uint32(found - 1), suffix
            suffixes[ngram] = suffix
            counts[ngram] += 1
            buckets[size, POSITION], buckets[size, NGRAM] = buckets[i, POSITION], ngram
            size += 1
        firsts[word + 1] = found
    return size


@kernel
def _link_parents(shorter: NgramCounts, level: NgramCounts) -> None:
    """Fill in the words and the parents. An n-gram's parent has its first word, and its suffix's parent."""
    for i in range(len(level.words)):
        suffix = level.suffixes[i]
        level.words[i], level.parents[i] = shorter.words[suffix], shorter.parents[suffix]
    for word in range(len(level.firsts) - 1):
        parent = np.uint64(shorter.firsts[word])
        for i in range(level.firsts[word], level.firsts[word + 1]):
            parent += np.uint64(shorter.suffixes[parent] != level.parents[i])  # Mostly enough, and no branch.
            while shorter.suffixes[parent] != level.parents[i]:
                parent += np.uint64(1)
            level.parents[i] = parent
