import numpy as np
import pytest

import nncore
from nncore.classify.objective import Objective
from nncore.text.ragged import Ragged

LABELS = {
    "binary": [[1], [0], [1], [0]],
    "multi-class": [[2], [0], [1], [2]],
    "multi-label": [[2, 0], [], [1], [2]],
}


def expected(z, targets, loss, task):
    """The loss of each unit and its gradient, from the textbook formulas."""
    sign = 2 * targets - 1
    if loss == "hinge":
        m = 1 - sign * z
        return np.where(m > 1, m - 0.5, np.maximum(m, 0) ** 2 / 2), -sign * np.clip(m, 0, 1)
    if loss == "perceptron":
        return 1.0 * ((z > 0) != targets), (z > 0) - targets
    if task == "multi-class":
        probability = np.exp(z) / np.exp(z).sum(1, keepdims=True)
        return -targets * np.log(probability), probability - targets
    return np.log1p(np.exp(-sign * z)), 1 / (1 + np.exp(-z)) - targets


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("loss", ["hinge", "cross-entropy", "perceptron"])
@pytest.mark.parametrize("task", LABELS)
def test_losses_and_gradients(task, loss, weighted):
    sets, classes, chosen = LABELS[task], 2 if task == "binary" else 3, np.array([3, 0, 1])
    class_weights = np.array([0.5, 2, 3][:classes]) if weighted else np.ones(classes)
    labels = Ragged.of_sizes([label for own in sets for label in own], list(map(len, sets)))
    targets = np.array([[1.0 * (label in sets[row]) for label in range(classes)] for row in chosen])
    weights = (
        np.where(targets, class_weights, 1) if task == "multi-label" else (targets @ class_weights)[:, None]
    )
    targets = targets[:, 1:] if task == "binary" else targets
    z = np.random.default_rng(1).normal(0, 1.5, targets.shape)
    z[1, 0] = 0

    scores = nncore.Tensor(z, requires_grad=True)
    found = Objective(scores.backend, labels, class_weights, task, loss, most_rows=4)(scores, chosen)
    found.backward()
    losses, gradient = expected(z, targets, loss, task)
    assert found.item() == pytest.approx((weights * losses).sum() / 3, rel=1e-5)
    np.testing.assert_allclose(scores.grad, weights * gradient / 3, atol=1e-6)
