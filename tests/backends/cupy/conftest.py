import pytest

import nncore
from nncore_backends.cupy.backend import CupyBackend
from nncore_spec import BackendAbsentError
from tests.backends.cupy.emulation import EmulatedGpu


@pytest.fixture(scope="session")
def emulate(tmp_path_factory):
    """Makes the backend on an emulated GPU. Each kernel file is compiled once."""
    folder = tmp_path_factory.mktemp("kernels")
    return lambda **options: CupyBackend(EmulatedGpu(folder, **options))


@pytest.fixture(params=["emulated", "real"])
def backend(request, emulate):
    """The backend, really recording its steps: on an emulated GPU, and on a real one if there is one."""
    if request.param == "emulated":
        return emulate(reorders=True)
    try:
        return nncore.get_backend("cupy")
    except BackendAbsentError as reason:
        pytest.skip(str(reason))
