"""SGD with momentum, and AdamW."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nncore.autograd import Tensor
from nncore.autograd.engine import as_rows
from nncore.autograd.rules import BagGradient
from nncore.errors import SettingError
from nncore_spec import Array, RowGradient, Update


class Optimiser(ABC):
    """Moves parameters against their gradients.

    `learning_rate` is a number, or a schedule with a rate for each step whose last one holds from then
    on. Weight decay acts on matrices, and not on biases and other vectors. With `clip`, gradients whose
    joint norm is larger are scaled down to it.
    """

    state_arrays: int

    def __init__(
        self, parameters: Iterable[Tensor], learning_rate: ArrayLike, weight_decay: float, clip: float | None
    ) -> None:
        self.parameters = list(dict.fromkeys(parameters))
        if not self.parameters:
            raise SettingError("there are no parameters to optimise")
        if not all(isinstance(tensor, Tensor) and tensor.call is None for tensor in self.parameters):
            raise SettingError(
                "an optimiser takes a list of source tensors, such as net.parameters(); "
                "one computed from others, as by `Tensor(…) * 0.1`, gets no gradient"
            )
        if not (weight_decay >= 0 and (clip is None or clip > 0)):
            raise SettingError("weight_decay must not be negative, and clip must be above 0")
        self.backend = ops = self.parameters[0].backend
        self.weight_decay, self.clip = weight_decay, clip
        self.rates, self.steps = ops.from_numpy(_rates(learning_rate)), ops.full((), 0, "int64")
        self.state = [
            tuple(ops.full(tensor.shape, 0, tensor.dtype) for _ in range(self.state_arrays))
            for tensor in self.parameters
        ]
        self.plain: dict[Tensor, Array] = {}
        """The tables of `add_plain`, each with the ratio of its rate to the schedule's."""

    @property
    def learning_rate(self) -> float:
        """The rate of the next step. Setting it, to a number or a schedule, replaces the schedule."""
        rates = self.backend.to_numpy(self.rates)
        return float(rates[min(int(self.backend.to_numpy(self.steps)), len(rates) - 1)])

    @learning_rate.setter
    def learning_rate(self, learning_rate: ArrayLike) -> None:
        self.rates = self.backend.from_numpy(_rates(learning_rate))

    def add_plain(self, table: Tensor, learning_rate: float) -> None:
        """Also move `table`, by w ← w − rate·gradient, on this schedule scaled to peak at `learning_rate`.

        It gets no state, decay or clipping. For an embedding bag this touches the least memory there is.
        """
        ratio = learning_rate / float(self.backend.to_numpy(self.rates).max())
        self.plain[table] = self.backend.full((1,), ratio, table.dtype)

    def step(self) -> None:
        """Update each parameter that has a gradient, and clear the gradients."""
        updates = []
        for tensor, state in zip(self.parameters, self.state, strict=True):
            if tensor.gradient is not None:
                decay = self.weight_decay if tensor.ndim > 1 else 0.0
                updates.append(Update(tensor.array, as_rows(self.backend, tensor.gradient), state, decay))
                tensor.gradient = None
                tensor.mark_changed()
        if not updates:
            raise SettingError("no parameter has a gradient; call backward() on the loss first")
        scale = None
        if self.clip is not None:
            scale = self.backend.clip_scale([update.gradient for update in updates], self.clip)
        self._update(updates, scale)
        for table, ratio in self.plain.items():
            self._move_plainly(table, ratio)
        self.backend.accumulate(self.steps, 1)

    def zero_grad(self) -> None:
        """Forget the gradients without taking a step."""
        for tensor in (*self.parameters, *self.plain):
            tensor.gradient = None

    def _move_plainly(self, table: Tensor, ratio: Array) -> None:
        ops = self.backend
        # One step of SGD from 0 gives −rate·ratio, and so the op does the looking up in the schedule.
        factor, velocity = (ops.full((1,), 0, table.dtype) for _ in range(2))
        ops.sgd_step([Update(factor, ratio, (velocity,))], self.steps, self.rates)
        match table.gradient:
            case BagGradient(ids, weights, offsets, values):
                ops.scatter_bags(table.array, ids, weights, offsets, ops.multiply(values, factor))
            case RowGradient(rows, values):
                ops.scatter_add(table.array, rows, ops.multiply(values, factor))
            case gradient if gradient is not None:
                ops.accumulate(table.array, ops.multiply(gradient, factor))
        table.gradient = None
        table.mark_changed()

    def snapshot(self) -> dict[str, NDArray[Any]]:
        """A copy of the step count and of the state that the optimiser keeps for each parameter."""
        return {name: self.backend.to_numpy(array) for name, array in self._arrays().items()}

    def restore(self, snapshot: Mapping[str, NDArray[Any]]) -> None:
        """Go on from a `snapshot`."""
        for name, array in self._arrays().items():
            self.backend.assign(array, self.backend.from_numpy(snapshot[name], copy=False))

    def _arrays(self) -> dict[str, Array]:
        state = {f"{i}.{j}": array for i, arrays in enumerate(self.state) for j, array in enumerate(arrays)}
        return {"steps": self.steps, **state}

    @abstractmethod
    def _update(self, updates: list[Update], scale: Array | None) -> None: ...


def _rates(learning_rate: ArrayLike) -> NDArray[np.float64]:
    rates = np.asarray(learning_rate, np.float64).reshape(-1)
    if not (rates.size and np.isfinite(rates).all() and rates.min() >= 0):
        raise SettingError("a learning rate must be a finite number, and not negative")
    return rates


def _share(name: str, value: float) -> float:
    if not 0 <= value < 1:
        raise SettingError(f"{name} must be at least 0 and below 1, not {value}")
    return value


class SGD(Optimiser):
    """v ← momentum·v + gradient + weight_decay·w, and then w ← w − rate·v.

    >>> w = Tensor([1.0], requires_grad=True)
    >>> optimiser = SGD([w], learning_rate=0.25)
    >>> (w * w).sum().backward()
    >>> optimiser.step()
    >>> w.item()
    0.5
    """

    state_arrays = 1

    def __init__(
        self,
        parameters: Iterable[Tensor],
        learning_rate: ArrayLike,
        *,
        momentum: float = 0.0,
        weight_decay: float = 0.0,
        clip: float | None = None,
    ) -> None:
        super().__init__(parameters, learning_rate, weight_decay, clip)
        self.momentum = _share("momentum", momentum)

    def _update(self, updates: list[Update], scale: Array | None) -> None:
        self.backend.sgd_step(updates, self.steps, self.rates, self.momentum, scale)


class AdamW(Optimiser):
    """Adam with decoupled weight decay. With `sparse`, embedding rows that a step did not use are skipped."""

    state_arrays = 2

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
        super().__init__(parameters, learning_rate, weight_decay, clip)
        self.betas = _share("a beta", betas[0]), _share("a beta", betas[1])
        if not epsilon > 0:
            raise SettingError(f"epsilon must be above 0, not {epsilon}")
        self.epsilon, self.sparse = epsilon, sparse

    def _update(self, updates: list[Update], scale: Array | None) -> None:
        self.backend.adamw_step(updates, self.steps, self.rates, self.betas, self.epsilon, scale, self.sparse)
