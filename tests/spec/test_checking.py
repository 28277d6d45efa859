"""A call that has passed its check must never open the way for a bad one."""

import numpy as np
import pytest

from nncore import get_backend
from nncore.conformance.trial import Trial
from nncore_spec import ArgumentError, DTypeError, Mask, ShapeError, checking
from nncore_spec.call import CallChecker
from nncore_spec.cases import Case, cases_of
from nncore_spec.errors import IndexRangeError
from nncore_spec.records import OPS


@pytest.fixture(params=["numpy", "reference"])
def ops(request):
    return get_backend(request.param)


@pytest.fixture
def checks(monkeypatch):
    """The ops whose arguments have been checked in full."""
    made, check = [], CallChecker.check
    monkeypatch.setattr(CallChecker, "check", lambda call, takes: (made.append(call.op), check(call, takes)))
    return made


def test_each_error_case_is_refused_after_its_sound_twin_and_again(ops):
    for op in OPS.values():
        for case in cases_of(op):
            if case.refusal and case.refusal.error is not IndexRangeError:
                Trial(ops, op, Case(op, case.variant, case.settings).arguments()).call()
                for _ in range(2):
                    with pytest.raises(case.refusal.error):
                        Trial(ops, op, case.arguments()).call()


@pytest.mark.parametrize(
    ("call", "good", "bad", "error"),
    [
        (lambda ops, x, value: ops.add(x, value), 1, 1.0, DTypeError),
        (lambda ops, x, value: ops.add(x, value), 1, True, DTypeError),
        (lambda ops, x, value: ops.add(x, value), 1, [1], DTypeError),
        (lambda ops, x, value: ops.slice(x, 0, 0, value), np.int64(2), np.int64(9), ShapeError),
        (lambda ops, x, value: ops.slice(x, 0, 0, value), 2, np.array(2), DTypeError),
        (lambda ops, x, value: ops.slice(x, 0, 0, value), 2, 2.0, DTypeError),
        (lambda ops, x, value: ops.reshape(x, value), (2, 2), (2, 2.0), DTypeError),
        (lambda ops, x, name: ops.sum(x, **{name: 1}), "keepdims", "axis", ShapeError),
        (
            lambda ops, x, rate: ops.dropout(ops.full((2,), 1), Mask(rate, ops.arange(2), 0)),
            0.5,
            np.array(0.5),
            ArgumentError,
        ),
    ],
)
def test_values_that_look_alike_are_told_apart(ops, call, good, bad, error):
    call(ops, ops.arange(4), good)
    with pytest.raises(error):
        call(ops, ops.arange(4), bad)


def test_a_call_of_a_known_signature_is_not_checked_again(ops, checks):
    x = ops.from_numpy(np.ones((3, 1, 11)))
    for _ in range(3):
        ops.sqrt(x)
    assert checks.count("sqrt") == 1


def test_only_so_many_signatures_are_kept(ops, checks, monkeypatch):
    monkeypatch.setattr(checking, "MAX_SIGNATURES", 2)
    for count in (1201, 1202, 1203, 1201):
        ops.arange(count)
    assert checks.count("arange") == 4


def test_a_misspelt_option_gets_pythons_own_error(ops):
    with pytest.raises(TypeError, match="unexpected keyword argument 'stpo'"):
        ops.slice(ops.arange(4), 0, 0, stpo=2)
