"""The processor that CPU kernels are compiled for, and the linker that loads them. Neither needs numba."""

import ctypes
import functools
import os

from llvmlite import binding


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


def link(code: bytes, name: str) -> int:
    """Load object code, and return the address of its function `name`."""
    _engine().add_object_file(binding.ObjectFileRef.from_data(code))
    _engine().finalize_object()
    return int(_engine().get_function_address(name))


@functools.cache
def _engine() -> binding.ExecutionEngine:
    engine = binding.create_mcjit_compiler(binding.parse_assembly(""), target_machine())
    # It is never freed, as other threads may still be in its code while the interpreter shuts down.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(engine))
    return engine
