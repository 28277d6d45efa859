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
from nncore_backends.numba.ops.base import KernelOps, empty, empty_like, tasks_for, writable
from nncore_backends.numba.ops.embeddings import weighted_sum
from nncore_backends.numba.ops.reductions import dot
from nncore_spec import Array, Bags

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


@kernel
def learn_from_bags(
    task: int,
    tasks: int,
    mistakes: Array,
    table: Array,
    bias: Array,
    bags: Bags,
    targets: Array,
    rates: Array,
    order: Array,
    longest: int,
    learns_bias: int,
    scores: Array,
) -> None:
    """One task does it all, since the units' weights for a feature share cache lines."""
    for unit in range(len(bias)):
        mistakes[unit] = 0
    for i in range(len(order)):
        row, upcoming = order[i], order[min(i + EXAMPLES_AHEAD, len(order) - 1)]
        fetch(bags.ids, bags.offsets[upcoming], lanes(bags.ids))
        fetch(bags.weights, bags.offsets[upcoming], lanes(bags.ids))
        fetch(targets[upcoming], 0, len(bias))
        first = bags.offsets[row]
        ids, values = bags.ids[first:], bags.weights[first : bags.offsets[row + 1]][:longest]
        weighted_sum(scores, table, ids, values, True)
        for unit in range(len(bias)):
            should_fire = targets[row, unit] != 0
            if (scores[unit] + bias[unit] > 0) != should_fire:
                change = rates[row] if should_fire else -rates[row]
                for entry in range(len(values)):
                    table[ids[entry], unit] += values[entry] * change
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

    def perceptron_bag_pass(
        self,
        table: Array,
        bias: Array,
        ids: Array,
        weights: Array,
        offsets: Array,
        targets: Array,
        rates: Array,
        order: Array,
        longest: int,
        learns_bias: bool = True,
    ) -> Array:
        for indices, limit in (order, len(rates)), (ids, len(table)), (offsets, len(ids) + 1):
            self._require_range(indices, limit)
        mistakes = empty(bias.shape, np.int64)
        arrays = mistakes, writable(table), writable(bias), Bags(ids, weights, offsets), targets, rates, order
        launch(learn_from_bags, 1, *arrays, int(longest), int(learns_bias), empty_like(bias))
        return mistakes
