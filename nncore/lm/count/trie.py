"""A back-off n-gram model as four flat arrays, which are also its stored form.

Every n-gram is a node. Nodes are numbered by length and then by their words, so the node of a unigram is
the word's number, and the n-grams that continue a context by one word lie side by side in rising order.
No hash function is part of the format, and nothing but a running sum is computed at load.

`END` is `<s>` as the first word of an n-gram and `</s>` as the last, and stands nowhere else. Its unigram
has the probability of `</s>`, and the back-off weight and the continuations of `<s>`.
"""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from types import ModuleType
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from nncore.text.vocabulary import END, START

MAX_ORDER = 32
MAX_LOG10 = 1000.0
"""No value is further from zero. Lower ones all mean a probability of zero."""
LN_10 = math.log(10)
ABSENT = -1
"""In place of a node."""

DTYPES = {"words": np.uint32, "log10_probs": np.float32, "fanouts": np.uint32, "log10_backoffs": np.float32}


class Level(NamedTuple):
    """The n-grams of one length, in the order of their nodes."""

    parents: NDArray[np.uint32]
    """Where each one's first n − 1 words stand in the level before."""
    words: NDArray[np.uint32]
    log10_probs: NDArray[np.floating]
    log10_backoffs: NDArray[np.floating]


class Trie:
    """Values are base-10 logs in float32, as in KenLM, so an ARPA file passes through unchanged."""

    def __init__(self, vocabulary_size: int, order: int, arrays: Mapping[str, NDArray[Any]]) -> None:
        """Raises ValueError unless the arrays form a trie. The kernels rely on that, and check nothing."""
        if type(order) is not int or not 1 <= order <= MAX_ORDER:
            raise ValueError(f"the order must be from 1 to {MAX_ORDER}, not {order!r}")
        for name, dtype in DTYPES.items():
            if arrays[name].dtype != dtype or arrays[name].ndim != 1:
                raise ValueError(f"{name} is not a vector of {np.dtype(dtype)}")
        self.order, self.arrays = order, {name: arrays[name] for name in DTYPES}
        self.words: NDArray[np.uint32] = arrays["words"]
        """The last word of each node."""
        self.log10_probs: NDArray[np.float32] = arrays["log10_probs"]
        self.log10_backoffs: NDArray[np.float32] = arrays["log10_backoffs"]
        """Like the fanouts, they stop before the longest n-grams, which are no contexts."""
        self.children = np.concatenate([[vocabulary_size], arrays["fanouts"]], dtype=np.int64)
        """Node i is continued by the nodes from children[i] up to children[i + 1]."""
        self.children.cumsum(out=self.children)
        self.starts = [0]
        """The n-grams are the nodes from starts[n − 1] up to starts[n]."""
        while len(self.starts) <= order and self.starts[-1] < len(self.children):
            self.starts.append(int(self.children[self.starts[-1]]))
        self._check()
        self._tables = order, self.children, self.words, self.log10_probs, self.log10_backoffs

    @classmethod
    def from_levels(cls, levels: Sequence[Level]) -> Self:
        """The first level holds every word of the vocabulary."""
        contexts = levels[:-1]
        pieces: dict[str, list[Any]] = {
            "words": [level.words for level in levels],
            "log10_probs": [level.log10_probs for level in levels],
            "log10_backoffs": [level.log10_backoffs for level in contexts],
            "fanouts": [
                np.bincount(longer.parents, minlength=len(level.words)).astype(np.uint32)
                for level, longer in zip(contexts, levels[1:], strict=True)
            ],
        }
        arrays = {
            name: np.concatenate(pieces[name] or [[]], dtype=dtype, casting="unsafe")
            for name, dtype in DTYPES.items()
        }
        return cls(len(levels[0].words), len(levels), arrays)

    @property
    def sizes(self) -> list[int]:
        """How many n-grams there are of each length."""
        return [stop - start for start, stop in zip(self.starts, self.starts[1:], strict=False)]

    def score(self, tokens: NDArray[np.int64], bos: bool) -> NDArray[np.float32]:
        """log₁₀ P(token | its sentence so far), for sentences that are separated by `END`."""
        start = START if bos else ABSENT
        return self._kernels.score(*self._tables, np.ascontiguousarray(tokens, np.int64), start, start)[0]  # type: ignore[no-any-return]

    def step(self, context: Sequence[int], word: int) -> tuple[float, int, int]:
        """log₁₀ P(word | context), the length of the n-gram that gave it, and how many words still matter.

        The context may begin with `START`.
        """
        return self._kernels.step(*self._tables, np.array((*context, word), np.int64))  # type: ignore[no-any-return]

    def distribution(self, context: Sequence[int]) -> NDArray[np.float32]:
        """log₁₀ P(word | context) for every word."""
        log10_probs = self.log10_probs[: self.starts[1]].copy()
        _, nodes = self._kernels.score(*self._tables, np.array(context, np.int64), ABSENT, START)
        for node in nodes[:-1].tolist():
            if node != ABSENT:
                continuations = slice(self.children[node], self.children[node + 1])
                log10_probs += self.log10_backoffs[node]
                log10_probs[self.words[continuations]] = self.log10_probs[continuations]
        return log10_probs

    def ngrams(self, length: int, start: int, stop: int) -> NDArray[np.uint32]:
        """The words of a run of nodes, all of one length, as a row for each."""
        rows, nodes = np.empty((stop - start, length), np.uint32), np.arange(start, stop)
        for column in reversed(range(length)):
            rows[:, column] = self.words[nodes]
            nodes = np.searchsorted(self.children, nodes, side="right") - 1
        return rows

    @cached_property
    def _kernels(self) -> ModuleType:
        from nncore.lm.count import trie_kernels

        return trie_kernels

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
        if self.arrays["fanouts"][closing].any() or self.log10_backoffs[closing].any():
            raise ValueError("an n-gram goes on after </s>")
        probs_fit = self.log10_probs.min() >= -MAX_LOG10 and self.log10_probs.max() <= 0
        if not (probs_fit and np.abs(self.log10_backoffs).max(initial=0) <= MAX_LOG10):
            raise ValueError("a probability or a back-off weight is out of range")
