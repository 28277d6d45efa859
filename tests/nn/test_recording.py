import itertools

import numpy as np
import pytest

import nncore
from nncore import nn

X = np.random.default_rng(0).integers(5, size=(3, 1, 2))


@pytest.mark.parametrize("backend", ["numpy", "numba"])
def test_a_recorded_net_gives_the_net_s_results_as_its_weights_change(backend):
    with nncore.use_backend(backend):
        net = nn.Sequential(nn.Embedding(5, 2), nn.Dense(4, 3, "tanh", dropout=0.5))
    serve, results, expected = nn.record(net, X[0]), [], []
    for x in X:
        results.append(serve(x))
        expected.append(net(x).numpy())
        net.load_weights({name: values + 0.1 for name, values in net.weights().items()})
    np.testing.assert_array_equal(results, expected)


def test_other_inputs_and_nets_that_a_replay_would_get_wrong_are_refused(on_numpy):
    serve, calls = nn.record(nn.Dense(2, 1), X[0]), itertools.count()
    for x in (X[0, 0], X[0] + 0.5):
        with pytest.raises(nncore.NncoreError, match="was recorded for"):
            serve(x)
    for layer in (lambda h: h * next(calls), lambda h: h / h.item()):
        with pytest.raises(nncore.NncoreError, match="cannot be recorded"):
            nn.record(nn.Sequential(nn.Dense(2, 1), layer), X[0])


def test_a_net_that_overwrites_its_state_is_refused_and_left_as_it_was(on_numpy):
    calls = nncore.Tensor(0)
    with pytest.raises(nncore.NncoreError, match="cannot be recorded"):
        nn.record(nn.Sequential(nn.Dense(2, 1), lambda h: calls.assign(calls + 1) or h), X[0])
    assert calls.item() == 0
