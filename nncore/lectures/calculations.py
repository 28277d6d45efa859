"""Each kind of calculation in the lectures, done through the public interface on the backend in force."""

import math
from collections.abc import Sequence
from typing import Any

from numpy.typing import ArrayLike

from nncore import losses, nn
from nncore.autograd import Tensor
from nncore.graph import trace_graph
from nncore.lm.neural.parameter_counts import count_based_parameters, ngram_shapes
from nncore_spec import Activation, DType
from nncore_spec.lecture_examples import Example


def lecture_graph(
    x: float = 1, w: Sequence[float] = (1, 3, 2), factor: float = 2, dtype: DType = "float32"
) -> dict[str, Tensor]:
    """The nodes of the graph on R23–28, by name. `factor=1` gives the formula that R22 states instead.

    >>> lecture_graph()["z"].item()
    15.0
    """
    given, w0, w1, w2 = (Tensor(value, requires_grad=True, dtype=dtype) for value in (x, *w))
    a = factor * given * w1
    b = a + w0
    c = w2**2
    return {"x": given, "w₀": w0, "w₁": w1, "w₂": w2, "a": a, "b": b, "c": c, "z": b + 2 * c}


def calculate(example: Example, dtype: DType) -> Any:
    """The example's result: a number, or lists of numbers. Sizes and counts are ints."""
    result = getattr(_Calculations(dtype), example.calculation)(**example.given)
    return result.numpy().tolist() if isinstance(result, Tensor) else result


class _Calculations:
    """A method for each `Example.calculation`, which takes what the example gives."""

    def __init__(self, dtype: DType) -> None:
        self.dtype: DType = dtype

    def transpose(self, matrix: ArrayLike) -> Tensor:
        return self._tensor(matrix).T

    def product(self, left: ArrayLike, right: ArrayLike) -> Tensor:
        return self._tensor(left) @ right

    def sum(self, values: ArrayLike) -> Tensor:
        return self._tensor(values).sum()

    def net_shapes(self, widths: Sequence[int]) -> list[list[int]]:
        net = nn.FeedForward(widths, "sigmoid", seed=0, dtype=self.dtype)
        return [list(layer.weight.shape) for layer in net.layers]

    def activation(self, x: ArrayLike, activation: Activation) -> Tensor:
        return self._tensor(x).activate(activation)

    def graph_values(self, nodes: Sequence[str], **point: Any) -> list[float]:
        graph = lecture_graph(**point, dtype=self.dtype)
        return [graph[name].item() for name in nodes]

    def local_derivatives(self, edges: Sequence[tuple[str, str]], **point: Any) -> list[float]:
        graph = lecture_graph(**point, dtype=self.dtype)
        found = {
            (edge.target.name, edge.source.name): edge.derivative.item()
            for edge in trace_graph(graph["z"], graph, named_only=True).edges
            if edge.derivative is not None
        }
        return [found[edge] for edge in edges]

    def graph_gradient(self, nodes: Sequence[str], **point: Any) -> list[float]:
        graph = lecture_graph(**point, dtype=self.dtype)
        graph["z"].backward()
        return [gradient.item() for name in nodes if (gradient := graph[name].grad) is not None]

    def softmax(self, z: ArrayLike) -> Tensor:
        return self._tensor(z).softmax()

    def logsumexp(self, z: ArrayLike) -> Tensor:
        return self._tensor(z).logsumexp()

    def loss(self, z: Sequence[float], targets: Sequence[int]) -> list[float]:
        return [losses.cross_entropy(self._tensor([z]), [target]).item() for target in targets]

    def ngram_shapes(self, parts: Sequence[str], **model: Any) -> list[int]:
        shapes = ngram_shapes(**model)
        return [size for part in parts for size in getattr(shapes, part)]

    def ngram_parameters(self, parts: Sequence[str], **model: Any) -> int:
        shapes = ngram_shapes(**model)
        return sum(math.prod(getattr(shapes, part)) for part in parts)

    def count_based_parameters(self, words: int, order: int) -> int:
        return count_based_parameters(words, order)

    def parameters_per_word(self, context: int, **model: Any) -> int:
        shorter, longer = (ngram_shapes(context=words, **model) for words in (context, context + 1))
        return longer.parameters - shorter.parameters

    def _tensor(self, data: ArrayLike) -> Tensor:
        return Tensor(data, dtype=self.dtype)
