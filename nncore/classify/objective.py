"""The loss of a batch of scores, for each task and with class weights."""

import numpy as np
from numpy.typing import NDArray

from nncore.autograd import Tensor
from nncore.classify.ragged import Ragged
from nncore.classify.settings import Loss, Task
from nncore_spec import Array, Backend


def units_for(task: Task, labels: int) -> int:
    """A binary task has one score, which speaks for the second label. Others have one for each label."""
    return 1 if task == "binary" else labels


class Objective:
    """Keeps the labels of all examples on the backend. With y = ±1 for each unit, and z its score:

    - `hinge` is m²/2 for a shortfall m = 1 − yz between 0 and 1, is 0 below that, and m − ½ above.
    - `cross-entropy` is that of a softmax in a multi-class task, and otherwise of a sigmoid for each unit.
    - `perceptron` counts the units that are wrong, and its gradient is the perceptron's update.

    A class weight multiplies the loss of the class's examples, or in a multi-label task that of its unit.
    """

    def __init__(
        self,
        ops: Backend,
        labels: Ragged,
        class_weights: NDArray[np.float64],
        task: Task,
        loss: Loss,
        most_rows: int,
    ) -> None:
        self._ops, self._task, self._loss, self._labels = ops, task, loss, labels
        self._classes, self._units = len(class_weights), units_for(task, len(class_weights))
        self._row_starts = ops.from_numpy(np.arange(most_rows)[:, None] * self._units)
        self._absent = -1 if loss == "hinge" else 0
        is_binary = task == "binary"
        self._places = self._padded(labels.ids * (not is_binary))
        rises = (labels.ids if is_binary else np.ones(len(labels.ids))) * (1 - self._absent)
        self._rises = self._padded(rises.astype(np.float32))
        self._extra_weights = None
        if (class_weights != 1).any():
            self._extra_weights = self._padded((class_weights[labels.ids] - 1).astype(np.float32))

    def constant_scores(self, examples: NDArray[np.int64]) -> NDArray[np.float64]:
        """The scores that suit these examples best with no look at their inputs."""
        counts = np.bincount(self._labels.take(examples).ids, minlength=self._classes)[-self._units :]
        shares = (counts + 0.5) / (len(examples) + 1)
        if self._loss != "cross-entropy":
            return 2 * shares - 1 if self._loss == "hinge" else np.zeros(self._units)
        return np.log(shares if self._task == "multi-class" else shares / (1 - shares))

    def __call__(self, scores: Tensor, examples: Array) -> Tensor:
        """The mean over the examples, whose numbers are in a backend array."""
        ops, count = self._ops, scores.shape[0]
        if self._loss == "cross-entropy" and self._task == "multi-class":
            classes = Tensor.wrap(ops, ops.reshape(ops.gather(self._places, examples), (count,)))
            losses = scores.apply("cross_entropy", scores, classes).reshape(count, 1)
        else:
            losses = self._unit_losses(scores, self._by_unit(examples, self._absent, self._rises))
        if self._extra_weights is None:
            return losses.sum() / count
        if self._task == "multi-label":
            return (losses * self._by_unit(examples, 1, self._extra_weights)).sum() / count
        return (losses * (Tensor.wrap(ops, ops.gather(self._extra_weights, examples)) + 1)).sum() / count

    def _unit_losses(self, scores: Tensor, targets: Tensor) -> Tensor:
        if self._loss == "cross-entropy":
            return scores.apply("binary_cross_entropy", scores, targets)
        if self._loss == "hinge":
            shortfall = 1 - scores * targets
            # The product below is largest at this very slope, so no gradient need flow through it.
            slope = shortfall.detach().activate("relu").activate("hard-tanh")
            return (shortfall - slope * 0.5) * slope
        ops = self._ops
        fires = ops.activate_backward(ops.full(scores.shape, 1), scores.array, "relu")  # 1 above 0, else 0.
        error = Tensor.wrap(ops, fires) - targets
        return error * (error + (scores - scores.detach()))

    def _by_unit(self, examples: Array, base: float, rises: Array) -> Tensor:
        """An (examples, units) matrix that holds `base`, plus the rises at each example's labels."""
        ops, count = self._ops, examples.shape[0]
        matrix, entries = ops.full((count * self._units,), base), (count * rises.shape[1],)
        places = ops.add(ops.gather(self._places, examples), ops.slice(self._row_starts, 0, 0, count))
        ops.scatter_add(
            matrix, ops.reshape(places, entries), ops.reshape(ops.gather(rises, examples), entries)
        )
        return Tensor.wrap(ops, ops.reshape(matrix, (count, self._units)))

    def _padded(self, values: NDArray[np.generic]) -> Array:
        """From a value for each label of each example, a matrix with a row for each example."""
        labels = self._labels
        matrix = np.zeros((len(labels), max(1, labels.sizes.max())), values.dtype)
        matrix[labels.spread(np.arange(len(labels))), labels.positions()] = values
        return self._ops.from_numpy(matrix, copy=False)
