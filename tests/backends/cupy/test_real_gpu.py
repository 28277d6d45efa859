"""What an emulated GPU cannot show."""

import numpy as np
import pytest

from nncore_spec import DeviceMemoryError, NncoreError

pytestmark = pytest.mark.parametrize("backend", ["real"], indirect=True)


def test_exhausted_memory_is_explained_and_survived(backend):
    with pytest.raises(DeviceMemoryError, match="too little free memory"):
        backend.full((1 << 40,), 0)
    assert backend.to_numpy(backend.full((), 3)) == 3


def test_cupy_kernels_keep_their_place_among_ours_in_a_graph(backend):
    x, total = backend.full((1000, 1000), 0, "int64"), backend.full((), 0, "int64")

    def step():
        backend.accumulate(x, 1)
        backend.accumulate(total, backend.sum(x))

    backend.record(step)(50)
    assert backend.to_numpy(total) == 1000 * 1000 * sum(range(51))


def test_a_graph_shares_no_memory_with_later_arrays(backend):
    x = backend.full((1000,), 1)
    run = backend.record(lambda: backend.assign(x, backend.add(backend.sqrt(backend.multiply(x, x)), 1)))
    run(10)
    later = [backend.full((1000,), -1) for _ in range(100)]
    run(10)
    assert (backend.to_numpy(x) == 21).all()
    assert (backend.to_numpy(backend.concatenate(later, 0)) == -1).all()


def test_the_gpu_works_after_a_recording_has_failed(backend):
    x = backend.from_numpy(np.ones(2))
    with pytest.raises(NncoreError, match="cannot transfer"):
        backend.record(lambda: backend.to_numpy(backend.add(x, x)))(1)
    backend.record(lambda: backend.accumulate(x, 1))(2)
    assert backend.to_numpy(x).tolist() == [3, 3]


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
