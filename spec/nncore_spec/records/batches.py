"""Random numbers and batches."""

import numpy as np

from nncore_spec import random
from nncore_spec.call import CallChecker
from nncore_spec.composites.batches import SAMPLE_UNIT
from nncore_spec.errors import ArgumentError, ShapeError
from nncore_spec.op import Op
from nncore_spec.records.arrays import valid_shape
from nncore_spec.samples.choices import BOTH, INTEGERS, LARGE_SHAPES, LONG, SHAPES
from nncore_spec.samples.draw import Arguments, Draw
from nncore_spec.samples.refusals import given, out_of_range, retyped, too_short
from nncore_spec.samples.sweeps import crossed, large, small
from nncore_spec.samples.workloads import BATCH, CONTEXT, WIDTH, WORDS, timed
from nncore_spec.tolerances import EXACT
from nncore_spec.types import Shape

CLOCK = {"clock": "int64[2]"}


def _tick_sample(draw: Draw, step: int | None = None) -> Arguments:
    return {"clock": draw.clock(step)}


STEPS = [0, 1, None, 2**31 + 5, 2**33]
BAD_CLOCKS = [too_short("clock"), retyped("clock", "float64")]

TICK = Op(
    "tick",
    takes=CLOCK,
    returns="int64[2]",
    changes=("clock",),
    sample=_tick_sample,
    variants=INTEGERS,
    sweeps=[small(step=STEPS)],
    refusals=BAD_CLOCKS,
    tolerance=EXACT,
)


def _uniform_sample(
    draw: Draw, shape: Shape = (5, 9), step: int | None = None, stream: int = 1, offset: int = 0
) -> Arguments:
    return {"shape": shape, "clock": draw.clock(step), "stream": stream, "offset": offset}


UNIFORM = Op(
    "uniform",
    takes=CLOCK,
    returns="float32[*shape]",
    rule=valid_shape,
    sample=_uniform_sample,
    variants=("float32",),
    sweeps=[
        small(shape=SHAPES),
        crossed(step=STEPS, stream=[0, 2**31 + 1], offset=[7, 2**32 - 20, 2**35]),
        large(shape=LARGE_SHAPES, offset=[0, 1001]),
    ],
    refusals=[*BAD_CLOCKS, given(ShapeError, "shape", (-1,))],
    tolerance=EXACT,
    workload=timed(shape=(BATCH, CONTEXT * WIDTH)),
)


def _size_rule(call: CallChecker) -> None:
    """The size is not negative."""
    call.require(call["size"] >= 0, f"cannot draw {call['size']} items", ShapeError)


def _shuffled_batch_rule(call: CallChecker) -> None:
    """There is at least one example, and the size is not negative."""
    call.require(call["count"] >= 1, "there are no examples to draw from")
    _size_rule(call)


def _shuffle_sample(draw: Draw, count: int = 23, size: int = 9, step: int | None = None) -> Arguments:
    return {"count": count, "size": size, "clock": draw.clock(step), "stream": 2}


SHUFFLED_BATCH = Op(
    "shuffled_batch",
    takes=CLOCK,
    returns="int64[size]",
    rule=_shuffled_batch_rule,
    sample=_shuffle_sample,
    variants=INTEGERS,
    sweeps=[
        crossed(count=[1, 2, 15, 16, 17, 929_589, 2**33 + 1], size=[0, 1, 37]),
        small(step=STEPS),
        large(count=[100, 1025, 929_589], size=LONG),
    ],
    refusals=[given(ArgumentError, "count", 0), given(ShapeError, "size", -1)],
    tolerance=EXACT,
    workload=timed(count=1_000_000, size=BATCH),
)


def _systematic_sample(draw: Draw, items: int = 23, size: int = 5, on_points: bool = False) -> Arguments:
    clock, stream = draw.clock(), 4
    # `size` items start certain and the rest impossible. Random pairs then share their probability.
    units = np.where(draw.random.permutation(items) < size, SAMPLE_UNIT, 0)
    for _ in range(3):
        givers, takers = draw.random.permutation(items)[: items // 3 * 2].reshape(2, -1)
        moved = ((units[givers] - units[takers]) * draw.random.random(len(givers))).astype(np.int64)
        units[givers] -= moved
        units[takers] += moved
    cumulative = units.cumsum()
    if on_points:  # A running sum that equals a point does not exceed it.
        start = random.uniform_integer(*random.keys(int(clock[0]), int(clock[1]), stream), 0)
        cumulative = np.minimum(cumulative // SAMPLE_UNIT * SAMPLE_UNIT + start, cumulative[-1])
    return {"cumulative": cumulative, "size": size, "clock": clock, "stream": stream}


SYSTEMATIC_SAMPLE = Op(
    "systematic_sample",
    takes={"cumulative": "int64[items+]", **CLOCK},
    returns="int64[size]",
    rule=_size_rule,
    sample=_systematic_sample,
    variants=INTEGERS,
    sweeps=[
        crossed(items=[1, 2, 8, 9], size=[0, 1]),
        crossed(items=[16, 17, 70], size=[3, 16], on_points=BOTH),
        large(items=[2048, 10_007, 70_001], size=[127, 512, 513, 1025], on_points=BOTH),
    ],
    refusals=[given(ShapeError, "size", -1), retyped("cumulative", "float64")],
    tolerance=EXACT,
    workload=timed(items=WORDS, size=BATCH),
)


def _windows_rule(call: CallChecker) -> None:
    """The width is at least 1."""
    call.require(call["width"] >= 1, f"the width must be at least 1, not {call['width']}", ShapeError)


def _windows_sample(
    draw: Draw, length: int = 30, batch: int = 9, width: int = 4, words: int = 6
) -> Arguments:
    tokens, positions = draw.indices((length,), words), draw.indices((batch,), length)
    return {"tokens": tokens, "positions": positions, "width": width, "boundary": 2, "pad": 1}


WINDOWS = Op(
    "windows",
    takes={"tokens": "int64[length]", "positions": "int64[batch]"},
    returns="int64[batch, width]",
    rule=_windows_rule,
    sample=_windows_sample,
    variants=INTEGERS,
    sweeps=[
        crossed(length=[1, 30], batch=[0, 1, 9], width=[1, 5, 33]),
        small(words=[2, 3, 40]),
        large(length=70_001, batch=LONG, width=[3, 5, 24, 32, 65], words=[6, 40]),
    ],
    refusals=[
        given(ShapeError, "width", 0),
        *out_of_range("positions", 30),
        *out_of_range("positions", 30, batch=4097),
    ],
    tolerance=EXACT,
    workload=timed(length=1_000_000, batch=BATCH, width=CONTEXT, words=25, untouched="tokens"),
)
