"""Reductions and the matrix product."""

import math

from nncore_spec.call import CallChecker
from nncore_spec.errors import ArgumentError, ShapeError
from nncore_spec.op import Op
from nncore_spec.records.arithmetic import ACTIVATIONS_SHAPE, UNFIT_PAIRS
from nncore_spec.records.arrays import one_array, valid_axis
from nncore_spec.samples.choices import (
    ALL_DTYPES,
    BOTH,
    EDGES,
    FLOATS,
    LARGE_SHAPES,
    LONG,
    PRODUCTS,
    SHAPES,
    TINY,
)
from nncore_spec.samples.draw import Arguments, Draw, Values
from nncore_spec.samples.refusals import Refusal, given
from nncore_spec.samples.sweeps import crossed, large, small
from nncore_spec.samples.workloads import BATCH, CONTEXT, WIDTH, WORDS, timed
from nncore_spec.tolerances import EXACT, SUMMED

REDUCED = "x without the axis, or with size 1 there if `keepdims`"


def _sum_rule(call: CallChecker) -> None:
    """The axis is None, or from 0 to the last."""
    if call["axis"] is not None:
        valid_axis(call, len(call["x"].shape))


REDUCTIONS = [
    crossed(shape=[(), (1,), (17,)], keepdims=BOTH),
    crossed(shape=(3, 4, 5), axis=[None, 0, 1, 2], keepdims=BOTH),
    crossed(axis=[None, 0, 1], values=["nan", "infinite", "special", "masked", "low", "huge"]),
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

SUM = Op(
    "sum",
    takes={"x": "any[*shape]"},
    returns=REDUCED,
    rule=_sum_rule,
    sample=one_array,
    variants=ALL_DTYPES,
    sweeps=[
        crossed(shape=[(0, 3), (3, 0)], axis=[None, 0, 1]),
        large(FLOATS, shape=[(size,) for size in (*LONG, 70_001)], values="halves"),
        *(large(FLOATS, shape=[(5, 30_011), (30_011, 5)], axis=axis, values="halves") for axis in (0, 1)),
        *REDUCTIONS,
    ],
    refusals=BAD_AXES,
    tolerance=SUMMED,
    workload=timed(shape=ACTIVATIONS_SHAPE, axis=0),
)


SUM_OF_SQUARES = Op(
    "sum_of_squares",
    takes={"x": "float[*shape]"},
    returns="float[]",
    sample=one_array,
    sweeps=[small(shape=SHAPES), small(values=["nan", "infinite"]), large(shape=LARGE_SHAPES)],
    workload=timed(shape=ACTIVATIONS_SHAPE),
)


def _max_rule(call: CallChecker) -> None:
    """As for `sum`, and there is at least one element to choose from."""
    _sum_rule(call)
    shape, axis = call["x"].shape, call["axis"]
    length = math.prod(shape) if axis is None else shape[axis]
    call.require(length > 0, "there are no elements to choose from", ShapeError)


MAX = Op(
    "max",
    takes={"x": "any[*shape]"},
    returns=REDUCED,
    rule=_max_rule,
    sample=one_array,
    variants=ALL_DTYPES,
    sweeps=[small(shape=(0, 3), axis=1), *REDUCTIONS],
    refusals=[*BAD_AXES, Refusal(ShapeError, "x", "empty", lambda x: x[:0])],
    tolerance=EXACT,
    workload=timed(shape=ACTIVATIONS_SHAPE, axis=1),
)


CUMSUM = Op(
    "cumsum",
    takes={"x": "any[first, *rest]"},
    returns="any[first, *rest]",
    sample=one_array,
    variants=ALL_DTYPES,
    sweeps=[
        small(shape=SHAPES[1:]),
        small(values=["nan", "special", "huge"]),
        large(FLOATS, shape=[(70_001,), (3, 10_007)], values="halves"),
        large(shape=[(10_007,), *LARGE_SHAPES]),
    ],
    tolerance=SUMMED,
    workload=timed(shape=(64, WORDS)),
)


def _matmul_rule(call: CallChecker) -> None:
    """After the transposes, a is float[rows, depth] and b is float[depth, columns]."""
    call.match("a", call["a"], "float[depth, rows]" if call["transpose_a"] else "float[rows, depth]")
    call.match("b", call["b"], "float[columns, depth]" if call["transpose_b"] else "float[depth, columns]")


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


TRANSPOSES = {"transpose_a": BOTH, "transpose_b": BOTH}

MATMUL = Op(
    "matmul",
    returns="float[rows, columns]",
    rule=_matmul_rule,
    sample=_matmul_sample,
    variants=PRODUCTS,
    sweeps=[
        crossed(rows=[0, 1, 5], depth=[0, 1, 7], columns=[0, 1, 9]),
        crossed(values=["normal", "wide", "nan", "special"], depth=3, **TRANSPOSES),
        small(rows=TINY, depth=TINY, columns=TINY, **TRANSPOSES),
        *(
            large(rows=EDGES, depth=EDGES, columns=EDGES, transpose_a=a, transpose_b=b)
            for a in BOTH
            for b in BOTH
        ),
        large(rows=[1, 2, 35], depth=LONG, columns=[1, 19, 70], **TRANSPOSES),
        large(rows=[1, 2, 35], depth=LONG, columns=[1, 19, 70], values="halves", **TRANSPOSES),
        large(rows=LONG, depth=[1, 37], columns=[1, 19, 70], **TRANSPOSES),
        large(rows=[1, 2, 35], depth=[1, 37, 65], columns=LONG, **TRANSPOSES),
        *(large(rows=521, depth=1031, columns=301, transpose_a=a, transpose_b=b) for a in BOTH for b in BOTH),
    ],
    refusals=[
        *UNFIT_PAIRS,
        given(ShapeError, "transpose_a", True),
        given(ArgumentError, "precision", "half"),
    ],
    tolerance=SUMMED,
    workload=timed(2 * BATCH * CONTEXT * WIDTH * WIDTH, rows=BATCH, depth=CONTEXT * WIDTH, columns=WIDTH),
)
