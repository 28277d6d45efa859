"""Checks `record` and `record_function` as models use them: on many ops, for long, and several at once."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from nncore.conformance.check import Check, Mismatch, require
from nncore.conformance.comparison import compare
from nncore_spec import Array, Backend, IndexRangeError
from nncore_spec.error_model import exact

ROWS, COLUMNS, THREADS = 5, 7, 4


class RotatingTable:
    """A recorded step that moves the rows of a table on by one, adds 1 to them, and keeps two totals.

    It goes wrong if a replay reorders its ops, loses a view, or does not clear its scratch space. All its
    numbers are small and whole, so float32 holds them exactly.
    """

    def __init__(self, ops: Backend, first: int) -> None:
        table = np.arange(first, first + ROWS * COLUMNS, dtype="float32").reshape(ROWS, COLUMNS)
        self.ops = ops
        self.expected = {"table": table, "before": np.zeros(table.size, "float32"), "after": table * 0}
        self.arrays = {name: ops.from_numpy(array) for name, array in self.expected.items()}
        self._destinations = ops.from_numpy(np.roll(np.arange(ROWS), -1))
        self._run = ops.record(self._step)

    def _step(self) -> None:
        ops, (table, before, after) = self.ops, self.arrays.values()
        ops.accumulate(before, ops.reshape(table, (ROWS * COLUMNS,)))
        scratch = ops.full((ROWS, COLUMNS), 0)
        ops.scatter_add(scratch, self._destinations, table)
        ops.assign(table, ops.add(scratch, 1))
        ops.accumulate(after, table)

    def run_and_check(self, times: int) -> None:
        """Run the recording, and raise unless it has had the effect of that many steps."""
        self._run(times)
        table, before, after = self.expected.values()
        for _ in range(times):
            before += table.ravel()
            table[...] = np.roll(table, 1, axis=0) + 1
            after += table
        for name, array in self.arrays.items():
            compare(f"after run({times}), {name}", self.ops.to_numpy(array), exact(self.expected[name]))


def recording_checks() -> Iterator[Check]:
    verifiers: dict[str, Callable[[Backend], None]] = {
        "long-runs": _verify_long_runs,
        "two-at-once": _verify_two_at_once,
        "one-in-each-thread": _verify_one_in_each_thread,
        "handed-to-another-thread": _verify_handed_over,
        "record_function": _verify_function,
        "record_shared": _verify_shared,
    }
    return (Check("recording", case, verify) for case, verify in verifiers.items())


def _verify_long_runs(backend: Backend, first: int = 0, runs: tuple[int, ...] = (0, 67, 1, 256, 2)) -> None:
    table = RotatingTable(backend, first)
    for times in runs:
        table.run_and_check(times)


def _verify_two_at_once(backend: Backend) -> None:
    """Recordings share no memory with each other, or with the arrays that are made between their runs."""
    tables, others = [RotatingTable(backend, 0), RotatingTable(backend, 100)], []
    for times in (1, 2, 3):
        for table in tables:
            table.run_and_check(times)
            others += [backend.full((ROWS, COLUMNS), -1) for _ in range(3)]
    intact = all((backend.to_numpy(array) == -1).all() for array in others)
    require(intact, "a run wrote to an array that was made after its recording")


def _verify_one_in_each_thread(backend: Backend) -> None:
    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(partial(_verify_long_runs, backend, runs=(1, 9) * 4), range(0, 100 * THREADS, 100)))


def _verify_handed_over(backend: Backend) -> None:
    table = RotatingTable(backend, 0)
    table.run_and_check(1)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(table.run_and_check, 2).result()
    table.run_and_check(1)


def _verify_function(backend: Backend) -> None:
    """Each call sees its own values and the weights of the moment, and its results stay as they are."""
    tables = [np.arange(ROWS * COLUMNS, dtype="float32").reshape(ROWS, COLUMNS) + 50 * i for i in range(3)]
    weights = backend.from_numpy(tables[0])

    def function(rows: Array, factor: Array) -> list[Array]:
        return [backend.multiply(backend.gather(weights, rows), factor), rows]

    call = backend.record_function(function, np.zeros(2, "int64"), np.ones((), "float32"))
    results = []
    for i, table in enumerate(tables):
        backend.assign(weights, backend.from_numpy(table))
        results.append(call([i, ROWS - 1], i + 2))
    for i, (scaled, rows) in enumerate(results):
        compare(f"the first result of call {i}", scaled, exact(tables[i][[i, ROWS - 1]] * (i + 2)))
        compare(f"the second result of call {i}", rows, exact(np.array([i, ROWS - 1])))
    try:
        call([0, ROWS], 1)
    except IndexRangeError:
        compare("after an error, the second result", call([1, 2], 1)[1], exact(np.array([1, 2])))
    else:
        raise Mismatch("no IndexRangeError was raised, though a row is past the end")


def _verify_shared(backend: Backend) -> None:
    x = np.zeros(COLUMNS, "float32")
    call = backend.record_shared(lambda x: [backend.add(x, x)], x)
    for i in range(3):
        x[:] = np.arange(i, i + COLUMNS)
        compare(f"the result of call {i}", call()[0], exact(2 * x))
