"""The formulas of the lectures, one number at a time. R7 is slide 7 of lecture R, and vectors are rows."""

import math
from collections.abc import Callable

from nncore_backends.reference.scalars import exp, largest, log
from nncore_spec import Activation

Vector = list[float]

# R16–19, H14
ACTIVATIONS: dict[Activation, Callable[[float], float]] = {
    "linear": lambda x: x,
    "sigmoid": lambda x: 1 / (1 + exp(-x)),
    "tanh": math.tanh,
    "hard-tanh": lambda x: -1 if x < -1 else 1 if x > 1 else x,
    "relu": lambda x: 0 if x < 0 else x,
}

# R22–28. Each takes the incoming gradient and the output y = g(x), and returns gradient · g′(x).
CHAIN_RULES: dict[Activation, Callable[[float, float], float]] = {
    "linear": lambda gradient, y: gradient,
    "sigmoid": lambda gradient, y: gradient * y * (1 - y),
    "tanh": lambda gradient, y: gradient * (1 - y * y),
    "hard-tanh": lambda gradient, y: gradient if -1 < y < 1 else 0,
    "relu": lambda gradient, y: gradient if y > 0 else 0,
}


def dot(a: Vector, b: Vector) -> float:
    """R7: Σ aᵢbᵢ."""
    return sum(a_i * b_i for a_i, b_i in zip(a, b, strict=True))


def layer(x: Vector, columns: list[Vector], bias: Vector, g: Callable[[float], float]) -> Vector:
    """R20, H15: g(xW + b). Each column of W holds the weights of one unit."""
    return [g(dot(x, w) + b) for w, b in zip(columns, bias, strict=True)]


def shifted(z: Vector) -> Vector:
    """z − max z, which has the same softmax as z and cannot overflow."""
    top = largest(z)
    return [z_i - top for z_i in z]


def softmax(z: Vector) -> Vector:
    """R30–31: exp zᵢ / Σ exp z."""
    powers = [exp(z_i) for z_i in shifted(z)]
    total = sum(powers)
    return [power / total for power in powers]


def log_sum_exp(z: Vector) -> float:
    """R36–37: log Σ exp z."""
    return largest(z) + log(sum(exp(z_i) for z_i in shifted(z)))


def negative_log_likelihood(z: Vector, y: int) -> float:
    """R36–37: −log softmax(z)[y], which is −z[y] + log Σ exp z."""
    z = shifted(z)
    return -z[y] + log_sum_exp(z)


def negative_log_likelihood_gradient(z: Vector, y: int) -> Vector:
    """Its gradient with respect to z: the softmax, less 1 at the target."""
    return [probability - (i == y) for i, probability in enumerate(softmax(z))]
