"""Layers."""

from nncore_spec.checking import Call
from nncore_spec.errors import ShapeError
from nncore_spec.op import Op

DENSE = {"x": "float[batch, inputs]", "weight": "float[inputs, outputs]"}
OUTPUTS = "float[batch, outputs]"
TABLE = {"table": "float[rows, width+]"}
MIXING = {"mixing": "float[slots, words]?"}
BAGS = {"weights": "float[entries]", "offsets": "int64[edges+]"}
NORM = {"x": "float[batch, width+]", "weight": "float[width]"}


def _embed_backward(call: Call) -> None:
    """columns = slots · width. Without mixing, slots = words."""
    columns, width = call.bound["columns"], call["width"]
    fits = width >= 1 and columns == call.bound.get("slots", columns // width) * width
    call.require(fits, f"{columns} columns do not hold the slots at width {width}", ShapeError)


def _embedding_bag_backward(call: Call) -> None:
    """edges = bags + 1."""
    bags, edges = call.bound["bags"], call.bound["edges"]
    call.require(edges == bags + 1, f"{bags} bags need {bags + 1} offsets, not {edges}", ShapeError)


RECORDS = (
    Op("dense", {**DENSE, "bias": "float[outputs]"}, OUTPUTS),
    Op(
        "dense_backward",
        {**DENSE, "y": OUTPUTS, "gradient": OUTPUTS},
        "float[batch, inputs] or None, float[inputs, outputs], float[outputs]",
    ),
    Op("embed", {**TABLE, "ids": "int64[batch, words]", **MIXING}, "float[batch, slots·width]"),
    Op(
        "embed_backward",
        {"gradient": "float[batch, columns]", **MIXING},
        "float[batch·words, width]",
        _embed_backward,
    ),
    Op("embedding_bag", {**TABLE, "ids": "int64[entries]", **BAGS}, "float[edges − 1, width]"),
    Op(
        "embedding_bag_backward",
        {"gradient": "float[bags, width]", **BAGS},
        "float[entries, width]",
        _embedding_bag_backward,
    ),
    Op("layer_norm", {**NORM, "bias": "float[width]"}, "float[batch, width]"),
    Op(
        "layer_norm_backward",
        {**NORM, "gradient": "float[batch, width]"},
        "float[batch, width], float[width], float[width]",
    ),
)
