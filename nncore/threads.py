"""Runs host-side work over chunks, on as many threads as `--threads` allows."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

from nncore_spec.processors import default_threads

Chunk = TypeVar("Chunk")
Result = TypeVar("Result")

_limit: int | None = None


def set_threads(count: int | None) -> None:
    """Use at most `count` threads for host-side work. None means every core allowed."""
    global _limit
    _limit = count


def thread_count() -> int:
    return _limit or default_threads()


def in_threads(work: Callable[[Chunk], Result], chunks: Iterable[Chunk]) -> Iterator[Result]:
    """`map(work, chunks)`, with a few chunks under way at once. Errors arrive in order too.

    Each call has its own threads, so it works after a fork and inside another call's work.

    >>> list(in_threads(sum, [[1, 2], [3], []]))
    [3, 3, 0]
    """
    threads = thread_count()
    if threads == 1:
        yield from map(work, chunks)
        return
    with ThreadPoolExecutor(threads, "nncore") as pool:
        futures = _submitted(pool, work, chunks)
        pending = deque(islice(futures, 2 * threads))
        while pending:
            yield pending.popleft().result()
            pending.extend(islice(futures, 1))


def _submitted(
    pool: ThreadPoolExecutor, work: Callable[[Chunk], Result], chunks: Iterable[Chunk]
) -> Iterator[Future[Result]]:
    """A future for each chunk. If `chunks` itself fails, the last future holds that error."""
    try:
        for chunk in chunks:
            yield pool.submit(work, chunk)
    except Exception as error:
        failed: Future[Result] = Future()
        failed.set_exception(error)
        yield failed
