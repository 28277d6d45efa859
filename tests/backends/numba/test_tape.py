import gc

import numpy as np
import pytest

from nncore_spec import ArgumentError, IndexRangeError, NncoreError, RowGradient, ShapeError, Update
from tests.backends.numba.calls import Draw


def test_a_replay_repeats_kernels_and_numpy_ops_but_not_the_python(backend):
    def make():
        x, calls = np.linspace(-1, 1, 5000, dtype=np.float32), []

        def step():
            calls.append(None)
            halved = backend.where(backend.less(x, backend.max(x)), backend.exp(x), backend.multiply(x, 0.5))
            backend.assign(x, backend.subtract(halved, backend.full(x.shape, 0.3)))

        return x, calls, step

    (expected, _, step), (found, calls, recorded) = make(), make()
    replay = backend.record(recorded)
    replay(0)
    assert not calls
    for _ in range(7):
        step()
    replay(3)
    gc.collect()
    replay(4)
    np.testing.assert_array_equal(found, expected)
    assert len(calls) == 1


def test_a_replay_starts_from_a_fresh_arange(backend):
    total = backend.full((3,), 0, "int64")

    def step():
        numbers = backend.arange(3)
        backend.accumulate(numbers, 10)
        backend.assign(total, numbers)

    backend.record(step)(4)
    assert total.tolist() == [10, 11, 12]


def test_a_recorded_function_gives_new_arrays_and_refuses_other_shapes(backend):
    double = backend.record_function(lambda x: [backend.add(x, x)], np.zeros(2, np.float32))
    (first,), (second,) = double([1, 2]), double([3, 4])
    assert (first.tolist(), second.tolist()) == ([2, 4], [6, 8])
    with pytest.raises(ShapeError):
        double([1])


def test_a_long_replay_runs_exactly_as_often_as_asked(backend):
    count = backend.full((), 0, "int64")
    backend.record(lambda: backend.accumulate(count, 1))(100_003)
    assert count == 100_003


def test_a_step_may_run_another_recorded_step(backend):
    count = backend.full((), 0, "int64")
    inner = backend.record(lambda: backend.accumulate(count, 1))
    inner(1)
    backend.record(lambda: inner(2))(5)
    assert count == 11


@pytest.mark.parametrize("bad", [-1, 9, 2**40])
def test_a_bad_index_stops_a_replay_before_anything_changes(backend, bad):
    draw = Draw("float32")
    table, rows = draw(9, 64), np.array([3, 8])
    update = Update(table, RowGradient(rows, draw(2, 64), 9), (draw(9, 64), abs(draw(9, 64))))
    replay = backend.record(lambda: backend.adamw_step([update], np.array(0), np.array([0.1]), sparse=True))
    replay(2)
    before, rows[1] = table.copy(), bad
    with pytest.raises(IndexRangeError, match=f"index {bad} is out of range for 9 rows"):
        replay(1000)
    np.testing.assert_array_equal(table, before)
    rows[1] = 8
    replay(1)
    assert (table[8] != before[8]).all()


def test_a_failed_first_call_leaves_no_half_recording(backend):
    total, table, index = np.zeros(1, np.float32), np.ones(3, np.float32), np.array([5])
    replay = backend.record(lambda: backend.accumulate(total, backend.gather(table, index)))
    with pytest.raises(IndexRangeError):
        replay(1)
    index[0] = 0
    replay(3)
    assert total == 3


@pytest.mark.parametrize("op", ["from_numpy", "to_numpy"])
def test_a_recorded_step_may_not_transfer(backend, op):
    with pytest.raises(NncoreError, match=f"{op} cannot be part of a recorded step"):
        backend.record(lambda: getattr(backend, op)(np.zeros(1)))(1)


def test_a_mapped_file_is_read_but_never_written(backend, tmp_path):
    np.save(tmp_path / "table.npy", np.arange(99, dtype=np.float32))
    table = backend.from_numpy(np.load(tmp_path / "table.npy", mmap_mode="r"), copy=False)
    assert backend.sum(table) == 99 * 98 / 2
    with pytest.raises(ArgumentError, match="cannot be changed"):
        backend.accumulate(table, 1)


def test_ctrl_c_ends_a_long_replay(python):
    done = python("""
        import signal, threading
        signal.signal(signal.SIGINT, signal.default_int_handler)
        count = backend.full((), 0, "int64")
        replay = backend.record(lambda: backend.accumulate(count, 1))
        replay(1)
        try:
            threading.Timer(0.2, signal.raise_signal, [signal.SIGINT]).start()
            replay(10**15)
        except KeyboardInterrupt:
            print("interrupted")
    """)
    assert done.stdout == "interrupted\n"
