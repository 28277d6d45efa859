"""Optimiser steps, each in one pass over memory. A row-sparse gradient is summed row by row as it is used."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nncore_backends.numba.machine.language import (
    fetch,
    fma,
    inline,
    kernel,
    lanes,
    load,
    scratch,
    share,
    splat,
    sqrt,
    store,
)
from nncore_backends.numba.machine.tape import launch
from nncore_backends.numba.ops.arrays import ArrayKernels
from nncore_backends.numba.ops.base import flat, lanes_of, tasks_for, writable
from nncore_backends.numba.ops.chains import (
    CHAINS_AT_ONCE,
    NONE,
    PIECE,
    Chains,
    chains_of,
    fetch_first,
    firsts_in_turn,
    sum_chain,
)
from nncore_backends.numba.ops.reductions import row_sum, square_dense, squared_length
from nncore_spec import Array, Gradient, RowGradient, Update

ROWS_AHEAD = 3
"""How many rows ahead of its update a row is fetched."""
ADAM_COST = 2
MAX_STEPS = np.iinfo(np.int64).max
UNSCALED = np.ones(1)


class Hyperparameters(NamedTuple):
    steps: Array
    rates: Array
    scale: Array
    beta1: float
    beta2: float
    epsilon: float
    weight_decay: float


@inline
def _rate(settings: Hyperparameters) -> float:
    return float(settings.rates[min(settings.steps[0], len(settings.rates) - 1)])


@inline
def _adam_factors(settings: Hyperparameters) -> tuple[float, float, float, float]:
    """The gradient's scale, rate / (1 − β₁ᵗ), 1 / (1 − β₂ᵗ), and rate · weight_decay."""
    rate, t = _rate(settings), float(settings.steps[0] + 1)
    mean_correction, variance_correction = 1 - math.pow(settings.beta1, t), 1 - math.pow(settings.beta2, t)
    return settings.scale[0], rate / mean_correction, 1 / variance_correction, rate * settings.weight_decay


@inline
def _adam(
    weights: Array,
    mean: Array,
    variance: Array,
    gradient: Array,
    settings: Hyperparameters,
    factors: tuple[float, float, float, float],
) -> None:
    """Update one run of weights. An empty gradient counts as zeros."""
    scale, step, correction, decay = factors
    beta1, beta2 = settings.beta1, settings.beta2
    for j in range(0, len(weights), lanes(weights)):
        g = (load(gradient, j) if len(gradient) else splat(weights, 0)) * scale
        m = fma(load(mean, j), beta1, g * (1 - beta1))
        v = fma(load(variance, j), beta2, g * g * (1 - beta2))
        w = load(weights, j)
        store(mean, j, m)
        store(variance, j, v)
        store(weights, j, w - fma(m / (sqrt(v * correction) + settings.epsilon), step, w * decay))


@kernel
def adam_dense(
    task: int,
    tasks: int,
    weights: Array,
    mean: Array,
    variance: Array,
    gradient: Array,
    settings: Hyperparameters,
) -> None:
    start, stop = share(task, tasks, len(weights), lanes(weights))
    part = slice(start, stop)
    _adam(weights[part], mean[part], variance[part], gradient[part], settings, _adam_factors(settings))


@inline
def _adam_chain(
    tables: tuple[Array, Array, Array],
    buffer: Array,
    chains: Chains,
    entry: int,
    settings: Hyperparameters,
    factors: tuple[float, float, float, float],
) -> None:
    """Update the row whose chain starts at `entry`."""
    (weights, mean, variance), width = tables, chains.values.shape[1]
    first = chains.rows[entry] * width
    for left in range(0, width, PIECE):
        gradient = buffer[: sum_chain(buffer, chains, entry, left)]
        part = slice(first + left, first + min(left + PIECE, width))
        _adam(weights[part], mean[part], variance[part], gradient, settings, factors)


@kernel
def adam_all_rows(
    task: int, tasks: int, tables: tuple[Array, Array, Array], chains: Chains, settings: Hyperparameters
) -> None:
    """Update flattened weights, means and variances. Slots are rows, and those without entries count as 0."""
    (weights, mean, variance), width = tables, chains.values.shape[1]
    buffer, factors = scratch(weights, (PIECE,)), _adam_factors(settings)
    unnamed_from, stop = share(task, tasks, len(chains.heads), 1)
    for row in range(unnamed_from, stop + 1):  # One more turn ends the last run.
        if row == stop or chains.heads[row] != NONE:
            run, unnamed_from = slice(unnamed_from * width, row * width), row + 1
            _adam(weights[run], mean[run], variance[run], buffer[:0], settings, factors)
            if row + ROWS_AHEAD < stop:
                fetch_first(chains, chains.heads[row + ROWS_AHEAD])
            if row < stop:
                _adam_chain(tables, buffer, chains, chains.heads[row], settings, factors)


@kernel
def adam_named_rows(
    task: int, tasks: int, tables: tuple[Array, Array, Array], chains: Chains, settings: Hyperparameters
) -> None:
    """Update only the rows that have entries."""
    buffer, factors, width = scratch(tables[0], (PIECE,)), _adam_factors(settings), chains.values.shape[1]
    firsts = chains.firsts[: chains.count[0]]
    for start in firsts_in_turn(chains, task, tasks):
        for i in range(start, min(start + CHAINS_AT_ONCE, len(firsts))):
            ahead = i + ROWS_AHEAD
            if ahead >= start + CHAINS_AT_ONCE:
                ahead += (tasks - 1) * CHAINS_AT_ONCE
            if ahead < len(firsts):
                fetch_first(chains, firsts[ahead])
                for table in tables:
                    fetch(table, chains.rows[firsts[ahead]] * width, min(width, PIECE))
            _adam_chain(tables, buffer, chains, firsts[i], settings, factors)


@kernel
def sgd(
    task: int, tasks: int, weights: Array, velocity: Array, gradient: Array, settings: Hyperparameters
) -> None:
    start, stop = share(task, tasks, len(weights), lanes(weights))
    rate, scale = _rate(settings), settings.scale[0]
    for j in range(start, stop, lanes(weights)):
        w = load(weights, j)
        v = fma(load(velocity, j), settings.beta1, fma(w, settings.weight_decay, load(gradient, j) * scale))
        store(velocity, j, v)
        store(weights, j, w - v * rate)


@kernel
def square_rows(task: int, tasks: int, out: Array, chains: Chains) -> None:
    buffer, total = scratch(chains.values, (PIECE,)), 0.0
    for start in firsts_in_turn(chains, task, tasks):
        for entry in chains.firsts[: chains.count[0]][start : start + CHAINS_AT_ONCE]:
            for left in range(0, chains.values.shape[1], PIECE):
                total += squared_length(buffer[: sum_chain(buffer, chains, entry, left)])
    out[task] = total


@kernel
def clip(task: int, tasks: int, out: Array, squares: Array, max_norm: float) -> None:
    scale = max_norm / math.sqrt(row_sum(squares))
    out[0] = 1 if scale > 1 else scale


def _adam_by_rows(update: Update, chains: Chains, settings: Hyperparameters, sparse: bool) -> None:
    elements = len(chains.rows) * (chains.values.shape[1] + 16) if sparse else update.parameter.size
    tables = tuple(map(flat, (update.parameter, *update.state)))
    launch(
        adam_named_rows if sparse else adam_all_rows,
        tasks_for(elements * ADAM_COST),
        tables,
        chains,
        settings,
    )


class OptimiserKernels(ArrayKernels):
    def clip_scale(self, gradients: Sequence[Gradient], max_norm: float) -> Array:
        counts = [tasks_for((g.values if isinstance(g, RowGradient) else g).size) for g in gradients]
        out, squares, start = np.empty(()), np.empty(sum(counts)), 0
        for gradient, tasks in zip(gradients, counts, strict=True):
            if isinstance(gradient, RowGradient):
                self._require_range(gradient.rows, gradient.table_rows)
                launch(square_rows, tasks, squares[start:], chains_of(gradient))
            else:
                launch(square_dense, tasks, squares[start:], flat(gradient))
            start += tasks
        launch(clip, 1, flat(out), squares, float(max_norm))
        return out

    def sgd_step(
        self,
        updates: Sequence[Update],
        steps: Array,
        rates: Array,
        momentum: float = 0.0,
        scale: Array | None = None,
    ) -> None:
        schedule = self._checked_schedule(updates, steps, rates, scale)
        for parameter, gradient, state, weight_decay in updates:
            settings = Hyperparameters(*schedule, float(momentum), 0.0, 0.0, float(weight_decay))
            arrays = map(flat, (parameter, *state, self._dense_gradient(gradient)))
            launch(sgd, tasks_for(parameter.size), *arrays, settings)

    def adamw_step(
        self,
        updates: Sequence[Update],
        steps: Array,
        rates: Array,
        betas: tuple[float, float] = (0.9, 0.999),
        epsilon: float = 1e-8,
        scale: Array | None = None,
        sparse: bool = False,
    ) -> None:
        schedule = self._checked_schedule(updates, steps, rates, scale)
        for update in updates:
            parameter, gradient, state, weight_decay = update
            settings = Hyperparameters(*schedule, *map(float, (*betas, epsilon, weight_decay)))
            fills_vectors = math.prod(parameter.shape[1:]) >= lanes_of(parameter)
            if isinstance(gradient, RowGradient) and (sparse or fills_vectors):
                _adam_by_rows(update, chains_of(gradient, sparse), settings, sparse)
            else:
                arrays = map(flat, (parameter, *state, self._dense_gradient(gradient)))
                launch(adam_dense, tasks_for(parameter.size * ADAM_COST), *arrays, settings)

    def adamw_mixed_step(
        self,
        update: Update,
        ids: Array,
        mixing: Array,
        gradient: Array,
        steps: Array,
        rates: Array,
        betas: tuple[float, float] = (0.9, 0.999),
        epsilon: float = 1e-8,
        scale: Array | None = None,
        sparse: bool = False,
    ) -> None:
        (words, width), other_uses = update.parameter.shape, update.gradient
        self._require_range(ids, words)
        schedule = self._checked_schedule([update], steps, rates, scale)
        settings = Hyperparameters(*schedule, *map(float, (*betas, epsilon, update.weight_decay)))
        entries = other_uses._replace(rows=self.concatenate([other_uses.rows, flat(ids)], 0))
        mixed = gradient.reshape(len(ids) * len(mixing), width), mixing
        _adam_by_rows(update, chains_of(entries, sparse, mixed), settings, sparse)

    def _checked_schedule(
        self, updates: Sequence[Update], steps: Array, rates: Array, scale: Array | None
    ) -> tuple[Array, Array, Array]:
        """Refuse a bad step before any weight changes, and return the first fields of `Hyperparameters`."""
        self._require_range(steps, MAX_STEPS)
        for parameter, gradient, state, _ in updates:
            for array in (parameter, *state):
                writable(array)
            if isinstance(gradient, RowGradient):
                self._require_range(gradient.rows, gradient.table_rows)
        return flat(steps), rates, UNSCALED if scale is None else flat(scale)
