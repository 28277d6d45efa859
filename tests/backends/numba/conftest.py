import pytest

from nncore_backends.numba import build
from nncore_backends.numba.machine.pool import POOL


@pytest.fixture
def backend():
    threads = POOL.threads
    yield build()
    POOL.threads = threads
