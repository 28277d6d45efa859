"""Turns scores into probabilities that mean what they say, and fits the multi-label threshold."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from nncore.classify.ragged import Ragged
from nncore.classify.settings import Loss, Task
from nncore.settings import Settings, setting

Floats: TypeAlias = NDArray[np.float64]
Derivatives: TypeAlias = tuple[float, Floats, Floats]
"""A function's value, gradient and Hessian."""

USUAL_SCALES = {"cross-entropy": 1.0, "hinge": 3.0, "perceptron": 3.0}
SMALLEST_SCALE, LARGEST = 1e-6, 1e6
FEWEST_FOR_THRESHOLD, LOWEST_THRESHOLD = 20, 0.01
NEWTON_STEPS, HALVINGS, NEGLIGIBLE = 50, 30, 1e-3


@dataclass(frozen=True, kw_only=True)
class Calibration(Settings):
    """The probabilities are the softmax, or the sigmoid, of scale·score + shift."""

    scale: float = setting(1.0, "The inverse of the temperature.", at_least=SMALLEST_SCALE, at_most=LARGEST)
    shift: float = setting(0.0, "A softmax ignores it.", at_least=-LARGEST, at_most=LARGEST)
    threshold: float = setting(
        0.5, "The least probability of a multi-label prediction.", at_least=0, at_most=1
    )

    @classmethod
    def usual(cls, loss: Loss) -> Self:
        """What to assume with no held-out examples."""
        return cls(scale=USUAL_SCALES[loss])

    def fitted(self, scores: NDArray[np.floating], labels: Ragged, task: Task, class_weights: Floats) -> Self:
        """The likeliest calibration for these (examples, units) scores.

        This one acts as a weak prior, which keeps the scale finite when no example is wrong. Examples count
        by their class's weight, or calibration would undo what the weights did.
        """
        z = scores.astype(np.float64)
        weights = np.ones(len(z)) if task == "multi-label" else class_weights[labels.ids]
        if task == "multi-class":
            likelihood = _softmax_loss(z, labels.ids, weights)
        else:
            targets = np.zeros((len(z), len(class_weights)))
            targets[labels.spread(np.arange(len(z))), labels.ids] = 1
            likelihood = _sigmoid_loss(z, targets[:, -z.shape[1] :], weights)
        scale, shift = _most_probable(likelihood, np.array([self.scale, self.shift]), self.scale**-2)
        fitted = replace(self, scale=np.clip(scale, SMALLEST_SCALE, LARGEST), shift=shift)
        if task != "multi-label" or len(z) < FEWEST_FOR_THRESHOLD:
            return fitted
        return replace(fitted, threshold=best_threshold(_sigmoid(fitted.scale * z + shift), targets))


def best_threshold(probabilities: Floats, targets: Floats) -> float:
    """The threshold with the highest micro F1, halfway between the two probabilities that it parts.

    >>> best_threshold(np.array([0.9, 0.5, 0.25, 0.1]), np.array([1, 1, 0, 0]))
    0.375
    """
    plausible = probabilities > LOWEST_THRESHOLD
    values, groups = np.unique(-probabilities[plausible], return_inverse=True)
    hits, predicted = np.bincount(groups, targets[plausible]).cumsum(), np.bincount(groups).cumsum()
    if not hits.any():
        return 0.5
    best = np.argmax(hits / (predicted + targets.sum()))
    return float(np.append(-values, LOWEST_THRESHOLD)[best : best + 2].mean())


def _sigmoid(x: Floats) -> Floats:
    return 0.5 + 0.5 * np.tanh(0.5 * x)


def _softmax_loss(z: Floats, classes: NDArray[np.int64], weights: Floats) -> Callable[[Floats], Derivatives]:
    z = z - z.max(1, keepdims=True)
    own = z[np.arange(len(z)), classes]

    def derivatives(point: Floats) -> Derivatives:
        powers = np.exp(max(point[0], 0) * z)
        total = powers.sum(1)
        mean, mean_square = (powers * z).sum(1) / total, (powers * z * z).sum(1) / total
        value = (weights * (np.log(total) - max(point[0], 0) * own)).sum()
        slope, curve = (weights * (mean - own)).sum(), (weights * (mean_square - mean**2)).sum()
        return value, np.array([slope, 0]), np.diag([curve, 0])

    return derivatives


def _sigmoid_loss(z: Floats, targets: Floats, weights: Floats) -> Callable[[Floats], Derivatives]:
    def total(terms: Floats) -> float:
        return float((terms.sum(1) * weights).sum())

    def derivatives(point: Floats) -> Derivatives:
        logits = point[0] * z + point[1]
        chance = _sigmoid(logits)
        error, curve = chance - targets, chance * (1 - chance)
        value = total(np.maximum(logits, 0) - np.log(np.maximum(chance, 1 - chance)) - targets * logits)
        mixed = total(curve * z)
        hessian = np.array([[total(curve * z * z), mixed], [mixed, total(curve)]])
        return value, np.array([total(error * z), total(error)]), hessian

    return derivatives


def _most_probable(loss: Callable[[Floats], Derivatives], start: Floats, firmness: float) -> Floats:
    """Minimise a convex loss plus firmness·‖point − start‖²/2, by Newton's method with halved steps."""

    def with_prior(point: Floats) -> Derivatives:
        (value, gradient, hessian), away = loss(point), point - start
        return (
            value + firmness * float(away @ away) / 2,
            gradient + firmness * away,
            hessian + firmness * np.eye(2),
        )

    point, (value, gradient, hessian) = start, with_prior(start)
    for _ in range(NEWTON_STEPS):
        step = np.linalg.lstsq(hessian, gradient)[0]
        if step @ gradient < NEGLIGIBLE:
            break
        for halvings in range(HALVINGS):
            trial = point - step / 2**halvings
            if (found := with_prior(trial))[0] < value:
                point, (value, gradient, hessian) = trial, found
                break
        else:
            break
    return point
