"""Dense layers and layer norm, each with its backward pass."""

from nncore_spec.composites.activations import ActivationOps
from nncore_spec.types import Activation, Array, LayerGradients, Mask, Precision

LAYER_NORM_EPSILON = 1e-5


class LayerOps(ActivationOps):
    def dense(
        self,
        x: Array,
        weight: Array,
        bias: Array,
        activation: Activation = "linear",
        mask: Mask | None = None,
        precision: Precision = "float32",
    ) -> Array:
        """g(xW + b), followed by dropout if there is a mask."""
        linear = self.add(self.matmul(x, weight, precision=precision), bias)
        return self._masked(self.activate(linear, activation), mask)

    def dense_backward(
        self,
        gradient: Array,
        x: Array,
        weight: Array,
        y: Array,
        activation: Activation = "linear",
        mask: Mask | None = None,
        precision: Precision = "float32",
        need_x: bool = True,
    ) -> LayerGradients:
        """δWᵀ (if `need_x`), xᵀδ and Σ δ, where y is what `dense` returned and δ the gradient of xW + b."""
        if mask is not None:
            # Dividing by the factor that dropout multiplied by gives hard tanh's ±1 back exactly.
            gradient, y = self.dropout(gradient, mask), self.divide(y, 1 / (1 - mask.rate))
        delta = self.activate_backward(gradient, y, activation)
        return LayerGradients(
            self.matmul(delta, weight, transpose_b=True, precision=precision) if need_x else None,
            self.matmul(x, delta, transpose_a=True, precision=precision),
            self.sum(delta, 0),
        )

    def layer_norm(self, x: Array, weight: Array, bias: Array) -> Array:
        """(x − mean) / √(variance + 10⁻⁵) · weight + bias, with the mean and variance of each row."""
        normal, _ = self._standardise(x)
        return self.add(self.multiply(normal, weight), bias)

    def layer_norm_backward(self, gradient: Array, x: Array, weight: Array) -> LayerGradients:
        """The gradients of `layer_norm`."""
        normal, deviation = self._standardise(x)
        scaled = self.multiply(gradient, weight)
        along = self.multiply(normal, self._row_mean(self.multiply(scaled, normal)))
        return LayerGradients(
            self.divide(self.subtract(self.subtract(scaled, self._row_mean(scaled)), along), deviation),
            self.sum(self.multiply(gradient, normal), 0),
            self.sum(gradient, 0),
        )

    def _row_mean(self, x: Array) -> Array:
        return self.divide(self.sum(x, 1, keepdims=True), x.shape[1])

    def _standardise(self, x: Array) -> tuple[Array, Array]:
        centred = self.subtract(x, self._row_mean(x))
        deviation = self.sqrt(self.add(self._row_mean(self.multiply(centred, centred)), LAYER_NORM_EPSILON))
        return self.divide(centred, deviation), deviation
