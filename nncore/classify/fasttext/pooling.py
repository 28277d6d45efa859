"""Sums the rows of each text in a block. A word's character n-grams are summed once, and remembered."""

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

CACHE_SHARE, FEWEST_CACHED_FLOATS, MOST_CACHED_WORDS = 1 / 32, 1 << 21, 1 << 18
"""Each process has its own word cache, so its size is a small share of the input matrix's."""

_caching = fork_safe_lock()


class Pooled(NamedTuple):
    sums: Array
    """(bags, dim)"""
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
    """Threads may share it. Its results do not depend on what it has remembered."""

    def __init__(self, ops: Backend, table: Array, features: Features) -> None:
        self._ops, self._table, self._features = ops, table, features
        rows, width = table.shape
        self._capacity = min(max(int(rows * CACHE_SHARE), FEWEST_CACHED_FLOATS // width), MOST_CACHED_WORDS)
        self._cache: _WordCache | None = None

    def pool(self, texts: Sequence[str]) -> Pooled:
        features, split = self._features, self._features.split(texts)
        if features.character_lengths:
            known, numbers = self._cached(split)
            bags = Ragged(numbers, split.offsets)
            found = Pooled(self._sums(known.sums, bags), bags.sums_of(known.counts))
        else:
            rows = features.word_rows(split.text, split.words.keys, split.words.starts)
            found = self.pool_rows(Ragged(rows.ids, rows.offsets[split.offsets]))
        if not features.has_word_ngrams:
            return found
        ngrams = self.pool_rows(features.ngram_rows(split))
        return Pooled(self._ops.add(found.sums, ngrams.sums), found.counts + ngrams.counts)

    def pool_rows(self, rows: Ragged) -> Pooled:
        return Pooled(self._sums(self._table, rows), rows.sizes)

    def _cached(self, split: SplitTexts) -> tuple[Pooled, Integers]:
        """A cache with all these words, and each one's number in it. New ones are summed outside the lock."""
        with _caching:
            cache = self._cache
            numbers, missing, new, inverse = _look_up(cache, split.words.keys)
            if cache is None or cache.promised + len(new) > len(cache.pooled.counts):
                numbers, missing, new, inverse = _look_up(None, split.words.keys)
                cache = self._cache = self._empty_cache(max(self._capacity, len(new)))
            cache.promised += len(new)
        starts = np.empty(len(new), np.int64)
        starts[inverse] = split.words.starts[missing]
        pooled = self.pool_rows(self._features.word_rows(split.text, new.keys, starts))
        with _caching:
            current, self._cache = self._cache, None  # If this is interrupted, no half-filled cache remains.
            numbers[missing] = self._add(cache, new.keys, pooled)[inverse]
            self._cache = current
        return cache.pooled, numbers

    def _empty_cache(self, capacity: int) -> _WordCache:
        """It has one more row, for the sums of words that another thread added first."""
        sums = self._ops.full((capacity + 1, self._table.shape[1]), 0)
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
