"""Keeps the inputs of all examples on the backend, and puts batches of a fixed shape together there."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from nncore.classify.network import Batch
from nncore.text.ragged import Ragged
from nncore_spec import Array, Backend, Bags


class Inputs:
    """The bags and the (examples, columns) `numbers` of all examples.

    `levels` holds bags as NumPy arrays. The first has one for each example. Each id in a level is the index
    of a bag in the next, as a word stands for its character n-grams. The last level's ids are features.
    """

    def __init__(self, ops: Backend, levels: Sequence[Bags], numbers: NDArray[np.floating] | None) -> None:
        self._ops = ops
        self._levels = [Bags(*(ops.from_numpy(array, copy=False) for array in bags)) for bags in levels]
        self._numbers = None if numbers is None else ops.from_numpy(numbers, copy=False)
        self._sizes = [_entries(levels[: depth + 1]) for depth in range(len(levels))]

    def usual_capacity(self, count: int) -> list[int]:
        """For each level, how many entries to allow for `count` examples drawn at random.

        The worst case would be mostly padding. A batch beyond this bound, six standard deviations and
        twice the longest example above the mean, is very rare, and only loses its last entries for one step.
        """
        return [
            int(min(count * s.max(), count * s.mean() + 6 * math.sqrt(count) * s.std() + 2 * s.max()))
            for s in self._sizes
        ]

    def capacity_for(self, examples: NDArray[np.int64], count: int) -> list[int]:
        """For each level, the most entries that a batch needs when these examples go `count` at a time."""
        starts = np.arange(0, len(examples), count)
        return [int(np.add.reduceat(sizes[examples], starts).max()) for sizes in self._sizes]

    def exactly(self, examples: NDArray[np.int64]) -> Batch:
        """`select` for indices on the host, with no padding."""
        return self.select(self._ops.from_numpy(examples), self.capacity_for(examples, len(examples)))

    def select(self, examples: Array, capacity: Sequence[int]) -> Batch:
        """The batch of the examples with these (batch,) indices. `capacity` has each level's padded size."""
        ops, bags = self._ops, None
        for level, entries in zip(self._levels, capacity, strict=True):
            if bags is None:
                ones = ops.full(examples.shape, 1, ops.dtype(level.weights))
                bags = ops.gather_bags(*level, examples, ones, entries)
            else:
                inner = ops.gather_bags(*level, bags.ids, bags.weights, entries)
                bags = inner._replace(offsets=ops.gather(inner.offsets, bags.offsets))
        return Batch(bags, None if self._numbers is None else ops.gather(self._numbers, examples))


def _entries(levels: Sequence[Bags]) -> NDArray[np.int64]:
    """How many entries of the last level each example leads to."""
    sizes: NDArray[np.int64] = np.diff(levels[-1].offsets)
    for bags in reversed(levels[:-1]):
        sizes = Ragged(bags.ids, bags.offsets).sums_of(sizes)
    return sizes
