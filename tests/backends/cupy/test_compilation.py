"""NVRTC compiles every kernel for Ampere and Hopper. No GPU is needed."""

import pytest

from nncore_backends.cupy.sources import BFLOAT16, Module, kernels

pytestmark = pytest.mark.slow

INTEGER_FILES = {"arithmetic.cu", "arrays.cu", "rows.cu", "sorting.cu"}


def modules():
    for file in sorted({kernel.file for kernel in kernels().values()}):
        types = {
            each.type for kernel in kernels().values() if kernel.file == file for each in kernel.parameters
        }
        yield from (Module(file, dtype, dtype) for dtype in ("float32", "float64"))
        if "operand" in types:
            yield Module(file, "float32", BFLOAT16)
        if file in INTEGER_FILES:
            yield Module(file, "int64", "int64")


@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
@pytest.mark.parametrize("module", list(modules()), ids="-".join)
def test_compiles_without_warnings(module, architecture):
    from cuda.bindings import nvrtc

    _, program = nvrtc.nvrtcCreateProgram(module.source().encode(), module.file.encode(), 0, [], [])
    options = [b"--std=c++17", f"--gpu-architecture={architecture}".encode()]
    (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
    log = bytearray(nvrtc.nvrtcGetProgramLogSize(program)[1])
    nvrtc.nvrtcGetProgramLog(program, log)
    assert not log.strip(b"\0").decode()
    assert status == nvrtc.nvrtcResult.NVRTC_SUCCESS

    machine_code = bytearray(nvrtc.nvrtcGetCUBINSize(program)[1])
    nvrtc.nvrtcGetCUBIN(program, machine_code)
    nvrtc.nvrtcDestroyProgram(program)
    for kernel in kernels().values():
        assert kernel.file != module.file or f".text.{kernel.name}\0".encode() in machine_code
