"""The suite fails backends that are wrong, and passes those that only round differently."""

import numpy as np
import pytest

from nncore.autograd.rules import RULES
from nncore.conformance import conform
from nncore.conformance.check import Mismatch
from nncore.conformance.runner import SUBJECTS
from nncore_backends.numpy.backend import ArrayBackend
from tests.conformance.faults import FAULTS, matrices, rounded


def first_mismatch(backend, subject, prefix=""):
    """The first case that the backend fails. Any error but a mismatch is a mistake in the planted fault."""
    for check in SUBJECTS[subject]():
        if check.case.startswith(prefix):
            try:
                check.verify(backend)
            except Mismatch:
                return check.case
    return None


@pytest.mark.parametrize("name", FAULTS)
def test_a_planted_fault_is_caught_and_its_op_named(name):
    op, planted = FAULTS[name]
    case = first_mismatch(planted(), op)
    assert case is not None
    (failure,) = conform(planted(), [op], case).failures
    assert failure.command == f"nncore conform --backend faulty --op {op} --case {case}"
    assert conform(Sound(), [op], case).having("passed")


@pytest.mark.parametrize("op", RULES)
def test_every_gradient_rule_is_checked_to_a_part_in_a_million(op, monkeypatch):
    rule = RULES[op]

    def slightly_off(ops, call, gradient):
        return rule(ops, call, ops.multiply(gradient, 1.000001))

    monkeypatch.setitem(RULES, op, slightly_off)
    assert first_mismatch(Sound(), "gradients", f"{op},") is not None


class Sound(ArrayBackend):
    name = "sound"


class Hasty(ArrayBackend):
    """Takes every liberty that the specification allows."""

    name = "hasty"

    def matmul(self, a, b, transpose_a=False, transpose_b=False, precision="float32"):
        a, b = matrices(a, b, transpose_a, transpose_b)
        with np.errstate(all="ignore"):
            a, b = (rounded(a, 8), rounded(b, 8)) if precision == "reduced" else (a, b)
            return np.flip(a, 1) @ np.flip(b, 0)

    def sum(self, x, axis=None, keepdims=False):
        total = super().sum(x, axis, keepdims)
        if x.size == 0:
            return total
        with np.errstate(all="ignore"):
            return x.cumsum(axis).take([-1], axis).reshape(total.shape)

    def exp(self, x):
        with np.errstate(all="ignore"):
            power = np.exp2(x * x.dtype.type(np.log2(np.e)))
        return np.where(power < np.finfo(x.dtype).tiny, 0, power)


@pytest.mark.parametrize("quick", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_bfloat16_running_sums_and_a_fast_exponential_are_allowed(quick):
    ops = ["exp", "sum", "matmul", "softmax", "projection_loss"] if quick else []
    assert conform(Hasty(), ops, quick=quick).failures == []
