"""Putting a training batch together."""

import math

import numpy as np

from nncore_backends.numba.machine.language import (
    bit_length,
    fetch,
    kernel,
    lane_bits,
    lanes,
    load,
    share,
    share_range,
    store,
)
from nncore_backends.numba.machine.tape import launch
from nncore_backends.numba.ops.arrays import set_to
from nncore_backends.numba.ops.base import KernelOps, empty, tasks_for, writable
from nncore_spec import Array
from nncore_spec.composites.batches import SAMPLE_UNIT
from nncore_spec.random import WORD, keys, scramble, uniform_integer

WINDOWS_AHEAD = 8
SHUFFLE_COST = 64
"""Placing one example takes about as long as light work on this many elements."""


@kernel
def advance(task: int, tasks: int, now: Array, clock: Array) -> None:
    now[0], now[1] = clock[0], clock[1]
    clock[1] += 1


@kernel
def shuffle(task: int, tasks: int, out: Array, count: int, side: int, clock: Array, stream: int) -> None:
    for i in share_range(task, tasks, len(out), 1):
        position = clock[1] * len(out) + i
        first, second = keys(clock[0], position // count, stream)
        place = scramble(first, second, position % count, side)
        while place >= count:
            place = scramble(first, second, place, side)
        out[i] = place


@kernel
def gather_windows(
    task: int, tasks: int, out: Array, tokens: Array, positions: Array, boundary: int, pad: int
) -> None:
    start, stop = share(task, tasks, len(out), 1)
    width = out.shape[1]
    for i in range(start, stop):
        fetch(tokens, positions[min(i + WINDOWS_AHEAD, stop - 1)] - width, width + lanes(tokens))
        words = tokens[max(positions[i] - width, 0) : positions[i]]
        first = 0
        for j in range(0, len(words), lanes(words)):
            bits = lane_bits(load(words, j, ~boundary) == boundary)
            first = j + bit_length(bits) if bits else first
        set_to(out[i], pad)
        kept = out[i, width - len(words) + first :]
        for j in range(0, len(kept), lanes(kept)):
            store(kept, j, load(words, first + j))


@kernel
def sample(task: int, tasks: int, out: Array, cumulative: Array, clock: Array, stream: int) -> None:
    first, second = keys(clock[0], clock[1], stream)
    offset, last, found = uniform_integer(first, second, 0), len(cumulative) - 1, 0
    for j in range(len(out)):
        # The points rise, so each search gallops on from the last one's end, and then halves its way back.
        point, reach = j * SAMPLE_UNIT + offset, 1
        while found + reach <= last and cumulative[found + reach - 1] <= point:
            reach *= 2
        while reach > 1:
            reach //= 2
            found += reach * (cumulative[min(found + reach, last) - 1] <= point)
        found = min(found, last)
        out[j] = found


class BatchKernels(KernelOps):
    def tick(self, clock: Array) -> Array:
        now = empty((2,), np.int64)
        launch(advance, 1, now, writable(clock))
        return now

    def shuffled_batch(self, count: int, size: int, clock: Array, stream: int) -> Array:
        out, side = empty((size,), np.int64), math.isqrt(count - 1) + 1
        launch(shuffle, tasks_for(size * SHUFFLE_COST), out, count, side, clock, stream & WORD)
        return out

    def windows(self, tokens: Array, positions: Array, width: int, boundary: int, pad: int) -> Array:
        self._require_range(positions, len(tokens))
        out = empty((len(positions), width), np.int64)
        launch(gather_windows, tasks_for(8 * out.size), out, tokens, positions, boundary, pad)
        return out

    def systematic_sample(self, cumulative: Array, size: int, clock: Array, stream: int) -> Array:
        out = empty((size,), np.int64)
        launch(sample, 1, out, cumulative, clock, stream & WORD)
        return out
