"""Checks every gradient rule, running on a backend, against finite differences in float64."""

import inspect
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nncore.autograd import Tensor
from nncore.autograd.rules import RULES
from nncore.conformance.check import Check, require
from nncore.conformance.comparison import compare
from nncore.conformance.trees import converted
from nncore_spec import Backend
from nncore_spec.cases import Case
from nncore_spec.error_model import Estimate
from nncore_spec.records import OPS
from nncore_spec.samples.choices import ACTIVATIONS
from nncore_spec.tolerances import FINITE_DIFFERENCE_STEP, FINITE_DIFFERENCE_TOLERANCE, MARGIN


@dataclass(frozen=True)
class OpUsage:
    """How a graph calls an op. A rule that has no entry below is checked on its op's typical sample."""

    settings: list[dict[str, Any]] = field(default_factory=lambda: [{}])
    options: tuple[str, ...] = ()
    """Arrays that are passed by name, and so have no gradient."""
    constants: tuple[str, ...] = ()
    """Other float arrays that have no gradient."""


BROADCASTS = OpUsage(
    [{"operands": pair} for pair in [((2, 3), (2, 3)), ((2, 1, 3), (4, 1)), ((), (3,)), (2, (3,))]]
)
POSITIVE = OpUsage([{"span": (0.5, 3)}])
REDUCTIONS = OpUsage([{"axis": axis, "keepdims": keep} for axis in (None, 0, 1) for keep in (False, True)])
USAGES = {
    **dict.fromkeys(["add", "subtract", "multiply", "divide"], BROADCASTS),
    **dict.fromkeys(["log", "sqrt"], POSITIVE),
    **dict.fromkeys(["sum", "max"], REDUCTIONS),
    "where": OpUsage([{}, {"condition": (5, 1), "operands": (0, (9,))}]),
    "matmul": OpUsage([{"rows": 2, "depth": 3, "columns": 4}, {"rows": 3, "depth": 3, "columns": 3}]),
    "gather": OpUsage([{}, {"indices": (2, 3), "rows": "same"}]),
    "activate": OpUsage([{"activation": activation} for activation in ACTIVATIONS]),
    "dense": OpUsage(
        [
            {"inputs": 2, "outputs": 3, "activation": g, "rate": rate}
            for g in ACTIVATIONS
            for rate in (None, 0.3)
        ]
    ),
    "embed": OpUsage([{}, {"slots": None, "rate": None}], options=("mixing",)),
    "embedding_bag": OpUsage(options=("weights", "offsets")),
    "projection_loss": OpUsage([{"width": 3, "penalty": penalty} for penalty in (0.0, 0.1)]),
    "sampled_projection_loss": OpUsage(
        [{"width": 3, "penalty": p} for p in (0.0, 0.1)], constants=("log_inclusion",)
    ),
}
FIXED_OPTIONS = ("transpose_a", "transpose_b")
"""A graph never passes these options: it calls the `transpose` op."""


def gradient_checks() -> Iterator[Check]:
    for op in RULES:
        usage = USAGES.get(op, OpUsage())
        for settings in usage.settings:
            case = Case(OPS[op], "float64", settings)
            yield Check("gradients", f"{op},{case.name}", partial(_verify, case, usage))


def _verify(case: Case, usage: OpUsage, backend: Backend) -> None:
    operands, options = _split(case, usage)
    options = converted(options, backend.from_numpy)
    arrays = {name: x for name, x in operands.items() if isinstance(x, np.ndarray)}
    variables = [name for name, x in arrays.items() if x.dtype.kind == "f" and name not in usage.constants]
    require(bool(variables), f"the sample of {case.op.name} has nothing to differentiate")

    def output() -> tuple[Tensor, dict[str, Tensor]]:
        tensors = {
            name: Tensor.wrap(backend, backend.from_numpy(x), name in variables) for name, x in arrays.items()
        }
        return tensors[variables[0]].apply(case.op.name, *(operands | tensors).values(), **options), tensors

    # With random weights, errors in different elements of the output cannot cancel.
    result, tensors = output()
    weights = np.random.default_rng(0).uniform(0.5, 2, result.shape)
    (result * weights).sum().backward()
    for name in variables:
        numerical = np.zeros_like(arrays[name])
        for index in np.ndindex(numerical.shape):
            centre, moved = arrays[name][index], []
            for side in (1, -1):
                arrays[name][index] = centre + side * FINITE_DIFFERENCE_STEP
                moved.append(output()[0].numpy())
            arrays[name][index] = centre
            numerical[index] = ((moved[0] - moved[1]) * weights).sum() / (2 * FINITE_DIFFERENCE_STEP)
        require(bool(np.isfinite(numerical).all()), f"{case.op.name}: a slope along {name} is not a number")
        _compare(f"{case.op.name}: the gradient of {name}", tensors[name], numerical)
        if result.shape == ():  # A rule may take a shortcut when its result is where backward starts.
            root, sources = output()
            root.backward()
            _compare(
                f"{case.op.name}, at the root: the gradient of {name}", sources[name], numerical / weights
            )


def _split(case: Case, usage: OpUsage) -> tuple[dict[str, Any], dict[str, Any]]:
    """The sample as `Tensor.apply` takes it: operands in the op's order, made finite, and options."""
    options = {name: value for name, value in case.arguments().items() if name not in FIXED_OPTIONS}
    if "arrays" in options:
        operands = {f"arrays[{i}]": x for i, x in enumerate(options.pop("arrays"))}
    else:
        names = list(inspect.signature(getattr(Backend, case.op.name)).parameters)[1:]
        arrays = [name for name in names if name in (*case.op.takes, "a", "b") and name not in usage.options]
        operands = {name: options.pop(name) for name in arrays}
    return converted(operands, lambda x: np.asarray(np.nan_to_num(x, posinf=1, neginf=-1))), options


def _compare(name: str, tensor: Tensor, numerical: NDArray[Any]) -> None:
    found = tensor.grad
    require(found is not None, f"{name} is missing")
    spread = FINITE_DIFFERENCE_TOLERANCE * np.abs(numerical).max(initial=1) / MARGIN
    compare(
        name, np.asarray(found), Estimate(np.asarray(numerical), np.full(numerical.shape, spread), "float64")
    )
