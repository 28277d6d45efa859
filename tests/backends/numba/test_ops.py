import platform
import tracemalloc

import numpy as np
import pytest

from nncore.conformance.runner import conform
from nncore_backends.numpy import ArrayBackend
from tests.backends.numba import bfloat16, calls
from tests.backends.numba.calls import GROUPS, Draw, assert_close, leaves


@pytest.mark.parametrize("group", GROUPS)
@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 3e-6), ("float64", 1e-13)])
def test_ops_match_their_definitions_in_float64(backend, group, dtype, tolerance):
    found = leaves(group(backend, Draw(dtype)))
    assert {x.dtype.name for x in found} <= {dtype, "int64"}
    assert_close(found, leaves(group(ArrayBackend(), Draw("float64"))), tolerance)


@pytest.mark.parametrize("group", [calls.arrays, calls.elementwise, calls.layouts])
def test_leaving_small_arrays_to_numpy_changes_no_result(backend, monkeypatch, group):
    launched = leaves(group(backend, Draw("float32")))
    monkeypatch.setattr("nncore_backends.numba.ops.base.SMALLEST_LAUNCHED", 2**40)
    for ours, numpys in zip(launched, leaves(group(backend, Draw("float32"))), strict=True):
        np.testing.assert_array_equal(ours, numpys, strict=True)


@pytest.mark.slow
def test_the_kernels_conform_on_the_small_arrays_that_only_a_recording_gives_them(backend):
    arithmetic = "add subtract multiply divide less equal where accumulate cast sqrt"
    copying = "full assign concatenate slice transpose gather"
    report = conform(backend, f"{arithmetic} {copying}".split(), quick=True)
    assert report.having("passed")
    assert not report.failures


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_exp_and_log_are_accurate_over_their_whole_range(backend, dtype):
    limits = np.finfo(dtype)
    powers = np.linspace(np.log(limits.tiny) + 1e-3, np.log(limits.max) - 1e-3, 100_001, dtype=dtype)
    numbers = np.concatenate([np.exp(powers), np.linspace(0.5, 2, 10_001, dtype=dtype)])
    for op, x in (("exp", powers), ("log", numbers)):
        exact = getattr(np, op)(x.astype(np.longdouble))
        assert (abs(getattr(backend, op)(x) - exact) <= 3 * limits.eps * abs(exact)).all()
    edges = np.array([0, -0.0, -1, np.inf, -np.inf, np.nan, limits.max, -limits.max], dtype)
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(backend.exp(edges), np.exp(edges), rtol=1e-6)
        np.testing.assert_allclose(backend.log(edges), np.log(edges), rtol=1e-6)


def mostly_zeros():
    draw = Draw("float32")
    return np.maximum(draw(48, 500) - 1, 0), draw(500, 256)


def test_leaving_out_zeros_changes_no_bit(backend):
    """Too few columns are always multiplied in whole tiles."""
    a, b = mostly_zeros()
    in_tiles = [backend.matmul(a, b[:, j : j + 16].copy()) for j in range(0, b.shape[1], 16)]
    assert backend.matmul(a, b).tobytes() == np.hstack(in_tiles).tobytes()


def test_a_lone_number_among_zeros_is_found_at_every_depth(backend):
    b = Draw("float32")(130, 256)
    np.testing.assert_array_equal(backend.matmul(np.eye(130, dtype=np.float32), b), b)


@pytest.mark.parametrize("bad", [np.inf, np.nan])
def test_zero_times_infinity_is_nan_among_many_zeros(backend, bad):
    a, b = mostly_zeros()
    a[:, 499], a[7, 3], b[499, 255] = 0, np.nan, bad
    expected = np.zeros((48, 256), bool)
    expected[7], expected[:, 255] = True, True
    np.testing.assert_array_equal(np.isnan(backend.matmul(a, b)), expected)


def test_an_empty_view_does_not_decide_the_layout_of_a_concatenation(backend, monkeypatch):
    monkeypatch.setattr("nncore_backends.numba.ops.base.SMALLEST_LAUNCHED", 2**40)
    column, nothing = np.ones((5, 1)), backend.from_numpy(np.ones((3, 5))[:0].T, copy=False)
    assert backend.concatenate([column, nothing, column], 1).flags.c_contiguous


def test_top_k_finds_numbers_after_a_long_run_of_nan(backend):
    x = np.full((1, 500), np.nan, np.float32)
    x[0, [200, 400]] = -np.inf, -5
    assert backend.top_k(x, 3).indices.tolist() == [[400, 200, 0]]


@pytest.mark.parametrize(("rows", "depth", "columns"), [(4, 1, 2), (5, 7, 3), (47, 771, 33), (130, 98, 701)])
@pytest.mark.parametrize("flip_a", [False, True])
@pytest.mark.parametrize("flip_b", [False, True])
def test_reduced_products_round_operands_to_bfloat16(backend, rows, depth, columns, flip_a, flip_b):
    backend.has_reduced_precision, draw = True, Draw("float32")
    a, b = draw(rows, depth), draw(depth, columns)
    found = backend.matmul(
        a.T.copy() if flip_a else a, b.T.copy() if flip_b else b, flip_a, flip_b, "reduced"
    )
    assert_close([found], [bfloat16.rounded(a) @ bfloat16.rounded(b)], 3e-6)


@pytest.mark.parametrize("group", [calls.projections, calls.sampled_projections])
def test_reduced_projections_are_close(backend, group):
    backend.has_reduced_precision = True
    found = leaves(group(backend, Draw("float32"), "reduced"))
    assert_close(found, leaves(group(ArrayBackend(), Draw("float64"))), 3e-2)
    assert not np.array_equal(found[-5], leaves(group(backend, Draw("float32")))[-5])


def test_blocks_of_impossible_classes_add_nothing_and_nan_stays_in_its_row(backend):
    hidden, weight, bias, targets = Draw("float32").layer(20, 9, 1500)
    bias[:300], targets = -np.inf, np.maximum(targets, 300)
    layer = hidden, weight, bias, targets
    assert_close(
        leaves(backend.projection_loss(*layer)), leaves(ArrayBackend().projection_loss(*layer)), 3e-6
    )
    hidden[17, 3] = np.nan
    assert np.flatnonzero(~np.isfinite(backend.projection_log_probs(*layer))).tolist() == [17]


@pytest.mark.parametrize(("tokens", "classes"), [(2000, 10_000), (20_000, 1000)])
def test_scoring_never_holds_all_the_logits(backend, tokens, classes):
    layer = Draw("float32").layer(tokens, 4, classes)
    backend.projection_log_probs(*layer)
    tracemalloc.start()
    backend.projection_log_probs(*layer)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * tokens * classes / 20


@pytest.mark.slow
@pytest.mark.skipif(platform.system() != "Linux", reason="it calls mprotect")
@pytest.mark.parametrize("at_end", [False, True])
def test_no_kernel_strays_outside_an_array(python, at_end):
    """Every input and result borders on a page that may not be touched, so a stray access is a crash."""
    python(f"""
        import ctypes, math, mmap, sys
        from nncore.conformance.trees import converted
        from nncore_spec.cases import cases_of
        from nncore_spec.records import GROUPS, class_softmax, quantised
        from tests.backends.numba import calls

        def fenced(shape, dtype):
            size, page = math.prod(shape) * np.dtype(dtype).itemsize, mmap.PAGESIZE
            room = -(-size // page) * page
            memory = np.frombuffer(mmap.mmap(-1, room + 2 * page), np.uint8)
            for fence in (0, page + room):
                assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + fence), page, 0) == 0
            return np.ndarray(shape, dtype, memory, page + (room - size) * {at_end})

        def fencing(draw):
            def drawn(*arguments, **options):
                values = draw(*arguments, **options)
                (array := fenced(values.shape, values.dtype))[...] = values
                return array
            return drawn

        calls.Draw.__call__, calls.Draw.ids = fencing(calls.Draw.__call__), fencing(calls.Draw.ids)
        for name, module in list(sys.modules.items()):
            if name.startswith("nncore_backends.numba.ops."):
                module.empty = fenced
        backend.has_reduced_precision = True
        for dtype in ("float32", "float64"):
            for group in calls.GROUPS:
                list(group(backend, calls.Draw(dtype)))
        for group in (calls.products, calls.projections):
            list(group(backend, calls.Draw("float32"), "reduced"))
        for op in GROUPS[quantised] + GROUPS[class_softmax]:
            for case in [case for case in cases_of(op) if not case.refusal][::3]:
                getattr(backend, op.name)(**converted(case.arguments(), fencing(lambda x: x)))
    """)
