"""Losses."""

from typing import Any

import numpy as np

from nncore_spec.op import Op
from nncore_spec.records.activations import ALL_LOGITS, LOGITS, logits_sample
from nncore_spec.samples.choices import LARGE_SHAPES, SHAPES
from nncore_spec.samples.draw import Arguments, Draw, Values
from nncore_spec.samples.refusals import out_of_range, retyped, too_short
from nncore_spec.samples.sweeps import large, small
from nncore_spec.samples.workloads import BATCH, WIDTH, timed
from nncore_spec.types import Shape

TARGETS = {"targets": "int64[batch]"}
CLASSES = {"logits": "float[batch, classes+]", **TARGETS}


def _classes_sample(draw: Draw, **settings: Any) -> Arguments:
    logits = logits_sample(draw, **settings)["x"]
    return {"logits": logits, "targets": draw.indices(logits.shape[:1], logits.shape[1])}


BAD_LOGIT_TARGETS = [
    too_short("targets"),
    *out_of_range("targets", 9),
    *out_of_range("targets", 9, rows=4097),
]

CROSS_ENTROPY = Op(
    "cross_entropy",
    takes=CLASSES,
    returns="float[batch]",
    sample=_classes_sample,
    sweeps=LOGITS,
    refusals=BAD_LOGIT_TARGETS,
    workload=ALL_LOGITS,
)


def _classes_backward_sample(draw: Draw, **settings: Any) -> Arguments:
    sample = _classes_sample(draw, **settings)
    return {"gradient": draw.array(sample["targets"].shape), **sample}


CROSS_ENTROPY_BACKWARD = Op(
    "cross_entropy_backward",
    takes={**CLASSES, "gradient": "float[batch]"},
    returns="float[batch, classes]",
    sample=_classes_backward_sample,
    sweeps=LOGITS,
    refusals=BAD_LOGIT_TARGETS,
    workload=ALL_LOGITS,
)

BINARY = {"logits": "float[*shape]", "targets": "float[*shape]"}


def _binary_sample(draw: Draw, shape: Shape = (5, 9), values: Values = "normal") -> Arguments:
    targets = np.asarray(draw.between(shape, -1, 2).clip(0, 1))  # A third each of 0, 1 and soft labels.
    return {"logits": draw.array(shape, values, scale=3), "targets": targets}


BINARY_SWEEPS = [
    small(shape=SHAPES),
    small(shape=(9, 33), values=["ties", "wide", "huge", "nan"]),
    large(shape=LARGE_SHAPES),
]

BINARY_CROSS_ENTROPY = Op(
    "binary_cross_entropy",
    takes=BINARY,
    returns="float[*shape]",
    sample=_binary_sample,
    sweeps=BINARY_SWEEPS,
    refusals=[too_short("targets"), retyped("targets", "int64")],
    workload=timed(shape=(BATCH, WIDTH)),
)


def _binary_backward_sample(draw: Draw, **settings: Any) -> Arguments:
    sample = _binary_sample(draw, **settings)
    return {"gradient": draw.array(sample["logits"].shape), **sample}


BINARY_CROSS_ENTROPY_BACKWARD = Op(
    "binary_cross_entropy_backward",
    takes={**BINARY, "gradient": "float[*shape]"},
    returns="float[*shape]",
    sample=_binary_backward_sample,
    sweeps=BINARY_SWEEPS,
    refusals=[too_short("gradient")],
    workload=timed(shape=(BATCH, WIDTH)),
)
