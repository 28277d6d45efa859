"""Backpropagation: the chain rule, applied from a result back to its sources."""

import heapq
from collections.abc import Iterator
from typing import TYPE_CHECKING, TypeVar

from nncore.autograd.rules import RULES, BagGradient
from nncore_spec import Backend, Gradient, RowGradient

if TYPE_CHECKING:
    from nncore.autograd.graph_node import GraphNode

Node = TypeVar("Node", bound="GraphNode")


def topological_order(root: Node) -> list[Node]:
    """Every tensor that `root` was computed from, each after its inputs, and `root` last."""
    order, seen = [], {root}
    stack = [(root, iter(root.inputs))]
    while stack:
        tensor, inputs = stack[-1]
        source = next((source for source in inputs if source is not None and source not in seen), None)
        if source is None:
            order.append(tensor)
            stack.pop()
        else:
            seen.add(source)
            stack.append((source, iter(source.inputs)))
    return order


def backpropagate(root: Node) -> Iterator[tuple[Node, Gradient]]:
    """Yield each tensor that needs a gradient with ∂root/∂tensor, as soon as that is complete.

    A tensor is younger than its inputs, so the youngest one that is pending has all its parts.
    """
    ops = root.backend
    pending, youngest_first = {root: ops.full(root.shape, 1, root.dtype)}, [(-root.made, root)]
    while youngest_first:
        _, tensor = heapq.heappop(youngest_first)
        gradient = pending.pop(tensor)
        yield tensor, gradient
        if tensor.call is None:
            continue
        call = tensor.call._replace(is_root=True) if tensor is root else tensor.call
        if call.op not in RULES:
            raise NotImplementedError(f"the op {call.op} has no gradient rule")
        parts = RULES[call.op](ops, call, as_array(ops, gradient))
        for source, needed, part in zip(tensor.inputs, call.needs, parts, strict=False):
            if source is not None and needed and part is not None:
                if source not in pending:
                    heapq.heappush(youngest_first, (-source.made, source))
                pending[source] = add_gradients(ops, pending.get(source), part)


def add_gradients(ops: Backend, total: Gradient | None, part: Gradient) -> Gradient:
    """total + part, which stays row-sparse if both are."""
    if total is None:
        return part
    total, part = as_rows(ops, total), as_rows(ops, part)
    if isinstance(total, RowGradient) and isinstance(part, RowGradient):
        rows = ops.concatenate([total.rows, part.rows], 0)
        return RowGradient(rows, ops.concatenate([total.values, part.values], 0), total.table_rows)
    return ops.add(as_array(ops, total), as_array(ops, part))


def with_own_indices(ops: Backend, gradient: Gradient) -> Gradient:
    """A gradient that shares no memory with the inputs of the look-up that it came from."""
    if isinstance(gradient, RowGradient):
        return gradient._replace(rows=ops.add(gradient.rows, 0))
    if isinstance(gradient, BagGradient):
        ids, weights, offsets = (ops.add(array, 0) for array in gradient[:3])
        return gradient._replace(ids=ids, weights=weights, offsets=offsets)
    return gradient


def as_rows(ops: Backend, gradient: Gradient) -> Gradient:
    """The gradient as ops take it: that of a bag becomes row-sparse, and any other stays as it is."""
    if not isinstance(gradient, BagGradient):
        return gradient
    values = ops.embedding_bag_backward(gradient.values, gradient.weights, gradient.offsets)
    return RowGradient(gradient.ids, values, gradient.table_rows)


def as_array(ops: Backend, gradient: Gradient) -> Gradient:
    """The gradient in dense form."""
    gradient = as_rows(ops, gradient)
    return ops.densify(gradient) if isinstance(gradient, RowGradient) else gradient
