"""The tuned CPU backend: kernels written in Python, compiled through numba, and run on a pool of threads."""

from nncore_backends.numba.backend import NumbaBackend
from nncore_jit.machine_code import require_executable_memory


def build() -> NumbaBackend:
    require_executable_memory()
    return NumbaBackend()
