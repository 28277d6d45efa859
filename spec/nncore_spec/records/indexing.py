"""Indexing and sorting."""

from numbers import Integral
from typing import Any

from nncore_spec.call import CallChecker
from nncore_spec.errors import IndexRangeError, ShapeError
from nncore_spec.op import Op
from nncore_spec.records.arrays import one_array
from nncore_spec.samples.choices import ALL_DTYPES, EDGES, FLOATS, LONG, ROW_KINDS, SHAPES
from nncore_spec.samples.draw import Arguments, Draw, Rows, Values
from nncore_spec.samples.refusals import Refusal, given, out_of_range, retyped, too_short, with_index
from nncore_spec.samples.sweeps import crossed, large, small
from nncore_spec.samples.workloads import BATCH, CONTEXT, WIDTH, WORDS, timed
from nncore_spec.tolerances import EXACT, SUMMED
from nncore_spec.types import RowGradient, Shape


def _gather_sample(
    draw: Draw, table: Shape = (7, 5), indices: Shape = (9,), rows: Rows = "random"
) -> Arguments:
    return {"table": draw.array(table, "nan"), "indices": draw.indices(indices, table[0], rows)}


GATHER = Op(
    "gather",
    takes={"table": "any[rows, *row]", "indices": "int64[*shape]"},
    returns="any[*shape, *row]",
    sample=_gather_sample,
    variants=ALL_DTYPES,
    sweeps=[
        crossed(table=[(1,), (7,), (7, 0), (4, 2, 3)], indices=[(), (0,), (9,), (2, 3)]),
        small(table=(0, 3), indices=(0,)),
        large(
            table=[(70_001,), *((300, size) for size in EDGES)],
            indices=[(size,) for size in EDGES],
            rows=ROW_KINDS,
        ),
        large(table=(1031, 129), indices=(515, 3)),
    ],
    refusals=[
        retyped("indices", "float32"),
        *out_of_range("indices", 7),
        *out_of_range("indices", 7, table=(7, 65), indices=(4097,)),
        Refusal(IndexRangeError, "table", "empty", lambda table: table[:0]),
    ],
    tolerance=EXACT,
    workload=timed(table=(WORDS, WIDTH), indices=(BATCH, CONTEXT), untouched="table"),
)


def row_gradient(
    draw: Draw, shape: Shape, entries: int, rows: Rows, values: Values = "normal"
) -> RowGradient:
    return RowGradient(
        draw.indices((entries,), shape[0], rows), draw.array((entries, *shape[1:]), values), shape[0]
    )


def _scatter_sample(
    draw: Draw,
    table: int = 7,
    row: Shape = (5,),
    entries: int = 12,
    rows: Rows = "random",
    values: Values = "normal",
) -> Arguments:
    gradient = row_gradient(draw, (table, *row), entries, rows, values)
    target = draw.array((table, *row), values if values == "halves" else "normal")
    return {"target": target, "indices": gradient.rows, "values": gradient.values}


SCATTERED = [
    crossed(row=[(), (0,), (1,), (2, 3)], entries=[0, 1, 9]),
    small(table=[1, 3, 20], rows=ROW_KINDS, values=["normal", "special", "huge"]),
    large(table=EDGES, row=[(size,) for size in EDGES], entries=EDGES, rows=ROW_KINDS),
    large(table=[3, 70_001], row=(), entries=LONG, rows=ROW_KINDS),
    large(table=1031, row=[(33,), (129,)], entries=[2563, 4097], rows=ROW_KINDS),
]
TABLE_UPDATE: dict[str, Any] = {"table": WORDS, "row": (WIDTH,), "entries": BATCH * CONTEXT, "rows": "skewed"}

SCATTER_ADD = Op(
    "scatter_add",
    takes={"target": "any[rows, *row]", "indices": "int64[entries]", "values": "any[entries, *row]"},
    changes=("target",),
    sample=_scatter_sample,
    variants=ALL_DTYPES,
    sweeps=[large(FLOATS, table=3, row=[(), (9,)], entries=30_011, rows="same", values="halves"), *SCATTERED],
    refusals=[
        too_short("values"),
        *out_of_range("indices", 7),
        *out_of_range("indices", 7, row=(65,), entries=4097),
    ],
    tolerance=SUMMED,
    workload=timed(untouched="target", **TABLE_UPDATE),
)


def match_rows(call: CallChecker, name: str, gradient: RowGradient) -> None:
    call.match(f"the rows of {name}", gradient.rows, "int64[entries]")
    call.match(f"the values of {name}", gradient.values, "any[entries, *row]")
    rows = gradient.table_rows
    call.require(isinstance(rows, Integral) and int(rows) >= 0, f"no table has {rows!r} rows", ShapeError)


def _densify_rule(call: CallChecker) -> None:
    """The gradient has one row of values for each row index."""
    match_rows(call, "the gradient", call["gradient"])


def _densify_sample(draw: Draw, **settings: Any) -> Arguments:
    sample = _scatter_sample(draw, **settings)
    return {"gradient": RowGradient(sample["indices"], sample["values"], len(sample["target"]))}


def with_row(gradient: RowGradient, row: int) -> RowGradient:
    return gradient._replace(rows=with_index(gradient.rows, row))


DENSIFY = Op(
    "densify",
    returns="any[table_rows, *row]",
    rule=_densify_rule,
    sample=_densify_sample,
    variants=ALL_DTYPES,
    sweeps=SCATTERED,
    refusals=out_of_range("gradient", 7, with_row),
    workload=timed(**TABLE_UPDATE),
)


def _pick_sample(draw: Draw, rows: int = 5, width: int = 7) -> Arguments:
    return {"x": draw.array((rows, width), "special"), "columns": draw.indices((rows,), width)}


PICK = Op(
    "pick",
    takes={"x": "any[rows, width]", "columns": "int64[rows]"},
    returns="any[rows]",
    sample=_pick_sample,
    variants=ALL_DTYPES,
    sweeps=[crossed(rows=[0, 1, 9], width=[1, 4]), large(rows=[33, 257, 1025], width=[3, 65, 130])],
    refusals=[too_short("columns"), *out_of_range("columns", 7)],
    tolerance=EXACT,
    workload=timed(rows=BATCH, width=WORDS, untouched="x"),
)

SORTED = ["normal", "ties", "special", "huge"]

ARGSORT = Op(
    "argsort",
    takes={"x": "any[first, *rest]"},
    returns="int64[first, *rest]",
    sample=one_array,
    variants=ALL_DTYPES,
    sweeps=[
        small(shape=SHAPES[1:], values=SORTED),
        small(shape=(3, 40), values=SORTED),
        large(shape=[(4097,), (3, 1025), (257, 33)], values=SORTED),
    ],
    tolerance=EXACT,
    workload=timed(shape=(8, WORDS)),
)


def _top_k_rule(call: CallChecker) -> None:
    """0 ≤ k ≤ columns."""
    k, columns = call["k"], call.bound["columns"]
    call.require(0 <= k <= columns, f"cannot take {k} of {columns} columns", ShapeError)


def _top_k_sample(
    draw: Draw, rows: int = 3, columns: int = 9, k: int = 4, values: Values = "normal"
) -> Arguments:
    return one_array(draw, (rows, columns), values, k=k)


TOP_K = Op(
    "top_k",
    takes={"x": "float[rows, columns]"},
    returns="float[rows, k], int64[rows, k]",
    rule=_top_k_rule,
    sample=_top_k_sample,
    sweeps=[
        crossed(k=[0, 1, 4, 9], values=[*SORTED, "masked"]),
        crossed(rows=[0, 2], columns=[0, 1], k=0),
        large(
            rows=[1, 3, 65],
            columns=[257, 1025, 4097, 10_007],
            k=[1, 2, 5, 31, 32, 33, 64, 65, 257],
            values=SORTED,
        ),
    ],
    refusals=[given(ShapeError, "k", 10), given(ShapeError, "k", -1)],
    tolerance=EXACT,
    workload=timed(rows=64, columns=WORDS, k=10),
)
