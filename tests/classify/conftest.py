import pytest


@pytest.fixture(autouse=True)
def _on_numpy(on_numpy):
    """These tests are about the model, and `test_backends.py` is about the backends."""
