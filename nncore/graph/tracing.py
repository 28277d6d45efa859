"""Reads values, local derivatives and gradients off the graph behind a tensor."""

import math
from collections.abc import Mapping
from contextvars import Context
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nncore.autograd import Tensor
from nncore.autograd.engine import as_array, backpropagate, topological_order
from nncore.graph.formulas import Formula, formula_of
from nncore_spec import Shape

MAX_ELEMENTS = 16
"""Of a larger tensor only the shape is read, so the graph of a large net is quick to trace."""


@dataclass(frozen=True, eq=False)
class Node:
    """A tensor of the graph."""

    name: str
    formula: str | None
    """How it follows from the nodes that lead to it. None for an input or a weight."""
    shape: Shape
    value: NDArray[Any] | None
    """None if the tensor is large."""
    gradient: NDArray[Any] | None
    """∂result/∂node. None if the tensor is large or needs no gradient, or the result is not one number."""


@dataclass(frozen=True, eq=False)
class Edge:
    """`target` is computed from `source`."""

    source: Node
    target: Node
    derivative: NDArray[Any] | None
    """∂target/∂source with the other nodes held constant, in shape (*target.shape, *source.shape).

    None if either is large, or the source needs no gradient.
    """


@dataclass(frozen=True)
class Graph:
    """Each node stands after those that it is computed from, so the result is the last."""

    nodes: tuple[Node, ...]
    edges: tuple[Edge, ...]


def trace_graph(
    result: Tensor, names: Mapping[str, Tensor] | None = None, *, named_only: bool = False
) -> Graph:
    """The graph that led to `result`. No tensor's `grad` changes.

    A node is named by `names`, else by its tensor's `name`, else t1, t2 and so on. With `named_only`,
    steps without a name are folded into the formula of the next node.

    >>> w = Tensor(3, requires_grad=True, name="w")
    >>> graph = trace_graph(2 * w * w, named_only=True)
    >>> graph.nodes[-1].formula, graph.edges[0].derivative.item()
    ('2 · w · w', 12.0)
    """
    if not isinstance(result, Tensor):
        raise TypeError(f"a graph is traced from a Tensor, not from {type(result).__name__}")
    order = topological_order(result)
    given = {tensor: tensor.name for tensor in order if tensor.name}
    given |= {tensor: name for name, tensor in (names or {}).items()}
    taken = set(given.values())
    spare_names = (name for number in count(1) if (name := f"t{number}") not in taken)
    gradients = _gradients(result) if math.prod(result.shape) == 1 else {}

    # In this copy each node's inputs are leaves, so backpropagation gives its local derivatives.
    copies: dict[Tensor, Tensor] = {}
    nodes: dict[Tensor, Node] = {}
    formulas: dict[Tensor, Formula] = {}
    edges: list[Edge] = []
    for tensor in order:
        step, formula = _as_leaf(tensor), None
        if tensor.call is not None:
            step.call = tensor.call
            step.inputs = tuple(None if source is None else copies[source] for source in tensor.inputs)
            operands = zip(tensor.inputs, tensor.call.arguments, strict=True)
            texts = [
                Formula(f"{value:g}") if source is None else formulas[source] for source, value in operands
            ]
            formula = formula_of(tensor.call, texts)
        if named_only and formula is not None and tensor not in given and tensor is not result:
            copies[tensor], formulas[tensor] = step, formula
            continue
        node = Node(
            str(given[tensor]) if tensor in given else next(spare_names),
            None if formula is None else formula.text,
            tensor.shape,
            tensor.numpy() if _is_small(tensor) else None,
            gradients.get(tensor),
        )
        derivatives = Context().run(_jacobians, step)  # It needs a graph even inside `no_grad`.
        edges += (
            Edge(nodes[source], node, derivatives.get(source))
            for source in topological_order(step)
            if source in nodes
        )
        copies[tensor], formulas[tensor] = _as_leaf(tensor), Formula(node.name)
        nodes[copies[tensor]] = node
    return Graph(tuple(nodes.values()), tuple(edges))


def _as_leaf(tensor: Tensor) -> Tensor:
    return Tensor.wrap(tensor.backend, tensor.array, tensor.requires_grad)


def _is_small(tensor: Tensor) -> bool:
    return math.prod(tensor.shape) <= MAX_ELEMENTS


def _gradients(number: Tensor) -> dict[Tensor, NDArray[Any]]:
    """∂number/∂t for each small tensor t that needs a gradient."""
    ops = number.backend
    return {
        tensor: ops.to_numpy(as_array(ops, gradient))
        for tensor, gradient in backpropagate(number)
        if tensor.requires_grad and _is_small(tensor)
    }


def _jacobians(output: Tensor) -> dict[Tensor, NDArray[Any]]:
    """∂output/∂t for each small source t, from one backward pass for each element of a small output."""
    size = math.prod(output.shape)
    if output.call is None or not 0 < size <= MAX_ELEMENTS:
        return {}
    rows = [_gradients(output.reshape(size).rows(element)) for element in range(size)]
    return {
        source: np.stack([row[source] for row in rows]).reshape(output.shape + source.shape)
        for source in rows[0]
        if source.call is None
    }
