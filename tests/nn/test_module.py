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
