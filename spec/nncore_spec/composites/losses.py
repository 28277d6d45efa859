"""Losses from logits, each with its backward pass."""

from nncore_spec.composites.activations import ActivationOps
from nncore_spec.types import Array


class LossOps(ActivationOps):
    def cross_entropy(self, logits: Array, targets: Array) -> Array:
        """−z[y] + log Σ exp z for each row z and its target y."""
        return self.multiply(self.pick(self.log_softmax(logits), targets), -1)

    def cross_entropy_backward(self, gradient: Array, logits: Array, targets: Array) -> Array:
        """gradient · (softmax(z) − one_hot(y)) for each row."""
        classes = self.arange(logits.shape[1])
        is_target = self.equal(self._column(self.gather(classes, targets)), classes)
        error = self.subtract(self.softmax(logits), self.cast(is_target, self.dtype(logits)))
        return self.multiply(error, self._column(gradient))

    def binary_cross_entropy(self, logits: Array, targets: Array) -> Array:
        """−y log σ(z) − (1 − y) log(1 − σ(z)), computed as max(z, 0) − zy + log(1 + exp(−|z|))."""
        positive = self.activate(logits, "relu")
        minus_size = self.where(self.less(logits, 0), logits, self.multiply(logits, -1))
        tail = self.log(self.add(1, self.exp(minus_size)))
        return self.add(self.subtract(positive, self.multiply(logits, targets)), tail)

    def binary_cross_entropy_backward(self, gradient: Array, logits: Array, targets: Array) -> Array:
        """gradient · (σ(z) − y)."""
        return self.multiply(gradient, self.subtract(self.activate(logits, "sigmoid"), targets))
