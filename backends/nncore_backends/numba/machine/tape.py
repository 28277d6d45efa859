"""Launches kernels, and records the launches of a step so that compiled code can repeat them."""

import time
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, NoReturn, TypeAlias

import numpy as np

from nncore_backends.numba.machine.pool import ERROR, FAILED_LAUNCH, FIRST_LAUNCH, POOL
from nncore_jit.machine_code import raise_error
from nncore_jit.tasks import prepare
from nncore_spec import Array

SECONDS_BETWEEN_SIGNALS = 0.05
NO_FAILURE = [0] * FIRST_LAUNCH

Explain: TypeAlias = Callable[[], None] | None


def _encode(kernel: Callable[..., None], tasks: int, arguments: tuple[Any, ...]) -> list[int]:
    """One launch, laid out as the pool reads it."""
    entry, words = prepare(kernel, (tasks, *arguments))
    return [len(words) + 2, entry, *words]


def _fail(program: Array, explain: Explain) -> NoReturn:
    if explain:
        explain()
    raise_error(int(program[ERROR]))


class Program:
    """Launches that run one after another with no Python between them."""

    def __init__(self) -> None:
        self._words = [*NO_FAILURE]
        self._array: Array | None = None
        self._is_parallel = False
        self._launches: dict[int, tuple[tuple[Any, ...], Explain]] = {}
        """By place in the words, each launch's arguments, which must be kept alive, and its `explain`."""

    def add(
        self, kernel: Callable[..., None], tasks: int, arguments: tuple[Any, ...], explain: Explain
    ) -> None:
        """Append a launch. All come before the first call."""
        self._launches[len(self._words)] = arguments, explain
        self._words += _encode(kernel, tasks, arguments)
        self._is_parallel |= tasks > 1

    def __call__(self, times: int = 1) -> None:
        if self._array is None:  # `cached_property` has a lock that a forked child could find held.
            self._array = np.array(self._words, np.int64)
        if not POOL.run(self._array, times, self._is_parallel):
            _fail(self._array, self._launches[self._array[FAILED_LAUNCH]][1])


class Tape:
    """`tape(n)` has the effect of calling `step` n times. Only the first call ever runs its Python."""

    def __init__(self, step: Callable[[], None]) -> None:
        self._step = step
        self._parts: list[Callable[[], None]] | None = None

    def __call__(self, times: int) -> None:
        if is_recording():
            for _ in range(times):
                self._step()
        elif self._parts is not None:
            _replay(self._parts, times)
        elif times > 0:
            self._parts = recorded(self._step)
            _replay(self._parts, times - 1)


def recorded(step: Callable[[], None]) -> list[Callable[[], None]]:
    """Call `step`. Calling the parts that this returns, in order, does its work again."""
    parts: list[Callable[[], None]] = []
    token = _recording.set(parts)
    try:
        step()
    finally:
        _recording.reset(token)
    return parts


def _replay(parts: list[Callable[[], None]], times: int) -> None:
    if times > 1 and len(parts) == 1 and isinstance(program := parts[0], Program):
        burst = 1
        while times > 0:  # Python handles Ctrl-C only between bursts.
            start = time.perf_counter()
            program(min(burst, times))
            times -= burst
            if time.perf_counter() - start < SECONDS_BETWEEN_SIGNALS / 4:
                burst *= 4
    else:
        for _ in range(times):
            for part in parts:
                part()


_recording: ContextVar[list[Callable[[], None]] | None] = ContextVar("recording", default=None)


def is_recording() -> bool:
    return _recording.get() is not None


def launch(kernel: Callable[..., None], tasks: int, *arguments: Any, explain: Explain = None) -> None:
    """Call `kernel(task, tasks, *arguments)` for each task, in any order and on any threads.

    Arguments are arrays, ints, floats and tuples of them. If a task raises, so does this, though other tasks
    may have run. `explain` is then called first, to raise an error that says more.
    """
    words = np.array(NO_FAILURE + _encode(kernel, tasks, arguments), np.int64)
    if not POOL.run(words, 1, tasks > 1):
        _fail(words, explain)
    if (parts := _recording.get()) is not None:
        if not (parts and isinstance(program := parts[-1], Program)):
            parts.append(program := Program())
        program.add(kernel, tasks, arguments, explain)


def unrecorded(function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """Call a function whose launches a replay is not to repeat."""
    token = _recording.set(None)
    try:
        return function(*arguments, **options)
    finally:
        _recording.reset(token)


def on_host(function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """Call a NumPy function of arrays. A replay calls it again, and copies its result over the first."""
    result = unrecorded(function, *arguments, **options)
    if (parts := _recording.get()) is not None:
        parts.append(lambda: np.copyto(result, function(*arguments, **options)))
    return result
