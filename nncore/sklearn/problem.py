"""The loss that an estimator minimises, with its samples on the backend."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from nncore.autograd import Tensor
from nncore.classify.batches import Inputs
from nncore.classify.network import ClassifierNet
from nncore.classify.objective import Objective
from nncore.labels.tasks import Loss, Task
from nncore.sklearn.samples import Samples, as_bags
from nncore_spec import Array


class Problem:
    """For a batch: (Σ weight·loss + alpha·Σ‖W‖²/2) / Σ weight, where W is each matrix of the net.

    With `alpha` None the divisor is the batch's size, since a batch of one would cancel its own weight.
    """

    def __init__(
        self,
        net: ClassifierNet,
        samples: Samples,
        class_weights: NDArray[np.float64],
        task: Task,
        loss: Loss,
        alpha: float | None,
    ) -> None:
        self.net, self.ops, self._alpha = net, net.output_bias.backend, alpha
        rows, dtype, most_rows = samples.rows, net.output_bias.dtype, int(samples.copies.sum())
        is_sparse = sparse.issparse(rows)
        self.inputs = Inputs(self.ops, [as_bags(rows)] if is_sparse else [], None if is_sparse else rows)
        if (loss, task) == ("perceptron", "multi-class"):
            task = "multi-label"  # Each unit learns by itself, and only its own class's weight acts on it.
        self._objective = Objective(self.ops, samples.labels, class_weights, task, loss, most_rows, dtype)
        self._weights = None if samples.weights is None else net.output_bias.like(samples.weights[:, None])

    def loss(self, chosen: Array, capacity: Sequence[int]) -> Tensor:
        """The loss of the samples with these (batch,) indices. `capacity` is as in `Inputs.select`."""
        scores = self.net(self.inputs.select(chosen, capacity))
        return self._mean(self._objective.losses(scores, chosen), chosen, self._alpha)

    def validate(self, chosen: NDArray[np.int64]) -> tuple[float, NDArray[np.floating]]:
        """The loss of these samples without the penalty, and their (samples, units) scores."""
        scores, indices = self.net(self.inputs.exactly(chosen)).detach(), self.ops.from_numpy(chosen)
        return self._mean(self._objective.losses(scores, indices), indices, 0).item(), scores.numpy()

    def _mean(self, losses: Tensor, chosen: Array, alpha: float | None) -> Tensor:
        divisor: Tensor | int = losses.shape[0]
        if self._weights is not None:
            weights = self._weights.rows(Tensor.wrap(self.ops, chosen))
            losses, divisor = losses * weights, divisor if alpha is None else weights.sum()
        total = losses.sum()
        if alpha:
            first, *others = ((w * w).sum() for w in self.net.parameters() if len(w.shape) == 2)
            total = total + sum(others, first) * (alpha / 2)
        return total / divisor
