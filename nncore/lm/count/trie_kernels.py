"""The loops that build and search a `Trie`. Each search takes the trie's order and its four tables first."""

import numpy as np
from numpy.typing import NDArray

from nncore.compiled import kernel
from nncore.text.vocabulary import END, START

Nodes = NDArray[np.int64]
Words = NDArray[np.uint32]
Values = NDArray[np.float32]

ABSENT = -1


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


@kernel(inline=True)
def _child(children: Nodes, words: Words, node: int, word: int) -> int:
    """The node that continues `node` with `word`, or `ABSENT`. The binary search has no branch to guess."""
    place, size = children[node], children[node + 1] - children[node]
    if size == 0:
        return ABSENT
    while size > 1:
        half = size >> 1
        place += half * (words[np.uint64(place + half)] <= word)
        size -= half
    return place if words[place] == word else ABSENT


@kernel(inline=True)
def _advance(
    children: Nodes, words: Words, probs: Values, backoffs: Values, contexts: Nodes, word: int
) -> tuple[np.float32, int]:
    """log₁₀ P(word | context) and the length of the n-gram that gave it.

    contexts[k] is the node of the last k + 1 words, or `ABSENT`; the word is added to them. Every length is
    tried, because a pruned model may have an n-gram and lack its suffix.
    """
    if not 0 <= word < children[0]:
        raise IndexError("a word number is outside the vocabulary")
    total, length = np.float32(0), 0
    for k in range(len(contexts) - 2, -1, -1):
        context, node = contexts[k], ABSENT
        if context != ABSENT:
            node = _child(children, words, context, word)
            if length == 0 and node == ABSENT:
                total += backoffs[context]
            elif length == 0:
                total, length = total + probs[node], k + 2
        contexts[k + 1] = node
    contexts[0] = word
    return (total, length) if length else (total + probs[word], 1)


@kernel
def score(
    order: int, children: Nodes, words: Words, probs: Values, backoffs: Values, tokens: Nodes, bos: bool
) -> Values:
    """See `Trie.score`."""
    scores, contexts = np.empty(len(tokens), np.float32), np.empty(order, np.int64)
    for i in range(len(tokens)):
        if i == 0 or tokens[i - 1] == END:
            contexts[:] = ABSENT
            contexts[0] = START if bos else ABSENT
        scores[i], _ = _advance(children, words, probs, backoffs, contexts, tokens[i])
    return scores


@kernel
def _walk(
    order: int, children: Nodes, words: Words, probs: Values, backoffs: Values, tokens: Nodes
) -> tuple[Nodes, np.float32, int]:
    """The contexts after the tokens, and what `_advance` said of the last one."""
    contexts, log10_prob, length = np.full(order, ABSENT, np.int64), np.float32(0), 0
    for token in tokens:
        log10_prob, length = _advance(children, words, probs, backoffs, contexts, token)
    return contexts[:-1], log10_prob, length


@kernel
def contexts_after(
    order: int, children: Nodes, words: Words, probs: Values, backoffs: Values, tokens: Nodes
) -> Nodes:
    """The nodes of the last 1, 2, … order − 1 tokens."""
    return _walk(order, children, words, probs, backoffs, tokens)[0]


@kernel
def step(
    order: int, children: Nodes, words: Words, probs: Values, backoffs: Values, tokens: Nodes
) -> tuple[np.float32, int, int]:
    """See `Trie.step`. A context that has no continuation and no back-off weight can be forgotten."""
    contexts, log10_prob, length = _walk(order, children, words, probs, backoffs, tokens)
    needed = 0
    for k in range(len(contexts)):
        node = contexts[k]
        if node != ABSENT and (children[node] < children[node + 1] or backoffs[node] != 0):
            needed = k + 1
    return log10_prob, length, needed
