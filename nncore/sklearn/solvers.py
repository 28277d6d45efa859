"""The ways to minimise an estimator's loss: passes of minibatch steps, and L-BFGS."""

from collections.abc import Callable
from functools import cache, partial
from itertools import accumulate
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

from nncore.autograd.engine import as_array
from nncore.nn import Clock
from nncore.optim import Optimiser
from nncore.sklearn.problem import Problem
from nncore.training.stepping import make_stepper
from nncore_spec import Array

Pass: TypeAlias = Callable[[NDArray[np.int64]], float]
"""Trains on the samples with these indices, in order, and returns the sum of their losses."""


def minibatch_pass(problem: Problem, optimiser: Optimiser, batch_size: int, seed: int) -> Pass:
    """A pass of the shared training step. Its last batch may be a short one."""
    clock = Clock(seed, "float32", problem.ops, int(problem.ops.to_numpy(optimiser.steps)))
    usual_capacity = cache(problem.inputs.usual_capacity)
    fixed_pass = cache(partial(_fixed_pass, problem, optimiser, clock))

    def train_pass(order: NDArray[np.int64]) -> float:
        whole, total = len(order) - len(order) % batch_size, 0.0
        for part in filter(len, (order[:whole], order[whole:])):
            size = min(len(part), batch_size)
            capacity = map(max, usual_capacity(size), problem.inputs.capacity_for(part, size))
            total += fixed_pass(len(part) // size, size, *capacity)(part)
        return total

    return train_pass


def _fixed_pass(
    problem: Problem, optimiser: Optimiser, clock: Clock, steps: int, size: int, *capacity: int
) -> Pass:
    """A recorded pass over exactly `steps` batches of `size` samples."""
    ops, loss_sum = problem.ops, 0.0
    batches, row = ops.full((steps, size), 0, "int64"), ops.full((), 0, "int64")

    def next_batch(_: object) -> Array:
        batch = ops.gather(batches, row)
        ops.accumulate(row, 1)
        return batch

    take = make_stepper(lambda batch, _: problem.loss(batch, capacity), next_batch, size, optimiser, clock)

    def train_pass(order: NDArray[np.int64]) -> float:
        nonlocal loss_sum
        ops.assign(batches, ops.from_numpy(order.reshape(steps, size), copy=False))
        before, loss_sum = loss_sum, take(steps)
        ops.accumulate(row, -steps)
        return size * (loss_sum - before)

    return train_pass


def lbfgs(problem: Problem, indices: NDArray[np.int64], **options: float) -> Any:
    """Minimise the loss of all these samples with SciPy's L-BFGS-B, and return its result."""
    ops, tensors = problem.ops, problem.net.parameters()
    chosen, capacity = ops.from_numpy(indices), problem.inputs.capacity_for(indices, len(indices))
    start = [tensor.numpy().ravel() for tensor in tensors]
    edges = list(accumulate(map(len, start[:-1])))
    gradients = [ops.full(tensor.shape, 0, tensor.dtype) for tensor in tensors]
    value = ops.full((), 0, "float64")

    def step() -> None:
        loss = problem.loss(chosen, capacity)
        loss.backward()
        ops.assign(value, loss.array)
        for kept, tensor in zip(gradients, tensors, strict=True):
            ops.assign(kept, as_array(ops, tensor.gradient))
            tensor.gradient = None

    run = ops.record(step)

    def move_to(point: NDArray[np.float64]) -> None:
        for tensor, values in zip(tensors, np.split(point, edges), strict=True):
            ops.assign(tensor.array, ops.from_numpy(values.reshape(tensor.shape)))

    def value_and_gradient(point: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        move_to(point)
        run(1)
        return float(ops.to_numpy(value)), np.concatenate([ops.to_numpy(g).ravel() for g in gradients])

    result = minimize(value_and_gradient, np.concatenate(start), method="L-BFGS-B", jac=True, options=options)
    move_to(result.x)
    return result
