"""Recorded steps as graphs, and the GPU's memory."""

import gc
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from nncore_backends.cupy.backend import CupyBackend
from nncore_spec import DeviceMemoryError, NncoreError
from tests.backends.cupy import stand_in

pytestmark = pytest.mark.slow


def allocated_bytes():
    return sum(memory.size for memory in stand_in.allocations)


def test_exhausted_memory_is_explained_and_survived(backend):
    with pytest.raises(DeviceMemoryError, match="too little free memory"):
        backend.full((1 << 40,), 0)
    with pytest.raises(DeviceMemoryError, match="too little free memory"):
        backend.record(lambda: backend.full((1 << 40,), 0))(1)
    assert backend.to_numpy(backend.full((), 3)) == 3


def test_cupy_kernels_keep_their_place_among_ours_in_a_graph(backend):
    assert CupyBackend.max.__module__ == CupyBackend.transpose.__module__ == "nncore_backends.numpy.backend"
    x, unrelated, total = (backend.full(shape, 0, "int64") for shape in ((300, 200), (), ()))

    def step():
        backend.accumulate(x, 1)
        backend.accumulate(unrelated, 1)
        backend.accumulate(total, backend.max(backend.transpose(x)))

    backend.record(step)(50)
    assert backend.to_numpy(total) == sum(range(51))


def test_a_graph_shares_no_memory_with_later_arrays(backend):
    x = backend.full((30, 30), 1)
    run = backend.record(lambda: backend.assign(x, backend.add(backend.transpose(backend.transpose(x)), 1)))
    run(10)
    later = [backend.full((30, 30), -1) for _ in range(100)]
    run(10)
    assert (backend.to_numpy(x) == 21).all()
    assert (backend.to_numpy(backend.concatenate(later, 0)) == -1).all()


def test_the_gpu_works_after_a_recording_has_failed(backend):
    x = backend.from_numpy(np.ones(2))
    with pytest.raises(NncoreError, match="cannot transfer"):
        backend.record(lambda: backend.to_numpy(backend.add(x, x)))(1)
    backend.record(lambda: backend.accumulate(x, 1))(2)
    assert backend.to_numpy(x).tolist() == [3, 3]


@pytest.mark.parametrize("earlier_runs", [0, 1])
def test_a_step_may_run_another_recording(backend, earlier_runs):
    x = backend.full((), 0)
    inner = backend.record(lambda: backend.accumulate(x, 1))
    inner(earlier_runs)
    outer = threading.Thread(target=backend.record(lambda: inner(3)), args=[10], daemon=True)
    outer.start()
    outer.join(30)
    assert not outer.is_alive()
    assert backend.to_numpy(x) == earlier_runs + 30


@pytest.mark.parametrize(("capacity", "together"), [(0.5, 1), (3.5, 3), (100, 8)])
def test_a_graph_holds_the_steps_that_fit_its_share_of_memory(monkeypatch, capacity, together):
    monkeypatch.setitem(stand_in.CARD, "totalGlobalMem", capacity * 4000 / stand_in.gpu.GRAPH_SHARE)
    ops, calls = CupyBackend(stand_in.EmulatedGpu()), []
    x = ops.full((1000,), 0)
    run = ops.record(lambda: calls.append(ops.assign(x, ops.add(x, 1))))
    for times, captured in ((0, 0), (1, 1), (29, sum({1, together})), (2, sum({1, together}))):
        run(times)
        assert len(calls) == captured
    assert (ops.to_numpy(x) == 32).all()


def test_a_dropped_recording_frees_its_graphs_and_memory_at_once(emulated):
    x = emulated.full((1000,), 0)
    gc.collect()
    before = len(stand_in.graphs), allocated_bytes()
    run = emulated.record(lambda: emulated.assign(x, emulated.add(x, 1)))
    run(9)
    assert allocated_bytes() == before[1] + 9 * 4000
    del run
    assert (len(stand_in.graphs), allocated_bytes()) == before


def test_recorded_scoring_of_a_sentence_keeps_no_copy_of_the_output_layer(emulated):
    hidden, weight, bias = (emulated.full(shape, 1) for shape in ((8, 64), (1000, 64), (1000,)))
    gc.collect()
    before = allocated_bytes()
    score = emulated.record_function(
        lambda targets: [emulated.projection_log_probs(hidden, weight, bias, targets)], np.arange(8)
    )
    np.testing.assert_allclose(*score(np.arange(8)), -np.log(1000), rtol=1e-6)
    assert allocated_bytes() - before < weight.data.mem.size / 4


def test_threads_that_need_the_same_kernels_load_them_once(emulated, monkeypatch):
    loaded, second_load = [], threading.Event()

    def load(program, code, options):
        if loaded:
            second_load.set()
        loaded.append(code)
        second_load.wait(0.2)

    monkeypatch.setattr(stand_in.RawModule, "__init__", load)
    module = stand_in.gpu.Module("elementary.cu", "int64", "float32")  # No op needs this one.
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(stand_in.gpu._function, [module] * 2, ["first", "second"]))
    assert len(loaded) == 1


@pytest.mark.parametrize("backend", ["real"], indirect=True)
def test_an_array_of_more_than_two_billion_elements(backend):
    rows, width = (1 << 21) + 3, 1024
    if backend.xp.cuda.Device().mem_info[0] < 24 << 30:
        pytest.skip("the GPU has too little free memory")
    last, x = backend.from_numpy(np.array([rows - 1])), backend.full((rows, width), 1)
    backend.scatter_add(x, last, backend.full((1, width), 2))
    backend.accumulate(x, 1)
    assert (backend.to_numpy(backend.gather(backend.activate(x, "relu"), last)) == 4).all()
    product = backend.to_numpy(backend.matmul(x, backend.full((width, 1), 1), precision="reduced"))
    for sums in (product.ravel(), backend.to_numpy(backend.sum(x, 1))):
        assert sums[[0, -2, -1]].tolist() == [2 * width, 2 * width, 4 * width]
