"""Activations, softmax and dropout."""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nncore_spec import random
from nncore_spec.errors import ArgumentError, ShapeError
from nncore_spec.op import Op
from nncore_spec.records.arrays import one_array
from nncore_spec.samples.choices import ACTIVATIONS, EDGES, LARGE_SHAPES, LONG, SHAPES, TINY
from nncore_spec.samples.draw import Arguments, Draw, Values
from nncore_spec.samples.refusals import Refusal, given, retyped, too_short
from nncore_spec.samples.sweeps import crossed, large, small
from nncore_spec.samples.workloads import BATCH, CONTEXT, WIDTH, WORDS, timed
from nncore_spec.types import Activation, Mask, Shape

ANY_SHAPE = "float[*shape]"


ACTIVATED = [
    crossed(shape=(9, 33), activation=ACTIVATIONS, values=["normal", "ties", "wide", "huge", "special"]),
    small(shape=SHAPES, activation=ACTIVATIONS),
    large(shape=LARGE_SHAPES, activation=ACTIVATIONS),
    large(shape=(517, 301), activation=ACTIVATIONS),
]
UNKNOWN_ACTIVATION = given(ArgumentError, "activation", "gelu")

ACTIVATE = Op(
    "activate",
    takes={"x": ANY_SHAPE},
    returns=ANY_SHAPE,
    sample=partial(one_array, activation="tanh"),
    sweeps=ACTIVATED,
    refusals=[UNKNOWN_ACTIVATION, retyped("x", "int64")],
    workload=timed(shape=(BATCH, WIDTH)),
)


def outputs_of(activation: Activation, x: NDArray[Any]) -> NDArray[Any]:
    """Values that the activation can return, its flat parts included."""
    match activation:
        case "linear":
            return x
        case "sigmoid":
            return np.asarray((1 + np.tanh(x)) / 2)
        case "tanh":
            return np.asarray(np.tanh(x))
        case "hard-tanh":
            return np.asarray(np.clip(x, -1, 1))
        case "relu":
            return np.asarray(np.maximum(x, 0))


def _activate_backward_sample(
    draw: Draw, shape: Shape = (5, 9), activation: Activation = "tanh", values: Values = "normal"
) -> Arguments:
    y = outputs_of(activation, draw.array(shape, values))
    return {"gradient": draw.array(shape, values), "y": y, "activation": activation}


ACTIVATE_BACKWARD = Op(
    "activate_backward",
    takes={"gradient": ANY_SHAPE, "y": ANY_SHAPE},
    returns=ANY_SHAPE,
    sample=_activate_backward_sample,
    sweeps=ACTIVATED,
    refusals=[UNKNOWN_ACTIVATION, too_short("y")],
    workload=timed(shape=(BATCH, WIDTH)),
)

ROWS = {"x": "float[rows, columns+]"}


def logits_sample(draw: Draw, rows: int = 5, columns: int = 9, values: Values = "normal") -> Arguments:
    return {"x": draw.array((rows, columns), values, scale=3)}


EXTREME_LOGITS = ["huge", "low", "masked", "nan"]
LOGITS = [
    crossed(rows=[0, 1], columns=[1, 9]),
    crossed(rows=12, columns=[1, 2, 19], values=[*EXTREME_LOGITS, "ties", "infinite", "special"]),
    small(rows=TINY, columns=TINY),
    large(rows=[1, 3, 9, 33], columns=EDGES, values=["normal", "normal", "low"]),
    large(rows=[1, 3, 17], columns=LONG),
    large(rows=5, columns=5003, values=EXTREME_LOGITS),
    large(rows=[1025, 131], columns=[67, 301]),
]
ALL_LOGITS = timed(rows=BATCH, columns=WORDS)


def _over_rows(name: str, returns: str) -> Op:
    refusals = [Refusal(ShapeError, "x", "without columns", lambda x: x[:, :0]), retyped("x", "int64")]
    return Op(
        name,
        takes=ROWS,
        returns=returns,
        sample=logits_sample,
        sweeps=LOGITS,
        refusals=refusals,
        workload=ALL_LOGITS,
    )


LOGSUMEXP = _over_rows("logsumexp", "float[rows]")
LOG_SOFTMAX = _over_rows("log_softmax", "float[rows, columns]")
SOFTMAX = _over_rows("softmax", "float[rows, columns]")


def uniform_numbers(mask: Mask, shape: Shape) -> NDArray[Any]:
    """The numbers that a mask with a NumPy clock compares with its rate."""
    places = np.arange(math.prod(shape)) + mask.first_row * math.prod(shape[1:])
    integers = random.uniform_integer(*random.keys(mask.clock[:1], mask.clock[1:], mask.stream), places)
    return np.reshape(integers * 2.0**-random.UNIFORM_BITS, shape)


def _dropout_sample(
    draw: Draw,
    shape: Shape = (5, 9),
    rate: float = 0.3,
    first_row: int = 0,
    values: Values = "normal",
    on_edge: bool = False,
) -> Arguments:
    mask = Mask(rate, draw.clock(), stream=1, first_row=first_row)
    if on_edge:  # Above an element's number in float64, but equal to it in float32, so that it is kept.
        mask = mask._replace(rate=float(uniform_numbers(mask, shape).flat[0]) * (1 + 1e-9))
    return {"x": draw.array(shape, values), "mask": mask}


DROPOUT = Op(
    "dropout",
    takes={"x": ANY_SHAPE},
    returns=ANY_SHAPE,
    sample=_dropout_sample,
    sweeps=[
        small(shape=SHAPES, first_row=[0, 3]),
        crossed(rate=[0.0, 0.1, 0.5, 0.99], values=["normal", "special"]),
        small(first_row=2**31),
        small(on_edge=True),
        large(shape=LARGE_SHAPES, rate=[0.1, 0.5], first_row=[0, 517]),
    ],
    refusals=[Refusal(ArgumentError, "mask", "at rate 1", lambda mask: mask._replace(rate=1.0))],
    workload=timed(shape=(BATCH, CONTEXT * WIDTH)),
)
