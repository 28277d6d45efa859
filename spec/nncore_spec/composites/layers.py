"""Layers, each with its backward pass."""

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

    def embed(self, table: Array, ids: Array, mixing: Array | None = None, mask: Mask | None = None) -> Array:
        """The embeddings of each row's words side by side, followed by dropout if there is a mask.

        With `mixing`, slot s holds Σⱼ mixing[s, j] · table[ids[j]] instead. Terms of weight 0 are left out.
        """
        (batch, words), width = ids.shape, table.shape[1]
        vectors = self.gather(table, ids)
        if mixing is not None:
            vectors = self._mix(mixing, vectors)
        slots = words if mixing is None else mixing.shape[0]
        return self._masked(self.reshape(vectors, (batch, slots * width)), mask)

    def embed_backward(
        self, gradient: Array, width: int, mixing: Array | None = None, mask: Mask | None = None
    ) -> Array:
        """The gradient of each row that `embed` looked up, in the order of its `ids`."""
        batch, slots = gradient.shape[0], gradient.shape[1] // width
        # Reshaping alone would hand the caller's own memory back.
        kept = self.multiply(gradient, 1) if mask is None else self.dropout(gradient, mask)
        vectors = self.reshape(kept, (batch, slots, width))
        if mixing is not None:
            vectors = self._mix(self.transpose(mixing), vectors)
        return self.reshape(vectors, (batch * vectors.shape[1], width))

    def embedding_bag(self, table: Array, ids: Array, weights: Array, offsets: Array) -> Array:
        """out[b] = Σ weights[i] · table[ids[i]], over offsets[b] ≤ i < offsets[b + 1].

        Offsets never fall, and lie in [0, entries]. Entries outside all bags are padding: they add
        nothing, but their ids must be in range.
        """
        bags = offsets.shape[0] - 1
        sums = self.full((bags + 2, table.shape[1]), 0, self.dtype(table))
        terms = self.multiply(self.gather(table, ids), self._column(weights))
        self.scatter_add(sums, self._offsets_reached(offsets, ids.shape[0]), terms)
        return self.slice(sums, 0, 1, bags + 1)

    def embedding_bag_backward(self, gradient: Array, weights: Array, offsets: Array) -> Array:
        """The gradient of each row that `embedding_bag` looked up. It is 0 for padding."""
        padding = self.full((1, gradient.shape[1]), 0, self.dtype(gradient))
        by_bag = self.concatenate([padding, gradient, padding], 0)
        by_entry = self.gather(by_bag, self._offsets_reached(offsets, weights.shape[0]))
        return self.multiply(by_entry, self._column(weights))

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

    def _mix(self, mixing: Array, vectors: Array) -> Array:
        """(slots, words) weights applied to (batch, words, width) vectors."""
        batch, words, width = vectors.shape
        weights = self._column(mixing)
        terms = self.multiply(weights, self.reshape(vectors, (batch, 1, words, width)))
        return self.sum(self.where(self.equal(weights, 0), 0, terms), 2)

    def _offsets_reached(self, offsets: Array, entries: int) -> Array:
        """For each entry, how many offsets are at or before it: its bag plus 1."""
        starts = self.full((entries + 1,), 0, "int64")
        self.scatter_add(starts, offsets, self.full(offsets.shape, 1, "int64"))
        return self.slice(self.cumsum(starts), 0, 0, entries)

    def _row_mean(self, x: Array) -> Array:
        return self.divide(self.sum(x, 1, keepdims=True), x.shape[1])

    def _standardise(self, x: Array) -> tuple[Array, Array]:
        centred = self.subtract(x, self._row_mean(x))
        deviation = self.sqrt(self.add(self._row_mean(self.multiply(centred, centred)), LAYER_NORM_EPSILON))
        return self.divide(centred, deviation), deviation
