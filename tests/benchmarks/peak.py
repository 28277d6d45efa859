"""Measures the fastest rate at which this processor multiplies and adds, which bounds every product."""

import time

import numpy as np

from nncore_backends.numba.machine.language import dot_add, kernel, load_whole, registers, store_whole
from nncore_backends.numba.machine.pool import POOL
from nncore_backends.numba.machine.tape import launch
from nncore_jit.target import TILE_ROWS, VECTOR_BYTES
from nncore_spec import Array, Precision

TURNS, TASKS_PER_THREAD, TRIES = 100_000, 16, 20


@kernel
def multiply_and_add(task: int, tasks: int, out: Array, operands: Array) -> None:
    sums, factor, operand = registers(out), operands[0], load_whole(operands, 0)
    for i in range(TILE_ROWS):
        sums[i] = load_whole(out[task, i], 0)
    for _ in range(TURNS):
        for i in range(TILE_ROWS):
            sums[i] = dot_add(factor, operand, sums[i])
    for i in range(TILE_ROWS):
        store_whole(out[task, i], 0, sums[i])


def peak_rate(precision: Precision = "float32") -> float:
    """Floating-point operations a second on all threads, with every operand already in a register."""
    tasks, lanes, in_pairs = TASKS_PER_THREAD * POOL.threads, VECTOR_BYTES // 4, precision == "reduced"
    out = np.zeros((tasks, TILE_ROWS, lanes), np.float32)
    operands = np.ones(lanes, np.float32).view(np.uint32 if in_pairs else np.float32)
    seconds = []
    for _ in range(TRIES):
        start = time.perf_counter()
        launch(multiply_and_add, tasks, out, operands)
        seconds.append(time.perf_counter() - start)
    return (4 if in_pairs else 2) * TURNS * out.size / min(seconds)
