"""A `TableLayer` as a table of its 16-bit terms, so that it takes a few row sums and no product.

A word's rows are filled when the word is first met. Loading a model therefore costs nothing, and only the
words of the text take memory.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nncore_backends.numba.machine.language import (
    Vector,
    atomic_load,
    atomic_replace,
    ceil_divide,
    convert,
    fetch,
    fma,
    halves,
    inline,
    item,
    kernel,
    lane_sum,
    lanes,
    load,
    load_whole,
    routine,
    scratch,
    share,
    share_range,
    splat,
    store,
)
from nncore_backends.numba.machine.tape import launch, unrecorded
from nncore_backends.numba.ops.arrays import fill
from nncore_backends.numba.ops.base import empty, lanes_of, tasks_for
from nncore_backends.numba.ops.functions import maximum
from nncore_backends.numba.ops.pairs import PairKernels
from nncore_backends.numba.ops.products import ProductKernels
from nncore_backends.numba.ops.tiles import TRANSPOSED_AT_ONCE, multiply_panels, pack_panels
from nncore_spec import Array
from nncore_spec.composites.quantised import ROUNDERS
from nncore_spec.scoring_layers import Derived, Memo, PairLayer, TableLayer

ROUNDER = ROUNDERS["float64"]
WORDS_AT_ONCE = TRANSPOSED_AT_ONCE
ROWS_AHEAD = 8


class Table(NamedTuple):
    """The units are padded with zeros to whole vectors of int16."""

    terms: Array
    """int16 (words, slots, units)"""
    steps: Array
    bias: Array
    filled: Array
    """int64, with a bit for each word."""
    embeddings: Array
    panels: Array
    """float64 (slots, panels, width, lanes): the weight, in steps."""


class FirstLayer(NamedTuple):
    """The tables of a batch's first layer, and the examples' rows in them. `pair_rows` may be empty."""

    context: Table
    words: Array
    pairs: Table
    pair_rows: Array


@kernel
def largest_squares(task: int, tasks: int, out: Array, embeddings: Array) -> None:
    out[task] = 0
    for i in share_range(task, tasks, len(embeddings), 1):
        total = convert(out, splat(embeddings, 0))
        for j in range(0, embeddings.shape[1], lanes(embeddings)):
            some = convert(out, load(embeddings[i], j))
            total = fma(some, some, total)
        out[task] = max(out[task], lane_sum(total))


@kernel
def pack_slots(slot: int, slots: int, panels: Array, weight: Array) -> None:
    width = len(weight) // slots
    pack_panels(panels[slot], weight[slot * width : (slot + 1) * width])


@inline
def _is_filled(table: Table, word: int) -> bool:
    return bool(atomic_load(table.filled, word >> 6) >> (word & 63) & 1)


@routine
def _fill_words(table: Table, words: Array) -> None:
    """Threads that fill the same word write the same numbers."""
    embeddings, panels, terms = table.embeddings, table.panels, table.terms
    vectors = scratch(panels, (len(words), embeddings.shape[1]))
    products = scratch(panels, (len(words), terms.shape[2]))
    for i in range(len(words)):
        for j in range(0, embeddings.shape[1], lanes(embeddings)):
            store(vectors[i], j, convert(vectors, load(embeddings[words[i]], j)))
    for slot in range(len(panels)):
        multiply_panels(products, vectors, panels[slot], False, vectors[:0], False)
        for i in range(len(words)):
            for j in range(0, terms.shape[2], lanes(products)):
                store(
                    terms[words[i], slot], j, convert(terms, load_whole(products[i], j) + ROUNDER - ROUNDER)
                )
    for word in words:
        while not _is_filled(table, word):
            bits = atomic_load(table.filled, word >> 6)
            atomic_replace(table.filled, word >> 6, bits, bits | 1 << (word & 63))


@kernel
def fill_rows_for(task: int, tasks: int, table: Table, words: Array) -> None:
    """Fill the rows that these (batch, slots) words lack."""
    missing, count = scratch(words, (WORDS_AT_ONCE,)), 0
    for i in share_range(task, tasks, len(words), 1):
        for slot in range(words.shape[1]):
            word = item(words[i], slot)
            if not _is_filled(table, word):
                missing[count], place = word, 0
                while missing[place] != word:
                    place += 1
                count += place == count
                if count == WORDS_AT_ONCE:
                    _fill_words(table, missing)
                    count = 0
    if count:
        _fill_words(table, missing[:count])


@inline
def _fetch_terms(table: Table, words: Array) -> None:
    for slot in range(len(words)):
        fetch(table.terms[np.uint64(item(words, slot)), slot], 0, table.terms.shape[2])


@inline
def _look_up(table: Table, words: Array, j: int) -> tuple[Vector, Vector]:
    """The layer's outputs for (slots,) words, for two vectors of units from j on."""
    total = splat(table.terms, 0)
    for slot in range(len(words)):
        total += load_whole(table.terms[np.uint64(item(words, slot)), slot], j)
    low, high = halves(total)
    steps, bias, k = table.steps, table.bias, j + lanes(table.steps)
    return (
        convert(steps, low) * load_whole(steps, j) + load_whole(bias, j),
        convert(steps, high) * load_whole(steps, k) + load_whole(bias, k),
    )


@inline
def fetch_first_layer(layer: FirstLayer, i: int) -> None:
    _fetch_terms(layer.context, layer.words[i])
    if len(layer.pair_rows):
        _fetch_terms(layer.pairs, layer.pair_rows[i])


@inline
def first_layer(layer: FirstLayer, i: int, j: int) -> tuple[Vector, Vector]:
    """Example i's sums for two vectors of units from j on."""
    low, high = _look_up(layer.context, layer.words[i], j)
    if len(layer.pair_rows):
        of_pair = _look_up(layer.pairs, layer.pair_rows[i], j)
        low, high = low + of_pair[0], high + of_pair[1]
    return low, high


@kernel
def logits_from_tables(
    task: int, tasks: int, out: Array, first: FirstLayer, output: Table, bias: Array, targets: Array
) -> None:
    start, stop = share(task, tasks, len(out), 1)
    for i in range(start, stop):
        coming = min(i + ROWS_AHEAD, stop - 1)
        fetch_first_layer(first, coming)
        _fetch_terms(output, targets[coming])
        total = splat(out, 0)
        for j in range(0, len(output.steps), lanes(output.terms)):
            hidden, weights = first_layer(first, i, j), _look_up(output, targets[i], j)
            total += fma(maximum(hidden[0], 0.0), weights[0], maximum(hidden[1], 0.0) * weights[1])
        out[i] = lane_sum(total) + bias[targets[i, 0]]


class TableKernels(ProductKernels, PairKernels):
    def table_logits(
        self,
        context: TableLayer,
        pairs: PairLayer | None,
        output: TableLayer,
        bias: Array,
        windows: Array,
        targets: Array,
    ) -> Array:
        self._require_range(windows, len(bias))
        self._require_range(targets, len(bias))
        out, column = empty(targets.shape, bias.dtype), targets[:, None]
        tables = self._first_layer(context, pairs, windows), self._table_for(output, column)
        tasks = tasks_for(len(out) * len(context.bias))
        launch(logits_from_tables, tasks, out, *tables, bias, column)
        return out

    def _kept(self, memo: Memo | None, name: str, derive: Callable[[], Derived]) -> Derived:
        return derive() if memo is None else memo.keep(name, lambda: unrecorded(derive))

    def _first_layer(self, context: TableLayer, pairs: PairLayer | None, windows: Array) -> FirstLayer:
        words = windows[:, -(len(context.weight) // context.embeddings.shape[1]) :]
        table = self._table_for(context, words)
        if pairs is None:
            return FirstLayer(table, words, table, words[:0])
        rows = self.find_pairs(pairs.known, windows)[:, None]
        return FirstLayer(table, words, self._table_for(pairs.table, rows), rows)

    def _table_for(self, layer: TableLayer, words: Array) -> Table:
        """The layer's table, with the rows of these (batch, slots) words filled."""
        table = self._kept(layer.memo, "table", lambda: self._empty_table(layer))
        launch(fill_rows_for, tasks_for(4 * words.size), table, words)
        return table

    def _largest_square(self, embeddings: Array) -> Array:
        parts = empty((tasks_for(embeddings.size),), np.float64)
        launch(largest_squares, len(parts), parts, embeddings)
        return self.max(parts)

    def _empty_table(self, layer: TableLayer) -> Table:
        (words, width), units = layer.embeddings.shape, len(layer.bias)
        slots, padding = len(layer.weight) // width, -units % (2 * lanes_of(layer.bias))
        weight, steps = self._in_steps(layer, self._largest_square(layer.embeddings))
        weight, steps, bias = (
            self.concatenate([x, np.zeros((*x.shape[:-1], padding), x.dtype)], x.ndim - 1)
            for x in (weight, steps, layer.bias)
        )
        panels = empty((slots, len(steps) // lanes_of(weight), width, lanes_of(weight)), weight.dtype)
        launch(pack_slots, slots, panels, weight)
        filled = empty((ceil_divide(words, 64),), np.int64)
        fill(filled[None], 0)
        return Table(
            empty((words, slots, len(steps)), np.int16), steps, bias, filled, layer.embeddings, panels
        )
