"""Sums the rows of each text in a block. A word's character n-grams are summed once, and remembered."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nncore.classify.fasttext.features import Features, SplitTexts
from nncore.text.array_types import Integers
from nncore.text.key_table import KeyTable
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


class _WordCache(NamedTuple):
    """Words are only ever added, so a thread can read theirs while another adds more."""

    words: KeyTable
    pooled: Pooled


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
            with _caching:
                known, numbers = self._remember(split)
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

    def _remember(self, split: SplitTexts) -> tuple[Pooled, Integers]:
        """Cache all these words, afresh if there is no room. Return the cache, and each word's number."""
        cache, self._cache = self._cache, None  # If this is interrupted, no half-made cache remains.
        words = KeyTable() if cache is None else cache.words
        known, numbers = len(words), words.add(split.words.keys)
        if cache is None:
            capacity = max(self._capacity, len(words))
            sums = self._ops.full((capacity, self._table.shape[1]), 0)
            cache = _WordCache(words, Pooled(sums, np.zeros(capacity, np.int64)))
        elif len(words) > len(cache.pooled.counts):
            del cache, words
            return self._remember(split)
        starts = np.empty(len(words), np.int64)
        starts[numbers] = split.words.starts
        new = self.pool_rows(self._features.word_rows(split.text, words.keys[known:], starts[known:]))
        self._ops.scatter_add(cache.pooled.sums, self._ops.from_numpy(np.arange(known, len(words))), new.sums)
        cache.pooled.counts[known : len(words)] = new.counts
        self._cache = cache
        return cache.pooled, numbers

    def _sums(self, table: Array, bags: Ragged) -> Array:
        ids, offsets = (self._ops.from_numpy(array, copy=False) for array in bags.arrays)
        return self._ops.embedding_bag(table, ids, self._ops.full(bags.ids.shape, 1), offsets)
