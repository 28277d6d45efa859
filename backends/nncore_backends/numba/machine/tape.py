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
RACE_STEPS, RACE_COST = 7, 0.02
"""How many steps a race times each way, and the largest share of all time that goes to the slower way."""
LONGEST_RACED_STEP = 0.002
"""In seconds. A longer step is always shared."""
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
        self._is_parallel = self._is_alone = False
        self._next_race = 0.0
        """By `time.perf_counter`."""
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
        if not POOL.run(self._array, times, self._is_parallel and not self._is_alone):
            _fail(self._array, self._launches[self._array[FAILED_LAUNCH]][1])

    def repeat(self, times: int) -> None:
        """Run `times` times, in bursts, since Python handles Ctrl-C only between them."""
        burst, may_race = 1, self._is_parallel and POOL.threads > 1
        while times > 0:
            if may_race and times >= 2 * RACE_STEPS and time.perf_counter() > self._next_race:
                times -= self._race()
            seconds = self._seconds(min(burst, times))
            times -= burst
            if seconds < SECONDS_BETWEEN_SIGNALS / 4:
                burst *= 4

    def _race(self) -> int:
        """Time some steps with the workers and without, and keep the faster way. Return the number of steps.

        Where cores share no cache, moving a short step's data between them can cost more than they save.
        """
        seconds = [self._median_step(is_alone=False)]
        if seconds[0] < LONGEST_RACED_STEP:
            seconds.append(self._median_step(is_alone=True))
        self._is_alone = seconds[-1] < seconds[0]
        self._next_race = time.perf_counter() + RACE_STEPS * max(seconds) / RACE_COST
        return len(seconds) * RACE_STEPS

    def _median_step(self, is_alone: bool) -> float:
        self._is_alone = is_alone
        return sorted(self._seconds(1) for _ in range(RACE_STEPS))[RACE_STEPS // 2]

    def _seconds(self, times: int) -> float:
        start = time.perf_counter()
        self(times)
        return time.perf_counter() - start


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
        program.repeat(times)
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
