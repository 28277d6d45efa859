"""The loops that build and search a `Trie`. Each search takes the trie's order and its four tables first."""

import numpy as np
from numpy.typing import NDArray

from nncore.compiled import kernel
from nncore.lm.count.trie import ABSENT
from nncore.text.vocabulary import END, START

Nodes = NDArray[np.int64]
Words = NDArray[np.uint32]
Values = NDArray[np.float32]


@kernel
def distinct_pairs(
    parents: Nodes, words: Words, parent_count: int, word_count: int
) -> tuple[Nodes, Words, Nodes]:
    """The parent and word of each distinct pair, in rising order, and each given pair's place among them.

    Two counting sorts, by word and then by parent, take linear time.
    """
    size = len(parents)
    word_starts, parent_starts = np.zeros(word_count + 1, np.int64), np.zeros(parent_count + 1, np.int64)
    for i in range(size):
        word_starts[words[i] + 1] += 1
        parent_starts[parents[i] + 1] += 1
    for i in range(word_count):
        word_starts[i + 1] += word_starts[i]
    for i in range(parent_count):
        parent_starts[i + 1] += parent_starts[i]
    by_word, by_both = np.empty(size, np.int64), np.empty(size, np.int64)
    for i in range(size):
        by_word[word_starts[words[i]]] = i
        word_starts[words[i]] += 1
    for k in range(size):
        i = by_word[k]
        by_both[parent_starts[parents[i]]] = i
        parent_starts[parents[i]] += 1

    places, found = by_word, 0
    found_parents, found_words = np.empty(size, np.int64), np.empty(size, np.uint32)
    parent, word = ABSENT, 0
    for k in range(size):
        i = by_both[k]
        found += (parents[i] != parent) | (words[i] != word)
        parent, word = parents[i], words[i]
        found_parents[found - 1], found_words[found - 1], places[i] = parent, word, found - 1
    return found_parents[:found], found_words[:found], places


@kernel
def _search(words: Words, wanted: Nodes, places: Nodes, sizes: Nodes, count: int) -> None:
    """Many binary searches: move each place to the last word of its range that is not above the wanted.

    All take one step before any takes the next. Their reads of memory then overlap, and no branch is guessed.
    """
    open_searches, left = np.empty(count, np.uint64), 0
    for i in range(count):
        open_searches[left] = i
        left += int(sizes[i] > 1)
    while left:
        searches, left = left, 0
        for k in range(searches):
            search = open_searches[k]
            half = sizes[search] >> 1
            places[search] += half * (words[np.uint64(places[search] + half)] <= wanted[search])
            sizes[search] -= half
            open_searches[np.uint64(left)] = search
            left += int(sizes[search] > 1)


@kernel
def score(
    order: int,
    children: Nodes,
    words: Words,
    probs: Values,
    backoffs: Values,
    tokens: Nodes,
    before: int,
    after_end: int,
) -> tuple[Values, Nodes]:
    """log₁₀ P(token | context) for each token, and the nodes of the last 1, 2, … `order` tokens.

    The unigram `before` precedes the first token, and `after_end` takes the place of an `END`. Either may
    be `ABSENT`. Each round lengthens the n-grams by a word, in all positions where the context is known. It
    goes on from the contexts and not from the matches, as a pruned model may lack an n-gram's suffix.
    """
    size, count = len(tokens), 0
    scores, last_nodes = np.empty(size, np.float32), np.full(order, ABSENT, np.int64)
    work = np.empty((4, size), np.int64)
    positions, nodes, sizes, wanted = work[0], work[1], work[2], work[3]
    for i in range(size):
        if not 0 <= tokens[i] < children[0]:
            raise IndexError("a word number is outside the vocabulary")
        scores[i], last_nodes[0] = probs[tokens[i]], tokens[i]
        positions[count], nodes[count] = i, before
        count += before != ABSENT
        before = after_end if tokens[i] == END else tokens[i]

    for length in range(1, order):
        for i in range(count):
            context, position = np.uint64(nodes[i]), np.uint64(positions[i])
            scores[position] += backoffs[context]
            nodes[i], wanted[i] = children[context], tokens[position]
            sizes[i] = children[context + np.uint64(1)] - nodes[i]
        _search(words, wanted, nodes, sizes, count)
        searched, count = count, 0
        for i in range(searched):
            node, position = (
                np.uint64(nodes[i] * sizes[i]),
                np.uint64(positions[i]),
            )  # An empty range gives 0.
            found = (sizes[i] > 0) & (words[node] == wanted[i])
            prob, backed_off, following = probs[node], scores[position], positions[i] + 1
            scores[position] = prob if found else backed_off
            if following == size and found:
                last_nodes[length] = node
            positions[count], nodes[count] = following, node
            count += found & (wanted[i] != END) & (following < size)
    return scores, last_nodes


@kernel
def step(
    order: int, children: Nodes, words: Words, probs: Values, backoffs: Values, tokens: Nodes
) -> tuple[np.float32, int, int]:
    """See `Trie.step`. A context that has no continuation and no back-off weight can be forgotten."""
    scores, nodes = score(order, children, words, probs, backoffs, tokens, np.int64(ABSENT), np.int64(START))
    length = needed = 0
    for k in range(order):
        node = nodes[k]
        if node != ABSENT:
            length = k + 1
            if length < order and (children[node] < children[node + 1] or backoffs[node] != 0):
                needed = length
    return scores[-1], length, needed
