"""Dense layers and layer norm."""

from typing import Any

import numpy as np

from nncore_spec.op import Op
from nncore_spec.records.activations import UNKNOWN_ACTIVATION, outputs_of, uniform_numbers
from nncore_spec.samples.choices import ACTIVATIONS, EDGES, FEW, LONG, PRODUCTS, RATES, TINY
from nncore_spec.samples.draw import Arguments, Draw, Values
from nncore_spec.samples.refusals import retyped, too_short
from nncore_spec.samples.sweeps import crossed, large, small
from nncore_spec.samples.workloads import BATCH, CONTEXT, WIDTH, timed
from nncore_spec.types import Activation

DENSE_LAYER = {"x": "float[batch, inputs]", "weight": "float[inputs, outputs]"}
OUTPUTS = "float[batch, outputs]"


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


OPTIONS = {"activation": ACTIVATIONS, "rate": RATES}
DENSE_SWEEPS = [
    crossed(batch=[0, 1], inputs=[0, 1, 7], outputs=[0, 1, 9]),
    crossed(activation=ACTIVATIONS, rate=[None, 0.1], values=["normal", "huge", "nan"]),
    small(batch=TINY, inputs=TINY, outputs=TINY, **OPTIONS),
    large(batch=EDGES, inputs=EDGES, outputs=EDGES, **OPTIONS),
    large(batch=LONG[:-1], inputs=[19, 70], outputs=[2, 19, 70], **OPTIONS),
    large(batch=[1, 35], inputs=[19, 70], outputs=LONG[:-1], **OPTIONS),
    large(batch=FEW, inputs=[129, 384], outputs=[131, 256], **OPTIONS),
    large(batch=[1, 35], inputs=4097, outputs=[2, 70]),
    large(batch=521, inputs=1031, outputs=301, activation=["relu", "tanh"], rate=[None, 0.1]),
]
HIDDEN_FLOPS = 2 * BATCH * CONTEXT * WIDTH * WIDTH
HIDDEN_LAYER: dict[str, Any] = {"batch": BATCH, "inputs": CONTEXT * WIDTH, "outputs": WIDTH, "rate": 0.1}

DENSE = Op(
    "dense",
    takes={**DENSE_LAYER, "bias": "float[outputs]"},
    returns=OUTPUTS,
    sample=_dense_sample,
    variants=PRODUCTS,
    sweeps=DENSE_SWEEPS,
    refusals=[too_short("weight"), too_short("bias"), retyped("bias", "float64"), UNKNOWN_ACTIVATION],
    workload=timed(HIDDEN_FLOPS, **HIDDEN_LAYER),
)


def _dense_backward_sample(
    draw: Draw, need_x: bool = True, values: Values = "normal", **settings: Any
) -> Arguments:
    sample = _dense_sample(draw, **settings)
    shape, mask = (len(sample["x"]), len(sample.pop("bias"))), sample["mask"]
    y = outputs_of(sample["activation"], draw.array(shape))
    if mask is not None:
        y = np.where(uniform_numbers(mask, shape) < np.float32(mask.rate), 0, y * (1 / (1 - mask.rate)))
    return {"gradient": draw.array(shape, values), "y": y, "need_x": need_x, **sample}


DENSE_BACKWARD = Op(
    "dense_backward",
    takes={**DENSE_LAYER, "y": OUTPUTS, "gradient": OUTPUTS},
    returns="float[batch, inputs] or None, float[inputs, outputs], float[outputs]",
    sample=_dense_backward_sample,
    variants=PRODUCTS,
    sweeps=[small(need_x=False), large(batch=131, inputs=259, outputs=67, need_x=False), *DENSE_SWEEPS],
    refusals=[too_short("gradient"), too_short("y")],
    workload=timed(2 * HIDDEN_FLOPS, **HIDDEN_LAYER),
)

NORM = {"x": "float[batch, width+]", "weight": "float[width]"}


def _norm_sample(
    draw: Draw, batch: int = 5, width: int = 9, values: Values = "normal", scale: float = 1.0
) -> Arguments:
    return {
        "x": draw.array((batch, width), values, scale),
        "weight": draw.array((width,)),
        "bias": draw.array((width,)),
    }


NORM_SWEEPS = [
    crossed(batch=[0, 1], width=[1, 2, 9]),
    crossed(width=[9, 70], values=["ties", "low", "huge", "nan", "infinite"]),
    small(scale=[0.0, 1e-3]),
    large(batch=EDGES, width=EDGES),
    large(batch=[1, 3, 17], width=LONG),
    large(batch=[521, 1025], width=[67, 385]),
]

LAYER_NORM = Op(
    "layer_norm",
    takes={**NORM, "bias": "float[width]"},
    returns="float[batch, width]",
    sample=_norm_sample,
    sweeps=NORM_SWEEPS,
    refusals=[too_short("weight"), too_short("bias")],
    workload=timed(batch=BATCH, width=WIDTH),
)


def _norm_backward_sample(draw: Draw, **settings: Any) -> Arguments:
    sample = _norm_sample(draw, **settings)
    return {"gradient": draw.array(sample["x"].shape), "x": sample["x"], "weight": sample["weight"]}


LAYER_NORM_BACKWARD = Op(
    "layer_norm_backward",
    takes={**NORM, "gradient": "float[batch, width]"},
    returns="float[batch, width], float[width], float[width]",
    sample=_norm_backward_sample,
    sweeps=NORM_SWEEPS,
    refusals=[too_short("gradient")],
    workload=timed(batch=BATCH, width=WIDTH),
)
