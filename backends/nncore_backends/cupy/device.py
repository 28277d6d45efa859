"""The one layer between the ops and the hardware: launching kernels and matrix products."""

import struct
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from nncore_backends.cupy.schedule import Schedule
from nncore_backends.cupy.sources import BFLOAT16, Module, kernels
from nncore_spec import Array, IndexRangeError, Shape

BLOCK = 256
BLOCKS_PER_PROCESSOR = 12
WARP = 32
LARGEST_BLOCK = 1024
SCALARS = {"int": np.int32, "int64": np.int64, "double": np.float64}
DTYPE_NAMES = {np.dtype(name): name for name in ("float32", "float64", "int64", BFLOAT16)}


class Struct(NamedTuple):
    """A kernel's struct argument. A field is an array, None, an int or a float, and takes eight bytes."""

    fields: Sequence[Any]
    writes: Sequence[Array] = ()
    real_dtype: str | None = None
    """The dtype to compile for, if this is the first argument and no array says."""


class Product(NamedTuple):
    """out[p] = a·b over part p of the depth, after the transposes. Rows of all three may have gaps."""

    a: Array
    b: Array
    out: Array
    transpose_a: bool
    transpose_b: bool


class Recording(Protocol):
    """A step that is being recorded."""

    schedule: Schedule

    def add(
        self, start: Callable[[], None], reads: Sequence[Array], writes: Sequence[Array], low_priority: bool
    ) -> None:
        """Record the launch that `start` makes."""


class _ThreadState(threading.local):
    recording: Recording | None = None
    faults_before: int | None = None
    """How many faults had been found at this thread's first launch since its last transfer."""


def ceil_div(size: int, unit: int) -> int:
    return -(-size // unit)


def cells(rows: int, width: int) -> int:
    """How many threads cover a matrix, when each takes four neighbouring elements of a row."""
    return rows * ceil_div(width, 4)


def block_size(work: int, largest: int = LARGEST_BLOCK) -> int:
    """The size of a block of whole warps that has a thread for each piece of work, as far as it can."""
    return min(max(ceil_div(work, WARP), 1) * WARP, largest)


class Device(ABC):
    """Something that runs the kernels. Launches take effect in order, but may return before they finish."""

    xp: Any
    """The array module."""
    name: str
    processors: int
    has_bfloat16: bool
    """Whether it multiplies bfloat16 matrices."""
    splits_float32: bool
    """Whether six bfloat16 products take less time here than one in float32."""

    def __init__(self) -> None:
        self._fault = self.xp.zeros(3, "int64")
        self._faults, self._last_fault, self._fault_lock = 0, "", threading.Lock()
        self._thread = _ThreadState()

    def empty(self, shape: Shape, dtype: Any) -> Array:
        return self.xp.empty(shape, dtype)

    def run(self, kernel: str, threads: int, *arguments: Any) -> None:
        """Launch at least that many threads, which do not work together."""
        self.run_blocks(kernel, ceil_div(threads, BLOCK), BLOCK, *arguments)

    def cover(self, kernel: str, matrix: tuple[int, int], *arguments: Any) -> None:
        """Launch a kernel whose threads share out the cells of a matrix of that shape."""
        blocks = min(ceil_div(cells(*matrix), BLOCK), BLOCKS_PER_PROCESSOR * self.processors)
        self.run_blocks(kernel, blocks, BLOCK, *arguments)

    def run_blocks(
        self, kernel: str, blocks: int, threads: int, *arguments: Any, low_priority: bool = False
    ) -> None:
        """Launch blocks of `threads`. The arrays' dtypes choose the compiled form. None is a null pointer.

        In a recording, a launch of `low_priority` gives way to all others.
        """
        if not blocks:
            return
        _, file, parameters = kernels()[kernel]
        takes_fault = parameters[-1].type == "Fault"
        pairs = list(zip(parameters[: len(parameters) - takes_fault], arguments, strict=True))
        arrays = [(p, value) for p, value in pairs if p.is_pointer and value is not None]
        dtypes = {p.type: DTYPE_NAMES[array.dtype] for p, array in arrays}
        real = dtypes.get("real") or getattr(arguments[0], "real_dtype", None) or "float32"
        module = Module(file, real, dtypes.get("operand", real))

        reads = [array for _, array in arrays]
        writes = [array for p, array in arrays if p.is_written]
        values: list[Any] = []
        for parameter, value in pairs:
            if parameter.is_pointer:
                values.append(np.uint64(0 if value is None else self.address(value)))
            elif isinstance(value, Struct):
                values.append(self._encode(value, reads))
                writes += value.writes
            elif parameter.type == "real":
                with np.errstate(over="ignore"):
                    values.append(np.dtype(real).type(value))
            else:
                values.append(SCALARS[parameter.type](value))
        if takes_fault:
            values.append(np.uint64(self.address(self._fault)))
        self._submit(
            partial(self._launch, module, kernel, blocks, threads, tuple(values)), reads, writes, low_priority
        )

    def multiply(self, product: Product) -> None:
        """Launch a matrix product that is not empty."""
        self._submit(partial(self._multiply, product), [product.a, product.b], [product.out])

    @property
    def is_recording(self) -> bool:
        return self._thread.recording is not None

    def cache_of(self, array: Array) -> dict[Hashable, Any]:
        """A place for things computed from the array. A recording keeps them until the array is written."""
        if self._thread.recording is None:
            return {}
        of_views = self._thread.recording.schedule.derived_from(array)
        cached: dict[Hashable, Any] = of_views.setdefault((self.address(array), array.shape), {})
        return cached

    def fetch(self, array: Array) -> NDArray[Any]:
        """Copy an array to the host, or raise if an index has been out of range since the last transfer.

        All threads share one flag. So each that had work under way raises, the one that gave the index too.
        """
        before, self._thread.faults_before = self._thread.faults_before, None
        with self._fault_lock:
            raised, index, limit = self._download(self._fault)
            if raised:
                self._fault.fill(0)
                self._last_fault = f"index {index} is out of range for {limit} rows"
                self._faults += 1
        if raised or before not in (None, self._faults):
            raise IndexRangeError(self._last_fault)
        return self._download(array)

    @abstractmethod
    def record(self, step: Callable[[], None]) -> Callable[[int], None]:
        """As `Backend.record`."""

    @abstractmethod
    def synchronize(self) -> None: ...

    @abstractmethod
    def address(self, array: Array) -> int: ...

    @abstractmethod
    def _download(self, array: Array) -> NDArray[Any]: ...

    @abstractmethod
    def _launch(
        self, module: Module, kernel: str, blocks: int, threads: int, values: tuple[Any, ...]
    ) -> None: ...

    @abstractmethod
    def _multiply(self, product: Product) -> None: ...

    @contextmanager
    def _recording_into(self, recording: Recording) -> Iterator[None]:
        """Send this thread's launches to the recording."""
        self._thread.recording = recording
        try:
            yield
        finally:
            self._thread.recording = None

    def _submit(
        self,
        start: Callable[[], None],
        reads: Sequence[Array],
        writes: Sequence[Array],
        low_priority: bool = False,
    ) -> None:
        if self._thread.recording is None:
            self._note_launch()
            start()
        else:
            self._thread.recording.add(start, reads, writes, low_priority)

    def _note_launch(self) -> None:
        if self._thread.faults_before is None:
            self._thread.faults_before = self._faults

    def _encode(self, value: Struct, reads: list[Array]) -> NDArray[np.void]:
        """The struct's bytes. Its arrays are added to `reads`."""
        data = bytearray()
        for field in value.fields:
            if isinstance(field, self.xp.ndarray):
                reads.append(field)
                field = self.address(field)
            data += struct.pack("d", field) if isinstance(field, float) else struct.pack("q", field or 0)
        return np.frombuffer(data, f"V{len(data)}")
