"""The processor that CPU kernels are compiled for, and the linker that loads them. Neither needs numba."""

import ctypes
import functools
import os
import pickle
import struct
import sys
from typing import NoReturn

from llvmlite import binding

from nncore_spec.errors import BackendUnavailableError

RAISE_ERROR = "nncore_raise_error"
"""The symbol by which machine code finds the Python function `raise_error`."""
UNKNOWN_ERROR, WRONG_COUNT = 1, 2


def _features() -> str:
    """LLVM's feature list, which numba's own environment variables can narrow."""
    if "NUMBA_CPU_FEATURES" in os.environ:
        return os.environ["NUMBA_CPU_FEATURES"]
    if os.environ.get("NUMBA_CPU_NAME", "").lower() == "generic":
        return ""
    try:
        return str(binding.get_host_cpu_features().flatten())
    except RuntimeError:  # LLVM cannot list the features of every processor.
        return ""


TRIPLE: str = binding.get_process_triple()
FEATURES = _features()


def target_machine() -> binding.TargetMachine:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    target = binding.Target.from_triple(TRIPLE)
    return target.create_target_machine(features=FEATURES, opt=2, codemodel="jitdefault", jit=True)


def require_executable_memory() -> None:
    """Raise where the first call of a kernel would crash the process."""
    try:
        binding.check_jit_execution()
    except OSError as error:
        raise BackendUnavailableError(
            "a security policy forbids executable memory, which the numba backend needs, as do language "
            "models and text classifiers on any backend; allow it "
            "(see MemoryDenyWriteExecute in systemd, or execmem in SELinux)"
        ) from error


def link(code: bytes, name: str) -> int:
    """Load object code, and return the address of its function `name`."""
    _engine().add_object_file(binding.ObjectFileRef.from_data(code))
    _engine().finalize_object()
    return int(_engine().get_function_address(name))


def raise_error(error: int) -> NoReturn:
    """Raise what an entry point reported: a code, or the address of numba's record of an exception."""
    if error == WRONG_COUNT:
        raise TypeError("a kernel was given the wrong number of arguments")
    if error == UNKNOWN_ERROR:
        raise RuntimeError("a kernel failed")
    start, size = struct.unpack("Pi", ctypes.string_at(error, struct.calcsize("Pi")))
    exception, arguments, _ = pickle.loads(ctypes.string_at(start, size))
    # A class of the main script is pickled by value, and no `except` there would match the copy.
    exception = getattr(sys.modules.get(exception.__module__), exception.__qualname__, exception)
    raise exception(*arguments)


@functools.cache
def _engine() -> binding.ExecutionEngine:
    binding.add_symbol(RAISE_ERROR, id(raise_error))
    engine = binding.create_mcjit_compiler(binding.parse_assembly(""), target_machine())
    # It is never freed, as other threads may still be in its code while the interpreter shuts down.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(engine))
    return engine
