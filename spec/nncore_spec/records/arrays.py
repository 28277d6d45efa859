"""Making and moving arrays."""

import math
from functools import partial
from typing import Any

import numpy as np

from nncore_spec.call import CHOICES, CallChecker
from nncore_spec.errors import ArgumentError, DTypeError, ShapeError
from nncore_spec.op import Op
from nncore_spec.samples.choices import ALL_DTYPES, BOTH, EDGES, FLOATS, INTEGERS, LARGE_SHAPES, SHAPES
from nncore_spec.samples.draw import Arguments, Draw, Values
from nncore_spec.samples.refusals import Refusal, given, retyped, too_short
from nncore_spec.samples.sweeps import crossed, large, small
from nncore_spec.samples.workloads import BATCH, CONTEXT, WIDTH, WORDS, timed
from nncore_spec.tolerances import EXACT
from nncore_spec.types import Shape


def _from_numpy_rule(call: CallChecker) -> None:
    """The array is float32, float64 or int64."""
    dtype = call["array"].dtype
    if dtype not in CHOICES["dtype"]:
        call.require(False, f"arrays must be float32, float64 or int64, not {dtype}", DTypeError)


def _host_sample(draw: Draw, shape: Shape = (5, 9), layout: str = "C", copy: bool = True) -> Arguments:
    array = draw.array(shape, "huge" if draw.dtype == "int64" else "special")
    layouts = {
        "C": array,
        "transposed": array.T,
        "reversed": np.flip(array),
        "strided": np.stack([array, array], -1)[..., 0],
        "broadcast": np.broadcast_to(array, (2, *shape)),
    }
    return {"array": np.asarray(layouts[layout]), "copy": copy}


LAYOUTS = ["C", "transposed", "reversed", "strided", "broadcast"]

FROM_NUMPY = Op(
    "from_numpy",
    returns="an array of the same shape and dtype",
    rule=_from_numpy_rule,
    sample=_host_sample,
    variants=ALL_DTYPES,
    sweeps=[
        crossed(layout=LAYOUTS, copy=BOTH),
        small(shape=SHAPES, layout=LAYOUTS),
        large(shape=LARGE_SHAPES, layout=LAYOUTS),
    ],
    refusals=[retyped("array", "float16")],
    tolerance=EXACT,
    workload=timed(shape=(WORDS, WIDTH)),
)


def one_array(draw: Draw, shape: Shape = (5, 9), values: Values = "normal", **options: Any) -> Arguments:
    """The sample of an op that takes one array, x, and options that need no drawing."""
    return {"x": draw.array(shape, values), **options}


EVERY_SHAPE = [small(shape=SHAPES), large(shape=LARGE_SHAPES)]

TO_NUMPY = Op(
    "to_numpy",
    takes={"x": "any[*shape]"},
    returns="a NumPy array of the same shape and dtype",
    sample=one_array,
    variants=ALL_DTYPES,
    sweeps=EVERY_SHAPE,
    tolerance=EXACT,
    workload=timed(shape=(WORDS, WIDTH)),
)


DTYPE = Op(
    "dtype",
    returns="`float32`, `float64` or `int64`",
    sample=one_array,
    variants=ALL_DTYPES,
    sweeps=[small(shape=[(), (0,)])],
    tolerance=EXACT,
)


CAST = Op(
    "cast",
    takes={"x": "any[*shape]"},
    returns="dtype[*shape]",
    sample=partial(one_array, dtype="int64", values="wide"),
    variants=ALL_DTYPES,
    sweeps=[
        crossed(dtype=list(ALL_DTYPES), values=["wide", "ties", "huge"]),
        small(dtype=list(FLOATS), values="special"),
        small(shape=SHAPES, dtype=list(ALL_DTYPES)),
        large(shape=LARGE_SHAPES, dtype=list(ALL_DTYPES)),
    ],
    refusals=[given(ArgumentError, "dtype", "int32")],
    tolerance=EXACT,
    workload=timed(shape=(WORDS, WIDTH), dtype="float64"),
)


def _arange_rule(call: CallChecker) -> None:
    """The count is not negative."""
    call.require(call["count"] >= 0, f"cannot count to {call['count']}", ShapeError)


def _arange_sample(draw: Draw, count: int = 7) -> Arguments:
    return {"count": count}


ARANGE = Op(
    "arange",
    returns="int64[count]",
    rule=_arange_rule,
    sample=_arange_sample,
    variants=INTEGERS,
    sweeps=[small(count=[0, 1, 33]), large(count=[257, 70_001])],
    refusals=[given(ShapeError, "count", -1)],
    tolerance=EXACT,
    workload=timed(count=WORDS),
)


def valid_shape(call: CallChecker) -> None:
    """No size is negative."""
    call.require(all(size >= 0 for size in call["shape"]), f"{call['shape']} is not a shape", ShapeError)


def valid_number(call: CallChecker, number: float, dtype: str) -> None:
    fits = dtype != "int64" or isinstance(number, int)
    call.require(fits, f"{number!r} does not go with int64", DTypeError)


def _full_rule(call: CallChecker) -> None:
    """No size is negative, and an int64 array takes an int."""
    valid_shape(call)
    valid_number(call, call["value"], call["dtype"])


def _full_sample(draw: Draw, shape: Shape = (5, 9), value: float = -3) -> Arguments:
    return {"shape": shape, "value": value, "dtype": draw.dtype}


FULL = Op(
    "full",
    returns="dtype[*shape]",
    rule=_full_rule,
    sample=_full_sample,
    variants=ALL_DTYPES,
    sweeps=[small(FLOATS, value=[0.1, -math.inf, math.nan]), small(INTEGERS, value=2**60 + 1), *EVERY_SHAPE],
    refusals=[given(ShapeError, "shape", (2, -1))],
    tolerance=EXACT,
    workload=timed(shape=(WORDS, WIDTH)),
)


def _reshape_rule(call: CallChecker) -> None:
    """Both shapes have the same number of elements."""
    valid_shape(call)
    old, new = tuple(call["x"].shape), call["shape"]
    call.require(math.prod(old) == math.prod(new), f"cannot make {new} from {old}", ShapeError)


def _reshape_sample(draw: Draw, shapes: tuple[Shape, Shape] = ((4, 6), (2, 3, 4))) -> Arguments:
    return {"x": draw.array(shapes[0]), "shape": shapes[1]}


RESHAPES = [((), (1, 1)), ((1,), ()), ((0, 3), (5, 0)), ((12,), (3, 4)), ((2, 3, 4), (24,)), ((2, 3), (2, 3))]

RESHAPE = Op(
    "reshape",
    takes={"x": "any[*old]"},
    returns="any[*shape]",
    rule=_reshape_rule,
    sample=_reshape_sample,
    variants=ALL_DTYPES,
    sweeps=[small(shapes=RESHAPES)],
    refusals=[given(ShapeError, "shape", (5, 5)), given(ShapeError, "shape", (-1,))],
    tolerance=EXACT,
)


def valid_axis(call: CallChecker, rank: int) -> None:
    axis = call["axis"]
    call.require(0 <= axis < rank, f"axis {axis} is not one of the array's {rank} axes", ShapeError)


def _concatenate_rule(call: CallChecker) -> None:
    """There is at least one array. All have one dtype, and the same sizes except along the axis."""
    call.require(len(call["arrays"]) > 0, "there are no arrays to join")
    rank = len(call["arrays"][0].shape)
    valid_axis(call, rank)
    for i, array in enumerate(call["arrays"]):
        sizes = (f"length{i}" if axis == call["axis"] else f"size{axis}" for axis in range(rank))
        call.match(f"array {i}", array, f"any[{', '.join(sizes)}]")


def _concatenate_sample(
    draw: Draw, shape: Shape = (3, 4, 2), axis: int = 1, lengths: Shape = (2, 0, 3)
) -> Arguments:
    shapes = [(*shape[:axis], length, *shape[axis + 1 :]) for length in lengths]
    return {"arrays": [draw.array(each, "special") for each in shapes], "axis": axis}


CONCATENATE = Op(
    "concatenate",
    returns="one array, with the sizes along the axis added",
    rule=_concatenate_rule,
    sample=_concatenate_sample,
    variants=ALL_DTYPES,
    sweeps=[
        crossed(axis=[0, 1, 2], lengths=[(3,), (0, 0), (1, 5), (1, 2, 3, 0, 1)]),
        small(shape=[(1,), (1, 0)], axis=0),
        large(shape=(130, 67), axis=[0, 1], lengths=(257, 1, 300)),
    ],
    refusals=[
        given(ShapeError, "axis", 0),
        given(ShapeError, "axis", 3),
        given(ArgumentError, "arrays", []),
    ],
    tolerance=EXACT,
    workload=timed(shape=(BATCH, WIDTH), lengths=(WIDTH,) * CONTEXT),
)


def _slice_rule(call: CallChecker) -> None:
    """0 ≤ start ≤ stop ≤ the size of the axis."""
    valid_axis(call, len(call["x"].shape))
    start, stop, size = call["start"], call["stop"], call["x"].shape[call["axis"]]
    call.require(0 <= start <= stop <= size, f"{start}:{stop} is not within a size of {size}", ShapeError)


def _slice_sample(draw: Draw, shape: Shape = (5, 6, 7), axis: int = 1, span: Shape = (1, 4)) -> Arguments:
    return one_array(draw, shape, "special", axis=axis, start=span[0], stop=span[1])


SLICE = Op(
    "slice",
    takes={"x": "any[*shape]"},
    returns="x with stop − start elements along the axis",
    rule=_slice_rule,
    sample=_slice_sample,
    variants=ALL_DTYPES,
    sweeps=[
        crossed(axis=[0, 1, 2], span=[(0, 5), (0, 1), (2, 2), (4, 5)]),
        small(shape=[(4,), (9, 0)], axis=0),
        large(shape=(300, 517), axis=[0, 1], span=(3, 260)),
    ],
    refusals=[
        given(ShapeError, "stop", 7),
        given(ShapeError, "start", -1),
        given(ShapeError, "axis", -1),
    ],
    tolerance=EXACT,
    workload=timed(shape=(BATCH, WORDS), span=(1, BATCH), untouched="x"),
)


def _accumulate_slice_rule(call: CallChecker) -> None:
    """The shapes differ only along the axis, and the slice lies within the target."""
    rank = len(call["target"].shape)
    valid_axis(call, rank)
    for name in ("target", "amount"):
        sizes = (name if axis == call["axis"] else f"size{axis}" for axis in range(rank))
        call.match(name, call[name], f"float[{', '.join(sizes)}]")
    start, size = call["start"], call["target"].shape[call["axis"]]
    stop = start + call["amount"].shape[call["axis"]]
    call.require(start >= 0 and stop <= size, f"{start}:{stop} is not within a size of {size}", ShapeError)


def _accumulate_slice_sample(
    draw: Draw, shape: Shape = (5, 6, 7), axis: int = 1, span: Shape = (1, 4)
) -> Arguments:
    amount = draw.array((*shape[:axis], span[1] - span[0], *shape[axis + 1 :]))
    return {"target": draw.array(shape), "amount": amount, "axis": axis, "start": span[0]}


ACCUMULATE_SLICE = Op(
    "accumulate_slice",
    takes={"target": "float[*shape]", "amount": "float[*part]"},
    rule=_accumulate_slice_rule,
    changes=("target",),
    sample=_accumulate_slice_sample,
    sweeps=SLICE.sweeps,
    refusals=[given(ShapeError, "start", 4), given(ShapeError, "start", -1), given(ShapeError, "axis", 0)],
    workload=timed(shape=(BATCH, CONTEXT * WIDTH), span=(0, WIDTH)),
)


def _transpose_sample(draw: Draw, rows: int = 5, columns: int = 9) -> Arguments:
    return one_array(draw, (rows, columns), "nan")


TRANSPOSE = Op(
    "transpose",
    takes={"x": "any[rows, columns]"},
    returns="any[columns, rows]",
    sample=_transpose_sample,
    variants=ALL_DTYPES,
    sweeps=[
        crossed(rows=[0, 1, 4], columns=[0, 1, 4]),
        large(rows=EDGES, columns=EDGES),
        large(rows=517, columns=301),
    ],
    refusals=[Refusal(ShapeError, "x", "a vector", np.ravel)],
    tolerance=EXACT,
    workload=timed(rows=WORDS, columns=WIDTH),
)


def _assign_sample(draw: Draw, shape: Shape = (5, 9)) -> Arguments:
    return {"target": draw.array(shape, "special"), "source": draw.array(shape, "special")}


ASSIGN = Op(
    "assign",
    takes={"target": "any[*shape]", "source": "any[*shape]"},
    changes=("target",),
    sample=_assign_sample,
    variants=ALL_DTYPES,
    sweeps=EVERY_SHAPE,
    refusals=[too_short("source"), retyped("source", "float64")],
    tolerance=EXACT,
    workload=timed(shape=(WORDS, WIDTH)),
)
