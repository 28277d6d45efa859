"""Finds the distinct n-grams among many, each given as its context's node and its last word."""

import numpy as np
from numpy.typing import NDArray

from nncore.compiled import kernel

Numbers = NDArray[np.uint32]

MAX_PAIRS = 2**32 - 2
"""Places are 32-bit numbers, which halves the memory that building a model takes."""


@kernel
def distinct_pairs(
    parents: Numbers, words: Numbers, parent_count: int, word_count: int
) -> tuple[Numbers, Numbers, Numbers]:
    """The parent and word of each distinct pair, in rising order, and each given pair's place among them.

    Two counting sorts, by word and then by parent, take linear time.
    """
    size = len(parents)
    word_starts, parent_starts = np.zeros(word_count + 1, np.uint32), np.zeros(parent_count + 1, np.uint32)
    for i in range(size):
        word_starts[words[i] + 1] += 1
        parent_starts[parents[i] + 1] += 1
    for i in range(word_count):
        word_starts[i + 1] += word_starts[i]
    for i in range(parent_count):
        parent_starts[i + 1] += parent_starts[i]
    by_word, by_both = np.empty(size, np.uint32), np.empty(size, np.uint32)
    for i in range(size):
        by_word[word_starts[words[i]]] = i
        word_starts[words[i]] += 1
    for k in range(size):
        pair = by_word[k]
        by_both[parent_starts[parents[pair]]] = pair
        parent_starts[parents[pair]] += 1

    places, found = by_word, 0
    found_parents, found_words = np.empty(size, np.uint32), np.empty(size, np.uint32)
    parent, word = -1, -1
    for k in range(size):
        pair = by_both[k]
        found += (parents[pair] != parent) | (words[pair] != word)
        parent, word = parents[pair], words[pair]
        found_parents[found - 1], found_words[found - 1], places[pair] = parent, word, found - 1
    return found_parents[:found], found_words[:found], places
