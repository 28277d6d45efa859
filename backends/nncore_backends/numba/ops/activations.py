"""Activations, softmax, and dropout with its random numbers."""

import math
from typing import get_args

import numpy as np

from nncore_backends.numba.machine.language import (
    Vector,
    convert,
    halves,
    inline,
    join,
    kernel,
    lane_max,
    lane_numbers,
    lane_sum,
    lanes,
    load,
    routine,
    select,
    share_range,
    splat,
    store,
)
from nncore_backends.numba.machine.tape import launch
from nncore_backends.numba.ops.base import KernelOps, empty, empty_like, flat, tasks_for
from nncore_backends.numba.ops.functions import EXP_COST, exp_negative, maximum, minimum, sigmoid, tanh
from nncore_backends.numba.ops.reductions import SUMMED_AT_ONCE
from nncore_spec import Activation, Array, Mask, Shape
from nncore_spec.random import UNIFORM_BITS, WORD, keys, uniform_integer

CODES = {name: code for code, name in enumerate(get_args(Activation))}
SIGMOID, TANH, HARD_TANH, RELU = (CODES[name] for name in ("sigmoid", "tanh", "hard-tanh", "relu"))
SOFTMAX, LOG_SOFTMAX, LOGSUMEXP = range(3)


@inline
def activated(x: Vector, activation: int) -> Vector:
    if activation == SIGMOID:
        return sigmoid(x)
    if activation == TANH:
        return tanh(x)
    if activation == HARD_TANH:
        return minimum(maximum(x, -1.0), 1.0)
    if activation == RELU:
        return maximum(x, 0.0)
    return x


@kernel
def activate_all(task: int, tasks: int, out: Array, x: Array, activation: int) -> None:
    for j in share_range(task, tasks, len(x), lanes(x)):
        store(out, j, activated(load(x, j), activation))


@kernel
def activation_gradient(
    task: int, tasks: int, out: Array, gradient: Array, y: Array, activation: int, gain: float
) -> None:
    """out ← gradient · g′(x), where y = gain · g(x)."""
    for j in share_range(task, tasks, len(y), lanes(y)):
        delta, output = load(gradient, j), load(y, j)
        if gain != 1:
            output = output / gain
        if activation == SIGMOID:
            delta *= output * (1 - output)
        elif activation == TANH:
            delta *= 1 - output * output
        elif activation == HARD_TANH:
            delta = select(output * output < 1, delta, 0)
        elif activation == RELU:
            delta = select(output > 0, delta, 0)
        store(out, j, delta)


@kernel
def drop(
    task: int,
    tasks: int,
    out: Array,
    x: Array,
    clock: Array,
    stream: int,
    offset: int,
    threshold: int,
    gain: float,
) -> None:
    """out ← gain · x where an element's random integer is at least `threshold`, and 0 elsewhere."""
    first, second = keys(clock[0], clock[1], stream)
    for j in share_range(task, tasks, len(x), 2 * lanes(x)):
        after = min(j + lanes(x), len(x))
        both = join(load(x, j), load(x, after))
        numbers = uniform_integer(first, second, lane_numbers(both) + (offset + j))
        low, high = halves(select(numbers < threshold, 0, both * gain))
        store(out, j, low)
        store(out, after, high)


@kernel
def draw_uniform(task: int, tasks: int, out: Array, clock: Array, stream: int, offset: int) -> None:
    first, second = keys(clock[0], clock[1], stream)
    for j in share_range(task, tasks, len(out), lanes(out)):
        integers = uniform_integer(first, second, lane_numbers(out) + (offset + j))
        store(out, j, convert(out, integers) * 2.0**-UNIFORM_BITS)


def apply_mask(out: Array, x: Array, mask: Mask | None) -> Array:
    """Write the dropout of x to `out`, which may be x. Without a mask, just return x."""
    if mask is None:
        return x
    offset = mask.first_row * math.prod(x.shape[1:])
    threshold = math.ceil(float(np.float32(mask.rate)) * 2**UNIFORM_BITS)
    settings = mask.clock, mask.stream & WORD, offset & WORD, threshold, gain_of(mask)
    launch(drop, tasks_for(x.size * 2), flat(out), flat(x), *settings)
    return out


def gain_of(mask: Mask | None) -> float:
    return 1.0 if mask is None else 1 / (1 - float(mask.rate))


@inline
def largest(row: Array) -> float:
    tops = splat(row, -math.inf)
    for j in range(0, len(row), lanes(row)):
        tops = maximum(tops, load(row, j, -math.inf))
    return float(lane_max(tops))


@routine
def exponentiate(out: Array, row: Array, top: float) -> float:
    """Σ exp(row − top), where `top` is the row's maximum. The terms go to `out`, unless that is empty."""
    total = 0.0
    for start in range(0, len(row), SUMMED_AT_ONCE):
        part = splat(row, 0)
        for j in range(start, min(start + SUMMED_AT_ONCE, len(row)), lanes(row)):
            powers = exp_negative(load(row, j, -math.inf) - top)
            part += powers
            if j < len(out):
                store(out, j, powers)
        total += lane_sum(part)
    return total


@inline
def scale(row: Array, factor: float) -> None:
    for j in range(0, len(row), lanes(row)):
        store(row, j, load(row, j) * factor)


@kernel
def normalise(task: int, tasks: int, out: Array, x: Array, form: int) -> None:
    for i in share_range(task, tasks, len(x), 1):
        top = largest(x[i])
        total = exponentiate(out[i] if form == SOFTMAX else out[i, :0], x[i], top)
        if form == SOFTMAX:
            for j in range(0, x.shape[1], lanes(x)):
                store(out[i], j, load(out[i], j) / total)
        elif form == LOG_SOFTMAX:
            log_total = math.log(total)
            for j in range(0, x.shape[1], lanes(x)):
                store(out[i], j, load(x[i], j) - top - log_total)
        else:
            out[i, 0] = top + math.log(total)


def row_tasks(x: Array) -> int:
    """How many tasks should share the rows of x, when each element costs an exponential."""
    return tasks_for(x.size * EXP_COST, len(x))


class ActivationKernels(KernelOps):
    def activate(self, x: Array, activation: Activation) -> Array:
        out = empty_like(x)
        launch(activate_all, tasks_for(x.size * 2), flat(out), flat(x), CODES[activation])
        return out

    def activate_backward(self, gradient: Array, y: Array, activation: Activation) -> Array:
        out = empty_like(y)
        launch(
            activation_gradient, tasks_for(y.size), flat(out), flat(gradient), flat(y), CODES[activation], 1.0
        )
        return out

    def tanh(self, x: Array) -> Array:
        return self.activate(x, "tanh")

    def uniform(self, shape: Shape, clock: Array, stream: int, offset: int = 0) -> Array:
        out = empty(shape, np.float32)
        launch(draw_uniform, tasks_for(out.size * 2), flat(out), clock, stream & WORD, offset & WORD)
        return out

    def dropout(self, x: Array, mask: Mask) -> Array:
        return apply_mask(empty_like(x), x, mask)

    def softmax(self, x: Array) -> Array:
        return self._normalise(empty_like(x), x, SOFTMAX)

    def log_softmax(self, x: Array) -> Array:
        return self._normalise(empty_like(x), x, LOG_SOFTMAX)

    def logsumexp(self, x: Array) -> Array:
        return flat(self._normalise(empty((len(x), 1), x.dtype), x, LOGSUMEXP))

    def _normalise(self, out: Array, x: Array, form: int) -> Array:
        launch(normalise, row_tasks(x), out, x, form)
        return out
