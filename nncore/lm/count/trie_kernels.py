"""The loops that search a `Trie`."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nncore.text.array_types import Bytes, Integers
from nncore.text.hashing import GOLDEN
from nncore.text.sentences import scan
from nncore.text.spelling import SpellingArrays, SpellingModel, spell_word
from nncore.text.vocabulary import END, START, UNKNOWN
from nncore.text.word_table import OPENING, WordArrays
from nncore_jit.host import kernel

UInt32s = NDArray[np.uint32]
Floats = NDArray[np.float32]

ABSENT = -1
"""In place of a node. As a context, it means that nothing is known of earlier words."""
FREE = 0
"""An unused slot. Node 0 continues no context."""
GOLDEN_32 = GOLDEN >> np.uint64(32)
ONE, TWO = np.uint64(1), np.uint64(2)
"""Indices are unsigned, which spares each access numba's test for a negative one."""
TILE = 512
"""How many tokens are scored at a time, which keeps the working arrays in the nearest cache."""


class TrieArrays(NamedTuple):
    """A `Trie` as kernels take it. The children i to j of a context have a hash table in slots 2i to 2j.

    A `KeyTable` in their place takes 19 bytes an n-gram instead of 8, and 1.5 times as long to score.
    """

    starts: Integers
    children: UInt32s
    words: UInt32s
    probs: Floats
    backoffs: Floats
    slots: UInt32s


class TileScratch(NamedTuple):
    """Scratch arrays for a tile. All but the first have an item for each search that is under way."""

    scores: Floats
    positions: UInt32s
    contexts: UInt32s
    slots: NDArray[np.uint64]
    nodes: UInt32s
    is_active: NDArray[np.bool_]

    @staticmethod
    def empty() -> "TileScratch":
        dtypes = np.float32, np.uint32, np.uint32, np.uint64, np.uint32, np.bool_
        return TileScratch._make(np.empty(TILE, dtype) for dtype in dtypes)


@kernel
def fill(trie: TrieArrays, children: UInt32s, words: UInt32s, probs: Floats, backoffs: Floats) -> None:
    """Copy the four arrays into the tables, in one pass, and put each node in its slot."""
    for node in range(len(words)):
        trie.words[node], trie.probs[node] = words[node], probs[node]
        if node < len(backoffs):
            trie.children[node], trie.backoffs[node] = children[node], backoffs[node]
    trie.children[-1] = children[-1]
    for context in range(len(trie.children) - 1):
        for node in range(trie.children[context], trie.children[context + 1]):
            slot = _first_slot(trie, context, trie.words[node])
            while trie.slots[slot] != FREE:
                slot = _next_slot(trie, context, slot)
            trie.slots[slot] = node


@kernel(inline=True)
def _first_slot(trie: TrieArrays, context: int, word: int) -> np.uint64:
    """Where a search begins. A context with no continuations gets slot 0, which is always `FREE`."""
    start, stop = trie.children[np.uint64(context)], trie.children[np.uint64(context) + ONE]
    spread = np.uint64(np.uint32(np.uint64(word) * GOLDEN_32))
    slot: np.uint64 = TWO * start + (spread * np.uint64(stop - start) >> np.uint64(31))
    return slot * np.uint64(start < stop)


@kernel(inline=True)
def _next_slot(trie: TrieArrays, context: int, slot: np.uint64) -> np.uint64:
    start, stop = trie.children[np.uint64(context)], trie.children[np.uint64(context) + ONE]
    return TWO * start if slot + ONE == TWO * stop else slot + ONE


@kernel(inline=True)
def _must_skip(trie: TrieArrays, node: np.uint32, word: int) -> bool:
    """Whether a search must go on. Words are inserted in rising order, so it passes only lower ones."""
    return (node != FREE) & (trie.words[node] < word)  # type: ignore[no-any-return]


@kernel(inline=True)
def _search(trie: TrieArrays, context: int, word: int, slot: np.uint64) -> np.uint32:
    """The node at which a search stops. Unless that is `FREE` or has a higher word, it is the wanted one."""
    while _must_skip(trie, trie.slots[slot], word):
        slot = _next_slot(trie, context, slot)
    return trie.slots[slot]  # type: ignore[no-any-return]


@kernel(inline=True)
def child(trie: TrieArrays, context: int, word: int) -> int:
    """The node that continues a context by a word, or `ABSENT`."""
    node = _search(trie, context, word, _first_slot(trie, context, word))
    return np.int64(node) if (node != FREE) & (trie.words[node] == word) else ABSENT  # type: ignore[return-value]


@kernel
def find(trie: TrieArrays, rows: UInt32s, length: int, nodes: Integers) -> None:
    """Fill `nodes` with that of the first `length` words of each row."""
    for i in range(len(rows)):
        nodes[i] = rows[i, 0]
    for column in range(1, length):
        for i in range(len(rows)):
            if nodes[i] != ABSENT:
                nodes[i] = child(trie, nodes[i], rows[i, column])


@kernel
def spell(children: UInt32s, words: UInt32s, path: Integers, rows: UInt32s) -> None:
    """Fill `rows` with the words of a run of nodes. `path` has the first one's ancestors, and then itself."""
    last = len(path) - 1
    for i in range(len(rows)):
        rows[i, last] = words[path[last]]
        for column in range(last - 1, -1, -1):
            while children[path[column] + 1] <= path[column + 1]:
                path[column] += 1
            rows[i, column] = words[path[column]]
        path[last] += 1


@kernel
def score(trie: TrieArrays, tokens: Integers, bos: bool, work: TileScratch, scores: Floats) -> None:
    """Fill `scores` with log₁₀ P(token | its sentence so far). Each tile starts a context's length early."""
    done, overlap = 0, len(trie.starts) - 2
    while done < len(tokens):
        start = max(0, done - overlap)
        stop = min(len(tokens), start + TILE)
        _score_tile(trie, tokens[start:stop], bos, work)
        for i in range(done, stop):
            scores[np.uint64(i)] = work.scores[np.uint64(i - start)]
        done = stop


@kernel
def _score_tile(trie: TrieArrays, tokens: Integers, bos: bool, work: TileScratch) -> None:
    """Fill `work.scores`. Each round lengthens the n-grams by a word, wherever the model has the context.

    It extends contexts to the right and not matches to the left, as a pruned model may lack a suffix.
    All searches take one step before any takes the next, in loops that mostly have no branch. Their reads
    of memory then overlap.
    """
    scores, positions, contexts, slots, nodes, is_active = work
    count, before = np.uint64(0), START
    for i in range(len(tokens)):
        scores[i] = trie.probs[np.uint64(tokens[i])]
        positions[count], contexts[count] = i, before
        count += np.uint64(bos | (before != START))
        before = tokens[i]

    for _ in range(len(trie.starts) - 2):
        for i in range(count):
            scores[positions[i]] += trie.backoffs[contexts[i]]
            slots[i] = _first_slot(trie, contexts[i], tokens[positions[i]])
        for i in range(count):
            nodes[i] = trie.slots[slots[i]]
            is_active[i] = _must_skip(trie, nodes[i], tokens[positions[i]])
        for i in range(count):
            if is_active[i]:
                slot = _next_slot(trie, contexts[i], slots[i])
                nodes[i] = _search(trie, contexts[i], tokens[positions[i]], slot)
        for i in range(count):
            position, node = positions[i], nodes[i]
            found = (node != FREE) & (trie.words[node] == tokens[position])
            scores[position] = trie.probs[node] * np.float32(found) + scores[position] * np.float32(not found)
            is_active[i] = found & (tokens[position] != END) & (position + 1 < len(tokens))
        searched, count = count, np.uint64(0)
        for i in range(searched):
            positions[count], contexts[count] = positions[i] + ONE, nodes[i]
            count += np.uint64(is_active[i])


class LineWorkspace(NamedTuple):
    """What `score_sentence` reads, and its scratch arrays, which only one thread may use at a time."""

    vocabulary: WordArrays
    trie: TrieArrays
    spelling: SpellingArrays
    charges_spelling: bool
    work: TileScratch
    tokens: Integers
    stops: Integers
    unseen: Bytes
    scores: Floats

    @staticmethod
    def allocate(
        vocabulary: WordArrays, trie: TrieArrays, spelling: SpellingModel | None, size: int
    ) -> "LineWorkspace":
        """For lines of up to `size` bytes."""
        tokens, stops = np.empty((2, size + 1), np.int64)
        unseen, scores = np.empty(size, np.uint8), np.empty(size, np.float32)
        spellings = (spelling or SpellingModel.estimate([])).arrays, spelling is not None
        return LineWorkspace(vocabulary, trie, *spellings, TileScratch.empty(), tokens, stops, unseen, scores)


@kernel
def score_sentence(workspace: LineWorkspace, text: bytes, bos: bool, eos: bool) -> float:
    """The natural log of P of one line, as `Tokenizer.spaced` gives it."""
    vocabulary, trie, spelling, charges_spelling, work, tokens, stops, unseen, scores = workspace
    count, unseen_count, _ = scan(vocabulary, text, tokens, stops, unseen)
    count -= not eos
    score(trie, tokens[:count], bos, work, scores)
    total = 0.0
    for i in range(count):
        total += scores[i]
    total, at = total * math.log(10), 0
    for _ in range(unseen_count if charges_spelling else 0):
        log_prob, at = spell_word(spelling, unseen, at)
        total += log_prob
    return total


class Automaton(NamedTuple):
    """A state is the node of the last words that still matter: it has continuations or a back-off weight."""

    trie: TrieArrays
    suffix_links: UInt32s
    """(nodes,) 1 + the longest state that is a proper suffix of the node, or 0 for none."""


@kernel
def link_suffixes(automaton: Automaton) -> int:
    """Fill in the links, and return the summed length of each n-gram's longest proper suffix here."""
    trie, suffix_links = automaton
    total = 0
    for context in range(len(trie.children) - 1):
        for node in range(trie.children[context], trie.children[context + 1]):
            word = int(np.int64(trie.words[node]))
            _, state, length, _ = step(automaton, suffix_links[context] - 1, word)
            suffix_links[node], total = state + 1, total + length
    return total


@kernel(inline=True)
def step(automaton: Automaton, state: int, word: int) -> tuple[float, int, int, bool]:
    """log₁₀ P(word | state), the next state, the matched n-gram's length, and whether the word is unknown.

    The word `OPENING` starts a sentence and costs nothing. What is no state or no word gives NaN.
    """
    trie, suffix_links = automaton
    contexts = len(trie.backoffs)
    if not (ABSENT <= state < contexts and OPENING <= word < trie.starts[1]):
        return np.nan, ABSENT, 0, False
    if word == OPENING:
        return 0.0, START if contexts else ABSENT, 1, False
    total, node = 0.0, word
    while state != ABSENT:
        found = child(trie, state, word)
        if found != ABSENT:
            node = found
            break
        total, state = total + trie.backoffs[np.uint64(state)], suffix_links[np.uint64(state)] - 1
    length = 1
    while trie.starts[length] <= node:
        length += 1
    matters = node < contexts and (trie.children[node] < trie.children[node + 1] or trie.backoffs[node] != 0)
    state = node if matters else suffix_links[np.uint64(node)] - 1
    return total + trie.probs[np.uint64(node)], state, length, word == UNKNOWN
