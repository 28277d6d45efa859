"""An optimiser that nncore does not have is only a rule and its groups, and all the rest follows."""

from dataclasses import dataclass

import numpy as np
import pytest

import nncore
from nncore import SettingError, Tensor, losses, nn, optim, training
from nncore.io import model_file

X = np.random.default_rng(0).normal(size=(64, 3))
Y = (X[:, 0] * X[:, 1] > 0).astype(int)


class RowNormalisedMomentum(optim.UpdateRule):
    """Keeps a velocity, and a (rows, 1) running mean of its squared lengths that it is divided by."""

    def state_shapes(self, shape):
        return shape, (shape[0], 1)

    def apply(self, updates, step):
        ops, directions = step.ops, []
        for update in updates:
            velocity, lengths = update.state
            ops.assign(velocity, ops.add(ops.multiply(velocity, 0.9), step.gradient(update)))
            squares = ops.sum(ops.multiply(velocity, velocity), 1, keepdims=True)
            ops.assign(lengths, ops.multiply(ops.add(lengths, squares), 0.5))
            direction = ops.divide(velocity, ops.sqrt(ops.add(lengths, 1e-12)))
            directions.append(update._replace(gradient=direction))
        step.descend(directions)


@dataclass(frozen=True, kw_only=True)
class MixedSettings(training.TrainingSettings):
    def parameter_groups(self, net):
        matrices, others = ([w for w in net.parameters() if w.ndim == ndim] for ndim in (2, 1))
        return [
            optim.Group(matrices, RowNormalisedMomentum(), rate_factor=2),
            optim.Group(others, optim.Adam()),
        ]


SETTINGS = MixedSettings(epochs=40, batch_size=16, learning_rate=0.05, clip=1.0, precision="float32")


def new_net():
    return nn.Sequential(nn.Dense(3, 8, "tanh", dropout=0.1, seed=0), nn.Dense(8, 2, seed=1))


def train(progress=False):
    net, x, y = new_net(), Tensor(X), Tensor(Y, dtype="int64")

    def batch_loss(batch, _):
        rows = Tensor.wrap(x.backend, batch)
        return losses.cross_entropy(net(x.rows(rows)), y.rows(rows))

    return net, training.fit(net, batch_loss, len(X), SETTINGS, progress=progress, data=[X, Y])


@pytest.mark.parametrize("backend", ["numpy", "numba"])
def test_it_trains_and_resumes_from_a_checkpoint(backend, tmp_path):
    def stop_halfway(now):
        job.stop_requested = now.step >= 80

    path, reports = tmp_path / "run.checkpoint", []
    with nncore.use_backend(backend):
        net, history = train()
        assert (net(X).numpy().argmax(1) == Y).mean() > 0.9
        with training.job(path, checkpoint_seconds=0) as job:
            train(stop_halfway)
        state = model_file.read(path).section("optimiser")
        with training.job(path, resume=True):
            resumed, resumed_history = train(reports.append)
    assert (state["0.0"].shape, state["0.1"].shape) == ((3, 8), (3, 1))
    assert 80 <= reports[0].step < 160
    assert resumed_history == history
    np.testing.assert_equal(resumed.weights(), net.weights())


@pytest.mark.usefixtures("on_numpy")
def test_the_memory_estimate_counts_its_state(monkeypatch):
    needed = 4 * (3 * 50 + (24 + 3) + (16 + 8) + 2 * 10)
    monkeypatch.setattr("nncore.training.memory.memory_limit", lambda: needed)
    training.build_if_it_fits(new_net, SETTINGS)
    monkeypatch.setattr("nncore.training.memory.memory_limit", lambda: needed - 1)
    with pytest.raises(SettingError, match="GB of memory"):
        training.build_if_it_fits(new_net, SETTINGS)


@pytest.mark.usefixtures("on_numpy")
def test_a_language_model_s_step_is_one_call_over_all_its_parameters(monkeypatch):
    calls = []
    monkeypatch.setattr(nncore.get_backend(), "adamw_step", lambda updates, *_: calls.append(len(updates)))
    model = nncore.LanguageModel.train(
        ["a cat sat", "a dog ran"] * 9, max_steps=2, holdout=0, preset="lecture"
    )
    assert calls == [len(model.net.parameters())] * 2
