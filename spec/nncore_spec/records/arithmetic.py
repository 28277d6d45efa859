"""Elementwise arithmetic."""

import math
from typing import Any

import numpy as np

from nncore_spec.call import CallChecker
from nncore_spec.errors import DTypeError, ShapeError
from nncore_spec.op import Op
from nncore_spec.records.arrays import valid_number
from nncore_spec.samples.choices import ALL_DTYPES, FLOATS, INTEGERS, LARGE_SHAPES, SHAPES
from nncore_spec.samples.draw import Arguments, Draw, Values
from nncore_spec.samples.refusals import retyped, too_short
from nncore_spec.samples.sweeps import crossed, large, small
from nncore_spec.samples.workloads import BATCH, CONTEXT, WIDTH, WORDS, timed
from nncore_spec.tolerances import ELEMENTARY, EXACT, EXPONENTIAL, ROUNDED, Tolerance
from nncore_spec.types import Shape

NUMBER = (int, float)


def _operands_rule(call: CallChecker, kind: str = "any") -> None:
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


def _float_operands_rule(call: CallChecker) -> None:
    """As for `add`, but floats only."""
    _operands_rule(call, "float")


Kind = Shape | float
"""An operand to draw: an array of that shape, or that very number."""


def _operand(draw: Draw, kind: Kind, values: Values) -> Any:
    return draw.array(kind, values) if isinstance(kind, tuple) else kind


def _pair_sample(
    draw: Draw, operands: tuple[Kind, Kind] = ((5, 9), (9,)), values: Values = "normal"
) -> Arguments:
    return {name: _operand(draw, kind, values) for name, kind in zip("ab", operands, strict=True)}


BROADCASTS = [
    ((), ()),
    ((7,), (7,)),
    ((5, 9), ()),
    ((), (5, 9)),
    ((5, 1), (5, 9)),
    ((5, 9), (5, 1)),
    ((5, 1), (9,)),
    ((4, 4), (4, 1)),
    ((9,), (5, 9)),
    ((2, 1, 4), (3, 1)),
    ((3, 2, 1), (2, 1, 2, 5)),
    ((0, 3), (3,)),
    ((1,), (0,)),
    ((5, 9), 2),
    (-1, (5, 9)),
    ((), 0),
]
LARGE_BROADCASTS = [
    ((257,), (257,)),
    ((1025,), 3),
    ((129, 1), (65,)),
    ((517, 301), (517, 1)),
    ((517, 301), (301,)),
]
PAIRS = [
    small(operands=BROADCASTS),
    crossed(operands=[((9, 9), (9, 9)), ((9, 1), (9,))], values=["ties", "wide", "special"]),
    small(
        FLOATS,
        operands=[((5, 9), 0.1), (0.5, (5, 9)), ((5, 9), -math.inf), (math.nan, (5, 9))],
        values="ties",
    ),
    small(INTEGERS, operands=((5, 9), 3), values="huge"),
    large(operands=LARGE_BROADCASTS),
]
UNFIT_PAIRS = [too_short("b"), retyped("b", "float64")]
ACTIVATIONS_SHAPE = (BATCH, CONTEXT * WIDTH)


def _binary(name: str, returns: str, tolerance: Tolerance) -> Op:
    floats = returns.startswith("float")
    return Op(
        name,
        returns=returns,
        rule=_float_operands_rule if floats else _operands_rule,
        sample=_pair_sample,
        variants=FLOATS if floats else ALL_DTYPES,
        sweeps=PAIRS,
        refusals=UNFIT_PAIRS,
        tolerance=tolerance,
        workload=timed(operands=(ACTIVATIONS_SHAPE, ACTIVATIONS_SHAPE)),
    )


ADD = _binary("add", "any[*broadcast]", ROUNDED)
SUBTRACT = _binary("subtract", "any[*broadcast]", ROUNDED)
MULTIPLY = _binary("multiply", "any[*broadcast]", ROUNDED)
DIVIDE = _binary("divide", "float[*broadcast]", ROUNDED)
LESS = _binary("less", "int64[*broadcast]", EXACT)
EQUAL = _binary("equal", "int64[*broadcast]", EXACT)


def _where_sample(draw: Draw, condition: Shape = (5, 9), **settings: Any) -> Arguments:
    return {
        "condition": np.asarray(draw.random.choice([0, 0, 0, 1, -1, 2**32], condition)),
        **_pair_sample(draw, **settings),
    }


WHERE = Op(
    "where",
    takes={"condition": "int64[*condition]"},
    returns="any[*broadcast]",
    rule=_operands_rule,
    sample=_where_sample,
    variants=ALL_DTYPES,
    sweeps=[
        small(condition=(), operands=BROADCASTS),
        crossed(
            condition=[(5, 9), (5, 1), (2, 1, 9)],
            operands=[((5, 9), (5, 9)), (0, (9,)), ((), -1)],
            values="special",
        ),
        small(FLOATS, condition=(5, 9), operands=[(-math.inf, (5, 9)), ((5, 9), 0.1)]),
        large(condition=(517, 301), operands=LARGE_BROADCASTS[-2:]),
    ],
    refusals=[*UNFIT_PAIRS, retyped("condition", "float32")],
    tolerance=EXACT,
    workload=timed(condition=ACTIVATIONS_SHAPE, operands=(ACTIVATIONS_SHAPE, 0)),
)


def _accumulate_rule(call: CallChecker) -> None:
    """The amount is a number, or has the target's shape and dtype."""
    if type(call["amount"]) in NUMBER:
        valid_number(call, call["amount"], call.bound["any"])
    else:
        call.match("amount", call["amount"], "any[*shape]")


def _accumulate_sample(
    draw: Draw, shape: Shape = (5, 9), amount: float | None = None, values: Values = "normal"
) -> Arguments:
    return {
        "target": draw.array(shape, values),
        "amount": _operand(draw, shape if amount is None else amount, values),
    }


ACCUMULATE = Op(
    "accumulate",
    takes={"target": "any[*shape]"},
    rule=_accumulate_rule,
    changes=("target",),
    sample=_accumulate_sample,
    variants=ALL_DTYPES,
    sweeps=[
        crossed(shape=SHAPES, amount=[None, 1]),
        small(values=["special", "huge"]),
        small(FLOATS, amount=0.1),
        large(shape=LARGE_SHAPES, amount=[None, None, -2]),
    ],
    refusals=[too_short("amount"), retyped("amount", "float64")],
    workload=timed(shape=(WORDS, WIDTH)),
)

SPANS = [(0, 1e-3), (-1, 1), (0.99, 1.01), (-20, 20), (-110, 110), (-760, 760), (1, 1e30)]


def _function_sample(
    draw: Draw, shape: Shape = (5, 9), values: Values = "normal", span: tuple[float, float] | None = None
) -> Arguments:
    return {"x": draw.between(shape, *span) if span else draw.array(shape, values)}


def _function(name: str, tolerance: Tolerance) -> Op:
    sweeps = [
        small(shape=SHAPES, span=(0.1, 4)),
        small(shape=(301,), values=["normal", "wide", "special"]),
        small(shape=(2001,), span=SPANS),
        large(shape=LARGE_SHAPES, span=(-1, 4)),
    ]
    return Op(
        name,
        takes={"x": "float[*shape]"},
        returns="float[*shape]",
        sample=_function_sample,
        sweeps=sweeps,
        refusals=[retyped("x", "int64")],
        tolerance=tolerance,
        workload=timed(shape=ACTIVATIONS_SHAPE, span=(0.1, 4)),
    )


EXP = _function("exp", EXPONENTIAL)
LOG = _function("log", ELEMENTARY)
SQRT = _function("sqrt", ROUNDED)
TANH = _function("tanh", ELEMENTARY)
