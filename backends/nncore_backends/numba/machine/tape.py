"""Launches kernels, and records the launches of a step so that compiled code can repeat them."""

import time
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import numpy as np

from nncore_backends.numba.machine.cache import bind
from nncore_backends.numba.machine.pool import POOL

SECONDS_BETWEEN_SIGNALS = 0.05


class Program:
    """Launches that run one after another with no Python between them."""

    def __init__(self) -> None:
        self._words: list[int] = []
        self._is_parallel = False
        self._launches: dict[int, tuple[tuple[Any, ...], Callable[[], None] | None]] = {}
        """By place in the words, each launch's arguments, which must be kept alive, and its `explain`."""

    def add(
        self,
        kernel: Callable[..., None],
        tasks: int,
        arguments: tuple[Any, ...],
        explain: Callable[[], None] | None,
    ) -> None:
        entry, words = bind(kernel, (tasks, *arguments))
        self._launches[len(self._words)] = arguments, explain
        self._words += len(words) + 2, entry, *words
        self._is_parallel |= tasks > 1

    def __call__(self, times: int = 1) -> None:
        stop = POOL.run(np.array(self._words, np.int64), times, self._is_parallel)
        if stop < len(self._words):
            if explain := self._launches[stop][1]:
                explain()
            raise RuntimeError("a kernel failed; did another thread change one of its arrays?")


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
            self._replay(self._parts, times)
        elif times > 0:
            parts: list[Callable[[], None]] = []
            token = _recording.set(parts)
            try:
                self._step()
            finally:
                _recording.reset(token)
            self._parts = parts
            self._replay(parts, times - 1)

    def _replay(self, parts: list[Callable[[], None]], times: int) -> None:
        match parts:
            case [Program() as program]:
                burst = 1
                while times > 0:  # Python handles Ctrl-C only between bursts.
                    start = time.perf_counter()
                    program(min(burst, times))
                    times -= burst
                    if time.perf_counter() - start < SECONDS_BETWEEN_SIGNALS / 4:
                        burst *= 4
            case _:
                for _ in range(times):
                    for part in parts:
                        part()


_recording: ContextVar[list[Callable[[], None]] | None] = ContextVar("recording", default=None)


def is_recording() -> bool:
    return _recording.get() is not None


def launch(
    kernel: Callable[..., None], tasks: int, *arguments: Any, explain: Callable[[], None] | None = None
) -> None:
    """Call `kernel(task, tasks, *arguments)` for each task, in any order and on any threads.

    Arguments are arrays, ints, floats and tuples of them. A kernel of one task may raise, and then
    `explain` is called to raise the real error.
    """
    program = Program()
    program.add(kernel, tasks, arguments, explain)
    program()
    if (parts := _recording.get()) is not None:
        if parts and isinstance(parts[-1], Program):
            parts[-1].add(kernel, tasks, arguments, explain)
        else:
            parts.append(program)


def on_host(function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """Call a NumPy function of arrays. A replay calls it again, and copies its result over the first."""
    parts, token = _recording.get(), _recording.set(None)
    try:
        result = function(*arguments, **options)
    finally:
        _recording.reset(token)
    if parts is not None:
        parts.append(lambda: np.copyto(result, function(*arguments, **options)))
    return result
