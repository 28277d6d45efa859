"""Embeddings."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nncore_spec.call import CallChecker
from nncore_spec.errors import ShapeError
from nncore_spec.op import Op
from nncore_spec.samples.choices import EDGES, RATES
from nncore_spec.samples.draw import Arguments, Draw, Values
from nncore_spec.samples.refusals import given, out_of_range
from nncore_spec.samples.sweeps import crossed, large
from nncore_spec.samples.workloads import BATCH, CONTEXT, WIDTH, WORDS, timed

TABLE = {"table": "float[rows, width+]"}
MIXING = {"mixing": "float[slots, words]?"}


def mixing_weights(draw: Draw, slots: int | None, words: int) -> NDArray[Any] | None:
    """Weights of which some are 0 and some are 1, as in a real model."""
    if slots is None:
        return None
    kind = draw.random.integers(0, 4, (slots, words))
    return np.where(kind < 2, kind, draw.array((slots, words))).astype(draw.dtype)


def _embed_sample(
    draw: Draw,
    rows: int = 11,
    width: int = 5,
    batch: int = 4,
    words: int = 3,
    slots: int | None = 2,
    rate: float | None = 0.3,
    values: Values = "normal",
) -> Arguments:
    table, ids = draw.array((rows, width), values), draw.indices((batch, words), rows)
    return {"table": table, "ids": ids, "mixing": mixing_weights(draw, slots, words), "mask": draw.mask(rate)}


EMBED_SWEEPS = [
    crossed(batch=[0, 1], words=[0, 1, 3], slots=[None, 2]),
    crossed(slots=[None, 1, 5], rate=[None, 0.5], values=["normal", "special"]),
    large(width=EDGES, batch=[1, 3, 9, 33], words=[1, 2, 5, 9], slots=[None, None, 1, 3, 6], rate=RATES),
    large(width=[33, 40], batch=65, words=[24, 33, 65], slots=[5, 9]),
    large(width=129, batch=521, words=5, slots=[None, None, 3], rate=[None, 0.1, 0.1]),
]

EMBED = Op(
    "embed",
    takes={**TABLE, "ids": "int64[batch, words]", **MIXING},
    returns="float[batch, slots·width]",
    sample=_embed_sample,
    sweeps=[large(rows=70_001, batch=131), *EMBED_SWEEPS],
    refusals=[*out_of_range("ids", 11), *out_of_range("ids", 11, batch=1025, width=65, slots=None)],
    workload=timed(rows=WORDS, width=WIDTH, batch=BATCH, words=CONTEXT, slots=None, untouched="table"),
)


def _embed_backward_rule(call: CallChecker) -> None:
    """columns = slots · width. Without mixing, slots = words."""
    columns, width = call.bound["columns"], call["width"]
    fits = width >= 1 and columns == call.bound.get("slots", columns // width) * width
    call.require(fits, f"{columns} columns do not hold the slots at width {width}", ShapeError)


def _embed_backward_sample(
    draw: Draw,
    width: int = 5,
    batch: int = 4,
    words: int = 3,
    slots: int | None = 2,
    rate: float | None = 0.3,
    values: Values = "normal",
) -> Arguments:
    gradient = draw.array((batch, (slots or words) * width), values)
    return {
        "gradient": gradient,
        "width": width,
        "mixing": mixing_weights(draw, slots, words),
        "mask": draw.mask(rate),
    }


EMBED_BACKWARD = Op(
    "embed_backward",
    takes={"gradient": "float[batch, columns]", **MIXING},
    returns="float[batch·words, width]",
    rule=_embed_backward_rule,
    sample=_embed_backward_sample,
    sweeps=EMBED_SWEEPS,
    refusals=[given(ShapeError, "width", 3), given(ShapeError, "width", 0)],
    workload=timed(width=WIDTH, batch=BATCH, words=CONTEXT, slots=None),
)
