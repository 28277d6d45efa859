"""An NVIDIA GPU, driven through CuPy."""

import threading
import weakref
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import cupy
from cupy.cuda import nvrtc, runtime
from numpy.typing import NDArray

from nncore_backends.cupy import driver
from nncore_backends.cupy.cublas import Cublas
from nncore_backends.cupy.device import Device, Product
from nncore_backends.cupy.schedule import Schedule
from nncore_backends.cupy.sources import Module
from nncore_spec import Array

STEPS_PER_GRAPH = 8
"""Within one graph, a step's batch is put together while the step before it still updates weights."""
GRAPH_SHARE = 1 / 32
"""A graph holds fewer steps if their temporary arrays would need more than this share of the GPU's memory."""

_loading = threading.Lock()


class Graph:
    """A captured CUDA graph, with the memory that it uses.

    Each of our launches waits only for those whose arrays it touches, so independent ones run side by side.
    CuPy's own launches do not say what they touch, so each waits for everything, and everything for it.
    """

    def __init__(self, stream: Any) -> None:
        self.schedule = Schedule()
        self.memory: list[Any] = []
        self._executable = 0
        self._stream = stream.ptr
        self._allocator = cupy.cuda.get_allocator()
        self._last_nodes: list[list[int]] = []
        """For each launch of the schedule, the graph nodes that end it."""

    def allocate(self, size: int) -> Any:
        """Memory that nothing else gets while the graph lives."""
        self.memory.append(self._allocator(size))
        return self.memory[-1]

    def add(
        self, start: Callable[[], None], reads: Sequence[Array], writes: Sequence[Array], low_priority: bool
    ) -> None:
        found = driver.capture_dependencies(self._stream)
        if set(found) != self._nodes(self.schedule.leaves):
            self.schedule.add_barrier()
            self._last_nodes.append(found)
        self._wait_for(self.schedule.add(reads, writes))
        start()
        self._last_nodes.append(driver.capture_dependencies(self._stream))
        if low_priority:
            driver.lower_priority(*self._last_nodes[-1])
        self._wait_for(self.schedule.leaves)

    def capture(self, work: Callable[[], None]) -> None:
        # Relaxed mode lets this thread allocate and compile meanwhile, and other threads go on working.
        runtime.streamBeginCapture(self._stream, runtime.streamCaptureModeRelaxed)
        try:
            work()
        finally:
            graph = runtime.streamEndCapture(self._stream)
            weakref.finalize(self, runtime.graphDestroy, graph).atexit = False
        self._executable = driver.instantiate(graph)
        weakref.finalize(self, runtime.graphExecDestroy, self._executable).atexit = False

    def launch(self) -> None:
        runtime.graphLaunch(self._executable, cupy.cuda.get_current_stream().ptr)

    def _nodes(self, launches: Sequence[int]) -> set[int]:
        return {node for launch in launches for node in self._last_nodes[launch]}

    def _wait_for(self, launches: Sequence[int]) -> None:
        nodes = [node for launch in sorted(launches, reverse=True) for node in self._last_nodes[launch]]
        driver.set_capture_dependencies(self._stream, nodes)


class Gpu(Device):
    """CuPy's current device. Launches go to the thread's current stream, by default one that all share."""

    xp = cupy

    def __init__(self) -> None:
        properties = runtime.getDeviceProperties(cupy.cuda.Device().id)
        driver.require_support(10 * properties["major"] + properties["minor"], nvrtc.getSupportedArchs())
        super().__init__()
        self.name = properties["name"].decode()
        self.processors = properties["multiProcessorCount"]
        self.has_bfloat16 = properties["major"] >= 8
        self.splits_float32 = properties["major"] == 9
        self._graph_bytes = int(GRAPH_SHARE * properties["totalGlobalMem"])
        self._cublas = Cublas()
        self._capture_stream = cupy.cuda.Stream(non_blocking=True, priority=-1)
        self._capture_lock = threading.Lock()

    def record(self, step: Callable[[], None]) -> Callable[[int], None]:
        graph = cache(lambda steps: self._capture(step, steps))

        @cache
        def steps_together() -> int:
            step_bytes = sum(pointer.mem.size for pointer in graph(1).memory)
            return int(min(max(self._graph_bytes // (step_bytes + 1), 1), STEPS_PER_GRAPH))

        def run(times: int) -> None:
            if self.is_recording:  # A capture can neither begin another nor launch a graph.
                _repeat(step, times)
                return
            self._note_launch()
            together = steps_together() if times > 1 else 1
            for steps, launches in ((together, times // together), (1, times % together)):
                for _ in range(launches):
                    graph(steps).launch()

        return run

    def synchronize(self) -> None:
        cupy.cuda.get_current_stream().synchronize()

    def address(self, array: Array) -> int:
        return int(array.data.ptr)

    def _download(self, array: Array) -> NDArray[Any]:
        copy: NDArray[Any] = array.get()
        return copy

    def _launch(
        self, module: Module, kernel: str, blocks: int, threads: int, values: tuple[Any, ...]
    ) -> None:
        _function(module, kernel)((blocks,), (threads,), values)

    def _multiply(self, product: Product) -> None:
        self._cublas.multiply(product)

    def _capture(self, step: Callable[[], None], steps: int) -> Graph:
        stream = self._capture_stream
        graph = Graph(stream)
        with (
            self._capture_lock,
            stream,
            cupy.cuda.using_allocator(graph.allocate),
            self._recording_into(graph),
        ):
            graph.capture(partial(_repeat, step, steps))
        return graph


def _repeat(step: Callable[[], None], times: int) -> None:
    for _ in range(times):
        step()


@cache
def _compiled(module: Module) -> Any:
    """CuPy keeps the machine code on disk, so only the first run compiles."""
    return cupy.RawModule(code=module.source(), options=("--std=c++17",))


@cache
def _function(module: Module, kernel: str) -> Any:
    with _loading:  # A second copy of the module would be unloaded, though a graph might still use it.
        return _compiled(module).get_function(kernel)
