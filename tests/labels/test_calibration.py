import numpy as np
import pytest

from nncore.labels.calibration import Calibration
from nncore.text.ragged import Ragged

USUAL = Calibration.prior("hinge", "multi-class")


def from_matrix(targets):
    return Ragged.of_sizes(targets.nonzero()[1], targets.sum(1))


@pytest.mark.parametrize("scale", [0.1, 8])
def test_a_softmax_s_temperature_is_recovered(scale):
    random = np.random.default_rng(0)
    logits = random.normal(0, 2, (4000, 5))
    classes = (logits + random.gumbel(size=logits.shape)).argmax(1)
    fitted = USUAL.fitted(
        logits / scale, from_matrix(np.eye(5, dtype=int)[classes]), "multi-class", np.ones(5)
    )
    assert fitted.scale == pytest.approx(scale, rel=0.05)


def test_a_sigmoid_s_scale_shift_and_best_threshold_are_recovered():
    random = np.random.default_rng(0)
    scores = random.normal(size=(3000, 6))
    probability = 1 / (1 + np.exp(3 - 1.5 * scores))
    targets = random.random(scores.shape) < probability
    fitted = USUAL.fitted(scores, from_matrix(targets), "multi-label", np.ones(6))
    assert (fitted.scale, fitted.shift) == pytest.approx((1.5, -3), rel=0.05)
    # For calibrated probabilities the best threshold is half of the best F1.
    predicted = probability > fitted.threshold
    f1 = 2 * (predicted & targets).sum() / (predicted.sum() + targets.sum())
    assert fitted.threshold == pytest.approx(f1 / 2, abs=0.05)


def test_scores_that_are_never_wrong_or_always_wrong_keep_a_finite_positive_scale():
    targets = np.eye(3, dtype=int)[np.arange(90) % 3]
    right, wrong = (
        USUAL.fitted(s * targets, from_matrix(targets), "multi-class", np.ones(3)) for s in (1.0, -1.0)
    )
    assert USUAL.scale < right.scale < 10
    assert 0 < wrong.scale < 0.1
