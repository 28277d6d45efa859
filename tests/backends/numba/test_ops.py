import numpy as np
import pytest

from nncore_backends.numpy import ArrayBackend
from tests.backends.numba.calls import GROUPS, Draw, leaves


def assert_close(found, expected, tolerance):
    assert [x.shape for x in found] == [x.shape for x in expected]
    for ours, exact in zip(found, expected, strict=True):
        if exact.dtype == np.int64:
            np.testing.assert_array_equal(ours, exact)
        else:
            size = np.abs(exact).max(initial=0)
            np.testing.assert_allclose(ours, exact, rtol=0, atol=tolerance * size, equal_nan=False)


@pytest.mark.parametrize("group", GROUPS)
@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 3e-6), ("float64", 1e-13)])
def test_ops_match_their_definitions_in_float64(backend, group, dtype, tolerance):
    found = leaves(group(backend, Draw(dtype)))
    assert {x.dtype.name for x in found} <= {dtype, "int64"}
    assert_close(found, leaves(group(ArrayBackend(), Draw("float64"))), tolerance)
