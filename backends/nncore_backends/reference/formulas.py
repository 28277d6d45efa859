"""The formulas of the lectures, one number at a time. Vectors are rows, and a layer is g(xW + b)."""

import math
from collections.abc import Callable

from nncore_backends.reference.list_array import ListArray
from nncore_backends.reference.primitives import ListPrimitives, in_range
from nncore_backends.reference.scalars import dot, exp, largest, log
from nncore_spec import Activation, Mask, Precision

ACTIVATIONS: dict[Activation, Callable[[float], float]] = {
    "linear": lambda x: x,
    "sigmoid": lambda x: 1 / (1 + exp(-x)),
    "tanh": math.tanh,
    "hard-tanh": lambda x: -1 if x < -1 else 1 if x > 1 else x,
    "relu": lambda x: 0 if x < 0 else x,
}

# Each takes the incoming gradient and the output y = g(x), and returns gradient · g′(x).
CHAIN_RULES: dict[Activation, Callable[[float, float], float]] = {
    "linear": lambda gradient, y: gradient,
    "sigmoid": lambda gradient, y: gradient * y * (1 - y),
    "tanh": lambda gradient, y: gradient * (1 - y * y),
    "hard-tanh": lambda gradient, y: gradient if -1 < y < 1 else 0,
    "relu": lambda gradient, y: gradient if y > 0 else 0,
}


def shifted(z: list[float]) -> list[float]:
    """z − max z, which has the same softmax as z and cannot overflow."""
    top = largest(z)
    return [logit - top for logit in z]


def softmax(z: list[float]) -> list[float]:
    powers = [exp(logit) for logit in shifted(z)]
    total = sum(powers)
    return [power / total for power in powers]


def negative_log_likelihood(z: list[float], y: int) -> float:
    z = shifted(z)
    return -z[y] + log(sum(exp(logit) for logit in z))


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
        g = ACTIVATIONS[activation]
        units = list(zip(weight.columns(), bias.elements, strict=True))
        outputs = [g(dot(row, w) + b) for row in x.rows() for w, b in units]
        y = ListArray(outputs, (x.shape[0], len(units)), x.dtype)
        return y if mask is None else self.dropout(y, mask)

    def softmax(self, x: ListArray) -> ListArray:
        return x.like(probability for z in x.rows() for probability in softmax(z))

    def cross_entropy(self, logits: ListArray, targets: ListArray) -> ListArray:
        losses = map(negative_log_likelihood, logits.rows(), in_range(targets, logits.shape[1]))
        return ListArray(losses, targets.shape, logits.dtype)

    def cross_entropy_backward(self, gradient: ListArray, logits: ListArray, targets: ListArray) -> ListArray:
        examples = zip(gradient.elements, logits.rows(), in_range(targets, logits.shape[1]), strict=True)
        return logits.like(
            slope * (probability - (i == y))
            for slope, z, y in examples
            for i, probability in enumerate(softmax(z))
        )
