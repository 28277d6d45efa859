"""How many parameters an n-gram model has, worked out without allocating any."""

import math
from dataclasses import astuple, dataclass
from numbers import Integral
from typing import Literal

from nncore import nn
from nncore.errors import SettingError
from nncore.lm.neural.network import DenseInput, NgramNet
from nncore.lm.neural.presets import from_preset
from nncore_spec import Shape


@dataclass(frozen=True)
class NgramShapes:
    """The shapes in h = g(xW₁ + b₁) and P = softmax(hW₂ + b₂). One-hot inputs have no embeddings."""

    embeddings: Shape | None
    hidden_weight: Shape
    hidden_bias: Shape
    output_weight: Shape
    output_bias: Shape

    @property
    def parameters(self) -> int:
        """How many numbers they hold together, the embeddings included."""
        return sum(math.prod(shape) for shape in astuple(self) if shape is not None)


def ngram_shapes(
    words: int,
    *,
    context: int = 5,
    embedding_size: int = 300,
    hidden_size: int = 300,
    inputs: Literal["dense", "one-hot"] = "dense",
) -> NgramShapes:
    """The shapes of the net that the `lecture` preset trains, for a vocabulary of `words`.

    >>> shapes = ngram_shapes(10_000, inputs="one-hot")
    >>> shapes.hidden_weight, shapes.parameters
    ((50000, 300), 18010300)
    """
    sizes = {"context": context, "embedding_size": embedding_size, "hidden_size": hidden_size}
    settings = from_preset("lecture", {**sizes, "inputs": inputs})
    with nn.shapes_only():
        net = NgramNet(_positive("words", words), settings)
    output = net.output_weight.shape[::-1], net.output_bias.shape  # The net stores W₂ᵀ.
    first = net.input
    if isinstance(first, DenseInput):
        return NgramShapes(
            first.embedding.table.shape, first.dense.weight.shape, first.dense.bias.shape, *output
        )
    return NgramShapes(None, first.rows.table.shape, first.bias.shape, *output)


def count_based_parameters(words: int, order: int) -> int:
    """The size of a full table of n-gram probabilities: one for each sequence of `order` words.

    >>> count_based_parameters(10_000, order=3)
    1000000000000
    """
    return int(_positive("words", words) ** _positive("order", order))


def _positive(name: str, value: int) -> int:
    """The value as a Python integer, which cannot overflow."""
    if not isinstance(value, Integral) or value < 1:
        raise SettingError(f"{name} must be a whole number from 1 up, not {value!r}")
    return int(value)
