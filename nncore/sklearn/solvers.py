"""The ways to minimise an estimator's loss: passes of minibatch steps, and L-BFGS."""

from collections.abc import Callable
from functools import cache
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

from nncore import nn, optim
from nncore.autograd.engine import as_array
from nncore.sklearn.problem import Problem
from nncore_spec import Array, Update


class Momentum(optim.SGD):
    """v ← momentum·v + rate·gradient, and then w ← w − v. A new rate leaves the velocity as it was."""

    def _update(self, updates: list[Update], scale: Array | None) -> None:
        self._step(updates, 1.0, self.momentum)

    def _step(self, updates: list[Update], length: float, momentum: float) -> None:
        """The op's scale of the gradient serves as the rate, and its rate as the `length` of the move."""
        ops = self.backend
        rate = ops.reshape(self.rates, ())
        ops.sgd_step(updates, self.steps, ops.full((1,), length, "float64"), momentum, rate)


class Nesterov(Momentum):
    """With the same velocity, w ← w − momentum·v − rate·gradient."""

    state_arrays = 2

    def _update(self, updates: list[Update], scale: Array | None) -> None:
        coasting, falling = ([u._replace(state=(u.state[i],)) for u in updates] for i in range(2))
        self._step(coasting, self.momentum, self.momentum)
        self._step(falling, 1.0, 0.0)


class Descent:
    """Steps through samples in a given order. As in scikit-learn, the last batch may be a short one."""

    def __init__(self, problem: Problem, optimiser: optim.Optimiser, batch_size: int, seed: int) -> None:
        self._problem, self._optimiser, self._batch_size = problem, optimiser, batch_size
        self._clock = nn.Clock(seed, "float32", problem.ops, int(problem.ops.to_numpy(optimiser.steps)))
        self._usual_room = cache(problem.inputs.room_for_any)
        self._recorded = cache(self._record)

    def __call__(self, visits: NDArray[np.int64], rate: float) -> float:
        """Learn from these samples at this rate, and return the sum of their losses."""
        ops, total = self._problem.ops, 0.0
        ops.assign(self._optimiser.rates, ops.from_numpy(np.array([rate], np.float64)))
        whole = len(visits) - len(visits) % self._batch_size
        for part in filter(len, (visits[:whole], visits[whole:])):
            size = min(len(part), self._batch_size)
            room = map(max, self._usual_room(size), self._problem.inputs.room_for(part, size))
            total += size * self._recorded(len(part) // size, size, *room)(part.reshape(-1, size))
        return total

    def _record(self, steps: int, size: int, *room: int) -> Callable[[NDArray[np.int64]], float]:
        """A function that takes a step for each row of a (steps, size) matrix, and sums their losses."""
        ops = self._problem.ops
        batches, place = ops.full((steps, size), 0, "int64"), ops.full((), 0, "int64")
        loss_sum, sum_so_far = ops.full((), 0, "float64"), 0.0

        def step() -> None:
            with self._clock.step():
                loss = self._problem.loss(ops.gather(batches, place), room)
            loss.backward()
            self._optimiser.step()
            ops.accumulate(loss_sum, ops.cast(loss.array, "float64"))
            ops.accumulate(place, 1)

        run = ops.record(step)

        def take(matrix: NDArray[np.int64]) -> float:
            nonlocal sum_so_far
            ops.assign(batches, ops.from_numpy(matrix, copy=False))
            run(steps)
            ops.accumulate(place, -steps)
            before, sum_so_far = sum_so_far, float(ops.to_numpy(loss_sum))
            return sum_so_far - before

        return take


def lbfgs(problem: Problem, visits: NDArray[np.int64], **options: float) -> Any:
    """Minimise the loss of all these samples with SciPy's L-BFGS-B, and return its result."""
    ops, tensors = problem.ops, problem.net.parameters()
    chosen, room = ops.from_numpy(visits), problem.inputs.room_for(visits, len(visits))
    start = [tensor.numpy().ravel() for tensor in tensors]
    edges = list(accumulate(map(len, start[:-1])))
    gradients = [ops.full(tensor.shape, 0, tensor.dtype) for tensor in tensors]
    value = ops.full((), 0, "float64")

    def step() -> None:
        loss = problem.loss(chosen, room)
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
