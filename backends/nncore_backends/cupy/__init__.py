"""The GPU backend: the NumPy backend's code on CuPy arrays, with fused kernels and graph replay."""

from importlib.util import find_spec

from nncore_backends.cupy import driver
from nncore_spec import Backend, BackendAbsentError, BackendUnavailableError, DeviceMemoryError

INSTALL = "install nncore with the extra `cuda13` or `cuda12`, whichever CUDA version `nvidia-smi` shows"


def build() -> Backend:
    """The backend, once it has compiled a kernel and multiplied two matrices on the GPU."""
    if find_spec("cupy") is None:
        raise BackendAbsentError(f"CuPy is not installed; {INSTALL}")
    driver.require_device()
    try:
        return _start()
    except BackendUnavailableError:
        raise
    except Exception as error:
        cause = f"{type(error).__name__}: {' '.join(str(error).split())}"
        if driver.is_out_of_memory(error):
            raise DeviceMemoryError(
                f"the GPU has too little free memory to start ({cause}); see what holds it with "
                f"`nvidia-smi`, or {driver.USE_CPU}"
            ) from error
        raise BackendUnavailableError(
            f"a CUDA library is missing or does not fit the driver ({cause}); {INSTALL}, or {driver.USE_CPU}"
        ) from error


def _start() -> Backend:
    from nncore_backends.cupy.backend import CupyBackend
    from nncore_backends.cupy.gpu import Gpu

    backend = CupyBackend(Gpu())
    one = backend.full((1, 1), 1)
    backend.to_numpy(backend.matmul(one, one))
    return backend
