"""Layers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nncore_spec.call import Call
from nncore_spec.draw import Draw, Rows, Values
from nncore_spec.errors import ShapeError
from nncore_spec.op import Op
from nncore_spec.records.activations import UNKNOWN_ACTIVATION, outputs_of, uniform_numbers
from nncore_spec.samples import (
    ACTIVATIONS,
    BATCH,
    BOTH,
    CONTEXT,
    EDGES,
    FLOATS,
    LONG,
    PRODUCTS,
    RATES,
    TINY,
    WIDTH,
    WORDS,
    Arguments,
    Samples,
    crossed,
    given,
    large,
    out_of_range,
    retyped,
    small,
    timed,
    too_short,
)
from nncore_spec.types import Activation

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


def one_more_edge(call: Call) -> None:
    """edges = bags + 1."""
    bags, edges = call.bound["bags"], call.bound["edges"]
    call.require(edges == bags + 1, f"{bags} bags need {bags + 1} offsets, not {edges}", ShapeError)


def _dense_sample(
    draw: Draw,
    batch: int = 5,
    inputs: int = 7,
    outputs: int = 9,
    activation: Activation = "tanh",
    rate: float | None = 0.3,
    values: Values = "normal",
) -> Arguments:
    return {
        "x": draw.array((batch, inputs), values),
        "weight": draw.array((inputs, outputs), scale=max(inputs, 1) ** -0.5),
        "bias": draw.array((outputs,)),
        "activation": activation,
        "mask": draw.mask(rate),
        "precision": draw.precision,
    }


def _dense_backward_sample(
    draw: Draw, need_x: bool = True, values: Values = "normal", **settings: Any
) -> Arguments:
    sample = _dense_sample(draw, **settings)
    shape, mask = (len(sample["x"]), len(sample.pop("bias"))), sample["mask"]
    y = outputs_of(sample["activation"], draw.array(shape))
    if mask is not None:
        y = np.where(uniform_numbers(mask, shape) < np.float32(mask.rate), 0, y * (1 / (1 - mask.rate)))
    return {"gradient": draw.array(shape, values), "y": y, "need_x": need_x, **sample}


def _mixing(draw: Draw, slots: int | None, words: int) -> NDArray[Any] | None:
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
    return {"table": table, "ids": ids, "mixing": _mixing(draw, slots, words), "mask": draw.mask(rate)}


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
        "mixing": _mixing(draw, slots, words),
        "mask": draw.mask(rate),
    }


def _bags(draw: Draw, bags: int, entries: int, padded: bool) -> Arguments:
    """Bags of uneven sizes, some of them empty, with or without padding at both ends."""
    offsets = np.sort(draw.random.integers(0, entries, bags + 1, endpoint=True))
    if not padded:
        offsets[0], offsets[-1] = 0, entries
    return {"weights": draw.array((entries,)), "offsets": offsets}


def bag_sample(
    draw: Draw,
    rows: int = 11,
    width: int = 5,
    bags: int = 4,
    entries: int = 13,
    padded: bool = True,
    values: Values = "normal",
    ids: Rows = "random",
) -> Arguments:
    table = draw.array((rows, width), values)
    return {"table": table, "ids": draw.indices((entries,), rows, ids), **_bags(draw, bags, entries, padded)}


def _bag_backward_sample(
    draw: Draw,
    width: int = 5,
    bags: int = 4,
    entries: int = 13,
    padded: bool = True,
    values: Values = "normal",
) -> Arguments:
    return {"gradient": draw.array((bags, width), values), **_bags(draw, bags, entries, padded)}


def _norm_sample(
    draw: Draw, batch: int = 5, width: int = 9, values: Values = "normal", scale: float = 1.0
) -> Arguments:
    return {
        "x": draw.array((batch, width), values, scale),
        "weight": draw.array((width,)),
        "bias": draw.array((width,)),
    }


def _norm_backward_sample(draw: Draw, **settings: Any) -> Arguments:
    sample = _norm_sample(draw, **settings)
    return {"gradient": draw.array(sample["x"].shape), "x": sample["x"], "weight": sample["weight"]}


OPTIONS = {"activation": ACTIVATIONS, "rate": RATES}
DENSE_SWEEPS = [
    crossed(batch=[0, 1], inputs=[0, 1, 7], outputs=[0, 1, 9]),
    crossed(activation=ACTIVATIONS, rate=[None, 0.1], values=["normal", "huge", "nan"]),
    small(batch=TINY, inputs=TINY, outputs=TINY, **OPTIONS),
    large(batch=EDGES, inputs=EDGES, outputs=EDGES, **OPTIONS),
    large(batch=LONG[:-1], inputs=[19, 70], outputs=[2, 19, 70], **OPTIONS),
    large(batch=[1, 35], inputs=[19, 70], outputs=LONG[:-1], **OPTIONS),
    large(batch=[1, 35], inputs=4097, outputs=[2, 70]),
    large(batch=521, inputs=1031, outputs=301, activation=["relu", "tanh"], rate=[None, 0.1]),
]
HIDDEN_LAYER: dict[str, Any] = {"batch": BATCH, "inputs": CONTEXT * WIDTH, "outputs": WIDTH, "rate": 0.1}
HIDDEN_FLOPS = 2 * BATCH * CONTEXT * WIDTH * WIDTH
EMBED_SWEEPS = [
    crossed(batch=[0, 1], words=[0, 1, 3], slots=[None, 2]),
    crossed(slots=[None, 1, 5], rate=[None, 0.5], values=["normal", "special"]),
    large(width=EDGES, batch=[1, 3, 9, 33], words=[1, 2, 5, 9], slots=[None, None, 1, 3, 6], rate=RATES),
    large(width=[33, 40], batch=65, words=[24, 33, 65], slots=[5, 9]),
    large(width=129, batch=521, words=5, slots=[None, None, 3], rate=[None, 0.1, 0.1]),
]
BAG_SWEEPS = [
    crossed(bags=[0, 1, 9], entries=[0, 1, 13], padded=BOTH),
    small(values=["nan", "special"]),
    large(width=EDGES, bags=EDGES, entries=EDGES, padded=BOTH),
    large(width=[16, 65], bags=[1, 3, 521], entries=[4097, 10_007], padded=BOTH),
]
BAD_IDS = [*out_of_range("ids", 11), *out_of_range("ids", 11, entries=4097, bags=131, padded=False)]
BAD_OFFSETS = out_of_range("offsets", 14)
DOCUMENTS: dict[str, Any] = {"width": 128, "bags": BATCH, "entries": 40 * BATCH, "padded": False}
NORM_SWEEPS = [
    crossed(batch=[0, 1], width=[1, 2, 9]),
    crossed(width=[9, 70], values=["ties", "low", "huge", "nan", "special"]),
    small(scale=[0.0, 1e-3]),
    large(batch=EDGES, width=EDGES),
    large(batch=[1, 3, 17], width=LONG),
    large(batch=[521, 1025], width=[67, 385]),
]

RECORDS = (
    Op(
        "dense",
        {**DENSE, "bias": "float[outputs]"},
        OUTPUTS,
        samples=Samples(_dense_sample, PRODUCTS, DENSE_SWEEPS),
        refusals=[too_short("weight"), too_short("bias"), retyped("bias", "float64"), UNKNOWN_ACTIVATION],
        workload=timed(HIDDEN_FLOPS, **HIDDEN_LAYER),
    ),
    Op(
        "dense_backward",
        {**DENSE, "y": OUTPUTS, "gradient": OUTPUTS},
        "float[batch, inputs] or None, float[inputs, outputs], float[outputs]",
        samples=Samples(
            _dense_backward_sample,
            PRODUCTS,
            [small(need_x=False), large(batch=131, inputs=259, outputs=67, need_x=False), *DENSE_SWEEPS],
        ),
        refusals=[too_short("gradient"), too_short("y")],
        workload=timed(2 * HIDDEN_FLOPS, **HIDDEN_LAYER),
    ),
    Op(
        "embed",
        {**TABLE, "ids": "int64[batch, words]", **MIXING},
        "float[batch, slots·width]",
        samples=Samples(_embed_sample, FLOATS, [large(rows=70_001, batch=131), *EMBED_SWEEPS]),
        refusals=[*out_of_range("ids", 11), *out_of_range("ids", 11, batch=1025, width=65, slots=None)],
        workload=timed(rows=WORDS, width=WIDTH, batch=BATCH, words=CONTEXT, slots=None, untouched="table"),
    ),
    Op(
        "embed_backward",
        {"gradient": "float[batch, columns]", **MIXING},
        "float[batch·words, width]",
        _embed_backward,
        samples=Samples(_embed_backward_sample, FLOATS, EMBED_SWEEPS),
        refusals=[given(ShapeError, "width", 3), given(ShapeError, "width", 0)],
        workload=timed(width=WIDTH, batch=BATCH, words=CONTEXT, slots=None),
    ),
    Op(
        "embedding_bag",
        {**TABLE, "ids": "int64[entries]", **BAGS},
        "float[edges − 1, width]",
        samples=Samples(bag_sample, FLOATS, [large(rows=70_001, entries=1025), *BAG_SWEEPS]),
        refusals=[
            too_short("weights"),
            *BAD_IDS,
            *BAD_OFFSETS,
        ],
        workload=timed(rows=WORDS, **DOCUMENTS),
    ),
    Op(
        "embedding_bag_backward",
        {"gradient": "float[bags, width]", **BAGS},
        "float[entries, width]",
        one_more_edge,
        samples=Samples(_bag_backward_sample, FLOATS, BAG_SWEEPS),
        refusals=[too_short("offsets"), *BAD_OFFSETS],
        workload=timed(**DOCUMENTS),
    ),
    Op(
        "layer_norm",
        {**NORM, "bias": "float[width]"},
        "float[batch, width]",
        samples=Samples(_norm_sample, FLOATS, NORM_SWEEPS),
        refusals=[too_short("weight"), too_short("bias")],
        workload=timed(batch=BATCH, width=WIDTH),
    ),
    Op(
        "layer_norm_backward",
        {**NORM, "gradient": "float[batch, width]"},
        "float[batch, width], float[width], float[width]",
        samples=Samples(_norm_backward_sample, FLOATS, NORM_SWEEPS),
        refusals=[too_short("gradient")],
        workload=timed(batch=BATCH, width=WIDTH),
    ),
)
