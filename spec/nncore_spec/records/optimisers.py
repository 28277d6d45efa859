"""Optimiser steps."""

import math
from typing import Any

import numpy as np

from nncore_spec.call import CallChecker
from nncore_spec.errors import ArgumentError, IndexRangeError, ShapeError
from nncore_spec.op import Op
from nncore_spec.records.embeddings import mixing_weights
from nncore_spec.records.indexing import match_rows, row_gradient, with_row
from nncore_spec.samples.choices import BOTH, EDGES, LARGE_SHAPES, ROW_KINDS, SHAPES
from nncore_spec.samples.draw import Arguments, Draw, Rows, Values
from nncore_spec.samples.refusals import Refusal, given, out_of_range, retyped, too_short
from nncore_spec.samples.sweeps import Sweep, crossed, large, small
from nncore_spec.samples.workloads import BATCH, WIDTH, WORDS, timed
from nncore_spec.types import Gradient, RowGradient, Shape, Update


def _clip_scale_rule(call: CallChecker) -> None:
    """Gradients are floats, and `max_norm` is above 0."""
    call.require(call["max_norm"] > 0, f"max_norm must be above 0, not {call['max_norm']}")
    for gradient in call["gradients"]:
        call.bound.clear()
        if isinstance(gradient, RowGradient):
            match_rows(call, "a gradient", gradient)
            gradient = gradient.values
        call.match("a gradient", gradient, "float[*shape]")


COMPANIONS: list[Shape] = [(9,), (3, 17), (), (33, 4), (0,), (257,), (1,)]
"""The shapes of the tensors after the first, in turn."""


def _gradients(
    draw: Draw,
    shape: Shape = (7, 5),
    tensors: int = 3,
    entries: int | None = 9,
    rows: Rows = "random",
    values: Values = "normal",
) -> list[tuple[Shape, Gradient]]:
    """With `entries`, the first tensor's gradient is row-sparse, and so is every fourth that has rows."""
    found = []
    for i in range(tensors):
        own = COMPANIONS[(i - 1) % len(COMPANIONS)] if i else shape
        sparse = entries is not None and i % 4 == 0 and math.prod(own[:1]) > 0 and own != ()
        kind: Values = "normal" if i else values
        found.append(
            (own, row_gradient(draw, own, entries or 0, rows, kind) if sparse else draw.array(own, kind))
        )
    return found


def _clip_sample(draw: Draw, max_norm: float = 0.5, **settings: Any) -> Arguments:
    return {"gradients": [gradient for _, gradient in _gradients(draw, **settings)], "max_norm": max_norm}


def _sweeps(**options: Any) -> list[Sweep]:
    """The layouts of gradients that each op meets, paired with its own options."""
    fixed = {name: value for name, value in options.items() if not isinstance(value, list)}
    return [
        small(tensors=[0, 1, 9]),
        small(shape=SHAPES, tensors=1, entries=None, **options),
        small(shape=[(1,), (7,), (7, 1), (4, 2, 3)], entries=[0, 1, 9, 20], rows=ROW_KINDS, **options),
        crossed(entries=[None, 9], values=["ties", "wide", "nan", "infinite", "special"]),
        large(shape=LARGE_SHAPES, tensors=1, entries=None, **options),
        large(
            shape=list(zip(reversed(EDGES), EDGES, strict=True)),
            tensors=1,
            entries=EDGES,
            rows=ROW_KINDS,
            **options,
        ),
        large(shape=[(3,), (70_001,)], tensors=1, entries=[1025, 4097], rows=ROW_KINDS, **options),
        large(shape=(1031, 33), tensors=2, entries=[2563, 4097], rows=ROW_KINDS, **options),
        large(shape=(517, 301), tensors=9, entries=[None, 1025], **fixed),
        large(tensors=131, **fixed),
        large(shape=(1031, 65), tensors=18, entries=2563, rows="skewed", **fixed),
    ]


WHOLE_TABLE = timed(shape=(WORDS, WIDTH), tensors=1, entries=None)


def _in_first_gradient(gradients: list[Gradient], row: int) -> list[Gradient]:
    return [with_row(gradients[0], row), *gradients[1:]]


CLIP_SCALE = Op(
    "clip_scale",
    returns="float64[]",
    rule=_clip_scale_rule,
    sample=_clip_sample,
    sweeps=[small(tensors=1, entries=0), small(max_norm=[1e6, math.inf]), *_sweeps()],
    refusals=[
        given(ArgumentError, "max_norm", 0.0),
        *out_of_range("gradients", 7, _in_first_gradient),
    ],
    workload=WHOLE_TABLE,
)

SCHEDULE = {"steps": "int64[]", "rates": "float64[length+]", "scale": "float64[]?"}


def _check_updates(call: CallChecker, updates: list[Update], states: int) -> None:
    for parameter, gradient, state, _ in updates:
        call.bound.clear()
        call.match("a parameter", parameter, "float[*shape]")
        call.require(len(state) == states, f"an update needs {states} state arrays, not {len(state)}")
        for array in state:
            call.match("a state array", array, "float[*shape]")
        if isinstance(gradient, RowGradient):
            call.match("a parameter", parameter, "any[rows, *row]")
            match_rows(call, "a gradient", gradient)
            rows = gradient.table_rows
            call.require(rows == call.bound["rows"], f"a gradient is for a table of {rows} rows", ShapeError)
        else:
            call.match("a gradient", gradient, "float[*shape]")


def _sgd_step_rule(call: CallChecker) -> None:
    """Each update's gradient and its one state array have the parameter's shape and dtype."""
    _check_updates(call, call["updates"], states=1)


CHANGES = ("updates.parameter", "updates.state")


def _step_sample(
    draw: Draw, states: int, steps: int | None = None, scaled: bool = True, **settings: Any
) -> Arguments:
    """Before the first step the state is zero. Otherwise a variance, which comes second, is positive."""
    updates = []
    for i, (shape, gradient) in enumerate(_gradients(draw, **settings)):
        size = 0.0 if steps == 0 else 1.0
        state = (draw.array(shape, scale=size), draw.between(shape, 0, size))[:states]
        updates.append(Update(draw.array(shape), gradient, state, weight_decay=(0.1, 0.0, 0.5)[i % 3]))
    return {
        "updates": updates,
        "steps": np.array(draw.random.integers(8) if steps is None else steps),
        "rates": draw.random.uniform(0.05, 0.5, 6),
        "scale": draw.random.uniform(0.1, 0.9, ()) if scaled else None,
    }


def _sgd_sample(draw: Draw, momentum: float = 0.9, **settings: Any) -> Arguments:
    return {**_step_sample(draw, 1, **settings), "momentum": momentum}


STEP_OPTIONS = {"steps": [0, 1, 4, 5, 6, 100_000], "scaled": BOTH}


def _in_first_update(updates: list[Update], row: int) -> list[Update]:
    return [updates[0]._replace(gradient=with_row(updates[0].gradient, row)), *updates[1:]]


BAD_STEPS = [
    retyped("rates", "float32"),
    Refusal(ArgumentError, "updates", "without state", lambda updates: [updates[0]._replace(state=())]),
    Refusal(IndexRangeError, "steps", "negative", lambda _: np.array(-1)),
    *out_of_range("updates", 7, _in_first_update),
]

SGD_STEP = Op(
    "sgd_step",
    takes=SCHEDULE,
    rule=_sgd_step_rule,
    changes=CHANGES,
    sample=_sgd_sample,
    sweeps=_sweeps(momentum=[0.0, 0.9], **STEP_OPTIONS),
    refusals=BAD_STEPS,
    workload=WHOLE_TABLE,
)


def _check_betas(call: CallChecker) -> None:
    call.require(all(0 <= beta < 1 for beta in call["betas"]), f"betas {call['betas']} must be in [0, 1)")


def _adamw_step_rule(call: CallChecker) -> None:
    """Each update's gradient and two state arrays have the parameter's shape and dtype. 0 ≤ β < 1."""
    _check_betas(call)
    _check_updates(call, call["updates"], states=2)


def _adamw_sample(
    draw: Draw,
    betas: tuple[float, float] = (0.9, 0.99),
    epsilon: float = 1e-8,
    sparse: bool = False,
    **settings: Any,
) -> Arguments:
    return {**_step_sample(draw, 2, **settings), "betas": betas, "epsilon": epsilon, "sparse": sparse}


ADAMW_OPTIONS = {"betas": [(0.9, 0.99), (0.9, 0.999), (0.0, 0.5)], "epsilon": [1e-8, 0.01], **STEP_OPTIONS}

ADAMW_STEP = Op(
    "adamw_step",
    takes=SCHEDULE,
    rule=_adamw_step_rule,
    changes=CHANGES,
    sample=_adamw_sample,
    sweeps=[
        crossed(steps=0, entries=[None, 9], values=["ties", "wide"], sparse=BOTH),
        *_sweeps(sparse=False, **ADAMW_OPTIONS),
        *_sweeps(sparse=True, **ADAMW_OPTIONS),
    ],
    refusals=[
        *BAD_STEPS,
        *out_of_range("updates", 7, _in_first_update, sparse=True),
        given(ArgumentError, "betas", (0.9, 1.0)),
    ],
    workload=WHOLE_TABLE,
)


def _adamw_mixed_step_rule(call: CallChecker) -> None:
    """As for `adamw_step`, with a parameter of `width` columns, where columns = slots · width."""
    update, slots, columns = call["update"], call.bound["slots"], call.bound["columns"]
    call.match("the parameter", update.parameter, "float[rows, width+]")
    call.require(
        columns == slots * call.bound["width"], f"{columns} columns are not {slots} rows", ShapeError
    )
    call.require(isinstance(update.gradient, RowGradient), "the update's gradient must be row-sparse")
    _check_betas(call)
    _check_updates(call, [update], states=2)


def _adamw_mixed_sample(
    draw: Draw,
    table: int = 7,
    width: int = 5,
    batch: int = 4,
    words: int = 3,
    slots: int = 2,
    **settings: Any,
) -> Arguments:
    sample = _adamw_sample(draw, shape=(table, width), tensors=1, **settings)
    return {
        "update": sample.pop("updates")[0],
        "ids": draw.indices((batch, words), table, settings.get("rows", "random")),
        "mixing": mixing_weights(draw, slots, words),
        "gradient": draw.array((batch, slots * width), settings.get("values", "normal")),
        **sample,
    }


ADAMW_MIXED_STEP = Op(
    "adamw_mixed_step",
    takes={
        "ids": "int64[batch, words]",
        "mixing": "float[slots, words]",
        "gradient": "float[batch, columns]",
        **SCHEDULE,
    },
    rule=_adamw_mixed_step_rule,
    changes=("update.parameter", "update.state"),
    sample=_adamw_mixed_sample,
    sweeps=[
        crossed(batch=[0, 1], words=[0, 3], entries=[0, 9], sparse=BOTH),
        small(values=["ties", "nan", "special"], table=31, sparse=BOTH),
        large(table=67, width=EDGES, batch=[3, 33], words=[1, 9], slots=[1, 6], sparse=BOTH, **ADAMW_OPTIONS),
        large(table=[131, 20_001], width=33, batch=65, words=33, slots=5, rows=ROW_KINDS, sparse=BOTH),
    ],
    refusals=[too_short("gradient"), retyped("rates", "float32"), *out_of_range("ids", 7)],
    workload=timed(table=WORDS, width=WIDTH, batch=BATCH, words=24, slots=5),
)
