"""Holds one op of a backend to its record, on one case."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nncore.conformance.check import Check, Mismatch, Skipped, oracle_for, require
from nncore.conformance.comparison import compare, download, identical
from nncore.conformance.trees import arrays_in, converted, leaves
from nncore_spec import Array, Backend
from nncore_spec.cases import TRANSFERS, Case, cases_of
from nncore_spec.error_model import ErrorModel, Estimate, exact
from nncore_spec.op import Op
from nncore_spec.primitives import Primitives
from nncore_spec.records import OPS
from nncore_spec.samples import Arguments
from nncore_spec.tolerances import EXACT

REPLAYS, LARGE_REPLAYS = (1, 3, 0, 1), (1, 2)
"""How many steps each run of a recording takes. The arguments change between runs."""

SCRIBBLE = 12345


def op_checks() -> Iterator[Check]:
    for op in OPS.values():
        for case in cases_of(op):
            if case.refusal:
                verify = _verify_refusal
            elif op.name in TRANSFERS:
                verify = _verify_transfer
            else:
                verify = _verify_replay if case.replayed else _verify_call
            yield Check(op.name, case.name, partial(verify, case), case.large)


class Trial:
    """An op's arguments on a backend, and what the op last returned."""

    def __init__(self, backend: Primitives, op: Op, arguments: Arguments) -> None:
        self.backend, self.op = backend, op
        on_host = op.name == "from_numpy"
        self.arguments = arguments if on_host else converted(arguments, backend.from_numpy)
        self.result: Any = None

    def call(self) -> "Trial":
        self.result = getattr(self.backend, self.op.name)(**self.arguments)
        return self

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

    def require_inputs_intact(self, arguments: Arguments, otherwise: str) -> None:
        originals = arrays_in(arguments)
        for path, found in self.read(self.inputs(changed=False)).items():
            require(identical(found, np.asarray(originals[path])), f"{path} {otherwise}")


def expected_trial(backend: Backend, case: Case, arguments: Arguments, times: int = 1) -> Trial:
    """The op's definition on the error model, called `times` times."""
    oracle = oracle_for(backend, case.large)
    if oracle is backend and case.variant in ("float64", "int64"):
        raise Skipped("the numpy backend in 64 bits is itself the oracle of large cases")
    trial = Trial(
        ErrorModel(oracle, "reduced" if case.variant == "reduced" else "float32"), case.op, arguments
    )
    with np.errstate(all="ignore"):
        for _ in range(times if case.op.changes else 1):
            trial.call()
    return trial


def _compare_all(op: Op, found: dict[str, NDArray[Any]], expected: dict[str, Estimate]) -> None:
    require(found.keys() == expected.keys(), f"the op gave {list(found)}, not {list(expected)}")
    for path, estimate in expected.items():
        if op.tolerance is EXACT:
            estimate = replace(estimate, spread=np.zeros(estimate.shape))
        compare(path, found[path], estimate)


def _verify_call(case: Case, backend: Backend) -> None:
    op, arguments = case.op, case.arguments()
    expected = expected_trial(backend, case, arguments)
    first = Trial(backend, op, arguments).call()
    found = first.read(first.outputs())
    _compare_all(op, found, expected.outputs())
    for (path, leaf), (_, wanted) in zip(leaves(first.result), leaves(expected.result), strict=True):
        if not isinstance(wanted, Estimate):
            require(leaf == wanted, f"result.{path} is {leaf}, not {wanted}")
    first.require_inputs_intact(arguments, "was changed by the op")

    second = Trial(backend, op, converted(arguments, _strided)).call()
    for path, again in second.read(second.outputs()).items():
        require(
            identical(again, found[path]), f"{path} differs in a second call, on a strided copy of the input"
        )
    if op.name == "reshape":
        return
    for result in second.results().values():
        backend.assign(result, backend.from_numpy(np.full(result.shape, SCRIBBLE, backend.dtype(result))))
    second.require_inputs_intact(arguments, "shares memory with the result")
    for path, later in (first.read(first.results()) | second.read(second.inputs(changed=True))).items():
        require(identical(later, found[path]), f"{path} shares memory with another array")


def _strided(array: NDArray[Any]) -> NDArray[Any]:
    """The same values, lying backwards in memory."""
    return np.flip(np.flip(array).copy()) if array.ndim else array


def _verify_replay(case: Case, backend: Backend) -> None:
    op, arguments = case.op, case.arguments()
    expected = expected_trial(backend, case, arguments)
    trial = Trial(backend, op, arguments)
    kept = {path: backend.from_numpy(np.zeros(x.shape, x.dtype)) for path, x in expected.results().items()}

    def step() -> None:
        for path, result in trial.call().results().items():
            backend.assign(kept[path], result)

    run = backend.record(step)
    for round_, times in enumerate(LARGE_REPLAYS if case.large else REPLAYS):
        if round_:
            arguments = case.arguments(round_)
            fresh = arrays_in(converted(arguments, backend.from_numpy))
            for path, array in arrays_in(trial.arguments).items():
                backend.assign(array, fresh[path])
            earlier, expected = expected.result, expected_trial(backend, case, arguments, times)
            expected.result = expected.result if times else earlier
        run(times)
        try:
            _compare_all(op, trial.read(kept | trial.inputs(changed=True)), expected.outputs())
            trial.require_inputs_intact(arguments, "was changed by the op")
        except Mismatch as mismatch:
            raise Mismatch(f"after run {round_ + 1} of a recording, run({times}): {mismatch}") from None


def _verify_refusal(case: Case, backend: Backend) -> None:
    assert case.refusal is not None
    error = case.refusal.error
    try:
        Trial(backend, case.op, case.arguments()).call()
        backend.to_numpy(backend.arange(1))  # A device may keep a bad index to itself until now.
    except error:
        require(backend.to_numpy(backend.arange(2)).tolist() == [0, 1], "the backend does not recover")
    else:
        raise Mismatch(
            f"no {error.__name__} was raised, though {case.refusal.argument} is {case.refusal.fault}"
        )


def _verify_transfer(case: Case, backend: Backend) -> None:
    """A round trip keeps the values, and a later write on the host reaches nothing."""
    arguments = case.arguments()
    host = arguments["array" if case.op.name == "from_numpy" else "x"]
    expected, copy = exact(host.copy()), arguments.get("copy", True)
    array = backend.from_numpy(host, copy)
    compare("the array", download(backend, "the array", array), expected)
    # Reshaping reads memory in row-major order, so it shows whether the layout was understood.
    flat = backend.to_numpy(backend.reshape(array, (host.size,)))
    require(identical(flat, host.ravel()), "the array's elements are not in row-major order")
    if copy:
        if case.op.name == "to_numpy":
            backend.to_numpy(array)[...] = SCRIBBLE
        elif host.flags.writeable:
            host[...] = SCRIBBLE
        compare("after a write on the host, the array", backend.to_numpy(array), expected)
