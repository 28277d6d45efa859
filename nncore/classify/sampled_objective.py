"""The loss for thousands of labels: a step scores its examples' own labels, and a sample of the others."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from nncore.autograd import Tensor
from nncore.classify import presets
from nncore.classify.batches import Inputs
from nncore.classify.network import LabelRows
from nncore.classify.objective import unit_losses
from nncore.classify.settings import NetSettings
from nncore.nn.training_step import Step
from nncore.text.ragged import Ragged
from nncore.training.sampling import ClassSampler
from nncore_spec import Array, Backend, Bags


class SampledObjective:
    """Negative sampling, with one sample for the whole batch. A common label is sampled more often.

    `weights` are (labels,) factors for the loss of each label where it is true.
    """

    def __init__(
        self, ops: Backend, labels: Ragged, weights: NDArray[np.float64], settings: NetSettings
    ) -> None:
        self._ops, self._loss = ops, settings.loss
        self._labels = Inputs(
            ops, [Bags(labels.ids, weights[labels.ids].astype(np.float32), labels.offsets)], None
        )
        counts = np.bincount(labels.ids, minlength=len(weights)) + 1.0
        self._sampler = ClassSampler(ops, counts**presets.SAMPLING_POWER, settings.negatives)
        self._capacity = cache(self._labels.usual_capacity)

    def __call__(self, hidden: Tensor, output: LabelRows, examples: Array, step: Step) -> Tensor:
        """The mean loss of the examples with these (batch,) indices and (batch, width) hidden vectors."""
        ops, batch = self._ops, examples.shape[0]
        own, samples = (
            self._labels.select(examples, self._capacity(batch)).bags,
            self._sampler.draw(step).array,
        )
        assert own is not None

        # The columns are all the batch's true labels, of which each example counts its own, and the samples.
        entries = own.ids.shape[0]
        places, ones = ops.arange(entries), ops.full((entries,), 1)
        of_own = ops.embedding_bag(self._matches(places, places), places, own.weights, own.offsets)
        is_true = ops.embedding_bag(self._matches(own.ids, samples), places, ones, own.offsets)
        weights = ops.concatenate([of_own, ops.subtract(1, is_true)], 1)
        absent = -1 if self._loss == "hinge" else 0
        targets = ops.concatenate([ops.full(of_own.shape, 1), ops.full(is_true.shape, absent)], 1)

        scores = output(hidden, ops.concatenate([own.ids, samples], 0))
        losses = unit_losses(scores, Tensor.wrap(ops, targets), self._loss) * Tensor.wrap(ops, weights)
        mean: Tensor = losses.sum() / batch
        return mean

    def _matches(self, rows: Array, columns: Array) -> Array:
        ops = self._ops
        return ops.cast(ops.equal(ops.reshape(rows, (rows.shape[0], 1)), columns), "float32")
