"""A stand-in for the parts of CuPy, cuBLASLt and the driver that `gpu.py` uses, so that it runs on the CPU.

Arrays are opaque, and start out poisoned. A captured launch runs only when its graph does, and then in
another order that the graph's edges allow. As on a GPU, a graph does not keep its memory alive.
"""

import graphlib
import importlib.util
import itertools
import math
import sys
import threading
import weakref
from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

from nncore_backends.cupy import driver
from nncore_backends.cupy.sources import BFLOAT16
from tests.backends.cupy.emulation import Program

CARD = {
    "name": b"an emulated GPU",
    "major": 9,
    "minor": 0,
    "multiProcessorCount": 132,
    "totalGlobalMem": 1 << 32,
}
POISON = 0xFF
"""As a float it is NaN, and as an index −1."""

allocations = weakref.WeakSet()
graphs = {}
"""For each graph that is not yet destroyed, its launches in the order that they run in."""
_handles = itertools.count(1)


class Memory:
    def __init__(self, size):
        if size > CARD["totalGlobalMem"]:
            raise MemoryError(f"Out of memory allocating {size:,} bytes")
        self.size, self.bytes = size, np.full(size, POISON, np.uint8)
        allocations.add(self)


def _allocate(size):
    return SimpleNamespace(mem=Memory(size))


class _Thread(threading.local):
    allocator = staticmethod(_allocate)
    capture = None
    declared = None
    """The arrays that the next of the backend's own launches says it reads, and those it writes."""


_thread = _Thread()


@contextmanager
def _using_allocator(allocator):
    _thread.allocator = allocator
    try:
        yield
    finally:
        del _thread.allocator


# ---- Streams and graphs ----


class Stream:
    """Work outside a capture is done at once, so streams need not differ."""

    ptr = 0

    def __init__(self, **_):
        pass

    def __enter__(self):
        pass

    def __exit__(self, *_):
        pass

    def synchronize(self):
        assert _thread.capture is None, "a capturing stream cannot be waited for"


def _begin_capture(*_):
    _thread.capture = SimpleNamespace(launches=[], parents={}, dependencies=[])


def _end_capture(_):
    capture, _thread.capture = _thread.capture, None
    sorter, ready, order = graphlib.TopologicalSorter(capture.parents), [], []
    sorter.prepare()
    while sorter.is_active():
        ready = sorted([*ready, *sorter.get_ready()])
        order.append(capture.launches[ready[-1]])
        sorter.done(ready.pop())
    graphs[handle := next(_handles)] = order
    return handle


def _instantiate(graph):
    graphs[handle := next(_handles)] = graphs[graph]
    return handle


def _launch_graph(graph, _):
    assert _thread.capture is None, "a graph cannot be launched into a capture"
    for work, memories in graphs[graph]:
        assert all(memory() for memory in memories), "a graph uses memory that has been freed"
        work()


def _enqueue(work, arrays):
    """Do the work, which touches those arrays, or add it to the capture."""
    if (capture := _thread.capture) is None:
        work()
        return
    node = len(capture.launches)
    capture.launches.append((work, [weakref.ref(array.data.mem) for array in arrays]))
    capture.parents[node], capture.dependencies = capture.dependencies, [node]


# ---- Arrays ----


def _empty(shape, dtype):
    memory = _thread.allocator(math.prod(shape) * np.dtype(dtype).itemsize).mem
    return Array(memory.bytes.view(dtype).reshape(shape), memory)


def _upload(values, order="C"):
    if isinstance(values, Array):
        assert values._values.flags.c_contiguous
        return values
    assert _thread.capture is None, "a transfer cannot be captured"
    array = _empty(values.shape, values.dtype)
    array._values[...] = values
    return array


def _library_kernel(function):
    """One of CuPy's own kernels, which does what a NumPy function does."""

    def launch(*arguments, **options):
        operands = [each._values if isinstance(each, Array) else each for each in arguments]
        compute = np.errstate(all="ignore")(partial(function, *operands, **options))
        out = _empty((example := compute()).shape, example.dtype)
        arrays, result = [each for each in (*arguments, out) if isinstance(each, Array)], out._values
        _enqueue(lambda: np.copyto(result, compute()), arrays)
        return out

    return launch


class Array:
    """It has only what the backend may ask of a CuPy array."""

    def __init__(self, values, memory, base=None):
        self._values, self.base = values, base
        self.data = SimpleNamespace(ptr=values.ctypes.data, mem=memory)
        for name in ("shape", "ndim", "size", "dtype", "itemsize", "strides"):
            setattr(self, name, getattr(values, name))

    def __len__(self):
        return len(self._values)

    def __getitem__(self, index):
        return self._view(self._values[index])

    def reshape(self, *shape):
        return self._view(self._values.reshape(*shape))

    @property
    def T(self):
        return self._view(self._values.T)

    def get(self):
        Stream().synchronize()
        return self._values.copy()

    def fill(self, value):
        _enqueue(partial(self._values.fill, value), [self])

    astype, copy, max, sum = (
        _library_kernel(getattr(np.ndarray, name)) for name in ("astype", "copy", "max", "sum")
    )

    def _view(self, values):
        assert not values.size or np.may_share_memory(values, self._values), "this would need a copy"
        return Array(values, self.data.mem, self if self.base is None else self.base)


# ---- The backend's own launches ----


class RawModule:
    def __init__(self, code, options):
        self._program = Program(code)

    def get_function(self, kernel):
        def launch(grid, block, values):
            reads, writes = ([array._values for array in arrays] for arrays in _thread.declared)
            work = partial(self._program.launch, kernel, *grid, *block, values, reads, writes)
            _enqueue(work, itertools.chain(*_thread.declared))

        return launch


class Cublas:
    def multiply(self, product):
        _enqueue(partial(_multiply, *(array._values for array in product[:3]), *product[3:]), product[:3])


@np.errstate(all="ignore")
def _multiply(a, b, outs, transpose_a, transpose_b):
    a, b = ((x.astype(np.uint32) << 16).view(np.float32) if x.dtype == BFLOAT16 else x for x in (a, b))
    a, b = a.T if transpose_a else a, b.T if transpose_b else b
    for out, left, right in zip(outs, np.hsplit(a, len(outs)), np.vsplit(b, len(outs)), strict=True):
        assert out.shape == (len(left), right.shape[1])
        out[...] = left @ right


_cuda = SimpleNamespace(
    Device=lambda: SimpleNamespace(id=0),
    Stream=Stream,
    get_current_stream=Stream,
    get_allocator=lambda: _thread.allocator,
    using_allocator=_using_allocator,
    nvrtc=SimpleNamespace(getSupportedArchs=lambda: (75, 80, 90)),
    runtime=SimpleNamespace(
        getDeviceProperties=lambda _: CARD,
        streamCaptureModeRelaxed=2,
        streamBeginCapture=_begin_capture,
        streamEndCapture=_end_capture,
        graphLaunch=_launch_graph,
        graphDestroy=graphs.pop,
        graphExecDestroy=graphs.pop,
    ),
)
_cupy = SimpleNamespace(
    cuda=_cuda,
    RawModule=RawModule,
    ndarray=Array,
    empty=_empty,
    zeros=lambda size, dtype: _upload(np.zeros(size, dtype)),
    array=_upload,
    asarray=_upload,
    **{
        name: _library_kernel(getattr(np, name))
        for name in ("add", "subtract", "multiply", "divide", "less", "equal", "where")
    },
)


def _import_gpu():
    """A copy of the module on top of the stand-ins. The real one stays as it is."""
    spec = importlib.util.find_spec("nncore_backends.cupy.gpu")
    module, cublas = importlib.util.module_from_spec(spec), SimpleNamespace(Cublas=Cublas)
    with pytest.MonkeyPatch.context() as patch:
        for name, stand_in in {
            "cupy": _cupy,
            "cupy.cuda": _cuda,
            "nncore_backends.cupy.cublas": cublas,
        }.items():
            patch.setitem(sys.modules, name, stand_in)
        spec.loader.exec_module(module)
    module.driver = SimpleNamespace(
        require_support=driver.require_support,
        capture_dependencies=lambda _: _thread.capture.dependencies,
        set_capture_dependencies=lambda _, nodes: setattr(_thread.capture, "dependencies", nodes),
        lower_priority=lambda node: None,
        instantiate=_instantiate,
    )
    return module


gpu = _import_gpu()


class EmulatedGpu(gpu.Gpu):
    def _submit(self, start, reads, writes, low_priority=False):
        _thread.declared = reads, [*writes, self._fault]
        try:
            super()._submit(start, reads, writes, low_priority)
        finally:
            _thread.declared = None
