"""The loops that search a `Trie`. `score` and `step` take the trie's order and its four tables first."""

import numpy as np
from numpy.typing import NDArray

from nncore.compiled import kernel
from nncore.lm.count.trie import ABSENT
from nncore.text.vocabulary import END, START

Nodes = NDArray[np.int64]
Words = NDArray[np.uint32]
Values = NDArray[np.float32]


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
    before: int | np.int64,
    after_end: int | np.int64,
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
    before, after_end = np.int64(ABSENT), np.int64(START)  # As literals, they would compile `score` again.
    scores, nodes = score(order, children, words, probs, backoffs, tokens, before, after_end)
    length = needed = 0
    for k in range(order):
        node = nodes[k]
        if node != ABSENT:
            length = k + 1
            if length < order and (children[node] < children[node + 1] or backoffs[node] != 0):
                needed = length
    return scores[-1], length, needed
