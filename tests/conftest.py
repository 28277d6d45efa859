import pytest

import nncore


@pytest.fixture
def on_numpy():
    """For tests that are not about backends: NumPy needs no compiling."""
    with nncore.use_backend("numpy"):
        yield
