"""One call of an op, on a backend or on the error model that says what it should give."""

import inspect
import re
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nncore.conformance.check import Skipped, oracle_for, require
from nncore.conformance.comparison import compare, download, identical
from nncore.conformance.trees import arrays_in, converted
from nncore_spec import Array, Backend
from nncore_spec.backend import Definitions
from nncore_spec.cases import Case
from nncore_spec.error_model import ErrorModel, Estimate
from nncore_spec.op import Op
from nncore_spec.primitives import Primitives
from nncore_spec.samples.draw import Arguments


class Trial:
    """An op's arguments on a backend, and what the op last returned. `originals` are those on the host."""

    def __init__(self, backend: Primitives, op: Op, arguments: Arguments) -> None:
        self.backend, self.op, self.originals = backend, op, arguments
        on_host = op.name == "from_numpy"
        self.arguments = arguments if on_host else converted(arguments, backend.from_numpy)
        self.result: Any = None

    def call(self) -> "Trial":
        self.result = getattr(self.backend, self.op.name)(**self.arguments)
        return self

    def call_by_position(self) -> "Trial":
        """Call with positional arguments, leaving out trailing defaults, as models mostly do."""
        parameters = _parameters(self.op.name)
        values = [self.arguments.get(parameter.name, parameter.default) for parameter in parameters]
        while _is_default(values[-1], parameters[len(values) - 1].default):
            values.pop()
        self.result = getattr(self.backend, self.op.name)(*values)
        return self

    def refill(self, arguments: Arguments) -> None:
        """Write other arguments of the same shapes into the arrays."""
        self.originals = arguments
        fresh = arrays_in(converted(arguments, self.backend.from_numpy))
        for path, array in arrays_in(self.arguments).items():
            self.backend.assign(array, fresh[path])

    def results(self) -> dict[str, Array]:
        return arrays_in(self.result, "result")

    def inputs(self, changed: bool) -> dict[str, Array]:
        """The arguments that the record says are changed in place, or else all the others."""
        arrays = arrays_in(self.arguments).items()
        return {path: x for path, x in arrays if (re.sub(r"\[\d+]", "", path) in self.op.changes) == changed}

    def outputs(self) -> dict[str, Array]:
        return self.results() | self.inputs(changed=True)

    def read(self, arrays: dict[str, Array]) -> dict[str, NDArray[Any]]:
        return {path: download(self.backend, path, array) for path, array in arrays.items()}

    def require_inputs_intact(self, otherwise: str) -> None:
        originals = arrays_in(self.originals)
        for path, found in self.read(self.inputs(changed=False)).items():
            require(identical(found, np.asarray(originals[path])), f"{path} {otherwise}")


def expected_trial(backend: Backend, case: Case, round_: int = 0, times: int = 1) -> Trial:
    """The op's definition on the error model, called `times` times on the arguments of that round."""
    oracle = oracle_for(backend, case.large)
    if oracle is backend and case.variant in ("float64", "int64"):
        raise Skipped("the numpy backend in 64 bits is itself the oracle of large cases")
    model = ErrorModel(oracle, "reduced" if case.variant == "reduced" else "float32")
    trial = Trial(model, case.op, case.arguments(round_))
    with np.errstate(all="ignore"):
        for _ in range(times if case.op.changes else 1):
            trial.call()
    return trial


def compare_all(case: Case, found: dict[str, NDArray[Any]], expected: dict[str, Estimate]) -> None:
    require(found.keys() == expected.keys(), f"the op gave {list(found)}, not {list(expected)}")
    for path, estimate in expected.items():
        if case.is_exact:
            estimate = replace(estimate, spread=np.zeros(estimate.shape))
        compare(path, found[path], estimate)


@cache
def _parameters(op: str) -> list[inspect.Parameter]:
    return list(inspect.signature(getattr(Definitions, op)).parameters.values())[1:]


def _is_default(value: Any, default: Any) -> bool:
    return type(value) is type(default) and value == default
