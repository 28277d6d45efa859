"""Ops that put a training batch together on the device."""

from nncore_spec.composites.arrays import ArrayOps
from nncore_spec.random import UNIFORM_BITS
from nncore_spec.types import Array

SAMPLE_UNIT = 1 << UNIFORM_BITS
"""An inclusion probability of 1, in the integers that `systematic_sample` takes."""


class BatchOps(ArrayOps):
    def tick(self, clock: Array) -> Array:
        """Return a copy of clock = (seed, step), and then add 1 to the step of `clock` itself."""
        now = self.add(clock, 0)
        self.accumulate(clock, self.arange(2))
        return now

    def windows(self, tokens: Array, positions: Array, width: int, boundary: int, pad: int) -> Array:
        """The `width` tokens before each position, oldest first.

        The nearest `boundary` token, all before it, and places before the start read as `pad`.
        """
        self.gather(tokens, positions)  # Raises if a position is out of range.
        places = self.add(self._column(positions), self.subtract(self.arange(width), width))
        outside = self.less(places, 0)
        found = self.where(outside, boundary, self.gather(tokens, self.where(outside, 0, places)))
        ends = self.equal(found, boundary)
        ends_before = self.subtract(self.cumsum(ends), ends)
        return self.where(self.less(ends_before, self.sum(ends, 1, keepdims=True)), pad, found)

    def systematic_sample(self, cumulative: Array, size: int, clock: Array, stream: int) -> Array:
        """Draw `size` items without replacement, each with its own inclusion probability.

        `cumulative` holds the running sums of those probabilities in units of 2⁻²⁴, and ends at
        size·2²⁴. With u the stream's first `uniform` number, sample j is the first item whose running
        sum exceeds (j + u)·2²⁴, or else the last item.
        """
        start = self.cast(self.multiply(self.uniform((1,), clock, stream), SAMPLE_UNIT), "int64")
        points = self.add(self.multiply(self.arange(size), SAMPLE_UNIT), start)
        return self._first_above(cumulative, points)

    def _first_above(self, ascending: Array, points: Array) -> Array:
        """The place of the first number above each point, or else the last place, by binary search."""
        last, found = ascending.shape[0] - 1, self.full(points.shape, 0, "int64")
        for bit in reversed(range(last.bit_length())):
            further = self.add(found, 1 << bit)
            further = self.where(self.less(last, further), last, further)
            before = self.gather(ascending, self.subtract(further, 1))
            found = self.where(self.less(points, before), found, further)
        return found
