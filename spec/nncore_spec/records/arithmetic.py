"""Elementwise arithmetic, reductions and the matrix product."""

import math

import numpy as np

from nncore_spec.checking import Call
from nncore_spec.errors import DTypeError, ShapeError
from nncore_spec.op import Op
from nncore_spec.records.arrays import valid_axis, valid_number

NUMBER = (int, float)


def _operands(call: Call, kind: str = "any") -> None:
    """At least one operand is an array, and arrays have one dtype. Shapes broadcast as in NumPy."""
    arrays = {name: call[name] for name in "ab" if type(call[name]) not in NUMBER}
    call.require(bool(arrays), "at least one of a and b must be an array", DTypeError)
    for name in arrays:
        call.match(name, arrays[name], f"{kind}[*{name}]")
    for name in {"a", "b"} - arrays.keys():
        valid_number(call, call[name], call.bound[kind])
    shapes = [shape for name, shape in call.bound.items() if name.startswith("*")]
    if len(set(shapes)) > 1:
        try:
            np.broadcast_shapes(*shapes)
        except ValueError:
            call.require(False, f"shapes {' and '.join(map(str, shapes))} do not broadcast", ShapeError)


def _float_operands(call: Call) -> None:
    """As for `add`, but floats only."""
    _operands(call, "float")


def _accumulate(call: Call) -> None:
    """The amount is a number, or has the target's shape and dtype."""
    if type(call["amount"]) in NUMBER:
        valid_number(call, call["amount"], call.bound["any"])
    else:
        call.match("amount", call["amount"], "any[*shape]")


def _sum(call: Call) -> None:
    """The axis is None, or from 0 to the last."""
    if call["axis"] is not None:
        valid_axis(call, len(call["x"].shape))


def _max(call: Call) -> None:
    """As for `sum`, and there is at least one element to choose from."""
    _sum(call)
    shape, axis = call["x"].shape, call["axis"]
    length = math.prod(shape) if axis is None else shape[axis]
    call.require(length > 0, "there are no elements to choose from", ShapeError)


def _matmul(call: Call) -> None:
    """After the transposes, a is float[rows, depth] and b is float[depth, columns]."""
    call.match("a", call["a"], "float[depth, rows]" if call["transpose_a"] else "float[rows, depth]")
    call.match("b", call["b"], "float[columns, depth]" if call["transpose_b"] else "float[depth, columns]")


REDUCED = "x without the axis, or with size 1 there if `keepdims`"

RECORDS = (
    *(Op(name, returns="any[*broadcast]", rule=_operands) for name in ("add", "subtract", "multiply")),
    Op("divide", returns="float[*broadcast]", rule=_float_operands),
    *(Op(name, returns="int64[*broadcast]", rule=_operands) for name in ("less", "equal")),
    Op("where", {"condition": "int64[*condition]"}, "any[*broadcast]", _operands),
    Op("accumulate", {"target": "any[*shape]"}, rule=_accumulate, changes=("target",)),
    *(Op(name, {"x": "float[*shape]"}, "float[*shape]") for name in ("exp", "log", "sqrt", "tanh")),
    Op("sum", {"x": "any[*shape]"}, REDUCED, _sum),
    Op("max", {"x": "any[*shape]"}, REDUCED, _max),
    Op("cumsum", {"x": "any[first, *rest]"}, "any[first, *rest]"),
    Op("matmul", returns="float[rows, columns]", rule=_matmul),
)
