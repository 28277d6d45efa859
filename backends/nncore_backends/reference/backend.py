"""Applies the slides' formulas to each row of an array."""

from nncore_backends.reference.formulas import (
    ACTIVATIONS,
    CHAIN_RULES,
    layer,
    log_sum_exp,
    negative_log_likelihood,
    negative_log_likelihood_gradient,
    softmax,
)
from nncore_backends.reference.list_array import ListArray
from nncore_backends.reference.primitives import ListPrimitives, in_range
from nncore_spec import Activation, Mask, Precision


class ReferenceBackend(ListPrimitives):
    """The primitives, and the composites that appear on a slide. The rest run as they are defined."""

    name = "reference"

    def transpose(self, x: ListArray) -> ListArray:
        return ListArray((element for column in x.columns() for element in column), x.shape[::-1], x.dtype)

    def activate(self, x: ListArray, activation: Activation) -> ListArray:
        return x.like(map(ACTIVATIONS[activation], x.elements))

    def activate_backward(self, gradient: ListArray, y: ListArray, activation: Activation) -> ListArray:
        return y.like(map(CHAIN_RULES[activation], gradient.elements, y.elements))

    def dense(
        self,
        x: ListArray,
        weight: ListArray,
        bias: ListArray,
        activation: Activation = "linear",
        mask: Mask | None = None,
        precision: Precision = "float32",
    ) -> ListArray:
        columns, g = weight.columns(), ACTIVATIONS[activation]
        outputs = [unit for row in x.rows() for unit in layer(row, columns, bias.elements, g)]
        y = ListArray(outputs, (x.shape[0], len(columns)), x.dtype)
        return y if mask is None else self.dropout(y, mask)

    def logsumexp(self, x: ListArray) -> ListArray:
        return ListArray(map(log_sum_exp, x.rows()), x.shape[:1], x.dtype)

    def softmax(self, x: ListArray) -> ListArray:
        return x.like(probability for z in x.rows() for probability in softmax(z))

    def cross_entropy(self, logits: ListArray, targets: ListArray) -> ListArray:
        losses = map(negative_log_likelihood, logits.rows(), in_range(targets, logits.shape[1]))
        return ListArray(losses, targets.shape, logits.dtype)

    def cross_entropy_backward(self, gradient: ListArray, logits: ListArray, targets: ListArray) -> ListArray:
        examples = zip(gradient.elements, logits.rows(), in_range(targets, logits.shape[1]), strict=True)
        return logits.like(
            of_loss * part for of_loss, z, y in examples for part in negative_log_likelihood_gradient(z, y)
        )
