"""The built-in backends against the suite. The slow test has the large cases too."""

import json
import os
import platform
import subprocess
import sys

import pytest

from nncore import get_backend
from nncore.conformance.testing import conformance_test
from nncore_spec import BackendAbsentError

AVX2 = "+sse4.2,+avx,+avx2,+fma"

test_numpy = conformance_test("numpy", quick=True)
test_numba = conformance_test("numba", quick=True)


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["reference", "numpy", "numba", "cupy"])
def test_every_case(backend):
    try:
        get_backend(backend)
    except BackendAbsentError as absent:
        pytest.skip(str(absent))
    run_suite(backend)


@pytest.mark.slow
@pytest.mark.parametrize(("instructions", "features"), [("AVX2", AVX2), ("generic", "")])
def test_numba_compiled_for_a_lesser_processor(instructions, features):
    from nncore_jit import target

    if platform.machine() != "x86_64" or (features and not target.has("avx2")):
        pytest.skip(f"this processor cannot run {instructions} kernels")
    if instructions == target.INSTRUCTIONS:
        pytest.skip("these are the kernels that test_every_case runs")
    assert instructions in run_suite("numba", NUMBA_CPU_FEATURES=features)["device"]


def run_suite(backend, **environment):
    """In a process of its own, so that a kernel that crashes fails only this test."""
    command = [sys.executable, "-m", "nncore", "conform", "--backend", backend, "--json"]
    finished = subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, check=False
    )
    assert finished.stdout, finished.stderr
    report = json.loads(finished.stdout)
    assert report["failures"] == []
    assert report["passed"] > (4000 if backend == "reference" else 5000)  # The reference skips large cases.
    return report
