"""Activations, softmax and dropout."""

from nncore_spec.op import Op

ANY_SHAPE = "float[*shape]"
ROWS = {"x": "float[rows, columns+]"}

RECORDS = (
    Op("activate", {"x": ANY_SHAPE}, ANY_SHAPE),
    Op("activate_backward", {"gradient": ANY_SHAPE, "y": ANY_SHAPE}, ANY_SHAPE),
    Op("logsumexp", ROWS, "float[rows]"),
    Op("log_softmax", ROWS, "float[rows, columns]"),
    Op("softmax", ROWS, "float[rows, columns]"),
    Op("dropout", {"x": ANY_SHAPE}, ANY_SHAPE),
)
