"""A back-off n-gram model as four flat arrays, which are also its stored form.

Every n-gram is a node. Nodes are numbered by length and then by their words, so the node of a unigram is
the word's number, and the n-grams that continue a context by one word lie side by side in rising order.
No hash function is part of the format: the tables that speed up a search are made when first needed.
They are not `text.key_table`'s, which took 19 bytes an n-gram against 8, and 1.5 times as long to score.

`END` is `<s>` as the first word of an n-gram and `</s>` as the last, and stands nowhere else. Its unigram
has the probability of `</s>`, and the back-off weight and the continuations of `<s>`.
"""

import math
from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from nncore.lm.count import trie_kernels as kernels
from nncore.lm.count.trie_kernels import ABSENT, Automaton, Floats, TileScratch, TrieArrays, UInt32s
from nncore.text.vocabulary import END
from nncore_jit.threads import shared_property

MAX_ORDER = 32
MAX_NGRAMS = 2**32 - 2
"""Nodes are 32-bit numbers."""
MAX_LOG10 = 1000.0
"""No value is further from zero. Lower ones all mean a probability of zero."""
LN_10 = math.log(10)

DTYPES = {"words": np.uint32, "log10_probs": np.float32, "fanouts": np.uint32, "log10_backoffs": np.float32}
"""Each node's last word, its probability, how many nodes continue it, and its back-off weight.

The longest n-grams have no entries in the last two.
"""


class Level(NamedTuple):
    """The n-grams of one length, in the order of their nodes."""

    words: UInt32s
    log10_probs: Floats
    fanouts: UInt32s
    """How many of them continue each n-gram of the level before."""
    log10_backoffs: Floats
    """The back-off weight of each n-gram of the level before."""

    @classmethod
    def of_unigrams(cls, log10_probs: Floats) -> Self:
        words = np.arange(len(log10_probs), dtype=np.uint32)
        return cls(words, log10_probs, words[:0], log10_probs[:0])


def log10_of(probabilities: NDArray[np.floating]) -> Floats:
    """Rounding may have pushed a value just over 1. `np.log` is several times faster than `np.log10`."""
    logs: Floats = np.log(probabilities, dtype=np.float32)
    logs /= LN_10
    return np.minimum(logs, 0, out=logs)


class Trie:
    """Values are base-10 logs in float32, as in KenLM, so an ARPA file passes through unchanged."""

    def __init__(self, vocabulary_size: int, order: int, arrays: Mapping[str, NDArray[Any]]) -> None:
        """Raises ValueError unless the arrays form a trie. The kernels rely on that, and check nothing."""
        if type(order) is not int or not 1 <= order <= MAX_ORDER:
            raise ValueError(f"the order must be from 1 to {MAX_ORDER}, not {order!r}")
        for name, dtype in DTYPES.items():
            if arrays[name].dtype != dtype or arrays[name].ndim != 1:
                raise ValueError(f"{name} is not a vector of {np.dtype(dtype)}")
        self.order = order
        self.words: UInt32s = arrays["words"]
        """The last word of each node."""
        self.log10_probs: Floats = arrays["log10_probs"]
        self.log10_backoffs: Floats = arrays["log10_backoffs"]
        """One for each node but the longest n-grams, which are never contexts."""
        if len(self.words) > MAX_NGRAMS:
            raise ValueError(f"there are over {MAX_NGRAMS:,} n-grams; prune the model")
        if vocabulary_size + int(arrays["fanouts"].sum()) != len(self.words):
            raise ValueError("the n-gram arrays do not fit together")
        self.children = np.append(np.uint32(vocabulary_size), arrays["fanouts"])
        """Node i is continued by the nodes from children[i] up to children[i + 1]."""
        self.children.cumsum(out=self.children)
        self.starts = [0]
        """The n-grams are the nodes from starts[n − 1] up to starts[n]."""
        while len(self.starts) <= order and self.starts[-1] < len(self.children):
            self.starts.append(int(self.children[self.starts[-1]]))
        self._check()

    @classmethod
    def from_levels(cls, levels: list[Level]) -> Self:
        """The first level holds every word of the vocabulary. The list is emptied, to free its memory."""
        size, order = len(levels[0].words), len(levels)
        pieces = dict(zip(Level._fields, zip(*levels, strict=True), strict=True))
        levels.clear()
        return cls(size, order, {name: np.concatenate(pieces.pop(name)) for name in DTYPES})

    @property
    def arrays(self) -> dict[str, NDArray[Any]]:
        """The stored form."""
        stored = self.words, self.log10_probs, np.diff(self.children), self.log10_backoffs
        return dict(zip(DTYPES, stored, strict=True))

    @property
    def sizes(self) -> list[int]:
        """How many n-grams there are of each length."""
        return np.diff(self.starts).tolist()

    @shared_property
    def tables(self) -> TrieArrays:
        """The trie as kernels take it. From now on, a node's four values lie together in one cache line."""
        nodes, contexts = len(self.words), len(self.log10_backoffs)
        records = np.empty((nodes + 1, 4), np.uint32)
        values = records.view(np.float32)
        columns = records[: contexts + 1, 0], records[:nodes, 1], values[:nodes, 2], values[:contexts, 3]
        tables = TrieArrays(np.array(self.starts), *columns, np.zeros(2 * nodes, np.uint32))
        kernels.fill(tables, self.children, self.words, self.log10_probs, self.log10_backoffs)
        self.children, self.words, self.log10_probs, self.log10_backoffs = columns
        return tables

    @shared_property
    def advance(self) -> Callable[[int, int], tuple[float, int, int, bool]]:
        """`trie_kernels.step`, from a state and a word's number. The state `ABSENT` is no context."""
        return kernels.step.bind(self._linked[0], ABSENT, END)

    @property
    def has_all_suffixes(self) -> bool:
        """Whether each n-gram is there without its first word too, as it is unless pruning removed that."""
        return self._linked[1] == sum(length * size for length, size in enumerate(self.sizes))

    def score(self, tokens: NDArray[np.int64], bos: bool) -> Floats:
        """log₁₀ P(token | its sentence so far), for sentences that are separated by `END`."""
        tokens, scores = np.ascontiguousarray(tokens, np.int64), np.empty(len(tokens), np.float32)
        if tokens.view(np.uint64).max(initial=0) >= self.starts[1]:
            raise IndexError("a word number is outside the vocabulary")
        kernels.score(self.tables, tokens, bool(bos), TileScratch.empty(), scores)
        return scores

    def log_probs(self, tokens: NDArray[np.int64], bos: bool) -> NDArray[np.floating]:
        """`score` in natural logs."""
        return np.multiply(self.score(tokens, bos), LN_10, dtype=np.float64)

    def step(self, context: Sequence[int], word: int) -> tuple[float, int, int]:
        """log₁₀ P(word | context), the length of the n-gram that gave it, and how many words still matter.

        The context may begin with `START`.
        """
        advance, state = self.advance, ABSENT
        for number in (*context, word):
            log10_prob, state, length, _ = advance(state, number)
            if not length:
                raise IndexError("a word number is outside the vocabulary")
        return log10_prob, length, bisect_right(self.starts, state)

    def distribution(self, context: Sequence[int]) -> Floats:
        """log₁₀ P(word | context) for every word."""
        if not all(0 <= word < self.starts[1] for word in context):
            raise IndexError("a word number is outside the vocabulary")
        log10_probs = self.log10_probs[: self.starts[1]].copy()
        for length in range(1, min(self.order, len(context) + 1)):
            node = context[-length]
            for word in context[len(context) - length + 1 :]:
                node = node if node == ABSENT else self._child(node, word)
            if node != ABSENT:
                continuations = slice(self.children[node], self.children[node + 1])
                log10_probs += self.log10_backoffs[node]
                log10_probs[self.words[continuations]] = self.log10_probs[continuations]
        return log10_probs

    def find(self, rows: UInt32s, length: int) -> NDArray[np.int64]:
        """The node of the first `length` words of each row, or `ABSENT`. `length` is at most the order."""
        nodes = np.empty(len(rows), np.int64)
        kernels.find(self.tables, rows, length, nodes)
        return nodes

    def ngrams(self, length: int, start: int, stop: int) -> UInt32s:
        """The (stop − start, length) words of a run of nodes that all have this length."""
        rows, path = np.empty((stop - start, length), np.uint32), [start]
        while len(path) < length:
            path.insert(0, bisect_right(self.children, path[0]) - 1)
        kernels.spell(self.children, self.words, np.array(path), rows)
        return rows

    @shared_property
    def _linked(self) -> tuple[Automaton, int]:
        automaton = Automaton(self.tables, np.zeros(len(self.words), np.uint32))
        return automaton, kernels.link_suffixes(automaton)

    @shared_property
    def _child(self) -> Callable[[int, int], int]:
        return kernels.child.bind(self.tables, END, END)

    def _check(self) -> None:
        contexts, nodes, size = len(self.children) - 1, len(self.words), self.starts[1]
        if (
            self.starts[self.order - 1 :] != [contexts, nodes]
            or len(self.log10_probs) != nodes
            or len(self.log10_backoffs) != contexts
        ):
            raise ValueError("the n-gram arrays do not fit together")
        if self.words.max() >= size:
            raise ValueError("an n-gram has a word that is not in the vocabulary")
        rises = np.concatenate([[True], self.words[1:] > self.words[:-1], [True]])
        rises[self.children] = True
        if not rises.all():
            raise ValueError("the n-grams are not in order")
        closing = size + np.flatnonzero(self.words[size:contexts] == END)
        if (self.children[closing + 1] > self.children[closing]).any() or self.log10_backoffs[closing].any():
            raise ValueError("an n-gram goes on after </s>")
        for values, most in ((self.log10_probs, 0), (self.log10_backoffs, MAX_LOG10)):
            if not (values.min(initial=0) >= -MAX_LOG10 and values.max(initial=0) <= most):
                raise ValueError("a probability or a back-off weight is out of range")
