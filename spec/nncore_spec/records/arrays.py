"""Making, moving and indexing arrays."""

import math
from typing import Any

import numpy as np

from nncore_spec.checking import CHOICES, Call
from nncore_spec.draw import Draw, Rows, Values
from nncore_spec.errors import ArgumentError, DTypeError, IndexRangeError, ShapeError
from nncore_spec.op import Op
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
    ROW_KINDS,
    SHAPES,
    WIDTH,
    WORDS,
    Arguments,
    Refusal,
    Samples,
    crossed,
    given,
    large,
    out_of_range,
    retyped,
    small,
    timed,
    too_short,
    with_last,
)
from nncore_spec.tolerances import EXACT, SUMMED
from nncore_spec.types import DType, RowGradient, Shape


def valid_axis(call: Call, rank: int) -> None:
    axis = call["axis"]
    call.require(0 <= axis < rank, f"axis {axis} is not one of the array's {rank} axes", ShapeError)


def valid_shape(call: Call) -> None:
    """No size is negative."""
    call.require(all(size >= 0 for size in call["shape"]), f"{call['shape']} is not a shape", ShapeError)


def valid_number(call: Call, number: float, dtype: str) -> None:
    fits = dtype != "int64" or isinstance(number, int)
    call.require(fits, f"{number!r} does not go with int64", DTypeError)


def match_rows(call: Call, name: str, gradient: RowGradient) -> None:
    call.match(f"the rows of {name}", gradient.rows, "int64[entries]")
    call.match(f"the values of {name}", gradient.values, "any[entries, *row]")


def _from_numpy(call: Call) -> None:
    """The array is float32, float64 or int64."""
    dtype = call["array"].dtype
    if dtype not in CHOICES["dtype"]:
        call.require(False, f"arrays must be float32, float64 or int64, not {dtype}", DTypeError)


def _arange(call: Call) -> None:
    """The count is not negative."""
    call.require(call["count"] >= 0, f"cannot count to {call['count']}", ShapeError)


def _full(call: Call) -> None:
    """No size is negative, and an int64 array takes an int."""
    valid_shape(call)
    valid_number(call, call["value"], call["dtype"])


def _reshape(call: Call) -> None:
    """Both shapes have the same number of elements."""
    valid_shape(call)
    old, new = tuple(call["x"].shape), call["shape"]
    call.require(math.prod(old) == math.prod(new), f"cannot make {new} from {old}", ShapeError)


def _concatenate(call: Call) -> None:
    """There is at least one array. All have one dtype, and the same sizes except along the axis."""
    call.require(len(call["arrays"]) > 0, "there are no arrays to join")
    rank = len(call["arrays"][0].shape)
    valid_axis(call, rank)
    for i, array in enumerate(call["arrays"]):
        sizes = (f"length{i}" if axis == call["axis"] else f"size{axis}" for axis in range(rank))
        call.match(f"array {i}", array, f"any[{', '.join(sizes)}]")


def _slice(call: Call) -> None:
    """0 ≤ start ≤ stop ≤ the size of the axis."""
    valid_axis(call, len(call["x"].shape))
    start, stop, size = call["start"], call["stop"], call["x"].shape[call["axis"]]
    call.require(0 <= start <= stop <= size, f"{start}:{stop} is not within a size of {size}", ShapeError)


def _densify(call: Call) -> None:
    """The gradient has one row of values for each row index."""
    match_rows(call, "the gradient", call["gradient"])


def _top_k(call: Call) -> None:
    """0 ≤ k ≤ columns."""
    k, columns = call["k"], call.bound["columns"]
    call.require(0 <= k <= columns, f"cannot take {k} of {columns} columns", ShapeError)


def one_array(draw: Draw, shape: Shape = (5, 9), values: Values = "normal", **options: Any) -> Arguments:
    """The sample of an op that takes one array, x, and options that need no drawing."""
    return {"x": draw.array(shape, values), **options}


def row_gradient(
    draw: Draw, shape: Shape, entries: int, rows: Rows, values: Values = "normal"
) -> RowGradient:
    return RowGradient(
        draw.indices((entries,), shape[0], rows), draw.array((entries, *shape[1:]), values), shape[0]
    )


def with_last_row(gradient: RowGradient, row: int) -> RowGradient:
    return gradient._replace(rows=with_last(gradient.rows, row))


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


def _cast_sample(
    draw: Draw, shape: Shape = (5, 9), dtype: DType = "int64", values: Values = "wide"
) -> Arguments:
    return one_array(draw, shape, values, dtype=dtype)


def _arange_sample(draw: Draw, count: int = 7) -> Arguments:
    return {"count": count}


def _full_sample(draw: Draw, shape: Shape = (5, 9), value: float = -3) -> Arguments:
    return {"shape": shape, "value": value, "dtype": draw.dtype}


def _reshape_sample(draw: Draw, shapes: tuple[Shape, Shape] = ((4, 6), (2, 3, 4))) -> Arguments:
    return {"x": draw.array(shapes[0]), "shape": shapes[1]}


def _concatenate_sample(
    draw: Draw, shape: Shape = (3, 4, 2), axis: int = 1, lengths: Shape = (2, 0, 3)
) -> Arguments:
    shapes = [(*shape[:axis], length, *shape[axis + 1 :]) for length in lengths]
    return {"arrays": [draw.array(each, "special") for each in shapes], "axis": axis}


def _slice_sample(draw: Draw, shape: Shape = (5, 6, 7), axis: int = 1, span: Shape = (1, 4)) -> Arguments:
    return one_array(draw, shape, "special", axis=axis, start=span[0], stop=span[1])


def _transpose_sample(draw: Draw, rows: int = 5, columns: int = 9) -> Arguments:
    return one_array(draw, (rows, columns), "nan")


def _assign_sample(draw: Draw, shape: Shape = (5, 9)) -> Arguments:
    return {"target": draw.array(shape, "special"), "source": draw.array(shape, "special")}


def _gather_sample(
    draw: Draw, table: Shape = (7, 5), indices: Shape = (9,), rows: Rows = "random"
) -> Arguments:
    return {"table": draw.array(table, "nan"), "indices": draw.indices(indices, table[0], rows)}


def _scatter_sample(
    draw: Draw,
    table: int = 7,
    row: Shape = (5,),
    entries: int = 12,
    rows: Rows = "random",
    values: Values = "normal",
) -> Arguments:
    gradient = row_gradient(draw, (table, *row), entries, rows, values)
    return {"target": draw.array((table, *row)), "indices": gradient.rows, "values": gradient.values}


def _densify_sample(draw: Draw, **settings: Any) -> Arguments:
    sample = _scatter_sample(draw, **settings)
    return {"gradient": RowGradient(sample["indices"], sample["values"], len(sample["target"]))}


def _pick_sample(draw: Draw, rows: int = 5, width: int = 7) -> Arguments:
    return {"x": draw.array((rows, width), "special"), "columns": draw.indices((rows,), width)}


def _top_k_sample(
    draw: Draw, rows: int = 3, columns: int = 9, k: int = 4, values: Values = "normal"
) -> Arguments:
    return one_array(draw, (rows, columns), values, k=k)


EVERY_SHAPE = [small(shape=SHAPES), large(shape=LARGE_SHAPES)]
LAYOUTS = ["C", "transposed", "reversed", "strided", "broadcast"]
RESHAPES = [((), (1, 1)), ((1,), ()), ((0, 3), (5, 0)), ((12,), (3, 4)), ((2, 3, 4), (24,)), ((2, 3), (2, 3))]
SORTED = ["normal", "ties", "special", "huge"]
SCATTERED = [
    crossed(row=[(), (0,), (1,), (2, 3)], entries=[0, 1, 9]),
    small(table=[1, 3, 20], rows=ROW_KINDS, values=["normal", "special", "huge"]),
    large(table=EDGES, row=[(size,) for size in EDGES], entries=EDGES, rows=ROW_KINDS),
    large(table=[3, 70_001], row=(), entries=LONG, rows=ROW_KINDS),
    large(table=1031, row=[(33,), (129,)], entries=[2563, 4097], rows=ROW_KINDS),
]
TABLE_UPDATE = {"table": WORDS, "row": (WIDTH,), "entries": BATCH * CONTEXT, "rows": "skewed"}

RECORDS = (
    Op(
        "from_numpy",
        returns="an array of the same shape and dtype",
        rule=_from_numpy,
        samples=Samples(
            _host_sample,
            ALL_DTYPES,
            [
                crossed(layout=LAYOUTS, copy=BOTH),
                small(shape=SHAPES, layout=LAYOUTS),
                large(shape=LARGE_SHAPES, layout=LAYOUTS),
            ],
        ),
        refusals=[retyped("array", "float16")],
        tolerance=EXACT,
        workload=timed(shape=(WORDS, WIDTH)),
    ),
    Op(
        "to_numpy",
        {"x": "any[*shape]"},
        "a NumPy array of the same shape and dtype",
        samples=Samples(one_array, ALL_DTYPES, EVERY_SHAPE),
        tolerance=EXACT,
        workload=timed(shape=(WORDS, WIDTH)),
    ),
    Op(
        "dtype",
        returns="`float32`, `float64` or `int64`",
        samples=Samples(one_array, ALL_DTYPES, [small(shape=[(), (0,)])]),
        tolerance=EXACT,
    ),
    Op(
        "cast",
        {"x": "any[*shape]"},
        "dtype[*shape]",
        samples=Samples(
            _cast_sample,
            ALL_DTYPES,
            [
                crossed(dtype=list(ALL_DTYPES), values=["wide", "ties", "huge"]),
                small(dtype=list(FLOATS), values="special"),
                small(shape=SHAPES, dtype=list(ALL_DTYPES)),
                large(shape=LARGE_SHAPES, dtype=list(ALL_DTYPES)),
            ],
        ),
        refusals=[given(ArgumentError, "dtype", "int32")],
        tolerance=EXACT,
        workload=timed(shape=(WORDS, WIDTH), dtype="float64"),
    ),
    Op(
        "arange",
        returns="int64[count]",
        rule=_arange,
        samples=Samples(_arange_sample, INTEGERS, [small(count=[0, 1, 33]), large(count=[257, 70_001])]),
        refusals=[given(ShapeError, "count", -1)],
        tolerance=EXACT,
        workload=timed(count=WORDS),
    ),
    Op(
        "full",
        returns="dtype[*shape]",
        rule=_full,
        samples=Samples(
            _full_sample,
            ALL_DTYPES,
            [small(FLOATS, value=[0.1, -math.inf, math.nan]), small(INTEGERS, value=2**60 + 1), *EVERY_SHAPE],
        ),
        refusals=[given(ShapeError, "shape", (2, -1))],
        tolerance=EXACT,
        workload=timed(shape=(WORDS, WIDTH)),
    ),
    Op(
        "reshape",
        {"x": "any[*old]"},
        "any[*shape]",
        _reshape,
        samples=Samples(_reshape_sample, ALL_DTYPES, [small(shapes=RESHAPES)]),
        refusals=[given(ShapeError, "shape", (5, 5)), given(ShapeError, "shape", (-1,))],
        tolerance=EXACT,
    ),
    Op(
        "concatenate",
        returns="one array, with the sizes along the axis added",
        rule=_concatenate,
        samples=Samples(
            _concatenate_sample,
            ALL_DTYPES,
            [
                crossed(axis=[0, 1, 2], lengths=[(3,), (0, 0), (1, 5), (1, 2, 3, 0, 1)]),
                small(shape=[(1,), (1, 0)], axis=0),
                large(shape=(130, 67), axis=[0, 1], lengths=(257, 1, 300)),
            ],
        ),
        refusals=[
            given(ShapeError, "axis", 0),
            given(ShapeError, "axis", 3),
            given(ArgumentError, "arrays", []),
        ],
        tolerance=EXACT,
        workload=timed(shape=(BATCH, WIDTH), lengths=(WIDTH,) * CONTEXT),
    ),
    Op(
        "slice",
        {"x": "any[*shape]"},
        "x with stop − start elements along the axis",
        _slice,
        samples=Samples(
            _slice_sample,
            ALL_DTYPES,
            [
                crossed(axis=[0, 1, 2], span=[(0, 5), (0, 1), (2, 2), (4, 5)]),
                small(shape=[(4,), (9, 0)], axis=0),
                large(shape=(300, 517), axis=[0, 1], span=(3, 260)),
            ],
        ),
        refusals=[
            given(ShapeError, "stop", 7),
            given(ShapeError, "start", -1),
            given(ShapeError, "axis", -1),
        ],
        tolerance=EXACT,
        workload=timed(shape=(BATCH, WORDS), span=(1, BATCH), untouched="x"),
    ),
    Op(
        "transpose",
        {"x": "any[rows, columns]"},
        "any[columns, rows]",
        samples=Samples(
            _transpose_sample,
            ALL_DTYPES,
            [
                crossed(rows=[0, 1, 4], columns=[0, 1, 4]),
                large(rows=EDGES, columns=EDGES),
                large(rows=517, columns=301),
            ],
        ),
        refusals=[Refusal(ShapeError, "x", "a vector", np.ravel)],
        tolerance=EXACT,
        workload=timed(rows=WORDS, columns=WIDTH),
    ),
    Op(
        "assign",
        {"target": "any[*shape]", "source": "any[*shape]"},
        changes=("target",),
        samples=Samples(_assign_sample, ALL_DTYPES, EVERY_SHAPE),
        refusals=[too_short("source"), retyped("source", "float64")],
        tolerance=EXACT,
        workload=timed(shape=(WORDS, WIDTH)),
    ),
    Op(
        "gather",
        {"table": "any[rows, *row]", "indices": "int64[*shape]"},
        "any[*shape, *row]",
        samples=Samples(
            _gather_sample,
            ALL_DTYPES,
            [
                crossed(table=[(1,), (7,), (7, 0), (4, 2, 3)], indices=[(), (0,), (9,), (2, 3)]),
                small(table=(0, 3), indices=(0,)),
                large(
                    table=[(70_001,), *((300, size) for size in EDGES)],
                    indices=[(size,) for size in EDGES],
                    rows=ROW_KINDS,
                ),
                large(table=(1031, 129), indices=(515, 3)),
            ],
        ),
        refusals=[
            retyped("indices", "float32"),
            *out_of_range("indices", 7),
            *out_of_range("indices", 7, table=(7, 65), indices=(4097,)),
            Refusal(IndexRangeError, "table", "empty", lambda table: table[:0]),
        ],
        tolerance=EXACT,
        workload=timed(table=(WORDS, WIDTH), indices=(BATCH, CONTEXT), untouched="table"),
    ),
    Op(
        "scatter_add",
        {"target": "any[rows, *row]", "indices": "int64[entries]", "values": "any[entries, *row]"},
        changes=("target",),
        samples=Samples(_scatter_sample, ALL_DTYPES, SCATTERED),
        refusals=[
            too_short("values"),
            *out_of_range("indices", 7),
            *out_of_range("indices", 7, row=(65,), entries=4097),
        ],
        tolerance=SUMMED,
        workload=timed(untouched="target", **TABLE_UPDATE),
    ),
    Op(
        "densify",
        returns="any[table_rows, *row]",
        rule=_densify,
        samples=Samples(_densify_sample, ALL_DTYPES, SCATTERED),
        refusals=out_of_range("gradient", 7, with_last_row),
        workload=timed(**TABLE_UPDATE),
    ),
    Op(
        "pick",
        {"x": "any[rows, width]", "columns": "int64[rows]"},
        "any[rows]",
        samples=Samples(
            _pick_sample,
            ALL_DTYPES,
            [crossed(rows=[0, 1, 9], width=[1, 4]), large(rows=[33, 257, 1025], width=[3, 65, 130])],
        ),
        refusals=[too_short("columns"), *out_of_range("columns", 7)],
        tolerance=EXACT,
        workload=timed(rows=BATCH, width=WORDS, untouched="x"),
    ),
    Op(
        "argsort",
        {"x": "any[first, *rest]"},
        "int64[first, *rest]",
        samples=Samples(
            one_array,
            ALL_DTYPES,
            [
                small(shape=SHAPES[1:], values=SORTED),
                small(shape=(3, 40), values=SORTED),
                large(shape=[(4097,), (3, 1025), (257, 33)], values=SORTED),
            ],
        ),
        tolerance=EXACT,
        workload=timed(shape=(8, WORDS)),
    ),
    Op(
        "top_k",
        {"x": "float[rows, columns]"},
        "float[rows, k], int64[rows, k]",
        _top_k,
        samples=Samples(
            _top_k_sample,
            FLOATS,
            [
                crossed(k=[0, 1, 4, 9], values=[*SORTED, "masked"]),
                crossed(rows=[0, 2], columns=[0, 1], k=0),
                large(
                    rows=[1, 3, 65],
                    columns=[257, 1025, 4097],
                    k=[1, 2, 5, 31, 32, 33, 64, 65, 257],
                    values=SORTED,
                ),
            ],
        ),
        refusals=[given(ShapeError, "k", 10), given(ShapeError, "k", -1)],
        tolerance=EXACT,
        workload=timed(rows=64, columns=WORDS, k=10),
    ),
)
