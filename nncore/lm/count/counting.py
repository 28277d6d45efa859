"""Counts the n-grams of a text, one length after another.

The occurrences of the n-grams are kept in sorted order. Dealing them out by the word that comes before each
leaves the (n + 1)-grams sorted, so a length takes a few passes and no comparisons.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nncore.lm.count.sorting import sorted_by
from nncore.lm.count.trie_kernels import Numbers
from nncore.text.vocabulary import START
from nncore_jit.host import kernel

POSITION, NGRAM = 0, 1
"""The columns of a list of occurrences: where each begins in the text, and its place in its level."""
BATCH = 1024


class Counted(NamedTuple):
    """The distinct n-grams of one length, in the order of a `Level`."""

    words: Numbers
    parents: Numbers
    """Where each one's first n − 1 words stand in the level before."""
    suffixes: Numbers
    """The same for its last n − 1 words."""
    counts: Numbers
    firsts: Numbers
    """Those that begin with word w are the ones from firsts[w] up to firsts[w + 1]."""

    @property
    def openers(self) -> slice:
        """Those that begin with `<s>`."""
        return slice(self.firsts[START], self.firsts[START + 1])


class Counter:
    """`level` holds the unigrams at first. Every `END` of the text is also the next sentence's `START`."""

    def __init__(self, tokens: NDArray[np.integer], vocabulary_size: int) -> None:
        self._text = np.concatenate([[START], tokens], dtype=np.uint32, casting="unsafe")
        positions = np.arange(1, len(self._text), dtype=np.uint32)
        order, counts = sorted_by(self._text[1:], vocabulary_size, positions)
        self._bucket_starts = counts.cumsum(dtype=np.uint32) - counts
        self.first_seen = np.where(counts, order.take(self._bucket_starts, mode="clip"), 0)
        """Where each word first occurs, counting from 1, or else 0."""
        words, root = np.arange(vocabulary_size + 1, dtype=np.uint32), np.zeros(vocabulary_size, np.uint32)
        self._occurrences = np.stack([order, words[:-1].repeat(counts)], axis=1)
        self._openers = 0, 0
        self.level = Counted(words[:-1], root, root, counts, words)

    @property
    def occurrences(self) -> int:
        return len(self._occurrences)

    def lengthen(self) -> Counted:
        """Count the next level."""
        shorter, heads = self.level, self._bucket_starts.copy()
        dealt = np.empty((len(self._text), 2), np.uint32)
        _deal(self._text, self._occurrences, *self._openers, heads, np.empty(BATCH, np.uint32), dealt)
        self._occurrences = dealt
        # Only the part of an array that is written takes memory.
        suffixes, counts = np.empty(len(dealt), np.uint32), np.zeros(len(dealt), np.uint32)
        firsts = np.zeros_like(shorter.firsts)
        self._occurrences = dealt[: _group(dealt, self._bucket_starts, heads, suffixes, counts, firsts)]
        size = firsts[-1]
        words, parents = np.empty(size, np.uint32), np.empty(size, np.uint32)
        self.level = Counted(words, parents, suffixes[:size], counts[:size], firsts)
        _relate(shorter, self.level)
        self._openers = int(firsts[START]), int(firsts[START + 1])
        return self.level


@kernel
def _deal(
    text: Numbers,
    occurrences: Numbers,
    first_opener: int,
    after_openers: int,
    heads: Numbers,
    earlier: Numbers,
    dealt: Numbers,
) -> None:
    """Add each occurrence to the bucket of the word before it, unless it begins with `<s>`."""
    for start in range(0, len(occurrences), BATCH):
        batch = occurrences[start : start + BATCH]
        for i in range(len(batch)):  # In a loop of their own, these scattered reads overlap.
            earlier[i] = text[batch[i, POSITION] - 1]
        for i in range(len(batch)):
            if not first_opener <= batch[i, NGRAM] < after_openers:
                place = heads[earlier[i]]
                dealt[place, POSITION], dealt[place, NGRAM] = batch[i, POSITION] - 1, batch[i, NGRAM]
                heads[earlier[i]] = place + 1


@kernel
def _group(
    dealt: Numbers, starts: Numbers, stops: Numbers, suffixes: Numbers, counts: Numbers, firsts: Numbers
) -> int:
    """Fill the last three arrays. Make a list of occurrences of the buckets, and return its length."""
    size, found = 0, np.uint32(0)
    for word in range(len(starts)):
        previous = np.int64(-1)
        for i in range(starts[word], stops[word]):
            suffix = np.int64(dealt[i, NGRAM])
            found = np.uint32(found + (suffix != previous))
            ngram, previous = np.uint32(found - 1), suffix
            suffixes[ngram] = suffix
            counts[ngram] += 1
            dealt[size, POSITION], dealt[size, NGRAM] = dealt[i, POSITION], ngram
            size += 1
        firsts[word + 1] = found
    return size


@kernel
def _relate(shorter: Counted, level: Counted) -> None:
    """Fill in the words and the parents. An n-gram's parent has its first word, and its suffix's parent."""
    for i in range(len(level.words)):
        level.words[i], level.parents[i] = (
            shorter.words[level.suffixes[i]],
            shorter.parents[level.suffixes[i]],
        )
    for word in range(len(level.firsts) - 1):
        parent = np.uint64(shorter.firsts[word])
        for i in range(level.firsts[word], level.firsts[word + 1]):
            parent += np.uint64(shorter.suffixes[parent] != level.parents[i])  # Mostly enough, and no branch.
            while shorter.suffixes[parent] != level.parents[i]:
                parent += np.uint64(1)
            level.parents[i] = parent
