import numpy as np
import pytest

from nncore import Tensor, losses, nn
from nncore_spec import ArgumentError, ShapeError

pytestmark = pytest.mark.usefixtures("on_numpy")

ACTIVATIONS = {
    "linear": lambda z: z,
    "sigmoid": lambda z: 1 / (1 + np.exp(-z)),
    "tanh": np.tanh,
    "hard-tanh": lambda z: z.clip(-1, 1),
    "relu": lambda z: z.clip(0),
}


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_a_dense_layer_is_g_of_xw_plus_b(activation):
    generator = np.random.default_rng(0)
    x, weight, bias = (generator.normal(size=shape) for shape in [(6, 3), (3, 4), (4,)])
    layer = nn.Dense(3, 4, activation)
    layer.load_weights({"weight": weight, "bias": bias})
    np.testing.assert_allclose(layer(x).numpy(), ACTIVATIONS[activation](x @ weight + bias), atol=1e-6)


def test_each_dropout_call_and_each_step_has_its_own_mask():
    dropout, clock, masks = nn.Dropout(0.25), nn.Clock(seed=3), []
    for _ in range(2):
        with clock.step():
            masks += [dropout(Tensor(np.ones(4000))).numpy() == 0 for _ in range(2)]
    assert np.mean(masks, axis=1) == pytest.approx([0.25] * 4, abs=0.03)
    np.testing.assert_allclose(np.corrcoef(masks), np.eye(4), atol=0.06)


def test_backward_uses_the_mask_of_its_own_step():
    x, clock = Tensor(np.ones(50), requires_grad=True), nn.Clock()
    with clock.step():
        y = nn.Dropout(0.5)(x)
    with clock.step():
        y.sum().backward()
    assert x.grad.tolist() == y.numpy().tolist()


def test_a_shared_layer_counts_once():
    layer = nn.Dense(3, 3)
    net = nn.Sequential(layer, nn.Dropout(0.1), layer)
    assert list(net.named_weights()) == ["layers.0.weight", "layers.0.bias"]
    assert net.parameter_count() == 12


def test_weights_that_do_not_fit_change_nothing():
    layer = nn.Dense(2, 2, seed=0)
    before = layer.weights()
    with pytest.raises(ShapeError, match="bias"):
        layer.load_weights({"weight": np.zeros((2, 2)), "bias": np.zeros(3)})
    with pytest.raises(ArgumentError, match="bias"):
        layer.load_weights({"weight": np.zeros((2, 2))})
    np.testing.assert_array_equal(layer.weight.numpy(), before["weight"])


def test_the_fused_losses_equal_their_parts():
    generator = np.random.default_rng(0)
    hidden, weight, bias = (Tensor(generator.normal(size=shape)) for shape in [(3, 4), (5, 4), (5,)])
    logits, targets = hidden @ weight.T + bias, [4, 0, 4]
    expected = -np.log(logits.softmax().numpy()[range(3), targets]).mean()
    for loss in (
        losses.cross_entropy(logits, targets),
        losses.negative_log_likelihood(logits.softmax(), targets),
        losses.projection_cross_entropy(hidden, weight, bias, targets),
        losses.sampled_cross_entropy(hidden, weight, bias, targets, range(5), np.zeros(5)),
    ):
        assert loss.item() == pytest.approx(expected, rel=1e-5)


def test_class_weights_scale_each_example():
    loss = losses.cross_entropy(Tensor(np.zeros((2, 2))), [0, 1], class_weights=[1, 5])
    assert loss.item() == pytest.approx(3 * np.log(2))


def test_targets_never_broadcast_against_outputs():
    assert losses.squared_error(Tensor([[1], [2]]), [1, 4]).item() == 2
    with pytest.raises(ShapeError, match="targets have shape"):
        losses.squared_error(Tensor([1, 2]), [[1], [4]])


@pytest.mark.parametrize("make", [lambda: nn.Dense(4, 5, "tanh"), lambda: nn.LayerNorm(4)])
def test_a_layer_acts_on_the_last_axis(make):
    layer, x = make(), np.random.default_rng(0).normal(size=(2, 3, 4))
    np.testing.assert_allclose(layer(x).numpy()[1, 2], layer(x[1, 2]).numpy(), atol=1e-6)
    with pytest.raises(ShapeError, match=r"takes rows of 4, but its input has shape \(2, 3\)"):
        layer(x[..., 0])


def test_a_share_of_a_batch_of_sequences_gets_its_part_of_the_mask():
    layer, x, outputs = nn.Dense(2, 8, dropout=0.5), np.ones((4, 3, 2)), []
    for first_row in (0, 2):
        with nn.Clock().step(first_row):
            outputs.append(layer(x[first_row:]).numpy())
    np.testing.assert_array_equal(outputs[0][2:] == 0, outputs[1] == 0)


@pytest.mark.parametrize(
    "first",
    [lambda: nn.Dropout(0.5), lambda: nn.Dense(2, 2, dropout=0.5), lambda: nn.Embedding(3, 1, dropout=0.5)],
)
def test_training_with_dropout_off_gives_a_warning(first, recwarn):
    net, x = nn.Sequential(first(), nn.Dense(2, 1)), [[1, 2]]
    with pytest.warns(UserWarning, match="clock.step"):
        net(x).sum().backward()
    with nn.Clock().step():
        net(x).sum().backward()
    assert not recwarn


def test_offsets_that_fall_are_refused():
    with pytest.raises(ArgumentError, match="never fall"):
        nn.EmbeddingBag(4, 2)([0, 1, 2], [1, 1, 1], [0, 3, 2])
