"""Making, moving and indexing arrays."""

import math

from nncore_spec.checking import CHOICES, Call
from nncore_spec.errors import DTypeError, ShapeError
from nncore_spec.op import Op
from nncore_spec.types import RowGradient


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


RECORDS = (
    Op("from_numpy", returns="an array of the same shape and dtype", rule=_from_numpy),
    Op("to_numpy", {"x": "any[*shape]"}, "a NumPy array of the same shape and dtype"),
    Op("dtype", returns="`float32`, `float64` or `int64`"),
    Op("cast", {"x": "any[*shape]"}, "dtype[*shape]"),
    Op("arange", returns="int64[count]", rule=_arange),
    Op("full", returns="dtype[*shape]", rule=_full),
    Op("reshape", {"x": "any[*old]"}, "any[*shape]", _reshape),
    Op("concatenate", returns="one array, with the sizes along the axis added", rule=_concatenate),
    Op("slice", {"x": "any[*shape]"}, "x with stop − start elements along the axis", _slice),
    Op("transpose", {"x": "any[rows, columns]"}, "any[columns, rows]"),
    Op("assign", {"target": "any[*shape]", "source": "any[*shape]"}, changes=("target",)),
    Op("gather", {"table": "any[rows, *row]", "indices": "int64[*shape]"}, "any[*shape, *row]"),
    Op(
        "scatter_add",
        {"target": "any[rows, *row]", "indices": "int64[entries]", "values": "any[entries, *row]"},
        changes=("target",),
    ),
    Op("densify", returns="any[table_rows, *row]", rule=_densify),
    Op("pick", {"x": "any[rows, width]", "columns": "int64[rows]"}, "any[rows]"),
    Op("argsort", {"x": "any[first, *rest]"}, "int64[first, *rest]"),
    Op("top_k", {"x": "float[rows, columns]"}, "float[rows, k], int64[rows, k]", _top_k),
)
