"""Activations, softmax and dropout."""

import math

from nncore_spec.composites.arrays import ArrayOps
from nncore_spec.types import Activation, Array, Mask


class ActivationOps(ArrayOps):
    def activate(self, x: Array, activation: Activation) -> Array:
        """g(x): x, 1 / (1 + e⁻ˣ), tanh x, x clipped to [−1, 1], or max(x, 0). NaN stays NaN."""
        match activation:
            case "linear":
                return self.multiply(x, 1)
            case "sigmoid":
                return self.divide(1, self.add(1, self.exp(self.multiply(x, -1))))
            case "tanh":
                return self.tanh(x)
            case "hard-tanh":
                return self.where(self.less(x, -1), -1, self.where(self.less(1, x), 1, x))
            case "relu":
                return self.where(self.less(x, 0), 0, x)

    def activate_backward(self, gradient: Array, y: Array, activation: Activation) -> Array:
        """gradient · g′(x), from the output y = g(x). At a corner of ReLU or hard tanh the result is 0."""
        match activation:
            case "linear":
                return self.multiply(gradient, 1)
            case "sigmoid":
                return self.multiply(gradient, self.multiply(y, self.subtract(1, y)))
            case "tanh":
                return self.multiply(gradient, self.subtract(1, self.multiply(y, y)))
            case "hard-tanh":
                return self.where(self.less(self.multiply(y, y), 1), gradient, 0)
            case "relu":
                return self.where(self.less(0, y), gradient, 0)

    def logsumexp(self, x: Array) -> Array:
        """log Σ exp x over each row, shifted by the row's maximum so that nothing overflows.

        An element of −∞ adds nothing. A row with NaN or +∞, or with only −∞, gives NaN.
        """
        top = self.max(x, 1)
        return self.add(top, self.log(self.sum(self.exp(self.subtract(x, self._column(top))), 1)))

    def log_softmax(self, x: Array) -> Array:
        """x − log Σ exp x over each row."""
        shifted = self.subtract(x, self.max(x, 1, keepdims=True))
        return self.subtract(shifted, self.log(self.sum(self.exp(shifted), 1, keepdims=True)))

    def softmax(self, x: Array) -> Array:
        """exp x / Σ exp x over each row."""
        powers = self.exp(self.subtract(x, self.max(x, 1, keepdims=True)))
        return self.divide(powers, self.sum(powers, 1, keepdims=True))

    def dropout(self, x: Array, mask: Mask) -> Array:
        """x · 1/(1 − rate) where the mask keeps it, else 0. The op is its own backward pass."""
        offset = mask.first_row * math.prod(x.shape[1:])
        dropped = self.less(self.uniform(x.shape, mask.clock, mask.stream, offset), mask.rate)
        return self.where(dropped, 0, self.multiply(x, 1 / (1 - mask.rate)))

    def _masked(self, x: Array, mask: Mask | None) -> Array:
        return x if mask is None else self.dropout(x, mask)
