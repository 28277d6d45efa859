import contextvars

import numpy as np
import pytest

import nncore
from nncore_jit.processors import default_threads
from nncore_jit.threads import is_serial, serially


def test_it_holds_for_one_call_even_if_that_fails():
    assert serially(lambda chunk: (chunk, is_serial.get()), 7) == (7, True)
    assert not serially(lambda _: contextvars.Context().run(is_serial.get), None)
    with pytest.raises(ZeroDivisionError):
        serially(lambda chunk: 1 / chunk, 0)
    assert not is_serial.get()


@pytest.mark.slow
def test_a_product_is_the_same_and_starts_no_workers(monkeypatch):
    from nncore_backends.numba.machine.pool import POOL

    ops, x = nncore.get_backend("numba"), np.random.default_rng(0).random((300, 300), np.float32)

    def square(matrix):
        return ops.to_numpy(ops.matmul(*[ops.from_numpy(matrix)] * 2))

    ops.set_threads(3)
    try:
        expected, starts = square(x), []
        monkeypatch.setattr(POOL, "_started", 0)
        monkeypatch.setattr(POOL, "_start_workers", lambda: starts.append(1))
        np.testing.assert_array_equal(serially(square, x), expected)
        assert not starts
        square(x)
        assert starts
    finally:
        monkeypatch.undo()
        ops.set_threads(default_threads())
