import subprocess
import sys

import numpy as np
import pytest

import nncore
from nncore import SettingError, Tensor, nn, optim, training
from nncore.optim.muon import orthogonalised


def with_spectrum(shape, singular_values):
    """A matrix, and its left and right singular vectors."""
    u, _, vt = np.linalg.svd(np.random.default_rng(0).normal(size=shape), full_matrices=False)
    return (u * singular_values @ vt).astype(np.float32), u, vt


@pytest.mark.parametrize("shape", [(12, 40), (40, 12), (12, 12)])
@pytest.mark.parametrize("scale", [1e-4, 1e5])
@pytest.mark.parametrize(("backend", "precision"), [("numpy", "float32"), ("numba", "reduced")])
def test_singular_values_come_near_the_size_and_the_vectors_stay(shape, scale, backend, precision):
    ops, (x, u, vt) = nncore.get_backend(backend), with_spectrum(shape, np.geomspace(1, 0.025, 12) * scale)
    inner = u.T @ ops.to_numpy(orthogonalised(ops, ops.from_numpy(x), 3.0, precision)) @ vt.T
    np.testing.assert_allclose(inner / 3, np.eye(12), atol=0.14)


@pytest.mark.usefixtures("on_numpy")
def test_it_follows_its_formula():
    ops, generator = nncore.get_backend(), np.random.default_rng(0)
    expected, velocity = generator.normal(size=(4, 9)), 0
    w = Tensor(expected, requires_grad=True, dtype="float64")
    optimiser = optim.Optimiser([optim.Group([w], optim.Muon(0.8), weight_decay=0.5)], [0.1, 0.3], clip=1.0)
    for rate in 0.1, 0.3, 0.3:
        gradient = generator.normal(size=(4, 9))
        (w * gradient).sum().backward()
        optimiser.step()
        gradient /= np.linalg.norm(gradient)
        velocity = 0.8 * velocity + gradient
        direction = orthogonalised(ops, 0.8 * velocity + gradient, 0.2 * 3, "float32")
        expected = expected - rate * (direction + 0.5 * expected)
    np.testing.assert_allclose(w.numpy(), expected)


@pytest.mark.usefixtures("on_numpy")
def test_a_zero_gradient_changes_nothing():
    w = Tensor(np.ones((2, 3)), requires_grad=True)
    (w * 0).sum().backward()
    optim.Optimiser([optim.Group([w], optim.Muon())], 0.1).step()
    assert (w.numpy() == 1).all()


@pytest.mark.usefixtures("on_numpy")
def test_a_vector_is_refused():
    with pytest.raises(SettingError, match="group with Adam"):
        optim.Optimiser([optim.Group(nn.Dense(2, 3).parameters(), optim.Muon())], 0.1)


@pytest.mark.usefixtures("on_numpy")
def test_the_setting_gives_muon_the_hidden_matrices_alone():
    net = nn.Sequential(nn.Embedding(9, 4), nn.GatedSkip(4), nn.Dense(4, 4), nn.MultiClassOutput(4, 3))
    net[2].weight.requires_grad = False
    muon, adam = training.TrainingSettings(optimiser="sparse-muon").parameter_groups(net)
    assert set(muon.parameters) == {net[1].value.weight, net[1].gate.weight}
    assert set(adam.parameters) == set(net.parameters()) - set(muon.parameters)
    settings = training.TrainingSettings(optimiser="muon", muon_rate=4, weight_decay=0.2)
    rates = [(group.rate_factor, group.weight_decay) for group in settings.parameter_groups(net)]
    assert rates == [(4, 0.05), (1, 0.2)]
    assert adam.rule.sparse


@pytest.mark.slow
def test_a_language_model_gets_the_same_weights_on_any_number_of_threads(tmp_path):
    words = np.random.default_rng(0).zipf(1.3, (600, 12)) % 900
    (tmp_path / "text.txt").write_text(
        "".join(" ".join(f"w{word}" for word in line) + "\n" for line in words)
    )
    command = [sys.executable, "-m", "nncore", "lm", "train", "text.txt", "--backend", "numba", "-q"]
    command += ["--optimiser", "sparse-muon", "--batch-size", "512", "--max-steps", "8"]
    for threads in "1", "3":
        subprocess.run([*command, "--threads", threads, "-o", threads], cwd=tmp_path, check=True)
    assert (tmp_path / "1").read_bytes() == (tmp_path / "3").read_bytes()
