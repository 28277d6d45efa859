"""The probability of an unseen word's spelling. Without it, gibberish would outscore real text."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from nncore.text.array_types import Bytes
from nncore.text.splitting import SPACE
from nncore.text.vocabulary import join_words
from nncore_jit.host import kernel
from nncore_jit.threads import shared_property

BYTES = 256
WORD_START = SPACE * BYTES + SPACE
"""The context of a word's first byte."""
MAX_WORDS = 200_000
"""Of more words than this, an even sample is counted."""


class SpellingArrays(NamedTuple):
    """A `SpellingModel` as kernels take it."""

    trigrams: NDArray[np.int32]
    counts: NDArray[np.int32]
    bigram_probabilities: NDArray[np.float64]
    """P(byte | previous byte)."""
    totals: NDArray[np.float64]
    """The count of each two-byte context."""
    rows: NDArray[np.intp]
    """The row of each context's first trigram."""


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
        sample = words[:: len(words) // (MAX_WORDS + 1) + 1] or [""]
        text = np.frombuffer(b"  " + join_words(sample), np.uint8).astype(np.int32)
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
            _fill_log_probs(self.arrays, words, log_probs)
        return log_probs

    @shared_property
    def arrays(self) -> SpellingArrays:
        bigrams = np.bincount(self._trigrams % BYTES**2, self._counts, BYTES**2).reshape(BYTES, BYTES)
        probability = np.full(BYTES, 1 / BYTES)
        for counts in (bigrams.sum(0), bigrams):
            totals, followers = counts.sum(-1, keepdims=True), (counts > 0).sum(-1, keepdims=True)
            probability = _smooth.function(counts, totals, followers, probability)
        contexts = self._trigrams // BYTES
        totals = np.bincount(contexts, self._counts, BYTES**2).astype(np.float64)
        rows = np.bincount(contexts + 1, minlength=BYTES**2 + 1).cumsum()
        return SpellingArrays(self._trigrams, self._counts, probability.ravel(), totals, rows)


@kernel(inline=True)
def _smooth(counts: Any, totals: Any, followers: Any, lower: Any) -> Any:
    """Witten-Bell: (count + T · lower) / (total + T), where the context has T distinct followers."""
    weight = np.maximum(followers, 1)
    return (counts + weight * lower) / (totals + weight)


@kernel
def spell_word(model: SpellingArrays, words: bytes | Bytes, at: int) -> tuple[float, int]:
    """The log probability of the word that begins at `at`, and the position after its space."""
    trigrams, counts, bigram_probabilities, totals, rows = model
    log_prob, context = 0.0, WORD_START
    while True:
        trigram, row, stop = context * BYTES + words[at], rows[context], rows[context + 1]
        while row < stop and trigrams[row] < trigram:
            row += 1
        count = counts[row] if row < stop and trigrams[row] == trigram else 0
        lower = bigram_probabilities[trigram % BYTES**2]
        log_prob += np.log(_smooth(count, totals[context], stop - rows[context], lower))
        if words[at] == SPACE:
            return log_prob, at + 1
        at, context = at + 1, trigram % BYTES**2


@kernel
def _fill_log_probs(model: SpellingArrays, words: bytes, log_probs: NDArray[np.float64]) -> None:
    at = 0
    for word in range(len(log_probs)):
        log_probs[word], at = spell_word(model, words, at)
