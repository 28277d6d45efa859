"""Random numbers and batches."""

from nncore_spec.checking import Call
from nncore_spec.errors import ShapeError
from nncore_spec.op import Op
from nncore_spec.records.arrays import valid_shape

CLOCK = {"clock": "int64[2]"}


def _size(call: Call) -> None:
    """The size is not negative."""
    call.require(call["size"] >= 0, f"cannot draw {call['size']} items", ShapeError)


def _shuffled_batch(call: Call) -> None:
    """There is at least one example, and the size is not negative."""
    call.require(call["count"] >= 1, "there are no examples to draw from")
    _size(call)


def _windows(call: Call) -> None:
    """The width is at least 1."""
    call.require(call["width"] >= 1, f"the width must be at least 1, not {call['width']}", ShapeError)


RECORDS = (
    Op("tick", CLOCK, "int64[2]", changes=("clock",)),
    Op("uniform", CLOCK, "float32[*shape]", valid_shape),
    Op("shuffled_batch", CLOCK, "int64[size]", _shuffled_batch),
    Op("systematic_sample", {"cumulative": "int64[items+]", **CLOCK}, "int64[size]", _size),
    Op("windows", {"tokens": "int64[length]", "positions": "int64[batch]"}, "int64[batch, width]", _windows),
)
