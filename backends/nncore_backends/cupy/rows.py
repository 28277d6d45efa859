"""Row gradients: adding up repeated rows in an order that never varies.

Entries are sorted by row, and each run of one row is summed as a tree, so a frequent word's thousands of
entries do not fall to one thread. The sort needs only the indices, so a recorded step does it while the
forward pass runs.
"""

import math
from typing import NamedTuple

from nncore_backends.cupy.arrays import ArrayKernels
from nncore_backends.cupy.device import Struct
from nncore_spec import Array, RowGradient

FAN_IN = 16
"""How many terms one thread adds at each level of the tree. A power of two."""
MOST_TERMS = 256
"""Levels are added until a run has at most this many partial sums."""


class Sorted(NamedTuple):
    rows: Array
    order: Array
    heads: Array
    ends: Array


class Runs(NamedTuple):
    """The fields of the kernels' `Runs`."""

    heads: Array
    ends: Array
    sums: Array
    stride: int


class RowKernels(ArrayKernels):
    def scatter_add(self, target: Array, indices: Array, values: Array) -> None:
        self._add_runs(self._runs(RowGradient(indices, values, len(target))), target)

    def scatter_bags(self, table: Array, ids: Array, weights: Array, offsets: Array, values: Array) -> None:
        self._check_range(offsets, len(ids) + 1)
        found, bags, sorted_weights = self._sorted(ids, len(table)), self._like(ids), self._like(weights)
        entries = (found.order, weights, len(ids), offsets, len(values))
        self.gpu.run("locate_bags", len(ids), *entries, bags, sorted_weights)
        self._add_runs(self._sum_runs(found, values, bags, sorted_weights), table)

    def _add_runs(self, runs: Runs, table: Array) -> None:
        self.gpu.cover("add_runs", runs.sums.shape, Struct(runs), *runs.sums.shape, table)

    def _sorted(self, rows: Array, table_rows: int) -> Sorted:
        cached, key = self.gpu.cache_of(rows), ("sorted", table_rows)
        if key not in cached:
            keys, order = self._sort(rows)
            heads, ends = self._like(rows), self._like(rows)
            self.gpu.run("find_runs", len(rows), keys, len(rows), table_rows, heads, ends)
            cached[key] = keys, order, heads, ends
        return Sorted(*cached[key])

    def _places(self, gradient: RowGradient) -> Array:
        """For each row of the table, the first place of its run, or −1."""
        rows = self._sorted(gradient.rows, gradient.table_rows).rows
        places = self._like(rows, gradient.table_rows)
        self.gpu.run("locate_rows", len(places), rows, len(rows), len(places), places)
        return places

    def _runs(self, gradient: RowGradient) -> Runs:
        found = self._sorted(gradient.rows, gradient.table_rows)
        cached, key = self.gpu.cache_of(gradient.values), ("runs", id(found.order))
        if key not in cached:
            cached[key] = self._sum_runs(found, gradient.values, found.order)
        return Runs(*cached[key])

    def _sum_runs(self, found: Sorted, values: Array, sources: Array, weights: Array | None = None) -> Runs:
        """`sources` and `weights` say, for each sorted place, which row of `values` it takes and how much."""
        sums = self._like(values, len(sources), math.prod(values.shape[1:]))
        runs = Runs(found.heads, found.ends, sums, FAN_IN)
        self.gpu.cover("sum_entries", sums.shape, Struct(runs), values, sources, weights, *sums.shape, sums)
        while len(sums) > runs.stride * MOST_TERMS:
            self.gpu.cover("join_sums", sums.shape, Struct(runs), runs.stride * FAN_IN, *sums.shape, sums)
            runs = runs._replace(stride=runs.stride * FAN_IN)
        return runs
