from dataclasses import replace
from decimal import Decimal
from math import inf, nan

import pytest

from nncore import SettingError
from nncore.lectures import DTYPES, run_example, run_examples
from nncore.lectures.comparison import disagreement, matches_exact, matches_printed
from nncore_backends.numpy.backend import ArrayBackend
from nncore_spec.lecture_examples import EXAMPLES

BY_NAME = {example.name: example for example in EXAMPLES}


def failures(backend):
    return {(o.example.name, o.dtype): o.problem for o in run_examples(backend) if not o.passed}


@pytest.mark.parametrize("backend", ["reference", "numpy", pytest.param("numba", marks=pytest.mark.slow)])
def test_every_example_passes(backend):
    assert failures(backend) == {}


def test_a_float32_result_does_not_pass_for_float64():
    class Coarse(ArrayBackend):
        def tanh(self, x):
            return super().tanh(x.astype("float32")).astype(x.dtype)

    assert failures(Coarse()).keys() == {("tanh", "float64")}


def test_an_error_in_the_backend_fails_only_its_examples():
    class Broken(ArrayBackend):
        def transpose(self, x):
            raise RuntimeError("no kernel")

    assert failures(Broken()) == {("transpose", dtype): "RuntimeError: no kernel" for dtype in DTYPES}


@pytest.mark.parametrize(
    ("computed", "printed", "matches"),
    [
        (1.0, "0.99", True),
        (1.0000001, "0.99", False),
        (0.3775, "0.37", True),
        (0.3805, "0.37", False),
        (0.0474, "0.018", False),
        (-3.0, "-4", False),
        (0.99999994, "1", True),
        (3_460_001, "3460000", False),
        (10**24 + 1, "1e24", False),
        (nan, "0.5", False),
        (inf, "5", False),
    ],
)
def test_the_rule_for_printed_digits(computed, printed, matches):
    assert matches_printed(computed, Decimal(printed), "float32") is matches


def test_the_tolerance_follows_the_dtype():
    assert matches_exact(0.5 + 1e-7, Decimal("0.5"), "float32")
    assert not matches_exact(0.5 + 1e-6, Decimal("0.5"), "float32")
    assert not matches_exact(0.5 + 1e-14, Decimal("0.5"), "float64")


@pytest.mark.parametrize("example", [e for e in EXAMPLES if e.misprints], ids=lambda e: e.name)
def test_no_misprint_slips_through_the_tolerance(example):
    assert "the slide prints" in run_example(replace(example, misprints=()), backend="numpy").problem


def test_a_right_value_cannot_be_declared_a_misprint():
    assert "supposed misprint" in disagreement(
        replace(BY_NAME["dot-product"], misprints=(0,)), 5.0, "float32"
    )


def test_a_result_of_the_wrong_shape_fails():
    assert "shape (2, 3)" in disagreement(BY_NAME["transpose"], [[1.0, 4.0, 2.0], [5.0, 3.0, 6.0]], "float32")


def test_an_integer_dtype_is_refused():
    with pytest.raises(SettingError, match="float32 or float64"):
        run_example(EXAMPLES[0], "int64")
