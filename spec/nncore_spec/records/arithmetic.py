"""Elementwise arithmetic, reductions and the matrix product."""

import math
from typing import Any

import numpy as np

from nncore_spec.call import Call
from nncore_spec.draw import Draw, Values
from nncore_spec.errors import ArgumentError, DTypeError, ShapeError
from nncore_spec.op import Op
from nncore_spec.records.arrays import one_array, valid_axis, valid_number
from nncore_spec.samples import (
    ALL_DTYPES,
    BATCH,
    BOTH,
    CONTEXT,
    EDGES,
    FLOATS,
    INTEGERS,
    LARGE_SHAPES,
    LONG,
    PRODUCTS,
    SHAPES,
    TINY,
    WIDTH,
    WORDS,
    Arguments,
    Refusal,
    Samples,
    crossed,
    given,
    large,
    retyped,
    small,
    timed,
    too_short,
)
from nncore_spec.tolerances import ELEMENTARY, EXACT, EXPONENTIAL, ROUNDED, SUMMED, Tolerance
from nncore_spec.types import Shape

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


Kind = Shape | float
"""An operand to draw: an array of that shape, or that very number."""


def _operand(draw: Draw, kind: Kind, values: Values) -> Any:
    return draw.array(kind, values) if isinstance(kind, tuple) else kind


def _pair_sample(
    draw: Draw, operands: tuple[Kind, Kind] = ((5, 9), (9,)), values: Values = "normal"
) -> Arguments:
    return {name: _operand(draw, kind, values) for name, kind in zip("ab", operands, strict=True)}


def _where_sample(draw: Draw, condition: Shape = (5, 9), **settings: Any) -> Arguments:
    return {
        "condition": np.asarray(draw.random.choice([0, 0, 0, 1, -1, 2**32], condition)),
        **_pair_sample(draw, **settings),
    }


def _accumulate_sample(
    draw: Draw, shape: Shape = (5, 9), amount: float | None = None, values: Values = "normal"
) -> Arguments:
    return {
        "target": draw.array(shape, values),
        "amount": _operand(draw, shape if amount is None else amount, values),
    }


def _function_sample(
    draw: Draw, shape: Shape = (5, 9), values: Values = "normal", span: tuple[float, float] | None = None
) -> Arguments:
    return {"x": draw.between(shape, *span) if span else draw.array(shape, values)}


def _matmul_sample(
    draw: Draw,
    rows: int = 5,
    depth: int = 7,
    columns: int = 9,
    transpose_a: bool = False,
    transpose_b: bool = False,
    values: Values = "normal",
) -> Arguments:
    a, b = draw.array((rows, depth), values), draw.array((depth, columns), values)
    return {
        "a": a.T.copy() if transpose_a else a,
        "b": b.T.copy() if transpose_b else b,
        "transpose_a": transpose_a,
        "transpose_b": transpose_b,
        "precision": draw.precision,
    }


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
SPANS = [(0, 1e-3), (-1, 1), (0.99, 1.01), (-20, 20), (-110, 110), (-760, 760), (1, 1e30)]
REDUCED = "x without the axis, or with size 1 there if `keepdims`"
REDUCTIONS = [
    crossed(shape=[(), (1,), (17,)], keepdims=BOTH),
    crossed(shape=(3, 4, 5), axis=[None, 0, 1, 2], keepdims=BOTH),
    crossed(axis=[None, 0, 1], values=["nan", "special", "masked", "low", "huge"]),
    large(
        shape=list(zip(EDGES, reversed(EDGES), strict=True)),
        axis=[0, 1, 0, 1, None],
        values=["normal", "low", "nan"],
    ),
    large(shape=[(size,) for size in (*LONG, 70_001)], axis=[None, 0]),
    large(shape=[(3, 10_007), (10_007, 3), (1025, 301)], axis=0),
    large(shape=[(3, 10_007), (10_007, 3), (1025, 301)], axis=1),
]
BAD_AXES = [given(ShapeError, "axis", 2), given(ShapeError, "axis", -1)]
ACTIVATIONS_SHAPE = (BATCH, CONTEXT * WIDTH)
TRANSPOSES = {"transpose_a": BOTH, "transpose_b": BOTH}


def _binary(name: str, returns: str, tolerance: Tolerance) -> Op:
    floats = returns.startswith("float")
    return Op(
        name,
        returns=returns,
        rule=_float_operands if floats else _operands,
        samples=Samples(_pair_sample, FLOATS if floats else ALL_DTYPES, PAIRS),
        refusals=UNFIT_PAIRS,
        tolerance=tolerance,
        workload=timed(operands=(ACTIVATIONS_SHAPE, ACTIVATIONS_SHAPE)),
    )


def _function(name: str, tolerance: Tolerance) -> Op:
    sweeps = [
        small(shape=SHAPES),
        small(shape=(301,), values=["wide", "special"]),
        small(shape=(2001,), span=SPANS),
        large(shape=LARGE_SHAPES),
    ]
    return Op(
        name,
        {"x": "float[*shape]"},
        "float[*shape]",
        samples=Samples(_function_sample, FLOATS, sweeps),
        refusals=[retyped("x", "int64")],
        tolerance=tolerance,
        workload=timed(shape=ACTIVATIONS_SHAPE, span=(0.1, 4)),
    )


RECORDS = (
    *(_binary(name, "any[*broadcast]", ROUNDED) for name in ("add", "subtract", "multiply")),
    _binary("divide", "float[*broadcast]", ROUNDED),
    *(_binary(name, "int64[*broadcast]", EXACT) for name in ("less", "equal")),
    Op(
        "where",
        {"condition": "int64[*condition]"},
        "any[*broadcast]",
        _operands,
        samples=Samples(
            _where_sample,
            ALL_DTYPES,
            [
                small(condition=(), operands=BROADCASTS),
                crossed(
                    condition=[(5, 9), (5, 1), (2, 1, 9)],
                    operands=[((5, 9), (5, 9)), (0, (9,)), ((), -1)],
                    values="special",
                ),
                small(FLOATS, condition=(5, 9), operands=[(-math.inf, (5, 9)), ((5, 9), 0.1)]),
                large(condition=(517, 301), operands=LARGE_BROADCASTS[-2:]),
            ],
        ),
        refusals=[*UNFIT_PAIRS, retyped("condition", "float32")],
        tolerance=EXACT,
        workload=timed(condition=ACTIVATIONS_SHAPE, operands=(ACTIVATIONS_SHAPE, 0)),
    ),
    Op(
        "accumulate",
        {"target": "any[*shape]"},
        rule=_accumulate,
        changes=("target",),
        samples=Samples(
            _accumulate_sample,
            ALL_DTYPES,
            [
                crossed(shape=SHAPES, amount=[None, 1]),
                small(values=["special", "huge"]),
                small(FLOATS, amount=0.1),
                large(shape=LARGE_SHAPES, amount=[None, None, -2]),
            ],
        ),
        refusals=[too_short("amount"), retyped("amount", "float64")],
        workload=timed(shape=(WORDS, WIDTH)),
    ),
    _function("exp", EXPONENTIAL),
    _function("log", ELEMENTARY),
    _function("sqrt", ROUNDED),
    _function("tanh", ELEMENTARY),
    Op(
        "sum",
        {"x": "any[*shape]"},
        REDUCED,
        _sum,
        samples=Samples(
            one_array, ALL_DTYPES, [crossed(shape=[(0, 3), (3, 0)], axis=[None, 0, 1]), *REDUCTIONS]
        ),
        refusals=BAD_AXES,
        tolerance=SUMMED,
        workload=timed(shape=ACTIVATIONS_SHAPE, axis=0),
    ),
    Op(
        "max",
        {"x": "any[*shape]"},
        REDUCED,
        _max,
        samples=Samples(one_array, ALL_DTYPES, [small(shape=(0, 3), axis=1), *REDUCTIONS]),
        refusals=[*BAD_AXES, Refusal(ShapeError, "x", "empty", lambda x: x[:0])],
        tolerance=EXACT,
        workload=timed(shape=ACTIVATIONS_SHAPE, axis=1),
    ),
    Op(
        "cumsum",
        {"x": "any[first, *rest]"},
        "any[first, *rest]",
        samples=Samples(
            one_array,
            ALL_DTYPES,
            [
                small(shape=SHAPES[1:]),
                small(values=["nan", "special", "huge"]),
                large(shape=[(10_007,), *LARGE_SHAPES]),
            ],
        ),
        tolerance=SUMMED,
        workload=timed(shape=(64, WORDS)),
    ),
    Op(
        "matmul",
        returns="float[rows, columns]",
        rule=_matmul,
        samples=Samples(
            _matmul_sample,
            PRODUCTS,
            [
                crossed(rows=[0, 1, 5], depth=[0, 1, 7], columns=[0, 1, 9]),
                crossed(values=["normal", "wide", "nan", "special"], depth=3, **TRANSPOSES),
                small(rows=TINY, depth=TINY, columns=TINY, **TRANSPOSES),
                *(
                    large(rows=EDGES, depth=EDGES, columns=EDGES, transpose_a=a, transpose_b=b)
                    for a in BOTH
                    for b in BOTH
                ),
                large(rows=[1, 2, 35], depth=LONG, columns=[1, 19, 70], **TRANSPOSES),
                large(rows=LONG, depth=[1, 37], columns=[1, 19, 70], **TRANSPOSES),
                large(rows=[1, 2, 35], depth=[1, 37, 65], columns=LONG, **TRANSPOSES),
                *(
                    large(rows=521, depth=1031, columns=301, transpose_a=a, transpose_b=b)
                    for a in BOTH
                    for b in BOTH
                ),
            ],
        ),
        refusals=[
            *UNFIT_PAIRS,
            given(ShapeError, "transpose_a", True),
            given(ArgumentError, "precision", "half"),
        ],
        tolerance=SUMMED,
        workload=timed(2 * BATCH * CONTEXT * WIDTH * WIDTH, rows=BATCH, depth=CONTEXT * WIDTH, columns=WIDTH),
    ),
)
