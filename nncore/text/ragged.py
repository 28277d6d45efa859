"""Lists of integers of uneven length, held in two NumPy arrays."""

from array import array
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nncore.text.array_types import Integers
from nncore_jit.host import kernel

Value = TypeVar("Value", bound=np.generic)


@dataclass(frozen=True)
class Ragged:
    """List r holds `ids[offsets[r]:offsets[r + 1]]`.

    >>> lists = Ragged.of_sizes([7, 8, 9], [2, 0, 1])
    >>> lists.sums(lists.ids).tolist(), lists.take(np.array([2, 0])).ids.tolist()
    ([15, 0, 9], [9, 7, 8])
    """

    ids: Integers
    offsets: Integers

    @classmethod
    def of_sizes(cls, ids: ArrayLike, sizes: ArrayLike) -> Self:
        return cls(np.asarray(ids, np.int64), np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)]))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        ids, sizes = [part.ids for part in parts], [part.sizes for part in parts]
        return cls.of_sizes(np.concatenate(ids), np.concatenate(sizes))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def arrays(self) -> tuple[Integers, Integers]:
        return self.ids, self.offsets

    @property
    def sizes(self) -> Integers:
        return np.diff(self.offsets)

    def spread(self, values: NDArray[Value]) -> NDArray[Value]:
        """(lists,) values to (entries,): each list's value, repeated for its entries."""
        return np.repeat(values, self.sizes)

    def positions(self) -> Integers:
        """Where each entry stands in its own list."""
        return np.arange(len(self.ids)) - self.spread(self.offsets[:-1])

    def sums(self, values: NDArray[Any], dtype: type[np.generic] | None = None) -> NDArray[Any]:
        """The (lists,) sums of (entries,) values."""
        sums, filled = np.zeros(len(self), dtype or values.dtype), self.sizes > 0
        sums[filled] = np.add.reduceat(values, self.offsets[:-1][filled], dtype=sums.dtype)
        return sums

    def sums_of(self, values: NDArray[Value]) -> NDArray[Value]:
        """`sums(values[ids])`, without the array of every entry's value."""
        sums = np.zeros(len(self), values.dtype)
        _sum_values(self.ids, self.offsets, values, sums)
        return sums

    def counts(self, times: NDArray[np.float64], width: int) -> NDArray[np.float64]:
        """How often each id below `width` occurs, when list r is taken `times[r]` times."""
        counts = np.zeros(width)
        _count(self.ids, self.offsets, times, counts)
        return counts

    def indicators(self, width: int) -> NDArray[np.bool_]:
        """A (lists, width) matrix that says which ids each list holds."""
        matrix = np.zeros((len(self), width), bool)
        matrix[self.spread(np.arange(len(self))), self.ids] = True
        return matrix

    def split(self, values: Any) -> list[Any]:
        """Cut (entries,) values, in a list or an array, into a slice for each list."""
        return [values[start:stop] for start, stop in pairwise(self.offsets.tolist())]

    def take(self, lists: NDArray[np.integer]) -> Self:
        shape = self.of_sizes([], self.sizes[lists])
        places = np.arange(shape.offsets[-1]) + shape.spread(self.offsets[lists] - shape.offsets[:-1])
        return type(self)(self.ids[places], shape.offsets)

    def keeping(self, entries: NDArray[np.bool_]) -> Self:
        return self.of_sizes(self.ids[entries], self.sums(entries, np.int64))

    def distinct(self) -> Self:
        """Each list with only the first of equal ids."""
        is_first = np.empty(len(self.ids), bool)
        _mark_firsts(self.ids, self.offsets, np.full(self.ids.max(initial=0) + 1, -1), is_first)
        return self.keeping(is_first)

    def renumbered(self, numbers: Integers) -> Self:
        return type(self)(numbers[self.ids], self.offsets)


class GrowingRagged:
    """Builds a `Ragged` from blocks of lists, without the copy that concatenating them would make."""

    def __init__(self) -> None:
        self._ids, self._sizes = array("q"), array("q")

    def add(self, lists: Ragged) -> None:
        self._ids.frombytes(lists.ids.tobytes())
        self._sizes.frombytes(lists.sizes.tobytes())

    def finish(self) -> Ragged:
        ids, sizes = (np.frombuffer(part, np.int64) for part in (self._ids, self._sizes))
        self._ids, self._sizes = array("q"), array("q")
        return Ragged.of_sizes(ids, sizes)


@kernel
def _sum_values(ids: Integers, offsets: Integers, values: NDArray[Any], sums: NDArray[Any]) -> None:
    for r in range(len(sums)):
        total = sums[r]
        for entry in ids[offsets[r] : offsets[r + 1]]:
            total += values[np.uint64(entry)]
        sums[r] = total


@kernel
def _mark_firsts(ids: Integers, offsets: Integers, last_lists: Integers, is_first: NDArray[np.bool_]) -> None:
    for r in range(len(offsets) - 1):
        for i in range(offsets[r], offsets[r + 1]):
            is_first[i], last_lists[ids[i]] = last_lists[ids[i]] != r, r


@kernel
def _count(ids: Integers, offsets: Integers, times: NDArray[np.float64], counts: NDArray[np.float64]) -> None:
    for r in range(len(times)):
        for i in range(offsets[r], offsets[r + 1]):
            counts[ids[i]] += times[r]
