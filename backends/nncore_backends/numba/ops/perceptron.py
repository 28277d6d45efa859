"""The perceptron's learning rule. Units learn independently, so tasks share them out."""

import numpy as np

from nncore_backends.numba.machine.language import (
    fetch,
    kernel,
    lanes,
    load,
    share,
    store,
)
from nncore_backends.numba.machine.tape import launch
from nncore_backends.numba.ops.base import KernelOps, empty, tasks_for, writable
from nncore_backends.numba.ops.reductions import dot
from nncore_spec import Array

EXAMPLES_AHEAD = 4
UNITS_PER_TASK = 16
"""Fewer would have two cores writing to one cache line of the biases."""


@kernel
def learn_online(
    task: int,
    tasks: int,
    mistakes: Array,
    weight: Array,
    bias: Array,
    examples: Array,
    targets: Array,
    rates: Array,
    order: Array,
    learns_bias: int,
) -> None:
    start, stop = share(task, tasks, len(weight), UNITS_PER_TASK)
    for unit in range(start, stop):
        mistakes[unit] = 0
    for i in range(len(order)):
        row = order[i]
        fetch(examples[order[min(i + EXAMPLES_AHEAD, len(order) - 1)]], 0, examples.shape[1])
        x = examples[row]
        for unit in range(start, stop):
            w = weight[unit]
            should_fire = targets[row, unit] != 0
            if (dot(x, w) + bias[unit] > 0) != should_fire:
                change = rates[row] if should_fire else -rates[row]
                for j in range(0, len(x), lanes(x)):
                    store(w, j, load(w, j) + load(x, j) * change)
                if learns_bias:
                    bias[unit] += change
                mistakes[unit] += 1


class PerceptronKernels(KernelOps):
    def perceptron_pass(
        self,
        weight: Array,
        bias: Array,
        examples: Array,
        targets: Array,
        rates: Array,
        order: Array,
        learns_bias: bool = True,
    ) -> Array:
        self._require_range(order, len(examples))
        mistakes = empty(bias.shape, np.int64)
        tasks = tasks_for(weight.size * len(order), len(weight) // UNITS_PER_TASK)
        arrays = mistakes, writable(weight), writable(bias), examples, targets, rates, order
        launch(learn_online, tasks, *arrays, int(learns_bias))
        return mistakes
