"""The optimiser: it keeps the schedule and the state, and gives each group of parameters to its rule."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nncore.autograd import Tensor
from nncore.autograd.engine import as_rows
from nncore.errors import SettingError
from nncore.optim.rules import Adam, Momentum, StepInputs, UpdateRule
from nncore_spec import Array, Update


@dataclass
class Group:
    """Parameters that share an update rule."""

    parameters: Iterable[Tensor]
    rule: UpdateRule
    _: KW_ONLY
    rate_factor: float = 1.0
    """The group's learning rate is the optimiser's times this."""
    weight_decay: float = 0.0
    """It acts on matrices, and not on biases and other vectors."""
    clipped: bool = True
    """Whether the gradients count towards the optimiser's `clip`, and are scaled by it."""

    def __post_init__(self) -> None:
        self.parameters = list(dict.fromkeys(self.parameters))
        if not all(isinstance(tensor, Tensor) and tensor.call is None for tensor in self.parameters):
            raise SettingError(
                "an optimiser takes a list of source tensors, such as net.parameters(); "
                "one computed from others, as by `Tensor(…) * 0.1`, gets no gradient"
            )
        if not isinstance(self.rule, UpdateRule):
            raise SettingError(f"a group takes an update rule, such as optim.Adam(), not {self.rule!r}")
        if not (self.weight_decay >= 0 and 0 <= self.rate_factor < math.inf):
            raise SettingError(
                "weight_decay and rate_factor must not be negative, and rate_factor must be finite"
            )

    def state_size(self) -> int:
        """How many numbers the rule keeps for these parameters."""
        return sum(math.prod(shape) for w in self.parameters for shape in self.rule.state_shapes(w.shape))


class Optimiser:
    """Moves parameters against their gradients, each group by its own rule.

    `learning_rate` is a number, or a schedule with a rate for each step whose last one holds from then
    on. With `clip`, gradients whose joint norm is larger are scaled down to it.

    >>> v, w = Tensor([1.0], requires_grad=True), Tensor([1.0], requires_grad=True)
    >>> optimiser = Optimiser([Group([v], Momentum()), Group([w], Momentum(), rate_factor=2)], 0.25)
    >>> (v * w).sum().backward()
    >>> optimiser.step()
    >>> v.item(), w.item()
    (0.75, 0.5)
    """

    def __init__(self, groups: Iterable[Group], learning_rate: ArrayLike, clip: float | None = None) -> None:
        groups = list(groups)
        if not all(isinstance(group, Group) for group in groups):
            raise SettingError("Optimiser takes a list of optim.Group; SGD and AdamW take the parameters")
        self.groups, self.clip = [group for group in groups if group.parameters], clip
        self.parameters = [tensor for group in self.groups for tensor in group.parameters]
        if not self.parameters:
            raise SettingError("there are no parameters to optimise")
        if not (clip is None or clip > 0):
            raise SettingError(f"clip must be above 0, not {clip}")
        self.backend = ops = self.parameters[0].backend
        self.state = {
            tensor: tuple(ops.full(shape, 0, tensor.dtype) for shape in group.rule.state_shapes(tensor.shape))
            for group in self.groups
            for tensor in group.parameters
        }
        if len(self.state) != len(self.parameters):
            raise SettingError("a parameter is in more than one group")
        self.steps, self._schedule = ops.full((), 0, "int64"), np.zeros(0)
        self._inputs: list[StepInputs] = []
        self.learning_rate = learning_rate

    @property
    def learning_rate(self) -> float:
        """The rate of the next step. Setting it, to a number or a schedule, replaces the schedule.

        A new schedule still counts from the optimiser's first step, and not from the current one.
        """
        return float(self._schedule[min(int(self.backend.to_numpy(self.steps)), len(self._schedule) - 1)])

    @learning_rate.setter
    def learning_rate(self, learning_rate: ArrayLike) -> None:
        ops, schedule = self.backend, np.array(learning_rate, np.float64).reshape(-1)
        if not (schedule.size and 0 <= schedule.min() <= schedule.max() < math.inf):
            raise SettingError("a learning rate must be a finite number, and not negative")
        inputs = []
        for group in self.groups:
            with np.errstate(over="ignore"):  # That shows as divergence.
                negated = schedule.astype(next(iter(group.parameters)).dtype) * -float(group.rate_factor)
            rates = (ops.from_numpy(array, copy=False) for array in (schedule * group.rate_factor, negated))
            inputs.append(StepInputs(ops, self.steps, *rates))
        if len(schedule) == len(self._schedule):  # In place, so that a recorded step gets the new rates.
            for old, new in zip(self._inputs, inputs, strict=True):
                ops.assign(old.rates, new.rates)
                ops.assign(old.negated_rates, new.negated_rates)
        else:
            self._inputs = inputs
        self._schedule = schedule

    def step(self) -> None:
        """Update each parameter that has a gradient, and clear the gradients."""
        ops, updates = self.backend, list(map(self._take_gradients, self.groups))
        if not any(updates):
            raise SettingError("no parameter has a gradient; call backward() on the loss first")
        scale = None
        if self.clip is not None:
            clipped = (own for group, own in zip(self.groups, updates, strict=True) if group.clipped)
            if gradients := [update.gradient for own in clipped for update in own]:
                scale = ops.clip_scale(gradients, self.clip)
        for group, own, inputs in zip(self.groups, updates, self._inputs, strict=True):
            if own:
                group.rule.apply(own, inputs._replace(scale=scale) if group.clipped else inputs)
        ops.accumulate(self.steps, 1)

    def zero_grad(self) -> None:
        """Forget the gradients without taking a step."""
        for tensor in self.parameters:
            tensor.gradient = None

    def snapshot(self) -> dict[str, NDArray[Any]]:
        """A copy of the step count, as "steps", and of state array j of parameter i, as "i.j"."""
        return {name: self.backend.to_numpy(array) for name, array in self._arrays().items()}

    def restore(self, snapshot: Mapping[str, NDArray[Any]]) -> None:
        """Go on from a `snapshot`."""
        for name, array in self._arrays().items():
            self.backend.assign(array, self.backend.from_numpy(snapshot[name], copy=False))

    def _arrays(self) -> dict[str, Array]:
        state = {
            f"{i}.{j}": array for i, own in enumerate(self.state.values()) for j, array in enumerate(own)
        }
        return {"steps": self.steps, **state}

    def _take_gradients(self, group: Group) -> list[Update]:
        """An update for each of the group's parameters that has a gradient, which is then cleared."""
        updates = []
        for tensor in group.parameters:
            if (gradient := tensor.gradient) is not None:
                if self.clip is not None and group.clipped:
                    gradient = as_rows(self.backend, gradient)
                decay = group.weight_decay if tensor.ndim > 1 else 0.0
                updates.append(Update(tensor.array, gradient, self.state[tensor], decay))
                tensor.gradient = None
                tensor.mark_changed()
        return updates


class SGD(Optimiser):
    """An optimiser with all its parameters in one group, under the rule `Momentum`.

    >>> w = Tensor([1.0], requires_grad=True)
    >>> optimiser = SGD([w], learning_rate=0.25)
    >>> (w * w).sum().backward()
    >>> optimiser.step()
    >>> w.item()
    0.5
    """

    def __init__(
        self,
        parameters: Iterable[Tensor],
        learning_rate: ArrayLike,
        *,
        momentum: float = 0.0,
        weight_decay: float = 0.0,
        clip: float | None = None,
    ) -> None:
        super().__init__(
            [Group(parameters, Momentum(momentum), weight_decay=weight_decay)], learning_rate, clip
        )


class AdamW(Optimiser):
    """An optimiser with all its parameters in one group, under the rule `Adam`."""

    def __init__(
        self,
        parameters: Iterable[Tensor],
        learning_rate: ArrayLike = 1e-3,
        *,
        betas: tuple[float, float] = (0.9, 0.999),
        epsilon: float = 1e-8,
        weight_decay: float = 0.0,
        clip: float | None = None,
        sparse: bool = False,
    ) -> None:
        rule = Adam((betas[0], betas[1]), epsilon, sparse)
        super().__init__([Group(parameters, rule, weight_decay=weight_decay)], learning_rate, clip)
