"""Optimiser steps."""

from nncore_spec.checking import Call
from nncore_spec.errors import ShapeError
from nncore_spec.op import Op
from nncore_spec.records.arrays import match_rows
from nncore_spec.types import RowGradient

SCHEDULE = {"steps": "int64[]", "rates": "float64[length+]", "scale": "float64[]?"}


def _clip_scale(call: Call) -> None:
    """Gradients are floats, and `max_norm` is above 0."""
    call.require(call["max_norm"] > 0, f"max_norm must be above 0, not {call['max_norm']}")
    for gradient in call["gradients"]:
        call.bound.clear()
        if isinstance(gradient, RowGradient):
            match_rows(call, "a gradient", gradient)
            gradient = gradient.values
        call.match("a gradient", gradient, "float[*shape]")


def _updates(call: Call, states: int) -> None:
    for parameter, gradient, state, _ in call["updates"]:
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


def _sgd_step(call: Call) -> None:
    """Each update's gradient and its one state array have the parameter's shape and dtype."""
    _updates(call, states=1)


def _adamw_step(call: Call) -> None:
    """Each update's gradient and two state arrays have the parameter's shape and dtype. 0 ≤ β < 1."""
    call.require(all(0 <= beta < 1 for beta in call["betas"]), f"betas {call['betas']} must be in [0, 1)")
    _updates(call, states=2)


RECORDS = (
    Op("clip_scale", returns="float64[]", rule=_clip_scale),
    Op("sgd_step", SCHEDULE, rule=_sgd_step, changes=("updates.parameter", "updates.state")),
    Op("adamw_step", SCHEDULE, rule=_adamw_step, changes=("updates.parameter", "updates.state")),
)
