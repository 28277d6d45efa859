"""Random numbers and batches."""

import numpy as np

from nncore_spec import random
from nncore_spec.call import Call
from nncore_spec.composites.batches import SAMPLE_UNIT
from nncore_spec.draw import Draw
from nncore_spec.errors import ArgumentError, ShapeError
from nncore_spec.op import Op
from nncore_spec.records.arrays import valid_shape
from nncore_spec.samples import (
    BATCH,
    BOTH,
    CONTEXT,
    INTEGERS,
    LARGE_SHAPES,
    LONG,
    SHAPES,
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
from nncore_spec.tolerances import EXACT
from nncore_spec.types import Shape

CLOCK = {"clock": "int64[2]"}


def _size(call: Call) -> None:
    """The size is not negative."""
    call.require(call["size"] >= 0, f"cannot draw {call['size']} items", ShapeError)


def _shuffled_batch(call: Call) -> None:
    """There is at least one example, and the size is not negative."""
    call.require(call["count"] >= 1, "there are no examples to draw from")
    _size(call)


def _windows(call: Call) -> None:
    """The width is at least 1."""
    call.require(call["width"] >= 1, f"the width must be at least 1, not {call['width']}", ShapeError)


def _tick_sample(draw: Draw, step: int | None = None) -> Arguments:
    return {"clock": draw.clock(step)}


def _uniform_sample(
    draw: Draw, shape: Shape = (5, 9), step: int | None = None, stream: int = 1, offset: int = 0
) -> Arguments:
    return {"shape": shape, "clock": draw.clock(step), "stream": stream, "offset": offset}


def _shuffle_sample(draw: Draw, count: int = 23, size: int = 9, step: int | None = None) -> Arguments:
    return {"count": count, "size": size, "clock": draw.clock(step), "stream": 2}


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


def _windows_sample(
    draw: Draw, length: int = 30, batch: int = 9, width: int = 4, words: int = 6
) -> Arguments:
    tokens, positions = draw.indices((length,), words), draw.indices((batch,), length)
    return {"tokens": tokens, "positions": positions, "width": width, "boundary": 2, "pad": 1}


STEPS = [0, 1, None, 2**31 + 5, 2**33]
BAD_CLOCKS = [too_short("clock"), retyped("clock", "float64")]

RECORDS = (
    Op(
        "tick",
        CLOCK,
        "int64[2]",
        changes=("clock",),
        samples=Samples(_tick_sample, INTEGERS, [small(step=STEPS)]),
        refusals=BAD_CLOCKS,
        tolerance=EXACT,
    ),
    Op(
        "uniform",
        CLOCK,
        "float32[*shape]",
        valid_shape,
        samples=Samples(
            _uniform_sample,
            ("float32",),
            [
                small(shape=SHAPES),
                crossed(step=STEPS, stream=[0, 2**31 + 1], offset=[7, 2**32 - 20, 2**35]),
                large(shape=LARGE_SHAPES, offset=[0, 1001]),
            ],
        ),
        refusals=[*BAD_CLOCKS, given(ShapeError, "shape", (-1,))],
        tolerance=EXACT,
        workload=timed(shape=(BATCH, CONTEXT * WIDTH)),
    ),
    Op(
        "shuffled_batch",
        CLOCK,
        "int64[size]",
        _shuffled_batch,
        samples=Samples(
            _shuffle_sample,
            INTEGERS,
            [
                crossed(count=[1, 2, 15, 16, 17, 929_589, 2**33 + 1], size=[0, 1, 37]),
                small(step=STEPS),
                large(count=[100, 1025, 929_589], size=LONG),
            ],
        ),
        refusals=[given(ArgumentError, "count", 0), given(ShapeError, "size", -1)],
        tolerance=EXACT,
        workload=timed(count=1_000_000, size=BATCH),
    ),
    Op(
        "systematic_sample",
        {"cumulative": "int64[items+]", **CLOCK},
        "int64[size]",
        _size,
        samples=Samples(
            _systematic_sample,
            INTEGERS,
            [
                crossed(items=[1, 2, 8, 9], size=[0, 1]),
                crossed(items=[16, 17, 70], size=[3, 16], on_points=BOTH),
                large(items=[2048, 10_007, 70_001], size=[127, 512, 513, 1025], on_points=BOTH),
            ],
        ),
        refusals=[given(ShapeError, "size", -1), retyped("cumulative", "float64")],
        tolerance=EXACT,
        workload=timed(items=WORDS, size=BATCH),
    ),
    Op(
        "windows",
        {"tokens": "int64[length]", "positions": "int64[batch]"},
        "int64[batch, width]",
        _windows,
        samples=Samples(
            _windows_sample,
            INTEGERS,
            [
                crossed(length=[1, 30], batch=[0, 1, 9], width=[1, 5, 33]),
                small(words=[2, 3, 40]),
                large(length=70_001, batch=LONG, width=[3, 5, 24, 32, 65], words=[6, 40]),
            ],
        ),
        refusals=[
            given(ShapeError, "width", 0),
            *out_of_range("positions", 30),
            *out_of_range("positions", 30, batch=4097),
        ],
        tolerance=EXACT,
        workload=timed(length=1_000_000, batch=BATCH, width=CONTEXT, words=25, untouched="tokens"),
    ),
)
