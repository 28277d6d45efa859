"""The output layer, alone and fused with its loss."""

import math

from nncore_spec.composites.losses import LossOps
from nncore_spec.types import Array, Precision, ProjectionLoss, RowGradient


class OutputLayerOps(LossOps):
    def project(self, hidden: Array, weight: Array, bias: Array, precision: Precision = "float32") -> Array:
        """The logits z = hWᵀ + b. The weight has one row for each class, as an embedding table has."""
        return self.add(self.matmul(hidden, weight, transpose_b=True, precision=precision), bias)

    def projection_log_probs(
        self, hidden: Array, weight: Array, bias: Array, targets: Array, precision: Precision = "float32"
    ) -> Array:
        """log softmax(hWᵀ + b)[y] for each row. A fast backend never holds all the logits at once."""
        return self.pick(self.log_softmax(self.project(hidden, weight, bias, precision)), targets)

    def projection_loss(
        self,
        hidden: Array,
        weight: Array,
        bias: Array,
        targets: Array,
        penalty: float = 0.0,
        precision: Precision = "float32",
    ) -> ProjectionLoss:
        """The mean of −z[y] + log Z + penalty·(log Z)², with z = hWᵀ + b and Z = Σ exp z, and its gradients.

        The penalty teaches a model to normalise itself.
        """
        loss, delta = self._softmax_loss(self.project(hidden, weight, bias, precision), targets, penalty)
        return ProjectionLoss(
            loss,
            self.matmul(delta, weight, precision=precision),
            self.matmul(delta, hidden, transpose_a=True, precision=precision),
            self.sum(delta, 0),
        )

    def sampled_projection_loss(
        self,
        hidden: Array,
        weight: Array,
        bias: Array,
        targets: Array,
        samples: Array,
        log_inclusion: Array,
        penalty: float = 0.0,
        precision: Precision = "float32",
    ) -> ProjectionLoss:
        """`projection_loss` with Z estimated from a sample of classes that the batch shares.

        Z = exp z[y] + Σ exp(z[s] − log_inclusion[s]), over the samples s other than y. The gradients of
        the weight and the bias are row-sparse: first the targets, then the samples.
        """
        batch, count, classes = targets.shape[0], samples.shape[0], weight.shape[0]
        target_rows, sample_rows = self.gather(weight, targets), self.gather(weight, samples)
        own = self.add(self.sum(self.multiply(hidden, target_rows), 1), self.gather(bias, targets))
        corrected_bias = self.subtract(self.gather(bias, samples), self.gather(log_inclusion, samples))
        others = self.project(hidden, sample_rows, corrected_bias, precision)
        others = self.where(self.equal(self._column(targets), samples), -math.inf, others)

        logits = self.concatenate([self._column(own), others], 1)
        loss, delta = self._softmax_loss(logits, self.full((batch,), 0, "int64"), penalty)
        own_delta, other_delta = self.slice(delta, 1, 0, 1), self.slice(delta, 1, 1, count + 1)

        rows = self.concatenate([targets, samples], 0)
        from_samples = self.matmul(other_delta, sample_rows, precision=precision)
        of_samples = self.matmul(other_delta, hidden, transpose_a=True, precision=precision)
        of_bias = [self.reshape(own_delta, (batch,)), self.sum(other_delta, 0)]
        return ProjectionLoss(
            loss,
            self.add(self.multiply(own_delta, target_rows), from_samples),
            RowGradient(rows, self.concatenate([self.multiply(own_delta, hidden), of_samples], 0), classes),
            RowGradient(rows, self.concatenate(of_bias, 0), classes),
        )

    def _softmax_loss(self, logits: Array, targets: Array, penalty: float) -> tuple[Array, Array]:
        """The mean penalised loss, and its gradient with respect to the logits."""
        batch = logits.shape[0]
        losses = self.cross_entropy(logits, targets)
        delta = self.cross_entropy_backward(self.full((batch,), 1, self.dtype(logits)), logits, targets)
        if penalty:
            log_z = self.logsumexp(logits)
            losses = self.add(losses, self.multiply(self.multiply(log_z, log_z), penalty))
            of_log_z = self._column(self.multiply(log_z, 2 * penalty))
            delta = self.add(delta, self.multiply(self.softmax(logits), of_log_z))
        return self.divide(self.sum(losses), batch), self.divide(delta, batch)
