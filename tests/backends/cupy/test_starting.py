"""Each reason why the backend cannot run gives its cause and its fix. The driver here is a stand-in."""

from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest

import nncore_backends.cupy as package
from nncore_backends.cupy import driver
from nncore_spec import (
    BackendAbsentError,
    BackendUnavailableError,
    DeviceMemoryError,
    DTypeError,
    NncoreError,
)


@pytest.fixture
def machine(monkeypatch):
    def arrange(has_cupy=True, has_driver=True, status=0, start_error=None):
        library = SimpleNamespace(cuInit=lambda flags: status, cuGetErrorString=lambda status, text: 0)
        loading = Mock(return_value=library, side_effect=None if has_driver else OSError("no such file"))
        monkeypatch.setattr(package, "find_spec", lambda name: name if has_cupy else None)
        monkeypatch.setattr(driver, "_library", loading)
        monkeypatch.setattr(package, "_start", Mock(side_effect=start_error))

    return arrange


@pytest.mark.parametrize(
    ("fault", "error", "message"),
    [
        ({"has_cupy": False}, BackendAbsentError, "CuPy is not installed.*cuda13"),
        ({"has_driver": False}, BackendAbsentError, "no NVIDIA driver.*no such file.*install one"),
        ({"status": driver.STUB_LIBRARY}, BackendAbsentError, "no NVIDIA driver.*stub"),
        ({"status": driver.NO_DEVICE}, BackendAbsentError, "finds no GPU.*CUDA_VISIBLE_DEVICES"),
        ({"status": 803}, BackendUnavailableError, "does not start.*803.*backend `numba`"),
        ({"start_error": OSError("no\nlibnvrtc.so")}, BackendUnavailableError, "no libnvrtc.so.*cuda13"),
        (
            {"start_error": RuntimeError("out of memory")},
            DeviceMemoryError,
            "too little free memory.*nvidia-smi",
        ),
    ],
)
def test_cause_and_fix(machine, fault, error, message):
    machine(**fault)
    with pytest.raises(error, match=message) as raised:
        package.build()
    assert raised.type is error  # Tests skip a backend that is absent, but not one that is broken.


def test_a_card_that_the_compiler_has_dropped():
    driver.require_support(75, (75, 80, 90))
    with pytest.raises(BackendUnavailableError, match=r"capability 6\.1; install .* `cuda12`"):
        driver.require_support(61, (75, 80, 90))


@pytest.mark.parametrize(
    "error", [MemoryError("allocating 9 bytes"), RuntimeError("allocating 9: out of memory")]
)
def test_exhausted_memory_in_an_op(emulated, monkeypatch, error):
    monkeypatch.setattr(emulated.gpu, "empty", Mock(side_effect=error))
    with pytest.raises(
        DeviceMemoryError, match=r"^the GPU has too little free memory \(allocating 9.*smaller batch"
    ):
        emulated.full((3,), 0)


def test_a_recorded_step_cannot_transfer(emulated):
    x = emulated.from_numpy(np.zeros(2))
    for transfer in (lambda: emulated.to_numpy(x), lambda: emulated.from_numpy(np.zeros(2))):
        with pytest.raises(NncoreError, match="cannot transfer"):
            emulated.record(transfer)(1)


def test_a_numpy_array_is_refused_by_name(emulated):
    with pytest.raises(DTypeError, match=r"exp: x must be a float.* array, not ndarray float64"):
        emulated.exp(np.zeros(2))
