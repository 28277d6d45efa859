"""Losses and the output layer."""

from typing import Any

import numpy as np

from nncore_spec.draw import Draw, Rows, Values
from nncore_spec.op import Op
from nncore_spec.records.activations import ALL_LOGITS, EXTREME_LOGITS, LOGITS, logits_sample
from nncore_spec.samples import (
    BATCH,
    EDGES,
    FLOATS,
    LARGE_SHAPES,
    LONG,
    PRODUCTS,
    SHAPES,
    TINY,
    WIDTH,
    WORDS,
    Arguments,
    Samples,
    Sweep,
    crossed,
    large,
    out_of_range,
    retyped,
    small,
    timed,
    too_short,
)
from nncore_spec.types import Shape

TARGETS = {"targets": "int64[batch]"}
CLASSES = {"logits": "float[batch, classes+]", **TARGETS}
BINARY = {"logits": "float[*shape]", "targets": "float[*shape]"}
OUTPUT_LAYER = {"hidden": "float[batch, width]", "weight": "float[classes+, width]", "bias": "float[classes]"}
TRAINING = {**OUTPUT_LAYER, "targets": "int64[batch+]"}


def _classes_sample(draw: Draw, **settings: Any) -> Arguments:
    logits = logits_sample(draw, **settings)["x"]
    return {"logits": logits, "targets": draw.indices(logits.shape[:1], logits.shape[1])}


def _classes_backward_sample(draw: Draw, **settings: Any) -> Arguments:
    sample = _classes_sample(draw, **settings)
    return {"gradient": draw.array(sample["targets"].shape), **sample}


def _binary_sample(draw: Draw, shape: Shape = (5, 9), values: Values = "normal") -> Arguments:
    targets = np.asarray(draw.between(shape, -1, 2).clip(0, 1))  # A third each of 0, 1 and soft labels.
    return {"logits": draw.array(shape, values, scale=3), "targets": targets}


def _binary_backward_sample(draw: Draw, **settings: Any) -> Arguments:
    sample = _binary_sample(draw, **settings)
    return {"gradient": draw.array(sample["logits"].shape), **sample}


def _project_sample(
    draw: Draw,
    batch: int = 5,
    width: int = 7,
    classes: int = 11,
    scale: float = 1.0,
    hidden: Values = "normal",
    bias: Values = "normal",
) -> Arguments:
    """`scale` is the size of the logits before the bias."""
    return {
        "hidden": draw.array((batch, width), hidden, scale),
        "weight": draw.array((classes, width), scale=max(width, 1) ** -0.5),
        "bias": draw.array((classes,), bias),
        "precision": draw.precision,
    }


def _scoring_sample(draw: Draw, targets: Rows = "random", **settings: Any) -> Arguments:
    sample = _project_sample(draw, **settings)
    return {**sample, "targets": draw.indices(sample["hidden"].shape[:1], len(sample["bias"]), targets)}


def _training_sample(draw: Draw, penalty: float = 0.1, **settings: Any) -> Arguments:
    return {**_scoring_sample(draw, **settings), "penalty": penalty}


def _sampled_sample(draw: Draw, count: int = 6, samples: Rows = "distinct", **settings: Any) -> Arguments:
    sample = _training_sample(draw, **settings)
    classes = len(sample["bias"])
    return {
        **sample,
        "samples": draw.indices((count,), classes, samples),
        "log_inclusion": draw.between((classes,), -4, 1).clip(max=0),
    }


def _output_sweeps(**options: Any) -> list[Sweep]:
    """The sizes and extreme logits that every op on the output layer meets, paired with its own options."""
    return [
        crossed(batch=[1, 2], width=[0, 1], classes=[1, 2]),
        small(bias=EXTREME_LOGITS),
        small(hidden="nan"),
        small(scale=[30, 200]),
        small(FLOATS, scale=10_000),
        small(batch=TINY, width=TINY, classes=TINY, **options),
        large(batch=EDGES, width=EDGES, classes=EDGES, **options),
        large(batch=[1, 2, 35], width=[19, 64], classes=LONG, **options),
        large(batch=[511, 512, 513, 1025, 2049], width=[19, 64], classes=[3, 70]),
        large(batch=[1, 35], width=[513, 1031], classes=131),
        large(batch=19, width=33, classes=3001, bias=EXTREME_LOGITS),
        large(batch=19, width=33, classes=3001, scale=[30, 200]),
        large(batch=521, width=67, classes=2053, scale=2),
    ]


BINARY_SWEEPS = [
    small(shape=SHAPES),
    small(shape=(9, 33), values=["ties", "wide", "huge", "nan"]),
    large(shape=LARGE_SHAPES),
]
BAD_LOGIT_TARGETS = [
    too_short("targets"),
    *out_of_range("targets", 9),
    *out_of_range("targets", 9, rows=4097),
]
BAD_TARGETS = [
    too_short("targets"),
    *out_of_range("targets", 11),
    *out_of_range("targets", 301, batch=521, classes=301),
]
TRAINING_OPTIONS = {"targets": ["random", "random", "skewed", "same", "runs"], "penalty": [0.0, 0.0, 0.1]}
NO_BATCH = small(batch=0)
LECTURE: dict[str, Any] = {"batch": BATCH, "width": WIDTH, "classes": WORDS}
PROJECTION_FLOPS = 2 * BATCH * WIDTH * WORDS

RECORDS = (
    Op(
        "cross_entropy",
        CLASSES,
        "float[batch]",
        samples=Samples(_classes_sample, FLOATS, LOGITS),
        refusals=BAD_LOGIT_TARGETS,
        workload=ALL_LOGITS,
    ),
    Op(
        "cross_entropy_backward",
        {**CLASSES, "gradient": "float[batch]"},
        "float[batch, classes]",
        samples=Samples(_classes_backward_sample, FLOATS, LOGITS),
        refusals=BAD_LOGIT_TARGETS,
        workload=ALL_LOGITS,
    ),
    Op(
        "binary_cross_entropy",
        BINARY,
        "float[*shape]",
        samples=Samples(_binary_sample, FLOATS, BINARY_SWEEPS),
        refusals=[too_short("targets"), retyped("targets", "int64")],
        workload=timed(shape=(BATCH, WIDTH)),
    ),
    Op(
        "binary_cross_entropy_backward",
        {**BINARY, "gradient": "float[*shape]"},
        "float[*shape]",
        samples=Samples(_binary_backward_sample, FLOATS, BINARY_SWEEPS),
        refusals=[too_short("gradient")],
        workload=timed(shape=(BATCH, WIDTH)),
    ),
    Op(
        "project",
        OUTPUT_LAYER,
        "float[batch, classes]",
        samples=Samples(_project_sample, PRODUCTS, [NO_BATCH, *_output_sweeps()]),
        refusals=[too_short("bias")],
        workload=timed(PROJECTION_FLOPS, **LECTURE),
    ),
    Op(
        "projection_log_probs",
        {**OUTPUT_LAYER, **TARGETS},
        "float[batch]",
        samples=Samples(_scoring_sample, PRODUCTS, [NO_BATCH, *_output_sweeps()]),
        refusals=BAD_TARGETS,
        workload=timed(PROJECTION_FLOPS, **LECTURE),
    ),
    Op(
        "projection_loss",
        TRAINING,
        "float[], float[batch, width], float[classes, width], float[classes]",
        samples=Samples(_training_sample, PRODUCTS, _output_sweeps(**TRAINING_OPTIONS)),
        refusals=BAD_TARGETS,
        workload=timed(3 * PROJECTION_FLOPS, penalty=0.0, **LECTURE),
    ),
    Op(
        "sampled_projection_loss",
        {**TRAINING, "samples": "int64[count+]", "log_inclusion": "float[classes]"},
        "float[], float[batch, width], and two row gradients of batch + count entries",
        samples=Samples(
            _sampled_sample,
            PRODUCTS,
            [
                small(count=[1, 3], samples="same", targets=["same", "random"]),
                *_output_sweeps(count=[1, 5, 16, 17], **TRAINING_OPTIONS),
                large(
                    batch=EDGES,
                    width=[19, 64, 67],
                    classes=301,
                    count=EDGES,
                    samples=["distinct", "skewed"],
                    **TRAINING_OPTIONS,
                ),
                large(batch=19, width=33, classes=3001, count=1025, bias=EXTREME_LOGITS),
                large(batch=521, width=129, classes=3001, count=[512, 771], targets="skewed"),
            ],
        ),
        refusals=[*BAD_TARGETS, *out_of_range("samples", 11), too_short("log_inclusion")],
        workload=timed(3 * 2 * BATCH * WIDTH * BATCH, count=BATCH, **LECTURE),
    ),
)
