"""What all ops need: result arrays, a number of tasks, and the check of indices."""

import ctypes
import math

import numpy as np

from nncore_backends.numba.machine.language import any_lane, ceil_divide, kernel, lanes, load
from nncore_backends.numba.machine.tape import is_recording, launch
from nncore_backends.numpy.backend import ArrayBackend
from nncore_jit.target import CACHE_LINE, VECTOR_BYTES
from nncore_spec import ArgumentError, Array, Shape

ALIGNMENT = 2 * CACHE_LINE
"""Processors fetch cache lines in pairs."""
ALIGNED_FROM = 512
ELEMENTS_PER_TASK = 16384
MAX_TASKS = 64
SMALLEST_LAUNCHED = 32768


def empty(shape: Shape, dtype: np.typing.DTypeLike) -> Array:
    """An uninitialised array. Unless it is tiny it starts on a cache line, so that vectors straddle none."""
    count = math.prod(shape)
    if count < ALIGNED_FROM:
        return np.empty(shape, dtype)
    memory = np.empty(count + ALIGNMENT, dtype)
    start = ctypes.addressof(ctypes.c_char.from_buffer(memory.data))  # Faster than `memory.ctypes.data`.
    return np.ndarray(shape, dtype, memory, -start % ALIGNMENT)


def empty_like(x: Array) -> Array:
    return empty(x.shape, x.dtype)


def aligned_rows(rows: int, columns: int, dtype: np.typing.DTypeLike) -> Array:
    """A working matrix. Its rows are an odd number of cache lines apart, so a column can stay in cache."""
    per_line = CACHE_LINE // np.dtype(dtype).itemsize
    return empty((rows, (ceil_divide(columns, per_line) | 1) * per_line), dtype)[:, :columns]


def flat(x: Array) -> Array:
    return x.reshape(-1)


def as_rows(x: Array, axis: int = 1) -> Array:
    """A matrix whose rows are numbered by the axes before `axis`."""
    if axis == 1 and x.ndim == 2:
        return x
    return x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


def writable(x: Array) -> Array:
    """x, or an error if it is read-only. Kernels ignore that flag, and would crash on a mapped file."""
    if not x.flags.writeable:
        raise ArgumentError("an array that was brought in with copy=False cannot be changed")
    return x


def lanes_of(x: Array) -> int:
    return int(VECTOR_BYTES // x.itemsize)


def power_of_two_below(count: int) -> int:
    """The largest power of two up to `count`. So many tasks divide evenly among most numbers of cores."""
    return 1 << (count.bit_length() - 1)


def tasks_for(elements: int, most: int = MAX_TASKS) -> int:
    """How many tasks should share light work on so many elements. The number of threads plays no part."""
    if elements < 2 * ELEMENTS_PER_TASK:
        return 1
    return power_of_two_below(max(1, min(elements // ELEMENTS_PER_TASK, most, MAX_TASKS)))


def suits_numpy(elements: int) -> bool:
    """Whether NumPy would finish light work on so many elements sooner than a launch, and no tape needs one.

    Only ops whose results are exact or correctly rounded call this, so the choice changes no result.
    """
    return elements < SMALLEST_LAUNCHED and not is_recording()


@kernel
def check_indices(task: int, tasks: int, indices: Array, limit: int) -> None:
    for j in range(0, len(indices), lanes(indices)):
        some = load(indices, j)
        if any_lane(some < 0) or any_lane(some > limit - 1):
            raise IndexError


class KernelOps(ArrayBackend):
    def _require_range(self, indices: Array, limit: int) -> None:
        """Stop here, in a replay too, unless all indices are in [0, limit). Later kernels trust them."""
        launch(check_indices, 1, flat(indices), limit, explain=lambda: self._check_range(indices, limit))
