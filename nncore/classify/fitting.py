"""Fits a classifier's net to examples that stay on the backend."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nncore import training
from nncore.autograd import Tensor
from nncore.classify.batches import Inputs
from nncore.classify.network import Batch, ClassifierNet
from nncore.classify.objective import Objective
from nncore.classify.sampled_objective import SampledObjective
from nncore.classify.settings import NetSettings
from nncore.labels.label_sets import rare_label_boosts
from nncore.labels.tasks import Task
from nncore.nn.training_step import Step
from nncore.text.ragged import Ragged
from nncore.training import History, ProgressCallback
from nncore_spec import Array, Bags, Operand

SCORING_ROWS, SCORES_AT_ONCE = 512, 1 << 21


class Fitting:
    """A net, with the labels and inputs of all examples. Methods take (n,) indices of the examples to use."""

    def __init__(
        self,
        net: ClassifierNet,
        labels: Ragged,
        class_weights: NDArray[np.float64],
        task: Task,
        settings: NetSettings,
    ) -> None:
        self.net, self._labels, self._ops = net, labels, net.output_bias.backend
        self._column_dropout = settings.column_dropout
        most_rows = max(SCORING_ROWS, settings.batch_size)
        boosts = rare_label_boosts(np.bincount(labels.ids, minlength=len(class_weights)), settings.rare_boost)
        self._objective = Objective(
            self._ops, labels, class_weights, task, settings.loss, most_rows, boosts=boosts
        )
        self._sampled = None
        if settings.negatives:
            self._sampled = SampledObjective(self._ops, labels, class_weights * boosts, settings)

    def read(
        self, levels: Sequence[Bags], numbers: NDArray[np.float32] | None, blank: NDArray[np.float32] | None
    ) -> None:
        """Take the inputs, as `Inputs` does. Call it before fitting or scoring.

        `blank` is the start of a row of numbers whose columns are all missing, if some examples get that.
        """
        self._inputs, self._blank = Inputs(self._ops, levels, numbers), None
        if blank is not None and numbers is not None:
            rest = (0, 0), (0, numbers.shape[1] - blank.shape[1])  # Sums of pretrained vectors stay.
            is_column = np.ones(blank.shape, np.int64)
            self._blank = [self._ops.from_numpy(np.pad(row, rest)) for row in (blank, is_column)]
        self._arrays: list[NDArray[Any]] = [array for bags in levels for array in bags]
        self._arrays += [*self._labels.arrays, *([] if numbers is None else [numbers])]

    def start_from_priors(self, examples: NDArray[np.int64]) -> None:
        """Set the output's bias by how common each label is, which saves the first few hundred steps."""
        bias = self.net.output_bias
        self._ops.assign(bias.array, bias.like(self._objective.constant_scores(examples)).array)

    def fit(
        self,
        examples: NDArray[np.int64],
        settings: NetSettings,
        validate: Callable[[], float] | None = None,
        progress: ProgressCallback | bool = False,
        pretrained: bool = False,
    ) -> History:
        indices, capacity = self._ops.from_numpy(examples), cache(self._inputs.usual_capacity)

        def loss(batch: Array, step: Step) -> Tensor:
            chosen = self._ops.gather(indices, batch)
            inputs = self._inputs.select(chosen, capacity(batch.shape[0]))
            if self._blank is not None:
                draws = self._ops.uniform((batch.shape[0], 1), step.clock, step.new_stream(), step.first_row)
                inputs = self._blanked(inputs, self._ops.less(draws, self._column_dropout))
            if self._sampled is None or self.net.output is None:
                return self._objective(self.net(inputs), chosen)
            return self._sampled(self.net.before_output(inputs), self.net.output, chosen, step)

        data = [examples, *self._arrays]
        return training.fit(self.net, loss, len(examples), settings, validate, progress, data, pretrained)

    def loss_on(self, examples: NDArray[np.int64]) -> float:
        """The mean loss, without dropout. That of the texts alone counts by its share of training."""
        total = 0.0
        for chunk, batch in self.batches(examples):
            views = [(1.0, batch)]
            if self._blank is not None:
                views = [(1 - self._column_dropout, batch), (self._column_dropout, self._blanked(batch, 1))]
            for share, view in views:
                loss = self._objective(self.net(view).detach(), self._ops.from_numpy(chunk))
                total += share * len(chunk) * loss.item()
        return total / len(examples)

    def scores(self, examples: NDArray[np.int64]) -> NDArray[np.float32]:
        """(examples, units), without dropout."""
        return np.concatenate([self.net(batch).numpy() for _, batch in self.batches(examples)])

    def batches(self, examples: NDArray[np.int64]) -> Iterator[tuple[NDArray[np.int64], Batch]]:
        """Chunks of the examples, with their inputs."""
        rows = min(SCORING_ROWS, 1 + SCORES_AT_ONCE // self.net.output_bias.shape[0])
        for start in range(0, len(examples), rows):
            chunk = examples[start : start + rows]
            yield chunk, self._inputs.exactly(chunk)

    def _blanked(self, batch: Batch, is_chosen: Operand) -> Batch:
        """The batch with all columns missing in the examples where the (examples, 1) `is_chosen` is 1."""
        assert self._blank is not None
        ops, (blank, is_column) = self._ops, self._blank
        return batch._replace(numbers=ops.where(ops.multiply(is_column, is_chosen), blank, batch.numbers))
