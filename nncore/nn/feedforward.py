"""Fully connected nets of several layers, and connections that skip layers."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np

from nncore.autograd import Tensor, TensorLike
from nncore.nn.layers import Dense, Sequential
from nncore.nn.module import Module, Seed
from nncore_spec import Activation, ArgumentError, DType, ShapeError


class FeedForward(Sequential):
    """Dense layers one after another: (batch, widths[0]) → (batch, widths[-1]).

    `activations` has one name for each layer, or is one name for them all. Dropout acts between layers.

    >>> net = FeedForward([3, 4, 2], ["sigmoid", "linear"], seed=0)
    >>> [layer.weight.shape for layer in net.layers]
    [(3, 4), (4, 2)]
    """

    layers: tuple[Dense, ...]

    def __init__(
        self,
        widths: Sequence[int],
        activations: Activation | Sequence[Activation],
        *,
        dropout: float = 0.0,
        seed: Seed = None,
        dtype: DType = "float32",
    ) -> None:
        depth = len(widths) - 1
        if depth < 1:
            raise ArgumentError(
                f"a net needs the widths of its input and of at least one layer, not {widths}"
            )
        names = [activations] * depth if isinstance(activations, str) else activations
        if len(names) != depth:
            raise ArgumentError(
                f"the widths {widths} make {depth} layers, but there are {len(names)} activations"
            )
        generator, rates = np.random.default_rng(seed), [dropout] * (depth - 1) + [0.0]
        self.layers = tuple(
            Dense(inputs, outputs, name, dropout=rate, seed=generator, dtype=dtype)
            for (inputs, outputs), name, rate in zip(pairwise(widths), names, rates, strict=True)
        )


class Highway(Module):
    """Carries x past `body`, which may be any number of layers: (batch, inputs) → (batch, outputs).

    The plain form is body(x) + x. The gated form is t·body(x) + (1 − t)·x, with a learned gate
    t = sigmoid(xG + c). Where the body changes the width, x is carried through a linear layer.

    >>> Highway(FeedForward([4, 8, 4], "relu", seed=0), 4, gated=True, seed=1)([[1, 2, 3, 4]]).shape
    (1, 4)
    """

    def __init__(
        self,
        body: Callable[[TensorLike], Tensor],
        inputs: int,
        outputs: int | None = None,
        *,
        gated: bool = False,
        seed: Seed = None,
        dtype: DType = "float32",
    ) -> None:
        generator, outputs = np.random.default_rng(seed), inputs if outputs is None else outputs
        self.body = body
        self.carry = None if outputs == inputs else Dense(inputs, outputs, seed=generator, dtype=dtype)
        self.gate = Dense(inputs, outputs, "sigmoid", seed=generator, dtype=dtype) if gated else None

    def forward(self, x: TensorLike) -> Tensor:
        transformed = self.body(x)
        carried = transformed.like(x) if self.carry is None else self.carry(x)
        if transformed.shape != carried.shape:
            raise ShapeError(
                f"the body gives shape {transformed.shape}, but the highway carries {carried.shape}; "
                "give the body's width as `outputs`"
            )
        if self.gate is None:
            return transformed + carried
        gate = self.gate(x)
        return gate * transformed + (1 - gate) * carried
