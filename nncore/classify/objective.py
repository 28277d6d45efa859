"""The loss of a batch of scores, for each task and with class weights."""

import numpy as np
from numpy.typing import NDArray

from nncore.autograd import Tensor
from nncore.labels.tasks import Loss, Task
from nncore.text.ragged import Ragged
from nncore_spec import Array, Backend, DType


def units_for(task: Task, labels: int) -> int:
    """A binary task has one score, that of the second label. Others have one for each label."""
    return 1 if task == "binary" else labels


def unit_losses(scores: Tensor, targets: Tensor, loss: Loss) -> Tensor:
    """The loss of each score z. Its target y is 1, or else −1 for the hinge and 0 for the other losses.

    - `hinge` is m²/2 for a shortfall m = 1 − yz between 0 and 1, is 0 below that, and m − ½ above.
    - `cross-entropy` is that of a sigmoid.
    - `perceptron` counts the units that are wrong, and its gradient is the perceptron's update.
    """
    if loss == "cross-entropy":
        return scores.apply("binary_cross_entropy", scores, targets)
    if loss == "hinge":
        shortfall = 1 - scores * targets
        # The loss is the maximum over s in [0, 1] of (shortfall − s/2)·s, so s needs no gradient.
        clipped = shortfall.detach().activate("relu").activate("hard-tanh")
        return (shortfall - clipped * 0.5) * clipped
    ops = scores.backend
    fires = ops.activate_backward(ops.full(scores.shape, 1, scores.dtype), scores.array, "relu")  # 1 above 0.
    error = Tensor.wrap(ops, fires) - targets
    return error * (error + (scores - scores.detach()))


class Objective:
    """Keeps the labels of all examples on the backend, and gives the loss of their scores.

    That is the sum of `unit_losses`, or with `cross-entropy` in a multi-class task, that of a softmax.
    A class weight multiplies the loss of the class's examples, or in a multi-label task that of its unit.
    A label's factor in `boosts` multiplies only the loss of its unit, where the label is true.
    """

    def __init__(
        self,
        ops: Backend,
        labels: Ragged,
        class_weights: NDArray[np.float64],
        task: Task,
        loss: Loss,
        most_rows: int,
        dtype: DType = "float32",
        boosts: NDArray[np.float64] | float = 1.0,
    ) -> None:
        self._ops, self._task, self._loss, self._labels = ops, task, loss, labels
        self._classes, self._units = len(class_weights), units_for(task, len(class_weights))
        self._dtype: DType = dtype
        self._row_starts = ops.from_numpy(np.arange(most_rows)[:, None] * self._units)
        self._absent = -1 if loss == "hinge" else 0

        def by_entry(values: NDArray[np.generic], kind: DType) -> Array:
            return ops.from_numpy(np.concatenate([[0], values]).astype(kind), copy=False)

        # Each label of each example is an entry, from 1 up. Entry 0 has no effect, so that it can pad.
        is_binary, most = task == "binary", max(1, labels.sizes.max())
        self._unit_of_entry = by_entry(labels.ids * (not is_binary), "int64")
        increments = (labels.ids if is_binary else np.ones(len(labels.ids))) * (1 - self._absent)
        self._increments = by_entry(increments, dtype)
        ones, both = np.ones_like(class_weights), class_weights * boosts
        if task == "multi-label":
            factors = ones, both
        else:  # A softmax, like a binary task, has one loss for each example.
            factors = (both, ones) if is_binary or loss == "cross-entropy" else (class_weights, ones * boosts)
        self._extra_for_example, self._extra_for_unit = (
            by_entry(weights[labels.ids] - 1, dtype) if (weights != 1).any() else None for weights in factors
        )
        self._starts, self._sizes = ops.from_numpy(labels.offsets[:, None]), ops.from_numpy(labels.sizes)
        self._label_offsets = ops.from_numpy(np.arange(1, most + 1))
        self._masks = ops.from_numpy(np.tri(most + 1, most, -1, np.int64))

    def constant_scores(self, examples: NDArray[np.int64]) -> NDArray[np.float64]:
        """(units,): the constant scores with the lowest loss on these examples."""
        counts = np.bincount(self._labels.take(examples).ids, minlength=self._classes)[-self._units :]
        shares = (counts + 0.5) / (len(examples) + 1)
        if self._loss != "cross-entropy":
            return 2 * shares - 1 if self._loss == "hinge" else np.zeros(self._units)
        return np.log(shares if self._task == "multi-class" else shares / (1 - shares))

    def __call__(self, scores: Tensor, examples: Array) -> Tensor:
        """The mean loss of the (batch, units) scores of the examples with these (batch,) indices."""
        return self.losses(scores, examples).sum() / scores.shape[0]

    def losses(self, scores: Tensor, examples: Array) -> Tensor:
        """(batch, units), or (batch, 1) for a softmax. Each row adds up to its example's loss."""
        ops, count, entries = self._ops, scores.shape[0], self._entries(examples)
        if self._loss == "cross-entropy" and self._task == "multi-class":
            classes = Tensor.wrap(ops, ops.reshape(ops.gather(self._unit_of_entry, entries), (count,)))
            losses = scores.apply("cross_entropy", scores, classes).reshape(count, 1)
        else:
            losses = unit_losses(scores, self._by_unit(entries, self._absent, self._increments), self._loss)
        if self._extra_for_unit is not None:
            losses = losses * self._by_unit(entries, 1, self._extra_for_unit)
        if self._extra_for_example is not None:
            losses = losses * (Tensor.wrap(ops, ops.gather(self._extra_for_example, entries)) + 1)
        return losses

    def _entries(self, examples: Array) -> Array:
        """(batch, most labels of an example): the indices of each example's entries, padded with 0."""
        ops = self._ops
        entries = ops.add(ops.gather(self._starts, examples), self._label_offsets)
        if self._task != "multi-label":
            return entries
        return ops.multiply(entries, ops.gather(self._masks, ops.gather(self._sizes, examples)))

    def _by_unit(self, entries: Array, base: float, increments: Array) -> Tensor:
        """An (examples, units) matrix that holds `base`, plus each entry's increment at its label."""
        ops, (count, most) = self._ops, entries.shape
        matrix, flat = ops.full((count * self._units,), base, self._dtype), (count * most,)
        places = ops.add(ops.gather(self._unit_of_entry, entries), ops.slice(self._row_starts, 0, 0, count))
        ops.scatter_add(matrix, ops.reshape(places, flat), ops.reshape(ops.gather(increments, entries), flat))
        return Tensor.wrap(ops, ops.reshape(matrix, (count, self._units)))
