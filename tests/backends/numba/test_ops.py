import numpy as np
import pytest

from nncore_backends.numpy import ArrayBackend
from tests.backends.numba import calls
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


def to_bfloat16(x):
    bits = x.astype(np.float32).view(np.uint32)
    return ((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000).view(np.float32).astype(np.float64)


@pytest.mark.parametrize(("rows", "depth", "columns"), [(4, 1, 1), (5, 7, 3), (47, 771, 33), (130, 98, 701)])
@pytest.mark.parametrize("flip_a", [False, True])
@pytest.mark.parametrize("flip_b", [False, True])
def test_reduced_products_round_operands_to_bfloat16(backend, rows, depth, columns, flip_a, flip_b):
    backend.has_reduced_precision, draw = True, Draw("float32")
    a, b = draw(rows, depth), draw(depth, columns)
    found = backend.matmul(
        a.T.copy() if flip_a else a, b.T.copy() if flip_b else b, flip_a, flip_b, "reduced"
    )
    assert_close([found], [to_bfloat16(a) @ to_bfloat16(b)], 3e-6)


@pytest.mark.parametrize("group", [calls.projections, calls.sampled_projections])
def test_reduced_projections_are_close(backend, group):
    backend.has_reduced_precision = True
    found = leaves(group(backend, Draw("float32"), "reduced"))
    assert_close(found, leaves(group(ArrayBackend(), Draw("float64"))), 3e-2)
    assert not np.array_equal(found[-5], leaves(group(backend, Draw("float32")))[-5])
