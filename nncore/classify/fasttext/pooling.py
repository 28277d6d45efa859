"""Sums the rows of each text in a block. A word's character n-grams are summed once, and remembered."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nncore.classify.fasttext.features import Features, SplitTexts
from nncore.text.array_types import Integers, Keys
from nncore.text.key_table import ABSENT, KeyTable
from nncore.text.ragged import Ragged
from nncore_jit.cache import fork_safe_lock
from nncore_spec import Array, Backend

CACHE_SHARE, FEWEST_CACHED_FLOATS, MOST_CACHED_WORDS = 1 / 64, 1 << 21, 1 << 17
"""Each process has its own word cache, so its size is a small share of the input matrix's."""
WORDS_AT_ONCE = 4096
"""A word has dozens of rows, and their numbers would take more memory than anything else."""

_caching = fork_safe_lock()


class Pooled(NamedTuple):
    sums: Array
    """(bags, width)"""
    counts: Integers
    """(bags,) how many rows of the input matrix are in each sum."""


@dataclass
class _WordCache:
    """Words are only ever added, so a thread can read theirs while another adds more."""

    words: KeyTable
    pooled: Pooled
    promised: int = 0
    """How many words it holds, or threads are about to add."""


class Pooler:
    """Sums rows of `table`, and multiplies the sums by a (dim, width) `projection` if there is one.

    Threads may share it.
    """

    def __init__(self, ops: Backend, table: Array, features: Features, projection: Array | None) -> None:
        self._ops, self._table, self._features, self._projection = ops, table, features, projection
        self._width = (table if projection is None else projection).shape[1]
        floats = max(int(math.prod(table.shape) * CACHE_SHARE), FEWEST_CACHED_FLOATS)
        self._capacity = min(floats // self._width, MOST_CACHED_WORDS)
        self._cache: _WordCache | None = None

    def pool(self, texts: Sequence[str]) -> Pooled:
        features = self._features
        if not features.character_lengths:
            return self.pool_rows(features.rows(texts))
        split = features.split(texts)
        known, numbers = self._cached(split)
        bags = Ragged(numbers, split.offsets)
        found = Pooled(self._sums(known.sums, bags), bags.sums_of(known.counts))
        if not features.has_word_ngrams:
            return found
        ngrams = self.pool_rows(features.ngram_rows(split))
        return Pooled(self._ops.add(found.sums, ngrams.sums), found.counts + ngrams.counts)

    def pool_rows(self, rows: Ragged) -> Pooled:
        sums = self._sums(self._table, rows)
        return Pooled(
            sums if self._projection is None else self._ops.matmul(sums, self._projection), rows.sizes
        )

    def _cached(self, split: SplitTexts) -> tuple[Pooled, Integers]:
        """A cache with all these words, and each one's number in it. New ones are summed outside the lock."""
        with _caching:
            cache = self._cache
            numbers, missing, new, inverse = _look_up(cache, split.words.keys)
            if cache is None or cache.promised + len(new) > len(cache.pooled.counts):
                numbers, missing, new, inverse = _look_up(None, split.words.keys)
                cache = self._cache = self._empty_cache(max(self._capacity, len(new)))
            cache.promised += len(new)
        places, new_numbers = np.empty((2, len(new)), np.int64)
        places[inverse] = missing
        for start in range(0, len(new), WORDS_AT_ONCE):
            words = split.words.take(places[start : start + WORDS_AT_ONCE])
            pooled = self.pool_rows(self._features.word_rows(split.text, words))
            with _caching:
                current, self._cache = self._cache, None  # An interruption must not leave it half filled.
                new_numbers[start : start + WORDS_AT_ONCE] = self._add(cache, words.keys, pooled)
                self._cache = current
        numbers[missing] = new_numbers[inverse]
        return cache.pooled, numbers

    def _empty_cache(self, capacity: int) -> _WordCache:
        """It has one more row, for the sums of words that another thread added first."""
        sums = self._ops.full((capacity + 1, self._width), 0)
        return _WordCache(KeyTable(), Pooled(sums, np.zeros(capacity, np.int64)))

    def _add(self, cache: _WordCache, keys: Keys, pooled: Pooled) -> Integers:
        known, numbers = len(cache.words), cache.words.add(keys)
        rows = np.where(numbers >= known, numbers, len(cache.pooled.counts))
        self._ops.scatter_add(cache.pooled.sums, self._ops.from_numpy(rows, copy=False), pooled.sums)
        cache.pooled.counts[numbers] = pooled.counts
        cache.promised -= int((numbers < known).sum())
        return numbers

    def _sums(self, table: Array, bags: Ragged) -> Array:
        ids, offsets = (self._ops.from_numpy(array, copy=False) for array in bags.arrays)
        return self._ops.embedding_bag(table, ids, self._ops.full(bags.ids.shape, 1), offsets)


def _look_up(cache: _WordCache | None, keys: Keys) -> tuple[Integers, Integers, KeyTable, Integers]:
    """Each key's number in the cache; the places of those that have none; and those numbered afresh."""
    numbers, new = (KeyTable() if cache is None else cache.words).find(keys), KeyTable()
    missing = np.flatnonzero(numbers == ABSENT)
    return numbers, missing, new, new.add(keys[missing])
