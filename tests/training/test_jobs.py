import signal

import numpy as np
import pytest

from nncore import DivergenceError, NncoreWarning, SettingError, losses, nn, training
from nncore.training import TrainingSettings
from nncore_jit.processors import cgroup_memory

pytestmark = pytest.mark.usefixtures("on_numpy")

X = np.random.default_rng(0).normal(size=(60, 3))
Y = (X[:, 0] > 0).astype(int)
VALID = X[:20], np.where(np.arange(20) < 4, 1 - Y[:20], Y[:20])  # Wrong labels, so that training overfits.


class Crash(Exception):
    pass


@pytest.fixture
def checkpoint(tmp_path):
    return tmp_path / "run.checkpoint"


def train(progress=False, x=X, **changes):
    net = nn.Sequential(nn.Dense(3, 8, "tanh", dropout=0.2, seed=0), nn.Dense(8, 2, seed=1))
    settings = {"epochs": 30, "batch_size": 16, "learning_rate": 0.03, **changes}
    history = training.fit_arrays(net, losses.cross_entropy, x, Y, valid=VALID, progress=progress, **settings)
    return net.weights(), history


def crash(checkpoint, step):
    def progress(now):
        if now.step >= step:
            raise Crash

    with pytest.raises(Crash), training.job(checkpoint, checkpoint_seconds=0):
        train(progress)


@pytest.mark.parametrize("where", ["first step", "best epoch", "after the best epoch"])
def test_a_resumed_run_ends_as_an_unbroken_one(checkpoint, where):
    weights, history = train()
    assert history.best.step < history.epochs[-1].step < 100
    step = {"first step": 1, "best epoch": history.best.step, "after the best epoch": history.best.step + 5}[
        where
    ]
    crash(checkpoint, step)
    reports = []
    with training.job(checkpoint, resume=True):
        resumed_weights, resumed_history = train(reports.append)
    assert reports[0].step >= step
    assert resumed_history == history
    np.testing.assert_equal(resumed_weights, weights)
    assert not checkpoint.exists()


@pytest.mark.parametrize(("change", "message"), [({"seed": 1}, "seed=0"), ({"x": X + 1}, "other data")])
def test_resuming_a_different_run_is_refused(checkpoint, change, message):
    crash(checkpoint, 5)
    before = checkpoint.read_bytes()
    with pytest.raises(SettingError, match=message), training.job(checkpoint, resume=True):
        train(**change)
    assert checkpoint.read_bytes() == before


def test_a_fresh_run_does_not_overwrite_a_checkpoint(checkpoint):
    crash(checkpoint, 5)
    with pytest.raises(SettingError, match="--resume"), training.job(checkpoint):
        train()
    assert checkpoint.exists()


def test_a_resumed_run_keeps_its_precision(checkpoint, monkeypatch):
    crash(checkpoint, 5)
    monkeypatch.setattr("nncore_backends.numpy.backend.ArrayBackend.has_reduced_precision", True)
    assert training.with_resolved_precision(TrainingSettings()).precision == "reduced"
    with training.job(checkpoint, resume=True):
        assert training.with_resolved_precision(TrainingSettings()).precision == "float32"


def test_a_diverged_run_leaves_no_checkpoint(checkpoint):
    with pytest.raises(DivergenceError), training.job(checkpoint, checkpoint_seconds=0):
        train(optimiser="sgd", learning_rate=1e9)
    assert not checkpoint.exists()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_training_early_and_whole(checkpoint, number):
    usual = signal.getsignal(number)
    with training.job(checkpoint) as job:
        job.keeps_best_on_failure = True
        _, history = train(lambda now: now.step == 1 and signal.raise_signal(number))
    assert job.interrupted
    assert history.epochs[-1].step <= 4
    assert signal.getsignal(number) is usual


@pytest.mark.parametrize(("width", "message"), [(60_000, "GB of memory"), (100_000, "the limit is")])
def test_a_net_that_cannot_fit_is_refused_before_it_is_made(width, message, monkeypatch):
    monkeypatch.setattr("nncore.training.memory.memory_limit", lambda: 8e9)
    with pytest.raises(SettingError, match=message):
        training.build_if_it_fits(lambda: nn.Dense(width, width), TrainingSettings())


def test_the_best_epoch_is_salvaged_from_a_divergence():
    net, biases = nn.Dense(1, 1, seed=0), []

    def validate():
        biases.append(net.bias.item())
        return [2, 1, np.nan][len(biases) - 1]

    with training.job() as job:
        job.keeps_best_on_failure = True
        training.fit(net, lambda *_: net([1.0]).sum(), 4, TrainingSettings(), validate)
    assert isinstance(job.divergence, DivergenceError)
    assert net.bias.item() == biases[1]


def test_training_outlives_a_checkpoint_that_cannot_be_written(checkpoint, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", full_disk)
    with training.job(checkpoint, checkpoint_seconds=0), pytest.warns(NncoreWarning, match="No space left"):
        assert train()[1] == train()[1]


def test_ranks_on_one_machine_share_its_memory(monkeypatch):
    monkeypatch.setattr("nncore.training.memory.memory_limit", lambda: 30_000)
    with training.job() as job:
        training.build_if_it_fits(lambda: nn.Dense(99, 10), TrainingSettings())
        job.process_group.local_size = 2
        with pytest.raises(SettingError, match="GB of memory"):
            training.build_if_it_fits(lambda: nn.Dense(99, 10), TrainingSettings())


@pytest.mark.parametrize(
    ("membership", "files", "limit"),
    [
        ("0::/job/step", {"job/memory.max": "4096", "job/step/memory.max": "max"}, 4096),
        ("3:memory:/job", {"memory/job/memory.limit_in_bytes": "8192"}, 8192),
        ("0::/job", {"other/memory.max": "4096"}, np.inf),
    ],
)
def test_the_memory_limit_of_the_process_own_group_is_read(tmp_path, membership, files, limit):
    for name, text in {"membership": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert cgroup_memory(tmp_path, tmp_path / "membership") == limit
