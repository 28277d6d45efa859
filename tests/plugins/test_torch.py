import pytest

from nncore.conformance import conform
from nncore_spec import BackendUnavailableError

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def _needs_torch():
    pytest.importorskip("torch")


def test_torchs_own_code_agrees_with_the_definitions(plugin_backend):
    report = conform(plugin_backend("torch"))
    assert report.failures == []
    native = {tally.op for tally in report.tallies() if tally.implementation == "native" and tally.passed}
    assert {"softmax", "cross_entropy", "layer_norm", "adamw_step"} <= native


@pytest.mark.parametrize("device", ["abacus", "cuda:99"])
def test_a_device_that_cannot_be_used_is_named_with_the_fix(plugin_backend, monkeypatch, device):
    monkeypatch.setenv("NNCORE_TORCH_DEVICE", device)
    with pytest.raises(BackendUnavailableError, match=f"{device}.*set NNCORE_TORCH_DEVICE"):
        plugin_backend("torch")
