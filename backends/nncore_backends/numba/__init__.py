"""The tuned CPU backend: kernels written in Python, compiled through numba, and run on a pool of threads."""

from llvmlite import binding

from nncore_backends.numba.backend import NumbaBackend
from nncore_spec import BackendUnavailableError


def build() -> NumbaBackend:
    try:
        binding.check_jit_execution()  # Where this fails, the first kernel would crash the process.
    except OSError as error:
        raise BackendUnavailableError(f"{error.strerror} The numpy backend needs none.") from error
    return NumbaBackend()
