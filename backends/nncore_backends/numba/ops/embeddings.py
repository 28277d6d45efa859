"""Embeddings, and mixtures of them."""

import numpy as np

from nncore_backends.numba.machine.language import (
    fetch,
    fma,
    inline,
    item,
    kernel,
    lanes,
    load,
    load_whole,
    share,
    splat,
    store,
    store_whole,
)
from nncore_backends.numba.machine.tape import launch
from nncore_backends.numba.ops.activations import apply_mask
from nncore_backends.numba.ops.arrays import ENTRIES_AHEAD, NARROW_AHEAD, ArrayKernels
from nncore_backends.numba.ops.base import aligned_rows, empty, empty_like, tasks_for
from nncore_spec import Array, Bags, Mask


@inline
def fetch_row(table: Array, ids: Array, entry: int, left: int, vectors: int) -> None:
    """Start to fetch some vectors of table[ids[entry]], or past the end, of the last id's row."""
    fetch(table[item(ids, min(entry, len(ids) - 1))], left, vectors * lanes(table))


@inline
def weighted_sum(out: Array, table: Array, ids: Array, weights: Array, fetches: bool) -> None:
    """out ← Σ weights[i] · table[ids[i]]. If it `fetches`, it prefetches the rows of later ids."""
    width = lanes(out)
    wide = len(out) // (4 * width) * 4 * width
    for j in range(0, wide, 4 * width):
        a = b = c = d = splat(out, 0)
        for i in range(len(weights)):
            weight, row = item(weights, i), table[item(ids, i)]
            if fetches:
                fetch_row(table, ids, i + ENTRIES_AHEAD, j, 4)
            a = fma(weight, load_whole(row, j), a)
            b = fma(weight, load_whole(row, j + width), b)
            c = fma(weight, load_whole(row, j + 2 * width), c)
            d = fma(weight, load_whole(row, j + 3 * width), d)
        store_whole(out, j, a)
        store_whole(out, j + width, b)
        store_whole(out, j + 2 * width, c)
        store_whole(out, j + 3 * width, d)
    for j in range(wide, len(out), width):
        total = splat(out, 0)
        for i in range(len(weights)):
            if fetches:
                fetch_row(table, ids, i + NARROW_AHEAD, j, 1)
            total = fma(item(weights, i), load(table[item(ids, i)], j), total)
        store(out, j, total)


@kernel
def list_terms(task: int, tasks: int, terms: Bags, mixing: Array) -> None:
    """Make a bag for each slot, of the words whose weight in it is not 0."""
    end = terms.offsets[0] = 0
    for slot in range(len(mixing)):
        for word in range(mixing.shape[1]):
            terms.ids[end], terms.weights[end] = word, mixing[slot, word]
            end += mixing[slot, word] != 0
        terms.offsets[slot + 1] = end


@kernel
def mix(task: int, tasks: int, out: Array, table: Array, ids: Array, terms: Bags, buffers: Array) -> None:
    """out[i, s] ← Σ weight · table[ids[i, word]], over the terms of slot s."""
    start, stop = share(task, tasks, len(out), 1)
    rows, slots = buffers[task], out.shape[1]
    for i in range(start, stop):
        words, upcoming = ids[i], ids[min(i + 1, len(ids) - 1)]
        for term in range(terms.offsets[slots]):
            rows[term] = item(words, item(terms.ids, term))
        for word in range(len(words)):
            if word == 0 or item(upcoming, word) != item(upcoming, word - 1):
                fetch(table[item(upcoming, word)], 0, table.shape[1])
        for slot in range(slots):
            first, last = terms.offsets[slot], terms.offsets[slot + 1]
            fetch(out[min(i + 1, stop - 1), slot], 0, table.shape[1])
            weighted_sum(out[i, slot], table, rows[first:], terms.weights[first:last], False)


class EmbeddingKernels(ArrayKernels):
    def embed(self, table: Array, ids: Array, mixing: Array | None = None, mask: Mask | None = None) -> Array:
        if mixing is None:
            vectors = self.gather(table, ids)
        else:
            self._require_range(ids, len(table))
            vectors = self._mixed(table, ids, mixing)
        out = vectors.reshape(len(ids), vectors.shape[1] * table.shape[1])
        return apply_mask(out, out, mask)

    def embed_backward(
        self, gradient: Array, width: int, mixing: Array | None = None, mask: Mask | None = None
    ) -> Array:
        batch, slots = len(gradient), gradient.shape[1] // width
        rows = apply_mask(empty_like(gradient), gradient, mask).reshape(batch * slots, width)
        if mixing is not None:
            ids = np.arange(batch * slots, dtype=np.int64).reshape(batch, slots)
            return self._mixed(rows, ids, mixing.T).reshape(batch * mixing.shape[1], width)
        return self.slice(rows, 0, 0, len(rows)) if mask is None else rows

    def _mixed(self, table: Array, ids: Array, mixing: Array) -> Array:
        out = empty((len(ids), len(mixing), table.shape[1]), table.dtype)
        entries = empty((mixing.size,), np.int64), empty((mixing.size,), mixing.dtype)
        terms = Bags(*entries, empty((len(mixing) + 1,), np.int64))
        launch(list_terms, 1, terms, mixing)
        tasks = tasks_for((out.size + ids.size * table.shape[1]) // 4, len(ids))
        launch(mix, tasks, out, table, ids, terms, aligned_rows(tasks, mixing.size, np.int64))
        return out
