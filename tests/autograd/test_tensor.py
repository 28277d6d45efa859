import pickle
from copy import deepcopy

import numpy as np
import pytest

import nncore
from nncore import Tensor
from nncore.autograd import no_grad
from nncore.autograd.rules import RULES
from nncore_spec import ArgumentError, RowGradient, ShapeError

pytestmark = pytest.mark.usefixtures("on_numpy")


def test_a_graph_100_000_operations_deep_backpropagates():
    x = Tensor(1.0, requires_grad=True, dtype="float64")
    y = x
    for _ in range(100_000):
        y = y * 1.00001
    y.backward()
    assert x.grad == pytest.approx(1.00001**100_000)
    del y  # Freeing the chain must not overflow the stack either.


def test_a_tensor_used_twice_gets_both_gradients():
    x = Tensor([2.0, 3.0], requires_grad=True)
    shared = x * x
    (shared + shared * x).sum().backward()
    assert x.grad.tolist() == [16, 33]


def test_gradients_add_up_over_backward_calls():
    x = Tensor([1.0], requires_grad=True)
    for factor in (2, 3):
        (x * factor).backward()
    assert x.grad.tolist() == [5]


def test_look_ups_keep_the_gradient_row_sparse_until_a_dense_one_joins():
    table = Tensor(np.ones((4, 2)), requires_grad=True)
    (table.rows([1, 1]).sum() + table.rows([3]).sum()).backward()
    assert isinstance(table.gradient, RowGradient)
    assert table.grad[:, 0].tolist() == [0, 2, 0, 1]
    table.sum().backward()
    assert table.grad[:, 0].tolist() == [1, 3, 1, 2]


@pytest.mark.parametrize(
    "formula",
    [
        lambda a, b: 2 - a * b + 1 / b,
        lambda a, b: -(a**5) / np.float32(3),
        lambda a, b: a @ b,
        lambda a, b: b @ a.T,
        lambda a, b: b @ b,
        lambda a, b: a.mean(-1) * a.sum(),
        lambda a, b: np.ones(3) * a.reshape(-1, 1, 3),
    ],
)
def test_operators_agree_with_numpy(formula):
    a, b = np.arange(6.0).reshape(2, 3), np.array([1.0, -2.0, 4.0])
    result = formula(Tensor(a), Tensor(b))
    assert result.shape == formula(a, b).shape
    np.testing.assert_allclose(result.numpy(), formula(a, b), rtol=1e-6)


def test_a_tensor_does_not_share_memory_with_its_data():
    data = np.zeros(2, np.float32)
    tensor = Tensor(data)
    data[0] = tensor.numpy()[1] = 1
    assert tensor.numpy().tolist() == [0, 0]


def test_a_tensor_pickles_by_value():
    with nncore.use_backend("reference"):
        data = pickle.dumps(Tensor([1, 2], requires_grad=True, dtype="float64"))
    copy = pickle.loads(data)
    assert (copy.backend.name, copy.dtype, copy.requires_grad) == ("numpy", "float64", True)
    assert copy.numpy().tolist() == [1, 2]


def test_an_op_without_a_rule_is_named(monkeypatch):
    monkeypatch.delitem(RULES, "exp")
    with pytest.raises(NotImplementedError, match="exp has no gradient rule"):
        Tensor(1.0, requires_grad=True).exp().backward()


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        (lambda: Tensor([1, 2], requires_grad=True).backward(), ShapeError, "take a sum"),
        (lambda: Tensor(1).backward(), ArgumentError, "requires_grad"),
        (lambda: Tensor([1, None]), ArgumentError, "real numbers"),
        (lambda: Tensor([np.inf], dtype="int64"), ArgumentError, "whole numbers"),
        (lambda: Tensor([0.5], dtype="int64"), ArgumentError, "whole numbers"),
        (lambda: Tensor([1]) + Tensor([1], backend="reference"), ArgumentError, "another on reference"),
        (lambda: Tensor([1, 2]) + Tensor([1, 2, 3]), ShapeError, "do not broadcast"),
    ],
)
def test_mistakes_name_their_cause(mistake, error, message):
    with pytest.raises(error, match=message):
        mistake()


def test_gradient_descent_by_hand_changes_the_weights_themselves():
    weights = [Tensor([2.0], requires_grad=True), Tensor([4.0], requires_grad=True)]
    for _ in range(2):
        (weights[0] ** 2 + weights[1] ** 2).backward()
        with no_grad():
            for w in weights:
                w -= 0.25 * w.grad
                w.grad = None
    assert [float(w) for w in weights] == [0.5, 1]
    with pytest.raises(ArgumentError, match="no_grad"):
        weights[0] -= 1


@pytest.mark.parametrize("exponent", range(1, 9))
def test_a_power_of_a_weight_is_a_new_tensor(exponent):
    w = Tensor(2, requires_grad=True)
    with no_grad():
        power = w**exponent
        power += 1
    assert (float(w), float(power)) == (2, 2**exponent + 1)


def test_adding_to_anything_but_a_weight_makes_a_new_tensor():
    before = total = Tensor(1)
    total += Tensor(2, requires_grad=True)
    assert (f"{before:.1f}", int(total), total.requires_grad) == ("1.0", 3, True)


def test_a_gradient_can_be_replaced_but_its_copy_cannot_be_changed():
    w = Tensor([1, 2], requires_grad=True)
    w.grad = [3, 4]
    w.sum().backward()
    assert w.grad.tolist() == [4, 5]
    with pytest.raises(ValueError, match="read-only"):
        w.grad[:] = 0


@pytest.mark.parametrize("change", [lambda w: w.assign([5]), lambda w: nncore.optim.SGD([w], 0.1).step()])
def test_a_graph_whose_weights_have_changed_is_refused(change):
    w = Tensor([1.0], requires_grad=True)
    loss = w * w
    loss.backward()
    change(w)
    with pytest.raises(ArgumentError, match="compute the loss anew"):
        loss.backward()


def test_no_grad_builds_no_graph_until_it_ends():
    w = Tensor(1, requires_grad=True)
    with no_grad():
        assert (w * 2).inputs == ()
    assert (w * 2).requires_grad


def test_a_deep_copy_stays_on_its_backend():
    original = Tensor([1], requires_grad=True, backend="reference")
    twin = deepcopy(original)
    original.assign([2])
    assert (twin.backend.name, twin.requires_grad, twin.item()) == ("reference", True, 1)


def test_a_frozen_weight_and_its_copy_still_change_in_place():
    frozen = Tensor([2], requires_grad=True)
    frozen.requires_grad = False
    weights = [frozen, deepcopy(frozen)]
    with no_grad():
        for w in weights:
            w *= 3
    assert [w.item() for w in weights] == [6, 6]


def test_a_gradient_outlasts_the_overwriting_of_its_indices():
    table, ids = Tensor(np.ones((3, 1)), requires_grad=True), Tensor([0], dtype="int64")
    table[ids].sum().backward()
    ids.assign([2])
    table[ids].sum().backward()
    assert table.grad.ravel().tolist() == [1, 0, 1]


@pytest.mark.parametrize("view", [Tensor.detach, lambda x: x.reshape(1, 2), lambda x: x.detach()[None]])
def test_backward_notices_a_change_behind_a_view(view):
    w, x = Tensor([1, 1], requires_grad=True), Tensor([1, 2])
    total = (w * view(x)).sum()
    x.assign([7, 7])
    with pytest.raises(ArgumentError, match="has changed"):
        total.backward()


def test_a_constant_that_was_only_subtracted_may_change_before_backward():
    w, mean = Tensor([3], requires_grad=True), Tensor([1])
    total = ((w - mean) ** 2).sum()
    mean.assign([2])
    total.backward()
    assert w.grad.tolist() == [4]


def test_adding_gradients_in_place_changes_none_that_is_shared():
    """`+` gives both terms one array, which the slices and the product must not add to."""
    a, b = (Tensor(np.arange(6.0).reshape(2, 3), requires_grad=True) for _ in range(2))
    first = a.slice(1, 0, 2).sum() + (a * 3).sum() + a.slice(0, 1, 2).sum()
    (first + b.slice(1, 2, 3).sum() + (a + b).sum_of_squares()).backward()
    shared = 4 * np.arange(6).reshape(2, 3)
    np.testing.assert_array_equal(a.grad, shared + np.array([[4, 4, 3], [5, 5, 4]]))
    np.testing.assert_array_equal(b.grad, shared + np.array([0, 0, 1]))
