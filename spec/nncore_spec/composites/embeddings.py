"""Embeddings, and their backward pass."""

from nncore_spec.composites.activations import ActivationOps
from nncore_spec.types import Array, Mask


class EmbeddingOps(ActivationOps):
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

    def _mix(self, mixing: Array, vectors: Array) -> Array:
        """(slots, words) weights applied to (batch, words, width) vectors."""
        batch, words, width = vectors.shape
        weights = self._column(mixing)
        terms = self.multiply(weights, self.reshape(vectors, (batch, 1, words, width)))
        return self.sum(self.where(self.equal(weights, 0), 0, terms), 2)
