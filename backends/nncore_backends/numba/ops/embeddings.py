"""Embeddings, and mixtures of them."""

import numpy as np

from nncore_backends.numba.machine.language import (
    address,
    fma,
    inline,
    item,
    item_bytes,
    kernel,
    lanes,
    load,
    load_whole,
    prefetch,
    share,
    splat,
    store,
    store_whole,
)
from nncore_backends.numba.machine.tape import launch
from nncore_backends.numba.machine.target import CACHE_LINE, VECTOR_BYTES
from nncore_backends.numba.ops.activations import apply_mask
from nncore_backends.numba.ops.arrays import ArrayKernels
from nncore_backends.numba.ops.base import empty, empty_like, flat, tasks_for
from nncore_spec import Array, Mask

ENTRIES_AHEAD = 12
"""How far ahead of its use a table's row is fetched from memory."""


@inline
def fetch_row(table: Array, ids: Array, entry: int, left: int, vectors: int) -> None:
    """Start to fetch some vectors of the row that an entry names, if there is such an entry."""
    first = address(table) + item(ids, min(entry, len(ids) - 1)) * table.strides[0] + left * item_bytes(table)
    for offset in range(0, vectors * VECTOR_BYTES, CACHE_LINE):
        prefetch(first + offset)


@inline
def weighted_sum(out: Array, table: Array, ids: Array, weights: Array, skips_zeros: bool) -> None:
    """out ← Σ weights[i] · table[ids[i]]. Any further ids are those that will be wanted next."""
    width = lanes(out)
    wide = len(out) // (4 * width) * 4 * width
    for j in range(0, wide, 4 * width):
        a = b = c = d = splat(out, 0)
        for i in range(len(weights)):
            weight, row = weights[i], table[item(ids, i)]
            if weight != 0 or not skips_zeros:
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
            if weights[i] != 0 or not skips_zeros:
                fetch_row(table, ids, i + ENTRIES_AHEAD, j, 1)
                total = fma(weights[i], load(table[item(ids, i)], j), total)
        store(out, j, total)


@kernel
def mix(task: int, tasks: int, out: Array, table: Array, ids: Array, mixing: Array) -> None:
    """out[i, s] ← Σⱼ mixing[s, j] · table[ids[i, j]], without the terms of weight 0. `ids` is flattened."""
    start, stop = share(task, tasks, len(out), 1)
    words = mixing.shape[1]
    for slot in range(len(mixing)):
        first, last = 0, words
        while first < last and mixing[slot, first] == 0:
            first += 1
        while first < last and mixing[slot, last - 1] == 0:
            last -= 1
        for i in range(start, stop):
            weighted_sum(out[i, slot], table, ids[i * words + first :], mixing[slot, first:last], True)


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
        launch(mix, tasks_for(out.size + ids.size * table.shape[1], len(ids)), out, table, flat(ids), mixing)
        return out
