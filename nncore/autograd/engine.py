"""Backpropagation: the chain rule, applied from a result back to its sources."""

import heapq
import math
import warnings
from collections.abc import Iterator
from typing import NamedTuple

from nncore.autograd.graph_node import AnyTensor, GraphNode
from nncore.autograd.rules import RULES, BagGradient, MixedGradient, SliceGradient
from nncore_spec import ArgumentError, Backend, Gradient, RowGradient

VALUE_INDEPENDENT_OPS = ("add", "subtract", "concatenate")
"""Their gradients do not depend on the values of their operands."""
OPS_WITH_NEW_GRADIENTS = ("dense", "layer_norm", "matmul", "multiply", "sum_of_squares")
"""Nothing else refers to the arrays that their rules return, so other gradients can be added in place."""


class _Pending(NamedTuple):
    """A gradient that is still being summed."""

    gradient: Gradient
    is_writable: bool
    """Whether it is a dense array that nothing else refers to."""


def topological_order(root: AnyTensor) -> list[AnyTensor]:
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


def backpropagate(root: AnyTensor) -> Iterator[tuple[AnyTensor, Gradient]]:
    """Yield each tensor that needs a gradient with ∂root/∂tensor, as soon as that is complete.

    A tensor is newer than its inputs, so nothing more can be added to the newest pending gradient.
    """
    ops, newest_first = root.backend, [(-root.created_at, root)]
    one = ops.full(root.shape, 1, root.dtype)
    pending = {root: _Pending(one, False)}
    while newest_first:
        _, tensor = heapq.heappop(newest_first)
        gradient = pending.pop(tensor).gradient
        yield tensor, gradient
        if tensor.call is None:
            continue
        call = tensor.call._replace(has_unit_gradient=True) if gradient is one else tensor.call
        if call.op not in RULES:
            raise NotImplementedError(f"the op {call.op} has no gradient rule")
        parts = RULES[call.op](ops, call, as_array(ops, gradient))
        for source, needed, part in zip(tensor.inputs, call.needs, parts, strict=False):
            if source is not None and needed and part is not None:
                if source not in pending:
                    heapq.heappush(newest_first, (-source.created_at, source))
                term = _Pending(part, call.op in OPS_WITH_NEW_GRADIENTS)
                pending[source] = _sum(ops, pending.get(source), term)


def _sum(ops: Backend, total: _Pending | None, term: _Pending) -> _Pending:
    """total + term, in the memory of either if that may be changed."""
    if total is not None and term.is_writable and not total.is_writable:
        total, term = term, total
    if isinstance(part := term.gradient, SliceGradient):
        if total is None:
            whole = ops.full(part.shape, 0, ops.dtype(part.values))
        else:
            whole = total.gradient if total.is_writable else ops.add(as_array(ops, total.gradient), 0)
        ops.accumulate_slice(whole, part.values, part.axis, part.start)
        return _Pending(whole, True)
    if total is None:
        return term
    if total.is_writable:
        ops.accumulate(total.gradient, as_array(ops, part))
        return total
    gradient = add_gradients(ops, total.gradient, part)
    return _Pending(gradient, not isinstance(gradient, RowGradient | MixedGradient))


def accumulate_gradients(root: GraphNode, copy_indices: bool) -> None:
    """Add ∂root/∂leaf to the gradient of each leaf. If the graph is out of date, raise and change none."""
    ops, leaves = root.backend, []
    for tensor, gradient in backpropagate(root):
        if tensor.call is None:
            leaves.append((tensor, gradient))
            continue
        for source in tensor.inputs:
            if source is None:
                continue
            is_stale = source.changed_at[0] > tensor.created_at
            if is_stale and (source.requires_grad or tensor.call.op not in VALUE_INDEPENDENT_OPS):
                raise ArgumentError(
                    "a weight or an input has changed since this result was computed, so the gradients "
                    "would be wrong; compute the loss anew after each step of the optimiser or `assign`"
                )
            if source.warning is not None:
                warnings.warn(source.warning, stacklevel=3)
    for tensor, gradient in leaves:
        own = _with_copied_indices(ops, gradient) if copy_indices else gradient
        tensor.gradient = add_gradients(ops, tensor.gradient, own)


def add_gradients(ops: Backend, total: Gradient | None, part: Gradient) -> Gradient:
    """total + part, which stays row-sparse if both are."""
    if total is None:
        return part
    if isinstance(total, RowGradient) and isinstance(part, MixedGradient):
        return part._replace(others=add_gradients(ops, total, part.others))
    total, part = as_rows(ops, total), as_rows(ops, part)
    if isinstance(total, RowGradient) and isinstance(part, RowGradient):
        if not (total.rows.shape[0] and part.rows.shape[0]):
            return total if total.rows.shape[0] else part
        rows = ops.concatenate([total.rows, part.rows], 0)
        return RowGradient(rows, ops.concatenate([total.values, part.values], 0), total.table_rows)
    return ops.add(as_array(ops, total), as_array(ops, part))


def _with_copied_indices(ops: Backend, gradient: Gradient) -> Gradient:
    """A gradient that shares no memory with the inputs of the look-up that it came from."""
    if isinstance(gradient, RowGradient):
        return gradient._replace(rows=ops.add(gradient.rows, 0))
    if isinstance(gradient, MixedGradient):
        ids, mixing = ops.add(gradient.ids, 0), ops.add(gradient.mixing, 0)
        return MixedGradient(ids, mixing, gradient.values, _with_copied_indices(ops, gradient.others))
    if isinstance(gradient, BagGradient):
        ids, weights, offsets = (ops.add(array, 0) for array in gradient[:3])
        return gradient._replace(ids=ids, weights=weights, offsets=offsets)
    return gradient


def as_rows(ops: Backend, gradient: Gradient) -> Gradient:
    """A bag's or a mixture's gradient as the `RowGradient` that ops take. Any other is returned as it is."""
    if isinstance(gradient, MixedGradient):
        ids, mixing, values, others = gradient
        values = ops.embed_backward(values, others.values.shape[1], mixing)
        own = RowGradient(ops.reshape(ids, (math.prod(ids.shape),)), values, others.table_rows)
        return add_gradients(ops, others, own)
    if not isinstance(gradient, BagGradient):
        return gradient
    values = ops.embedding_bag_backward(gradient.values, gradient.weights, gradient.offsets)
    return RowGradient(gradient.ids, values, gradient.table_rows)


def as_array(ops: Backend, gradient: Gradient) -> Gradient:
    """The gradient in dense form."""
    if isinstance(gradient, BagGradient):
        table = ops.full((gradient.table_rows, gradient.values.shape[1]), 0, ops.dtype(gradient.values))
        ops.scatter_bags(table, *gradient[:4])
        return table
    gradient = as_rows(ops, gradient)
    return ops.densify(gradient) if isinstance(gradient, RowGradient) else gradient
