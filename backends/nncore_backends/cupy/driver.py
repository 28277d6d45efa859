"""The few calls into NVIDIA's driver that must not, or cannot, go through CuPy."""

import ctypes
import sys
from collections.abc import Sequence
from ctypes import POINTER, byref, c_char_p, c_int, c_size_t, c_void_p
from functools import cache

from nncore_spec import BackendAbsentError, BackendUnavailableError

LIBRARY = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"
STUB_LIBRARY, NO_DEVICE = 34, 100
SET_DEPENDENCIES = 1
PRIORITY_ATTRIBUTE = 8
USE_NODE_PRIORITIES = 8
USE_CPU = "choose the backend `numba` to use the CPU"


@cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL(LIBRARY)


def require_device() -> None:
    """Raise, with the cause and the fix, unless the driver finds a GPU. It is quicker than importing CuPy."""
    no_driver = "no NVIDIA driver is installed ({}); install one, or in a container pass `--gpus all`"
    try:
        status = _library().cuInit(0)
    except OSError as error:
        raise BackendAbsentError(no_driver.format(error)) from None
    if status == STUB_LIBRARY:
        raise BackendAbsentError(no_driver.format(f"{LIBRARY} is only the toolkit's stub"))
    if status == NO_DEVICE:
        raise BackendAbsentError(
            "the NVIDIA driver finds no GPU; check `nvidia-smi` and CUDA_VISIBLE_DEVICES"
        )
    if status:
        raise BackendUnavailableError(
            f"the NVIDIA driver does not start ({_describe(status)}); check `nvidia-smi`, start worker "
            f"processes with `spawn` and not `fork`, or {USE_CPU}"
        )


def require_support(capability: int, supported: Sequence[int]) -> None:
    """Raise if the card is older than all that the compiler knows. A compute capability of 6.1 is 61."""
    if capability < min(supported):
        raise BackendUnavailableError(
            f"this version of CUDA has dropped GPUs of compute capability {capability / 10}; install nncore "
            f"with the extra `cuda12` in place of `cuda13`, or {USE_CPU}"
        )


def is_out_of_memory(error: Exception) -> bool:
    """CuPy's pool has an exception for it. Loading code or making a graph gives only the driver's words."""
    return isinstance(error, MemoryError) or "out of memory" in str(error)


def capture_dependencies(stream: int) -> list[int]:
    """The graph nodes that the next launch on a capturing stream will wait for."""
    nodes, count = POINTER(c_void_p)(), c_size_t()
    query = _library().cuStreamGetCaptureInfo_v2
    _check(query(c_void_p(stream), byref(c_int()), None, None, byref(nodes), byref(count)))
    return [nodes[i] for i in range(count.value)]


def set_capture_dependencies(stream: int, nodes: Sequence[int]) -> None:
    array = (c_void_p * len(nodes))(*nodes)
    update = _library().cuStreamUpdateCaptureDependencies
    _check(update(c_void_p(stream), array, c_size_t(len(nodes)), SET_DEPENDENCIES))


def lower_priority(node: int) -> None:
    """Give a kernel node priority 0, the lowest."""
    _check(_library().cuGraphKernelNodeSetAttribute(c_void_p(node), PRIORITY_ATTRIBUTE, (c_size_t * 8)()))


def instantiate(graph: int) -> int:
    """An executable graph whose kernels keep their own priorities."""
    executable = c_size_t()
    flags = ctypes.c_ulonglong(USE_NODE_PRIORITIES)
    _check(_library().cuGraphInstantiateWithFlags(byref(executable), c_void_p(graph), flags))
    return executable.value


def _check(status: int) -> None:
    if status:
        raise RuntimeError(f"the NVIDIA driver failed: {_describe(status)}")


def _describe(status: int) -> str:
    text = c_char_p()
    _library().cuGetErrorString(status, byref(text))
    return f"error {status}: {(text.value or b'unknown').decode()}"
