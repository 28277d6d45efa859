import itertools
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import nncore
from nncore import nn
from nncore.nn.recording import MAX_IDLE_ROWS, MAX_KEYS, RecordingPool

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


class Remembering(nn.Module):
    """Its `forward` goes wrong if two threads are in it at once."""

    def __init__(self):
        self.first, self.second = nn.Dense(2, 300, "tanh", dropout=0.5, seed=0), nn.Dense(300, 3, seed=1)

    def forward(self, x):
        self.hidden = self.first(x)
        threading.Event().wait(1e-4)
        return self.second(self.hidden)


@pytest.mark.parametrize("backend", ["numpy", "numba"])
def test_threads_may_share_a_recorded_net(backend):
    with nncore.use_backend(backend):
        net = Remembering()
    inputs = np.random.default_rng(0).random((200, 64, 2))
    serve = nn.record(net, inputs[0])
    with ThreadPoolExecutor(4) as threads:
        found = list(threads.map(serve, inputs))
    np.testing.assert_array_equal(found, list(map(serve, inputs)))
    np.testing.assert_allclose(found[7], net(inputs[7]).numpy(), atol=1e-6)


def counting_pool(work):
    """A pool whose recordings call `work`, and a weak reference to each one that it has made."""
    made, numbers = [], itertools.count()

    def record(key, inputs):
        number = next(numbers)

        def recording(inputs):
            work(inputs)
            return number

        made.append(weakref.ref(recording))
        return recording

    return RecordingPool(record), made


def test_each_thread_gets_its_own_recording_and_few_outlast_a_burst():
    together, key = threading.Barrier(8), (MAX_IDLE_ROWS // 2,)
    pool, made = counting_pool(lambda waits: waits and together.wait(30))
    with ThreadPoolExecutor(8) as threads:
        assert len(set(threads.map(pool.run, [key] * 8, [True] * 8))) == 8
    assert sum(recording() is not None for recording in made) == 2
    pool.run(key, False)
    assert len(made) == 8


def test_a_pool_keeps_a_bounded_number_of_keys():
    pool, made = counting_pool(abs)
    for k in range(3 * MAX_KEYS):
        pool.run((1, k), 0)
    assert 0 < sum(recording() is not None for recording in made) <= MAX_KEYS


def test_a_recording_that_raised_is_used_again():
    pool, made = counting_pool(lambda divisor: 1 / divisor)
    with pytest.raises(ZeroDivisionError):
        pool.run((1,), 0)
    pool.run((1,), 1)
    assert len(made) == 1
