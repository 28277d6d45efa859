"""Optimiser steps, each in one pass over memory. A row-sparse gradient is summed row by row as it is used."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nncore_backends.numba.machine.language import (
    ceil_divide,
    fetch,
    fma,
    inline,
    kernel,
    lane_sum,
    lanes,
    load,
    load_whole,
    scratch,
    share,
    splat,
    sqrt,
    store,
    store_whole,
)
from nncore_backends.numba.machine.tape import launch
from nncore_backends.numba.ops.arrays import ArrayKernels, add_to, set_to
from nncore_backends.numba.ops.base import as_rows, empty, flat, lanes_of, tasks_for, writable
from nncore_backends.numba.ops.reductions import SUMMED_AT_ONCE, row_sum
from nncore_spec import Array, Gradient, RowGradient, Update

NONE = -1
PIECE = 1024
"""How many columns of a row-sparse gradient are summed at once."""
AHEAD = 4
"""How many entries of a chain, and how many slots, are fetched ahead of their use."""
ADAM_COST = 2
MAX_STEPS = np.iinfo(np.int64).max
UNSCALED = np.ones(1)


class Chains(NamedTuple):
    """The entries of a row-sparse gradient, linked by row.

    `heads` holds each named row's first entry, and `following` leads to its next one. Where `heads` is
    shorter than the table, it is a hash table. The entries past those of `values` are the ids that `embed`
    looked up. The values of each are its example's `mixtures` (batch, slots, width), weighted by `mixing`.
    """

    rows: Array
    values: Array
    mixtures: Array
    mixing: Array
    table_rows: int
    heads: Array
    following: Array


class Hyperparameters(NamedTuple):
    steps: Array
    rates: Array
    scale: Array
    beta1: float
    beta2: float
    epsilon: float
    weight_decay: float


@inline
def _slot(chains: Chains, row: int) -> int:
    """Where the row's first entry is, or would be."""
    if len(chains.heads) == chains.table_rows:
        return row
    last = len(chains.heads) - 1
    slot = (row + ((row & ~last) * 0x9E3779B1 >> 24)) & last
    while chains.heads[slot] != NONE and chains.rows[chains.heads[slot]] != row:
        slot = (slot + 1) & last
    return slot


@kernel
def link(task: int, tasks: int, chains: Chains) -> None:
    set_to(chains.heads, NONE)
    for entry in range(len(chains.rows) - 1, -1, -1):
        slot = _slot(chains, chains.rows[entry])
        chains.following[entry], chains.heads[slot] = chains.heads[slot], entry


@inline
def _place_in_ids(chains: Chains, entry: int) -> tuple[int, int]:
    """The example and the word of an entry that `embed` looked up."""
    place, words = entry - len(chains.values), max(chains.mixing.shape[1], 1)
    return place // words, place % words


@inline
def _fetch_chain(chains: Chains, entry: int, left: int, count: int) -> int:
    """Start to fetch a piece of the values of a chain's next `count` entries. Return the entry after them."""
    length = min(PIECE, chains.values.shape[1] - left)
    for _ in range(count):
        if entry == NONE:
            break
        if entry < len(chains.values):
            fetch(chains.values[entry], left, length)
        else:
            example, word = _place_in_ids(chains, entry)
            for slot in range(len(chains.mixing)):
                if chains.mixing[slot, word] != 0:
                    fetch(chains.mixtures[example, slot], left, length)
        entry = chains.following[entry]
    return entry


@inline
def _sum_chain(buffer: Array, chains: Chains, entry: int, left: int) -> int:
    """Sum a chain's values, in the piece of columns from `left` on. Return the length of `buffer` used."""
    total = buffer[: ceil_divide(min(PIECE, chains.values.shape[1] - left), lanes(buffer)) * lanes(buffer)]
    set_to(total, 0)
    upcoming = _fetch_chain(chains, chains.following[entry], left, AHEAD)
    while entry != NONE:
        upcoming = _fetch_chain(chains, upcoming, left, 1)
        if entry < len(chains.values):
            add_to(total, chains.values[entry, left:])
        else:
            example, word = _place_in_ids(chains, entry)
            for slot in range(len(chains.mixing)):
                weight, row = chains.mixing[slot, word], chains.mixtures[example, slot]
                if weight != 0:
                    for j in range(0, len(total), lanes(total)):
                        store_whole(total, j, fma(load(row, left + j), weight, load_whole(total, j)))
        entry = chains.following[entry]
    return len(total)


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


@kernel
def adam_rows(
    task: int,
    tasks: int,
    weights: Array,
    mean: Array,
    variance: Array,
    chains: Chains,
    settings: Hyperparameters,
    sparse: bool,
) -> None:
    """Update flattened tables. Unless `sparse`, slots are rows, and those without entries count as 0."""
    buffer, factors, width = scratch(weights, (PIECE,)), _adam_factors(settings), chains.values.shape[1]
    start, stop = share(task, tasks, len(chains.heads), 1)
    unnamed_from = start
    for slot in range(start, stop + 1):  # One more turn ends the last run.
        if slot + AHEAD < stop:
            _fetch_chain(chains, chains.heads[slot + AHEAD], 0, 1)
        if slot < stop and chains.heads[slot] == NONE:
            continue
        if not sparse:
            run = slice(unnamed_from * width, slot * width)
            _adam(weights[run], mean[run], variance[run], buffer[:0], settings, factors)
            unnamed_from = slot + 1
        if slot < stop:
            entry = chains.heads[slot]
            first = chains.rows[entry] * width
            if sparse:  # The rows lie far apart, so the next one is fetched while this one is summed.
                upcoming = slot + 1
                while upcoming < stop - 1 and chains.heads[upcoming] == NONE:
                    upcoming += 1
                if upcoming < stop and chains.heads[upcoming] != NONE:
                    for table in (weights, mean, variance):
                        fetch(table, chains.rows[chains.heads[upcoming]] * width, min(width, PIECE))
            for left in range(0, width, PIECE):
                gradient = buffer[: _sum_chain(buffer, chains, entry, left)]
                part = slice(first + left, first + min(left + PIECE, width))
                _adam(weights[part], mean[part], variance[part], gradient, settings, factors)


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


@inline
def _squares(row: Array) -> float:
    total = splat(row, 0)
    for j in range(0, len(row), lanes(row)):
        total = fma(load(row, j), load(row, j), total)
    return float(lane_sum(total))


@kernel
def square_dense(task: int, tasks: int, out: Array, gradient: Array) -> None:
    start, stop = share(task, tasks, len(gradient), SUMMED_AT_ONCE)
    total = 0.0
    for left in range(start, stop, SUMMED_AT_ONCE):
        total += _squares(gradient[left : left + SUMMED_AT_ONCE])
    out[task] = total


@kernel
def square_rows(task: int, tasks: int, out: Array, chains: Chains) -> None:
    buffer, total = scratch(chains.values, (PIECE,)), 0.0
    start, stop = share(task, tasks, len(chains.heads), 1)
    for slot in range(start, stop):
        if chains.heads[slot] != NONE:
            for left in range(0, chains.values.shape[1], PIECE):
                total += _squares(buffer[: _sum_chain(buffer, chains, chains.heads[slot], left)])
    out[task] = total


@kernel
def clip(task: int, tasks: int, out: Array, squares: Array, max_norm: float) -> None:
    scale = max_norm / math.sqrt(row_sum(squares))
    out[0] = 1 if scale > 1 else scale


def _chains(gradient: RowGradient, may_hash: bool = True, mixed: tuple[Array, Array] | None = None) -> Chains:
    rows, values, table_rows = gradient
    heads = min(table_rows, 2 << len(rows).bit_length()) if may_hash else table_rows
    links = empty((heads,), np.int64), empty(rows.shape, np.int64)
    mixtures, mixing = mixed or (np.empty((0, 0, 0), values.dtype), np.empty((0, 0), values.dtype))
    chains = Chains(rows, as_rows(values), mixtures, mixing, table_rows, *links)
    launch(link, 1, chains)
    return chains


def _adam_by_rows(update: Update, chains: Chains, settings: Hyperparameters, sparse: bool) -> None:
    elements = len(chains.rows) * (chains.values.shape[1] + 16) if sparse else update.parameter.size
    tables = map(flat, (update.parameter, *update.state))
    launch(adam_rows, tasks_for(elements * ADAM_COST), *tables, chains, settings, sparse)


class OptimiserKernels(ArrayKernels):
    def clip_scale(self, gradients: Sequence[Gradient], max_norm: float) -> Array:
        counts = [tasks_for((g.values if isinstance(g, RowGradient) else g).size) for g in gradients]
        out, squares, start = np.empty(()), np.empty(sum(counts)), 0
        for gradient, tasks in zip(gradients, counts, strict=True):
            if isinstance(gradient, RowGradient):
                self._require_range(gradient.rows, gradient.table_rows)
                launch(square_rows, tasks, squares[start:], _chains(gradient))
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
            fills_vectors = math.prod(parameter.shape[1:]) >= 2 * lanes_of(parameter)
            if isinstance(gradient, RowGradient) and (sparse or fills_vectors):
                _adam_by_rows(update, _chains(gradient, sparse), settings, sparse)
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
        mixed = gradient.reshape(len(ids), len(mixing), width), mixing
        _adam_by_rows(update, _chains(entries, sparse, mixed), settings, sparse)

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
