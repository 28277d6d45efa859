"""The part of a net that widens a table's rows, a batch at a time, so that the table is held as it is."""

from typing import NamedTuple

from nncore import nn
from nncore.autograd import Tensor
from nncore_spec import Array, Backend

BIN_HEIGHT = 0.4
"""A column's many bins would otherwise outweigh its plain value."""


class Layout(NamedTuple):
    """An encoded row has `categories` indices, then `binned` positions from 0 to 1, then plain inputs."""

    categories: int = 0
    levels: int = 0
    """How many values all the columns of categories have together."""
    binned: int = 0
    bins: int = 0


class CategoryRows(nn.Module):
    """Adds up a row of weights for each of an example's categories: one-hot inputs times a matrix."""

    def __init__(self, layout: Layout, width: int) -> None:
        self.columns, self.rows = layout.categories, nn.EmbeddingBag(layout.levels, width, deviation=0)

    def __call__(self, encoded: Array) -> Tensor:
        ops, count = self.rows.table.backend, encoded.shape[0]
        ids = ops.reshape(ops.cast(ops.slice(encoded, 1, 0, self.columns), "int64"), (count * self.columns,))
        bags = ids, ops.full(ids.shape, 1), ops.multiply(ops.arange(count + 1), self.columns)
        return self.rows(*(Tensor.wrap(ops, array) for array in bags))


def dense_inputs(ops: Backend, encoded: Array, layout: Layout) -> Array:
    """The bins of each position, and then the plain inputs.

    This is piecewise-linear encoding: a bin's input is low below it, high above it, and rises within it.
    """
    (count, width), stop = encoded.shape, layout.categories + layout.binned
    plain = ops.slice(encoded, 1, stop, width) if stop else encoded
    if not layout.binned:
        return plain
    positions = ops.reshape(ops.slice(encoded, 1, layout.categories, stop), (count * layout.binned, 1))
    centres = ops.cast(ops.add(ops.multiply(ops.arange(layout.bins), 2), 1), "float32")
    bins = ops.activate(ops.subtract(ops.multiply(positions, 2 * layout.bins), centres), "hard-tanh")
    bins = ops.reshape(ops.multiply(bins, BIN_HEIGHT), (count, layout.binned * layout.bins))
    return ops.concatenate([bins, plain], 1)
