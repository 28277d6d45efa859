"""Random numbers, and putting a training batch together."""

import math

from nncore_backends.cupy.arrays import ArrayKernels
from nncore_spec import Array, Bags, Shape


class BatchKernels(ArrayKernels):
    def tick(self, clock: Array) -> Array:
        now = self._like(clock)
        self.gpu.run("tick", 1, clock, now)
        return now

    def uniform(self, shape: Shape, clock: Array, stream: int, offset: int = 0) -> Array:
        out = self.gpu.empty(shape, "float32")
        self.gpu.run("uniform", out.size, clock, stream, offset, out.size, out)
        return out

    def shuffled_batch(self, count: int, size: int, clock: Array, stream: int) -> Array:
        out = self._like(clock, size)
        self.gpu.run("shuffled_batch", size, clock, stream, count, math.isqrt(count - 1) + 1, size, out)
        return out

    def windows(self, tokens: Array, positions: Array, width: int, boundary: int, pad: int) -> Array:
        out = self._like(tokens, len(positions), width)
        self.gpu.run("windows", out.size, tokens, len(tokens), positions, *out.shape, boundary, pad, out)
        return out

    def systematic_sample(self, cumulative: Array, size: int, clock: Array, stream: int) -> Array:
        out = self._like(cumulative, size)
        self.gpu.run("systematic_sample", size, cumulative, len(cumulative), clock, stream, size, out)
        return out

    def gather_bags(
        self, ids: Array, weights: Array, offsets: Array, chosen: Array, scales: Array, capacity: int
    ) -> Bags:
        count = len(chosen)
        starts, lengths = self._like(chosen), self._like(chosen, count + 1)
        self.gpu.run(
            "measure_bags", count + 1, offsets, len(offsets) - 1, len(ids), chosen, count, starts, lengths
        )
        out = Bags(self._like(ids, capacity), self._like(weights, capacity), self._like(lengths))
        source = (ids, weights, starts, self.cumsum(lengths), scales)
        self.gpu.run("copy_bags", max(capacity, count + 1), *source, count, capacity, *out)
        return out
