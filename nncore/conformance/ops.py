"""Checks one op of a backend against its record, on one case."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nncore.conformance.check import Check, Mismatch, require
from nncore.conformance.comparison import compare, download, identical
from nncore.conformance.trees import converted, leaves
from nncore.conformance.trial import Trial, compare_all, expected_trial
from nncore_spec import Backend
from nncore_spec.cases import TRANSFERS, Case, cases_of
from nncore_spec.error_model import Estimate, exact
from nncore_spec.records import OPS

RUNS, LARGE_RUNS = (1, 3, 0, 1), (1, 2)
"""How many steps each run of a recording takes. The arguments change between runs."""

SENTINEL = 12345


def op_checks(op: str) -> Iterator[Check]:
    for case in cases_of(OPS[op]):
        yield Check(op, case.name, partial(_verifier(case), case), case.large)


def _verifier(case: Case) -> Callable[[Case, Backend], None]:
    if case.refusal:
        return _verify_refusal
    if case.op.name in TRANSFERS:
        return _verify_transfer
    return {"called": _verify_call, "read-only": _verify_read_only}.get(case.manner, _verify_runs)


def _verify_call(case: Case, backend: Backend) -> None:
    """The values are right, the same in a second call, and held in memory of their own."""
    expected = expected_trial(backend, case)
    op, arguments = case.op, expected.originals
    first = Trial(backend, op, arguments).call()
    found = first.read(first.outputs())
    compare_all(case, found, expected.outputs())
    for (path, leaf), (_, wanted) in zip(leaves(first.result), leaves(expected.result), strict=True):
        if not isinstance(wanted, Estimate):
            require(leaf == wanted, f"result.{path} is {leaf}, not {wanted}")
    first.require_inputs_intact("was changed by the op")

    second = Trial(backend, op, converted(arguments, _column_major)).call_by_position()
    again = second.read(second.outputs())
    for path in found | again:
        require(
            path in found and path in again and identical(again[path], found[path]),
            f"{path} differs in a second call, by position and on column-major copies of the input",
        )
    if op.name == "reshape":
        return
    for result in second.results().values():
        backend.assign(result, backend.from_numpy(np.full(result.shape, SENTINEL, backend.dtype(result))))
    second.require_inputs_intact("shares memory with the result")
    for path, later in (first.read(first.results()) | second.read(second.inputs(changed=True))).items():
        require(identical(later, found[path]), f"{path} shares memory with another array")


def _column_major(array: NDArray[Any]) -> NDArray[Any]:
    """The same values, in the one other layout that a library's own copy is likely to keep."""
    return np.array(array, order="F")


def _verify_read_only(case: Case, backend: Backend) -> None:
    expected = expected_trial(backend, case)
    shared = converted(expected.originals, lambda array: backend.from_numpy(_as_mapped(array), copy=False))
    trial = Trial(backend, case.op, expected.originals)
    changed = {path.partition(".")[0] for path in case.op.changes}
    trial.arguments |= {name: value for name, value in shared.items() if name not in changed}
    compare_all(case, trial.read(trial.call().outputs()), expected.outputs())


def _as_mapped(array: NDArray[Any]) -> NDArray[Any]:
    """The same values as a file might hold them: read-only, and aligned to no more than an element."""
    return np.frombuffer(bytes(array.itemsize) + array.tobytes(), array.dtype)[1:].reshape(array.shape)


def _verify_runs(case: Case, backend: Backend) -> None:
    """Nothing that the backend keeps from one run is stale in the next."""
    expected = expected_trial(backend, case)
    trial = Trial(backend, case.op, expected.originals)
    kept = {path: backend.from_numpy(np.zeros(x.shape, x.dtype)) for path, x in expected.results().items()}

    def step() -> None:
        for path, result in trial.call().results().items():
            backend.assign(kept[path], result)

    run = backend.record(step) if case.manner == "replayed" else Backend.record(backend, step)
    for round_, times in enumerate(LARGE_RUNS if case.large else RUNS):
        if round_:
            earlier, expected = expected.result, expected_trial(backend, case, round_, times)
            expected.result = expected.result if times else earlier
            trial.refill(expected.originals)
        run(times)
        try:
            compare_all(case, trial.read(kept | trial.inputs(changed=True)), expected.outputs())
            trial.require_inputs_intact("was changed by the op")
        except Mismatch as mismatch:
            raise Mismatch(f"in run {round_ + 1}, {case.manner} {times} times: {mismatch}") from None


def _verify_refusal(case: Case, backend: Backend) -> None:
    assert case.refusal is not None
    error, argument, fault = case.refusal.error, case.refusal.argument, case.refusal.fault
    replay = _replay_on_bad_arguments(case, backend) if case.manner == "replayed" else None
    try:
        if replay:
            replay()
        else:
            Trial(backend, case.op, case.arguments()).call()
        backend.to_numpy(backend.arange(1))  # A device may raise only at a transfer to the host.
    except error:
        require(backend.to_numpy(backend.arange(2)).tolist() == [0, 1], "the backend does not recover")
    else:
        raise Mismatch(f"no {error.__name__} was raised, though {argument} is {fault}")


def _replay_on_bad_arguments(case: Case, backend: Backend) -> Callable[[], None]:
    """Record and run the op on valid arguments, overwrite them with the case's, and return the next run."""
    trial = Trial(backend, case.op, replace(case, refusal=None).arguments())

    def step() -> None:
        trial.call()

    run = backend.record(step)
    run(2)
    backend.to_numpy(backend.arange(1))  # Raise any earlier error here, where it counts as a failure.
    trial.refill(case.arguments())
    return partial(run, 1)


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
            backend.to_numpy(array)[...] = SENTINEL
        elif host.flags.writeable:
            host[...] = SENTINEL
        compare("after a write on the host, the array", backend.to_numpy(array), expected)
