"""Update rules: the state that each keeps for a parameter, and how one step changes both."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from nncore.autograd.engine import as_array, as_rows
from nncore.autograd.rules import BagGradient, MixedGradient
from nncore.errors import SettingError
from nncore_spec import Array, Backend, RowGradient, Shape, Update


class StepInputs(NamedTuple):
    """What a rule reads besides its parameters. They are backend arrays, so that a step can be replayed."""

    ops: Backend
    steps: Array
    """int64 (): how many steps came before this one."""
    rates: Array
    """float64 (steps,): the group's learning rate at each step. The last one holds from then on."""
    negated_rates: Array
    """−rates, in the dtype of the group's first parameter."""
    scale: Array | None = None
    """float64 (): what clipping multiplies the gradients by."""

    def current(self, schedule: Array) -> Array:
        """(1,): this step's entry of `rates` or of `negated_rates`."""
        ops, last = self.ops, schedule.shape[0] - 1
        if not last:
            return schedule
        return ops.reshape(
            ops.gather(schedule, ops.where(ops.less(self.steps, last), self.steps, last)), (1,)
        )

    def gradient(self, update: Update) -> Array:
        """The parameter's gradient, dense and clipped."""
        ops, dense = self.ops, as_array(self.ops, update.gradient)
        return dense if self.scale is None else ops.multiply(dense, ops.cast(self.scale, ops.dtype(dense)))

    def descend(self, updates: Sequence[Update]) -> None:
        """w ← w − rate·gradient, with no clipping or decay. A sparse gradient touches only its own rows."""
        ops, negated_rate = self.ops, self.current(self.negated_rates)
        for weights, gradient, _, _ in updates:
            factor = negated_rate if weights.shape else ops.reshape(negated_rate, ())
            if ops.dtype(factor) != ops.dtype(weights):
                factor = ops.cast(factor, ops.dtype(weights))
            match as_rows(ops, gradient) if isinstance(gradient, MixedGradient) else gradient:
                case BagGradient(ids, counts, offsets, values):
                    ops.scatter_bags(weights, ids, counts, offsets, ops.multiply(values, factor))
                case RowGradient(rows, values):
                    ops.scatter_add(weights, rows, ops.multiply(values, factor))
                case _:
                    ops.accumulate(weights, ops.multiply(gradient, factor))


class UpdateRule(ABC):
    """The arithmetic of an optimiser. The `Optimiser` allocates and saves the state that it declares."""

    def state_shapes(self, shape: Shape) -> tuple[Shape, ...]:
        """The shapes of the arrays to keep for a parameter of this shape. They start at 0, in its dtype."""
        return ()

    @abstractmethod
    def apply(self, updates: Sequence[Update], step: StepInputs) -> None:
        """Change each update's `parameter` and `state` in place, with the ops of `step.ops` alone."""


class PlainSGD(UpdateRule):
    """w ← w − rate·(gradient + weight_decay·w). Without decay or clipping, it touches only the rows used."""

    def apply(self, updates: Sequence[Update], step: StepInputs) -> None:
        step.descend([_clipped_and_decayed(update, step) for update in updates])


@dataclass(frozen=True)
class Momentum(UpdateRule):
    """v ← momentum·v + gradient + weight_decay·w, and then w ← w − rate·v."""

    momentum: float = 0.9

    def __post_init__(self) -> None:
        require_fraction("momentum", self.momentum)

    def state_shapes(self, shape: Shape) -> tuple[Shape, ...]:
        return (shape,)

    def apply(self, updates: Sequence[Update], step: StepInputs) -> None:
        step.ops.sgd_step(_for_ops(updates, step), step.steps, step.rates, self.momentum, step.scale)


class Nesterov(Momentum):
    """With g = gradient + weight_decay·w: v ← momentum·v + g, and then w ← w − rate·(momentum·v + g)."""

    def state_shapes(self, shape: Shape) -> tuple[Shape, ...]:
        return shape, shape  # v and g.

    def apply(self, updates: Sequence[Update], step: StepInputs) -> None:
        """Each term is one SGD step: with momentum at momentum·rate, and without it at the full rate."""
        ops, updates = step.ops, _for_ops([_clipped_and_decayed(update, step) for update in updates], step)
        with_v, with_g = ([update._replace(state=(update.state[i],)) for update in updates] for i in range(2))
        ops.sgd_step(with_v, step.steps, ops.multiply(step.current(step.rates), self.momentum), self.momentum)
        ops.sgd_step(with_g, step.steps, step.rates)


@dataclass(frozen=True)
class Adam(UpdateRule):
    """Adam with decoupled weight decay. With `sparse`, embedding rows that a step did not use are skipped."""

    betas: tuple[float, float] = (0.9, 0.999)
    epsilon: float = 1e-8
    sparse: bool = False

    def __post_init__(self) -> None:
        for beta in self.betas:
            require_fraction("a beta", beta)
        if not self.epsilon > 0:
            raise SettingError(f"epsilon must be above 0, not {self.epsilon}")

    def state_shapes(self, shape: Shape) -> tuple[Shape, ...]:
        return shape, shape  # The gradient's mean and its variance.

    def apply(self, updates: Sequence[Update], step: StepInputs) -> None:
        plain, options = [], (step.steps, step.rates, self.betas, self.epsilon, step.scale, self.sparse)
        for update in updates:
            match update.gradient:
                case MixedGradient(ids, mixing, values, others):
                    step.ops.adamw_mixed_step(update._replace(gradient=others), ids, mixing, values, *options)
                case BagGradient(ids, table_rows=rows) if rows < ids.shape[0] and not self.sparse:
                    # The whole table is smaller than a row for each entry would be.
                    plain.append(update._replace(gradient=as_array(step.ops, update.gradient)))
                case _:
                    plain.append(update)
        step.ops.adamw_step(_for_ops(plain, step), *options)


def _for_ops(updates: Sequence[Update], step: StepInputs) -> list[Update]:
    """The optimiser ops take dense and row-sparse gradients, but not a bag's or a mixture's."""
    return [Update(w, as_rows(step.ops, gradient), state, decay) for w, gradient, state, decay in updates]


def _clipped_and_decayed(update: Update, step: StepInputs) -> Update:
    """The update, with scale·gradient + weight_decay·w as its gradient."""
    if step.scale is None and not update.weight_decay:
        return update
    decay = step.ops.multiply(update.parameter, update.weight_decay)
    return Update(update.parameter, step.ops.add(step.gradient(update), decay), update.state)


def require_fraction(name: str, value: float) -> None:
    if not 0 <= value < 1:
        raise SettingError(f"{name} must be at least 0 and below 1, not {value}")
