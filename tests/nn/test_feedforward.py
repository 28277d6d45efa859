import numpy as np
import pytest

from nncore import Tensor, losses, nn
from nncore.training import fit_arrays
from nncore_spec import ArgumentError, ShapeError

pytestmark = pytest.mark.usefixtures("on_numpy")

CORNERS, XOR = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
X = np.random.default_rng(0).normal(size=(5, 3))


def with_random_weights(net):
    generator = np.random.default_rng(1)
    net.load_weights({name: generator.normal(size=w.shape) for name, w in net.weights().items()})
    return net


def affine(layer, x):
    return x @ layer.weight.numpy() + layer.bias.numpy()


def test_each_layer_has_its_own_width_and_activation():
    net = with_random_weights(nn.FeedForward([3, 6, 4, 2], ["tanh", "relu", "hard-tanh"], dtype="float64"))
    first, second, third = net.layers
    expected = affine(third, affine(second, np.tanh(affine(first, X))).clip(0)).clip(-1, 1)
    np.testing.assert_allclose(net(X).numpy(), expected)
    assert net.parameter_count() == 4 * 6 + 7 * 4 + 5 * 2


def test_one_seed_gives_the_layers_different_weights():
    first, second = nn.FeedForward([3, 3, 3], "relu", seed=0).layers
    assert (first.weight.numpy() != second.weight.numpy()).all()


def test_dropout_spares_the_last_layer():
    net = nn.FeedForward([3, 50, 50], "sigmoid", dropout=0.5, seed=0)
    with nn.Clock().step():
        trained = net(X).numpy()
    assert (trained > 0).all()
    assert not np.allclose(trained, net(X).numpy())


def test_stacked_linear_layers_equal_one():
    stack = with_random_weights(nn.FeedForward([3, 7, 5, 2], "linear", dtype="float64"))
    weight, bias = np.eye(3), np.zeros(3)
    for layer in stack.layers:
        weight, bias = weight @ layer.weight.numpy(), affine(layer, bias)
    single = nn.Dense(3, 2, dtype="float64")
    single.load_weights({"weight": weight, "bias": bias})
    np.testing.assert_allclose(stack(X).numpy(), single(X).numpy())


@pytest.mark.parametrize(("activation", "learns"), [("tanh", True), ("linear", False)])
def test_one_hidden_layer_learns_xor_unless_it_is_linear(activation, learns):
    output = nn.BinaryOutput(8, seed=1)
    net = nn.Sequential(nn.FeedForward([2, 8], activation, seed=0), output)
    fit_arrays(net, output.loss, CORNERS, XOR, epochs=100, learning_rate=0.1)
    expected = XOR if learns else [0.5] * 4
    np.testing.assert_allclose(output.probabilities(net(CORNERS)).numpy(), expected, atol=0.05)


@pytest.mark.parametrize("gated", [False, True])
@pytest.mark.parametrize("outputs", [3, 2])
def test_a_highway_follows_its_formula(gated, outputs):
    body = nn.FeedForward([3, 4, outputs], "tanh", dtype="float64")
    highway = with_random_weights(nn.Highway(body, 3, outputs, gated=gated, dtype="float64"))
    changed, carried = body(X).numpy(), X if outputs == 3 else affine(highway.carry, X)
    expected = changed + carried
    if gated:
        share = 1 / (1 + np.exp(-affine(highway.gate, X)))
        expected = share * changed + (1 - share) * carried
    np.testing.assert_allclose(highway(X).numpy(), expected)
    losses.squared_error(highway(X), np.zeros((5, outputs))).backward()
    assert len(highway.parameters()) == 4 + 2 * gated + 2 * (outputs != 3)
    assert all(weight.grad.any() for weight in highway.parameters())


def test_a_highway_carries_the_gradient_past_a_deep_stack():
    def gradient(net):
        x = Tensor(X, requires_grad=True)
        net(x).sum().backward()
        return x.grad

    deep = nn.FeedForward([3] * 21, "sigmoid", seed=0)
    assert abs(gradient(deep)).max() < 1e-9
    np.testing.assert_allclose(gradient(nn.Highway(deep, 3)), 1)


def test_sizes_that_do_not_fit_are_refused():
    with pytest.raises(ArgumentError, match="at least one layer"):
        nn.FeedForward([3], "relu")
    with pytest.raises(ArgumentError, match="2 layers, but there are 1"):
        nn.FeedForward([3, 4, 2], ["relu"])
    with pytest.raises(ShapeError, match="`outputs`"):
        nn.Highway(nn.Dense(3, 1), 3)(X)
