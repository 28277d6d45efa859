"""The tuned CPU backend: kernels written in Python, compiled through numba, and run on a pool of threads."""

from nncore_backends.numba.backend import NumbaBackend
from nncore_jit.machine_code import require_executable_memory
from nncore_spec import BackendUnavailableError, NncoreError


def build() -> NumbaBackend:
    try:
        require_executable_memory()
    except NncoreError as error:
        raise BackendUnavailableError(str(error)) from error
    return NumbaBackend()
