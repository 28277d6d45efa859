import json

import mpmath
import pytest

from nncore_spec.lecture_examples import ERRATA, EXAMPLES


def log_sum_exp(z):
    return mpmath.log(mpmath.fsum(map(mpmath.exp, z)))


ACTIVATIONS = {"relu": lambda x: max(x, 0), "sigmoid": mpmath.sigmoid, "tanh": mpmath.tanh}
FORMULAS = {
    "activation": lambda x, activation: [ACTIVATIONS[activation](value) for value in x],
    "softmax": lambda z: [mpmath.exp(value - log_sum_exp(z)) for value in z],
    "logsumexp": lambda z: [log_sum_exp(z)],
    "loss": lambda z, targets: [log_sum_exp(z) - z[y] for y in targets],
}


@pytest.mark.parametrize("example", [e for e in EXAMPLES if e.calculation in FORMULAS], ids=lambda e: e.name)
def test_exact_values_hold_to_twenty_digits(example):
    with mpmath.workdps(50):
        stored = json.loads(f"[{example.exact.strip('[]')}]", parse_float=mpmath.mpf)
        for value, wanted in zip(stored, FORMULAS[example.calculation](**example.given), strict=True):
            assert abs(value - wanted) <= 5e-20 * abs(wanted)


def test_names_are_unique():
    assert len({example.name for example in EXAMPLES}) == len(EXAMPLES)


def test_every_misprint_has_a_listed_erratum_and_every_erratum_a_misprint():
    assert {example.erratum for example in EXAMPLES if example.misprints} == set(ERRATA)
