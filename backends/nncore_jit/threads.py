"""Runs host-side work over chunks, on as many threads as `--threads` allows."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from functools import cached_property, partial
from operator import call
from typing import Any, TypeVar

from nncore_jit.processors import default_threads

Chunk = TypeVar("Chunk")
Result = TypeVar("Result")

is_serial: ContextVar[bool] = ContextVar("is_serial", default=False)
"""Whether a backend should run this thread's kernels on this thread alone."""

_limit: int | None = None
_building: dict[tuple[int, str], threading.RLock] = {}
"""A lock for each property that is being built. A forked child lacks the threads that hold them."""
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_building.clear)


class shared_property(cached_property[Result]):
    """A `cached_property` that is built once, however many threads ask for it together.

    Python's own is built by each of them since 3.12, and in 3.11 has a lock that a fork can leave held.
    """

    def __get__(self, instance: Any, owner: Any = None) -> Result:  # type: ignore[override]
        if instance is None:
            return self  # type: ignore[return-value]
        name, built = str(self.attrname), vars(instance)
        with _building.setdefault(key := (id(instance), name), threading.RLock()):
            try:
                if name not in built:
                    built[name] = self.func(instance)
            finally:
                _building.pop(key, None)
        return built[name]  # type: ignore[no-any-return]


def set_threads(count: int | None) -> None:
    """Use at most `count` threads for host-side work. None means every core allowed."""
    global _limit
    _limit = count


def thread_count() -> int:
    return _limit or default_threads()


def serially(work: Callable[[Chunk], Result], chunk: Chunk) -> Result:
    """`work(chunk)` without a backend's own threads, which would take cores from those of `in_threads`."""
    token = is_serial.set(True)
    try:
        return work(chunk)
    finally:
        is_serial.reset(token)


def in_threads(
    work: Callable[[Chunk], Result],
    chunks: Iterable[Chunk],
    is_before_pause: Callable[[Chunk], bool] | None = None,
) -> Iterator[Result]:
    """`map(work, chunks)`, with a few chunks under way at once. Errors arrive in order too.

    Each call has its own threads, so it works after a fork and inside another call's work. It does not
    read past a chunk that `is_before_pause` until that has its result, which the writer may be waiting for.

    The first chunk may be the only one, so the caller's thread does it, and a small job starts no thread.
    The others are done `serially`.

    >>> list(in_threads(sum, [[1, 2], [3], []]))
    [3, 3, 0]
    """
    threads = thread_count()
    if threads == 1:
        yield from map(work, chunks)
        return
    rest, pending = iter(chunks), deque[Callable[[], Result]]()
    with ThreadPoolExecutor(threads, "nncore") as pool:
        while True:
            try:
                chunk = next(rest)
            except StopIteration:
                break
            except Exception:  # Earlier results come first.
                yield from map(call, pending)
                raise
            pending.append(pool.submit(serially, work, chunk).result if pending else partial(work, chunk))
            most = 1 if is_before_pause and is_before_pause(chunk) else 2 * threads
            while len(pending) >= most:
                yield pending.popleft()()
        while pending:
            yield pending.popleft()()
