"""Maps scores to calibrated probabilities, and fits the multi-label threshold."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from nncore.labels.tasks import Loss, Task
from nncore.settings import Settings, setting
from nncore.text.ragged import Ragged
from nncore_spec import Array, Backend

Floats: TypeAlias = NDArray[np.float64]
Derivatives: TypeAlias = tuple[float, Floats, Floats]
"""A function's value, gradient and Hessian."""

SMALLEST_SCALE, LARGEST = 1e-6, 1e6
KNEE = -0.8
"""The hinge loss crowds the scores of absent labels near −1, so the odds fall faster below this score."""
MULTI_LABEL_KNEE = -0.5
"""With a lower one, a multi-label model is too sure of its top labels."""
FEWEST_FOR_THRESHOLD = 20
BINS = 4096
NEWTON_STEPS, HALVINGS, NEWTON_TOLERANCE = 50, 30, 1e-3


@dataclass(frozen=True, kw_only=True)
class Calibration(Settings):
    """The probabilities are the softmax, or the sigmoid, of scale·z + shift − bend·max(0, knee − z)."""

    scale: float = setting(1.0, "The inverse of the temperature.", at_least=SMALLEST_SCALE, at_most=LARGEST)
    shift: float = setting(0.0, "It is 0 for a softmax.", at_least=-LARGEST, at_most=LARGEST)
    bend: float = setting(0.0, "It is 0 in a binary task.", at_least=0, at_most=LARGEST)
    knee: float = setting(KNEE, "The score below which the bend acts.", at_least=-LARGEST, at_most=LARGEST)
    threshold: float = setting(
        0.5, "The least probability of a multi-label prediction.", at_least=0, at_most=1
    )

    @classmethod
    def prior(cls, loss: Loss, task: Task) -> Self:
        """What to assume with no held-out examples."""
        scale = 1.0 if loss == "cross-entropy" else 1.5 if task == "binary" else 3.0
        return cls(scale=scale, knee=MULTI_LABEL_KNEE if (loss, task) == ("hinge", "multi-label") else KNEE)

    def logits(self, ops: Backend, scores: Array) -> Array:
        """Apply the formula to each score. It keeps their order."""
        logits = ops.multiply(scores, self.scale)
        if self.shift:
            ops.accumulate(logits, self.shift)
        if self.bend:
            ops.accumulate(
                logits, ops.multiply(ops.activate(ops.subtract(self.knee, scores), "relu"), -self.bend)
            )
        return logits

    def fitted(
        self,
        scores: NDArray[np.floating],
        labels: Ragged,
        task: Task,
        class_weights: Floats,
        shifts: bool = True,
    ) -> Self:
        """The likeliest calibration for these (examples, units) scores.

        This one acts as a weak prior, which keeps the scale finite when no example is wrong. Examples count
        by their class's weight, or calibration would undo what the weights did. Without `shifts`, the
        shift of a binary task stays 0, so that no decision changes.
        """
        z = scores.astype(np.float64)
        if task == "multi-class":
            return self._with_fitted_fields(
                z, ["scale", "bend"], partial(_softmax_loss, labels.ids, class_weights[labels.ids])
            )
        if task == "binary":
            loss = partial(_sigmoid_loss, labels.ids, class_weights[labels.ids])
            return self._with_fitted_fields(z[:, 0], ["scale", "shift"] if shifts else ["scale"], loss)

        z, targets, counts = _binned(z.ravel(), labels.indicators(z.shape[1]).ravel())
        names = ["scale", "shift", "bend"]
        fitted = self._with_fitted_fields(z, names, partial(_sigmoid_loss, targets, counts))
        if len(scores) < FEWEST_FOR_THRESHOLD:
            return fitted
        probabilities = _sigmoid(fitted._point(names) @ self._terms(z, names))
        return replace(fitted, threshold=best_threshold(probabilities, targets * counts, counts))

    def rescaled(self, factor: float) -> Self:
        """The calibration that gives the same probabilities once all scores have grown by `factor`."""
        scale = max(self.scale / factor, SMALLEST_SCALE)
        return replace(self, scale=scale, bend=self.bend / factor, knee=self.knee * factor)

    def _point(self, names: list[str]) -> Floats:
        return np.array([getattr(self, name) for name in names])

    def _terms(self, z: Floats, names: list[str]) -> Floats:
        """What the formula multiplies each named field by, stacked along a new first axis."""
        terms = {"scale": z, "shift": np.ones_like(z), "bend": np.minimum(z - self.knee, 0)}
        return np.stack([terms[name] for name in names])

    def _with_fitted_fields(
        self, z: Floats, names: list[str], loss: Callable[[Floats, Floats], Derivatives]
    ) -> Self:
        """This calibration with the named fields set to minimise `loss(terms, point)`."""
        point = _newton_minimum(partial(loss, self._terms(z, names)), self._point(names), self.scale**-2)
        found = dict(zip(names, point.clip(-LARGEST, LARGEST), strict=True))
        if "bend" in found and min(found["bend"], found["scale"]) < 0:  # It might not keep the scores' order.
            return self._with_fitted_fields(z, names[:-1], loss)
        return replace(self, **found | {"scale": max(found["scale"], SMALLEST_SCALE)})


def _binned(scores: Floats, is_true: NDArray[np.bool_]) -> tuple[Floats, Floats, Floats]:
    """A histogram of (n,) scores: each filled bin's mean score, share of true labels, and count."""
    bins = ((scores - scores.min()) * (BINS / (np.ptp(scores) or 1))).astype(np.int64)
    counts = np.bincount(bins).astype(np.float64)
    used = counts > 0
    return (
        np.bincount(bins, scores)[used] / counts[used],
        np.bincount(bins, is_true)[used] / counts[used],
        counts[used],
    )


def best_threshold(probabilities: Floats, true: Floats, counts: Floats) -> float:
    """The threshold with the highest micro F1, halfway between two neighbouring probabilities.

    The arrays are (bins,), in rising order. Each probability was given `counts` times, and `true` were right.

    >>> best_threshold(np.array([0.1, 0.25, 0.5, 0.9]), np.array([1, 0, 2, 1]), np.array([50, 9, 3, 1]))
    0.375
    """
    if not true.any():
        return 0.5
    hits, predicted = true[::-1].cumsum()[::-1], counts[::-1].cumsum()[::-1]
    best = int(np.argmax(hits / (predicted + true.sum())))
    return float(np.append(0, probabilities)[best : best + 2].mean())


def _sigmoid(x: Floats) -> Floats:
    return 0.5 + 0.5 * np.tanh(0.5 * x)


def _softmax_loss(classes: NDArray[np.int64], weights: Floats, terms: Floats, point: Floats) -> Derivatives:
    """The cross-entropy of the logits point·terms, for (fields, examples, labels) terms."""
    rows, logits = np.arange(len(classes)), np.einsum("f,fel->el", point, terms)
    logits -= logits.max(1, keepdims=True)
    powers = np.exp(logits)
    total = powers.sum(1)
    weighted = terms * (powers * (weights / total)[:, None])
    sums = weighted.sum(2)
    hessian = np.einsum("fel,gel->fg", weighted, terms) - np.einsum("fe,ge->fg", sums / weights, sums)
    value = float((weights * (np.log(total) - logits[rows, classes])).sum())
    return value, (sums - weights * terms[:, rows, classes]).sum(1), hessian


def _sigmoid_loss(targets: NDArray[Any], weights: Floats, terms: Floats, point: Floats) -> Derivatives:
    """The cross-entropy of the logits point·terms, for (fields, examples) terms."""
    logits = np.einsum("f,fe->e", point, terms)
    p = _sigmoid(logits)
    value = float((weights * (np.logaddexp(0, logits) - targets * logits)).sum())
    hessian = np.einsum("fe,ge->fg", terms * (weights * p * (1 - p)), terms)
    return value, (terms * (weights * (p - targets))).sum(1), hessian


def _newton_minimum(loss: Callable[[Floats], Derivatives], start: Floats, prior_weight: float) -> Floats:
    """Minimise a convex loss plus prior_weight·‖point − start‖²/2, by Newton's method with halved steps."""

    def with_prior(point: Floats) -> Derivatives:
        (value, gradient, hessian), away = loss(point), point - start
        return (
            value + prior_weight * float(away @ away) / 2,
            gradient + prior_weight * away,
            hessian + prior_weight * np.eye(len(start)),
        )

    point, (value, gradient, hessian) = start, with_prior(start)
    for _ in range(NEWTON_STEPS):
        step = np.linalg.lstsq(hessian, gradient)[0]
        if step @ gradient < NEWTON_TOLERANCE:
            break
        for halvings in range(HALVINGS):
            trial = point - step / 2**halvings
            if (found := with_prior(trial))[0] < value:
                point, (value, gradient, hessian) = trial, found
                break
        else:
            break
    return point
