"""`fit_arrays` gives what its Python says, on a backend that replays."""

import itertools

import numpy as np
import pytest

import nncore
from nncore import DivergenceError, InputError, Tensor, losses, nn
from nncore.training import fit_arrays

X = np.random.default_rng(0).normal(size=(40, 3))
Y = (X[:, 0] > 0).astype(int)


@pytest.fixture(autouse=True)
def on_numba():
    with nncore.use_backend("numba"):
        yield


def train(loss, y=Y, **options):
    return fit_arrays(nn.Dense(3, 2, seed=0), loss, X, y, epochs=3, batch_size=8, **options)


def test_a_plain_step_is_replayed_without_a_word(caplog):
    calls, weights = itertools.count(), Tensor([1, 5])

    def loss(logits, y):
        next(calls)
        return losses.cross_entropy(logits[:, :2], y, weights)

    assert train(loss) == train(loss, replay=False)
    assert (next(calls), caplog.text) == (2 + 1 + 2 + 15, "")


@pytest.mark.parametrize(
    "loss",
    [
        lambda z, y: losses.cross_entropy(z, y, class_weights=[1, 5]),
        lambda z, y: losses.cross_entropy(z, y) * (2 if z.sum() > 0 else 1),
    ],
)
def test_a_step_that_uses_the_host_runs_in_python(loss, caplog):
    assert train(loss) == train(loss, replay=False)
    assert caplog.text.count("lists or NumPy arrays") == 1


def test_a_number_that_changes_is_not_frozen(caplog):
    calls = itertools.count()
    history = train(lambda z, _: z.sum() * 0 + next(calls))
    assert [epoch.training_loss for epoch in history.epochs] == [4, 9, 14]
    assert "changes from one step to the next" in caplog.text


def test_a_running_total_is_not_frozen():
    totals = [Tensor(0)]

    def loss(logits, _):
        totals[0] = totals[0] + 1
        return logits.sum() * 0 + totals[0]

    assert train(loss).epochs[-1].training_loss == 15


def test_a_change_by_the_progress_callback_is_followed():
    epochs = []
    history = train(
        lambda z, _: z.sum() * 0 + len(epochs), progress=lambda now: now.finished and epochs.append(now)
    )
    assert [epoch.training_loss for epoch in history.epochs] == [0, 1, 2]


@pytest.mark.parametrize("stray", [-1, 2])
def test_one_bad_binary_target_is_found_through_a_wrapped_loss(stray):
    y = np.where(np.arange(40) == 33, stray, Y)
    with pytest.raises(ValueError, match=f"one is {stray}"):
        train(lambda z, y: 2 * losses.binary_cross_entropy(z[:, 0], y), y)
    train(lambda z, y: losses.binary_cross_entropy(z[:, 0], (y + 1) / 3), y)


def test_a_weight_outside_the_net_is_pointed_out(caplog):
    scale = nn.parameter((2,), np.ones)
    train(lambda z, y: losses.cross_entropy(z * scale, y))
    assert "(2,) will not be trained" in caplog.text


def test_a_loss_that_is_no_tensor_or_no_number_says_so():
    with pytest.raises(InputError, match="must be a Tensor"):
        train(lambda z, y: losses.cross_entropy(z, y).item())
    with pytest.raises(InputError, match="take its mean"):
        train(lambda z, _: z)
    with pytest.raises(DivergenceError, match="before any update"):
        train(lambda z, _: (z * 0).log().mean())


def test_a_column_that_broadcasts_against_the_targets_is_pointed_out(caplog):
    train(lambda z, y: ((z[:, :1] - y) ** 2).mean())
    assert "(batch, batch)" in caplog.text


@pytest.mark.parametrize("options", [{}, {"replay": False}, {"progress": lambda _: None}, {"valid": (X, Y)}])
def test_only_training_steps_change_a_net_s_state(options, caplog):
    steps = Tensor(0)

    def loss(logits, y):
        steps.assign(steps + 1)
        return losses.cross_entropy(logits, y)

    train(loss, **options)
    assert (steps.item(), caplog.text) == (15, "")


def test_a_numpy_number_that_changes_is_not_frozen(caplog):
    starts, table = iter(np.arange(99)), Tensor(np.arange(99))
    train(lambda z, _: z.sum() * 0 + table.slice(0, start := next(starts), start + 1))
    assert "changes from one step to the next" in caplog.text
