"""The output layer, alone and fused with its loss."""

from typing import Any

from nncore_spec.op import Op
from nncore_spec.records.activations import EXTREME_LOGITS
from nncore_spec.records.losses import TARGETS
from nncore_spec.samples.choices import EDGES, FEW, FLOATS, LONG, PRODUCTS, TINY
from nncore_spec.samples.draw import Arguments, Draw, Rows, Values
from nncore_spec.samples.refusals import out_of_range, too_short
from nncore_spec.samples.sweeps import Sweep, crossed, large, small
from nncore_spec.samples.workloads import BATCH, WIDTH, WORDS, timed

OUTPUT_LAYER = {"hidden": "float[batch, width]", "weight": "float[classes+, width]", "bias": "float[classes]"}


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


NO_BATCH = small(batch=0)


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
        large(batch=FEW, width=[67, 128], classes=[515, 1024], **options),
        large(batch=[511, 512, 513, 1025, 2049], width=[19, 64], classes=[3, 70]),
        large(batch=[1, 35], width=[513, 1031], classes=131),
        large(batch=19, width=33, classes=3001, bias=EXTREME_LOGITS),
        large(batch=19, width=33, classes=3001, scale=[30, 200]),
        large(batch=521, width=67, classes=2053, scale=2),
    ]


PROJECTION_FLOPS = 2 * BATCH * WIDTH * WORDS
LECTURE: dict[str, Any] = {"batch": BATCH, "width": WIDTH, "classes": WORDS}

PROJECT = Op(
    "project",
    takes=OUTPUT_LAYER,
    returns="float[batch, classes]",
    sample=_project_sample,
    variants=PRODUCTS,
    sweeps=[NO_BATCH, *_output_sweeps()],
    refusals=[too_short("bias")],
    workload=timed(PROJECTION_FLOPS, **LECTURE),
)


def _scoring_sample(draw: Draw, targets: Rows = "random", **settings: Any) -> Arguments:
    sample = _project_sample(draw, **settings)
    return {**sample, "targets": draw.indices(sample["hidden"].shape[:1], len(sample["bias"]), targets)}


BAD_TARGETS = [
    too_short("targets"),
    *out_of_range("targets", 11),
    *out_of_range("targets", 301, batch=521, classes=301),
]

PROJECTION_LOG_PROBS = Op(
    "projection_log_probs",
    takes={**OUTPUT_LAYER, **TARGETS},
    returns="float[batch]",
    sample=_scoring_sample,
    variants=PRODUCTS,
    sweeps=[NO_BATCH, *_output_sweeps()],
    refusals=BAD_TARGETS,
    workload=timed(PROJECTION_FLOPS, **LECTURE),
)

TRAINING = {**OUTPUT_LAYER, "targets": "int64[batch+]"}


def _training_sample(draw: Draw, penalty: float = 0.1, **settings: Any) -> Arguments:
    return {**_scoring_sample(draw, **settings), "penalty": penalty}


TRAINING_OPTIONS = {"targets": ["random", "random", "skewed", "same", "runs"], "penalty": [0.0, 0.0, 0.1]}

PROJECTION_LOSS = Op(
    "projection_loss",
    takes=TRAINING,
    returns="float[], float[batch, width], float[classes, width], float[classes]",
    sample=_training_sample,
    variants=PRODUCTS,
    sweeps=_output_sweeps(**TRAINING_OPTIONS),
    refusals=BAD_TARGETS,
    workload=timed(3 * PROJECTION_FLOPS, penalty=0.0, **LECTURE),
)


def _sampled_sample(draw: Draw, count: int = 6, samples: Rows = "distinct", **settings: Any) -> Arguments:
    sample = _training_sample(draw, **settings)
    classes = len(sample["bias"])
    return {
        **sample,
        "samples": draw.indices((count,), classes, samples),
        "log_inclusion": draw.between((classes,), -4, 1).clip(max=0),
    }


SAMPLED_PROJECTION_LOSS = Op(
    "sampled_projection_loss",
    takes={**TRAINING, "samples": "int64[count+]", "log_inclusion": "float[classes]"},
    returns="float[], float[batch, width], and two row gradients of batch + count entries",
    sample=_sampled_sample,
    variants=PRODUCTS,
    sweeps=[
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
    refusals=[*BAD_TARGETS, *out_of_range("samples", 11), too_short("log_inclusion")],
    workload=timed(3 * 2 * BATCH * WIDTH * BATCH, count=BATCH, **LECTURE),
)
