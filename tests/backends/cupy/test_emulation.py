"""The emulation finds faults that are planted in the kernels and in `gpu.py`."""

import numpy as np
import pytest

from nncore_backends.cupy.schedule import Schedule
from nncore_backends.cupy.sources import Module
from tests.backends.cupy.emulation import KernelFault, Program

pytestmark = pytest.mark.slow

SHARING = "__shared__ real row[64]; row[i] = x[i]; "
KERNELS = {
    "sound": (SHARING + "__syncthreads(); out[thread_number()] = row[63 - i] + block_sum(x[i]);", None),
    "no_barrier": (SHARING + "out[thread_number()] = row[0];", "race"),
    "shuffle_as_barrier": (SHARING + "__shfl_xor_sync(~0u, i, 1); out[thread_number()] = row[0];", "race"),
    "early_overwrite": (SHARING + "__syncthreads(); if (row[0] && i == 63) row[0] = 0;", "race"),
    "between_blocks": ("if (i == 0) out[0] = blockIdx.x;", "race"),
    "unset_shared": (
        "__shared__ real row[64]; if (!blockIdx.x) row[i] = 1; out[thread_number()] = row[i];",
        "not written",
    ),
    "divergent_barrier": ("if (i < 32) __syncthreads();", "only some threads"),
    "divergent_shuffle": ("if (i % 2) __shfl_xor_sync(~0u, i, 2);", "only some threads"),
    "overread": ("out[thread_number()] = x[i + 1];", "reads outside"),
    "overwrite": ("out[thread_number() + 1] = 0;", "writes outside"),
    "undeclared_write": ("if (!thread_number()) *const_cast<real*>(x) = 0;", "declared as read only"),
    "misaligned": ("out[thread_number()] = (*reinterpret_cast<const Quad*>(x + 1))[0];", "misaligned"),
}


@pytest.fixture(scope="module")
def program():
    kernels = (
        f"KERNEL {name}(const real* x, real* out) {{ int i = threadIdx.x; {body} }}"
        for name, (body, _) in KERNELS.items()
    )
    return Program("\n".join([Module("elementary.cu", "float32", "float32").source(), *kernels]))


def launch(program, kernel):
    x, out = np.arange(1, 65, dtype="float32"), np.zeros(128, "float32")
    program.launch(kernel, 2, 64, [np.uint64(array.ctypes.data) for array in (x, out)], [x], [out])
    return out


@pytest.mark.parametrize("kernel", [name for name, (_, fault) in KERNELS.items() if fault])
def test_a_fault_is_named_and_survived(program, kernel):
    with pytest.raises(KernelFault, match=KERNELS[kernel][1]):
        launch(program, kernel)
    assert launch(program, "sound").tolist() == 2 * [2080 + i for i in range(64, 0, -1)]


def test_a_missing_edge_changes_the_result(emulated, monkeypatch):
    x, add = emulated.full((), 1), Schedule.add
    monkeypatch.setattr(Schedule, "add", lambda schedule, reads, writes: add(schedule, [], []))
    emulated.record(lambda: emulated.assign(x, emulated.add(x, x)))(1)
    assert np.isnan(emulated.to_numpy(x))


def test_memory_that_is_freed_under_a_graph_is_noticed(emulated):
    arrays = [emulated.full((3,), 1)]
    run = emulated.record(lambda: emulated.max(*arrays))
    run(1)
    arrays.clear()
    with pytest.raises(AssertionError, match="has been freed"):
        run(1)
