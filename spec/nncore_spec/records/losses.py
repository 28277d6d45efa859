"""Losses and the output layer."""

from nncore_spec.op import Op

TARGETS = {"targets": "int64[batch]"}
CLASSES = {"logits": "float[batch, classes+]", **TARGETS}
BINARY = {"logits": "float[*shape]", "targets": "float[*shape]"}
OUTPUT_LAYER = {"hidden": "float[batch, width]", "weight": "float[classes+, width]", "bias": "float[classes]"}
TRAINING = {**OUTPUT_LAYER, "targets": "int64[batch+]"}

RECORDS = (
    Op("cross_entropy", CLASSES, "float[batch]"),
    Op("cross_entropy_backward", {**CLASSES, "gradient": "float[batch]"}, "float[batch, classes]"),
    Op("binary_cross_entropy", BINARY, "float[*shape]"),
    Op("binary_cross_entropy_backward", {**BINARY, "gradient": "float[*shape]"}, "float[*shape]"),
    Op("project", OUTPUT_LAYER, "float[batch, classes]"),
    Op("projection_log_probs", {**OUTPUT_LAYER, **TARGETS}, "float[batch]"),
    Op("projection_loss", TRAINING, "float[], float[batch, width], float[classes, width], float[classes]"),
    Op(
        "sampled_projection_loss",
        {**TRAINING, "samples": "int64[count+]", "log_inclusion": "float[classes]"},
        "float[], float[batch, width], and two row gradients of batch + count entries",
    ),
)
