"""Compiles CUDA source for the CPU, and runs it under watch for races and stray accesses."""

import ctypes
import re
import subprocess
import tempfile
import threading
from ctypes import c_bool, c_char_p, c_size_t, c_uint, c_void_p
from functools import cache
from pathlib import Path

from numpy.lib.array_utils import byte_bounds

HEADER, RUNTIME = (Path(__file__).with_suffix(suffix) for suffix in (".h", ".cpp"))
KERNEL_OPTIONS = ("-O1", "-fno-strict-aliasing", "-fwrapv", "-fvisibility=hidden", "-include", HEADER)
WATCHING = ("-fsanitize=thread,alignment", "--param=tsan-instrument-func-entry-exit=0", "-nodefaultlibs")
"""Without the default libraries, the sanitizers' calls go to emulation.cpp."""

_one_at_a_time = threading.Lock()


class KernelFault(AssertionError):
    """Something that is undefined on a GPU."""


class Span(ctypes.Structure):
    _fields_ = (("start", c_size_t), ("end", c_size_t), ("element", c_size_t), ("is_written", c_bool))


class Launch(ctypes.Structure):
    _fields_ = (("blocks", c_uint), ("threads", c_uint), ("count", c_uint), ("arrays", c_void_p))


class Program:
    """The kernels of one source text."""

    def __init__(self, source):
        _runtime()
        exports = (f"EXPORT({name})" for name in re.findall(r"^KERNEL (\w+)", source, re.MULTILINE))
        self._library = _build("\n".join([source, *exports]), *KERNEL_OPTIONS, *WATCHING, "-lm", "-lc")

    def launch(self, kernel, blocks, threads, values, reads, writes):
        """`values` are the arguments. The kernel may touch only the NumPy arrays in `reads` and `writes`."""
        data = [value.tobytes() for value in values]
        spans = [
            Span(*byte_bounds(array), array.itemsize, arrays is writes)
            for arrays in (writes, reads)
            for array in arrays
            if array.size
        ]
        table, entry = _c_array(Span, spans), self._library[f"launch_{kernel}"]
        launch, entry.restype = Launch(blocks, threads, len(spans), ctypes.addressof(table)), c_char_p
        with _one_at_a_time:
            fault = entry(
                _c_array(c_char_p, data), _c_array(c_size_t, list(map(len, data))), ctypes.byref(launch)
            )
        if fault:
            raise KernelFault(f"{kernel}: {fault.decode()}")


@cache
def _runtime():
    # A fortified longjmp would refuse to switch stacks.
    return _build(RUNTIME.read_text(), "-O2", "-U_FORTIFY_SOURCE", mode=ctypes.RTLD_GLOBAL)


def _build(source, *options, mode=ctypes.RTLD_LOCAL):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "library.so")
        command = ["g++", "-std=c++17", "-shared", "-fPIC", "-w", "-o", path, "-x", "c++", "-", *options]
        subprocess.run(command, input=source.encode(), check=True)
        return ctypes.CDLL(path, mode)


def _c_array(kind, values):
    return (kind * len(values))(*values)
