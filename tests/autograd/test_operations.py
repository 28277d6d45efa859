"""Each operation of a tensor gives NumPy's values, and the gradient that finite differences give."""

import numpy as np
import pytest

from nncore import Tensor
from nncore_spec import ArgumentError, DTypeError, IndexRangeError, RowGradient, ShapeError

pytestmark = pytest.mark.usefixtures("on_numpy")

CUBE = np.random.default_rng(0).normal(size=(3, 4, 2))
KEYS = [
    1,
    -1,
    np.s_[1:],
    np.s_[2:1],
    np.s_[:, -3:100],
    np.s_[..., 0],
    np.s_[None, 1, ..., None],
    np.s_[0, 1, 1],
    np.s_[::-1],
    np.s_[:, ::2],
    [2, -1, 2],
    [],
    [[0, 1], [1, 1]],
    np.s_[:, [3, 0]],
    np.s_[[0, 1], [3, 3]],
    np.s_[[0, 1], :, [1, 0]],
    [True, False, True],
    CUBE > 0,
    CUBE[..., 0] > 0,
]
FORMULAS = {
    **{f"key {i}": lambda x, key=key: x[key] for i, key in enumerate(KEYS)},
    "max": lambda x: x.max() + x.max(0) * x.max(1, keepdims=True),
    "min": lambda x: x.min(-1),
    "abs": abs,
    "clip": lambda x: x.clip(-0.5, 0.25),
    "powers": lambda x: x**0 + x**-2 + x**3.0 + abs(x) ** 0.5 + abs(x) ** -1.5,
    "comparisons": lambda x: (x < 0) * x + (x > x[0]) * 2 + (x[0] <= x) * 4 + (x >= x[0]) * 8,
    "product of a cube": lambda x: x @ x[0].T + (x @ x[0, 0])[..., None],
    "shape as a tuple": lambda x: x.reshape((-1, 6)),
    "iteration": sum,
    "where": (lambda x: Tensor.where(x > 0, x, x[0] * 3), lambda x: np.where(x > 0, x, x[0] * 3)),
    "where, numbers": (lambda x: Tensor.where(x > 0, 2, -0.1) * x, lambda x: np.where(x > 0, 2, -0.1) * x),
    "stack": (lambda x: Tensor.stack([x[0], x[2]], -1), lambda x: np.stack([x[0], x[2]], -1)),
    "softmax of columns": (lambda x: x[0].softmax(0), lambda x: np.exp(x[0]) / np.exp(x[0]).sum(0)),
}


@pytest.mark.parametrize("name", FORMULAS)
def test_values_and_gradients(name):
    ours, numpys = FORMULAS[name] if isinstance(FORMULAS[name], tuple) else [FORMULAS[name]] * 2
    x, expected = Tensor(CUBE, requires_grad=True, dtype="float64"), np.asarray(numpys(CUBE))
    np.testing.assert_allclose(ours(x).numpy(), expected, strict=True)
    weights = np.random.default_rng(1).normal(size=expected.shape)
    (ours(x) * weights).sum().backward()
    nudges = 1e-6 * np.eye(CUBE.size).reshape(-1, *CUBE.shape)
    slopes = [((numpys(CUBE + nudge) - numpys(CUBE - nudge)) * weights).sum() / 2e-6 for nudge in nudges]
    np.testing.assert_allclose(x.grad.ravel(), slopes, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("axis", [None, 0, 1, -1])
def test_argmax_takes_the_first_of_ties_and_nan_before_all(axis):
    values = CUBE.round()
    values[1, 2, 0] = np.nan
    np.testing.assert_array_equal(Tensor(values).argmax(axis).numpy(), values.argmax(axis), strict=True)


def test_an_accuracy_is_the_mean_of_a_comparison():
    predicted = Tensor([[1, 2], [4, 3], [0, 5], [7, 6]]).argmax(1)
    for labels in ([1, 0, 0, 0], np.array([1, 0, 0, 0]), Tensor([1, 0, 0, 0])):
        assert ((labels == predicted).mean().item(), (predicted != labels).sum().item()) == (0.75, 1)
    assert predicted not in (None, "a")


def test_int64_becomes_floats_only_where_it_must():
    n, half = Tensor([1, 2], dtype="int64"), Tensor([0.5], dtype="float64")
    assert (n * 2 - [1, 1]).dtype == "int64"
    assert [(x.dtype, x.tolist()) for x in (n * 0.5, n / 2, n * [0.5], n * half, n / (1 / half))] == [
        *[("float32", [0.5, 1])] * 3,
        *[("float64", [0.5, 1])] * 2,
    ]


def test_slopes_at_corners_are_finite():
    x = Tensor([0, 0, -1], requires_grad=True)
    (x.max() + x[0] ** 1.5 + x[0].abs()).backward()
    assert x.grad.tolist() == [0.5, 0.5, 0]


def test_the_side_that_where_does_not_take_may_be_infinite():
    x = Tensor([1, 2, 3], requires_grad=True)
    Tensor.where(Tensor([1, 0, 1]), x, -np.inf).softmax()[0].backward()
    assert x.grad == pytest.approx([0.104994, 0, -0.104994], abs=1e-6)


@pytest.mark.parametrize("rows", [[1, 1], Tensor([1, 1], dtype="int64", backend="numpy")])
def test_indexing_rows_keeps_the_gradient_sparse(rows):
    table = Tensor(np.ones((4, 2)), requires_grad=True)
    table[rows].sum().backward()
    assert isinstance(table.gradient, RowGradient)


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        (lambda x: x[x > 0], DTypeError, "for a mask"),
        (lambda x: x[3], IndexRangeError, r"shape \(3, 4, 2\)"),
        (lambda x: x[:, [4]], IndexRangeError, "out of bounds"),
        (lambda x: x.item(), ShapeError, "not one number"),
        (lambda x: x.softmax(1), ShapeError, "last axis"),
        (lambda x: x.sum(-4), ArgumentError, "axis"),
        (lambda x: x @ x, ShapeError, "a vector or a matrix"),
        (lambda x: x**x, ArgumentError, "finite number"),
        (lambda x: x.astype("float64"), ArgumentError, "detach"),
        (lambda x: Tensor([[1, x.sum()]]), ArgumentError, "Tensor.stack"),
        (lambda x: Tensor(x, dtype="float16"), ArgumentError, "must be one of"),
    ],
)
def test_mistakes_name_their_cause(mistake, error, message):
    with pytest.raises(error, match=message):
        mistake(Tensor(CUBE, requires_grad=True))


def test_a_result_has_no_gradient_and_says_why():
    with pytest.warns(UserWarning, match="only sources"):
        assert (Tensor(1, requires_grad=True) * 2).grad is None
