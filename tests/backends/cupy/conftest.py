import pytest

import nncore
from nncore_backends.cupy.backend import CupyBackend
from nncore_spec import BackendAbsentError
from tests.backends.cupy.stand_in import EmulatedGpu


@pytest.fixture
def emulated():
    return CupyBackend(EmulatedGpu())


@pytest.fixture(params=["emulated", "real"])
def backend(request):
    """The backend on an emulated GPU, and on a real one if there is one."""
    if request.param == "emulated":
        return request.getfixturevalue("emulated")
    try:
        return nncore.get_backend("cupy")
    except BackendAbsentError as reason:
        pytest.skip(str(reason))
