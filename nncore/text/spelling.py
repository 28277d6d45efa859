"""The probability of an unseen word's spelling. Without it, gibberish would outscore real text."""

from collections.abc import Sequence
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from nncore.text.vocabulary import utf8

BYTES = 256
SPACE = ord(" ")


class SpellingModel:
    """A trigram model of the UTF-8 bytes of a word and the space after it, with Witten-Bell smoothing.

    >>> spelling = SpellingModel.estimate(["walking", "talking", "talked"])
    >>> likely, unlikely = spelling.log_probs(["walked", "xqzvjk"])
    >>> bool(likely > unlikely)
    True
    """

    def __init__(self, table: NDArray[np.int32]) -> None:
        """`table` has a row (three bytes as one number, count) for each trigram, in rising order."""
        if table.dtype != np.int32 or table.ndim != 2 or table.shape[1] != 2 or not len(table):
            raise ValueError("the spelling model has the wrong shape")
        self.table, self._trigrams, self._counts = table, table[:, 0].copy(), table[:, 1].copy()
        in_order = (np.diff(self._trigrams, prepend=-1, append=BYTES**3) > 0).all()
        if not in_order or self._counts.min() < 1:
            raise ValueError("the spelling model's counts are not valid")

    @classmethod
    def estimate(cls, words: Sequence[str]) -> Self:
        """Count each distinct word once, since unseen words look like rare ones."""
        trigrams, _ = _trigrams(_spaced(words or [""]))
        return cls(np.stack(np.unique(trigrams, return_counts=True), axis=1).astype(np.int32))

    def log_probs(self, words: Sequence[str]) -> NDArray[np.float64]:
        """The log probability of each word's spelling. Words hold no spaces."""
        return self.log_probs_of_text(_spaced(words))

    def log_probs_of_text(self, words: bytes) -> NDArray[np.float64]:
        """The same for words in UTF-8, with a space after each."""
        if not words:
            return np.zeros(0)
        trigrams, starts = _trigrams(words)
        bigram_probability, totals, kinds = self._lower_orders
        places = np.minimum(np.searchsorted(self._trigrams, trigrams), len(self._trigrams) - 1)
        counts = np.where(self._trigrams[places] == trigrams, self._counts[places], 0)
        context = trigrams // BYTES
        probability = _smooth(
            counts, totals[context], kinds[context], bigram_probability[trigrams % BYTES**2]
        )
        return np.add.reduceat(np.log(probability), starts)

    @cached_property
    def _lower_orders(self) -> tuple[NDArray[np.float64], NDArray[np.float64], NDArray[np.intp]]:
        """P(byte | previous byte), and for each two-byte context its count and its number of followers."""
        bigrams = np.bincount(self._trigrams % BYTES**2, self._counts, BYTES**2).reshape(BYTES, BYTES)
        probability = np.full(BYTES, 1 / BYTES)
        for counts in (bigrams.sum(0), bigrams):
            totals, kinds = counts.sum(-1, keepdims=True), (counts > 0).sum(-1, keepdims=True)
            probability = _smooth(counts, totals, kinds, probability)
        contexts = self._trigrams // BYTES
        totals = np.bincount(contexts, self._counts, BYTES**2).astype(np.float64)
        return probability.ravel(), totals, np.bincount(contexts, minlength=BYTES**2)


def _smooth(
    counts: NDArray[np.number],
    totals: NDArray[np.number],
    kinds: NDArray[np.number],
    lower: NDArray[np.float64],
) -> NDArray[np.float64]:
    """Witten-Bell: a context leans on the shorter one as often as it has met a new follower."""
    weight = np.maximum(kinds, 1)
    return np.asarray((counts + weight * lower) / (totals + weight), np.float64)


def _spaced(words: Sequence[str]) -> bytes:
    return utf8(" ".join([*words, ""]))


def _trigrams(words: bytes) -> tuple[NDArray[np.int32], NDArray[np.intp]]:
    """One trigram for each byte of each word and for the space after it, and where each word's begin."""
    text = np.frombuffer(b"  " + words, np.uint8).astype(np.int32)
    first, second, third = text[:-2], text[1:-1], text[2:]
    starts_word = second == SPACE
    return (np.where(starts_word, SPACE, first) * BYTES + second) * BYTES + third, np.flatnonzero(starts_word)
