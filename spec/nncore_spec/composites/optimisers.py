"""Optimiser steps.

Each takes `steps`, the number of steps taken so far, and `rates`, the learning rate of each step.
The last rate holds from then on. `scale`, where given, multiplies every gradient first.
"""

import math
from collections.abc import Sequence

from nncore_spec.composites.embeddings import EmbeddingOps
from nncore_spec.types import Array, Gradient, RowGradient, Update


class OptimiserOps(EmbeddingOps):
    def clip_scale(self, gradients: Sequence[Gradient], max_norm: float) -> Array:
        """min(1, max_norm / ‖g‖), where g is all the gradients as one vector. NaN stays NaN."""
        squares = self.full((), 0, "float64")
        for gradient in map(self._dense_gradient, gradients):
            self.accumulate(squares, self.cast(self.sum(self.multiply(gradient, gradient)), "float64"))
        scale = self.divide(max_norm, self.sqrt(squares))
        return self.where(self.less(1, scale), 1, scale)

    def sgd_step(
        self,
        updates: Sequence[Update],
        steps: Array,
        rates: Array,
        momentum: float = 0.0,
        scale: Array | None = None,
    ) -> None:
        """v ← momentum·v + g + weight_decay·w, and then w ← w − rate·v."""
        for update in updates:
            weights, (velocity,) = update.parameter, update.state
            gradient = self.add(
                self._scaled_gradient(update, scale), self.multiply(weights, update.weight_decay)
            )
            self.assign(velocity, self.add(self.multiply(velocity, momentum), gradient))
            rate = self.cast(self._rate(steps, rates), self.dtype(weights))
            self.assign(weights, self.subtract(weights, self.multiply(velocity, rate)))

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
        """m ← β₁m + (1 − β₁)g, v ← β₂v + (1 − β₂)g², and w ← w − rate·(m̂ / (√v̂ + ε) + weight_decay·w).

        m̂ = m / (1 − β₁ᵗ) and v̂ = v / (1 − β₂ᵗ), with t = steps + 1. A row-sparse gradient is 0 in the
        rows that it does not name. With `sparse`, those rows of w, m and v are left as they are.
        """
        for update in updates:
            weights, (mean, variance) = update.parameter, update.state
            gradient = self._scaled_gradient(update, scale)
            rate, mean_correction, variance_correction = (
                self.cast(number, self.dtype(weights))
                for number in (self._rate(steps, rates), *(self._one_minus_power(b, steps) for b in betas))
            )
            new_mean = self._moving_average(mean, gradient, betas[0])
            new_variance = self._moving_average(variance, self.multiply(gradient, gradient), betas[1])
            denominator = self.add(self.sqrt(self.divide(new_variance, variance_correction)), epsilon)
            direction = self.divide(self.divide(new_mean, mean_correction), denominator)
            direction = self.add(direction, self.multiply(weights, update.weight_decay))
            new_weights = self.subtract(weights, self.multiply(direction, rate))

            for old, new in ((weights, new_weights), (mean, new_mean), (variance, new_variance)):
                if sparse and isinstance(update.gradient, RowGradient):
                    new = self.where(self._named_rows(update.gradient), new, old)
                self.assign(old, new)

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
        """`adamw_step` for a table that `embed` read with `ids` and `mixing`, given its result's `gradient`.

        The update's own gradient is row-sparse, and comes from the table's other uses. A fast backend never
        holds a row for each id.
        """
        rows, values, table_rows = update.gradient
        rows = self.concatenate([rows, self.reshape(ids, (math.prod(ids.shape),))], 0)
        values = self.concatenate([values, self.embed_backward(gradient, values.shape[1], mixing)], 0)
        whole = update._replace(gradient=RowGradient(rows, values, table_rows))
        self.adamw_step([whole], steps, rates, betas, epsilon, scale, sparse)

    def _rate(self, steps: Array, rates: Array) -> Array:
        last = rates.shape[0] - 1
        return self.gather(rates, self.where(self.less(steps, last), steps, last))

    def _one_minus_power(self, beta: float, steps: Array) -> Array:
        exponent = self.cast(self.add(steps, 1), "float64")
        return self.subtract(1, self.exp(self.multiply(exponent, math.log(beta) if beta else -math.inf)))

    def _moving_average(self, old: Array, new: Array, beta: float) -> Array:
        return self.add(self.multiply(old, beta), self.multiply(new, 1 - beta))

    def _scaled_gradient(self, update: Update, scale: Array | None) -> Array:
        gradient = self._dense_gradient(update.gradient)
        return gradient if scale is None else self.multiply(gradient, self.cast(scale, self.dtype(gradient)))

    def _named_rows(self, gradient: RowGradient) -> Array:
        rows, values, table_rows = gradient
        ones = self.full((rows.shape[0], *(1 for _ in values.shape[1:])), 1, "int64")
        return self.densify(RowGradient(rows, ones, table_rows))
