"""Embeddings, mixtures of them, and bags of them."""

import numpy as np

from nncore_backends.numba.machine.language import (
    address,
    fma,
    inline,
    kernel,
    lanes,
    load,
    prefetch,
    share,
    splat,
    store,
)
from nncore_backends.numba.machine.tape import launch
from nncore_backends.numba.machine.target import CACHE_LINE
from nncore_backends.numba.ops.activations import apply_mask
from nncore_backends.numba.ops.arrays import ArrayKernels, set_to
from nncore_backends.numba.ops.base import empty, empty_like, tasks_for
from nncore_spec import Array, Mask

ENTRIES_AHEAD = 8
"""How far ahead of its use a row of a bag's table is fetched from memory."""


@inline
def _add_multiple(total: Array, row: Array, weight: float) -> None:
    for j in range(0, len(total), lanes(total)):
        store(total, j, fma(weight, load(row, j), load(total, j)))


@kernel
def mix(task: int, tasks: int, out: Array, table: Array, ids: Array, mixing: Array) -> None:
    """out[i, s] ← Σⱼ mixing[s, j] · table[ids[i, j]], without the terms of weight 0."""
    start, stop = share(task, tasks, len(out), 1)
    for i in range(start, stop):
        for slot in range(len(mixing)):
            set_to(out[i, slot], 0)
            for word in range(ids.shape[1]):
                if mixing[slot, word] != 0:
                    _add_multiple(out[i, slot], table[ids[i, word]], mixing[slot, word])


@kernel
def sum_bags(
    task: int, tasks: int, out: Array, table: Array, ids: Array, weights: Array, offsets: Array
) -> None:
    start, stop = share(task, tasks, len(out), 1)
    for bag in range(start, stop):
        set_to(out[bag], 0)
        for i in range(offsets[bag], offsets[bag + 1]):
            coming = table[ids[min(i + ENTRIES_AHEAD, len(ids) - 1)]]
            for offset in range(0, len(coming) * coming.itemsize, CACHE_LINE):
                prefetch(address(coming) + offset)
            _add_multiple(out[bag], table[ids[i]], weights[i])


@kernel
def spread_bags(task: int, tasks: int, out: Array, gradient: Array, weights: Array, offsets: Array) -> None:
    start, stop = share(task, tasks, len(out), 1)
    reached = 0
    for i in range(start, stop):
        while reached < len(offsets) and offsets[reached] <= i:
            reached += 1
        for j in range(0, out.shape[1], lanes(out)):
            of_bag = load(gradient[reached - 1], j) if 0 < reached < len(offsets) else splat(out, 0)
            store(out[i], j, of_bag * weights[i])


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

    def embedding_bag(self, table: Array, ids: Array, weights: Array, offsets: Array) -> Array:
        self._require_range(ids, len(table))
        self._require_range(offsets, len(ids) + 1)
        out = empty((len(offsets) - 1, table.shape[1]), table.dtype)
        launch(sum_bags, tasks_for(len(ids) * table.shape[1], len(out)), out, table, ids, weights, offsets)
        return out

    def embedding_bag_backward(self, gradient: Array, weights: Array, offsets: Array) -> Array:
        self._require_range(offsets, len(weights) + 1)
        out = empty((len(weights), gradient.shape[1]), gradient.dtype)
        launch(spread_bags, tasks_for(out.size), out, gradient, weights, offsets)
        return out

    def _mixed(self, table: Array, ids: Array, mixing: Array) -> Array:
        out = empty((len(ids), len(mixing), table.shape[1]), table.dtype)
        launch(mix, tasks_for(out.size + ids.size * table.shape[1], len(ids)), out, table, ids, mixing)
        return out
