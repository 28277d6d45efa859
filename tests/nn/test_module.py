from copy import deepcopy

import numpy as np
import pytest

import nncore
from nncore import ModelFileError, nn
from nncore_spec import ArgumentError

pytestmark = pytest.mark.usefixtures("on_numpy")

X = np.random.default_rng(0).normal(size=(5, 3))


class Doubled(nn.Dense):
    def forward(self, x):
        self.last, self.itself = super().forward(x), self
        return 2 * self.last


def test_forward_is_what_a_call_runs():
    np.testing.assert_allclose(Doubled(3, 2, seed=0)(X).numpy(), 2 * nn.Dense(3, 2, seed=0)(X).numpy())


def test_a_kept_result_is_no_weight_and_a_cycle_does_no_harm():
    net = Doubled(3, 2)
    net(X)
    assert repr(net) == "Doubled with 8 parameters\n  weight (3, 2)\n  bias (2,)"


def test_saved_weights_load_into_a_net_of_the_same_build_on_any_backend(tmp_path):
    net, path = nn.FeedForward([3, 4, 2], "tanh"), tmp_path / "net.nnc"
    net.save(path)
    with nncore.use_backend("reference"), nn.shapes_only():
        empty = nn.FeedForward([3, 4, 2], "tanh")
    for twin in (empty, nn.FeedForward([3, 4, 2], "tanh")):
        np.testing.assert_allclose(twin.load(path)(X).numpy(), net(X).numpy(), atol=1e-6)
    with pytest.raises(ModelFileError, match=r"different net: layers\.0\.weight has shape"):
        nn.FeedForward([3, 5, 2], "tanh").load(path)


def test_a_net_without_values_says_so():
    with nn.shapes_only():
        net = nn.Dense(3, 2)
    with pytest.raises(ArgumentError, match="shapes_only"):
        net(X)


def test_a_call_that_wraps_forward_is_kept_by_subclasses():
    class Shifted(nn.Dense):
        def __call__(self, x):
            return self.forward(x) + 1

    class Both(Shifted):
        def forward(self, x):
            return 2 * super().forward(x)

    plain = nn.Dense(3, 2, seed=0)(X).numpy()
    np.testing.assert_allclose(Shifted(3, 2, seed=0)(X).numpy(), plain + 1)
    np.testing.assert_allclose(Both(3, 2, seed=0)(X).numpy(), 2 * plain + 1)
    with pytest.raises(ArgumentError, match="no `forward`"):
        nn.Module()(X)


def test_a_result_kept_under_no_grad_stands_in_the_way_of_no_load(tmp_path):
    def used_on(rows):
        net = Doubled(3, 2)
        if rows:
            with nncore.no_grad():
                net(X[:rows])
        return net

    for saved, loaded in ((5, 0), (0, 5), (5, 2)):
        (net := used_on(saved)).save(tmp_path / "net.nnc")
        assert used_on(loaded).load(tmp_path / "net.nnc").weight.tolist() == net.weight.tolist()


def test_computed_state_is_saved(tmp_path):
    net, twin = nn.Dense(3, 2), nn.Dense(3, 2)
    net.mean, twin.mean = nncore.Tensor(X).mean(0), nncore.Tensor([0, 0, 0])
    net.save(tmp_path / "net.nnc")
    assert twin.load(tmp_path / "net.nnc").mean.tolist() == net.mean.tolist()


def test_a_kept_result_is_no_parameter_of_a_copy():
    net = Doubled(3, 2)
    net(X)
    assert len(deepcopy(net).parameters()) == 2


def test_a_net_without_values_keeps_its_dtype_when_it_gets_them():
    with nn.shapes_only():
        net = nn.Dense(1, 1)
    net.load_weights({"weight": [[2]], "bias": [0.5]})
    assert (net.weight.dtype, net([[1]]).tolist()) == ("float32", [[2.5]])


def test_a_bag_s_gradient_outlasts_the_overwriting_of_its_inputs():
    bag, weights = nn.EmbeddingBag(2, 1), nncore.Tensor([3])
    bag([1], weights, [0, 1]).sum().backward()
    weights.assign([5])
    assert bag.table.grad.tolist() == [[0], [3]]


def test_the_weights_taken_after_an_evaluation_can_be_put_back_during_training():
    net = Doubled(3, 2)
    with nncore.no_grad():
        net(X)
    best = net.weights()
    net.bias.assign([1, 1])
    net(X)
    net.load_weights(best)
    assert net.bias.tolist() == [0, 0]
