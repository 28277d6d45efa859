import numpy as np
import pytest

from nncore import DivergenceError, InputError, SettingError, losses, nn
from nncore.training import TrainingSettings, fit, fit_arrays

pytestmark = pytest.mark.usefixtures("on_numpy")

X = np.random.default_rng(0).normal(size=(40, 3))
Y = X @ [1, -2, 3]


def test_each_epoch_visits_every_example_once_in_a_new_order():
    net, seen = nn.Dense(1, 1), []

    def batch_loss(batch, _):
        seen.extend(batch.tolist())
        return net([1.0]).sum()

    history = fit(net, batch_loss, 50, TrainingSettings(epochs=3, batch_size=8))
    orders = np.reshape(seen[:150], (3, 50))
    assert (np.sort(orders) == np.arange(50)).all()
    assert len({tuple(order) for order in [*orders, range(50)]}) == 4
    assert [epoch.step for epoch in history.epochs] == [7, 13, 19]


@pytest.mark.parametrize(
    ("validation", "epochs_run", "best"),
    [([3, 1, 2, 2, 0, 0], 4, 1), ([3, 2, 4, 1, 0, 5], 6, 4), ([5, 4, 3, 2, 1, 0], 6, 5)],
)
def test_early_stopping_keeps_the_best_weights(validation, epochs_run, best):
    net, snapshots = nn.Dense(1, 1, seed=0), []

    def validate():
        snapshots.append(net.bias.item())
        return validation[len(snapshots) - 1]

    history = fit(net, lambda *_: net([1.0]).sum(), 4, TrainingSettings(epochs=6, patience=2), validate)
    assert len(set(snapshots)) == len(history.epochs) == epochs_run
    assert history.best is history.epochs[best]
    assert net.bias.item() == snapshots[best]


@pytest.mark.parametrize("optimiser", ["sgd", "adamw"])
def test_a_linear_net_finds_the_weights(optimiser):
    net, reports = nn.Dense(3, 1, seed=0), []
    settings = {
        "optimiser": optimiser,
        "learning_rate": 0.1,
        "epochs": 100,
        "batch_size": 20,
        "patience": None,
    }
    history = fit_arrays(net, losses.squared_error, X, Y, valid=(X, Y), progress=reports.append, **settings)
    np.testing.assert_allclose(net.weight.numpy().ravel(), [1, -2, 3], atol=0.02)
    assert history.best.validation_loss < 1e-3
    assert (reports[-1].step, reports[-1].steps) == (200, 200)


def test_divergence_suggests_a_lower_learning_rate():
    with pytest.raises(DivergenceError, match="learning rate below 50"):
        fit_arrays(nn.Dense(3, 1, seed=0), losses.squared_error, X, Y, optimiser="sgd", learning_rate=50)


def test_divergence_in_the_last_step_is_noticed():
    with pytest.raises(DivergenceError):
        fit_arrays(nn.Dense(3, 1), losses.squared_error, X, Y, learning_rate=1e39, max_steps=1)


def test_the_progress_bar_shows_the_rate_and_the_time_left(capsys, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    fit_arrays(nn.Dense(3, 1), losses.squared_error, X, Y, epochs=2, batch_size=4, progress=True)
    shown = capsys.readouterr()
    assert shown.out == ""
    assert all(part in shown.err for part in ("examples/s", "0:00:00", "epoch 2"))


@pytest.mark.parametrize(("x", "y"), [(X, Y[1:]), (X * np.nan, Y), ([], []), (X, ["a"] * 40)])
def test_unusable_examples_are_refused(x, y):
    with pytest.raises(InputError):
        fit_arrays(nn.Dense(3, 1), losses.squared_error, x, y)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"epoch": 3}, "did you mean epochs"),
        ({"lr": 3}, "did you mean learning_rate"),
        ({"batch_size": 0}, "batch_size must be at least 1, not 0"),
        ({"batch_size": 2.5}, "a whole number"),
        ({"batch_size": True}, "a whole number"),
        ({"learning_rate": float("nan")}, "a finite number"),
        ({"learning_rate": None}, "a finite number"),
        ({"optimiser": "adam"}, "one of adamw"),
    ],
)
def test_a_bad_setting_names_itself(values, message):
    with pytest.raises(SettingError, match=message):
        TrainingSettings.from_mapping(values)


def test_a_pretrained_net_keeps_its_weights_if_training_only_harms_it():
    net, validation = nn.Dense(1, 1, seed=0), iter([1, 2, 3])
    settings = TrainingSettings(epochs=2, batch_size=2)
    history = fit(net, lambda *_: net([1.0]).sum(), 4, settings, validation.__next__, pretrained=True)
    assert [epoch.step for epoch in history.epochs] == [0, 2, 4]
    assert (history.best.step, net.bias.item()) == (0, 0)


def test_a_gradient_from_before_training_has_no_effect():
    clean, used = (nn.Dense(3, 1, seed=0) for _ in range(2))
    used(X).sum().backward()
    assert fit_arrays(used, losses.squared_error, X, Y) == fit_arrays(clean, losses.squared_error, X, Y)


def test_class_numbers_may_be_floats():
    runs = [fit_arrays(nn.Dense(3, 2, seed=0), losses.cross_entropy, X, (Y > 0) * one) for one in (1, 1.0)]
    assert runs[0] == runs[1]


def test_binary_targets_of_minus_one_are_refused():
    with pytest.raises(ValueError, match="one is -1"):
        fit_arrays(nn.Dense(3, 1), losses.binary_cross_entropy, X, np.sign(Y))


def test_a_target_far_out_in_the_tail_is_no_divergence():
    y = np.where(np.arange(40) == 7, 1e4, 0.5)
    history = fit_arrays(nn.Dense(3, 1, seed=0), losses.squared_error, X, y, epochs=1, batch_size=2)
    assert history.epochs[-1].training_loss == pytest.approx(1e8 / 40, rel=0.01)


@pytest.mark.parametrize("valid", [0.1, (X[:, :2], Y)])
def test_unusable_validation_examples_are_refused_before_training(valid):
    with pytest.raises(InputError, match="`valid`"):
        fit_arrays(nn.Dense(3, 1), losses.squared_error, X, Y, valid=valid)
