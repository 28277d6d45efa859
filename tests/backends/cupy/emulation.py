"""A device that runs the kernels' own source on the CPU, and its matrix products in NumPy."""

import ctypes
import math
import subprocess
import threading
import weakref
from pathlib import Path

import numpy as np

from nncore_backends.cupy.device import Device
from nncore_backends.cupy.schedule import Schedule
from nncore_backends.cupy.sources import BFLOAT16, kernels

COMPILER = (
    *(
        "g++",
        "-std=c++17",
        "-O1",
        "-shared",
        "-fPIC",
        "-fvisibility=hidden",
        "-fno-strict-aliasing",
        "-fwrapv",
    ),
    *("-w", "-include", Path(__file__).with_name("emulation.h")),
)
GUARD = 64
POISON = 0xFF
"""As a float it is NaN, and as an index −1."""


class Replay:
    """A recorded step. It replays each launch as late in the order as the schedule allows."""

    def __init__(self):
        self.schedule, self.starts, self.parents = Schedule(), [], []

    def add(self, start, reads, writes, behind):
        self.starts.append(start)
        self.parents.append(self.schedule.add(reads, writes))

    def run(self):
        done = set()

        def visit(launch):
            if launch not in done:
                done.add(launch)
                for parent in self.parents[launch]:
                    visit(parent)
                self.starts[launch]()

        for launch in reversed(range(len(self.starts))):
            visit(launch)


class EmulatedGpu(Device):
    """New arrays are poisoned, and lie between guards that are checked after every launch.

    With `reorders`, a step is really recorded, and must then use only the backend's own kernels.
    """

    xp = np
    name = "an emulated GPU"
    processors = 132
    has_bfloat16 = splits_float32 = True

    def __init__(self, folder, reorders=False):
        super().__init__()
        self._folder, self._reorders, self._libraries = folder, reorders, {}
        self._buffers, self._lock = weakref.WeakValueDictionary(), threading.RLock()

    def empty(self, shape, dtype):
        buffer = np.full(math.prod(shape) * np.dtype(dtype).itemsize + 2 * GUARD, POISON, np.uint8)
        self._buffers[id(buffer)] = buffer
        return buffer[GUARD:-GUARD].view(dtype).reshape(shape)

    def record(self, step):
        if not self._reorders:
            return lambda times: [step() for _ in range(times)]
        replays = {steps: Replay() for steps in (2, 1)}
        for steps, replay in replays.items():
            with self._recording_into(replay):
                for _ in range(steps):
                    step()
        return lambda times: [replays[steps].run() for steps in [2] * (times // 2) + [1] * (times % 2)]

    def synchronize(self):
        pass

    def address(self, array):
        return array.ctypes.data

    def _download(self, array):
        return np.array(array)

    def _submit(self, start, reads, writes, behind=False):
        def guarded():
            with self._lock:
                start()
            for array in writes:
                if (buffer := self._buffers.get(id(array.base))) is not None:
                    guards = np.concatenate([buffer[:GUARD], buffer[-GUARD:]])
                    assert (guards == POISON).all(), f"{start} wrote outside an array"

        super()._submit(guarded, reads, writes, behind)

    def _launch(self, module, kernel, blocks, threads, values):
        data = [value.tobytes() for value in values]
        pointers, sizes = (ctypes.c_char_p * len(data))(*data), (ctypes.c_size_t * len(data))(*map(len, data))
        getattr(self._library(module), f"launch_{kernel}")(blocks, threads, pointers, sizes)

    def _multiply(self, product):
        a, b = (_widened(operand) for operand in (product.a, product.b))
        a, b, parts = a.T if product.transpose_a else a, b.T if product.transpose_b else b, len(product.out)
        with np.errstate(all="ignore"):
            for out, left, right in zip(product.out, np.hsplit(a, parts), np.vsplit(b, parts), strict=True):
                assert out.shape == (len(left), right.shape[1])
                out[...] = left @ right

    def _library(self, module):
        if module not in self._libraries:
            path = self._folder / f"{'-'.join(module)}.so"
            if not path.exists():
                exports = [f"EXPORT({each.name})" for each in kernels().values() if each.file == module.file]
                source = "\n".join([module.source(), *exports])
                subprocess.run([*COMPILER, "-o", path, "-x", "c++", "-"], input=source.encode(), check=True)
            self._libraries[module] = ctypes.CDLL(path)
        return self._libraries[module]


def _widened(operand):
    return (operand.astype(np.uint32) << 16).view(np.float32) if operand.dtype == BFLOAT16 else operand
