"""The gradient rule of each differentiable op, written in spec ops.

A rule takes the recorded call and the gradient of its output. It returns one gradient for each
positional argument, and may return None for one that is not needed.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from nncore_spec import Array, Backend, Gradient, RowGradient, Shape


class OpCall(NamedTuple):
    """One call of an op in a graph, with all that its gradient rule needs."""

    op: str
    arguments: Sequence[Any]
    """Arrays and numbers."""
    options: dict[str, Any]
    result: Any
    needs: Sequence[bool]
    """Which arguments need a gradient."""
    has_unit_gradient: bool = False
    """Whether the gradient of the output is 1: backpropagation starts here, or at a sum with this term."""


class BagGradient(NamedTuple):
    """The gradient of an embedding bag's table, before it is expanded to one row for each entry."""

    ids: Array
    weights: Array
    offsets: Array
    values: Array
    """float (bags, width): the gradient of each bag's sum."""
    table_rows: int


class MixedGradient(NamedTuple):
    """The gradient of a table that `embed` read with mixing, before it is expanded to a row for each id."""

    ids: Array
    mixing: Array
    values: Array
    """float (batch, slots·width): the gradient of the slots."""
    others: RowGradient
    """What the table's other uses add, such as a tied output layer."""


class SliceGradient(NamedTuple):
    """A gradient that is 0 outside one slice. The engine adds it to the whole at once."""

    values: Array
    axis: int
    start: int
    shape: Shape


Gradients = Sequence[Gradient | None]
Rule = Callable[[Backend, OpCall, Array], Gradients]
RULES: dict[str, Rule] = {}


def rule(*ops: str) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(ops, function))
        return function

    return register


def _unbroadcast(ops: Backend, gradient: Array, shape: Shape) -> Array:
    """Sum over the axes along which an array of `shape` was repeated."""
    while len(gradient.shape) > len(shape):
        gradient = ops.sum(gradient, 0)
    for axis, size in enumerate(shape):
        if size != gradient.shape[axis]:
            gradient = ops.sum(gradient, axis, keepdims=True)
    return gradient


def _each(ops: Backend, call: OpCall, *thunks: Callable[[], Array]) -> Gradients:
    """Work out only the gradients that are needed, each in its argument's shape."""
    return [
        _unbroadcast(ops, thunk(), argument.shape) if needed else None
        for thunk, argument, needed in zip(thunks, call.arguments, call.needs, strict=True)
    ]


def _rows(ops: Backend, table: Array, ids: Array, values: Array) -> RowGradient:
    entries = math.prod(ids.shape)
    values = ops.reshape(values, (entries, *table.shape[1:]))
    return RowGradient(ops.reshape(ids, (entries,)), values, table.shape[0])


@rule("add")
def _add(ops: Backend, call: OpCall, gradient: Array) -> Gradients:
    return _each(ops, call, lambda: gradient, lambda: gradient)


@rule("subtract")
def _subtract(ops: Backend, call: OpCall, gradient: Array) -> Gradients:
    return _each(ops, call, lambda: gradient, lambda: ops.multiply(gradient, -1))


@rule("multiply")
def _multiply(ops: Backend, call: OpCall, gradient: Array) -> Gradients:
    a, b = call.arguments
    return _each(ops, call, lambda: ops.multiply(gradient, b), lambda: ops.multiply(gradient, a))


@rule("divide")
def _divide(ops: Backend, call: OpCall, gradient: Array) -> Gradients:
    of_a = ops.divide(gradient, call.arguments[1])
    return _each(ops, call, lambda: of_a, lambda: ops.multiply(of_a, ops.multiply(call.result, -1)))


@rule("exp")
def _exp(ops: Backend, call: OpCall, gradient: Array) -> Gradients:
    return [ops.multiply(gradient, call.result)]


@rule("log")
def _log(ops: Backend, call: OpCall, gradient: Array) -> Gradients:
    return [ops.divide(gradient, call.arguments[0])]


@rule("sqrt")
def _sqrt(ops: Backend, call: OpCall, gradient: Array) -> Gradients:
    return [ops.divide(gradient, ops.multiply(call.result, 2))]


@rule("where")
def _where(ops: Backend, call: OpCall, gradient: Array) -> Gradients:
    condition = call.arguments[0]
    return _each(
        ops,
        call,
        lambda: None,
        lambda: ops.where(condition, gradient, 0),
        lambda: ops.where(condition, 0, gradient),
    )


def _with_axis_kept(ops: Backend, call: OpCall, reduced: Array) -> Array:
    """A reduction's result or its gradient, in a shape that broadcasts against the reduction's input."""
    shape, axis = call.arguments[0].shape, call.options["axis"]
    return reduced if axis in (None, 0) else ops.reshape(reduced, (*shape[:axis], 1, *shape[axis + 1 :]))


@rule("sum")
def _sum(ops: Backend, call: OpCall, gradient: Array) -> Gradients:
    x = call.arguments[0]
    return [ops.add(ops.full(x.shape, 0, ops.dtype(x)), _with_axis_kept(ops, call, gradient))]


@rule("sum_of_squares")
def _sum_of_squares(ops: Backend, call: OpCall, gradient: Array) -> Gradients:
    return [ops.multiply(call.arguments[0], ops.multiply(gradient, 2))]


@rule("max")
def _max(ops: Backend, call: OpCall, gradient: Array) -> Gradients:
    x = call.arguments[0]
    is_largest = ops.cast(ops.equal(x, _with_axis_kept(ops, call, call.result)), ops.dtype(x))
    ties = ops.sum(is_largest, call.options["axis"], keepdims=True)
    return [ops.multiply(is_largest, ops.divide(_with_axis_kept(ops, call, gradient), ties))]


@rule("reshape")
def _reshape(ops: Backend, call: OpCall, gradient: Array) -> Gradients:
    return [ops.reshape(gradient, call.arguments[0].shape)]


@rule("transpose")
def _transpose(ops: Backend, call: OpCall, gradient: Array) -> Gradients:
    return [ops.transpose(gradient)]


@rule("concatenate")
def _concatenate(ops: Backend, call: OpCall, gradient: Array) -> Gradients:
    axis, start, parts = call.options["axis"], 0, []
    for array in call.arguments:
        parts.append(ops.slice(gradient, axis, start, start + array.shape[axis]))
        start += array.shape[axis]
    return parts


@rule("slice")
def _slice(ops: Backend, call: OpCall, gradient: Array) -> Gradients:
    return [SliceGradient(gradient, call.options["axis"], call.options["start"], call.arguments[0].shape)]


@rule("matmul")
def _matmul(ops: Backend, call: OpCall, gradient: Array) -> Gradients:
    a, b = call.arguments
    return _each(
        ops,
        call,
        lambda: ops.matmul(gradient, b, transpose_b=True, **call.options),
        lambda: ops.matmul(a, gradient, transpose_a=True, **call.options),
    )


@rule("gather")
def _gather(ops: Backend, call: OpCall, gradient: Array) -> Gradients:
    table, ids = call.arguments
    return [_rows(ops, table, ids, gradient), None]


@rule("activate")
def _activate(ops: Backend, call: OpCall, gradient: Array) -> Gradients:
    return [ops.activate_backward(gradient, call.result, **call.options)]


@rule("softmax")
def _softmax(ops: Backend, call: OpCall, gradient: Array) -> Gradients:
    expected = ops.sum(ops.multiply(gradient, call.result), 1, keepdims=True)
    return [ops.multiply(call.result, ops.subtract(gradient, expected))]


@rule("log_softmax")
def _log_softmax(ops: Backend, call: OpCall, gradient: Array) -> Gradients:
    return [ops.subtract(gradient, ops.multiply(ops.exp(call.result), ops.sum(gradient, 1, keepdims=True)))]


@rule("logsumexp")
def _logsumexp(ops: Backend, call: OpCall, gradient: Array) -> Gradients:
    return [ops.multiply(ops.softmax(call.arguments[0]), ops.reshape(gradient, (*gradient.shape, 1)))]


@rule("pick")
def _pick(ops: Backend, call: OpCall, gradient: Array) -> Gradients:
    x, columns = call.arguments
    rows, width = x.shape
    picked = ops.equal(ops.reshape(columns, (rows, 1)), ops.arange(width))
    return [ops.where(picked, ops.reshape(gradient, (rows, 1)), 0), None]


@rule("dropout")
def _dropout(ops: Backend, call: OpCall, gradient: Array) -> Gradients:
    return [ops.dropout(gradient, **call.options)]


@rule("dense")
def _dense(ops: Backend, call: OpCall, gradient: Array) -> Gradients:
    x, weight, _ = call.arguments
    return ops.dense_backward(gradient, x, weight, call.result, need_x=call.needs[0], **call.options)


@rule("embed")
def _embed(ops: Backend, call: OpCall, gradient: Array) -> Gradients:
    table, ids = call.arguments
    (rows, width), mixing, mask = table.shape, call.options.get("mixing"), call.options.get("mask")
    values = gradient if mask is None else ops.dropout(gradient, mask)
    if mixing is None:
        return [_rows(ops, table, ids, values), None]
    nothing = RowGradient(ops.arange(0), ops.full((0, width), 0, ops.dtype(gradient)), rows)
    return [MixedGradient(ids, mixing, values, nothing), None]


@rule("embedding_bag")
def _embedding_bag(ops: Backend, call: OpCall, gradient: Array) -> Gradients:
    table, ids = call.arguments
    return [
        BagGradient(ids, call.options["weights"], call.options["offsets"], gradient, table.shape[0]),
        None,
    ]


@rule("layer_norm")
def _layer_norm(ops: Backend, call: OpCall, gradient: Array) -> Gradients:
    x, weight, _ = call.arguments
    return ops.layer_norm_backward(gradient, x, weight)


@rule("project")
def _project(ops: Backend, call: OpCall, gradient: Array) -> Gradients:
    hidden, weight, _ = call.arguments
    return _each(
        ops,
        call,
        lambda: ops.matmul(gradient, weight, **call.options),
        lambda: ops.matmul(gradient, hidden, transpose_a=True, **call.options),
        lambda: gradient,
    )


@rule("cross_entropy")
def _cross_entropy(ops: Backend, call: OpCall, gradient: Array) -> Gradients:
    return [ops.cross_entropy_backward(gradient, *call.arguments), None]


@rule("binary_cross_entropy")
def _binary_cross_entropy(ops: Backend, call: OpCall, gradient: Array) -> Gradients:
    logits, targets = call.arguments
    return _each(
        ops,
        call,
        lambda: ops.binary_cross_entropy_backward(gradient, logits, targets),
        lambda: ops.multiply(gradient, ops.multiply(logits, -1)),
    )


@rule("projection_loss", "sampled_projection_loss")
def _projection_loss(ops: Backend, call: OpCall, gradient: Array) -> Gradients:
    """The forward op returns its own gradients. Scaling by 1 is skipped."""

    def scaled(part: Gradient) -> Gradient:
        if isinstance(part, RowGradient):
            return part._replace(values=ops.multiply(part.values, gradient))
        return ops.multiply(part, gradient)

    return [part if call.has_unit_gradient else scaled(part) for part in call.result[1:]]
