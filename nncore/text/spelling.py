"""The probability of an unseen word's spelling. Without it, gibberish would outscore real text."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from nncore.text.splitting import SPACE
from nncore.text.vocabulary import join_words
from nncore_jit.host import kernel
from nncore_jit.threads import shared_property

BYTES = 256
WORD_START = SPACE * BYTES + SPACE
"""The context of a word's first byte."""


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
        text = np.frombuffer(b"  " + join_words(words or [""]), np.uint8).astype(np.int32)
        first, second, third = text[:-2], text[1:-1], text[2:]
        trigrams = (np.where(second == SPACE, SPACE, first) * BYTES + second) * BYTES + third
        return cls(np.stack(np.unique(trigrams, return_counts=True), axis=1).astype(np.int32))

    def log_probs(self, words: Sequence[str]) -> NDArray[np.float64]:
        """The log probability of each word's spelling. Words hold no spaces."""
        return self.log_probs_of_text(join_words(words))

    def log_probs_of_text(self, words: bytes) -> NDArray[np.float64]:
        """The same for words in UTF-8, with a space after each."""
        log_probs = np.zeros(words.count(b" "))
        if words:
            _add_log_probs(words, self._trigrams, self._counts, *self._lower_orders, log_probs)
        return log_probs

    @shared_property
    def _lower_orders(self) -> tuple[NDArray[np.float64], NDArray[np.float64], NDArray[np.intp]]:
        """P(byte | previous byte), and for each two-byte context its count and its first trigram's row."""
        bigrams = np.bincount(self._trigrams % BYTES**2, self._counts, BYTES**2).reshape(BYTES, BYTES)
        probability = np.full(BYTES, 1 / BYTES)
        for counts in (bigrams.sum(0), bigrams):
            totals, followers = counts.sum(-1, keepdims=True), (counts > 0).sum(-1, keepdims=True)
            probability = _smooth.function(counts, totals, followers, probability)
        contexts = self._trigrams // BYTES
        totals = np.bincount(contexts, self._counts, BYTES**2).astype(np.float64)
        return probability.ravel(), totals, np.bincount(contexts + 1, minlength=BYTES**2 + 1).cumsum()


@kernel(inline=True)
def _smooth(counts: Any, totals: Any, followers: Any, lower: Any) -> Any:
    """Witten-Bell: (count + T · lower) / (total + T), where the context has T distinct followers."""
    weight = np.maximum(followers, 1)
    return (counts + weight * lower) / (totals + weight)


@kernel
def _add_log_probs(
    words: bytes,
    trigrams: NDArray[np.int32],
    counts: NDArray[np.int32],
    bigram_probabilities: NDArray[np.float64],
    totals: NDArray[np.float64],
    rows: NDArray[np.intp],
    log_probs: NDArray[np.float64],
) -> None:
    word, context = 0, WORD_START
    for byte in words:
        if word == len(log_probs):
            break
        trigram, row, stop = context * BYTES + byte, rows[context], rows[context + 1]
        while row < stop and trigrams[row] < trigram:
            row += 1
        count = counts[row] if row < stop and trigrams[row] == trigram else 0
        lower = bigram_probabilities[trigram % BYTES**2]
        log_probs[word] += np.log(_smooth(count, totals[context], stop - rows[context], lower))
        word, context = (word + 1, WORD_START) if byte == SPACE else (word, trigram % BYTES**2)
