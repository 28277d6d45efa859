import numpy as np
import pytest

from nncore.io.numerals import FIXED_BYTES, FLOAT32_BYTES, format_table, write_fixed, write_float32


def written(write, capacity, *arguments):
    """What a kernel writes, which must leave a byte of its `capacity` for a separator."""
    text = np.zeros(2 * capacity, np.uint8)
    size = write(*arguments, text, 0)
    assert size < capacity
    assert not text[capacity:].any()
    return text[:size].tobytes().decode()


@pytest.mark.parametrize("decimals", [0, 1, 4])
def test_a_table_is_written_as_python_would_at_every_power_of_ten(decimals):
    near = [sign * (10.0**power + step) for power in range(-5, 11) for step in (-1, 0, 1) for sign in (1, -1)]
    values = np.append(near, np.random.default_rng(0).normal(0, 1000, 500)).round(decimals) + 0
    assert format_table(values[:, None], (decimals,)).split() == [f"{value:.{decimals}f}" for value in values]


def test_a_table_may_be_empty_or_hold_any_number():
    assert format_table(np.zeros((0, 2)), (4, 0)) == ""
    table = np.array([[2.0**70, 3], [np.nan, -np.inf]])
    assert format_table(table, (4, 0)) == "1.1805916207174113e+21\t3\nnan\t-inf\n"


def test_a_negative_number_that_rounds_to_zero_has_no_sign():
    assert written(write_fixed, FIXED_BYTES, -1e-9, 6) == "0.000000"


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, -1e300])
def test_a_number_that_is_out_of_range_stays_inside_its_buffer(value):
    assert written(write_fixed, FIXED_BYTES, value, 6)


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (0, "0"),
        (-0.0, "0"),
        (1, "1"),
        (-0.1, "-0.1"),
        (1200, "1200"),
        (3e38, "3" + "0" * 38),
        (1e-7, "0.0000001"),
    ],
)
def test_a_float32_has_no_needless_digit(value, expected):
    assert written(write_float32, FLOAT32_BYTES, np.float32(value)) == expected


def test_a_float32_reads_back_the_same():
    values = np.random.default_rng(0).integers(2**32, size=2000, dtype=np.uint32).view(np.float32)
    values = np.append(values[np.isfinite(values)], np.float32([-1e-45, np.finfo(np.float32).min]))
    assert [np.float32(written(write_float32, FLOAT32_BYTES, value)) for value in values] == list(values)


def test_a_huge_number_has_an_exponent_and_changes_no_other():
    table = np.array([[1.5e61, 3], [-2.5e15, 4], [0.5, 5]])
    assert format_table(table, (4, 0)) == "1.5e+61\t3\n-2500000000000000.0000\t4\n0.5000\t5\n"
