"""The threads that share a kernel's tasks.

A program is an int64 array: two words for a failure, then each launch as (length, entry, tasks, arguments…).
The calling thread takes a launch's tasks from the front while the workers take them from the back, so
nobody waits for a thread that has not begun. A thread with nothing to do spins briefly and then sleeps.
While one caller has the workers, other callers run their tasks alone.

The workers are native threads that never touch the interpreter. They sleep on CPython's portable locks.
"""

import contextlib
import ctypes
import functools
import os
import struct
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from nncore_backends.numba.machine.language import (
    address,
    atomic_add,
    atomic_load,
    atomic_replace,
    atomic_swap,
    call,
    ceil_divide,
    inline,
    pause,
    routine,
    swap_float_mode,
)
from nncore_jit.processors import default_threads
from nncore_jit.tasks import prepare
from nncore_jit.threads import is_serial
from nncore_spec import ArgumentError, Array

MAX_THREADS = 256
STACK_BYTES = 4 << 20
"""Kernels keep their panels on the stack. The size that the process uses for threads may be too small."""
SPINS = 6000
"""About 0.1 ms of waiting: longer than Python takes between ops, and far shorter than a time slice."""
FLUSH_SUBNORMALS = 0x9FC0
"""The x86 default mode, but with subnormal numbers, which are many times slower, taken as zero."""

# Places in a program.
ERROR, FAILED_LAUNCH, FIRST_LAUNCH = range(3)
# Places in the shared state. Words that different threads write lie in different cache lines.
THREADS, ACQUIRE, RELEASE, TAKEN = 0, 1, 2, 16
UNCLAIMED, ENTRY, WORDS = 32, 33, 34
UNFINISHED, FAILURE = 48, 49
SLOTS, SLOT_WORDS = 64, 16
ASLEEP, LOCK = 0, 1
FRONT = 1 << 32
"""UNCLAIMED holds the first unclaimed task times FRONT, plus the end of the unclaimed tasks."""


@inline
def _has_tasks(unclaimed: int) -> bool:
    return unclaimed >> 32 < unclaimed & (FRONT - 1)


@inline
def _is_ready(state: Array, thread: int) -> bool:
    """Thread 0 is the caller, which waits for the last task to end. Workers wait for a task to take."""
    if thread == 0:
        return bool(atomic_load(state, UNFINISHED) == 0)
    return _has_tasks(atomic_load(state, UNCLAIMED)) and thread < atomic_load(state, THREADS)


@routine
def _wait(state: Array, thread: int) -> None:
    slot = SLOTS + thread * SLOT_WORDS
    while True:
        for _ in range(SPINS):
            if _is_ready(state, thread):
                return
            pause()
        atomic_swap(state, slot + ASLEEP, 1)
        # Whoever else clears the flag also releases the lock, which must then be taken again.
        if not (_is_ready(state, thread) and atomic_swap(state, slot + ASLEEP, 0)):
            while not call(state[ACQUIRE], state[slot + LOCK], 1) & 0xFFFFFFFF:
                pass


@inline
def _wake(state: Array, thread: int) -> None:
    slot = SLOTS + thread * SLOT_WORDS
    if atomic_load(state, slot + ASLEEP) and atomic_swap(state, slot + ASLEEP, 0):
        call(state[RELEASE], state[slot + LOCK], 0)


@routine
def _work(state: Array, thread: int) -> None:
    """Guided self-scheduling: each claim takes half of a thread's share of the tasks that are left."""
    finished = 0
    while True:
        unclaimed = atomic_load(state, UNCLAIMED)
        if not _has_tasks(unclaimed):
            break
        front, back = unclaimed >> 32, unclaimed & (FRONT - 1)
        count = ceil_divide(back - front, 2 * state[THREADS])
        if atomic_replace(state, UNCLAIMED, unclaimed, unclaimed + (-count if thread else count * FRONT)):
            first = back - count if thread else front
            for task in range(first, first + count):
                error = call(state[ENTRY], state[WORDS], task)
                if error:
                    atomic_swap(state, FAILURE, error)
            finished += count
    if finished and atomic_add(state, UNFINISHED, -finished) == finished:
        _wake(state, 0)


@inline
def _run_on_workers(state: Array, entry: int, words: int, tasks: int) -> Any:
    """Run all tasks of a launch, with the workers. Return the error of one that raised, or 0."""
    state[ENTRY], state[WORDS], state[UNFINISHED], state[FAILURE] = entry, words, tasks, 0
    atomic_swap(state, UNCLAIMED, tasks)
    for thread in range(1, min(tasks, atomic_load(state, THREADS))):
        _wake(state, thread)
    _work(state, 0)
    _wait(state, 0)
    return state[FAILURE]


@inline
def _run_once(state: Array, program: Array) -> bool:
    """Return whether all launches succeeded. If not, the program's first words say which failed, and how."""
    start = FIRST_LAUNCH
    while start < len(program):
        entry, tasks, words = program[start + 1], program[start + 2], address(program[start + 2 :])
        error = task = 0
        if tasks > 1 and atomic_load(state, THREADS) > 1 and atomic_replace(state, TAKEN, 0, 1):
            error = _run_on_workers(state, entry, words, tasks)
            atomic_swap(state, TAKEN, 0)
        else:
            while task < tasks and not error:
                error, task = call(entry, words, task), task + 1
        if error:
            program[ERROR], program[FAILED_LAUNCH] = error, start
            return False
        start += program[start]
    return True


@routine
def _run(times: int, state: Array, program: Array, thread: int) -> None:
    """The work of a caller, which is thread 0, or of a worker. As one kernel, both are compiled at once."""
    mode = swap_float_mode(FLUSH_SUBNORMALS)
    while thread and atomic_load(state, THREADS):
        _wait(state, thread)
        _work(state, thread)
    while times > 0 and _run_once(state, program):
        times -= 1
    swap_float_mode(mode)
    if times > 0:
        raise RuntimeError


def _python_function(name: str, result: Any, *parameters: Any) -> Any:
    return ctypes.PYFUNCTYPE(result, *parameters)((name, ctypes.pythonapi))


def _python_address(name: str) -> int:
    return ctypes.cast(ctypes.pythonapi[name], ctypes.c_void_p).value or 0


_pack_arguments = struct.Struct("3q").pack


@functools.cache
def _runner() -> Callable[[bytes, int], int]:
    """`_run` as a C function. Calling it releases the interpreter's lock."""
    entry, _ = prepare(_run, (np.empty(0, np.int64), np.empty(0, np.int64), 0))
    return ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_char_p, ctypes.c_int64)(entry)


def _immortal(words: list[int]) -> Array:
    """An array that outlives the interpreter, as the workers do."""
    array = np.array(words, np.int64)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(array))
    return array


class Pool:
    """Workers start when a program first has more than one task."""

    def __init__(self) -> None:
        self._threads, self._without_workers = 0, _immortal([0] * SLOTS)
        self._forget_workers()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._forget_workers)

    @property
    def threads(self) -> int:
        if not self._threads:
            self.threads = default_threads()
        return self._threads

    @threads.setter
    def threads(self, count: int) -> None:
        if count < 1:
            raise ArgumentError(f"the number of threads must be at least 1, not {count}")
        with self._lock:
            self._threads = min(count, MAX_THREADS)
            self._state[THREADS] = max(1, min(self._threads, self._started))

    def run(self, program: Array, times: int, is_parallel: bool) -> bool:
        """Run the program `times` times, or until a launch raises. Return whether none did."""
        state = self._state
        if is_parallel and is_serial.get():
            state = self._without_workers
        elif is_parallel and self._started < self.threads:
            self._start_workers()
        return not _runner()(_pack_arguments(id(state), id(program), 0), times)

    def _forget_workers(self) -> None:
        self._lock, self._started = threading.Lock(), 0
        self._state = _immortal([0] * (SLOTS + MAX_THREADS * SLOT_WORDS))
        self._state[THREADS] = 1
        self._state[ACQUIRE] = _python_address("PyThread_acquire_lock")
        self._state[RELEASE] = _python_address("PyThread_release_lock")

    def _start_workers(self) -> None:
        pointer = ctypes.c_void_p
        new_lock = _python_function("PyThread_allocate_lock", pointer)
        acquire = _python_function("PyThread_acquire_lock", ctypes.c_int, pointer, ctypes.c_int)
        start = _python_function("PyThread_start_new_thread", ctypes.c_long, pointer, pointer)
        with self._lock, contextlib.ExitStack() as afterwards:
            afterwards.callback(threading.stack_size, threading.stack_size(STACK_BYTES))
            while self._started < self._threads:
                lock = new_lock()
                acquire(lock, 0)
                self._state[SLOTS + self._started * SLOT_WORDS + LOCK] = lock
                if self._started > 0:
                    entry, words = prepare(_run, (self._state, self._state, self._started))
                    if start(entry, _immortal(words).ctypes.data) == -1:
                        self._threads = self._started  # The system allows no more.
                        break
                self._started += 1
            self._state[THREADS] = self._threads


POOL = Pool()
