"""Row gradients: adding up repeated rows in an order that never varies.

Entries are sorted by row, and each run of one row is summed as a tree, so a frequent word's thousands of
entries do not fall to one thread. The sort needs only the indices, so a recorded step does it while the
forward pass runs.
"""

import math
from typing import NamedTuple

from nncore_backends.cupy.arrays import ArrayKernels
from nncore_backends.cupy.device import Struct, cells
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
        runs = self._runs(RowGradient(indices, values, len(target)))
        self.gpu.run("add_runs", cells(*runs.sums.shape), Struct(runs), *runs.sums.shape, target)

    def _sorted(self, gradient: RowGradient) -> Sorted:
        rows, _, table_rows = gradient

        def sort() -> Sorted:
            keys, order = self._sort(rows)
            heads, ends = self._like(rows), self._like(rows)
            self.gpu.run("find_runs", len(rows), keys, len(rows), table_rows, heads, ends)
            return Sorted(keys, order, heads, ends)

        return self.gpu.once(rows, ("sorted", table_rows), sort)

    def _places(self, gradient: RowGradient) -> Array:
        """For each row of the table, the first place of its run, or −1."""
        rows, places = self._sorted(gradient).rows, self._like(gradient.rows, gradient.table_rows)
        self.gpu.run("locate_rows", len(places), rows, len(rows), len(places), places)
        return places

    def _runs(self, gradient: RowGradient) -> Runs:
        values, (_, order, heads, ends) = gradient.values, self._sorted(gradient)

        def add_up() -> Runs:
            sums = self._like(values, len(values), math.prod(values.shape[1:]))
            runs, threads = Runs(heads, ends, sums, FAN_IN), cells(*sums.shape)
            self.gpu.run("sum_entries", threads, Struct(runs), values, order, *sums.shape, sums)
            while len(sums) > runs.stride * MOST_TERMS:
                self.gpu.run("join_sums", threads, Struct(runs), runs.stride * FAN_IN, *sums.shape, sums)
                runs = runs._replace(stride=runs.stride * FAN_IN)
            return runs

        return self.gpu.once(values, ("runs", id(order)), add_up)
